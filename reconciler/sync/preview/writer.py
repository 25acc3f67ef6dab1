"""The Writer of `addonset plan`. It sends only dry runs, and takes every hook and workload to succeed.

It changes the ledger in memory as a real write would, so that the pass goes on as the controller's would.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from reconciler.api.encoding import Json
from reconciler.kube.errors import ApiError
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.apply.one import leave_existing, mark_pending, record
from reconciler.sync.health.observe import HealthReport
from reconciler.sync.ledger.model import HookId, HookState
from reconciler.sync.plan.desired import Desired
from reconciler.sync.preview.dry_run import DryRunResult, differences_from_manifest, dry_run
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import denied_by_policy
from reconciler.sync.state.object_client import ObjectClient

_NOT_CREATED_YET = {"metadata": {"uid": "dry-run"}}


class Write(NamedTuple):
    result: DryRunResult | None
    """None if the object's kind is not served until one of the set's CRDs is applied."""
    repair: bool
    adopted: bool = False
    exists: bool = False


class DryRunWriter:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.writes: dict[ObjectKey, Write] = {}
        self.hooks: set[HookId] = set()

    def _needs_an_earlier_write(self, handle: ObjectClient, error: ApiError) -> bool:
        """Whether the dry run may have failed only for want of something that this plan does first."""
        if error.code in (403, 404):
            created = (key for key, write in self.writes.items() if not write.exists)
            return any(f'"{key.name}" not found' in error.message for key in created)
        by_schema = "typed patch object" in error.message or (
            error.code == 422 and not denied_by_policy(error)
        )
        crd = self.writes.get(ObjectKey(*kinds.CRD, "", f"{handle.api.plural}.{handle.desired.key.group}"))
        return by_schema and bool(crd and crd.result and crd.result.differences)

    async def _dry_run(self, handle: ObjectClient) -> DryRunResult:
        try:
            return await dry_run(self._ctx, handle)
        except ApiError as error:
            if not self._needs_an_earlier_write(handle, error):
                raise
        live = await handle.get()
        return DryRunResult(live, differences_from_manifest(self._ctx, handle, live) if live else [])

    async def _write(self, desired: Desired, *, repair: bool) -> None:
        ctx, key, live = self._ctx, desired.key, None
        entry = ctx.ledger.objects[key]
        if await ctx.awaits_crd(desired):
            new_version = bool(entry.uid) and entry.api_version != desired.api_version
            self.writes[key] = Write(None, repair, exists=new_version)
        else:
            handle = await ctx.object_client(desired)
            if ctx.once and (existing := await handle.get()):
                return leave_existing(ctx.ledger, desired, existing)
            result = await self._dry_run(handle)
            live = result.live
            adopted = live is not None and live["metadata"]["uid"] != entry.uid
            self.writes[key] = Write(result, repair, adopted, exists=live is not None)
        return record(ctx.ledger, desired, live or _NOT_CREATED_YET)

    async def apply(self, desired: Desired, *, new: bool) -> None:
        await self._write(desired, repair=False)

    async def repair(self, desired: Desired) -> None:
        await self._write(desired, repair=True)

    async def applied(self) -> None:
        pass

    async def run_hook(self, phase: HookPhase, desired: Desired) -> None:
        self.hooks.add(HookId(phase, desired.key))
        mark_pending(self._ctx.ledger, desired)
        self._ctx.ledger.end_hook(HookId(phase, desired.key), HookState.SUCCEEDED)

    async def clean_up(self, desired: Desired, *, delete: bool) -> None:
        pass

    async def observe(self, keys: Iterable[ObjectKey], extra: Iterable[ObjectKey] = ()) -> HealthReport:
        return HealthReport([])

    async def record_releases(self) -> None:
        pass

    async def users_of(self, keys: Collection[ObjectKey]) -> Mapping[ObjectKey, str]:
        return {}

    async def delete(self, key: ObjectKey, path: str, live: Json) -> bool:
        await self._ctx.access.client.request("DELETE", path, params={"dryRun": "All"})
        return True
