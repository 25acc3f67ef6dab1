"""Which set is to get an object that another has dropped, or is to put something in it.

A ledger shows that only once its set has reached the object. A rollout, a hook or a fault can hold it back
for longer than any pruneDelay, so the revisions that the other sets are bound for are asked as well.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from reconciler.api.errors import Problem
from reconciler.api.sets import SetRef
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.cache import Cache
from reconciler.manifests.model import ObjectKey
from reconciler.sources.store import RevisionStore
from reconciler.sync.ledger.model import Ledger


@dataclass(frozen=True, slots=True)
class OtherSets:
    """The `Peers` of one set on one cluster, for the controller and for `plan`."""

    cache: Cache
    cluster: Cluster
    ref: SetRef
    store: Callable[[SetRef], RevisionStore]
    known_to_exist: Callable[[SetRef], bool]

    def exists(self, ref: SetRef) -> bool:
        return self.known_to_exist(ref)

    async def pending_owner(self, key: ObjectKey, others: Sequence[Ledger]) -> SetRef | None:
        applied = {ledger.ref: ledger.applied_revision for ledger in others}
        for ref in list(self.cache.sets_for(self.cluster)):
            addon_set, assignment = self.cache.sets.get(ref), self.cache.assignments.get(ref)
            if ref == self.ref or not (addon_set and assignment) or addon_set.deleted_at:
                continue
            # ApplyOnce takes no notice of an edit, once it has been here.
            target = assignment.history.target
            if target in ("", applied.get(ref)) or (addon_set.spec.once and applied.get(ref)):
                continue
            with suppress(Problem):
                if (await self.store(ref).open(target)).needs(key):
                    return ref
        return None
