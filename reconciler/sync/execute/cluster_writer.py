"""The controller's Writer, which changes the cluster."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping

from reconciler.api.encoding import Json
from reconciler.kube.errors import ApiError
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sync.apply import hook
from reconciler.sync.apply.one import apply_object
from reconciler.sync.execute import release_record
from reconciler.sync.execute.in_use import users_of
from reconciler.sync.health.expressions import HealthRules
from reconciler.sync.health.observe import HealthReport, ObjectHealth, observe
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.context import Context
from reconciler.sync.state.object_client import as_found


class ClusterWriter:
    def __init__(self, ctx: Context, give_way: Callable[[], Awaitable[None]] | None = None) -> None:
        """`give_way` is awaited between writing and checking, so that clusters yet to be written go first."""
        self._ctx = ctx
        self._give_way = give_way

    async def apply(self, desired: Desired, *, new: bool) -> None:
        await apply_object(self._ctx, desired, new=new)

    async def repair(self, desired: Desired) -> None:
        await self._ctx.ledger_handle.confirm()
        await apply_object(self._ctx, desired, careful=True)

    async def applied(self) -> None:
        if self._give_way:
            await self._give_way()

    async def run_hook(self, phase: HookPhase, desired: Desired) -> ObjectHealth | None:
        return await hook.run_hook(self._ctx, phase, desired)

    async def clean_up(self, desired: Desired, *, delete: bool) -> None:
        if (entry := self._ctx.ledger.objects.get(desired.key)) and entry.uid:
            await hook.clean_up(await self._ctx.object_client(desired), entry.uid, delete=delete)

    async def observe(self, keys: Iterable[ObjectKey], extra: Iterable[ObjectKey] = ()) -> HealthReport:
        ctx = self._ctx
        rules = HealthRules(ctx.options.health_exprs, ctx.content.variables if ctx.content else None)
        return await observe(ctx.access, ctx.ledger, keys, extra, rules=rules, fresh=ctx.memory.was_ready)

    async def record_releases(self) -> None:
        if (ctx := self._ctx).content:
            store, rendering = ctx.ledger_handle.store, ctx.content.rendering
            await release_record.keep(ctx.access.admin, store, ctx.options, ctx.ledger, rendering)

    async def users_of(self, keys: Collection[ObjectKey]) -> Mapping[ObjectKey, str]:
        try:
            return await users_of(self._ctx.access.admin, keys)
        except ApiError as error:
            if error.code != 403:  # A kubeconfig that may not list pods could never prune otherwise.
                raise
        return {}

    async def delete(self, key: ObjectKey, path: str, live: Json) -> bool:
        return await self._ctx.access.client.delete(path, **as_found(live))
