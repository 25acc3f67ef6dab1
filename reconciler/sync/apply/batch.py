"""Writes many objects: ledger first, then tier by tier. One that fails holds up none of the others."""

import time
from collections.abc import Awaitable, Sequence
from itertools import groupby

from reconciler.api.errors import Reason
from reconciler.kube.errors import ApiError
from reconciler.manifests.paths import PathError
from reconciler.sync import kinds
from reconciler.sync.apply.one import converge, intend
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.context import Context, each
from reconciler.sync.state.errors import ObjectError, Retry, RetryPolicy, refused


def is_due(ctx: Context, want: Desired) -> bool:
    retry = ctx.memory.retries.get(want.key)
    return retry is None or retry.hash != want.hash or retry.retry_at <= time.monotonic()


def as_setback(ctx: Context, want: Desired, error: ObjectError | ApiError | PathError) -> ObjectError:
    if isinstance(error, PathError):
        return ObjectError(
            Reason.INVALID_SPEC, f"{want.key}: spec.ignoreDifferences: {error}", RetryPolicy.NEVER
        )
    if isinstance(error, ObjectError):
        return error
    if error.code == 404 and not error.details.get("name"):  # Its CRD has gone since we looked.
        ctx.connection.discovery.forget(want.api_version)
    return refused(error, want, ctx.redactor, ctx.client.user)


async def attempt(ctx: Context, want: Desired, work: Awaitable[object], *, final: bool = True) -> bool:
    """Do something to one object, and remember a setback instead of raising it."""
    retries = ctx.memory.retries
    try:
        await work
    except (ObjectError, ApiError, PathError) as error:
        setback = as_setback(ctx, want, error)
        retry = Retry(setback.reason, setback.message, setback.policy, want.hash)
        if (earlier := retries.get(want.key)) and earlier.hash == want.hash:
            retry.since = earlier.since
        retry.postpone()
        retries[want.key] = retry
        return False
    if final:
        retries.pop(want.key, None)
    return True


async def write_all(ctx: Context, objects: Sequence[Desired]) -> None:
    due = [want for want in objects if is_due(ctx, want)]
    if not due:
        return
    new = {want.key for want in due if want.key not in ctx.ledger.objects}
    for want in due:
        # Even an object that another set holds is listed, so that set hands it over instead of pruning it.
        intend(ctx, want)
    await ctx.book.save()
    if not ctx.once:
        due = [want for want in due if await attempt(ctx, want, ctx.check_unclaimed(want), final=False)]

    async def write(want: Desired) -> None:
        if await attempt(ctx, want, converge(ctx, want, new=want.key in new)):
            ctx.memory.verified.add(want.key)

    for _, tier in groupby(due, key=lambda want: kinds.tier(want.key)):
        await each(tier, write)
