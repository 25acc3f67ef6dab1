"""Takes a set off one cluster, when the set is deleted or the cluster stops matching."""

from dataclasses import replace

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sync.execute import prune
from reconciler.sync.execute.steps import run_steps
from reconciler.sync.execute.waiting import outcome_of_errors
from reconciler.sync.execute.writer import Writer
from reconciler.sync.ledger.model import DELETE_PHASES
from reconciler.sync.plan.plan import hook_steps, hooks_of
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Event, Outcome


async def _remove(ctx: Context, writer: Writer, keys: list[ObjectKey], kept: list[str]) -> Outcome | None:
    removal = await prune.remove(ctx, writer, keys, ())
    kept += removal.kept
    if removal.waiting:
        return Outcome(Phase.PROGRESSING, Reason.DELETING, f"{removal.waiting}.", again=0.5)
    return outcome_of_errors(ctx.memory.retries, keys, ctx.options.timeout)


async def uninstall(ctx: Context, writer: Writer) -> Outcome | None:
    """Delete the set's objects, between its delete hooks. None once that is done."""
    ledger, kept = ctx.ledger, list[str]()
    if not ctx.memory.about:
        ctx.memory.end_wait()
    ctx.memory.turn_to("uninstall", ctx.options.token)
    before, after = (hooks_of(phase, ctx.objects.values(), ledger) for phase in DELETE_PHASES)
    _, stop = await run_steps(ctx, writer, hook_steps(HookPhase.PRE_DELETE, before))
    last = {desired.key for desired in after}
    if not stop:
        ledger.mark_uninstalling()
        stop = await _remove(ctx, writer, [key for key in reversed(ledger.objects) if key not in last], kept)
    stop = stop or (await run_steps(ctx, writer, hook_steps(HookPhase.POST_DELETE, after)))[1]
    stop = stop or await _remove(ctx, writer, [key for key in reversed(ledger.objects) if key in last], kept)
    if stop:
        await ctx.save_ledger()
        return replace(stop, message=ctx.redactor.scrub(stop.message))
    if kept:
        ctx.journal.events.append(Event(Reason.PRUNE_BLOCKED, ". ".join(kept[:5]) + ".", warning=True))
    return None
