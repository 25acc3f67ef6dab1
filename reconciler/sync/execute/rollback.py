"""A pass that takes a cluster off a rejected revision."""

from dataclasses import replace

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.api.wording import some
from reconciler.sync import kinds
from reconciler.sync.execute.prune import prune
from reconciler.sync.execute.remove import remove
from reconciler.sync.execute.settling import check_drift, check_health, side_steps
from reconciler.sync.execute.waiting import not_going_back
from reconciler.sync.execute.writer import Writer
from reconciler.sync.execute.writing import write_objects
from reconciler.sync.plan.plan import Plan
from reconciler.sync.state.context import Content, Context
from reconciler.sync.state.results import Event, Outcome, combined, sooner


async def roll_back(ctx: Context, writer: Writer, content: Content, plan: Plan) -> Outcome:
    """Write all objects at once. No wave, hook or other object's refusal keeps a workload from going back."""
    ledger, entries = ctx.ledger, ctx.ledger.objects
    if abandoned := [key for key, entry in entries.items() if entry.abandoned]:
        await remove(ctx, writer, abandoned, ())
    stop = await write_objects(ctx, writer, content.rendering.revision, plan)
    skipped = not_going_back(ctx.memory.retries, ctx.objects) if stop else []
    if stop and not skipped:
        # A webhook or a policy of the rejected revision may be what refuses the write.
        blocking = [key for key in plan.dropped if key in entries and key.group == kinds.ADMISSION_GROUP]
        await prune(ctx, writer, replace(plan, dropped=blocking))
        return stop
    pruned, _ = await prune(ctx, writer, plan)
    outcome = await check_health(ctx, writer, ())
    healthy = outcome.phase == Phase.READY
    hooks = await side_steps(ctx, writer, [*plan.after_rollback, *(plan.when_healthy if healthy else ())])
    given_up = hooks is not None and hooks.phase == Phase.FAILED and not hooks.retrying
    if healthy:
        ledger.mark_proven(content.charts)
        ctx.memory.end_wait()
        if hooks is None or given_up:
            ledger.mark_finished()
        if hooks and given_up:
            message = f"The rollback has gone on without its hooks. {hooks.message}"
            ctx.journal.events.append(Event(Reason.HOOK_FAILED, message, warning=True))
    outcome = combined(combined(outcome, pruned), await check_drift(ctx) if healthy else None)
    notes = [f"{some([key for key, _ in skipped])} could not go back. {skipped[0][1]}"] if skipped else []
    notes += [outcome.message, hooks.message if hooks and not given_up else ""]
    again = sooner(outcome.again, stop.again if stop else None, hooks.again if hooks else None)
    return replace(outcome, message=" ".join(filter(None, notes)), applied=not skipped, again=again)
