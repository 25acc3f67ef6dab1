"""When a deleted set may go: once it is off every cluster, or once waiting for that is of no use."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from reconciler.api.base import seconds
from reconciler.api.encoding import Json
from reconciler.api.errors import Problem, Reason
from reconciler.api.sets import AddonSet
from reconciler.api.status import RemovalStatus
from reconciler.api.wording import counted, some
from reconciler.fleet.rollout.history import History
from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.status.conditions import condition
from reconciler.fleet.status.reports import OUT_OF_REACH
from reconciler.kube.informer import Key
from reconciler.sources.store import RevisionStore

_NAMED = 5
# Another replica may be in the middle of a first install that no binding shows yet.
_PEER_GRACE = 3.0


class RemainingClusters(NamedTuple):
    all: dict[str, str]
    """The clusters that may still have the set, each with why."""
    waited_for: list[str]
    objects: list[str]
    """What is left on each, or nothing if a cluster has not said."""


def remaining_clusters(addon_set: AddonSet, cache: Cache, serving: Collection[Key]) -> RemainingClusters:
    entries = dict(cache.entries_of(addon_set.ref))
    found, waited_for, objects = {}, [], []
    for key in sorted(entries.keys() | serving):
        cluster, entry = cache.clusters.get(key), entries.get(key, {})
        if cluster is None or not cluster.has_kubeconfig:
            continue
        absent = cluster.paused or entry.get("reason") in OUT_OF_REACH
        why = "it is paused" if cluster.paused else "the set is suspended" if addon_set.suspended else ""
        found[cluster.id] = why or entry.get("message", "").rstrip(".") or "it is being removed"
        objects.append(entry.get("remaining", ""))
        # Orphaning only drops the ledger, and other sets ignore a ledger that stays behind.
        if not (
            addon_set.moving or addon_set.suspended or (absent and addon_set.spec.deletion_policy == "Orphan")
        ):
            waited_for.append(cluster.id)
    return RemainingClusters(found, waited_for, list(dict.fromkeys(objects)) if all(objects) else [])


def grace_period(addon_set: AddonSet, found: RemainingClusters, alone: bool) -> float:
    if found.waited_for:
        spec = addon_set.spec
        return seconds(spec.timeout) + (seconds(spec.prune_delay) if spec.deletion_policy == "Delete" else 0)
    return _PEER_GRACE if addon_set.spec.deletion_policy == "Delete" and not alone else float("-inf")


def _listed(found: RemainingClusters) -> str:
    return some([f"{cluster} ({why})" for cluster, why in found.all.items()], _NAMED, "; ")


def status(
    addon_set: AddonSet, found: RemainingClusters, removal: RemovalStatus | None, before: Json
) -> Json:
    reason, message = (
        Reason.DELETING,
        f"The set is being taken off {counted(len(found.all), 'cluster')}: {_listed(found)}.",
    )
    if removal:
        reason, message = Reason.REMOVAL_HELD, removal.message
    old = before.get("conditions") or []
    holding = {
        "ResourcesApplied": False,
        "Ready": False,
        "Reconciling": not removal,
        "Stalled": bool(removal),
    }
    conditions = [condition(old, type_, holds, reason, message) for type_, holds in holding.items()]
    kept = {key: value for key, value in before.items() if key != "removal"}
    held = {"removal": removal.wire()} if removal else {}
    return kept | held | {"observedGeneration": addon_set.generation, "conditions": conditions}


async def left_behind(found: RemainingClusters, store: RevisionStore, history: History) -> str:
    what = some(found.objects, 2, "; ") or "its objects"
    with suppress(Problem):
        if history.target and not found.objects:
            what = (await store.open(history.target)).contents(_NAMED)
    return (
        f"The set was deleted, but left {what} on {_listed(found)}."
        " Its ledger there, a Secret in kube-system, lists them all."
    )
