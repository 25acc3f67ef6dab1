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
from reconciler.sync.apply.batch import attempt, is_due
from reconciler.sync.apply.object_client import ObjectClient, as_found
from reconciler.sync.apply.one import ATTEMPTS, body_over, converge, to_take_over
from reconciler.sync.fields import diff
from reconciler.sync.fields.paths import as_jq
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.between_passes import RepairBackoff, Seen
from reconciler.sync.state.context import Context, Event, each
from reconciler.sync.state.errors import ObjectError, RetryPolicy

_FREE_REPAIRS = 4
_FIGHT_WINDOW = 15.0
_LONGEST_TRUCE = 600.0


async def _list_seen(ctx: Context, objects: Sequence[Desired]) -> dict[ObjectKey, Seen | None]:
    """One metadata list for each kind. An object that it does not show gets a closer look."""
    groups: dict[Api | None, list[Desired]] = defaultdict(list)
    for want in objects:
        groups[ctx.connection.discovery.known(want.api_version, want.key.kind)].append(want)
    seen: dict[ObjectKey, Seen | None] = dict.fromkeys(want.key for want in objects)

    async def list_kind(api: Api) -> None:
        members = {(want.key.namespace, want.key.name): want for want in groups[api]}
        namespaces = {namespace for namespace, _ in members}
        path = api.path(namespaces.pop() if len(namespaces) == 1 else "")
        try:
            items = await ctx.connection.client.list(
                path, f"{names.OWNER_LABEL}={groups[api][0].owner}", metadata=True
            )
        except ApiError:
            return
        for item in items:
            if (want := members.get(key_of(item))) and not item["metadata"].get("deletionTimestamp"):
                seen[want.key] = Seen.of(item["metadata"], want.manager)

    await each([api for api in groups if api], list_kind)
    return seen


async def _differences(ctx: Context, handle: ObjectClient) -> tuple[Json | None, list[diff.Difference]]:
    """The live object, and what applying its manifest would change."""
    want = handle.want
    entry = ctx.ledger.objects[want.key]
    for _ in range(ATTEMPTS):
        live = await handle.get()
        if live is None or live["metadata"].get("deletionTimestamp"):
            return None, []
        if Seen.of(live["metadata"], want.manager)[:2] == (entry.uid, entry.fields):
            return live, []
        try:
            result = await handle.apply(body_over(ctx, want, live)[0], as_found(live), dry_run=True)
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
        Reason.PROGRESSING, f"{want.key} keeps changing while it is being compared.", RetryPolicy.WAIT
    )


def _truce(ctx: Context, key: ObjectKey, changes: set[Hashable]) -> bool:
    """Whether to leave an object alone for now, because each repair is undone at once."""
    now, interval = time.monotonic(), ctx.policy.spec.drift.interval
    fight = ctx.memory.fights.setdefault(key, RepairBackoff())
    if not fight.resume_at:
        window = max(_FIGHT_WINDOW, 2 * seconds(interval or "0"))
        if now - fight.repaired_at >= window:
            fight.strikes, fight.changes = 0, set()
        undone = bool(changes & fight.changes)
        fight.strikes += undone
        fight.changes |= changes
        if undone and fight.strikes >= _FREE_REPAIRS:
            fight.resume_at = now + min(10 * 2.0 ** min(fight.strikes - _FREE_REPAIRS, 10), _LONGEST_TRUCE)
    if now < fight.resume_at:
        return True
    fight.repaired_at, fight.resume_at = now, 0.0
    return False


async def _judge(ctx: Context, want: Desired, *, enforce: bool) -> None:
    key, memory, entry = want.key, ctx.memory, ctx.ledger.objects[want.key]
    live, found = await _differences(ctx, ObjectClient(ctx.client, await ctx.api_of(want), want))
    repairing = enforce or (ctx.policy.spec.drift.policy == "Repair" and not ctx.once)
    replaced = live is not None and live["metadata"]["uid"] != entry.uid
    if (live is None and entry.expires) or (live and not found and not (replaced and repairing)):
        memory.drifted.pop(key, None)
        if live:
            memory.cleared[key] = Seen.of(live["metadata"], want.manager).state
        return
    what, managers = f"{key} was deleted", []
    if live:
        managers = sorted({name for d in found for name in diff.other_managers(live, d.path, want.manager)})
        by = f" by {', '.join(managers)}" if managers else ""
        what = f"{key}: {diff.summary(found)} changed{by}" if found else f"{key} was replaced"
        if to_take_over(want, entry, live) and not repairing:
            what += ", and it is no longer the object that was applied"
    if not repairing:
        memory.drifted[key] = f"{what}."
    elif not enforce and _truce(ctx, key, {d.path for d in found} or {"whole"}):
        rule = f"jqPathExpressions: ['{as_jq(found[0].path)}']" if found else "a rule"
        who = " and ".join(managers) or "Something"
        memory.drifted[key] = (
            f"{what}. {who} undoes each repair, so repairs are slowed."
            f" Stop it, or add {rule} to spec.ignoreDifferences for this {key.kind}."
        )
    else:
        await converge(ctx, want, careful=True)
        ctx.events.append(Event("Repaired", f"{what}; it was put back."))


async def check(ctx: Context, objects: Sequence[Desired], *, enforce: bool) -> None:
    """Look at objects whose manifests have not changed.

    With `enforce`, as when a revision is applied, each is restored once whatever the drift policy is.
    """
    memory, entries = ctx.memory, ctx.ledger.objects
    forced = {want.key for want in objects if enforce and want.key not in memory.verified}
    watched = ctx.policy.spec.drift.policy != "Ignore"
    seen = await _list_seen(ctx, [w for w in objects if w.key in forced or (watched and memory.drift_due)])
    now = time.monotonic()
    suspects = []
    for want in objects:
        key, fight = want.key, memory.fights.get(want.key)
        if watched and key in memory.suspects:
            # Either the list or the watch may be the later word, so where they disagree, look.
            suspect = memory.suspects.pop(key)
            seen[key] = suspect if seen.get(key, suspect) == suspect else None
        if key in memory.retries or (fight and 0 < fight.resume_at <= now):
            seen[key] = None
        if key not in seen or not is_due(ctx, want):
            continue
        if memory.innocent(key, seen[key], (entries[key].uid, entries[key].fields)):
            memory.verified.add(key)
        else:
            suspects.append(want)

    async def judge(want: Desired) -> None:
        if await attempt(ctx, want, _judge(ctx, want, enforce=want.key in forced)):
            memory.verified.add(want.key)
        if (fight := memory.fights.get(want.key)) and want.key not in memory.drifted:
            fight.resume_at = 0.0

    # What others live in comes back first.
    await each([want for want in suspects if want.key.group_kind in kinds.CONTAINERS], judge)
    await each([want for want in suspects if want.key.group_kind not in kinds.CONTAINERS], judge)
