"""Runs hooks, each once for each change of what the cluster gets.

A hook's object carries the run that made it, so a restart recognises it. It is deleted, by us or by its own
time to live, only after its result is in the ledger.
"""

from collections.abc import Sequence

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.kube.client import MERGE_PATCH
from reconciler.kube.errors import ApiError
from reconciler.manifests.annotations import HookPhase
from reconciler.sync import kinds
from reconciler.sync.apply.batch import attempt, is_due
from reconciler.sync.apply.object_client import ONLY_IF_ABSENT, ObjectClient
from reconciler.sync.apply.one import converge, intend, record, until_gone
from reconciler.sync.health.observe import ObjectHealth, termination_message
from reconciler.sync.health.rules import Health, assess
from reconciler.sync.ledger.model import HookResult
from reconciler.sync.plan.desired import Desired
from reconciler.sync.plan.plan import runs_to_completion
from reconciler.sync.state.context import Context, each

_TTL = "ttlSecondsAfterFinished"


def title(phase: HookPhase, want: Desired) -> str:
    """The hook as its author would name it."""
    if phase == HookPhase.POST_APPLY:
        return f"Helm post hook {want.key}"
    return f"{phase} hook {want.key}"


def result_of(ctx: Context, phase: HookPhase, want: Desired) -> HookResult:
    name = " ".join((phase, *want.key))
    result = ctx.ledger.hooks.get(name)
    if result is None or result.run != ctx.ledger.run:
        result = ctx.ledger.hooks[name] = HookResult(ctx.ledger.run)
    return result


def _is_of_this_run(live: Json, stamp: str, result: HookResult) -> bool:
    found = dig(live, "metadata", "annotations", names.HOOK_RUN) or ""
    if found == stamp:
        return True
    # A ledger that was lost has forgotten its counts, but the content and the phase still tell.
    ours, theirs = stamp.split("."), found.split(".")
    return (
        ours[1] == "1" and not result.tries and (ours[0], ours[2]) == (theirs[0], theirs[2:3] and theirs[2])
    )


def _completion(want: Desired, live: Json) -> Health:
    """A Pod that is ready and a Job that is suspended are healthy, but have not done their work."""
    health = assess(want.key, live)
    if health.state != "Healthy":
        return health
    if want.key.group_kind == kinds.POD and live["status"]["phase"] != "Succeeded":
        return Health("Progressing", "it has not completed")
    if (
        want.key.group_kind == kinds.JOB
        and dig(live, "spec", "suspend")
        and not dig(live, "status", "completionTime")
    ):
        return Health("Progressing", "it is suspended")
    return health


async def _start(ctx: Context, handle: ObjectClient, old: Json | None, stamp: str) -> None:
    want = handle.want
    intend(ctx, want)
    await ctx.book.save()
    await ctx.check_unclaimed(want, old)
    if old:
        if not old["metadata"].get("deletionTimestamp"):
            await ctx.client.delete(handle.path, uid=old["metadata"]["uid"])
        await until_gone(handle, old)
    body = want.body()
    body["metadata"]["annotations"] = (body["metadata"].get("annotations") or {}) | {names.HOOK_RUN: stamp}
    if want.expires:
        del body["spec"][_TTL]
    try:
        record(ctx, want, await handle.apply(body, ONLY_IF_ABSENT))
    except ApiError as error:
        # It may exist by this very request, if the reply was lost. The next look tells whose it is.
        if error.code != 409:
            raise


async def _advance(ctx: Context, phase: HookPhase, want: Desired, running: list[ObjectHealth]) -> None:
    result = result_of(ctx, phase, want)
    handle = ObjectClient(ctx.client, await ctx.api_of(want), want)
    stamp = f"{result.run}.{phase}.{result.tries}"
    live = await handle.get()
    if ctx.once and live and dig(live, "metadata", "labels", names.OWNER_LABEL) != want.owner:
        result.state, result.cleaned = "Succeeded", True
    elif not runs_to_completion(want):
        intend(ctx, want)
        await ctx.book.save()
        await converge(ctx, want, careful=True)
        result.state = "Succeeded"
    elif live is None or not _is_of_this_run(live, stamp, result):
        await _start(ctx, handle, live, stamp)
        running.append(ObjectHealth(want.key, Health("Progressing", "it has just started")))
    else:
        if not (entry := ctx.ledger.objects.get(want.key)) or entry.uid != live["metadata"]["uid"]:
            intend(ctx, want)
            record(ctx, want, live)
        health = _completion(want, live)
        if health.state == "Progressing":
            running.append(ObjectHealth(want.key, health, live))
        elif health.state == "Healthy":
            result.state = "Succeeded"
        else:
            words = await termination_message(ctx, want, live)
            cause = ctx.redactor.scrub(health.message) + (f"; {words}" if words else "")
            result.state, result.message = "Failed", f"{title(phase, want)}: {cause}".rstrip(".") + "."


async def run(ctx: Context, phase: HookPhase, hooks: Sequence[Desired]) -> list[ObjectHealth]:
    """Start or look at each hook that has no result yet. Gives those that are still running."""
    running: list[ObjectHealth] = []
    pending = [want for want in hooks if result_of(ctx, phase, want).state == "Pending" and is_due(ctx, want)]
    await each(pending, lambda want: attempt(ctx, want, _advance(ctx, phase, want, running)))
    return sorted(running, key=lambda found: found.key)


async def _tidy(ctx: Context, want: Desired, result: HookResult) -> None:
    entry = ctx.ledger.objects.get(want.key)
    handle = ObjectClient(ctx.client, await ctx.api_of(want), want)
    try:
        if entry and entry.uid and f"Hook{result.state}" in want.directives.delete_policies:
            await ctx.client.delete(handle.path, uid=entry.uid)
        elif entry and entry.uid:
            patch = {"metadata": {"uid": entry.uid}, "spec": {_TTL: want.body()["spec"][_TTL]}}
            await ctx.client.request("PATCH", handle.path, patch, content_type=MERGE_PATCH, metadata=True)
    except ApiError as error:
        if error.code not in (404, 409, 422):  # Those say that it is gone, or is another object now.
            raise
    result.cleaned = True


async def tidy(ctx: Context, phase: HookPhase, hooks: Sequence[Desired]) -> None:
    """Follow the delete policy of finished hooks, and give back their time to live."""
    for want in reversed(hooks):
        result = result_of(ctx, phase, want)
        deleted = (
            f"Hook{result.state}" in want.directives.delete_policies
            and want.key.group_kind not in kinds.PROTECTED
        )
        if (
            result.state != "Pending"
            and not result.cleaned
            and (deleted or want.expires)
            and is_due(ctx, want)
        ):
            await ctx.book.save()
            await attempt(ctx, want, _tidy(ctx, want, result))
