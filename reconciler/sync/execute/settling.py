"""The second half of a pass, once every object is written: health, the last hooks, pruning and drift."""

import time
from collections.abc import Sequence
from dataclasses import replace

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.sync.execute.evidence import images_in, lost_objects, with_lost_pods
from reconciler.sync.execute.prune import prune
from reconciler.sync.execute.steps import run_steps
from reconciler.sync.execute.waiting import outcome_of_wait
from reconciler.sync.execute.writer import Writer
from reconciler.sync.plan.plan import Plan, Step
from reconciler.sync.state.between_passes import DriftState
from reconciler.sync.state.context import Content, Context
from reconciler.sync.state.results import Outcome, combined, sooner

_AFTER_PRUNING = 1.0


async def check_health(ctx: Context, writer: Writer, later: Sequence[Step]) -> Outcome:
    """`later` is what the wait holds back."""
    keys = [key for key, entry in ctx.ledger.objects.items() if not (entry.hook or entry.dropped)]
    report = await with_lost_pods(ctx, await writer.observe(keys, ctx.options.health_checks))
    ctx.journal.images = images_in(ctx, report)
    stop = await outcome_of_wait(ctx, report, "", Reason.UNHEALTHY, later)
    ctx.memory.was_ready = stop is None or any(found.missing for found in report.objects)
    return stop or Outcome(
        Phase.READY, Reason.APPLIED, no_pods=report.no_pods, monitored=bool(report.objects)
    )


async def _health_and_hooks(ctx: Context, writer: Writer, content: Content, plan: Plan) -> Outcome:
    outcome = await check_health(ctx, writer, plan.when_healthy)
    if outcome.phase == Phase.READY:
        outcome = (await run_steps(ctx, writer, plan.when_healthy))[1] or outcome
    if outcome.phase == Phase.READY:
        ctx.ledger.mark_finished()
        ctx.ledger.mark_proven(content.charts)
        ctx.memory.end_wait()
    return outcome


async def side_steps(ctx: Context, writer: Writer, steps: Sequence[Step]) -> Outcome | None:
    """Run hooks that hold nothing back, against a deadline of their own."""
    memory = ctx.memory
    main, memory.deadline = memory.deadline, memory.side_deadline
    try:
        return (await run_steps(ctx, writer, steps))[1]
    finally:
        memory.deadline, memory.side_deadline = main, memory.deadline


def _drifted(state: DriftState) -> Outcome | None:
    drifted = [message for _, message in sorted(state.drifted.items())]
    if not drifted:
        return None
    more = f" And {len(drifted) - 3} more." if len(drifted) > 3 else ""
    again = sooner(
        *(max(0.0, f.resume_at - time.monotonic()) for f in state.backoffs.values() if f.resume_at)
    )
    return Outcome(Phase.DRIFTED, Reason.DRIFTED, " ".join(drifted[:3]) + more, again=again)


async def check_drift(ctx: Context) -> Outcome | None:
    return _drifted(ctx.memory.drift) or await lost_objects(ctx)


async def settle(ctx: Context, writer: Writer, content: Content, plan: Plan) -> Outcome:
    """Every object is written: wait for health, run the last hooks, and prune."""
    if not (plan.when_healthy or plan.when_failed):
        ctx.ledger.mark_finished()
    cautious = ctx.options.prune_when_healthy and not ctx.options.rolling_back
    pruned = None if cautious else (await prune(ctx, writer, plan))[0]
    outcome = await _health_and_hooks(ctx, writer, content, plan)
    if cautious and outcome.phase == Phase.READY:
        pruned, deleted = await prune(ctx, writer, plan)
        if deleted:  # The cluster's turn ends only if it is still healthy without them.
            outcome = replace(outcome, pruning=True, again=_AFTER_PRUNING)
    # A rollout takes Drifted for healthy, so there it must not hide a wait for health.
    unproven = cautious and outcome.phase == Phase.PROGRESSING
    outcome = combined(combined(outcome, pruned), None if unproven else await check_drift(ctx))
    return replace(outcome, applied=outcome.reason != Reason.HOOK_FAILED)
