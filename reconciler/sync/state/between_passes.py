"""What is remembered about one set on one cluster between passes. Losing it costs only a few requests."""

import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from reconciler.api.encoding import Json, canonical, digest
from reconciler.api.errors import Reason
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

    __slots__ = ("_best", "_expired", "_healed", "began", "moved")

    def __init__(self, *, expired: bool = False) -> None:
        """`expired` says that an earlier process saw this wait run out. Only progress ends that."""
        self._expired = expired
        self._best: dict[Hashable, int] = {}
        self._healed: set[Hashable] = set()
        self.began = self.moved = time.monotonic()

    def note(self, scores: Mapping[Hashable, int | None]) -> None:
        """None stands for healthy. What was so, and begins to roll later, is measured from there."""
        inherited = self._expired and not (self._best or self._healed)
        for what, score in scores.items():
            progress = what not in self._healed
            if score is None:
                self._healed.add(what)
            elif what in self._best:
                progress, self._best[what] = score > self._best[what], max(score, self._best[what])
            else:
                self._best[what] = score
            if progress and not inherited:
                self.moved, self._expired = time.monotonic(), False

    def remaining(self, timeout: float) -> float:
        return 0 if self._expired else max(0, self.moved + timeout - time.monotonic())


@dataclass(slots=True)
class RepairBackoff:
    """Repairs of one object that another manager undid."""

    strikes: int = 0
    repaired_at: float = 0.0
    resume_at: float = 0.0
    changes: set[Hashable] = field(default_factory=set)
    """What those repairs put back. An edit of something else is no answer to them."""


@dataclass(slots=True)
class DriftState:
    poll_due: bool = True
    verified: set[ObjectKey] = field(default_factory=set)
    """What has been seen to equal its manifest while the revision is being applied."""
    expected: Mapping[ObjectKey, tuple[str, str]] = field(default_factory=dict)
    """While drift is watched: each object's UID and fingerprint in the ledger."""
    dirty: dict[ObjectKey, Seen | None] = field(default_factory=dict)
    """What the watches have reported, and no pass has looked at yet."""
    cleared: dict[ObjectKey, str] = field(default_factory=dict)
    """The state in which an object that others have touched was last found to equal its manifest."""
    drifted: dict[ObjectKey, str] = field(default_factory=dict)
    backoffs: dict[ObjectKey, RepairBackoff] = field(default_factory=dict)

    def unchanged(self, key: ObjectKey, seen: Seen | None, expected: tuple[str, str] | None) -> bool:
        if seen is None or key in self.drifted:
            return False
        return (seen.uid, seen.fields) == expected or self.cleared.get(key) == seen.state

    def request_poll(self) -> None:
        self.poll_due = True

    def observe(self, key: ObjectKey, seen: Seen | None, *, passing: bool) -> bool:
        """Take a watch's event, and say whether it calls for a pass.

        A pass that is under way may have just made the object, and looks at what was noted when it ends.
        """
        changed = key in self.expected and not self.unchanged(key, seen, self.expected[key])
        if passing or changed:
            self.dirty[key] = seen
        return changed and not passing

    def expect(self, expected: Mapping[ObjectKey, tuple[str, str]]) -> None:
        """What the watches reported during a pass is judged by what it has left."""
        self.expected = expected
        self.dirty = {
            key: seen
            for key, seen in self.dirty.items()
            if key in expected and not self.unchanged(key, seen, expected[key])
        }

    def written(self, key: ObjectKey) -> None:
        self.cleared.pop(key, None)
        self.drifted.pop(key, None)

    def reset(self) -> None:
        self.poll_due = True
        for remembered in (self.verified, self.backoffs, self.drifted, self.cleared):
            remembered.clear()


@dataclass(slots=True)
class Memory:
    about: tuple[str, ...] = ()
    """The revision, run and settings that the rest is about. Empty until the first pass."""
    retries: dict[ObjectKey, Retry] = field(default_factory=dict)
    deadline: ProgressDeadline | None = None
    was_ready: bool = False
    """All has been in place, so that passes now look for what has been lost since."""
    census_at: float | None = None
    """When to look next for lost objects that have no health."""
    lost: list[ObjectKey] = field(default_factory=list)
    side_deadline: ProgressDeadline | None = None
    """That of the hooks which hold nothing back."""
    drift: DriftState = field(default_factory=DriftState)
    unrecorded: dict[ObjectKey, str] = field(default_factory=dict)
    """The hash of each object that was updated while the ledger could not be written."""
    rendered_at: dict[str, float] = field(default_factory=dict)

    def turn_to(self, *about: str) -> None:
        """Forget what was about anything else. A wait from before a restart goes on."""
        if self.about != about:
            self.deadline = None if self.about else self.deadline
            self.about, self.side_deadline, self.was_ready = about, None, False
            self.retries.clear()
            self.drift.reset()

    def end_wait(self) -> None:
        self.deadline = None

    def retry_now(self, reason: Reason) -> bool:
        """Whether anything had failed for this reason."""
        due = [retry for retry in self.retries.values() if retry.reason == reason]
        for retry in due:
            retry.retry_at = 0
        return bool(due)
