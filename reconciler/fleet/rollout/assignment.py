"""A history as workers read it. All that the gate knows about a set is in here."""

from dataclasses import dataclass
from functools import cached_property

from reconciler.api import names
from reconciler.fleet.rollout.history import History, RevisionOutcome, RolloutState


@dataclass(frozen=True)
class Assignment:
    history: History

    @cached_property
    def token(self) -> str:
        return self.history.token

    @cached_property
    def admitted(self) -> frozenset[str]:
        return frozenset(self.history.rollout.admitted if self.history.rollout else ())

    @cached_property
    def granted(self) -> frozenset[str]:
        return frozenset(self.history.removals.granted)

    @cached_property
    def held(self) -> frozenset[str]:
        return frozenset(self.history.removals.held)

    @property
    def state(self) -> RolloutState | None:
        """That of the rollout, if there is one."""
        return self.history.rollout.state if self.history.rollout else None

    @cached_property
    def common(self) -> tuple[object, ...]:
        """What concerns every cluster."""
        history = self.history
        first_good = history.good if self.state and history.good != history.target else ""
        requests = self.token, history.handled.get(names.REFRESH), history.epoch, history.paused
        removals = history.limit, history.removals.approved_revisions
        return requests, removals, history.target, history.latest, first_good, history.problem, self.state

    def differs_for(self, other: "Assignment") -> frozenset[str]:
        """The clusters to wake when nothing common has changed."""
        return (self.admitted ^ other.admitted) | (self.granted ^ other.granted) | (self.held ^ other.held)

    @cached_property
    def rejected(self) -> frozenset[str]:
        outcomes = (RevisionOutcome.ROLLED_BACK, RevisionOutcome.UNDONE)
        return frozenset(
            [*(k.id for k in self.history.revisions if k.outcome in outcomes), *self.history.undone]
        )

    def on_trial(self, revision: str) -> bool:
        return self.state == RolloutState.PROGRESSING and revision == self.history.target

    def rolls_back(self, cluster: str) -> bool:
        """Whether the cluster is, or may still be, on its way back from a revision that was rejected."""
        history = self.history
        waits = bool(self.state) and cluster not in self.admitted
        return history.rolling_back or (bool(history.undone) and (waits or history.target == history.good))
