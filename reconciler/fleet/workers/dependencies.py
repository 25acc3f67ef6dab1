"""Whether the sets that a set depends on have got to one cluster."""

from collections.abc import Callable, Mapping

from reconciler.api.errors import Reason
from reconciler.api.sets import AddonSet, SetRef
from reconciler.api.status import Phase
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.sync.state.results import Outcome


def needs(addon_set: AddonSet, namespace: str) -> list[SetRef]:
    return [addon_set.ref.dependency(dependency, namespace) for dependency in addon_set.spec.depends_on]


def find_cycle(start: SetRef, sets: Mapping[SetRef, AddonSet], namespace: str) -> list[SetRef]:
    """A chain of dependencies from `start` back to itself, or none."""
    chains, seen = [[start]], set()
    for chain in chains:
        for ref in needs(sets[chain[-1]], namespace):
            if ref == start:
                return [*chain, ref]
            if ref in sets and ref not in seen:
                seen.add(ref)
                chains.append([*chain, ref])
    return []


def validate(addon_set: AddonSet, sets: Mapping[SetRef, AddonSet], namespace: str) -> Outcome | None:
    """A cycle or an unknown name. The latter only waits, since sets are often made in any order."""
    if cycle := find_cycle(addon_set.ref, sets, namespace):
        names = " → ".join(ref.name for ref in cycle)
        message = f"dependsOn forms a cycle: {names}. Remove one of these dependencies."
        return Outcome(Phase.FAILED, Reason.DEPENDENCY_NOT_READY, message)
    if unknown := [ref for ref in needs(addon_set, namespace) if ref not in sets]:
        message = f"dependsOn names {unknown[0]}, which does not exist. Create it, or correct the name."
        return Outcome(Phase.WAITING, Reason.DEPENDENCY_NOT_READY, message)
    return None


def blocker(
    addon_set: AddonSet, cluster: Cluster, cache: Cache, settled: Callable[[SetRef], BindingEntry | None]
) -> Outcome | None:
    """`settled` gives another set's entry on this cluster, unless that is out of date."""

    def waiting(message: str) -> Outcome:
        return Outcome(Phase.WAITING, Reason.DEPENDENCY_NOT_READY, message)

    if wrong := validate(addon_set, cache.sets, cluster.namespace):
        return wrong
    for dependency, ref in zip(addon_set.spec.depends_on, needs(addon_set, cluster.namespace), strict=True):
        if not cache.matches(cache.sets[ref], cluster):
            if dependency.optional:
                continue
            return waiting(
                f"It depends on {ref}, which does not match this cluster. Label it, or set optional: true."
            )
        entry = settled(ref) or {}
        healthy = entry.get("phase") in (Phase.READY, Phase.DRIFTED)
        # A first install goes on without a missing source, and its phase speaks of the rest alone.
        whole = all(resource["applied"] for resource in entry.get("resources", ()))
        if not (whole and (healthy if dependency.for_ == "Ready" else entry.get("applied"))):
            failed = entry.get("phase") == Phase.FAILED or (healthy and not whole)
            failing = f", which has failed ({entry['reason']})" if failed else ""
            return waiting(f"Waiting for {ref} to be {dependency.for_} on this cluster{failing}.")
    return None
