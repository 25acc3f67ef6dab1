"""What is remembered about one set on one cluster between passes. Losing it costs only a few requests."""

import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from reconciler.api.encoding import Json, canonical, digest
from reconciler.manifests.model import ObjectKey
from reconciler.sync.fields.managed import fingerprint
from reconciler.sync.state.errors import Retry


class Seen(NamedTuple):
    """What a live object's metadata says about whether it needs a closer look."""

    uid: str
    fields: str
    state: str
    """Changes with anything that a manifest can set, and where possible with nothing else."""

    @classmethod
    def of(cls, metadata: Json, manager: str) -> Self:
        version = metadata.get("generation") or metadata.get("resourceVersion")
        state = canonical([metadata.get("uid"), version, metadata.get("labels"), metadata.get("annotations")])
        return cls(metadata.get("uid", ""), fingerprint(metadata, manager), digest(state))


class ProgressDeadline:
    """How long a wait has gone without progress. Only a new best counts, so flapping is no progress."""

    __slots__ = ("_best", "_healed", "began", "moved")

    def __init__(self) -> None:
        self._best: dict[Hashable, int] = {}
        self._healed: set[Hashable] = set()
        self.began = self.moved = time.monotonic()

    def note(self, scores: Mapping[Hashable, int | None]) -> None:
        """None stands for healthy. What was so, and begins to roll later, is measured from there."""
        inherited = self.moved == float("-inf") and not (self._best or self._healed)
        for what, score in scores.items():
            progress = what not in self._healed
            if score is None:
                self._healed.add(what)
            elif what in self._best:
                progress, self._best[what] = score > self._best[what], max(score, self._best[what])
            else:
                self._best[what] = score
            if progress and not inherited:
                self.moved = time.monotonic()

    def expire(self) -> None:
        """An earlier process saw this wait run out. It stays so until there is progress."""
        self.moved = float("-inf")


@dataclass(slots=True)
class RepairBackoff:
    """Repairs of one object that another manager undid."""

    strikes: int = 0
    repaired_at: float = 0.0
    resume_at: float = 0.0
    changes: set[Hashable] = field(default_factory=set)
    """What those repairs put back. An edit of something else is no answer to them."""


@dataclass(slots=True)
class Memory:
    about: tuple[str, ...] = ()
    """The revision, run and settings that the next four are about."""
    verified: set[ObjectKey] = field(default_factory=set)
    retries: dict[ObjectKey, Retry] = field(default_factory=dict)
    clock: ProgressDeadline | None = None
    fights: dict[ObjectKey, RepairBackoff] = field(default_factory=dict)

    expected: dict[ObjectKey, tuple[str, str]] = field(default_factory=dict)
    """While drift is watched: each object's UID and fingerprint in the ledger."""
    suspects: dict[ObjectKey, Seen | None] = field(default_factory=dict)
    cleared: dict[ObjectKey, str] = field(default_factory=dict)
    """The state in which an object that others have touched was last found to equal its manifest."""
    drifted: dict[ObjectKey, str] = field(default_factory=dict)
    drift_due: bool = True
    rendered_at: dict[str, float] = field(default_factory=dict)

    def innocent(self, key: ObjectKey, seen: Seen | None, expected: tuple[str, str] | None) -> bool:
        if seen is None or key in self.drifted:
            return False
        return (seen.uid, seen.fields) == expected or self.cleared.get(key) == seen.state
