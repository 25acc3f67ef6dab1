"""One set on one cluster: decides what a pass should do, runs it, and keeps its result for the binding."""

import logging
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from typing import Protocol

from reconciler.api import names
from reconciler.api.base import seconds
from reconciler.api.encoding import Json
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.sets import AddonSet, SetRef
from reconciler.api.status import Phase
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.history import Assignment, generation_of
from reconciler.fleet.runtime.handover import pending_owner
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.status.binding_entry import entry_for
from reconciler.fleet.workers import dependencies
from reconciler.fleet.workers.render_cache import RenderCache
from reconciler.fleet.workers.requeue import AFTER_PROBLEM, Requeue
from reconciler.kube.errors import KubeError, Unreachable
from reconciler.sources.render import Rendering
from reconciler.sync.execute import uninstall
from reconciler.sync.execute.recover_ledger import salvage
from reconciler.sync.execute.run import execute, first_existing, prepare
from reconciler.sync.ledger.store import LedgerError, StaleLedger
from reconciler.sync.state.between_passes import Memory, ProgressDeadline
from reconciler.sync.state.context import Connection, Context, Event, Outcome, Policy

log = logging.getLogger(__name__)


class Host(Protocol):
    """The worker, as its slots see it."""

    cluster: Cluster
    services: Services

    @property
    def connection(self) -> Connection | None: ...
    def turn(self) -> AbstractAsyncContextManager[None]: ...
    def recheck_connection(self) -> None: ...
    def settled_entry(self, ref: SetRef) -> Json | None: ...
    def dependants_leaving(self, ref: SetRef) -> list[SetRef]: ...
    def reported(self, slot: "SetOnCluster", *, ledger_changed: bool = False) -> None: ...
    def release(self, slot: "SetOnCluster") -> None: ...


class SetOnCluster:
    def __init__(self, ref: SetRef, host: Host, entry: Json | None) -> None:
        self.ref = ref
        self.entry = entry
        self.confirmed = False
        """Whether the entry comes from a pass on this connection, and not from the binding."""
        self.memory = Memory()
        self.requeue = Requeue(host.services)
        self.passing = False
        """A pass has had its turn, and has not ended."""
        self.loop = ReconcileLoop(f"{ref} on cluster {host.cluster.id}", self._in_turn)
        self._host = host
        self._renderings = RenderCache(ref, host.services, self.loop.wake)
        self._saved = False
        self._cluster_uid = ""
        if entry and entry["reason"] == Reason.UNHEALTHY:
            self.memory.clock = ProgressDeadline()
            self.memory.clock.expire()

    def forget_cluster(self) -> None:
        """Its ledger was changed from outside, or the cluster is another one now."""
        self.memory, self.confirmed = Memory(), False
        self._renderings.forget()

    async def stop(self, grace: float = 0) -> None:
        await self.loop.stop(grace)
        self._renderings.close()

    def _end(self) -> None:
        self.loop.close()
        self._renderings.close()
        self._host.release(self)

    @property
    def _settled(self) -> bool:
        """Whether the next pass will most likely only look."""
        entry, assignment = self.entry or {}, self._host.services.cache.assignments.get(self.ref)
        if assignment is None or entry.get("phase") != Phase.READY or self.memory.suspects:
            return False
        has = entry.get("revision", "")
        return bool(assignment.revision_for(self._host.cluster.id, has)[0] == has)

    async def _in_turn(self) -> float | None:
        async with self._host.turn():
            await self._host.services.throttle.admit(self.ref, urgent=not self._settled)
            self.passing = True
            try:
                return await self._run()
            finally:
                self.passing = False

    async def _run(self) -> float | None:
        host, cache = self._host, self._host.services.cache
        addon_set, assignment = cache.sets.get(self.ref), cache.assignments.get(self.ref)
        if addon_set is None:
            self._end()
            return None
        if assignment is None or addon_set.suspended or addon_set.moving:
            return None
        wanted = cache.matches(addon_set, host.cluster) and not addon_set.deleted_at
        if not addon_set.deleted_at and assignment.history.generation != generation_of(addon_set):
            return None
        if (connection := host.connection) is None:
            if not wanted and not (self.entry and self.entry.get("revision")):
                self._end()  # It never got there.
            return None
        if self._cluster_uid not in ("", connection.ledgers.cluster_uid):
            self.forget_cluster()
        self._cluster_uid = connection.ledgers.cluster_uid
        began, self._saved, ctx = time.monotonic(), False, None
        try:
            ctx = self._context(connection, addon_set, assignment)
            again = await (self._serve if wanted else self._leave)(ctx, addon_set, assignment)
        except StaleLedger:
            self.forget_cluster()
            host.recheck_connection()
            raise
        except KubeError as error:
            if isinstance(error, Unreachable):
                host.recheck_connection()
            if isinstance(error, LedgerError) or self.loop.failures >= 3:
                self._report_error(addon_set, assignment, ctx, error)
            raise
        finally:
            if ctx:  # The callback refers to the pass, which would wait for the garbage collector.
                ctx.book.on_save = None
            for event in ctx.events if ctx else ():
                message = ctx.redactor.scrub(event.message) if ctx else ""
                host.services.events.emit(
                    addon_set, event.reason, message, warning=event.warning, cluster=host.cluster.name
                )
        host.services.observe_pass((self.entry or {}).get("phase", ""), time.monotonic() - began)
        return again

    def _context(self, connection: Connection, addon_set: AddonSet, assignment: Assignment) -> Context:
        history = assignment.history
        policy = Policy(
            self.ref,
            addon_set.spec,
            token=assignment.token,
            hard_refresh=history.handled.get(names.HARD_REFRESH, ""),
            retry=history.handled.get(names.ROLLOUT_RESUME, ""),
            rolling_back=assignment.returns(self._host.cluster.id),
            undone=frozenset(history.undone),
            exists=self._host.services.exists,
            refresh=history.handled.get(names.REFRESH, ""),
            heir=partial(pending_owner, self._host.services, self._host.cluster, self.ref),
            give_way=partial(self._host.services.throttle.admit, self.ref, urgent=False),
        )
        return Context(connection, policy, connection.ledgers.open(self.ref), self.memory)

    def _report(
        self,
        addon_set: AddonSet,
        assignment: Assignment,
        revision: str,
        outcome: Outcome,
        ctx: Context | None,
    ) -> None:
        before = self.entry or {}
        self.entry = entry_for(
            addon_set, assignment, revision, outcome, ctx.ledger if ctx else None, self._renderings.inputs
        )
        self.confirmed = True
        if any(before.get(key) != self.entry.get(key) for key in ("phase", "reason", "revision")):
            level = logging.WARNING if outcome.phase == Phase.FAILED else logging.INFO
            extra = {"set": str(self.ref), "cluster": self._host.cluster.id, "revision": revision}
            said = f"{outcome.phase} ({outcome.reason}) {outcome.message}".strip()
            level = logging.DEBUG if outcome.phase == Phase.PROGRESSING else level
            log.log(level, "%s on cluster %s: %s", self.ref, self._host.cluster.id, said, extra=extra)
        self._host.reported(self, ledger_changed=self._saved)
        self._saved = False

    def _report_error(
        self, addon_set: AddonSet, assignment: Assignment, ctx: Context | None, error: KubeError
    ) -> None:
        has = (self.entry or {}).get("revision", "")
        revision, _ = assignment.revision_for(self._host.cluster.id, has)
        patient = self.loop.failures * 10 < seconds(addon_set.spec.timeout)
        message = ctx.redactor.scrub(str(error)) if ctx else str(error)
        outcome = Outcome(Phase.FAILED, Reason.APPLY_FAILED, message, retrying=patient)
        self._report(addon_set, assignment, revision, outcome, None)

    async def _render(self, ctx: Context, revision: str) -> Rendering:
        return await self._renderings.of(ctx, self._host.cluster, revision)

    async def _serve(self, ctx: Context, addon_set: AddonSet, assignment: Assignment) -> float | None:
        host, ledger, history = self._host, ctx.ledger, assignment.history
        has = ledger.revision or (self.entry.get("revision", "") if self.entry and ctx.book.damaged else "")
        revision, create_only = assignment.revision_for(host.cluster.id, has)
        blocked: Outcome | None = None
        if ctx.book.damaged and not ledger.run:  # Or install hooks would run again.
            resources = (self.entry or {}).get("resources", ())
            ledger.installed = [f"{r['kind']} {r['name']}" for r in resources if r.get("lastAppliedTime")]

        def report(outcome: Outcome, about: str) -> None:
            self._report(addon_set, assignment, about, blocked or outcome, ctx)

        if history.problem and (not revision or history.problem.reason == Reason.INVALID_SPEC):
            # With a broken ignore rule, a repair could overwrite the very field that it was to protect.
            phase = Phase((self.entry or {}).get("phase", Phase.WAITING)) if has else Phase.FAILED
            report(
                Outcome(
                    phase,
                    history.problem.reason,
                    history.problem.message,
                    applied=bool(has and ledger.applied),
                ),
                has,
            )
            return None
        if not revision:
            report(Outcome(Phase.WAITING, Reason.AWAITING_TURN, "The rollout is halted."), "")
            return None
        if ctx.book.damaged and not ledger.revision and revision != history.target and has in ("", revision):
            # The binding may be behind, or gone. To hold the cluster to a guess could take it backwards.
            message = "Its ledger is damaged, and is rebuilt when this cluster's turn in the rollout comes."
            report(Outcome(Phase.WAITING, Reason.AWAITING_TURN, message), has)
            return None
        cache = host.services.cache
        # A way back waits for nothing: the revision that is taken back may be what broke the dependency.
        if addon_set.spec.depends_on and has != revision and not (has and ctx.policy.rolling_back):
            blocked = dependencies.blocker(addon_set, host.cluster, cache, host.settled_entry)
        if blocked:
            report(blocked, has)
            if not has:
                return None
            revision = has  # As in a rollout, a cluster that waits is still held to what it has.
        try:
            rendering = await self._render(ctx, revision)
            todo = await prepare(ctx, rendering)
        except KubeError:
            raise
        except UserError as error:
            reason = error.reason if isinstance(error, Problem) else Reason.RENDER_FAILED
            report(Outcome(Phase.FAILED, reason, str(error)), revision)
            return AFTER_PROBLEM * host.services.slack
        if create_only and (found := await first_existing(ctx)):
            message = f"{found} exists already, and adopting it waits for this cluster's turn in the rollout."
            report(Outcome(Phase.WAITING, Reason.AWAITING_TURN, rendering.redactor.scrub(message)), "")
            return None
        if ctx.book.damaged and not ledger.run and self._was_ready(revision):
            # All that is known is what the binding said: enough to keep finished hooks from running again.
            ledger.run = ledger.finished = todo.run
            todo = await prepare(ctx, rendering)

        def on_save() -> None:
            self._saved = True
            # In a crowd the outcome follows as soon as there is time, and a report would only take some.
            if (self.entry or {}).get("revision") != revision and not host.services.throttle.saturated:
                report(Outcome(Phase.PROGRESSING, Reason.PROGRESSING, "Applying."), revision)

        ctx.book.on_save = on_save
        said = self.entry or {}
        if not self.memory.about and (said.get("revision"), said.get("observed")) != (
            revision,
            assignment.token,
        ):
            self.memory.clock = None  # The wait that ran out before a restart was for something else.
        self.requeue.begin(ctx)
        outcome = await execute(ctx, rendering, todo)
        self.requeue.expect(ctx)
        wrong = dependencies.validate(addon_set, cache.sets, host.cluster.namespace)
        if wrong:  # It holds nothing back now, but would stop the next revision.
            outcome = replace(outcome, message=f"{wrong.message} {outcome.message}".strip())
        report(outcome, revision)
        return self.requeue.requeue_after(ctx, outcome, on_trial=assignment.on_trial(revision))

    def _was_ready(self, revision: str) -> bool:
        entry = self.entry or {}
        return (entry.get("revision"), entry.get("phase"), entry.get("inputs")) == (
            revision,
            Phase.READY,
            self._renderings.inputs,
        )

    async def _leave(self, ctx: Context, addon_set: AddonSet, assignment: Assignment) -> float | None:
        ledgers, revision = ctx.connection.ledgers, ctx.ledger.revision
        # The same cluster may be registered under another name, under which the set is still wanted.
        ours = ctx.book.exists and (ctx.ledger.cluster == ledgers.cluster or addon_set.deleted_at)
        policy = addon_set.spec.deletion_policy if addon_set.deleted_at else addon_set.spec.on_unmatch
        self.memory.expected, self.requeue.watched = {}, frozenset()
        if ours and policy == "Delete":
            if dependants := self._host.dependants_leaving(self.ref):
                message = f"Waiting for {dependants[0]}, which depends on it, to be removed first."
                self._report(
                    addon_set, assignment, revision, Outcome(Phase.PROGRESSING, Reason.DELETING, message), ctx
                )
                return 0.5
            try:
                await prepare(ctx, await self._render(ctx, revision))
            except Problem as problem:
                message = f"The set is removed without running any delete hooks that it has. {problem}"
                ctx.events.append(Event("HooksSkipped", message, warning=True))
            await salvage(ctx)
            if outcome := await uninstall.uninstall(ctx):
                self._report(addon_set, assignment, revision, outcome, ctx)
                return outcome.again
        if ours:
            await ledgers.delete(self.ref)
        self._end()
        return None
