"""Deletes objects that the ledger lists, for pruning and for uninstalling."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from reconciler.api.base import unix_time
from reconciler.api.errors import Reason
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.sync.apply.one import ATTEMPTS
from reconciler.sync.execute.prune_decision import decide
from reconciler.sync.execute.writer import Writer
from reconciler.sync.state.context import Context
from reconciler.sync.state.errors import Retry, RetryPolicy
from reconciler.sync.state.results import Event, PruneAction


@dataclass(slots=True)
class Removal:
    kept: list[str] = field(default_factory=list)
    waiting: str = ""
    deleted: bool = False
    postponed: bool = False


async def _remove_one(
    ctx: Context, writer: Writer, key: ObjectKey, staying: Collection[ObjectKey], removal: Removal
) -> None:
    for _ in range(ATTEMPTS):
        decision = ctx.journal.removals[key] = await decide(ctx, key, staying)
        if decision.action in (PruneAction.KEEP, PruneAction.HAND_OVER, PruneAction.POSTPONE):
            removal.postponed |= decision.action == PruneAction.POSTPONE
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
            removal.deleted = True
            ctx.journal.events.append(Event("Pruned", f"Deleted {key}."))
            if gone:
                ctx.ledger.forget(key)
                return
    removal.waiting = f"{key} keeps changing while it is being deleted"


async def remove(
    ctx: Context, writer: Writer, keys: Sequence[ObjectKey], staying: Collection[ObjectKey]
) -> Removal:
    """One at a time, so that an object's finalizer still finds the operator that comes before it."""
    removal, retries = Removal(), ctx.memory.retries
    await ctx.save_ledger()
    await ctx.ledger_handle.confirm()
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
