"""Takes a set off one cluster, when the set is deleted or the cluster stops matching."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.execute.remove import remove
from reconciler.sync.execute.steps import run_steps
from reconciler.sync.execute.waiting import outcome_of_errors
from reconciler.sync.execute.writer import Writer
from reconciler.sync.ledger.model import DELETE_PHASES
from reconciler.sync.plan.plan import deletion_order, hook_steps, hooks_of
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Event, Outcome


class Survey(NamedTuple):
    """What an uninstall would do, as far as the other sets have a say."""

    handed_over: set[str]
    """The sources that go on under another set."""
    deletes: bool
    pending: list[str]
    """The objects that are left for another set, which has yet to take them."""
    blocked: str = ""
    """Why nothing may be deleted yet, if that is so."""
    handing_over: bool = False
    """It is blocked only until another set has taken a workload."""


async def survey(ctx: Context) -> Survey:
    """Until a workload has reached its next set, all that it may need stays too."""
    await ctx.ownership.other_ledgers(fresh=True)
    entries, going, pending = ctx.ledger.objects, set[ObjectKey](), list[str]()
    for key in (key for key, entry in entries.items() if not entry.foreign):
        holder = await ctx.ownership.holder(key)
        claimant = None if holder else await ctx.ownership.pending_owner(key)
        if (
            claimant
            and (claimant.unknown or key.group_kind in kinds.WORKLOADS)
            and not ctx.options.look_ahead
        ):
            why = (
                f"may want {key}, and {claimant.unknown}"
                if claimant.unknown
                else f"has yet to take {key} over"
            )
            blocked = ctx.redactor.scrub(f"Nothing is deleted, because {claimant.ref} {why}.")
            return Survey(set(), True, [], blocked, handing_over=not claimant.unknown)
        going |= {key} if holder or claimant else set()
        pending += [f"{key} is left for {claimant.ref}"] if claimant else []
    ending = {key: entry for key, entry in entries.items() if not (key in going or entry.foreign)}
    # A source goes on if a workload of it does, or all that it has.
    partly = {entry.source for entry in ending.values() if not entry.hook}
    handed_over = {
        entries[k].source for k in going if k.group_kind in kinds.WORKLOADS or entries[k].source not in partly
    }
    hooks = (hook for phase in DELETE_PHASES for hook in hooks_of(phase, ctx.objects.values(), ctx.ledger))
    deletes = any(not (entry.hook and entry.source in handed_over) for entry in ending.values())
    return Survey(handed_over, deletes or any(hook.source not in handed_over for hook in hooks), pending)


async def _remove(ctx: Context, writer: Writer, keys: list[ObjectKey], kept: list[str]) -> Outcome | None:
    removal = await remove(ctx, writer, keys, ())
    kept += removal.kept
    if removal.waiting or (removal.postponed and not ctx.options.look_ahead):
        return Outcome(Phase.PROGRESSING, Reason.DELETING, f"{removal.waiting or kept[-1]}.", again=0.5)
    return outcome_of_errors(ctx.memory.retries, keys, ctx.options.timeout)


async def uninstall(ctx: Context, writer: Writer, handed_over: Collection[str]) -> Outcome | None:
    """Delete the set's objects, between its delete hooks. None once that is done.

    A source that goes on under another set runs no delete hook, and keeps what its hooks have made.
    """
    ledger, kept = ctx.ledger, list[str]()
    if not ctx.memory.about:
        ctx.memory.end_wait()
    ctx.memory.turn_to("uninstall", ctx.options.token)
    for key in [key for key, entry in ledger.objects.items() if entry.hook and entry.source in handed_over]:
        ledger.release(key)
    ending = [desired for desired in ctx.objects.values() if desired.source not in handed_over]
    before, after = (hooks_of(phase, ending, ledger) for phase in DELETE_PHASES)
    _, stop = await run_steps(ctx, writer, hook_steps(HookPhase.PRE_DELETE, before))
    last = {desired.key for desired in after}
    if not stop:
        ledger.mark_uninstalling()
        stop = await _remove(ctx, writer, [key for key in deletion_order(ledger) if key not in last], kept)
    stop = stop or (await run_steps(ctx, writer, hook_steps(HookPhase.POST_DELETE, after)))[1]
    stop = stop or await _remove(ctx, writer, [key for key in deletion_order(ledger) if key in last], kept)
    if stop:
        await ctx.save_ledger()
        return replace(stop, message=ctx.redactor.scrub(stop.message))
    if kept:
        ctx.journal.events.append(Event(Reason.PRUNE_BLOCKED, ". ".join(kept[:5]) + ".", warning=True))
    return None
