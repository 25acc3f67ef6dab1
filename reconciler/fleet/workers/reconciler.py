"""One set on one cluster: decides what a pass should do, runs it, and keeps its result for the binding."""

import logging
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.sets import AddonSet, SetRef
from reconciler.api.status import Phase
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.assignment import Assignment, options_for
from reconciler.fleet.rollout.choice import Choice, Standing, choose_revision
from reconciler.fleet.rollout.history import generation_of
from reconciler.fleet.runtime.handover import OtherSets
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.status.binding_entry import BindingEntry, entry_for
from reconciler.fleet.workers import dependencies, recovery
from reconciler.fleet.workers.render_cache import RenderCache
from reconciler.fleet.workers.requeue import AFTER_PROBLEM, Requeue
from reconciler.kube.discovery import Api
from reconciler.kube.errors import KubeError, Unreachable
from reconciler.sources.redact import Redactor
from reconciler.sync.execute import drift
from reconciler.sync.execute.chart_cache import ChartCache
from reconciler.sync.execute.cluster_writer import ClusterWriter
from reconciler.sync.execute.prepare import first_existing, prepare
from reconciler.sync.execute.run import execute, start
from reconciler.sync.execute.uninstall import uninstall
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.ledger.store import LedgerError, LedgerHandle, LedgerState, StaleLedger
from reconciler.sync.plan.options import Options
from reconciler.sync.state.between_passes import Memory, ProgressDeadline
from reconciler.sync.state.connection import Access, Connection
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Event, Outcome

log = logging.getLogger(__name__)

Watched = tuple[Api, tuple[str, str]]
"""Where a kind is served, and its group and name."""


class Host(Protocol):
    """The worker, as the reconcilers of its sets see it."""

    cluster: Cluster
    services: Services

    @property
    def connection(self) -> Connection | None: ...
    def turn(self) -> AbstractAsyncContextManager[None]: ...
    def recheck_connection(self) -> None: ...
    def settled_entry(self, ref: SetRef) -> BindingEntry | None: ...
    def dependants_leaving(self, ref: SetRef) -> list[SetRef]: ...
    def reported(self, served: "SetOnCluster", *, ledger_changed: bool = False) -> None: ...
    def release(self, served: "SetOnCluster") -> None: ...


@dataclass(frozen=True, slots=True)
class _Request:
    """What one pass is asked to do, fixed when it starts."""

    addon_set: AddonSet
    assignment: Assignment
    options: Options
    access: Access


class SetOnCluster:
    def __init__(self, ref: SetRef, host: Host, entry: BindingEntry | None) -> None:
        self.ref = ref
        self.entry = entry
        self.confirmed = False
        """Whether the entry comes from a pass on this connection, and not from the binding."""
        unhealthy = entry and entry["reason"] == Reason.UNHEALTHY
        self.memory = Memory(deadline=ProgressDeadline(expired=True) if unhealthy else None)
        self.watched: frozenset[Watched] = frozenset()
        self.passing = False
        """A pass has had its turn, and has not ended."""
        self.loop = ReconcileLoop(f"{ref} on cluster {host.cluster.id}", self._in_turn)
        self._host = host
        self._requeue = Requeue(host.services.tuning)
        self._renderings = RenderCache(ref, host.services, self.loop.wake)
        self._ctx: Context | None = None
        """That of the pass that is under way."""
        self._ledger_changed = False
        self._cluster_uid = ""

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
    def _said(self) -> BindingEntry:
        return self.entry or {}

    @property
    def _settled(self) -> bool:
        """Whether the next pass will most likely only look."""
        assignment = self._host.services.cache.assignments.get(self.ref)
        if assignment is None or self._said.get("phase") != Phase.READY or self.memory.drift.dirty:
            return False
        has = self._said.get("revision", "")
        return assignment.revision_for(self._host.cluster.id, has)[0] == has

    async def _in_turn(self) -> float | None:
        async with self._host.turn():
            await self._host.services.throttle.admit(self.ref, urgent=not self._settled)
            self.passing = True
            try:
                return await self._reconcile()
            finally:
                self.passing, self._ctx = False, None

    async def _reconcile(self) -> float | None:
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
            if not wanted and not self._said.get("revision"):
                self._end()  # It never got there.
            return None
        if self._cluster_uid not in ("", connection.ledgers.cluster_uid):
            self.forget_cluster()
        self._cluster_uid = connection.ledgers.cluster_uid
        options = options_for(addon_set, assignment, host.cluster.id, cache.management_uid)
        request = _Request(addon_set, assignment, options, connection.access(options.user))
        return await self._run(request, connection, wanted=wanted)

    async def _run(self, request: _Request, connection: Connection, *, wanted: bool) -> float | None:
        host, began, self._ledger_changed = self._host, time.monotonic(), False
        try:
            handle = connection.ledgers.open(self.ref, partial(self._saved, request) if wanted else None)
            again = await (self._serve if wanted else self._uninstall)(request, handle)
        except StaleLedger:
            self.forget_cluster()
            host.recheck_connection()
            raise
        except KubeError as error:
            if isinstance(error, Unreachable):
                host.recheck_connection()
            if isinstance(error, LedgerError) or self.loop.failures >= 3:
                self._report_error(request, error)
            raise
        finally:
            for event in self._ctx.journal.events if self._ctx else ():
                self._emit(request, event)
        host.services.listener.pass_ended(self._said.get("phase", ""), time.monotonic() - began)
        return again

    # Reporting

    @property
    def _redactor(self) -> Redactor:
        return self._ctx.redactor if self._ctx else Redactor()

    def _emit(self, request: _Request, event: Event) -> None:
        message, cluster = self._redactor.scrub(event.message), self._host.cluster.name
        self._host.services.events.emit(
            request.addon_set, event.reason, message, warning=event.warning, cluster=cluster
        )

    def _report(self, request: _Request, revision: str, outcome: Outcome, ledger: Ledger | None) -> None:
        before, inputs = self._said, self._renderings.inputs
        self.entry = entry_for(request.addon_set, request.assignment, revision, outcome, ledger, inputs)
        self.confirmed = True
        if any(before.get(key) != self.entry.get(key) for key in ("phase", "reason", "revision")):
            levels = {Phase.FAILED: logging.WARNING, Phase.PROGRESSING: logging.DEBUG}
            cluster, said = (
                self._host.cluster.id,
                f"{outcome.phase} ({outcome.reason}) {outcome.message}".strip(),
            )
            extra = {"set": str(self.ref), "cluster": cluster, "revision": revision}
            log.log(
                levels.get(outcome.phase, logging.INFO),
                "%s on cluster %s: %s",
                self.ref,
                cluster,
                said,
                extra=extra,
            )
        self._host.reported(self, ledger_changed=self._ledger_changed)
        self._ledger_changed = False

    def _report_error(self, request: _Request, error: KubeError) -> None:
        revision, _ = request.assignment.revision_for(self._host.cluster.id, self._said.get("revision", ""))
        patient = self.loop.failures * 10 < request.options.timeout
        outcome = Outcome(
            Phase.FAILED, Reason.APPLY_FAILED, self._redactor.scrub(str(error)), retrying=patient
        )
        self._report(request, revision, outcome, None)

    def _saved(self, request: _Request, ledger: Ledger) -> None:
        self._ledger_changed = True
        # In a crowd the outcome follows as soon as there is time, and a report would only take some.
        if self._said.get("revision") != ledger.revision and not self._host.services.throttle.saturated:
            self._report(
                request, ledger.revision, Outcome(Phase.PROGRESSING, Reason.PROGRESSING, "Applying."), ledger
            )

    # Passes

    async def _prepare(self, request: _Request, handle: LedgerHandle, revision: str | None) -> Context:
        host, services, options, access = self._host, self._host.services, request.options, request.access
        peers = OtherSets(services.cache, host.cluster, self.ref, services.store, services.exists)
        charts = ChartCache(services.helm, access, options, handle.ledger, self.memory.rendered_at)
        rendering, saved = (
            (None, []) if revision is None else await self._renderings.get(charts, host.cluster, revision)
        )
        self._ctx = await prepare(access, options, handle, peers, self.memory, rendering, saved)
        return self._ctx

    def _choose(self, request: _Request, handle: LedgerHandle) -> tuple[str, Choice]:
        """The revision that the cluster has, and the one that it is to get."""
        host, ledger, said = self._host, handle.ledger, self._said
        guessed = handle.state == LedgerState.LOST
        has = said.get("revision", "") if guessed else ledger.revision
        phase = Phase(said.get("phase", Phase.WAITING))
        standing = Standing(host.cluster.id, has, phase, bool(has and ledger.applied), guessed)
        dependency = None
        if request.addon_set.spec.depends_on:
            dependency = dependencies.blocker(
                request.addon_set, host.cluster, host.services.cache, host.settled_entry
            )
        return has, choose_revision(request.assignment, standing, dependency)

    async def _serve(self, request: _Request, handle: LedgerHandle) -> float | None:
        ledger, lost = handle.ledger, handle.state == LedgerState.LOST
        if lost:
            recovery.recall_installs(ledger, self._said)
        has, (revision, create_only, waiting) = self._choose(request, handle)
        if waiting:
            self._report(request, has, waiting, ledger)
        if not revision:
            return None
        try:
            ctx = await self._prepare(request, handle, revision)
        except KubeError:
            raise
        except UserError as error:
            reason = error.reason if isinstance(error, Problem) else Reason.RENDER_FAILED
            self._report(request, revision, waiting or Outcome(Phase.FAILED, reason, str(error)), ledger)
            return AFTER_PROBLEM * self._host.services.tuning.slack
        if create_only and (found := await first_existing(ctx.access, ctx.objects.values())):
            message = f"{found} exists already, and adopting it waits for this cluster's turn in the rollout."
            self._report(
                request, "", Outcome(Phase.WAITING, Reason.AWAITING_TURN, ctx.redactor.scrub(message)), ledger
            )
            return None
        if lost and ctx.content:
            recovery.recall_run(ledger, self._said, ctx.content.rendering, self._renderings.inputs)
        outcome = await self._sync(request, ctx, revision)
        self._report(request, revision, waiting or outcome, ledger)
        on_trial, dirty = request.assignment.on_trial(revision), bool(self.memory.drift.dirty)
        return self._requeue.after(request.options, outcome, on_trial=on_trial, dirty=dirty)

    async def _sync(self, request: _Request, ctx: Context, revision: str) -> Outcome:
        services, said = self._host.services, self._said
        if not self.memory.about and (said.get("revision"), said.get("observed")) != (
            revision,
            request.options.token,
        ):
            self.memory.end_wait()  # The wait that ran out before a restart was for something else.
        if self._requeue.take_poll(request.options.drift):
            self.memory.drift.request_poll()
        writer = ClusterWriter(ctx, partial(services.throttle.admit, self.ref, urgent=False))
        outcome = await execute(ctx, writer, start(ctx))
        self.watched = drift.watch(ctx)
        if wrong := dependencies.validate(
            request.addon_set, services.cache.sets, self._host.cluster.namespace
        ):
            # It holds nothing back now, but would stop the next revision. An edit of another set may end it.
            again = min(AFTER_PROBLEM * services.tuning.slack, outcome.again or float("inf"))
            return replace(outcome, message=f"{wrong.message} {outcome.message}".strip(), again=again)
        return outcome

    async def _uninstall(self, request: _Request, handle: LedgerHandle) -> float | None:
        addon_set, ledger = request.addon_set, handle.ledger
        # The same cluster may be registered under another name, under which the set is still wanted.
        ours = handle.exists and (ledger.cluster == self._host.cluster.id or addon_set.deleted_at)
        policy = addon_set.spec.deletion_policy if addon_set.deleted_at else addon_set.spec.on_unmatch
        self.memory.drift.expect({})
        self.watched = frozenset()
        if ours and policy == "Delete" and (outcome := await self._delete_objects(request, handle)):
            self._report(request, ledger.revision, outcome, ledger)
            return outcome.again
        if ours:
            await handle.store.delete(self.ref)
        self._end()
        return None

    async def _delete_objects(self, request: _Request, handle: LedgerHandle) -> Outcome | None:
        if dependants := self._host.dependants_leaving(self.ref):
            message = f"Waiting for {dependants[0]}, which depends on it, to be removed first."
            return Outcome(Phase.PROGRESSING, Reason.DELETING, message, again=0.5)
        try:
            ctx = await self._prepare(request, handle, handle.ledger.revision)
        except Problem as problem:
            message = f"The set is removed without running any delete hooks that it has. {problem}"
            self._emit(request, Event("HooksSkipped", message, warning=True))
            ctx = await self._prepare(request, handle, None)
        return await uninstall(ctx, ClusterWriter(ctx))
