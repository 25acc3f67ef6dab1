"""Whether a set is done, judged on the set, sources and clusters as they are now and not on status alone."""

import asyncio
import time
from collections.abc import Callable

from reconciler.api.encoding import Json
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.sets import AddonSet, SetRef
from reconciler.api.status import Phase
from reconciler.api.wording import counted
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.status import conditions
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.fleet.status.reports import OUT_OF_REACH
from reconciler.kube.client import Client
from reconciler.kube.errors import ApiError, Unreachable
from reconciler.operations import read
from reconciler.sources.local import Lookup, live_lookup
from reconciler.sources.snapshot import inputs_hash
from reconciler.sources.values import cluster_values

_NEEDS_A_PERSON = (Reason.ROLLOUT_HALTED, Reason.ROLLED_BACK, Reason.ROLLING_BACK, Reason.REMOVAL_HELD)


async def caught_up(addon_set: AddonSet, status: Json, lookup: Lookup) -> bool:
    """Whether the status is about the set, its requests and its sources as they are now."""
    seen = (status.get("observedGeneration"), status.get("observedInputs"))
    return seen == (addon_set.generation, await inputs_hash(addon_set, lookup))


async def _own_inputs(addon_set: AddonSet, cluster: Cluster, lookup: Lookup) -> str | None:
    spec = addon_set.spec
    values_from = {r.name: r.chart.values_from for r in spec.resources if r.chart}
    overrides = {r.name: r.chart.overrides for r in spec.resources if r.chart}
    return (await cluster_values(spec.variables, spec.patches, values_from, cluster, lookup, overrides)).hash


async def _lacks(
    addon_set: AddonSet, status: Json, cluster: Cluster, entry: BindingEntry, lookup: Lookup, healthy: bool
) -> str:
    said = f"{entry.get('reason')}: {entry.get('message')}".removesuffix(": ")
    if entry.get("observed") != status.get("observed"):
        return "it has not reported yet"
    if entry.get("revision") != status.get("revision"):
        return "it has an earlier revision" if entry["phase"] == Phase.READY else said
    if (
        not (entry["phase"] == Phase.READY if healthy else entry.get("applied"))
        or entry["reason"] in OUT_OF_REACH
    ):
        return said
    # After an undo the cluster has the variables of another revision than the spec's.
    if conditions.find(status["conditions"], "ResourcesApplied").get("reason") != Reason.ROLLED_BACK:
        try:
            if entry.get("inputs") != await _own_inputs(addon_set, cluster, lookup):
                return "it has not got its newest values yet"
        except Problem as problem:
            return str(problem)
    return ""


async def pending(
    cache: Cache, lookup: Lookup, *, healthy: bool = True, allow_unreachable: bool = False
) -> str:
    """What the cache's one set still waits for; empty once it is done. Raises if it never will be."""
    ((ref, addon_set),) = cache.sets.items()
    status = cache.stored[ref].status
    if addon_set.deleted_at:
        raise UserError(f"{ref} is being deleted.")
    if not await caught_up(addon_set, status, lookup):
        if addon_set.suspended:
            return "the set is suspended"
        return "the controller has not read the set and its sources as they are now (is it running?)"
    condition = conditions.find(status.get("conditions"), "Ready" if healthy else "ResourcesApplied")
    said = f"{condition['reason']}: {condition['message']}"
    if condition["status"] != "True" and condition["reason"] in _NEEDS_A_PERSON:
        raise UserError(f"{ref}: {said}")
    matched = cache.matched(addon_set)
    lacking, excused = [], 0
    for cluster in (cluster for cluster in matched if not cluster.skipped):
        entry = cache.entry(cluster.key, ref) or {}
        if entry.get("reason") == Reason.DUPLICATE_CLUSTER:
            continue
        if allow_unreachable and entry.get("reason") in OUT_OF_REACH:
            excused += 1
        elif lack := await _lacks(addon_set, status, cluster, entry, lookup, healthy):
            lacking.append(f"{cluster.name}: {lack}")
    if condition["status"] != "True" and not (excused and condition["reason"] in OUT_OF_REACH):
        return said
    if lacking:
        return f"{counted(len(lacking), 'cluster')} to go. {lacking[0]}"
    return (
        ""
        if status["clusters"]["matched"] == len(matched)
        else "the controller has not seen every cluster yet"
    )


def _not_up_to_date(ref: SetRef, status: Json) -> str:
    condition = conditions.find(status["conditions"], "UpToDate")
    if not condition:
        raise UserError("The controller is of a release that does not report UpToDate. Upgrade it.")
    said = "" if condition["status"] == "True" else f"{condition['reason']}: {condition['message']}"
    if said and condition["reason"] in (Reason.CHANGE_NOT_APPLIED, *_NEEDS_A_PERSON):
        raise UserError(f"{ref}: {said}")
    return said


async def wait_for(
    client: Client,
    namespace: str,
    name: str,
    report: Callable[[str], None],
    *,
    goal: str,
    timeout: float,
    allow_unreachable: bool,
    argocd: bool,
) -> Json:
    """Gives the set once it has reached the goal. Meanwhile `report` is told what it waits for."""
    began = time.monotonic()
    ref = SetRef.of(await read.require_set(client, namespace, name))
    said, lack = "", "the management cluster does not answer"
    while True:
        asked = time.monotonic()
        try:
            async with asyncio.timeout(max(began + timeout - asked, 5)):
                obj = await read.require_set(client, namespace, f"{ref.kind}/{ref.name}")
                cache = await read.load_cache(client, ref.namespace, obj, exact=True, argocd=argocd)
                lack = await pending(
                    cache,
                    live_lookup(client),
                    healthy=goal != "applied",
                    allow_unreachable=allow_unreachable,
                )
                lack = lack or (_not_up_to_date(ref, obj["status"]) if goal == "up-to-date" else "")
        except Unreachable as error:
            lack = str(error)
        except ApiError as error:
            if error.code < 500 and error.code != 429:
                raise
            lack = str(error)
        except TimeoutError:
            pass
        now = time.monotonic()
        if not lack:
            return obj
        if now - began >= timeout:
            raise UserError(f"{ref} is not {goal} after {timeout:g}s: {lack}")
        if lack != said and now - began > 2:
            report(said := lack)
        await asyncio.sleep(
            min(max((now - began) / 10, 0.1, 3 * (now - asked)), 5, max(began + timeout - now, 0))
        )
