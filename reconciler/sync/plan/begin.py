"""Brings a ledger in line with a plan, in memory. It is saved before anything is written."""

from collections.abc import Collection, Mapping

from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sources.revision import Revision
from reconciler.sync import kinds
from reconciler.sync.ledger.model import HookId, HookState, Ledger
from reconciler.sync.plan.desired import Desired
from reconciler.sync.plan.options import Options
from reconciler.sync.plan.plan import Plan


def credit_survivors(ledger: Ledger, coming: str, undone: Collection[str]) -> None:
    """Equal content gives an equal name, so a revision that is rolled back may have been good before.

    Objects from that earlier time are credited to the revision that the cluster has, so no rollback removes
    them.
    """
    standing = ledger.revision
    if standing == coming or standing in undone:
        return
    for key, entry in ledger.objects.items():
        if not entry.dropped and (entry.created == coming or entry.created in undone):
            ledger.mark_created_by(key, standing)


def _retry_edited_hooks(ledger: Ledger, objects: Mapping[ObjectKey, Desired], *, new_revision: bool) -> None:
    """ApplyOnce has a single run, so an edit starts over only the hooks that have failed or were changed."""
    for hook in (HookId(phase, key) for key in ledger.objects for phase in HookPhase):
        if (result := ledger.hooks.get(hook.name)) is None or result.state == HookState.SUCCEEDED:
            continue
        desired = objects.get(hook.key)
        edited = desired and ledger.objects[hook.key].hash not in ("", desired.hash)
        if edited or (new_revision and result.state == HookState.FAILED):
            ledger.retry_hook(hook)
            ledger.mark_stale(hook.key)


def _take_requests(ledger: Ledger, options: Options, *, once: bool) -> None:
    hard, retry = ledger.requests.get("hard", ""), ledger.requests.get("retry", "")
    if (hard, retry) != (options.refresh.hard, options.retry):
        ledger.retry_failed_hooks()
    if hard != options.refresh.hard and not once:
        for key, entry in ledger.objects.items():
            if not (entry.hook or entry.expires or entry.dropped):
                ledger.mark_stale(key)
    ledger.note_requests(options.refresh, options.retry)


def begin(
    ledger: Ledger,
    revision: Revision,
    objects: Mapping[ObjectKey, Desired],
    plan: Plan,
    options: Options,
    now: float,
) -> list[ObjectKey]:
    """Gives the objects that are released: they have left the sources, and are not to be pruned."""
    once = revision.shape.once
    if once:
        _retry_edited_hooks(ledger, objects, new_revision=ledger.revision != revision.id)
    if plan.rollback:
        ledger.mark_rollback(plan.run)
    # The removal limit offsets deletions only by what was added with them. Protected objects wait for ever.
    if ledger.run != plan.run and not any(
        e.dropped and k.group_kind not in kinds.PROTECTED for k, e in ledger.objects.items()
    ):
        ledger.reset_added()
    ledger.claim(options.identity)
    ledger.mark_matched(options.selector)
    ledger.begin(revision.id, plan.run, options.epoch)
    _take_requests(ledger, options, once=once)
    ledger.keep_sources({str(source.info) for source in revision.sources})
    for key, desired in objects.items():
        if entry := ledger.objects.get(key):
            source, hook = (entry.source, entry.hook) if once else (desired.source, desired.directives.hook)
            ledger.mark_wanted(key, source, hook=hook, wave=desired.directives.wave)
    released = []
    for key in plan.dropped:
        entry = ledger.objects[key]
        if not once and (options.prune or entry.created in options.undone):
            ledger.mark_dropped(key, now)
        else:
            ledger.release(key)
            released += [key] if entry.uid and not entry.hook else []
    return released
