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
from reconciler.sync.apply.object_client import ONLY_IF_ABSENT, ObjectClient, as_found
from reconciler.sync.fields import managed
from reconciler.sync.fields.ignore import apply_ignore_rules, managers_of
from reconciler.sync.ledger.model import LedgerEntry
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.context import Context, Event
from reconciler.sync.state.errors import ObjectError, RetryPolicy

ATTEMPTS = 12
_DELETION_WAIT = 3.0


def intend(ctx: Context, want: Desired) -> LedgerEntry:
    """Note that the object is about to be written. The ledger must be saved before it is."""
    entry = ctx.ledger.objects.setdefault(want.key, LedgerEntry(want.api_version, want.source))
    entry.hash, entry.foreign, entry.hook = "", False, want.directives.hook
    if not entry.uid:
        entry.created = entry.created or ctx.ledger.revision
    return entry


def record(ctx: Context, want: Desired, written: Json, note: str = "") -> None:
    entry, metadata = ctx.ledger.objects[want.key], written["metadata"]
    entry.uid, entry.hash, entry.fields = (
        metadata["uid"],
        want.hash,
        managed.fingerprint(metadata, want.manager),
    )
    entry.api_version, entry.expires, entry.replacing, entry.note = want.api_version, want.expires, None, note
    ctx.memory.cleared.pop(want.key, None)
    ctx.memory.drifted.pop(want.key, None)


def body_over(ctx: Context, want: Desired, live: Json) -> tuple[Json, str]:
    """What to apply over this live object, and a note if part of the manifest has to stay undone."""
    body = apply_ignore_rules(want.body(), live, want.rules, want.manager)
    entry = ctx.ledger.objects.get(want.key)
    grown = ctx.policy.rolling_back or (entry and entry.note and entry.hash == want.hash)
    return body, volumes.keep_grown(want.key, body, live) if grown else ""


def to_take_over(want: Desired, entry: LedgerEntry | None, live: Json) -> list[Json]:
    """A Namespace is shared, so labels that it was made with are never ours to remove."""
    adopting = (
        entry is None or entry.uid != live["metadata"]["uid"]
    ) and want.key.group_kind != kinds.NAMESPACE
    installers = managed.installers(live["metadata"]) if adopting else []
    ignored = managers_of(want.rules)
    return [e for e in installers if e["manager"] not in ignored] + managed.own_updates(live["metadata"])


async def until_gone(handle: ObjectClient, live: Json) -> None:
    """Wait a moment for a deletion. A longer one is left to a later pass."""
    deadline, pause = time.monotonic() + _DELETION_WAIT, 0.02
    while (now := await handle.get(metadata=True)) and now["metadata"]["uid"] == live["metadata"]["uid"]:
        if time.monotonic() > deadline:
            finalizers = ", ".join(now["metadata"].get("finalizers") or ())
            held = f" (finalizers: {finalizers})" if finalizers else ""
            message = f"{handle.want.key} is being deleted{held}, and is created again once it is gone."
            raise ObjectError(Reason.PROGRESSING, message, RetryPolicy.WAIT)
        await asyncio.sleep(pause := min(pause * 1.5, 0.3))


async def converge(ctx: Context, want: Desired, *, new: bool = False, careful: bool = False) -> None:
    """Write the object, whose entry is in the saved ledger. `new` says that this pass made that entry."""
    handle, entry = ObjectClient(ctx.client, await ctx.api_of(want), want), ctx.ledger.objects[want.key]
    plain_update = entry.uid and not (want.rules or ctx.policy.rolling_back or entry.note)
    if not careful and entry.replacing is None and (plain_update or not entry.uid):
        try:
            return record(
                ctx, want, await handle.apply(None, {"uid": entry.uid} if entry.uid else ONLY_IF_ABSENT)
            )
        except ApiError as error:
            if error.code >= 500 or error.code == 429:
                raise
            # Any refusal may be about an object that is there already, which only a look can tell.
            if error.code != 409 and not entry.uid and not await handle.get(metadata=True):
                raise
    for attempt in range(ATTEMPTS):
        try:
            if await _step(ctx, handle, entry, new):
                return None
        except ApiError as error:
            if error.code != 409:
                raise
            await asyncio.sleep(random.random() * 0.01 * attempt)
    raise ObjectError(
        Reason.APPLY_FAILED, f"{want.key} keeps changing while it is being written.", RetryPolicy.SOON
    )


async def _step(ctx: Context, handle: ObjectClient, entry: LedgerEntry, new: bool) -> bool:
    """One look and one change. True once the object is as it should be."""
    want, live = handle.want, await handle.get()
    if live is None:
        return await _create(ctx, handle, entry)
    if live["metadata"].get("deletionTimestamp"):
        await until_gone(handle, live)
        return False
    labelled = dig(live, "metadata", "labels", names.OWNER_LABEL) == want.owner
    if not entry.uid and (new or not labelled):
        entry.created = ""
    if ctx.once and not want.directives.hook:
        if labelled and want.key.group_kind != kinds.NAMESPACE:
            record(ctx, want, live)
        else:
            entry.foreign = True
        return True
    await ctx.check_unclaimed(want, live)
    if taken := to_take_over(want, entry, live):
        owners = managed.taken_over(live["metadata"], want.manager, taken)
        live = await handle.patch(live, {"metadata": {"managedFields": owners}})
    if inherited := preserved_fields.missing_owners(want, entry.replacing, live):
        owners = [*managed.entries(live["metadata"]), *inherited]
        live = await handle.patch(live, {"metadata": {"managedFields": owners}})
    body, note = body_over(ctx, want, live)
    try:
        record(ctx, want, await handle.apply(body, as_found(live)), note)
    except ApiError as error:
        if error.code == 409:
            raise
        if patch := recreate.unblocking_patch(error, body, live, want.manager):
            await recreate.vet(handle, recreate.replacement_body(ctx, want, live), live)
            await handle.patch(live, patch)
        else:
            await _replace(ctx, handle, live, await recreate.diagnose(ctx, handle, error, live))
        return False
    return True


async def _create(ctx: Context, handle: ObjectClient, entry: LedgerEntry) -> bool:
    want, old = handle.want, entry.replacing
    intend(ctx, want)
    await ctx.book.save()
    body = recreate.replacement_body(ctx, want, old) if old else None
    note = body_over(ctx, want, old)[1] if old else ""
    created = await handle.apply(body, ONLY_IF_ABSENT)
    if preserved_fields.missing_owners(want, old, created):
        return False
    record(ctx, want, created, note)
    return True


async def _replace(ctx: Context, handle: ObjectClient, live: Json, replacement: recreate.Replacement) -> None:
    """Every step can be repeated, and the ledger holds what the creation needs before the deletion."""
    want = handle.want
    needed = preserved_fields.needs_the_old(want, live) or ctx.policy.rolling_back
    intend(ctx, want).replacing = (
        {key: value for key, value in live.items() if key != "status"} if needed else {}
    )
    await ctx.book.save()
    for expansion in replacement.expansions:
        await volumes.expand(ctx, want.key, expansion)
    if replacement.cascade == "Orphan" and want.key.group_kind == kinds.STATEFUL_SET:
        live = await volumes.shield_claims(ctx, handle, live)
    await ctx.client.delete(handle.path, cascade=replacement.cascade, **as_found(live))
    grown = (
        f", after growing {counted(len(replacement.expansions), 'claim')}" if replacement.expansions else ""
    )
    message = (
        f"Recreated {want.key} with cascade {replacement.cascade} to change {replacement.fields}{grown}."
    )
    ctx.events.append(Event("Recreated", message))
