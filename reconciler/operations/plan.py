"""`addonset plan` for a whole fleet: the revision that the sources would make, previewed on each cluster."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from reconciler.api.encoding import Json, canonical, dig
from reconciler.api.errors import Problem, UserError
from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.gate import Timing
from reconciler.fleet.rollout.history import History, Progress, RolloutState
from reconciler.fleet.rollout.limits import limit_of
from reconciler.fleet.rollout.stages import stage_index, stages_of
from reconciler.fleet.rollout.transitions import fresh_history, is_paused, policy_of, record_revision
from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.runtime.handover import Sets
from reconciler.kube.client import Client
from reconciler.kube.discovery import NAMESPACES
from reconciler.kube.errors import ApiError
from reconciler.operations import read
from reconciler.operations.plan_cluster import ClusterPlan, ClusterPlanner
from reconciler.operations.plan_removals import mass_removals, time_uninstalls
from reconciler.sources.helm import Helm
from reconciler.sources.local import Lookup, live_lookup
from reconciler.sources.remote import Fetcher, Pin
from reconciler.sources.render import Renderer
from reconciler.sources.snapshot import Asking, snapshot
from reconciler.sources.store import RevisionStore
from reconciler.sync.health import expressions
from reconciler.sync.preview.advice import Advice
from reconciler.sync.preview.changes import Change

_AT_ONCE = 32


@dataclass(slots=True)
class Group:
    """Clusters of equal outcome."""

    changes: Sequence[Change] = ()
    error: Problem | None = None
    skipped: str = ""
    clusters: list[Cluster] = field(default_factory=list)


@dataclass(slots=True)
class FleetPlan:
    revision: str = ""
    groups: list[Group] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _group(results: Sequence[tuple[Cluster, ClusterPlan | Problem | str]], fleet_plan: FleetPlan) -> None:
    groups: dict[bytes, Group] = {}
    for cluster, result in results:
        if isinstance(result, ClusterPlan):
            found = result.preview
            key, group = canonical([change.wire() for change in found.changes]), Group(found.changes)
            fleet_plan.advice += [item for item in found.advice if item not in fleet_plan.advice]
            fleet_plan.notes += [note for note in found.warnings if note not in fleet_plan.notes]
        else:
            key = canonical(str(result))
            group = Group(error=result) if isinstance(result, Problem) else Group(skipped=result)
        groups.setdefault(key, group).clusters.append(cluster)
    fleet_plan.groups = sorted(groups.values(), key=lambda group: -len(group.clusters))
    fleet_plan.advice = [
        item for index, item in enumerate(fleet_plan.advice) if item not in fleet_plan.advice[:index]
    ]


def _notes(addon_set: AddonSet, matched: Sequence[Cluster], plans: Collection[ClusterPlan]) -> list[str]:
    spec, notes = addon_set.spec, list(addon_set.warnings)
    if not matched:
        notes.append("No cluster matches the set's clusterSelector.")
    if addon_set.deleted_at:
        notes.append("The set is being deleted: none of this happens.")
    if addon_set.suspended:
        notes.append("The set is suspended: none of this happens until it is resumed.")
    if spec.depends_on:
        notes.append(
            f"Each cluster first waits for {', '.join(dependency.name for dependency in spec.depends_on)}."
        )
    own_values = any(plan.own_values for plan in plans)
    staged = any(change.timing == Timing.STAGED for plan in plans for change in plan.preview.changes)
    if spec.rollout and (staged or not own_values):
        stages = stages_of(spec.rollout)
        sizes = [sum(stage_index(stages, c.labels) == index for c in matched) for index in range(len(stages))]
        order = " → ".join(f"{stage.name} ({size})" for stage, size in zip(stages, sizes, strict=True))
        notes.append(f"Changes to existing objects go by stages: {order}.")
    if spec.rollout and own_values:
        notes.append(
            "A change of a cluster's own values is not staged: it reaches that cluster at once."
            " To stage values that differ by cluster, put them in chart.overrides or in patches."
        )
    return notes


async def _read_sources(
    addon_set: AddonSet, lookup: Lookup, stored: read.Stored | None, notes: list[str], asking: Asking
) -> tuple[History, Renderer]:
    """The history once the controller has read these sources, and the revision that clusters then get."""
    before, previous = stored.history if stored else fresh_history(addon_set), None
    with suppress(Problem):
        previous = await stored.revisions.open(before.latest) if stored and before.latest else None
    expressions.validate(addon_set.spec.health_check_exprs)
    fetcher = Fetcher()
    try:
        pins = {key: Pin(*pin) for key, pin in before.pins.items()}
        taken = await snapshot(addon_set, lookup, fetcher, pins, previous, asking)
    finally:
        await fetcher.close()
    if taken.problem or not taken.renderer:
        assert taken.problem
        raise Problem(taken.problem.reason, f"{taken.problem.reason}: {taken.problem}")
    history = record_revision(before, addon_set, taken)
    if stored and history.rolling_back:
        notes.append(f"The sources' revision was undone, so this is about revision {history.target}.")
        return history, await stored.revisions.open(history.target)
    if history.rollout and history.rollout.state == RolloutState.HALTED:
        notes.append("The rollout of this revision is halted: none of this happens until it is resumed.")
    return history, taken.renderer


async def _load_histories(client: Client, cache: Cache, ref: SetRef) -> dict[SetRef, read.Stored]:
    """That of this set, and those of the other sets as far as the caller may read them."""
    found = {ref: await read.load_history(client, ref)}
    for other in cache.sets.keys() - {ref}:
        with suppress(UserError):
            found[other] = await read.load_history(client, other)
    return {other: stored for other, stored in found.items() if stored}


def _about_to_roll_out(history: History, addon_set: AddonSet) -> History:
    """As the leader would leave it, before it gives any cluster a turn."""
    history = history.replace(paused=is_paused(addon_set), limit=limit_of(addon_set, history.default_limit))
    staged = policy_of(addon_set, history) and not (history.rolling_back and history.rollout is None)
    return history.replace(rollout=(history.rollout or Progress(revision=history.target)) if staged else None)


async def plan_fleet(
    client: Client,
    obj: Json,
    cache: Cache,
    lookup: Lookup,
    allow_exec: Collection[str],
    *,
    refresh: bool = False,
) -> FleetPlan:
    """`obj` is the set, which need not exist, and `cache` holds the clusters that it may see."""
    addon_set, notes = AddonSet.of(obj), list[str]()
    ref, live = addon_set.ref, cache.sets.get(addon_set.ref)
    addon_set = (
        replace(addon_set, uid=live.uid, annotations={**live.annotations, **addon_set.annotations})
        if live
        else replace(addon_set, uid="new")
    )
    stored = await _load_histories(client, cache, ref)
    cache.assignments = {other: Assignment(each.history) for other, each in stored.items()}
    with suppress(ApiError):
        namespace = await client.get(NAMESPACES.path(name="kube-system"), metadata=True)
        cache.management_uid = dig(namespace, "metadata", "uid") or ""
    history, renderer = await _read_sources(
        addon_set, lookup, stored.get(ref), notes, "now" if refresh else "as-due"
    )
    history = _about_to_roll_out(history, addon_set)
    clusters = [c for c in cache.clusters.values() if cache.matches(addon_set, c) or cache.entry(c.key, ref)]
    everyone = history.rollout and history.rollout.replace(admitted=[cluster.id for cluster in clusters])

    def store(other: SetRef) -> RevisionStore:
        return stored[other].revisions if other in stored else RevisionStore(client, other, other.namespace)

    def exists(other: SetRef) -> bool:
        return other in cache.sets or (bool(ref.namespace) and other.namespace not in ("", ref.namespace))

    sets, at_once = Sets(cache, store, live_lookup(client), Helm(), exists), asyncio.Semaphore(_AT_ONCE)
    at_its_turn = Assignment(history.replace(rollout=everyone))
    planner = ClusterPlanner(addon_set, Assignment(history), at_its_turn, renderer, sets, lookup, allow_exec)

    async def one(cluster: Cluster) -> tuple[Cluster, ClusterPlan | Problem | str]:
        async with at_once:
            return cluster, await planner.plan(cluster)

    results = await asyncio.gather(*map(one, clusters))
    plans = {cluster.id: found for cluster, found in results if isinstance(found, ClusterPlan)}
    having = [c.id for c in clusters if (cache.entry(c.key, ref) or {}).get("revision")]
    notes += time_uninstalls(addon_set, history, plans, {c.id: c.labels for c in clusters}, having)
    result = FleetPlan(
        renderer.revision.id, notes=_notes(addon_set, cache.matched(addon_set), plans.values()) + notes
    )
    _group(results, result)
    result.advice += mass_removals(history, plans.values(), len(having))
    return result
