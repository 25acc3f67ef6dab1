"""Looks at a set's live objects for settings worth making. It decides nothing about the plan."""

from collections.abc import Mapping
from contextlib import suppress

from reconciler.api.encoding import Json
from reconciler.kube.discovery import Api
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.manifests.paths import PathError
from reconciler.sync import kinds
from reconciler.sync.concurrency import each
from reconciler.sync.plan.desired import Desired
from reconciler.sync.preview import advice
from reconciler.sync.preview.advice import Advice
from reconciler.sync.preview.dry_run import DryRunResult, dry_run
from reconciler.sync.preview.writer import Write
from reconciler.sync.state.between_passes import Seen
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import ObjectError

_AUTOSCALERS = Api("autoscaling/v2", "horizontalpodautoscalers", True)


def _scalable(key: ObjectKey) -> bool:
    return bool(key.namespace) and (key.group_kind in kinds.WORKLOADS or kinds.is_custom(key))


async def _autoscalers(ctx: Context, namespace: str) -> list[Json]:
    """The set's own, and those on the cluster."""
    place = ("HorizontalPodAutoscaler", namespace)
    found = [desired.body() for key, desired in ctx.objects.items() if (key.kind, key.namespace) == place]
    with suppress(ApiError):
        found += await ctx.access.admin.list(_AUTOSCALERS.path(namespace))
    return found


async def _compare(ctx: Context, desired: Desired) -> DryRunResult:
    """An object that the pass leaves alone, and that others may have changed."""
    if await ctx.awaits_crd(desired):
        return DryRunResult(None, [])
    handle, entry = await ctx.object_client(desired), ctx.ledger.objects.get(desired.key)
    live = await handle.get()
    if live and entry and Seen.of(live["metadata"], desired.manager)[:2] != (entry.uid, entry.fields):
        return await dry_run(ctx, handle)
    return DryRunResult(live, [])


async def advice_on_fields(ctx: Context, writes: Mapping[ObjectKey, Write]) -> list[Advice]:
    """The fields that autoscalers and other controllers write, and that the set would overwrite."""
    objects = [desired for desired in ctx.objects.values() if not desired.directives.hook]
    namespaces = {desired.key.namespace for desired in objects if _scalable(desired.key)}
    autoscalers = {namespace: await _autoscalers(ctx, namespace) for namespace in namespaces}

    async def look(desired: Desired) -> list[Advice]:
        key, write, result = desired.key, writes.get(desired.key), DryRunResult(None, [])
        with suppress(ObjectError, ApiError, PathError):
            result = write.result if write and write.result else await _compare(ctx, desired)
        found: list[Advice] = []
        with suppress(PathError):
            found += advice.for_autoscaler(
                desired, result.live, autoscalers[key.namespace] if _scalable(key) else ()
            )
        if result.live:
            found += advice.for_other_writers(desired, result.live, result.differences, scaled=bool(found))
        return found

    return [item for found in await each(objects, look) for item in found]
