"""Which set is to get an object that another has dropped, or is to put something in it.

A ledger shows that only once its set has reached the object. A rollout, a hook or a fault can hold it back
for longer than any pruneDelay, so every other set that matches the cluster is rendered for it. One that
cannot be may want anything.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from reconciler.api.errors import Problem, UserError
from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.choice import options_for, refresh_for
from reconciler.fleet.rollout.gate import Standing
from reconciler.fleet.rollout.history import generation_of
from reconciler.fleet.runtime.cache import Cache
from reconciler.kube.errors import Unreachable
from reconciler.manifests.model import ObjectKey
from reconciler.sources.helm import Helm
from reconciler.sources.local import Lookup
from reconciler.sources.store import RevisionStore
from reconciler.sync import kinds
from reconciler.sync.execute.chart_cache import ChartCache
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.plan.desired import resolve_scopes
from reconciler.sync.state.connection import Connection
from reconciler.sync.state.ownership import Claimant


@dataclass(frozen=True, slots=True)
class Sets:
    """What it takes to render any set, for the controller and for `plan`."""

    cache: Cache
    store: Callable[[SetRef], RevisionStore]
    lookup: Lookup
    helm: Helm
    exists: Callable[[SetRef], bool]


def _needs(wanted: frozenset[ObjectKey], key: ObjectKey) -> bool:
    """Whether it is one of these objects, or a Namespace or CRD in which one of them may live."""
    if key.group_kind == kinds.NAMESPACE and any(other.namespace == key.name for other in wanted):
        return True
    group = key.name.partition(".")[2]
    return key in wanted or (key.group_kind == kinds.CRD and any(other.group == group for other in wanted))


@dataclass(frozen=True, slots=True)
class OtherSets:
    """The `Peers` of one set on one cluster, for one pass."""

    sets: Sets
    cluster: Cluster
    connection: Connection
    ref: SetRef
    _wanted: dict[SetRef, frozenset[ObjectKey] | str] = field(default_factory=dict)

    def exists(self, ref: SetRef) -> bool:
        return self.sets.exists(ref)

    def is_restricted(self, ref: SetRef) -> bool:
        other = self.sets.cache.sets.get(ref)
        return other is not None and other.spec.service_account is not None

    async def _render(self, other: AddonSet, assignment: Assignment) -> frozenset[ObjectKey]:
        target, ledger = assignment.history.target, self.connection.ledgers.open(other.ref).ledger
        standing = Standing(self.cluster.id, ledger.revision)
        refresh, _ = refresh_for(assignment, standing, ledger, hard_charts=other.spec.has_hard_charts)
        options = options_for(other, assignment, standing, target, refresh, "")
        access, renderer = self.connection.access(options.user), await self.sets.store(other.ref).open(target)
        charts = ChartCache(self.sets.helm, access, options, ledger, {}, save=False)
        rendering, _ = await charts.render(
            renderer, await renderer.values_for(self.cluster, self.sets.lookup)
        )
        return frozenset((await resolve_scopes(rendering, other.ref, (), access.discovery)).objects)

    async def _unlisted(self, other: AddonSet, ledger: Ledger | None) -> frozenset[ObjectKey] | str:
        """What the set wants here and its ledger may not show yet, or else why that is unknown."""
        applied = ledger.applied_revision if ledger and not ledger.leaving_since else ""
        entry = self.sets.cache.entry(self.cluster.key, other.ref) or {}
        # ApplyOnce takes no notice of an edit, once it has been here.
        if other.deleted_at or (other.spec.once and applied) or "displaced" in entry:
            return frozenset()
        assignment = self.sets.cache.assignments.get(other.ref)
        if assignment is None or not (
            other.suspended or assignment.history.generation == generation_of(other)
        ):
            return "its sources have not been read yet"
        history = assignment.history
        if history.problem or not history.target:
            return (
                f"its sources cannot be read ({history.problem.reason if history.problem else 'Suspended'})"
            )
        try:
            return frozenset() if history.target == applied else await self._render(other, assignment)
        except Unreachable:
            raise
        except UserError as error:  # Its message is for that set's own readers.
            return "it cannot be rendered for this cluster" + (
                f" ({error.reason})" if isinstance(error, Problem) else ""
            )

    async def pending_owner(self, key: ObjectKey, others: Sequence[Ledger]) -> Claimant | None:
        cache, unknown = self.sets.cache, None
        for other in [cache.sets[ref] for ref in cache.sets_for(self.cluster) if ref != self.ref]:
            if other.ref not in self._wanted:
                ledger = next((ledger for ledger in others if ledger.ref == other.ref), None)
                self._wanted[other.ref] = await self._unlisted(other, ledger)
            wanted = self._wanted[other.ref]
            if isinstance(wanted, str):
                unknown = unknown or Claimant(other.ref, wanted)
            elif _needs(wanted, key):
                return Claimant(other.ref)
        return unknown
