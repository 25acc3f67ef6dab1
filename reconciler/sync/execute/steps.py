"""Walks the steps of a plan as far as they go without waiting, and says what stopped them."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.manifests.annotations import HookPhase
from reconciler.sync.execute import drift, hooks
from reconciler.sync.execute.batch import apply_all
from reconciler.sync.execute.evidence import with_lost_pods
from reconciler.sync.execute.waiting import outcome_of_errors, outcome_of_wait
from reconciler.sync.execute.writer import Writer
from reconciler.sync.health.observe import HealthReport
from reconciler.sync.ledger.model import DELETE_PHASES, HookState
from reconciler.sync.plan.plan import Apply, Await, Hooks, Step, hook_label, needs_write
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Outcome


def _errors(ctx: Context, step: Step) -> Outcome | None:
    return outcome_of_errors(
        ctx.memory.retries, [desired.key for desired in step.objects], ctx.options.timeout
    )


async def _apply(ctx: Context, writer: Writer, step: Apply, enforce: bool) -> Outcome | None:
    ctx.journal.steps.append(step)
    entries = ctx.ledger.objects
    changed = {d.key: d for d in step.objects if needs_write(d, entries.get(d.key), ctx.once)}
    if changed:
        await apply_all(ctx, writer, list(changed.values()))
        await writer.applied()
    if not ctx.once:
        await drift.check(ctx, writer, [d for d in step.objects if d.key not in changed], enforce=enforce)
    return _errors(ctx, step)


async def _hooks(ctx: Context, writer: Writer, step: Hooks) -> Outcome | None:
    ctx.journal.steps.append(step)
    phase, ledger = step.phase, ctx.ledger
    running = await hooks.run(ctx, writer, phase, step.objects)
    if failed := [d for d in step.objects if hooks.result_of(ledger, phase, d).state == HookState.FAILED]:
        await hooks.clean_up(ctx, writer, phase, failed)
        advice = "Edit the sources, or run addonset refresh --hard to try it again."
        if phase in DELETE_PHASES:
            advice = "To let go of the cluster without it, set deletionPolicy and onUnmatch to Orphan."
        message = hooks.result_of(ledger, phase, failed[0]).message
        return Outcome(Phase.FAILED, Reason.HOOK_FAILED, f"{message} {advice}")
    report = HealthReport(running)
    return _errors(ctx, step) or await outcome_of_wait(
        ctx, report, f"{hook_label(phase)} ", Reason.HOOK_FAILED
    )


async def _post_hooks_despite(
    ctx: Context, writer: Writer, stuck: Apply, later: Sequence[Step]
) -> Outcome | None:
    """Helm's post hooks wait for their own source alone: what is refused may need the webhook they set up."""
    refused = {desired.source for desired in stuck.objects if desired.key in ctx.memory.retries}
    for step in later:
        if not isinstance(step, Hooks) or step.phase != HookPhase.POST_APPLY:
            break
        free = [desired for desired in step.objects if desired.source not in refused]
        if free and (stop := await _hooks(ctx, writer, Hooks(step.phase, free))):
            return stop
    return None


async def run_steps(
    ctx: Context, writer: Writer, steps: Sequence[Step], *, enforce: bool = False, then: Sequence[Step] = ()
) -> tuple[int, Outcome | None]:
    """How many steps are done, and the outcome of the one that is not. `then` follows, and is not run."""
    for index, step in enumerate(steps):
        if isinstance(step, Apply):
            stop = await _apply(ctx, writer, step, enforce)
            if stop and (hook := await _post_hooks_despite(ctx, writer, step, steps[index + 1 :])):
                again = min(delay for delay in (stop.again, hook.again) if delay is not None)
                stop = replace(stop, message=f"{stop.message} {hook.message}", again=again)
        elif isinstance(step, Hooks):
            stop = await _hooks(ctx, writer, step)
        elif isinstance(step, Await):
            report = await with_lost_pods(ctx, await writer.observe(desired.key for desired in step.objects))
            later = [*steps[index:], *then]
            stop = await outcome_of_wait(ctx, report, f"wave {step.wave}: ", Reason.UNHEALTHY, later)
        else:
            await hooks.clean_up(ctx, writer, step.phase, step.objects)
            stop = _errors(ctx, step)
        if stop:
            ctx.journal.held = ctx.journal.held or [*steps[index + 1 :], *then]
            return index, stop
    return len(steps), None
