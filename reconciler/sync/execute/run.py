"""One pass of one set over one cluster: carry the plan as far as it goes now, and say where that is.

This is the only walk of a plan. The controller and `addonset plan` differ in the Writer that they give it.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reconciler.api.base import timestamp
from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.api.wording import some
from reconciler.manifests.model import ObjectKey
from reconciler.sources.render import Rendering
from reconciler.sources.revision import Revision
from reconciler.sync import kinds
from reconciler.sync.execute import drift
from reconciler.sync.execute.batch import apply_all
from reconciler.sync.execute.evidence import images_in, lost_objects, with_lost_pods
from reconciler.sync.execute.prune import prune
from reconciler.sync.execute.remove import remove
from reconciler.sync.execute.steps import run_steps
from reconciler.sync.execute.waiting import not_going_back, outcome_of_wait, restore_name
from reconciler.sync.execute.writer import Writer
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.plan.begin import begin, credit_survivors
from reconciler.sync.plan.plan import Apply, Plan, Step, needs_write
from reconciler.sync.plan.plan import plan as make_plan
from reconciler.sync.state.between_passes import DriftState
from reconciler.sync.state.context import Content, Context
from reconciler.sync.state.results import Event, Outcome, combined, sooner

_AFTER_PRUNING = 1.0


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
        if source.info.version and ctx.ledger.sources.get(name, [None])[0] == hash_:
            ctx.ledger.note_version(name, source.info.version)


async def _health(ctx: Context, writer: Writer, later: Sequence[Step]) -> Outcome:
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
    outcome = await _health(ctx, writer, plan.when_healthy)
    if outcome.phase == Phase.READY:
        outcome = (await run_steps(ctx, writer, plan.when_healthy))[1] or outcome
    if outcome.phase == Phase.READY:
        ctx.ledger.mark_finished()
        ctx.ledger.mark_proven(content.charts)
        ctx.memory.end_wait()
    return outcome


async def _side_steps(ctx: Context, writer: Writer, steps: Sequence[Step]) -> Outcome | None:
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


async def _drift(ctx: Context) -> Outcome | None:
    return _drifted(ctx.memory.drift) or await lost_objects(ctx)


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
    pruned = None if cautious else (await prune(ctx, writer, plan))[0]
    outcome = await _health_and_hooks(ctx, writer, content, plan)
    if cautious and outcome.phase == Phase.READY:
        pruned, deleted = await prune(ctx, writer, plan)
        if deleted:  # The cluster's turn ends only if it is still healthy without them.
            outcome = replace(outcome, pruning=True, again=_AFTER_PRUNING)
    # A rollout takes Drifted for healthy, so there it must not hide a wait for health.
    unproven = cautious and outcome.phase == Phase.PROGRESSING
    outcome = combined(combined(outcome, pruned), None if unproven else await _drift(ctx))
    return replace(outcome, applied=outcome.reason != Reason.HOOK_FAILED)


async def _roll_back(ctx: Context, writer: Writer, content: Content, plan: Plan) -> Outcome:
    """Write all objects at once. No wave, hook or other object's refusal keeps a workload from going back."""
    ledger, entries = ctx.ledger, ctx.ledger.objects
    if abandoned := [key for key, entry in entries.items() if entry.abandoned]:
        await remove(ctx, writer, abandoned, ())
    stop = await _write(ctx, writer, content.rendering.revision, plan)
    skipped = not_going_back(ctx.memory.retries, ctx.objects) if stop else []
    if stop and not skipped:
        # A webhook or a policy of the rejected revision may be what refuses the write.
        blocking = [key for key in plan.dropped if key in entries and key.group == kinds.ADMISSION_GROUP]
        await prune(ctx, writer, replace(plan, dropped=blocking))
        return stop
    pruned, _ = await prune(ctx, writer, plan)
    outcome = await _health(ctx, writer, ())
    healthy = outcome.phase == Phase.READY
    hooks = await _side_steps(ctx, writer, [*plan.after_rollback, *(plan.when_healthy if healthy else ())])
    given_up = hooks is not None and hooks.phase == Phase.FAILED and not hooks.retrying
    if healthy:
        ledger.mark_proven(content.charts)
        ctx.memory.end_wait()
        if hooks is None or given_up:
            ledger.mark_finished()
        if hooks and given_up:
            message = f"The rollback has gone on without its hooks. {hooks.message}"
            ctx.journal.events.append(Event(Reason.HOOK_FAILED, message, warning=True))
    outcome = combined(combined(outcome, pruned), await _drift(ctx) if healthy else None)
    notes = [f"{some([key for key, _ in skipped])} could not go back. {skipped[0][1]}"] if skipped else []
    notes += [outcome.message, hooks.message if hooks and not given_up else ""]
    again = sooner(outcome.again, stop.again if stop else None, hooks.again if hooks else None)
    return replace(outcome, message=" ".join(filter(None, notes)), applied=not skipped, again=again)


async def _restore_if_asked(ctx: Context) -> None:
    """Have the one object that the request names created again, if it is missing."""
    request, ledger = ctx.options.restore, ctx.ledger
    if request == ledger.restored:
        return
    for key, desired in ctx.objects.items():
        entry = ledger.objects.get(key)
        if (
            entry
            and not (entry.hook or ctx.once)
            and restore_name(key).lower() == request.partition("@")[0].lower()
        ):
            api = ctx.access.discovery.known(desired.api_version, key.kind)
            if api and not await ctx.access.admin.get(api.path(key.namespace, key.name), metadata=True):
                ledger.mark_stale(key)
    ledger.note_restore(request)


def server_warnings(ledger: Ledger, keys: Iterable[ObjectKey]) -> list[str]:
    warned = ((key, ledger.objects[key].warning) for key in keys if key in ledger.objects)
    return [f"The API server warns about {key}: {text.rstrip('.')}." for key, text in warned if text]


def _with_notes(outcome: Outcome, ctx: Context, rendering: Rendering) -> Outcome:
    notes = [outcome.message, *(entry.note for entry in ctx.ledger.objects.values() if entry.note)]
    # A patch that misses its target may be the very reason for a wait or a failure.
    warnings = [*rendering.unmatched_patches, *(rendering.warnings if outcome.phase == Phase.READY else ())]
    notes += [*list(dict.fromkeys(warnings))[:3], *server_warnings(ctx.ledger, ctx.objects)[:2]]
    return replace(outcome, message=rendering.redactor.scrub(" ".join(filter(None, notes))))


def start(ctx: Context) -> Plan:
    """Make the plan, and bring the ledger and the memory in line with it. Nothing is sent."""
    assert ctx.content
    ledger, rendering = ctx.ledger, ctx.content.rendering
    credit_survivors(ledger, rendering.revision.id, ctx.options.undone)
    plan = make_plan(rendering, ctx.content.desired_set, ledger, going_back=ctx.options.going_back)
    ctx.journal.released = begin(ledger, rendering.revision, ctx.objects, plan, ctx.options, time.time())
    ctx.memory.turn_to(ledger.revision, ledger.run, ctx.options.token)
    return plan


async def execute(ctx: Context, writer: Writer, plan: Plan) -> Outcome:
    """Raises Unreachable, StaleLedger or LedgerError. The ledger then still lists all that may be ours."""
    assert ctx.content
    rendering = ctx.content.rendering
    await _restore_if_asked(ctx)
    if plan.rollback:
        outcome = await _roll_back(ctx, writer, ctx.content, plan)
    else:
        outcome = await _write(ctx, writer, rendering.revision, plan) or await _settle(
            ctx, writer, ctx.content, plan
        )
    if outcome.phase == Phase.FAILED and not outcome.retrying and plan.when_failed:
        cleanup = await _side_steps(ctx, writer, plan.when_failed)
        outcome = replace(outcome, again=sooner(outcome.again, 1.0 if cleanup and cleanup.again else None))
    await writer.record_releases()
    await ctx.save_ledger()
    return _with_notes(outcome, ctx, rendering)
