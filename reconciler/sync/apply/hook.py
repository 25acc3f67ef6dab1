"""Writes one hook's object, and reads its result.

The object carries the run that made it, so a restart recognises it. It is deleted, by us or by its own time
to live, only after its result is in the ledger.
"""

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.kube.client import MERGE_PATCH
from reconciler.kube.errors import ApiError
from reconciler.manifests.annotations import HookPhase
from reconciler.sync import kinds
from reconciler.sync.apply.one import apply_object, mark_pending, record, until_gone
from reconciler.sync.health.observe import ObjectHealth
from reconciler.sync.health.pods import termination_message
from reconciler.sync.health.rules import Health, HealthState, assess
from reconciler.sync.ledger.model import HookId, HookResult, HookState
from reconciler.sync.plan.desired import Desired
from reconciler.sync.plan.plan import hook_label, runs_to_completion
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import scrubbed
from reconciler.sync.state.object_client import ONLY_IF_ABSENT, ObjectClient

_TTL = "ttlSecondsAfterFinished"


def _is_of_this_run(live: Json, stamp: str, result: HookResult) -> bool:
    found = dig(live, "metadata", "annotations", names.HOOK_RUN) or ""
    if found == stamp:
        return True
    # A ledger that was lost has forgotten its counts, but the content and the phase still tell.
    ours, theirs = stamp.split("."), found.split(".")
    return (
        ours[1] == "1" and not result.tries and (ours[0], ours[2]) == (theirs[0], theirs[2:3] and theirs[2])
    )


def _completion(desired: Desired, live: Json) -> Health:
    """A Pod that is ready and a Job that is suspended are healthy, but have not done their work."""
    health = assess(desired.key, live)
    if health.state != HealthState.HEALTHY:
        return health
    if desired.key.group_kind == kinds.POD and live["status"]["phase"] != "Succeeded":
        return Health(HealthState.PROGRESSING, "it has not completed")
    if (
        desired.key.group_kind == kinds.JOB
        and dig(live, "spec", "suspend")
        and not dig(live, "status", "completionTime")
    ):
        return Health(HealthState.PROGRESSING, "it is suspended")
    return health


async def _start(ctx: Context, handle: ObjectClient, old: Json | None, stamp: str) -> None:
    desired = handle.desired
    mark_pending(ctx.ledger, desired)
    await ctx.save_ledger()
    await ctx.ownership.check_unclaimed(desired, old)
    if old:
        if not old["metadata"].get("deletionTimestamp"):
            await ctx.access.client.delete(handle.path, uid=old["metadata"]["uid"])
        await until_gone(handle, old)
    body = desired.body()
    body["metadata"]["annotations"] = (body["metadata"].get("annotations") or {}) | {names.HOOK_RUN: stamp}
    if desired.expires:
        del body["spec"][_TTL]
    try:
        record(ctx.ledger, desired, await handle.apply(body, ONLY_IF_ABSENT))
    except ApiError as error:
        # It may exist by this very request, if the reply was lost. The next look tells whose it is.
        if error.code != 409:
            raise


async def _failure(ctx: Context, phase: HookPhase, desired: Desired, live: Json, health: Health) -> str:
    ending, words = await termination_message(ctx.access, desired.key, live)
    said = f": {scrubbed(words, desired, ctx.redactor)}" if words else ""
    cause = ctx.redactor.scrub(health.message) + (f"; {ending}{said}" if ending else "")
    return f"{hook_label(phase)} {desired.key}: {cause}".rstrip(".") + "."


async def run_hook(ctx: Context, phase: HookPhase, desired: Desired) -> ObjectHealth | None:
    ledger, hook = ctx.ledger, HookId(phase, desired.key)
    if not runs_to_completion(desired):
        mark_pending(ledger, desired)
        await ctx.save_ledger()
        await apply_object(ctx, desired, careful=True)
        ledger.end_hook(hook, HookState.SUCCEEDED)
        return None
    result, handle = ledger.hook_result(hook), await ctx.object_client(desired)
    stamp, live = f"{result.run}.{phase}.{result.tries}", await handle.get()
    if live is None or not _is_of_this_run(live, stamp, result):
        await _start(ctx, handle, live, stamp)
        return ObjectHealth(desired.key, Health(HealthState.PROGRESSING, "it has just started"))
    if not (entry := ledger.objects.get(desired.key)) or entry.uid != live["metadata"]["uid"]:
        mark_pending(ledger, desired)
        record(ledger, desired, live)
    health = _completion(desired, live)
    if health.state == HealthState.PROGRESSING:
        return ObjectHealth(desired.key, health, live)
    if health.state == HealthState.HEALTHY:
        ledger.end_hook(hook, HookState.SUCCEEDED)
    else:
        ledger.end_hook(hook, HookState.FAILED, await _failure(ctx, phase, desired, live, health))
    return None


async def clean_up(handle: ObjectClient, uid: str, *, delete: bool) -> None:
    try:
        if delete:
            await handle.client.delete(handle.path, uid=uid)
        else:
            patch = {"metadata": {"uid": uid}, "spec": {_TTL: handle.desired.body()["spec"][_TTL]}}
            await handle.client.request("PATCH", handle.path, patch, content_type=MERGE_PATCH, metadata=True)
    except ApiError as error:
        if error.code not in (404, 409, 422):  # Those say that it is gone, or is another object now.
            raise
