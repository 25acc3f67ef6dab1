"""What a pass may still do when the ledger cannot be written: change objects that the ledger lists already.

The set's own webhook may be what refuses the ledger, and the new revision what mends or removes it. Nothing
is created, so the ledger still names all that is ours.
"""

from collections.abc import Iterator
from contextlib import suppress

from reconciler.api import names
from reconciler.api.encoding import dig
from reconciler.kube.errors import ApiError
from reconciler.manifests.paths import PathError
from reconciler.sync import kinds
from reconciler.sync.apply.one import body_over
from reconciler.sync.execute.prune import ask_gate
from reconciler.sync.execute.prune_decision import decide
from reconciler.sync.ledger.model import HookId, HookState, Ledger
from reconciler.sync.plan.desired import Desired
from reconciler.sync.plan.plan import Apply, Await, Hooks, Plan
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import ObjectError
from reconciler.sync.state.object_client import as_found


def _due(plan: Plan, ledger: Ledger, *, only_admission: bool) -> Iterator[Desired]:
    """The objects that wait for no hook and no wave, and every webhook and policy."""
    held = only_admission
    for step in plan.steps:
        if isinstance(step, Apply):
            yield from (d for d in step.objects if not held or d.key.group == kinds.ADMISSION_GROUP)
        elif isinstance(step, Hooks):
            results = (ledger.hook_result(HookId(step.phase, desired.key)) for desired in step.objects)
            held |= any(result.state != HookState.SUCCEEDED for result in results)
        else:
            held |= isinstance(step, Await)


async def _update(ctx: Context, stored: Ledger, desired: Desired) -> None:
    handle, entry = await ctx.object_client(desired), stored.objects[desired.key]
    live = await handle.get()
    if live and dig(live, "metadata", "labels", names.OWNER_LABEL) == desired.owner:
        body, _ = body_over(desired, entry, live, rolling_back=ctx.options.rolling_back)
        ctx.memory.unrecorded[desired.key] = ""  # The reply may be lost.
        await handle.apply(body, as_found(live))
        ctx.memory.unrecorded[desired.key] = desired.hash


async def update_listed(
    ctx: Context, plan: Plan, *, trust_hashes: bool, only_admission: bool = False
) -> None:
    """Without `trust_hashes`, an earlier pass like this one may have changed any of the objects."""
    if ctx.once:
        return
    await ctx.ledger_handle.confirm()
    stored = ctx.ledger_handle.store.open(ctx.ledger.ref).ledger
    if stored.writer not in ("", ctx.options.identity.writer):
        return  # Another management cluster has it, and would never learn of these writes.
    for desired in _due(plan, ctx.ledger, only_admission=only_admission):
        entry = stored.objects.get(desired.key)
        sent = ctx.memory.unrecorded.get(desired.key, entry.hash if entry and trust_hashes else "")
        if entry and not entry.dropped and sent != desired.hash:
            with suppress(ObjectError, ApiError, PathError):
                await _update(ctx, stored, desired)
    dropped = [key for key in plan.dropped if key in ctx.ledger.objects]
    blocking = [key for key in dropped if key.group == kinds.ADMISSION_GROUP]
    if blocking and not plan.prune_blocked and not await ask_gate(ctx, dropped):
        for key in blocking:
            with suppress(ApiError):
                if (decision := await decide(ctx, key, ctx.objects)).live:
                    ctx.memory.unrecorded[key] = ""
                    await ctx.access.client.delete(decision.path, **as_found(decision.live or {}))


def distrust_hashes(ledger: Ledger) -> None:
    """After such updates, have every object sent again."""
    for key, entry in ledger.objects.items():
        if not (entry.hook or entry.expires or entry.dropped):
            ledger.mark_stale(key)
