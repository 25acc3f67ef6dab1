"""Chooses the revision that a pass brings one cluster to, and builds that pass's options. Pure."""

from functools import partial
from typing import NamedTuple

from reconciler.api import names
from reconciler.api.errors import Reason
from reconciler.api.sets import AddonSet
from reconciler.api.status import Phase
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.gate import Go, HardRefresh, Prune, Standing, Wait, change_to, decide
from reconciler.fleet.rollout.history import RevisionOutcome, RolloutState
from reconciler.fleet.rollout.removals import Cause
from reconciler.fleet.rollout.transitions import selector_digest
from reconciler.sync.ledger.model import Identity, Ledger, Refresh
from reconciler.sync.plan.options import Hold, Options, Shrink
from reconciler.sync.state.results import Outcome


class Choice(NamedTuple):
    revision: str
    """Empty if the cluster is to be left alone."""
    create_only: bool = False
    """It is the cluster's first install, and must wait for its turn if any of the objects exists."""
    waiting: Outcome | None = None
    """What to report in place of the pass's own outcome."""


class Reported(NamedTuple):
    """What was last reported about the cluster."""

    phase: Phase = Phase.WAITING
    applied: bool = False
    guessed: bool = False
    """Its ledger is lost, so the revision that it has is only what its binding says."""


def _left_alone(message: str) -> Choice:
    return Choice("", waiting=Outcome(Phase.WAITING, Reason.AWAITING_TURN, message))


def revision_for(rollout: Assignment, cluster: Standing) -> Choice:
    """The newest revision that the gate lets through."""
    history, has = rollout.history, cluster.has
    verdict = decide(change_to(history.target, rollout, cluster), rollout, cluster)
    if not isinstance(verdict, Wait):
        return Choice(history.target)
    if (cluster.epoch or 0) > history.epoch:
        return _left_alone(verdict.message)
    if not has:
        first = history.target if history.rolling_back else history.good
        if not first and rollout.state == RolloutState.HALTED:
            return _left_alone(verdict.message)
        return Choice(first or history.target, create_only=True)
    # An edit does not cut a rollback short.
    back = history.good and decide(change_to(history.good, rollout, cluster), rollout, cluster) == Go.NOW
    return Choice(history.good if back else has)


def choose_revision(
    rollout: Assignment, cluster: Standing, reported: Reported, dependency: Outcome | None
) -> Choice:
    """`dependency` is what the set's dependsOn waits for on this cluster."""
    history, has, choice = rollout.history, cluster.has, revision_for(rollout, cluster)
    going_back = _going_back(rollout, has, choice.revision) or (
        history.rolling_back and reported.phase != Phase.READY
    )
    if (problem := history.problem) and (
        not choice.revision or (problem.reason == Reason.INVALID_SPEC and not going_back)
    ):
        # With a broken ignore rule, a repair could overwrite the very field that it was to protect.
        phase = reported.phase if has else Phase.FAILED
        return Choice("", waiting=Outcome(phase, problem.reason, problem.message, applied=reported.applied))
    if not choice.revision:
        return choice if choice.waiting else _left_alone("The set has no revision yet.")
    if reported.guessed and choice.revision != history.target and has in ("", choice.revision):
        # The binding may be behind, or gone. To hold the cluster to a guess could take it backwards.
        return _left_alone(
            "Its ledger is damaged, and is rebuilt when this cluster's turn in the rollout comes."
        )
    # A rollback waits for nothing: the revision that it leaves may be what broke the dependency.
    if dependency and has != choice.revision and not (has and rollout.rolls_back(cluster.cluster)):
        return Choice(has, waiting=dependency)  # As in a rollout, one that waits is held to what it has.
    return choice


def refresh_for(
    rollout: Assignment, cluster: Standing, ledger: Ledger, *, hard_charts: bool
) -> tuple[Refresh, bool]:
    """The refresh to render with, and whether a newer one waits for the cluster's turn."""
    history = rollout.history
    plain = history.handled.get(names.REFRESH, "") if hard_charts else ""
    asked = Refresh(history.handled.get(names.HARD_REFRESH, ""), plain, history.refreshed)
    had = ledger.refresh(plain_if_unknown=plain)
    if not ledger.revision:
        return asked, False
    # Only a later request counts. A history from a backup has forgotten some that the cluster has seen.
    newer = asked.epoch > had.epoch or (asked.epoch == had.epoch and asked.hard != had.hard)
    if not newer:
        return had, False
    return (asked, False) if decide(HardRefresh(), rollout, cluster) == Go.NOW else (had, True)


def _going_back(rollout: Assignment, has: str, revision: str) -> bool:
    """Whether the move is off a rejected revision. One that only lags behind is upgraded as usual."""
    history = rollout.history
    old, new = history.kept(has), history.kept(revision)
    if has == revision or not (old and new):
        return False
    if history.rolling_back:
        return old.number > new.number or has in rollout.rejected
    return revision == history.good and (has in rollout.rejected or old.outcome == RevisionOutcome.HALTED)


def _may_prune(rollout: Assignment, cluster: Standing, revision: str, shrink: Shrink) -> Hold | None:
    verdict = decide(Prune(revision, shrink), rollout, cluster)
    return Hold(verdict.message, verdict.reason == Reason.REMOVAL_HELD) if isinstance(verdict, Wait) else None


def cause_of_leaving(addon_set: AddonSet, ledger: Ledger) -> Cause:
    """If the ledger has no record of the selector, it counts as edited, since that cause waits for more."""
    if addon_set.deleted_at:
        return "Deletion"
    return "Labels" if ledger.selector == selector_digest(addon_set) else "Selector"


def options_for(
    addon_set: AddonSet,
    rollout: Assignment,
    cluster: Standing,
    revision: str,
    refresh: Refresh,
    management_uid: str,
) -> Options:
    """The options of one cluster's pass. The controller and `plan` both get them here."""
    history = rollout.history
    return Options.of(
        addon_set.ref,
        addon_set.spec,
        identity=Identity(cluster.cluster, management_uid, history.line, addon_set.uid),
        selector=selector_digest(addon_set),
        epoch=history.epoch,
        token=rollout.token,
        refresh=refresh,
        retry=history.handled.get(names.ROLLOUT_RESUME, ""),
        restore=history.handled.get(names.RESTORE, ""),
        rolling_back=rollout.rolls_back(cluster.cluster),
        going_back=_going_back(rollout, cluster.has, revision),
        undone=frozenset(history.undone),
        prune_gate=partial(_may_prune, rollout, cluster, revision),
    )
