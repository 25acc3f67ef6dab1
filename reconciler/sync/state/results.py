"""What a pass reports: where the set stands, and what was done on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.manifests.model import ObjectKey
from reconciler.sync.plan.options import Hold, Shrink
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
    checking: bool = False
    """It is healthy, and a rollout waits for more than that."""
    pruning: bool = False
    """Deletions are due, or health has not been read since the last one."""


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
    HAND_OVER = auto()  # The same, until the set that wants it has taken it.
    POSTPONE = auto()  # The same, until it is known whether another set wants it.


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
    warnings: dict[ObjectKey, list[str]] = field(default_factory=dict)
    """The API server's, not yet scrubbed."""
    running: set[ObjectKey] = field(default_factory=set)
    """The healthy workloads that have pods."""
    checked: dict[ObjectKey, bool] = field(default_factory=dict)
    """Whether each healthy workload in `healthChecks` has pods."""
    images: Sequence[str] | None = None
    """Those of the live workloads, if the pass got as far as to read them all."""
    shrink: Shrink | None = None
    hold: Hold | None = None
    """What the gate said to that shrink."""
    removals: dict[ObjectKey, PruneDecision] = field(default_factory=dict)


def sooner(*delays: float | None) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)


def combined(main: Outcome, other: Outcome | None) -> Outcome:
    """The worse of two outcomes, run again when either needs it."""
    if other is None:
        return main
    rank = (Phase.READY, Phase.PROGRESSING, Phase.DRIFTED, Phase.WAITING, Phase.FAILED)
    worse = main if main.phase != Phase.READY and rank.index(main.phase) >= rank.index(other.phase) else other
    again, pruning = sooner(main.again, other.again), main.pruning or other.pruning
    return replace(worse, again=again, no_pods=main.no_pods, monitored=main.monitored, pruning=pruning)
