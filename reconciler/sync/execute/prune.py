"""Prunes what has left the sources, once its delay has passed and the gate allows it."""

import time
from collections.abc import Sequence
from contextlib import suppress

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.execute.prune_decision import decide
from reconciler.sync.execute.remove import Removal, remove
from reconciler.sync.execute.waiting import outcome_of_errors
from reconciler.sync.execute.writer import Writer
from reconciler.sync.plan.options import Hold, Shrink
from reconciler.sync.plan.plan import Plan
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Outcome, PruneAction

_KEPT_RECHECK = 15.0
_POSTPONED_RECHECK = 2.0
_NAMED = 3


def _shrink(ctx: Context, deleted: Sequence[ObjectKey]) -> Shrink:
    ledger = ctx.ledger
    size = sum(not entry.hook for entry in ledger.objects.values())
    left = any(k.group_kind in kinds.WORKLOADS and not d.directives.hook for k, d in ctx.objects.items())
    last_workload = not left and any(key.group_kind in kinds.WORKLOADS for key in deleted)
    return Shrink(deleted, ledger.added, size - ledger.added, last_workload)


async def _would_delete(ctx: Context, key: ObjectKey) -> bool:
    with suppress(ApiError):
        return (await decide(ctx, key, ctx.objects)).action in (PruneAction.DELETE, PruneAction.POSTPONE)
    return True


async def ask_gate(ctx: Context, dropped: Sequence[ObjectKey]) -> Hold | None:
    """The cluster is asked what would really be deleted only if the worst case is past the limit."""
    entries, options = ctx.ledger.objects, ctx.options
    counted = [key for key in dropped if not (entries[key].hook or entries[key].created in options.undone)]
    hold = options.prune_gate(shrink := _shrink(ctx, counted))
    if options.look_ahead or (hold and hold.past_limit):
        await ctx.ownership.other_ledgers(fresh=True)
        hold = options.prune_gate(
            shrink := _shrink(ctx, [key for key in counted if await _would_delete(ctx, key)])
        )
    ctx.journal.shrink, ctx.journal.hold = shrink, hold
    return None if options.look_ahead else hold


def _held(hold: Hold) -> Outcome:
    if hold.past_limit:
        return Outcome(Phase.WAITING, Reason.REMOVAL_HELD, hold.message, again=_KEPT_RECHECK, pruning=True)
    return Outcome(Phase.READY, Reason.APPLIED, hold.message, pruning=True)


def _outcome(removal: Removal, later: dict[ObjectKey, float], *, in_use: bool) -> Outcome:
    notes, more = removal.kept[:_NAMED], len(removal.kept) - _NAMED
    notes += [f"and {more} more are kept"] if more > 0 else []
    notes += [removal.waiting] if removal.waiting else []
    notes += (
        [f"{len(later)} objects are pruned after pruneDelay, such as {next(iter(later))}"] if later else []
    )
    delays = [
        *later.values(),
        *([_KEPT_RECHECK] if removal.kept else []),
        *([0.5] if removal.waiting else []),
    ]
    delays += [_POSTPONED_RECHECK] if removal.postponed or in_use else []
    return Outcome(
        Phase.READY,
        Reason.PRUNE_BLOCKED if removal.kept else Reason.APPLIED,
        ". ".join(notes) + "." if notes else "",
        again=min(delays, default=None),
        pruning=bool(later or removal.waiting or removal.postponed),
    )


async def prune(ctx: Context, writer: Writer, plan: Plan) -> tuple[Outcome | None, bool]:
    """Also says whether it has deleted anything. What is kept or still due leaves the outcome Ready."""
    entries, options, now = ctx.ledger.objects, ctx.options, time.time()
    dropped = [key for key in plan.dropped if key in entries]
    if not dropped:
        return None, False
    if plan.prune_blocked:
        return Outcome(
            Phase.READY, Reason.PRUNE_BLOCKED, f"Nothing is pruned, because {plan.prune_blocked}."
        ), False
    if hold := await ask_gate(ctx, dropped):
        return _held(hold), False
    delayed = (key for key in dropped if not (options.look_ahead or entries[key].created in options.undone))
    later = {key: left for key in delayed if (left := entries[key].dropped + options.prune_delay - now) > 0}
    users = await writer.users_of([key for key in dropped if key not in later])
    due = [key for key in dropped if key not in later and key not in users]
    removal = await remove(ctx, writer, due, [*ctx.objects, *later, *users]) if due else Removal()
    removal.kept += [f"{key} is kept: pod {pod} still uses it" for key, pod in users.items()]
    # Pods are replaced within the set's timeout, if at all.
    in_use = any(now - entries[key].dropped < options.timeout for key in users)
    outcome = outcome_of_errors(ctx.memory.retries, due, options.timeout) or _outcome(
        removal, later, in_use=in_use
    )
    return outcome if outcome.message else None, removal.deleted
