"""Runs hooks, each once for each change of what the cluster gets."""

from collections.abc import Sequence

from reconciler.api import names
from reconciler.api.encoding import dig
from reconciler.manifests.annotations import HookPhase
from reconciler.sync import kinds
from reconciler.sync.concurrency import each
from reconciler.sync.execute.batch import attempt, is_due
from reconciler.sync.execute.writer import Writer
from reconciler.sync.health.observe import ObjectHealth
from reconciler.sync.ledger.model import HookId, HookResult, HookState, Ledger
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.connection import Access
from reconciler.sync.state.context import Context


def result_of(ledger: Ledger, phase: HookPhase, desired: Desired) -> HookResult:
    return ledger.hook_result(HookId(phase, desired.key))


async def _made_by_another(access: Access, desired: Desired) -> bool:
    api, key = await access.served(desired), desired.key
    live = await access.client.get(api.path(key.namespace, key.name), metadata=True) if api else None
    return live is not None and dig(live, "metadata", "labels", names.OWNER_LABEL) != desired.owner


async def run(ctx: Context, writer: Writer, phase: HookPhase, hooks: Sequence[Desired]) -> list[ObjectHealth]:
    """Start or look at each hook that has no result yet. Gives those that are still running."""
    ledger, running = ctx.ledger, list[ObjectHealth]()

    async def advance(desired: Desired) -> None:
        hook = HookId(phase, desired.key)
        ledger.start_hook(hook)
        if ctx.once and await _made_by_another(ctx.access, desired):
            ledger.end_hook(hook, HookState.SUCCEEDED)
            ledger.mark_cleaned(hook)
        elif health := await writer.run_hook(phase, desired):
            running.append(health)

    pending = [
        desired
        for desired in hooks
        if result_of(ledger, phase, desired).state == HookState.PENDING and is_due(ctx.memory, desired)
    ]
    await each(pending, lambda desired: attempt(ctx, desired, advance(desired)))
    return sorted(running, key=lambda found: found.key)


async def clean_up(ctx: Context, writer: Writer, phase: HookPhase, hooks: Sequence[Desired]) -> None:
    """Follow the delete policy of finished hooks, and give back their time to live."""
    for desired in reversed(hooks):
        result = result_of(ctx.ledger, phase, desired)
        asked = f"Hook{result.state}" in desired.directives.delete_policies
        delete = asked and desired.key.group_kind not in kinds.PROTECTED
        due = result.state != HookState.PENDING and not result.cleaned and is_due(ctx.memory, desired)
        if due and (delete or desired.expires):
            await ctx.save_ledger()
            if await attempt(ctx, desired, writer.clean_up(desired, delete=delete)):
                ctx.ledger.mark_cleaned(HookId(phase, desired.key))
