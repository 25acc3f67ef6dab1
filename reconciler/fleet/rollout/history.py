"""A set's history: which revisions it keeps, which was last good, and how far the newest has got.

The leader writes it to a Secret that the set owns, and every replica's workers act on it. So it survives a
restart, a move and a restore without status.
"""

from enum import StrEnum

import orjson
from pydantic import ValidationError

from reconciler.api import names
from reconciler.api.base import Model
from reconciler.api.encoding import Json, digest
from reconciler.api.errors import Reason
from reconciler.api.sets import AddonSet, SetRef
from reconciler.api.spec import RemovalLimit
from reconciler.api.status import SourceStatus
from reconciler.kube import blobs

FORMAT = 2


class RevisionOutcome(StrEnum):
    NONE = ""
    GOOD = "Good"
    HALTED = "Halted"
    ROLLED_BACK = "RolledBack"
    UNDONE = "Undone"


class RolloutState(StrEnum):
    PROGRESSING = "Progressing"
    HALTED = "Halted"
    ROLLED_BACK = "RolledBack"
    COMPLETE = "Complete"


class RevisionRecord(Model):
    id: str
    number: int
    time: str
    resources: list[SourceStatus] = []
    outcome: RevisionOutcome = RevisionOutcome.NONE
    once: bool = False
    """It was cut under ApplyOnce, which changes nothing that exists: no cluster can be returned to it."""


class Progress(Model):
    revision: str
    state: RolloutState = RolloutState.PROGRESSING
    passed: list[str] = []
    approved: list[str] = []
    admitted: list[str] = []
    """The clusters, as namespace/name, whose turn has come."""
    soak_since: float | None = None
    message: str = ""
    """Why it stopped."""
    failed: list[str] = []
    """The clusters on which it did."""

    def replace(self, **changes: object) -> "Progress":
        return self.model_copy(update=changes)


class StoredProblem(Model):
    reason: Reason
    message: str


class Removals(Model):
    """The uninstalls that the leader has let through or held. Clusters are given as namespace/name."""

    granted: list[str] = []
    held: list[str] = []
    waiting: list[str] = []
    """All that are due and not granted, the held ones too."""
    missing_since: float | None = None
    """When one of those stopped reporting, as it does if its binding is deleted."""
    recent: dict[str, float] = {}
    """When each of the last hour's uninstalls was granted."""
    approved: list[str] = []
    """Those that a person has let past the limit."""
    approved_turns: list[str] = []
    """Those that a person has let through a stage that needs approval."""
    approved_revisions: list[str] = []
    """Revisions that a person has allowed to shrink the set past the limit."""
    stage: str = ""
    """The stage in which clusters were last uninstalled after an edit of the selector."""
    stage_ended: float | None = None


class History(Model):
    """The stored keys of all these models are their aliases. A field that is renamed keeps its old alias."""

    format: int = FORMAT
    generation: str = ""
    """The UID and generation of the spec that the sources were last read for."""
    revisions: list[RevisionRecord] = []
    latest: str = ""
    """What the sources amount to."""
    target: str = ""
    """What the clusters are brought to: the latest, except after a rollback or an undo."""
    good: str = ""
    undone: list[str] = []
    """Revisions that were taken back before they were good. What they created is removed."""
    rollout: Progress | None = None
    problem: StoredProblem | None = None
    pins: dict[str, tuple[str, str]] = {}
    handled: dict[str, str] = {}
    """The value of each request annotation that was last acted on."""

    # Format 2
    line: str = ""
    """Tells this set from another of the same name. It is the UID that the set had when it was first made."""
    epoch: int = 0
    """Rises whenever the target changes or a rollout starts over. A ledger with a higher one is ahead."""
    restored: int = 0
    """The epoch at which clusters were last found to be ahead. None has been proved on the target since."""
    refreshed: int = 0
    """The epoch of the last hard refresh, or -1 if a rollback or an undo has called it off."""
    restarts: int = 0
    reverted: bool = False
    """The latest edit went back to the good revision, from one that was never good."""
    selector: str = ""
    """The digest of the selectors with which the rollout began."""
    void_approval: str = ""
    """The approvals that were given before the rollout started over."""
    excused: list[str] = []
    """The clusters that were failing before the latest revision came."""
    paused: bool = False
    default_limit: RemovalLimit | None = None
    """The leader's --removal-limit, which `plan` cannot see otherwise."""
    limit: RemovalLimit | None = None
    """The removal limit in force, with the controller's flag and the defaults filled in."""
    removals: Removals = Removals()

    @property
    def rolling_back(self) -> bool:
        return self.target != self.latest

    @property
    def token(self) -> str:
        requests = (self.handled.get(name, "") for name in (names.HARD_REFRESH, names.ROLLOUT_RESUME))
        # These count only once they are set, so that a binding of an earlier release stays up to date.
        more = (self.restarts, self.handled.get(names.RESTORE), self.handled.get(names.TAKE_OVER))
        return digest(self.generation, *requests, *(str(part) for part in more if part))[:8]

    def aimed_at(self, target: str) -> "History":
        return self.replace(target=target, epoch=self.epoch + 1)

    def kept(self, revision: str | None) -> RevisionRecord | None:
        return next((kept for kept in self.revisions if kept.id == revision), None)

    def replace(self, **changes: object) -> "History":
        return self.model_copy(update=changes)


def generation_of(addon_set: AddonSet) -> str:
    return f"{addon_set.uid}/{addon_set.generation}"


def secret_name(ref: SetRef) -> str:
    return f"addonset-history-{ref.slug}"


def to_secret(history: History, owner: AddonSet, version: str) -> Json:
    metadata = {
        "name": secret_name(owner.ref),
        "labels": {names.HISTORY_LABEL: owner.ref.id},
        "ownerReferences": [owner.owner_reference()],
        "resourceVersion": version,
    }
    return blobs.secret(f"{names.GROUP}/history", metadata, blobs.compress(orjson.dumps(history.wire())))


def from_secret(secret: Json) -> History:
    try:
        stored = orjson.loads(blobs.decompress(blobs.content(secret)))
        blobs.check_format(stored.get("format"), FORMAT, f"Secret {secret['metadata']['name']}")
        history = History.model_validate(stored)
        if history.format < 2:
            return history.replace(format=FORMAT, line=history.generation.partition("/")[0])
        return history
    except (ValueError, AttributeError, ValidationError):
        raise blobs.Damaged("it is malformed") from None
