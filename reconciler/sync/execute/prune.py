"""Deletes objects that the ledger lists, newest first. When in doubt, it does not."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from reconciler.api import names
from reconciler.api.base import unix_time
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Reason
from reconciler.kube.errors import ApiError
from reconciler.manifests.annotations import prune_wish
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.apply.object_client import as_found
from reconciler.sync.apply.one import ATTEMPTS
from reconciler.sync.plan.desired import owner_for
from reconciler.sync.state.context import Context, Event
from reconciler.sync.state.errors import Retry, RetryPolicy

_STAYS = "it is annotated to stay"


class PruneDecision(NamedTuple):
    action: Literal["delete", "release", "keep"]
    why: str = ""
    path: str = ""
    live: Json | None = None


@dataclass(slots=True)
class Removal:
    kept: list[str] = field(default_factory=list)
    waiting: str = ""


def _holds(container: ObjectKey, keys: Collection[ObjectKey], plurals: Collection[str]) -> ObjectKey | None:
    if container.group_kind == kinds.NAMESPACE:
        return next((key for key in keys if key.namespace == container.name), None)
    return next((key for key in keys if f"{key.kind}.{key.group}" in plurals), None)


async def _still_needed(
    ctx: Context, key: ObjectKey, live_path: str, staying: Collection[ObjectKey]
) -> ObjectKey | None:
    """An object that some set still wants, and that deleting this Namespace or CRD would take along."""
    rivals = await ctx.rivals()
    keys = [*staying, *(k for rival in rivals for k, entry in rival.objects.items() if not entry.dropped)]
    declared = []
    if key.group_kind == kinds.CRD:
        spec = dig(await ctx.connection.client.get(live_path), "spec")
        declared = [f"{dig(spec, 'names', 'kind')}.{dig(spec, 'group')}"]
    return _holds(key, keys, declared)


async def fate_of(ctx: Context, key: ObjectKey, staying: Collection[ObjectKey]) -> PruneDecision:
    entry = ctx.ledger.objects[key]
    if entry.foreign:
        return PruneDecision("release", "it was there before this set")
    for rival in await ctx.rivals():
        if (theirs := rival.objects.get(key)) and not theirs.dropped:
            return PruneDecision("release", f"{rival.ref} has it too")
    api = await ctx.locate(key, entry.api_version)
    path = api.path(key.namespace, key.name) if api else ""
    live = await ctx.connection.client.get(path, metadata=True) if api else None
    if live is None and api:
        # The version that we knew may have been retired, which answers 404 just as a deleted object does.
        ctx.connection.discovery.forget(api.api_version)
        if (other := await ctx.locate(key)) and other != api:
            path = other.path(key.namespace, key.name)
            live = await ctx.connection.client.get(path, metadata=True)
    if live is None:
        return PruneDecision("release")
    metadata, ours = live["metadata"], owner_for(key, ctx.policy.ref)
    label = dig(metadata, "labels", names.OWNER_LABEL)
    # After a crash in the middle of a write, the label is all that tells our object from another.
    if label not in (ours, None) or not (metadata["uid"] == entry.uid or (not entry.hash and label == ours)):
        return PruneDecision("release", "it is no longer the object that this set made")
    if any(
        ctx.ledger.objects[k].uid == metadata["uid"]
        for k in staying
        if k.name == key.name and k in ctx.ledger.objects
    ):
        return PruneDecision("release", "the set has it under another API group")
    wish = prune_wish(metadata.get("annotations") or {})
    if wish is False:
        return PruneDecision("release", _STAYS)
    if key.group_kind in kinds.PROTECTED and not wish:
        return PruneDecision(
            "keep", f'deleting it takes what it holds; annotate it {names.PRUNE}: "true" to let it go'
        )
    if key.group_kind in kinds.CONTAINERS and (inside := await _still_needed(ctx, key, path, staying)):
        return PruneDecision("keep", f"{inside} is still wanted")
    if key.group_kind in kinds.CONTAINERS and ctx.unreadable:
        what = f"another set's ledger, {ctx.unreadable[0]}, cannot be read"
        return PruneDecision("keep", f"{what}. If that set is gone, delete that Secret")
    if ctx.policy.heir and (heir := await ctx.policy.heir(key, await ctx.rivals())):
        verb = "needs" if key.group_kind in kinds.CONTAINERS else "has"
        return PruneDecision("keep", f"{heir} {verb} it in a revision that is yet to be applied here")
    return PruneDecision("delete", path=path, live=live)


async def _remove_one(ctx: Context, key: ObjectKey, staying: Collection[ObjectKey], removal: Removal) -> None:
    for _ in range(ATTEMPTS):
        fate = await fate_of(ctx, key, staying)
        if fate.action == "keep":
            removal.kept.append(f"{key} is kept: {fate.why}")
            return
        if fate.live is None:
            ctx.ledger.exhaustive &= fate.why != _STAYS
            del ctx.ledger.objects[key]
            return
        metadata = fate.live["metadata"]
        if since := metadata.get("deletionTimestamp"):
            held = ", ".join(metadata.get("finalizers") or ()) or "none"
            if time.time() - unix_time(since) < ctx.policy.timeout:
                removal.waiting = f"{key} is being deleted (finalizers: {held})"
            else:
                removal.kept.append(f"{key} is stuck in deletion (finalizers: {held})")
            return
        try:
            gone = await ctx.client.delete(fate.path, **as_found(fate.live))
        except ApiError as error:
            if error.code != 409:
                raise
        else:
            ctx.events.append(Event("Pruned", f"Deleted {key}."))
            if gone:
                del ctx.ledger.objects[key]
                return
    removal.waiting = f"{key} keeps changing while it is being deleted"


async def remove(ctx: Context, keys: Sequence[ObjectKey], staying: Collection[ObjectKey]) -> Removal:
    """One at a time, so that an object's finalizer still finds the operator that was created before it."""
    removal, retries = Removal(), ctx.memory.retries
    await ctx.book.save()
    await ctx.rivals(fresh=True)
    for key in keys:
        if key in retries and retries[key].retry_at > time.monotonic():
            continue
        try:
            await _remove_one(ctx, key, staying, removal)
        except ApiError as error:
            cause = ctx.redactor.scrub(error.message)[:500].rstrip(".")
            message = f"{key} cannot be deleted: {cause}. It is tried again."
            retry = retries.setdefault(key, Retry(Reason.PRUNE_BLOCKED, message, RetryPolicy.SOON, ""))
            retry.reason, retry.message, retry.policy = Reason.PRUNE_BLOCKED, message, RetryPolicy.SOON
            retry.postpone()
        else:
            retries.pop(key, None)
        if removal.waiting:
            break
    return removal
