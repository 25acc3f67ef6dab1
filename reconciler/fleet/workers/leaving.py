"""An uninstall waits, in order, for the other sets, pruneDelay, the gate, a second name, dependants."""

import time
from dataclasses import replace

from reconciler.api.errors import Problem, Reason
from reconciler.api.sets import AddonSet
from reconciler.api.status import Phase
from reconciler.api.wording import some
from reconciler.fleet.rollout.choice import cause_of_leaving
from reconciler.fleet.rollout.gate import Standing, Uninstall, Wait, decide
from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.fleet.workers.passes import Passes
from reconciler.fleet.workers.request import Host, Request
from reconciler.sync.execute.cluster_writer import ClusterWriter
from reconciler.sync.execute.uninstall import survey, uninstall
from reconciler.sync.ledger.store import LedgerHandle
from reconciler.sync.plan.plan import deletion_order
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Event, Outcome

_NAMED = 5
_RECHECK = 0.5
_WHILE_HELD = 15.0


def _unheard(cache: Cache, addon_set: AddonSet) -> str:
    """A cluster that has just come to match. It may turn out to be this one, under another name."""
    matched = () if addon_set.deleted_at else cache.matched(addon_set)
    return next((c.id for c in matched if not (c.skipped or cache.entry(c.key, addon_set.ref))), "")


def _deleting(message: str, again: float) -> Outcome:
    return Outcome(Phase.PROGRESSING, Reason.DELETING, message, again=again)


async def _after_the_delay(
    request: Request, host: Host, ctx: Context, handed_over: set[str], unrendered: str
) -> Outcome | None:
    verdict = decide(Uninstall(), request.assignment, Standing(host.cluster.id, ctx.ledger.revision))
    if isinstance(verdict, Wait):  # Meanwhile another set may take the objects over.
        return Outcome(
            Phase.WAITING, verdict.reason, verdict.message, again=_WHILE_HELD * host.services.tuning.slack
        )
    if name := _unheard(host.services.cache, request.addon_set):
        return _deleting(f"Waiting for cluster {name} to report, since it may be this cluster.", _RECHECK)
    if dependants := host.dependants_leaving(request.addon_set.ref):
        return _deleting(f"Waiting for {dependants[0]}, which depends on it, to be removed first.", _RECHECK)
    if unrendered and ctx.ledger.objects:
        message = f"The set is removed without running any delete hooks that it has. {unrendered}"
        ctx.journal.events.append(Event("HooksSkipped", message, warning=True))
    return await uninstall(ctx, ClusterWriter(ctx), handed_over)


async def _delete_objects(
    request: Request, host: Host, ctx: Context, unrendered: str
) -> tuple[Outcome, BindingEntry] | None:
    """Carry the uninstall as far as it goes now. None once the set is off the cluster.

    `unrendered` says why the revision could not be rendered, if it could not.
    """
    ledger, now = ctx.ledger, time.time()
    ledger.claim(ctx.options.identity)
    ledger.mark_leaving(now)
    await ctx.save_ledger()
    found, delay = await survey(ctx), ledger.leaving_since + ctx.options.prune_delay - now
    more: BindingEntry = {"leaving": cause_of_leaving(request.addon_set, ledger)}
    if not found.deletes:
        outcome = None
        if found.pending:
            ctx.journal.events.append(
                Event(Reason.PRUNE_BLOCKED, f"{some(found.pending, _NAMED, '. ')}.", warning=True)
            )
    elif found.blocked:
        outcome = Outcome(Phase.PROGRESSING, Reason.PRUNE_BLOCKED, found.blocked, again=2 * _RECHECK)
        more |= {"handingOver": True} if found.handing_over else BindingEntry()
    elif delay > 0:
        outcome = _deleting("The uninstall waits for pruneDelay.", delay)
    else:
        more["removable"] = True
        outcome = await _after_the_delay(request, host, ctx, found.handed_over, unrendered)
    if outcome is None:
        await ctx.ledger_handle.delete(keep_charts=bool(found.pending))
        return None
    remaining = [
        key for key in deletion_order(ledger) if not (ledger.objects[key].foreign or ledger.objects[key].hook)
    ]
    more["remaining"] = ctx.redactor.scrub(some(remaining, _NAMED))
    return outcome, more


async def leave(
    request: Request, host: Host, passes: Passes, handle: LedgerHandle
) -> tuple[Outcome, BindingEntry] | None:
    """Take the set off a cluster that it no longer matches, or after its deletion. None once that is done."""
    addon_set, cluster, ledger = request.addon_set, host.cluster, handle.ledger
    if not handle.exists:
        return None
    cache = host.services.cache
    if not addon_set.deleted_at and (
        ledger.cluster != cluster.id or cache.wanted_under_another_name(addon_set, cluster)
    ):
        return None
    if (addon_set.spec.deletion_policy if addon_set.deleted_at else addon_set.spec.on_unmatch) == "Orphan":
        await handle.delete(keep_charts=True)
        return None
    options, _ = passes.options(request, ledger, Standing(cluster.id, ledger.revision), ledger.revision)
    options, unrendered = replace(options, refresh=ledger.refresh(options.refresh.plain)), ""
    try:
        ctx = await passes.set_up(request, handle, options, ledger.revision)
    except Problem as problem:
        ctx, unrendered = await passes.set_up(request, handle, options, ""), str(problem)
    return await _delete_objects(request, host, ctx, unrendered)
