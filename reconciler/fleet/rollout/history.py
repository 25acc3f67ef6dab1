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
from reconciler.api.status import SourceStatus
from reconciler.kube import blobs

FORMAT = 1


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

    def replace(self, **changes: object) -> "Progress":
        return self.model_copy(update=changes)


class StoredProblem(Model):
    reason: Reason
    message: str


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

    @property
    def rolling_back(self) -> bool:
        return self.target != self.latest

    @property
    def token(self) -> str:
        return digest(
            self.generation,
            self.handled.get(names.HARD_REFRESH, ""),
            self.handled.get(names.ROLLOUT_RESUME, ""),
        )[:8]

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
        return History.model_validate(stored)
    except (ValueError, AttributeError, ValidationError):
        raise blobs.Damaged("it is malformed") from None
