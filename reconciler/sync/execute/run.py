"""One pass of one set over one cluster: carry the plan as far as it goes now, and say where that is."""

import time
from collections.abc import Sequence
from dataclasses import replace

from reconciler.api.base import seconds, timestamp
from reconciler.api.encoding import dig
from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.manifests.model import ObjectKey
from reconciler.sources.render import Rendering
from reconciler.sync import kinds
from reconciler.sync.apply.batch import write_all
from reconciler.sync.execute import drift, prune
from reconciler.sync.execute.recover_ledger import salvage
from reconciler.sync.execute.steps import troubled, waiting, walk
from reconciler.sync.health.observe import observe
from reconciler.sync.health.rules import has_health
from reconciler.sync.plan.desired import Desired, place
from reconciler.sync.plan.plan import Apply, Plan, Step, needs_write, plan
from reconciler.sync.state.context import Context, Outcome, each

_KEPT_RECHECK = 15.0


def _credit_survivors(ctx: Context, coming: str) -> None:
    """Equal content gives an equal name, so the revision that is taken back may have been good before.

    What it created then, and a revision that stands has kept since, is not the failed try's to remove.
    """
    standing, undone = ctx.ledger.revision, ctx.policy.undone
    if standing == coming or standing in undone:
        return
    for entry in ctx.ledger.objects.values():
        if not entry.dropped and (entry.created == coming or entry.created in undone):
            entry.created = standing


async def prepare(ctx: Context, rendering: Rendering) -> Plan:
    policy = ctx.policy
    ctx.rendering = rendering
    ctx.layout = await place(rendering, policy.ref, policy.spec.ignore_differences, ctx.connection.discovery)
    await salvage(ctx)
    _credit_survivors(ctx, rendering.revision.id)
    return plan(rendering, ctx.layout, ctx.ledger)


async def first_existing(ctx: Context) -> ObjectKey | None:
    """An object that a first install would change instead of create."""

    async def exists(want: Desired) -> bool:
        api = ctx.connection.discovery.known(want.api_version, want.key.kind)
        live = api and await ctx.connection.client.get(
            api.path(want.key.namespace, want.key.name), metadata=True
        )
        if not live or want.key.group_kind != kinds.NAMESPACE:
            return bool(live)
        marks = want.item.manifest.load()["metadata"]
        return any(
            dig(live, "metadata", field, key) != value
            for field in ("labels", "annotations")
            for key, value in (marks.get(field) or {}).items()
        )

    found = await each(ctx.wanted.values(), exists)
    return next((key for key, there in zip(ctx.wanted, found, strict=True) if there), None)


def is_pruned(ctx: Context, key: ObjectKey) -> bool:
    return not ctx.once and (ctx.policy.spec.prune or ctx.ledger.objects[key].created in ctx.policy.undone)


def _retry_edited_hooks(ctx: Context, *, new_revision: bool) -> None:
    """ApplyOnce has a single run, so an edit starts over only the hooks that have failed or were changed."""
    for name, result in ctx.ledger.hooks.items():
        key = ObjectKey(*name.split(" ", 4)[1:])
        want, entry = ctx.wanted.get(key), ctx.ledger.objects.get(key)
        edited = want and entry and entry.hash not in ("", want.hash)
        if entry and result.state != "Succeeded" and (edited or (new_revision and result.state == "Failed")):
            result.state, result.tries, result.cleaned, entry.hash = "Pending", result.tries + 1, False, ""


def begin(ctx: Context, rendering: Rendering, todo: Plan) -> None:
    """Bring the ledger in line with the plan, in memory. It is saved before anything is written."""
    ledger, memory, policy, ledgers = ctx.ledger, ctx.memory, ctx.policy, ctx.connection.ledgers
    if ctx.once:
        _retry_edited_hooks(ctx, new_revision=ledger.revision != rendering.revision.id)
    if (ledger.revision, ledger.run) != (rendering.revision.id, todo.run):
        ledger.revision, ledger.run, ledger.cluster = rendering.revision.id, todo.run, ledgers.cluster
    ledger.home = ledgers.home
    requests = {
        name: value for name, value in (("hard", policy.hard_refresh), ("retry", policy.retry)) if value
    }
    ledger.hooks = {
        name: r for name, r in ledger.hooks.items() if r.run == ledger.run and "Delete" not in name.split()[0]
    }
    if requests != ledger.requests:
        for result in ledger.hooks.values():
            if result.state == "Failed":
                result.state, result.tries, result.cleaned = "Pending", result.tries + 1, False
        if requests.get("hard") != ledger.requests.get("hard") and not ctx.once:
            for entry in ledger.objects.values():
                entry.hash = entry.hash if entry.hook or entry.expires or entry.dropped else ""
        ledger.requests = requests
    about = (ledger.revision, ledger.run, policy.token)
    if memory.about != about:
        memory.clock = memory.clock if not memory.about else None
        memory.about, memory.drift_due = about, True
        for remembered in (memory.verified, memory.retries, memory.fights, memory.drifted, memory.cleared):
            remembered.clear()
    listed = {str(source.info) for source in rendering.revision.sources}
    ledger.sources = {name: applied for name, applied in ledger.sources.items() if name in listed}
    ledger.installed = [name for name in ledger.installed if name in listed]
    for key, want in ctx.wanted.items():
        if known := ledger.objects.get(key):
            if not ctx.once:
                known.source = want.source
            if known.dropped:  # Another set may have taken it meanwhile.
                known.dropped, known.uid, known.hash = 0, "", ""
            if known.hook != want.directives.hook and not ctx.once:
                known.hook, known.hash = want.directives.hook, ""
    for key in todo.dropped:
        if is_pruned(ctx, key):
            ledger.objects[key].dropped = ledger.objects[key].dropped or time.time()
        else:
            del ledger.objects[key]
            ledger.exhaustive = False
            memory.retries.pop(key, None)


def _note_sources(ctx: Context, rendering: Rendering, steps: Sequence[Step]) -> None:
    """Record each source all of whose objects are applied, whatever became of the others."""
    entries, retries = ctx.ledger.objects, ctx.memory.retries
    unfinished = {
        want.source
        for step in steps
        if isinstance(step, Apply)
        for want in step.objects
        if needs_write(want, entries.get(want.key), ctx.once) or want.key in retries
    }
    for source in rendering.revision.sources:
        name, hash_ = str(source.info), source.info.hash
        recorded = ctx.ledger.sources.get(name)
        if hash_ and name not in unfinished and (not recorded or (recorded[0] != hash_ and not ctx.once)):
            ctx.ledger.sources[name] = [hash_, timestamp()]


def _finish(ctx: Context) -> None:
    ledger = ctx.ledger
    ledger.finished = ledger.run
    ledger.installed += [name for name in ledger.sources if name not in ledger.installed]


async def _prune(ctx: Context, todo: Plan) -> Outcome | None:
    """Its outcome is Ready unless a deletion is refused: what is kept or still due is only reported."""
    entries = ctx.ledger.objects
    dropped = [key for key in todo.dropped if key in entries]
    if not dropped:
        return None
    if todo.prune_blocked:
        return Outcome(Phase.READY, Reason.PRUNE_BLOCKED, f"Nothing is pruned, because {todo.prune_blocked}.")
    delay, now = seconds(ctx.policy.spec.prune_delay), time.time()
    due = {
        key: 0 if entries[key].created in ctx.policy.undone else entries[key].dropped + delay - now
        for key in dropped
    }
    later = [key for key in dropped if due[key] > 0]
    ready = [key for key in dropped if due[key] <= 0]
    removal = await prune.remove(ctx, ready, [*ctx.wanted, *later]) if ready else prune.Removal()
    if refused := troubled(ctx, ready):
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


async def _health(ctx: Context, todo: Plan) -> Outcome:
    spec = ctx.policy.spec
    keys = [
        key
        for key, entry in ctx.ledger.objects.items()
        if not (entry.hook or entry.dropped) and has_health(key)
    ]
    extra = [
        ObjectKey(c.group, c.kind, c.namespace or spec.target_namespace, c.name) for c in spec.health_checks
    ]
    report = await observe(ctx, keys, extra)
    stop = await waiting(ctx, report, "", Reason.UNHEALTHY, todo.when_healthy)
    stop = stop or (await walk(ctx, todo.when_healthy))[1]
    if stop:
        return stop
    _finish(ctx)
    ctx.memory.clock, ctx.ledger.proven = None, ctx.charts
    monitored = bool(extra) or any(key.group_kind != kinds.CRD for key in keys)
    return Outcome(Phase.READY, Reason.APPLIED, no_pods=report.no_pods, monitored=monitored)


def _sooner(*delays: float | None) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)


def _combined(main: Outcome, other: Outcome | None) -> Outcome:
    """The worse of two outcomes, run again when either needs it."""
    if other is None:
        return main
    rank = (Phase.READY, Phase.PROGRESSING, Phase.DRIFTED, Phase.FAILED)
    worse = main if main.phase != Phase.READY and rank.index(main.phase) >= rank.index(other.phase) else other
    return replace(
        worse, again=_sooner(main.again, other.again), no_pods=main.no_pods, monitored=main.monitored
    )


def _drifted(ctx: Context) -> Outcome | None:
    drifted = [message for _, message in sorted(ctx.memory.drifted.items())]
    if not drifted:
        return None
    more = f" And {len(drifted) - 3} more." if len(drifted) > 3 else ""
    again = _sooner(
        *(max(0.0, f.resume_at - time.monotonic()) for f in ctx.memory.fights.values() if f.resume_at)
    )
    return Outcome(Phase.DRIFTED, Reason.DRIFTED, " ".join(drifted[:3]) + more, again=again)


async def _advance(ctx: Context, rendering: Rendering, todo: Plan) -> Outcome:
    ledger, entries = ctx.ledger, ctx.ledger.objects
    whole = f"{ledger.revision} {ledger.run}"
    # A recreation that was cut short is finished before anything can stand in its way.
    await write_all(
        ctx, [w for key, w in ctx.wanted.items() if key in entries and entries[key].replacing is not None]
    )
    done, stop = await walk(ctx, todo.steps, enforce=ledger.applied != whole, then=todo.when_healthy)
    _note_sources(ctx, rendering, todo.steps)
    if ctx.once:
        ours = [
            w
            for key, w in ctx.wanted.items()
            if key in entries and entries[key].hash == w.hash and not w.directives.hook
        ]
        await drift.check(ctx, ours, enforce=False)
    ctx.memory.drift_due = False
    applied = not any(isinstance(step, Apply) for step in todo.steps[done:])
    if applied:
        ledger.applied = whole
        ctx.memory.verified.clear()
    if stop:
        return replace(stop, applied=applied and stop.phase != Phase.FAILED)
    if not (todo.when_healthy or todo.when_failed):
        _finish(ctx)
    # In a rollout, what the last good revision needs stays until the new one has proved healthy. Without
    # one, the old object goes first, since it may hold a host port that its successor waits for.
    cautious = ctx.policy.spec.rollout is not None and not ctx.policy.rolling_back
    pruned = None if cautious else await _prune(ctx, todo)
    outcome = await _health(ctx, todo)
    if cautious and outcome.phase == Phase.READY:
        pruned = await _prune(ctx, todo)
    # A rollout takes Drifted for healthy, so there it must not hide a wait for health.
    unproven = cautious and outcome.phase == Phase.PROGRESSING
    outcome = _combined(_combined(outcome, pruned), None if unproven else _drifted(ctx))
    return replace(outcome, applied=outcome.reason != Reason.HOOK_FAILED)


async def execute(ctx: Context, rendering: Rendering, todo: Plan) -> Outcome:
    """Raises Unreachable, StaleLedger or LedgerError. The ledger then still lists all that may be ours."""
    begin(ctx, rendering, todo)
    outcome = await _advance(ctx, rendering, todo)
    if outcome.phase == Phase.FAILED and not outcome.retrying and todo.when_failed:
        clock, ctx.memory.clock = ctx.memory.clock, None
        _, cleanup = await walk(ctx, todo.when_failed)
        ctx.memory.clock = clock
        outcome = replace(outcome, again=_sooner(outcome.again, 1.0 if cleanup and cleanup.again else None))
    await ctx.book.save()
    notes = [outcome.message, *(entry.note for entry in ctx.ledger.objects.values() if entry.note)]
    # A patch that misses its target may be the very reason for a wait or a failure.
    missed = [text for text in rendering.warnings if text.startswith("spec.patches[")]
    notes += list(dict.fromkeys([*missed, *(rendering.warnings if outcome.phase == Phase.READY else ())]))[:3]
    message = " ".join(filter(None, notes))
    return replace(outcome, message=rendering.redactor.scrub(message))
