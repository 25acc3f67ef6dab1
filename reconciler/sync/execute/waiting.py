"""Turns what a pass has to wait for, or try again, into its outcome.

A pass never sleeps for health. It ends and is run again, so a new revision replaces a stuck one at once.
"""

import time
from collections.abc import Collection, Mapping, Sequence

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.execute import hook_deadlock
from reconciler.sync.health.observe import HealthReport, ObjectHealth
from reconciler.sync.health.pods import failing_pod
from reconciler.sync.health.rules import HealthState
from reconciler.sync.plan.plan import Step
from reconciler.sync.state.between_passes import ProgressDeadline
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import Retry, RetryPolicy, scrubbed
from reconciler.sync.state.results import Outcome

_ASK_PODS_AFTER = 1.0
_NAMED = 3
_SKIP_AFTER = 5.0


def outcome_of_errors(
    known: Mapping[ObjectKey, Retry], keys: Collection[ObjectKey], timeout: float
) -> Outcome | None:
    """What the failures of these objects amount to."""
    retries = [known[key] for key in keys if key in known]
    if not retries:
        return None
    now = time.monotonic()
    retries.sort(key=lambda retry: list(RetryPolicy).index(retry.policy), reverse=True)
    worst, others = retries[0], len(retries) - _NAMED
    message = " ".join(t.message for t in retries[:_NAMED]) + (f" And {others} more." if others > 0 else "")
    again = max(0.0, min(retry.retry_at for retry in retries) - now)
    patient = worst.policy in (RetryPolicy.WAIT, RetryPolicy.SOON) and now - worst.since < timeout
    if worst.policy == RetryPolicy.WAIT and patient:
        return Outcome(Phase.PROGRESSING, Reason.PROGRESSING, message, again=again)
    reason = Reason.APPLY_FAILED if worst.policy == RetryPolicy.WAIT else worst.reason
    return Outcome(Phase.FAILED, reason, message, retrying=patient, again=again)


def not_going_back(
    known: Mapping[ObjectKey, Retry], keys: Collection[ObjectKey]
) -> list[tuple[ObjectKey, str]]:
    """The objects that a rollback skips, with why. None is skipped while a failure is one to wait for."""
    failed, now = {key: retry for key, retry in known.items() if key in keys}, time.monotonic()
    for key, retry in failed.items():
        passing = retry.policy in (RetryPolicy.WAIT, RetryPolicy.SOON) and now - retry.since < _SKIP_AFTER
        # A custom resource may well stand for a workload.
        if passing or key.group_kind in kinds.WORKLOADS or kinds.is_custom(key):
            return []
    return [(key, retry.message) for key, retry in failed.items()]


def restore_name(key: ObjectKey) -> str:
    """The object as `refresh --restore` takes it."""
    return "/".join(filter(None, (key.kind, key.namespace, key.name)))


async def _explain(ctx: Context, found: ObjectHealth, *, ask_pods: bool, thorough: bool) -> str:
    """The object, what it waits for, and why, where one of its pods shows that."""
    key, detail = found.key, found.health.message
    if found.missing and key in ctx.ledger.objects and not ctx.once:
        detail += f" (to restore it: {ctx.options.ref.command('refresh', f'--restore {restore_name(key)}')})"
    if (
        ask_pods
        and found.live
        and (cause := await failing_pod(ctx.access.admin, key, found.live, thorough=thorough))
    ):
        detail += f"; {cause}"
    desired = ctx.objects.get(key)
    safe = scrubbed(detail, desired, ctx.redactor) if desired else ctx.redactor.scrub(detail)[:600]
    return f"{key}: {safe}".rstrip(".")


async def outcome_of_wait(
    ctx: Context, report: HealthReport, what: str, late: Reason, later: Sequence[Step] = ()
) -> Outcome | None:
    """None if the wait for these objects is over. `later` is what it holds back."""
    unhealthy = report.unhealthy
    if not unhealthy:
        return None
    deadline = ctx.memory.deadline = ctx.memory.deadline or ProgressDeadline()
    deadline.note(report.scores)
    waited, remaining = time.monotonic() - deadline.began, deadline.remaining(ctx.options.timeout)
    failed = unhealthy[0].health.state == HealthState.FAILED
    over = failed or not remaining
    waves = [ctx.objects[o.key].directives.wave for o in unhealthy if o.key in ctx.objects]
    last_wave = max((d.directives.wave for d in ctx.objects.values() if not d.directives.hook), default=0)
    hint = hook_deadlock.hint(later, min(waves, default=last_wave))
    named = _NAMED - bool(hint)  # A long message is cut off, and the patch is its end.
    ask_pods = over or waited >= _ASK_PODS_AFTER
    details = [await _explain(ctx, o, ask_pods=ask_pods, thorough=over) for o in unhealthy[:named]]
    if len(unhealthy) > named:
        details.append(f"And {len(unhealthy) - named} more")
    said = ". ".join(details) + f".{hint}"
    if over:
        stalled = f"No progress for {ctx.options.timeout_text} in waiting for {what}"
        return Outcome(Phase.FAILED, late, said if failed else stalled + said, again=3.0)
    again = min(max(waited / 4, 0.1), 3.0, remaining)
    return Outcome(Phase.PROGRESSING, Reason.PROGRESSING, f"Waiting for {what}{said}", again=again)
