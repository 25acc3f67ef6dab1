"""Finds the objects that no longer equal their manifests, and reports or repairs them.

Metadata says which objects deserve a look: those whose UID or whose managedFields entry of ours has changed.
The server's dry run then judges, so defaults and normalised values are no drift.
"""

import time
from collections import defaultdict
from collections.abc import Hashable, Sequence

from reconciler.api import names
from reconciler.api.base import seconds
from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.kube.discovery import Api
from reconciler.kube.errors import ApiError
from reconciler.kube.informer import key_of
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.apply.one import ATTEMPTS, body_over, to_take_over
from reconciler.sync.concurrency import each
from reconciler.sync.execute.batch import attempt, is_due
from reconciler.sync.execute.writer import Writer
from reconciler.sync.fields import diff
from reconciler.sync.fields.paths import as_jq
from reconciler.sync.ledger.model import LedgerEntry
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.between_passes import RepairBackoff, Seen
from reconciler.sync.state.connection import Access
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import ObjectError, RetryPolicy
from reconciler.sync.state.object_client import ObjectClient, as_found
from reconciler.sync.state.results import Event

_FREE_REPAIRS = 4
_BACKOFF_WINDOW = 15.0
_LONGEST_BACKOFF = 600.0


async def list_seen(access: Access, objects: Sequence[Desired]) -> dict[ObjectKey, Seen | None]:
    """One metadata list for each kind. An object that it does not show gets a closer look."""
    groups: dict[Api | None, list[Desired]] = defaultdict(list)
    for desired in objects:
        groups[access.discovery.known(desired.api_version, desired.key.kind)].append(desired)
    seen: dict[ObjectKey, Seen | None] = dict.fromkeys(desired.key for desired in objects)

    async def list_kind(api: Api) -> None:
        members = {(desired.key.namespace, desired.key.name): desired for desired in groups[api]}
        namespaces = {namespace for namespace, _ in members}
        path = api.path(namespaces.pop() if len(namespaces) == 1 else "")
        try:
            items = await access.admin.list(
                path, f"{names.OWNER_LABEL}={groups[api][0].owner}", metadata=True
            )
        except ApiError:
            return
        for item in items:
            if (desired := members.get(key_of(item))) and not item["metadata"].get("deletionTimestamp"):
                seen[desired.key] = Seen.of(item["metadata"], desired.manager)

    await each([api for api in groups if api], list_kind)
    return seen


async def _differences(
    handle: ObjectClient, entry: LedgerEntry, *, rolling_back: bool
) -> tuple[Json | None, list[diff.Difference]]:
    """The live object, and what applying its manifest would change."""
    desired = handle.desired
    for _attempt in range(ATTEMPTS):
        live = await handle.get()
        if live is None or live["metadata"].get("deletionTimestamp"):
            return None, []
        if Seen.of(live["metadata"], desired.manager)[:2] == (entry.uid, entry.fields):
            return live, []
        try:
            body, _ = body_over(desired, entry, live, rolling_back=rolling_back)
            result = await handle.apply(body, as_found(live), dry_run=True)
        except ApiError as error:
            if error.code == 409:
                continue
            if error.code != 422:
                raise
            # It was changed into something that the manifest cannot be applied over.
            paths = [tuple(cause.get("field", "spec").split(".")) for cause in error.causes] or [("spec",)]
            return live, [diff.Difference(path, None, None) for path in paths]
        return live, diff.differences(live, result)
    raise ObjectError(
        Reason.PROGRESSING, f"{desired.key} keeps changing while it is being compared.", RetryPolicy.WAIT
    )


def _backing_off(backoff: RepairBackoff, interval: str | None, changes: set[Hashable]) -> bool:
    """Whether to leave an object alone for now, because each repair is undone at once."""
    now = time.monotonic()
    if not backoff.resume_at:
        window = max(_BACKOFF_WINDOW, 2 * seconds(interval or "0"))
        if now - backoff.repaired_at >= window:
            backoff.strikes, backoff.changes = 0, set()
        undone = bool(changes & backoff.changes)
        backoff.strikes += undone
        backoff.changes |= changes
        if undone and backoff.strikes >= _FREE_REPAIRS:
            backoff.resume_at = now + min(
                10 * 2.0 ** min(backoff.strikes - _FREE_REPAIRS, 10), _LONGEST_BACKOFF
            )
    if now < backoff.resume_at:
        return True
    backoff.repaired_at, backoff.resume_at = now, 0.0
    return False


async def _compare_and_repair(ctx: Context, writer: Writer, desired: Desired, *, enforce: bool) -> None:
    key, state, entry = desired.key, ctx.memory.drift, ctx.ledger.objects[desired.key]
    repairing = enforce or (ctx.options.drift.policy == "Repair" and not ctx.once)
    live, found = None, list[diff.Difference]()
    if not (repairing and await ctx.awaits_crd(desired)):
        handle = await ctx.object_client(desired)
        live, found = await _differences(handle, entry, rolling_back=ctx.options.rolling_back)
    replaced = live is not None and live["metadata"]["uid"] != entry.uid
    if (live is None and entry.expires) or (live and not found and not (replaced and repairing)):
        state.drifted.pop(key, None)
        if live:
            state.cleared[key] = Seen.of(live["metadata"], desired.manager).state
        return
    what, managers = f"{key} was deleted", []
    if live:
        managers = sorted(
            {name for d in found for name in diff.other_managers(live, d.path, desired.manager)}
        )
        by = f" by {', '.join(managers)}" if managers else ""
        what = f"{key}: {diff.summary(found)} changed{by}" if found else f"{key} was replaced"
        if to_take_over(desired, entry, live) and not repairing:
            what += ", and it is no longer the object that was applied"
    if not repairing:
        state.drifted[key] = f"{what}."
    elif not enforce and _backing_off(
        state.backoffs.setdefault(key, RepairBackoff()),
        ctx.options.drift.interval,
        {d.path for d in found} or {"whole"},
    ):
        rule = f"jqPathExpressions: ['{as_jq(found[0].path)}']" if found else "a rule"
        who = " and ".join(managers) or "Something"
        state.drifted[key] = (
            f"{what}. {who} undoes each repair, so repairs are slowed."
            f" Stop it, or add {rule} to spec.ignoreDifferences for this {key.kind}."
        )
    else:
        await writer.repair(desired)
        state.written(key)
        ctx.journal.events.append(Event("Repaired", f"{what}; it was put back."))


async def check(ctx: Context, writer: Writer, objects: Sequence[Desired], *, enforce: bool) -> None:
    """Look at objects whose manifests have not changed.

    With `enforce`, as when a revision is applied, each is restored once whatever the drift policy is.
    """
    state, entries = ctx.memory.drift, ctx.ledger.objects
    forced = {desired.key for desired in objects if enforce and desired.key not in state.verified}
    watched = ctx.options.drift.policy != "Ignore"
    seen = await list_seen(
        ctx.access, [w for w in objects if w.key in forced or (watched and state.poll_due)]
    )
    now = time.monotonic()
    dirty = []
    for desired in objects:
        key, backoff = desired.key, state.backoffs.get(desired.key)
        if watched and key in state.dirty:
            # Either the list or the watch may be the later word, so where they disagree, look.
            reported = state.dirty.pop(key)
            seen[key] = reported if seen.get(key, reported) == reported else None
        if key in ctx.memory.retries or (backoff and 0 < backoff.resume_at <= now):
            seen[key] = None
        if key not in seen or not is_due(ctx.memory, desired):
            continue
        if state.unchanged(key, seen[key], (entries[key].uid, entries[key].fields)):
            state.verified.add(key)
        else:
            dirty.append(desired)

    async def compare(desired: Desired) -> None:
        if await attempt(
            ctx, desired, _compare_and_repair(ctx, writer, desired, enforce=desired.key in forced)
        ):
            state.verified.add(desired.key)
        if (backoff := state.backoffs.get(desired.key)) and desired.key not in state.drifted:
            backoff.resume_at = 0.0

    # What others live in comes back first.
    await each([desired for desired in dirty if desired.key.group_kind in kinds.CONTAINERS], compare)
    await each([desired for desired in dirty if desired.key.group_kind not in kinds.CONTAINERS], compare)


def watch(ctx: Context) -> frozenset[tuple[Api, tuple[str, str]]]:
    """After a pass: note what the watches should find. Gives each kind to watch, and where it is served."""
    drift, entries = ctx.options.drift, ctx.ledger.objects
    watching = drift.policy != "Ignore" and not drift.interval
    # Where it has them, the rendering's keys are kept and not the ledger's, since clusters share those.
    keys = {**dict.fromkeys(ctx.objects), **entries} if watching else {}
    live = {key: e for key, e in keys.items() if e and e.hash and not (e.hook or e.dropped)}
    ctx.memory.drift.expect({key: (entry.uid, entry.fields) for key, entry in live.items()})
    apis = ((ctx.access.discovery.known(e.api_version, key.kind), key.group_kind) for key, e in live.items())
    return frozenset((api, kind) for api, kind in apis if api)
