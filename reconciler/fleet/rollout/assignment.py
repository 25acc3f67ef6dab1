"""A history as workers read it: which revision each cluster is to have, and the options of its pass."""

from dataclasses import dataclass
from functools import cached_property

from reconciler.api import names
from reconciler.api.sets import AddonSet
from reconciler.fleet.rollout.history import History, RevisionOutcome, RolloutState
from reconciler.sync.plan.options import Options


@dataclass(frozen=True)
class Assignment:
    history: History

    @cached_property
    def token(self) -> str:
        return self.history.token

    @cached_property
    def admitted(self) -> frozenset[str]:
        return frozenset(self.history.rollout.admitted if self.history.rollout else ())

    @property
    def state(self) -> RolloutState | None:
        """That of the rollout that holds clusters back, if one does."""
        return self.history.rollout.state if self.history.rollout and not self.history.rolling_back else None

    @cached_property
    def common(self) -> tuple[object, ...]:
        """What concerns every cluster. When only admissions change, only those clusters need waking."""
        history = self.history
        first_good = history.good if self.state and history.good != history.target else ""
        requests = self.token, history.handled.get(names.REFRESH)
        return requests, history.target, history.latest, first_good, history.problem, self.state

    @cached_property
    def _rejected(self) -> frozenset[str]:
        rejected = (
            k.id
            for k in self.history.revisions
            if k.outcome in (RevisionOutcome.ROLLED_BACK, RevisionOutcome.UNDONE)
        )
        return frozenset([*rejected, *self.history.undone])

    def on_trial(self, revision: str) -> bool:
        return self.state == RolloutState.PROGRESSING and revision == self.history.target

    def rolls_back(self, cluster: str) -> bool:
        """Whether the cluster is, or may still be, on its way back from a revision that was rejected."""
        history = self.history
        waits = bool(self.state) and cluster not in self.admitted
        return history.rolling_back or (bool(history.undone) and (waits or history.target == history.good))

    def revision_for(self, cluster: str, has: str) -> tuple[str, bool]:
        """The revision for a cluster whose ledger has `has`, and whether it may only create objects."""
        history = self.history
        if not self.state or cluster in self.admitted or has == history.target:
            return history.target, False
        if history.good and has in self._rejected:  # An edit does not cut a rollback short.
            return history.good, False
        if has or history.good:
            return has or history.good, False
        return "" if self.state == RolloutState.HALTED else history.target, True


def options_for(addon_set: AddonSet, assignment: Assignment, cluster: str, management_uid: str) -> Options:
    """The options of one cluster's pass. The controller and `plan` both get them here."""
    history = assignment.history
    return Options.of(
        addon_set.ref,
        addon_set.spec,
        cluster=cluster,
        management_uid=management_uid,
        token=assignment.token,
        refresh=history.handled.get(names.REFRESH, ""),
        hard_refresh=history.handled.get(names.HARD_REFRESH, ""),
        retry=history.handled.get(names.ROLLOUT_RESUME, ""),
        rolling_back=assignment.rolls_back(cluster),
        undone=frozenset(history.undone),
    )
