"""The first half of a pass: the plan's steps, up to the last wait for health."""

from dataclasses import replace

from reconciler.api.base import timestamp
from reconciler.api.status import Phase
from reconciler.sources.revision import Revision
from reconciler.sync.execute import drift
from reconciler.sync.execute.batch import apply_all
from reconciler.sync.execute.steps import run_steps
from reconciler.sync.execute.waiting import restore_name
from reconciler.sync.execute.writer import Writer
from reconciler.sync.plan.plan import Apply, Plan, needs_write
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Outcome


def _note_sources(ctx: Context, revision: Revision, plan: Plan) -> None:
    """Record each source all of whose objects are applied, whatever became of the others."""
    entries, retries = ctx.ledger.objects, ctx.memory.retries
    unfinished = {
        desired.source
        for step in plan.steps
        if isinstance(step, Apply)
        for desired in step.objects
        if needs_write(desired, entries.get(desired.key), ctx.once) or desired.key in retries
    }
    for source in revision.sources:
        name, hash_ = str(source.info), source.info.hash
        recorded = ctx.ledger.sources.get(name)
        if hash_ and name not in unfinished and (not recorded or (recorded[0] != hash_ and not ctx.once)):
            ctx.ledger.record_source(name, hash_, timestamp())
        if source.info.version and ctx.ledger.sources.get(name, [None])[0] == hash_:
            ctx.ledger.note_version(name, source.info.version)


async def restore_if_asked(ctx: Context) -> None:
    """Have the one object that the request names created again, if it is missing."""
    request, ledger = ctx.options.restore, ctx.ledger
    if request == ledger.restored:
        return
    for key, desired in ctx.objects.items():
        entry = ledger.objects.get(key)
        if (
            entry
            and not (entry.hook or ctx.once)
            and restore_name(key).lower() == request.partition("@")[0].lower()
        ):
            api = ctx.access.discovery.known(desired.api_version, key.kind)
            if api and not await ctx.access.admin.get(api.path(key.namespace, key.name), metadata=True):
                ledger.mark_stale(key)
    ledger.note_restore(request)


async def write_objects(ctx: Context, writer: Writer, revision: Revision, plan: Plan) -> Outcome | None:
    """Run the steps up to the last wait for health. Gives what stopped them, if anything did."""
    ledger, entries = ctx.ledger, ctx.ledger.objects
    # A recreation that was cut short is finished before anything can stand in its way.
    cut_short = [d for key, d in ctx.objects.items() if key in entries and entries[key].replacing is not None]
    await apply_all(ctx, writer, cut_short)
    enforce = not ledger.is_applied(ledger.revision, ledger.run)
    done, stop = await run_steps(ctx, writer, plan.steps, enforce=enforce, then=plan.when_healthy)
    _note_sources(ctx, revision, plan)
    if ctx.once:
        ours = [d for key, d in ctx.objects.items() if key in entries and entries[key].hash == d.hash]
        await drift.check(ctx, writer, [d for d in ours if not d.directives.hook], enforce=False)
    ctx.memory.drift.poll_due = False
    applied = not any(isinstance(step, Apply) for step in plan.steps[done:])
    if applied:
        ledger.mark_applied()
        ctx.memory.drift.verified.clear()
    return stop and replace(stop, applied=applied and stop.phase != Phase.FAILED)
