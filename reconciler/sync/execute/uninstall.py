"""Takes a set off one cluster, when the set is deleted or the cluster stops matching."""

from dataclasses import replace

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sync.execute import prune
from reconciler.sync.execute.steps import troubled, walk
from reconciler.sync.plan.plan import hook_steps, hooks_of
from reconciler.sync.state.context import Context, Event, Outcome


async def _remove(ctx: Context, keys: list[ObjectKey], kept: list[str]) -> Outcome | None:
    removal = await prune.remove(ctx, keys, ())
    kept += removal.kept
    if removal.waiting:
        return Outcome(Phase.PROGRESSING, Reason.DELETING, f"{removal.waiting}.", again=0.5)
    return troubled(ctx, keys)


async def uninstall(ctx: Context) -> Outcome | None:
    """Delete the set's objects, between its delete hooks. None once that is done."""
    ledger, kept = ctx.ledger, list[str]()
    if ctx.memory.about != (about := ("leaving", ctx.policy.token)):
        ctx.memory.about, ctx.memory.clock = about, None
        ctx.memory.retries.clear()
    before, after = (
        hooks_of(p, ctx.wanted.values(), ledger) for p in (HookPhase.PRE_DELETE, HookPhase.POST_DELETE)
    )
    _, stop = await walk(ctx, hook_steps(HookPhase.PRE_DELETE, before))
    last = {want.key for want in after}
    if not stop:
        # If the cluster matches again before this is over, all of the set must come back.
        ledger.applied, ledger.finished, ledger.sources = "", "", {}
        stop = await _remove(ctx, [key for key in reversed(ledger.objects) if key not in last], kept)
    stop = stop or (await walk(ctx, hook_steps(HookPhase.POST_DELETE, after)))[1]
    stop = stop or await _remove(ctx, [key for key in reversed(ledger.objects) if key in last], kept)
    if stop:
        await ctx.book.save()
        return replace(stop, message=ctx.redactor.scrub(stop.message))
    if kept:
        ctx.events.append(Event(Reason.PRUNE_BLOCKED, ". ".join(kept[:5]) + ".", warning=True))
    return None
