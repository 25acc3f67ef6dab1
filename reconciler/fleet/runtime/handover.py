"""Which set is to get an object that another has dropped, or is to put something in it.

A ledger shows that only once its set has reached the object. A rollout, a hook or a fault can hold it back
for longer than any pruneDelay, so the revisions that the other sets are bound for are asked as well.
"""

from collections.abc import Sequence
from contextlib import suppress

from reconciler.api.errors import Problem
from reconciler.api.sets import SetRef
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.services import Services
from reconciler.manifests.model import ObjectKey
from reconciler.sync.ledger.model import Ledger


async def pending_owner(
    services: Services, cluster: Cluster, leaver: SetRef, key: ObjectKey, rivals: Sequence[Ledger]
) -> SetRef | None:
    cache = services.cache
    applied = {ledger.ref: ledger.applied.partition(" ")[0] for ledger in rivals}
    for ref in list(cache.sets_for(cluster)):
        addon_set, assignment = cache.sets.get(ref), cache.assignments.get(ref)
        if ref == leaver or not (addon_set and assignment) or addon_set.deleted_at:
            continue
        # ApplyOnce takes no event of an edit, once it has been here.
        if assignment.history.target in ("", applied.get(ref)) or (addon_set.spec.once and applied.get(ref)):
            continue
        with suppress(Problem):
            if (await services.store(ref).open(assignment.history.target)).needs(key):
                return ref
    return None
