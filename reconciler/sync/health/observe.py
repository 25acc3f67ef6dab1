"""Reads the health of live objects, and what their pods say about it."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

from reconciler.api.encoding import Json, dig
from reconciler.kube.discovery import PODS, STORAGE_CLASSES
from reconciler.kube.errors import ApiError, KubeError
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.health.rules import HEALTHY, Health, assess, container_statuses, has_health, pod_trouble
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.context import Context, each
from reconciler.sync.state.errors import scrubbed

_PODS_READ = "100"
_MOST_PAGES = 5


class ObjectHealth(NamedTuple):
    key: ObjectKey
    health: Health
    live: Json | None = None


@dataclass(frozen=True, slots=True)
class HealthReport:
    objects: list[ObjectHealth]

    @property
    def unhealthy(self) -> list[ObjectHealth]:
        """The failed ones first."""
        found = [s for s in self.objects if s.health.state != "Healthy"]
        return sorted(found, key=lambda s: s.health.state != "Failed")

    @property
    def scores(self) -> dict[Hashable, int | None]:
        return {s.key: None if s.health.state == "Healthy" else s.health.score for s in self.objects}

    @property
    def no_pods(self) -> bool:
        workloads = [s for s in self.objects if s.key.group_kind in kinds.WORKLOADS]
        return bool(workloads) and not any(s.health.pods for s in workloads)


async def _waits_for_consumer(ctx: Context, claim: Json) -> bool:
    name = dig(claim, "spec", "storageClassName")
    if not name or dig(claim, "metadata", "annotations", "volume.kubernetes.io/selected-node"):
        return False
    storage_class = await ctx.connection.client.get(STORAGE_CLASSES.path(name=name))
    return bool(dig(storage_class, "volumeBindingMode") == "WaitForFirstConsumer")


async def _sight(ctx: Context, key: ObjectKey) -> ObjectHealth:
    entry = ctx.ledger.objects.get(key)
    try:
        api = await ctx.locate(key, entry.api_version if entry else "")
        client = ctx.connection.client if entry and entry.uid else ctx.client
        live = await client.get(api.path(key.namespace, key.name)) if api else None
        if live is None:
            if entry and (entry.expires or (entry.foreign and key.group_kind == kinds.JOB)):
                return ObjectHealth(key, HEALTHY)
            fix = " (addonset refresh --hard restores it)" if entry and not ctx.once else ""
            return ObjectHealth(key, Health("Progressing", f"it does not exist{fix}"))
        health = assess(key, live)
        if (
            key.group_kind == kinds.CLAIM
            and health.state == "Progressing"
            and await _waits_for_consumer(ctx, live)
        ):
            health = HEALTHY
    except ApiError as error:
        return ObjectHealth(key, Health("Progressing", f"it cannot be read: {error.message}"))
    return ObjectHealth(key, health, None if health.state == "Healthy" else live)


async def _sight_crds(ctx: Context, group: str, crds: Sequence[ObjectKey]) -> list[ObjectHealth]:
    """Discovery lists a kind once its CRD is established, which spares reading a megabyte to see that.

    A server establishes them one by one, so the others are read only as far as the first that it is still at.
    """
    served: set[str] = set()
    with suppress(ApiError):
        served = await ctx.connection.discovery.plurals(group, {key.name.partition(".")[0] for key in crds})
    objects, pending = [], False
    for key in crds:
        if key.name.partition(".")[0] in served:
            objects.append(ObjectHealth(key, HEALTHY))
        elif pending:
            objects.append(ObjectHealth(key, Health("Progressing", "it is not served yet")))
        else:
            objects.append(await _sight(ctx, key))
            pending = objects[-1].health.state == "Progressing"
    return objects


async def observe(ctx: Context, keys: Iterable[ObjectKey], extra: Iterable[ObjectKey] = ()) -> HealthReport:
    """The health of those of `keys` that have any, and of every one of `extra`, which must at least exist."""
    wanted = dict.fromkeys([*filter(has_health, keys), *extra])
    seen = await each((key for key in wanted if key.group_kind != kinds.CRD), partial(_sight, ctx))
    groups: dict[str, list[ObjectKey]] = {}
    for key in wanted:
        if key.group_kind == kinds.CRD:
            groups.setdefault(key.name.partition(".")[2], []).append(key)
    by_group = await each(groups, lambda group: _sight_crds(ctx, group, groups[group]))
    found = {found.key: found for found in chain(seen, *by_group)}
    return HealthReport([found[key] for key in wanted])


async def _pods(ctx: Context, key: ObjectKey, live: Json, fields: str = "", pages: int = 1) -> list[Json]:
    if key.group_kind == kinds.POD:
        return [live]
    labels = dig(live, "spec", "selector", "matchLabels")
    if not labels or not (key.group_kind in kinds.WORKLOADS or key.group_kind == kinds.JOB):
        return []
    params = {
        "labelSelector": ",".join(f"{name}={value}" for name, value in labels.items()),
        "fieldSelector": fields,
        "limit": _PODS_READ,
    }
    pods: list[Json] = []
    with suppress(ApiError):
        for _ in range(pages):
            page = await ctx.connection.client.request("GET", PODS.path(key.namespace), params=params)
            pods += page["items"]
            if not (more := page["metadata"].get("continue")):
                break
            params["continue"] = more
    return pods


async def _blame(ctx: Context, key: ObjectKey, live: Json, pages: int) -> str:
    """Pending pods are asked for first: one among hundreds that run would seldom be on the first page."""
    for phase in ("Pending", "Running"):
        for pod in await _pods(ctx, key, live, f"status.phase={phase}", pages):
            if retry := pod_trouble(pod):
                return f"; pod {pod['metadata']['name']}: {retry}"
    return ""


def _safe(ctx: Context, want: Desired | None, text: str) -> str:
    return scrubbed(text, want, ctx.redactor) if want else ctx.redactor.scrub(text)[:600]


async def explain(ctx: Context, found: ObjectHealth, *, ask_pods: bool, thorough: bool) -> str:
    """The object, what it waits for, and why, where one of its pods shows that."""
    key, detail = found.key, found.health.message
    if ask_pods and found.live:
        detail += await _blame(ctx, key, found.live, _MOST_PAGES if thorough else 1)
    return f"{key}: {_safe(ctx, ctx.wanted.get(key), detail)}".rstrip(".")


async def termination_message(ctx: Context, want: Desired, live: Json) -> str:
    """The termination message of the newest failed container, or else the end of its log."""
    for pod in sorted(
        await _pods(ctx, want.key, live), key=lambda p: p["metadata"]["creationTimestamp"], reverse=True
    ):
        for container in container_statuses(pod):
            ended = dig(container, "state", "terminated") or dig(container, "lastState", "terminated") or {}
            if not ended.get("exitCode"):
                continue
            words = ended.get("message") or ""
            if not words:
                path = PODS.path(want.key.namespace, pod["metadata"]["name"]) + "/log"
                params = {"container": container["name"], "tailLines": "3", "limitBytes": "16384"}
                with suppress(KubeError):
                    words = (await ctx.client.send("GET", path, params, accept="*/*", timeout=5)).decode(
                        errors="replace"
                    )
            said = f": {_safe(ctx, want, words)}" if words.strip() else ""
            return f"container {container['name']} exited with {ended['exitCode']}{said}"
    return ""
