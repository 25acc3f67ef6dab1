"""One pass of one set over one cluster: carry the plan as far as it goes now, and say where that is.

This is the only walk of a plan. The controller and `addonset plan` differ in the Writer that they give it.
"""

import time
from dataclasses import replace

from reconciler.api.base import timestamp
from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.sources.render import Rendering
from reconciler.sources.revision import Revision
from reconciler.sync import kinds
from reconciler.sync.execute import drift
from reconciler.sync.execute.batch import apply_all
from reconciler.sync.execute.prune import prune
from reconciler.sync.execute.steps import run_steps
from reconciler.sync.execute.waiting import outcome_of_wait
from reconciler.sync.execute.writer import Writer
from reconciler.sync.health.rules import has_health
from reconciler.sync.plan.begin import begin, credit_survivors
from reconciler.sync.plan.plan import Apply, Plan, needs_write
from reconciler.sync.plan.plan import plan as make_plan
from reconciler.sync.state.between_passes import DriftState
from reconciler.sync.state.context import Content, Context
from reconciler.sync.state.results import Outcome


def _note_sources(ctx: Context, revision: Revision, plan: Plan) -> None:
    """Record each source all of whose objects are applied, whatever became of the others."""
    entries, retries = ctx.ledger.objects, ctx.memory.retries
    unfinished = {
        desired.source
        for step in plan.steps
        if isinstance(step, Apply)
        for desired in step.objects
        if needs_write(desired, entries.get(desired.key), ctx.once) or desired.key in retries
    }
    for source in revision.sources:
        name, hash_ = str(source.info), source.info.hash
        recorded = ctx.ledger.sources.get(name)
        if hash_ and name not in unfinished and (not recorded or (recorded[0] != hash_ and not ctx.once)):
            ctx.ledger.record_source(name, hash_, timestamp())


async def _health(ctx: Context, writer: Writer, content: Content, plan: Plan) -> Outcome:
    ledger, extra = ctx.ledger, ctx.options.health_checks
    keys = [
        key for key, entry in ledger.objects.items() if not (entry.hook or entry.dropped) and has_health(key)
    ]
    report = await writer.observe(keys, extra)
    stop = await outcome_of_wait(ctx, report, "", Reason.UNHEALTHY, plan.when_healthy)
    if stop := stop or (await run_steps(ctx, writer, plan.when_healthy))[1]:
        return stop
    ledger.mark_finished()
    ledger.mark_proven(content.charts)
    ctx.memory.end_wait()
    monitored = bool(extra) or any(key.group_kind != kinds.CRD for key in keys)
    return Outcome(Phase.READY, Reason.APPLIED, no_pods=report.no_pods, monitored=monitored)


def _sooner(*delays: float | None) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)


def _combined(main: Outcome, other: Outcome | None) -> Outcome:
    """The worse of two outcomes, run again when either needs it."""
    if other is None:
        return main
    rank = (Phase.READY, Phase.PROGRESSING, Phase.DRIFTED, Phase.FAILED)
    worse = main if main.phase != Phase.READY and rank.index(main.phase) >= rank.index(other.phase) else other
    return replace(
        worse, again=_sooner(main.again, other.again), no_pods=main.no_pods, monitored=main.monitored
    )


def _drifted(state: DriftState) -> Outcome | None:
    drifted = [message for _, message in sorted(state.drifted.items())]
    if not drifted:
        return None
    more = f" And {len(drifted) - 3} more." if len(drifted) > 3 else ""
    again = _sooner(
        *(max(0.0, f.resume_at - time.monotonic()) for f in state.backoffs.values() if f.resume_at)
    )
    return Outcome(Phase.DRIFTED, Reason.DRIFTED, " ".join(drifted[:3]) + more, again=again)


async def _write(ctx: Context, writer: Writer, revision: Revision, plan: Plan) -> Outcome | None:
    """Run the steps up to the last wait for health. Gives what stopped them, if anything did."""
    ledger, entries = ctx.ledger, ctx.ledger.objects
    # A recreation that was cut short is finished before anything can stand in its way.
    cut_short = [d for key, d in ctx.objects.items() if key in entries and entries[key].replacing is not None]
    await apply_all(ctx, writer, cut_short)
    enforce = not ledger.is_applied(ledger.revision, ledger.run)
    done, stop = await run_steps(ctx, writer, plan.steps, enforce=enforce, then=plan.when_healthy)
    _note_sources(ctx, revision, plan)
    if ctx.once:
        ours = [d for key, d in ctx.objects.items() if key in entries and entries[key].hash == d.hash]
        await drift.check(ctx, writer, [d for d in ours if not d.directives.hook], enforce=False)
    ctx.memory.drift.poll_due = False
    applied = not any(isinstance(step, Apply) for step in plan.steps[done:])
    if applied:
        ledger.mark_applied()
        ctx.memory.drift.verified.clear()
    return stop and replace(stop, applied=applied and stop.phase != Phase.FAILED)


async def _settle(ctx: Context, writer: Writer, content: Content, plan: Plan) -> Outcome:
    """Every object is written: wait for health, run the last hooks, and prune."""
    if not (plan.when_healthy or plan.when_failed):
        ctx.ledger.mark_finished()
    cautious = ctx.options.prune_when_healthy and not ctx.options.rolling_back
    pruned = None if cautious else await prune(ctx, writer, plan)
    outcome = await _health(ctx, writer, content, plan)
    if cautious and outcome.phase == Phase.READY:
        pruned = await prune(ctx, writer, plan)
    # A rollout takes Drifted for healthy, so there it must not hide a wait for health.
    unproven = cautious and outcome.phase == Phase.PROGRESSING
    outcome = _combined(_combined(outcome, pruned), None if unproven else _drifted(ctx.memory.drift))
    return replace(outcome, applied=outcome.reason != Reason.HOOK_FAILED)


def _with_notes(outcome: Outcome, ctx: Context, rendering: Rendering) -> Outcome:
    notes = [outcome.message, *(entry.note for entry in ctx.ledger.objects.values() if entry.note)]
    # A patch that misses its target may be the very reason for a wait or a failure.
    warnings = [*rendering.unmatched_patches, *(rendering.warnings if outcome.phase == Phase.READY else ())]
    notes += list(dict.fromkeys(warnings))[:3]
    return replace(outcome, message=rendering.redactor.scrub(" ".join(filter(None, notes))))


def start(ctx: Context) -> Plan:
    """Make the plan, and bring the ledger and the memory in line with it. Nothing is sent."""
    assert ctx.content
    ledger, rendering = ctx.ledger, ctx.content.rendering
    credit_survivors(ledger, rendering.revision.id, ctx.options.undone)
    plan = make_plan(rendering, ctx.content.desired_set, ledger)
    ctx.journal.released = begin(ledger, rendering.revision, ctx.objects, plan, ctx.options, time.time())
    ctx.memory.turn_to(ledger.revision, ledger.run, ctx.options.token)
    return plan


async def execute(ctx: Context, writer: Writer, plan: Plan) -> Outcome:
    """Raises Unreachable, StaleLedger or LedgerError. The ledger then still lists all that may be ours."""
    assert ctx.content
    rendering = ctx.content.rendering
    outcome = await _write(ctx, writer, rendering.revision, plan) or await _settle(
        ctx, writer, ctx.content, plan
    )
    if outcome.phase == Phase.FAILED and not outcome.retrying and plan.when_failed:
        deadline, ctx.memory.deadline = ctx.memory.deadline, None
        _, cleanup = await run_steps(ctx, writer, plan.when_failed)
        ctx.memory.deadline = deadline
        outcome = replace(outcome, again=_sooner(outcome.again, 1.0 if cleanup and cleanup.again else None))
    await ctx.save_ledger()
    return _with_notes(outcome, ctx, rendering)
