"""What writing one object would do, found by dry runs of the very requests that the controller sends."""

from typing import Any, NamedTuple

from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.kube.errors import ApiError
from reconciler.sync.apply import recreate
from reconciler.sync.apply.one import ATTEMPTS, body_over, to_take_over
from reconciler.sync.apply.recreate import Replacement
from reconciler.sync.fields import conflicts, diff, managed
from reconciler.sync.fields.managed import FieldSet
from reconciler.sync.fields.paths import ABSENT, align, descend
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import ObjectError, RetryPolicy
from reconciler.sync.state.object_client import ONLY_IF_ABSENT, ObjectClient, as_found


class DryRunResult(NamedTuple):
    live: Json | None
    differences: list[diff.Difference]
    replacement: Replacement | None = None


def _without(value: Any, taken: FieldSet | None, held: FieldSet | None) -> Any:
    """The value without the fields that only an earlier installer holds."""
    if taken is None:
        return value
    if held is None and (not taken or "." in taken):
        return ABSENT
    if isinstance(value, dict):
        parts = (
            (key, _without(part, descend(taken, key), descend(held, key))) for key, part in value.items()
        )
        return {key: part for key, part in parts if part is not ABSENT}
    if isinstance(value, list) and taken:
        steps = zip(align([], value, taken)[1], value, strict=True)
        items = (
            _without(item, descend(taken, step, item), descend(held, step, item)) for step, item in steps
        )
        return [item for item in items if item is not ABSENT]
    return value


def _merged(value: Any, patch: Any) -> Any:
    if not (isinstance(value, dict) and isinstance(patch, dict)):
        return patch
    return {
        key: part
        for key in value | patch
        if (part := _merged(value.get(key), patch.get(key, value.get(key)))) is not None
    }


def _at_live_values(body: Json, patch: Json, live: Json) -> Json:
    ((key, below),) = patch.items()
    return body | {key: live[key] if None in below.values() else _at_live_values(body[key], below, live[key])}


async def _applied(handle: ObjectClient, body: Json, whole: Json, live: Json, patches: int = 3) -> Json:
    """The result of the apply, and of the patches that the controller would send to unblock it.

    No dry run can follow another. So the rest is applied with those places as they are; they change after.
    """
    try:
        return await handle.apply(body, as_found(live), dry_run=True)
    except ApiError as error:
        if not (patches and (patch := recreate.unblocking_patch(error, body, live, handle.desired.manager))):
            raise
    await recreate.dry_run_create(handle, whole, live)
    if patch != conflicts.resolving_patch(body, live):
        rest = await _applied(handle, _at_live_values(body, patch, live), whole, live, patches - 1)
        return dict(_merged(rest, patch))
    yielding = body | (conflicts.resolving_patch(live, body) or {})
    rest = await _applied(handle, yielding, whole, live, patches - 1)
    return await handle.try_whole("PUT", rest | (conflicts.resolving_patch(body, rest) or {}))


async def _result(ctx: Context, handle: ObjectClient, live: Json) -> Json:
    desired, metadata, rolling_back = handle.desired, live["metadata"], ctx.options.rolling_back
    entry = ctx.ledger.objects.get(desired.key)
    if not (taken := to_take_over(desired, entry, live)):
        body, _ = body_over(desired, entry, live, rolling_back=rolling_back)
        return await _applied(
            handle, body, recreate.replacement_body(desired, live, rolling_back=rolling_back), live
        )
    # A dry run cannot take ownership over. What that would remove is taken out, and defaulted again.
    adopted = live | {
        "metadata": metadata | {"managedFields": managed.taken_over(metadata, desired.manager, taken)}
    }
    body, _ = body_over(desired, entry, adopted, rolling_back=rolling_back)
    installers = {owner["manager"] for owner in taken}
    try:
        result = await handle.apply(body, as_found(live), dry_run=True)
    except ApiError as error:
        if error.code != 422:
            raise
        # What the installer set may be all that is in the way, so the manifest is tried without any merge.
        whole = recreate.replacement_body(desired, adopted, rolling_back=rolling_back)
        return await handle.try_whole("PUT", whole | {"metadata": _merged(metadata, whole["metadata"])})
    owners = managed.entries(result["metadata"])
    theirs = [e for e in owners if e["manager"] in installers and not managed.is_ours(e, desired.manager)]
    stripped = _without(
        result, managed.owned_by(theirs) or None, managed.owned_by(e for e in owners if e not in theirs)
    )
    return result if stripped == result else await handle.try_whole("PUT", stripped)


def differences_from_manifest(ctx: Context, handle: ObjectClient, live: Json) -> list[diff.Difference]:
    """Where no dry run can tell: the fields in which the manifest itself differs from the live object."""
    body = recreate.replacement_body(handle.desired, live, rolling_back=ctx.options.rolling_back)
    body["metadata"] = live["metadata"] | body["metadata"]
    return [
        d for d in diff.differences(live, body) if d.new is not ABSENT and d.path[-1] != "creationTimestamp"
    ]


async def dry_run(ctx: Context, handle: ObjectClient) -> DryRunResult:
    """Raises what the controller would meet: an ObjectError, or the server's refusal."""
    for _ in range(ATTEMPTS):
        live = await handle.get()
        try:
            if not ctx.once:
                await ctx.ownership.check_unclaimed(handle.desired, live)
            if live is None:
                await handle.apply(None, ONLY_IF_ABSENT, dry_run=True)
                return DryRunResult(None, [])
            if live["metadata"].get("deletionTimestamp"):
                return DryRunResult(None, [])
            try:
                return DryRunResult(live, diff.differences(live, await _result(ctx, handle, live)))
            except ApiError as error:
                if error.code == 409:
                    raise
                replacement = await recreate.diagnose(ctx.access, ctx.options, handle, error, live)
                return DryRunResult(live, differences_from_manifest(ctx, handle, live), replacement)
        except ApiError as error:
            if error.code != 409:
                raise
    raise ObjectError(
        Reason.APPLY_FAILED,
        f"{handle.desired.key} keeps changing while it is being compared.",
        RetryPolicy.SOON,
    )
