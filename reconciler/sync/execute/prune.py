"""Deletes objects that the ledger lists, newest first. When in doubt, it does not."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from reconciler.api import names
from reconciler.api.base import unix_time
from reconciler.api.encoding import dig
from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.kube.errors import ApiError
from reconciler.manifests.annotations import prune_wish
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.apply.one import ATTEMPTS
from reconciler.sync.execute.waiting import outcome_of_errors
from reconciler.sync.execute.writer import Writer
from reconciler.sync.plan.desired import owner_for
from reconciler.sync.plan.plan import Plan
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import Retry, RetryPolicy
from reconciler.sync.state.results import Event, Outcome, PruneAction, PruneDecision

_KEPT_RECHECK = 15.0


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
    others = await ctx.ownership.other_ledgers()
    keys = [*staying, *(k for other in others for k, entry in other.objects.items() if not entry.dropped)]
    declared = []
    if key.group_kind == kinds.CRD:
        spec = dig(await ctx.access.admin.get(live_path), "spec")
        declared = [f"{dig(spec, 'names', 'kind')}.{dig(spec, 'group')}"]
    return _holds(key, keys, declared)


async def decide(ctx: Context, key: ObjectKey, staying: Collection[ObjectKey]) -> PruneDecision:
    entry = ctx.ledger.objects[key]
    if entry.foreign:
        return PruneDecision(PruneAction.FORGET, "it was there before this set")
    for other in await ctx.ownership.other_ledgers():
        if (theirs := other.objects.get(key)) and not theirs.dropped:
            return PruneDecision(PruneAction.FORGET, f"{other.ref} has it too")
    api = await ctx.access.locate(key, entry.api_version)
    path = api.path(key.namespace, key.name) if api else ""
    live = await ctx.access.admin.get(path, metadata=True) if api else None
    if live is None and api:
        # The version that we knew may have been retired, which answers 404 just as a deleted object does.
        ctx.access.discovery.forget(api.api_version)
        if (moved := await ctx.access.locate(key)) and moved != api:
            path = moved.path(key.namespace, key.name)
            live = await ctx.access.admin.get(path, metadata=True)
    if live is None:
        return PruneDecision(PruneAction.FORGET)
    metadata, ours = live["metadata"], owner_for(key, ctx.options.ref)
    label = dig(metadata, "labels", names.OWNER_LABEL)
    # After a crash in the middle of a write, the label is all that tells our object from another.
    if label not in (ours, None) or not (metadata["uid"] == entry.uid or (not entry.hash and label == ours)):
        return PruneDecision(PruneAction.FORGET, "it is no longer the object that this set made")
    if any(
        ctx.ledger.objects[k].uid == metadata["uid"]
        for k in staying
        if k.name == key.name and k in ctx.ledger.objects
    ):
        return PruneDecision(PruneAction.FORGET, "the set has it under another API group")
    wish = prune_wish(metadata.get("annotations") or {})
    if wish is False:
        return PruneDecision(PruneAction.RELEASE, "it is annotated to stay")
    if key.group_kind in kinds.PROTECTED and not wish:
        return PruneDecision(
            PruneAction.KEEP,
            f'deleting it takes what it holds; annotate it {names.PRUNE}: "true" to let it go',
        )
    if key.group_kind in kinds.CONTAINERS and (inside := await _still_needed(ctx, key, path, staying)):
        return PruneDecision(PruneAction.KEEP, f"{inside} is still wanted")
    if key.group_kind in kinds.CONTAINERS and ctx.ownership.unreadable:
        what = f"another set's ledger, {ctx.ownership.unreadable[0]}, cannot be read"
        return PruneDecision(PruneAction.KEEP, f"{what}. If that set is gone, delete that Secret")
    if owner := await ctx.ownership.pending_owner(key):
        verb = "needs" if key.group_kind in kinds.CONTAINERS else "has"
        return PruneDecision(
            PruneAction.KEEP, f"{owner} {verb} it in a revision that is yet to be applied here"
        )
    return PruneDecision(PruneAction.DELETE, path=path, live=live)


async def _remove_one(
    ctx: Context, writer: Writer, key: ObjectKey, staying: Collection[ObjectKey], removal: Removal
) -> None:
    for _ in range(ATTEMPTS):
        decision = ctx.journal.removals[key] = await decide(ctx, key, staying)
        if decision.action == PruneAction.KEEP:
            removal.kept.append(f"{key} is kept: {decision.why}")
            return
        if decision.live is None:
            (ctx.ledger.release if decision.action == PruneAction.RELEASE else ctx.ledger.forget)(key)
            return
        metadata = decision.live["metadata"]
        if since := metadata.get("deletionTimestamp"):
            held = ", ".join(metadata.get("finalizers") or ()) or "none"
            if time.time() - unix_time(since) < ctx.options.timeout:
                removal.waiting = f"{key} is being deleted (finalizers: {held})"
            else:
                removal.kept.append(f"{key} is stuck in deletion (finalizers: {held})")
            return
        try:
            gone = await writer.delete(key, decision.path, decision.live)
        except ApiError as error:
            if error.code != 409:
                raise
        else:
            ctx.journal.events.append(Event("Pruned", f"Deleted {key}."))
            if gone:
                ctx.ledger.forget(key)
                return
    removal.waiting = f"{key} keeps changing while it is being deleted"


async def remove(
    ctx: Context, writer: Writer, keys: Sequence[ObjectKey], staying: Collection[ObjectKey]
) -> Removal:
    """One at a time, so that an object's finalizer still finds the operator that was created before it."""
    removal, retries = Removal(), ctx.memory.retries
    await ctx.save_ledger()
    await ctx.ownership.other_ledgers(fresh=True)
    for key in keys:
        if key in retries and retries[key].retry_at > time.monotonic():
            continue
        try:
            await _remove_one(ctx, writer, key, staying, removal)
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


async def prune(ctx: Context, writer: Writer, plan: Plan) -> Outcome | None:
    """Its outcome is Ready unless a deletion is refused: what is kept or still due is only reported."""
    entries = ctx.ledger.objects
    dropped = [key for key in plan.dropped if key in entries]
    if not dropped:
        return None
    if plan.prune_blocked:
        return Outcome(Phase.READY, Reason.PRUNE_BLOCKED, f"Nothing is pruned, because {plan.prune_blocked}.")
    delay, now = ctx.options.prune_delay, time.time()
    due = {
        key: 0 if entries[key].created in ctx.options.undone else entries[key].dropped + delay - now
        for key in dropped
    }
    later = [key for key in dropped if due[key] > 0]
    ready = [key for key in dropped if due[key] <= 0]
    removal = await remove(ctx, writer, ready, [*ctx.objects, *later]) if ready else Removal()
    if refused := outcome_of_errors(ctx.memory.retries, ready, ctx.options.timeout):
        return refused
    notes = removal.kept[:3] + (
        [f"and {len(removal.kept) - 3} more are kept"] if len(removal.kept) > 3 else []
    )
    notes += [removal.waiting] if removal.waiting else []
    notes += [f"{len(later)} objects are pruned after pruneDelay, such as {later[0]}"] if later else []
    if not notes:
        return None
    again = min([_KEPT_RECHECK, *(due[key] for key in later), *([0.5] if removal.waiting else [])])
    return Outcome(
        Phase.READY,
        Reason.PRUNE_BLOCKED if removal.kept else Reason.APPLIED,
        ". ".join(notes) + ".",
        again=again,
    )
