"""Writes many objects: ledger first, then tier by tier. One that fails holds up none of the others."""

import time
from collections.abc import Awaitable, Sequence
from itertools import groupby

from reconciler.api.errors import Reason
from reconciler.kube.errors import ApiError
from reconciler.manifests.paths import PathError
from reconciler.sync.apply.one import mark_pending
from reconciler.sync.concurrency import each
from reconciler.sync.execute.writer import Writer
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import ObjectError, Retry, RetryPolicy, refused, scrubbed


def is_due(memory: Memory, desired: Desired) -> bool:
    retry = memory.retries.get(desired.key)
    return retry is None or retry.hash != desired.hash or retry.retry_at <= time.monotonic()


def _object_error(ctx: Context, desired: Desired, error: ObjectError | ApiError | PathError) -> ObjectError:
    if isinstance(error, PathError):
        return ObjectError(
            Reason.INVALID_SPEC, f"{desired.key}: spec.ignoreDifferences: {error}", RetryPolicy.NEVER
        )
    if isinstance(error, ObjectError):
        return error
    if error.code == 404 and not error.details.get("name"):  # Its CRD has gone since we looked.
        ctx.access.discovery.forget(desired.api_version)
    return refused(error, desired, ctx.redactor, ctx.access.client.user)


async def attempt(ctx: Context, desired: Desired, work: Awaitable[object], *, final: bool = True) -> bool:
    """Do something to one object, and remember a failure instead of raising it."""
    retries = ctx.memory.retries
    try:
        await work
    except (ObjectError, ApiError, PathError) as error:
        failure = _object_error(ctx, desired, error)
        retry = Retry(failure.reason, failure.message, failure.policy, desired.hash, fix=failure.fix)
        if (earlier := retries.get(desired.key)) and earlier.hash == desired.hash:
            retry.since = earlier.since
        retry.postpone()
        retries[desired.key] = retry
        return False
    if final:
        retries.pop(desired.key, None)
    return True


async def apply_all(ctx: Context, writer: Writer, objects: Sequence[Desired]) -> None:
    due = [desired for desired in objects if is_due(ctx.memory, desired)]
    if not due:
        return
    new = {desired.key for desired in due if desired.key not in ctx.ledger.objects}
    for desired in due:
        # Even an object that another set holds is listed, so that set hands it over instead of pruning it.
        mark_pending(ctx.ledger, desired)
    await ctx.save_ledger()
    if not ctx.once:
        due = [
            desired
            for desired in due
            if await attempt(ctx, desired, ctx.ownership.check_unclaimed(desired), final=False)
        ]

    async def write(desired: Desired) -> None:
        if await attempt(ctx, desired, writer.apply(desired, new=desired.key in new)):
            warned = "; ".join(dict.fromkeys(ctx.journal.warnings.get(desired.key, ())))
            ctx.ledger.note_warning(desired.key, warned and scrubbed(warned, desired, ctx.redactor))
            ctx.memory.drift.written(desired.key)
            ctx.memory.drift.verified.add(desired.key)

    for _, tier in groupby(due, key=lambda desired: desired.tier):
        await each(tier, write)
