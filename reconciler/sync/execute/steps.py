"""Walks the steps of a plan as far as they go without waiting, and says what stopped them.

A pass never sleeps for health. It ends and is run again, so a new revision replaces a stuck one at once.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sync.apply.batch import write_all
from reconciler.sync.execute import drift, hook_deadlock, hooks
from reconciler.sync.health.observe import HealthReport, explain, observe
from reconciler.sync.plan.plan import Apply, Await, Hooks, Step, needs_write
from reconciler.sync.state.between_passes import ProgressDeadline
from reconciler.sync.state.context import Context, Outcome
from reconciler.sync.state.errors import RetryPolicy

_ASK_PODS_AFTER = 1.0
_NAMED = 3


def troubled(ctx: Context, keys: Collection[ObjectKey]) -> Outcome | None:
    """The outcome that the setbacks of these objects amount to."""
    retries = [ctx.memory.retries[key] for key in keys if key in ctx.memory.retries]
    if not retries:
        return None
    now = time.monotonic()
    retries.sort(key=lambda retry: list(RetryPolicy).index(retry.policy), reverse=True)
    worst, others = retries[0], len(retries) - _NAMED
    message = " ".join(t.message for t in retries[:_NAMED]) + (f" And {others} more." if others > 0 else "")
    again = max(0.0, min(retry.retry_at for retry in retries) - now)
    patient = worst.policy in (RetryPolicy.WAIT, RetryPolicy.SOON) and now - worst.since < ctx.policy.timeout
    if worst.policy == RetryPolicy.WAIT and patient:
        return Outcome(Phase.PROGRESSING, Reason.PROGRESSING, message, again=again)
    reason = Reason.APPLY_FAILED if worst.policy == RetryPolicy.WAIT else worst.reason
    return Outcome(Phase.FAILED, reason, message, retrying=patient, again=again)


async def waiting(
    ctx: Context, report: HealthReport, what: str, late: Reason, later: Sequence[Step] = ()
) -> Outcome | None:
    """The outcome of a wait for these objects, or None if it is over. `later` is what it holds back."""
    unhealthy = report.unhealthy
    if not unhealthy:
        return None
    clock = ctx.memory.clock = ctx.memory.clock or ProgressDeadline()
    clock.note(report.scores)
    now = time.monotonic()
    failed, stalled = unhealthy[0].health.state == "Failed", now - clock.moved >= ctx.policy.timeout
    ask_pods = failed or stalled or now - clock.began >= _ASK_PODS_AFTER
    waited_for = [ctx.wanted[s.key].directives.wave for s in unhealthy if s.key in ctx.wanted]
    last_wave = max((w.directives.wave for w in ctx.wanted.values() if not w.directives.hook), default=0)
    hint = hook_deadlock.hint(later, min(waited_for, default=last_wave))
    named = _NAMED - bool(hint)  # A long message is cut off, and the patch is its end.
    details = [
        await explain(ctx, s, ask_pods=ask_pods, thorough=failed or stalled) for s in unhealthy[:named]
    ]
    if len(unhealthy) > named:
        details.append(f"And {len(unhealthy) - named} more")
    said = ". ".join(details) + f".{hint}"
    again = min(max((now - clock.began) / 4, 0.1), 3.0)
    if failed:
        return Outcome(Phase.FAILED, late, said, again=3.0)
    if stalled:
        return Outcome(
            Phase.FAILED,
            late,
            f"No progress for {ctx.policy.spec.timeout} in waiting for {what}{said}",
            again=3.0,
        )
    until_late = clock.moved + ctx.policy.timeout - now
    return Outcome(
        Phase.PROGRESSING, Reason.PROGRESSING, f"Waiting for {what}{said}", again=min(again, until_late)
    )


async def _apply(ctx: Context, step: Apply, enforce: bool) -> Outcome | None:
    entries = ctx.ledger.objects
    changed = {want.key: want for want in step.objects if needs_write(want, entries.get(want.key), ctx.once)}
    await write_all(ctx, list(changed.values()))
    if changed and ctx.policy.give_way:
        await ctx.policy.give_way()
    if not ctx.once:
        await drift.check(ctx, [want for want in step.objects if want.key not in changed], enforce=enforce)
    return troubled(ctx, [want.key for want in step.objects])


async def _hooks(ctx: Context, step: Hooks) -> Outcome | None:
    running = await hooks.run(ctx, step.phase, step.objects)
    if failed := [want for want in step.objects if hooks.result_of(ctx, step.phase, want).state == "Failed"]:
        await hooks.tidy(ctx, step.phase, failed)
        message = hooks.result_of(ctx, step.phase, failed[0]).message
        advice = "Edit the sources, or run addonset refresh --hard to try it again."
        if step.phase in (HookPhase.PRE_DELETE, HookPhase.POST_DELETE):
            advice = "To let go of the cluster without it, set deletionPolicy and onUnmatch to Orphan."
        return Outcome(Phase.FAILED, Reason.HOOK_FAILED, f"{message} {advice}")
    what = hooks.title(step.phase, step.objects[0]).partition(" hook ")[0] + " hook "
    return troubled(ctx, [w.key for w in step.objects]) or await waiting(
        ctx, HealthReport(running), what, Reason.HOOK_FAILED
    )


async def _post_hooks_despite(ctx: Context, stuck: Apply, later: Sequence[Step]) -> Outcome | None:
    """Helm's post hooks wait for their own source alone: what is refused may need the webhook they set up."""
    refused = {want.source for want in stuck.objects if want.key in ctx.memory.retries}
    for step in later:
        if not isinstance(step, Hooks) or step.phase != HookPhase.POST_APPLY:
            break
        free = [want for want in step.objects if want.source not in refused]
        if free and (stop := await _hooks(ctx, Hooks(step.phase, free))):
            return stop
    return None


async def walk(
    ctx: Context, steps: Sequence[Step], *, enforce: bool = False, then: Sequence[Step] = ()
) -> tuple[int, Outcome | None]:
    """How many steps are done, and the outcome of the one that is not. `then` follows, and is not walked."""
    for index, step in enumerate(steps):
        stop = None
        if isinstance(step, Apply):
            stop = await _apply(ctx, step, enforce)
            if stop and (hook := await _post_hooks_despite(ctx, step, steps[index + 1 :])):
                again = min(delay for delay in (stop.again, hook.again) if delay is not None)
                stop = replace(stop, message=f"{stop.message} {hook.message}", again=again)
        elif isinstance(step, Hooks):
            stop = await _hooks(ctx, step)
        elif isinstance(step, Await):
            report = await observe(ctx, (want.key for want in step.objects))
            stop = await waiting(
                ctx, report, f"wave {step.wave}: ", Reason.UNHEALTHY, [*steps[index:], *then]
            )
        else:
            await hooks.tidy(ctx, step.phase, step.objects)
            stop = troubled(ctx, [want.key for want in step.objects])
        if stop:
            return index, stop
    return len(steps), None
