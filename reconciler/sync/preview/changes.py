"""What a preview of one cluster finds, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from reconciler.api.encoding import Json
from reconciler.manifests.model import ObjectKey
from reconciler.sync.fields.masking import FieldChange
from reconciler.sync.preview.advice import Advice


class Action(StrEnum):
    CREATE = "create"
    CHANGE = "change"
    RECREATE = "recreate"
    HOOK = "hook"
    PRUNE = "prune"
    RELEASE = "release"
    KEEP = "keep"
    REFUSE = "refuse"
    HOLD = "hold"


@dataclass(frozen=True, slots=True)
class Change:
    action: Action
    key: ObjectKey
    step: str = ""
    """The wave or the hook phase."""
    note: str = ""
    fields: Sequence[FieldChange] = ()
    reason: str = ""
    timing: str = ""
    """What the gate says: immediate, staged or held."""

    def wire(self) -> Json:
        rest = {
            "step": self.step,
            "note": self.note,
            "reason": str(self.reason),
            "timing": str(self.timing),
            "fields": [f.wire() for f in self.fields],
        }
        return {"action": str(self.action), **self.key._asdict()} | {
            key: value for key, value in rest.items() if value
        }


@dataclass(slots=True)
class Preview:
    changes: list[Change] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
