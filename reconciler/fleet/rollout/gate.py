"""The one gate: whether a change may reach a cluster now.

Every path that writes to a cluster asks `decide`, and so does `addonset plan`. It is a pure function of the
set's history and of how the cluster stands. Whose turn it is comes from `stages` and `removals`, which the
leader runs. A further reason to wait, such as a pin or a window, is a field of `Standing` and a line here.
"""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from reconciler.api.errors import Reason
from reconciler.api.wording import counted, some
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.history import RevisionOutcome, RolloutState
from reconciler.fleet.rollout.limits import too_many_objects
from reconciler.sync.plan.options import Shrink


class Restore(NamedTuple):
    """Drift repair, a rollback, a first install that only creates, or a cluster's own values."""


class Upgrade(NamedTuple):
    """A new revision, an adoption, or catching up after a restore from a backup."""


class HardRefresh(NamedTuple):
    """Rendering the charts anew, and applying every object."""


class Prune(NamedTuple):
    revision: str
    shrink: Shrink


class Uninstall(NamedTuple):
    """After an edit of the selector or of the cluster's labels, or the set's deletion."""


Change = Restore | Upgrade | HardRefresh | Prune | Uninstall


class Standing(NamedTuple):
    """How one cluster stands with a set."""

    cluster: str
    has: str = ""
    """The revision that was last begun there."""
    epoch: int | None = None
    """The history's epoch at that time, where it is known."""


class Timing(StrEnum):
    IMMEDIATE = "immediate"
    STAGED = "staged"  # It goes with the cluster's stage, and that stage's approval.
    HELD = "held"  # A pause, a halt or the removal limit stops it.


class Go(Enum):
    NOW = auto()


class Wait(NamedTuple):
    timing: Timing
    reason: Reason
    message: str


_PAUSED = Wait(Timing.HELD, Reason.AWAITING_TURN, "The rollout is paused.")
_HALTED = Wait(Timing.HELD, Reason.AWAITING_TURN, "The rollout is halted.")
_TURN = Wait(Timing.STAGED, Reason.AWAITING_TURN, "It waits for this cluster's turn in the rollout.")


def _upgrade(rollout: Assignment, cluster: Standing) -> Go | Wait:
    history = rollout.history
    if (cluster.epoch or 0) > history.epoch:
        message = "The cluster is ahead of the set's history, as after a restore. The rollout starts over."
        return Wait(Timing.STAGED if rollout.state else Timing.IMMEDIATE, Reason.AWAITING_TURN, message)
    if cluster.cluster in rollout.admitted:
        return Go.NOW
    if history.paused:
        return _PAUSED
    if rollout.state in (RolloutState.HALTED, RolloutState.ROLLED_BACK):
        return _HALTED
    return _TURN if rollout.state else Go.NOW


def _hard_refresh(rollout: Assignment, cluster: Standing) -> Go | Wait:
    """A turn that was given before a pause or a rollback was not given for this."""
    if rollout.history.paused:
        return _PAUSED
    return _HALTED if rollout.state == RolloutState.ROLLED_BACK else _upgrade(rollout, cluster)


def _prune(change: Prune, rollout: Assignment, cluster: Standing) -> Go | Wait:
    history, shrink = rollout.history, change.shrink
    record, going_back = history.kept(change.revision), rollout.rolls_back(cluster.cluster)
    proved = change.revision == history.good or (record and record.outcome == RevisionOutcome.GOOD)
    if going_back and proved and not _ahead_of_a_backup(rollout, cluster):
        return Go.NOW
    if change.revision not in (history.target, history.good):
        return Wait(
            Timing.STAGED, Reason.AWAITING_TURN, "Nothing is pruned, because a newer revision is on its way."
        )
    if too_many_objects(history.limit, shrink) and change.revision not in history.removals.approved_revisions:
        assert history.limit
        why = (
            "leave no workload"
            if shrink.last_workload
            else f"pass removalLimit.objects ({history.limit.objects})"
        )
        deleting = (
            f"Deleting {len(shrink.deleted)} of {counted(shrink.size, 'object')} ({some(shrink.deleted)})"
        )
        return Wait(Timing.HELD, Reason.REMOVAL_HELD, f"{deleting} would {why}.")
    if history.rolling_back:
        return Go.NOW
    if history.paused:
        return _PAUSED._replace(message="Nothing is pruned while the rollout is paused.")
    if rollout.state == RolloutState.HALTED and not proved:
        return _HALTED._replace(message="Nothing is pruned while the rollout is halted.")
    return Go.NOW


def _uninstall(rollout: Assignment, cluster: Standing) -> Go | Wait:
    if cluster.cluster in rollout.granted:
        return Go.NOW
    if cluster.cluster in rollout.held:
        return Wait(Timing.HELD, Reason.REMOVAL_HELD, "The uninstall is past removalLimit.clusters.")
    if rollout.history.paused:
        return _PAUSED
    return Wait(Timing.STAGED, Reason.DELETING, "The uninstall waits for this cluster's turn.")


def decide(change: Change, rollout: Assignment, cluster: Standing) -> Go | Wait:
    """Say whether this change may reach this cluster now. The controller and `plan` both ask here."""
    match change:
        case Restore():
            return Go.NOW
        case Upgrade():
            return _upgrade(rollout, cluster)
        case HardRefresh():
            return _hard_refresh(rollout, cluster)
        case Prune():
            return _prune(change, rollout, cluster)
        case Uninstall():
            return _uninstall(rollout, cluster)


def _ahead_of_a_backup(rollout: Assignment, cluster: Standing) -> bool:
    """Whether the cluster got its revision from a history that has since been lost, or restored."""
    history = rollout.history
    if cluster.epoch is None:
        return False
    return not (history.restored <= cluster.epoch <= history.epoch and history.kept(cluster.has))


def change_to(revision: str, rollout: Assignment, cluster: Standing) -> Restore | Upgrade:
    """What kind of change it is to bring the cluster to this revision."""
    history = rollout.history
    if cluster.has == revision and (cluster.epoch or 0) <= history.epoch:
        return Restore()
    back = history.rolling_back or (revision == history.good and cluster.has in rollout.rejected)
    return Restore() if back and cluster.has and not _ahead_of_a_backup(rollout, cluster) else Upgrade()
