"""What a pass reports: where the set stands, and what was done on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.manifests.model import ObjectKey
from reconciler.sync.plan.plan import Step


@dataclass(frozen=True, slots=True)
class Outcome:
    phase: Phase
    reason: Reason
    message: str = ""
    applied: bool = False
    retrying: bool = False
    no_pods: bool = False
    again: float | None = None
    """Seconds until another pass is needed, if nothing else happens."""
    monitored: bool = False
    """Something here has health, which is worth a look now and then."""


class Event(NamedTuple):
    """Something done that a person would want an Event for."""

    reason: str
    message: str
    warning: bool = False


class PruneAction(Enum):
    DELETE = auto()
    FORGET = auto()  # It is gone, or is another's.
    RELEASE = auto()  # It stays on the cluster with the set's label, and leaves the set.
    KEEP = auto()  # It stays in the ledger, and is looked at again.


class PruneDecision(NamedTuple):
    action: PruneAction
    why: str = ""
    path: str = ""
    live: Json | None = None


@dataclass(slots=True)
class Journal:
    events: list[Event] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    """The steps that were begun, in order."""
    held: Sequence[Step] = ()
    """The steps after the one at which the pass stopped."""
    released: Sequence[ObjectKey] = ()
    removals: dict[ObjectKey, PruneDecision] = field(default_factory=dict)
