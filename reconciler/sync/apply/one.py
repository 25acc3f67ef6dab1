"""Brings one object to its manifest.

The common cases take one request: an apply that can only create, or one that names the UID we know. Whatever
is not as expected goes the careful way: read the object, decide, and write against exactly that version.
"""

import asyncio
import random
import time

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Reason
from reconciler.api.wording import counted
from reconciler.kube.errors import ApiError
from reconciler.sync import kinds
from reconciler.sync.apply import preserved_fields, recreate, volumes
from reconciler.sync.fields import managed
from reconciler.sync.fields.ignore import apply_ignore_rules, managers_of
from reconciler.sync.ledger.model import Ledger, LedgerEntry
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import ObjectError, RetryPolicy
from reconciler.sync.state.object_client import ONLY_IF_ABSENT, ObjectClient, as_found
from reconciler.sync.state.results import Event

ATTEMPTS = 12
_DELETION_WAIT = 3.0


def mark_pending(ledger: Ledger, desired: Desired) -> None:
    directives = desired.directives
    ledger.mark_pending(
        desired.key, desired.api_version, desired.source, hook=directives.hook, wave=directives.wave
    )


def record(ledger: Ledger, desired: Desired, written: Json, note: str = "") -> None:
    metadata = written["metadata"]
    fields = managed.fingerprint(metadata, desired.manager)
    ledger.record_write(
        desired.key, desired.api_version, metadata["uid"], desired.hash, fields, desired.expires, note
    )


def body_over(
    desired: Desired, entry: LedgerEntry | None, live: Json, *, rolling_back: bool
) -> tuple[Json, str]:
    """What to apply over this live object, and a note if part of the manifest has to stay undone."""
    body = apply_ignore_rules(desired.body(), live, desired.rules, desired.manager)
    grown = rolling_back or (entry and entry.note and entry.hash == desired.hash)
    return body, volumes.keep_grown(desired.key, body, live) if grown else ""


def leave_existing(ledger: Ledger, desired: Desired, live: Json) -> None:
    """ApplyOnce changes nothing that exists. It only notes whose the object is."""
    labelled = dig(live, "metadata", "labels", names.OWNER_LABEL) == desired.owner
    if labelled and desired.key.group_kind != kinds.NAMESPACE:
        record(ledger, desired, live)
    else:
        ledger.mark_foreign(desired.key, desired.api_version, desired.source)


def to_take_over(desired: Desired, entry: LedgerEntry | None, live: Json) -> list[Json]:
    """A Namespace is shared, so labels that it was made with are never ours to remove."""
    adopting = (
        entry is None or entry.uid != live["metadata"]["uid"]
    ) and desired.key.group_kind != kinds.NAMESPACE
    installers = managed.installers(live["metadata"]) if adopting else []
    ignored = managers_of(desired.rules)
    return [e for e in installers if e["manager"] not in ignored] + managed.own_updates(live["metadata"])


async def until_gone(handle: ObjectClient, live: Json) -> None:
    """Wait a moment for a deletion. A longer one is left to a later pass."""
    deadline, pause = time.monotonic() + _DELETION_WAIT, 0.02
    while (now := await handle.get(metadata=True)) and now["metadata"]["uid"] == live["metadata"]["uid"]:
        if time.monotonic() > deadline:
            finalizers = ", ".join(now["metadata"].get("finalizers") or ())
            held = f" (finalizers: {finalizers})" if finalizers else ""
            message = f"{handle.desired.key} is being deleted{held}, and is created again once it is gone."
            raise ObjectError(Reason.PROGRESSING, message, RetryPolicy.WAIT)
        await asyncio.sleep(pause := min(pause * 1.5, 0.3))


async def apply_object(ctx: Context, desired: Desired, *, new: bool = False, careful: bool = False) -> None:
    """Write the object, whose entry is in the saved ledger. `new` says that this pass made that entry."""
    handle, entry = await ctx.object_client(desired), ctx.ledger.objects[desired.key]
    plain_update = entry.uid and not (desired.rules or ctx.options.rolling_back or entry.note)
    if not careful and entry.replacing is None and (plain_update or not entry.uid):
        try:
            return record(
                ctx.ledger,
                desired,
                await handle.apply(None, {"uid": entry.uid} if entry.uid else ONLY_IF_ABSENT),
            )
        except ApiError as error:
            if error.code >= 500 or error.code == 429:
                raise
            # Any refusal may be about an object that is there already, which only a look can tell.
            if error.code != 409 and not entry.uid and not await handle.get(metadata=True):
                raise
    for attempt in range(ATTEMPTS):
        try:
            if await _step(ctx, handle, new):
                return None
        except ApiError as error:
            if error.code != 409:
                raise
            await asyncio.sleep(random.random() * 0.01 * attempt)
    raise ObjectError(
        Reason.APPLY_FAILED, f"{desired.key} keeps changing while it is being written.", RetryPolicy.SOON
    )


async def _step(ctx: Context, handle: ObjectClient, new: bool) -> bool:
    """One look and one change. True once the object is as it should be."""
    desired, live, rolling_back = handle.desired, await handle.get(), ctx.options.rolling_back
    entry = ctx.ledger.objects[desired.key]
    if live is None:
        return await _create(ctx, handle, entry)
    if live["metadata"].get("deletionTimestamp"):
        await until_gone(handle, live)
        return False
    labelled = dig(live, "metadata", "labels", names.OWNER_LABEL) == desired.owner
    if not entry.uid and (new or not labelled):
        ctx.ledger.mark_created_by(desired.key, "")
    if ctx.once and not desired.directives.hook:
        leave_existing(ctx.ledger, desired, live)
        return True
    await ctx.ownership.check_unclaimed(desired, live)
    if taken := to_take_over(desired, entry, live):
        owners = managed.taken_over(live["metadata"], desired.manager, taken)
        live = await handle.patch(live, {"metadata": {"managedFields": owners}})
    if inherited := preserved_fields.missing_owners(desired, entry.replacing, live):
        owners = [*managed.entries(live["metadata"]), *inherited]
        live = await handle.patch(live, {"metadata": {"managedFields": owners}})
    body, note = body_over(desired, entry, live, rolling_back=rolling_back)
    try:
        record(ctx.ledger, desired, await handle.apply(body, as_found(live)), note)
    except ApiError as error:
        if error.code == 409:
            raise
        if patch := recreate.unblocking_patch(error, body, live, desired.manager):
            await recreate.dry_run_create(
                handle, recreate.replacement_body(desired, live, rolling_back=rolling_back), live
            )
            await handle.patch(live, patch)
        else:
            await _replace(
                ctx, handle, live, await recreate.diagnose(ctx.access, ctx.options, handle, error, live)
            )
        return False
    return True


async def _create(ctx: Context, handle: ObjectClient, entry: LedgerEntry) -> bool:
    desired, old, rolling_back = handle.desired, entry.replacing, ctx.options.rolling_back
    mark_pending(ctx.ledger, desired)
    await ctx.save_ledger()
    body = recreate.replacement_body(desired, old, rolling_back=rolling_back) if old else None
    note = body_over(desired, None, old, rolling_back=rolling_back)[1] if old else ""
    created = await handle.apply(body, ONLY_IF_ABSENT)
    if preserved_fields.missing_owners(desired, old, created):
        return False
    record(ctx.ledger, desired, created, note)
    return True


async def _replace(ctx: Context, handle: ObjectClient, live: Json, replacement: recreate.Replacement) -> None:
    """Every step can be repeated, and the ledger holds what the creation needs before the deletion."""
    desired = handle.desired
    needed = preserved_fields.needs_the_old(desired, live) or ctx.options.rolling_back
    mark_pending(ctx.ledger, desired)
    old = {key: value for key, value in live.items() if key != "status"} if needed else {}
    ctx.ledger.mark_replacing(desired.key, old)
    await ctx.save_ledger()
    for expansion in replacement.expansions:
        await volumes.expand(handle.client, desired.key, expansion)
    if replacement.cascade == "Orphan" and desired.key.group_kind == kinds.STATEFUL_SET:
        live = await volumes.shield_claims(handle, live)
    await ctx.access.client.delete(handle.path, cascade=replacement.cascade, **as_found(live))
    grown = (
        f", after growing {counted(len(replacement.expansions), 'claim')}" if replacement.expansions else ""
    )
    message = (
        f"Recreated {desired.key} with cascade {replacement.cascade} to change {replacement.fields}{grown}."
    )
    ctx.journal.events.append(Event("Recreated", message))
