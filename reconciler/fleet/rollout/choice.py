"""Chooses the revision that a pass brings one cluster to. A pure function."""

from typing import NamedTuple

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.sync.state.results import Outcome


class Standing(NamedTuple):
    """How one cluster stands with a set."""

    cluster: str
    has: str
    """The revision that was last begun there."""
    phase: Phase = Phase.WAITING
    applied: bool = False
    guessed: bool = False
    """Its ledger is lost, so `has` is only what its binding says."""


class Choice(NamedTuple):
    revision: str
    """Empty if the cluster is to be left alone."""
    create_only: bool = False
    waiting: Outcome | None = None
    """What to report in place of the pass's own outcome."""


def _left_alone(message: str) -> Choice:
    return Choice("", waiting=Outcome(Phase.WAITING, Reason.AWAITING_TURN, message))


def choose_revision(assignment: Assignment, standing: Standing, dependency: Outcome | None) -> Choice:
    """`dependency` is what the set's dependsOn waits for on this cluster."""
    history, has = assignment.history, standing.has
    revision, create_only = assignment.revision_for(standing.cluster, has)
    if (problem := history.problem) and (not revision or problem.reason == Reason.INVALID_SPEC):
        # With a broken ignore rule, a repair could overwrite the very field that it was to protect.
        phase = standing.phase if has else Phase.FAILED
        return Choice("", waiting=Outcome(phase, problem.reason, problem.message, applied=standing.applied))
    if not revision:
        return _left_alone("The rollout is halted.")
    if standing.guessed and revision != history.target and has in ("", revision):
        # The binding may be behind, or gone. To hold the cluster to a guess could take it backwards.
        return _left_alone(
            "Its ledger is damaged, and is rebuilt when this cluster's turn in the rollout comes."
        )
    # A rollback waits for nothing: the revision that it leaves may be what broke the dependency.
    if dependency and has != revision and not (has and assignment.rolls_back(standing.cluster)):
        return Choice(
            has, waiting=dependency
        )  # As in a rollout, a cluster that waits is held to what it has.
    return Choice(revision, create_only)
