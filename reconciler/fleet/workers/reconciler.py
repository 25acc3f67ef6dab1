"""One set on one cluster: decides what a pass should do, runs it, and keeps its result for the binding."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from reconciler.api.base import seconds
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.sets import SetRef
from reconciler.api.status import Phase
from reconciler.fleet.rollout.choice import (
    Choice,
    Reported,
    choose_revision,
    options_for,
    refresh_for,
    revision_for,
)
from reconciler.fleet.rollout.gate import Standing
from reconciler.fleet.rollout.history import generation_of
from reconciler.fleet.rollout.identity import Claim, claim_on
from reconciler.fleet.runtime.handover import OtherSets
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.status.binding_entry import BindingEntry, facts_of, lasting
from reconciler.fleet.workers import dependencies, leaving, recovery, served_elsewhere, suspended, trial
from reconciler.fleet.workers.render_cache import RenderCache
from reconciler.fleet.workers.reporter import Reporter
from reconciler.fleet.workers.request import Host, Request
from reconciler.fleet.workers.requeue import AFTER_PROBLEM, Requeue
from reconciler.kube.discovery import Api
from reconciler.kube.errors import ApiError, KubeError, Unreachable
from reconciler.sync.execute import drift, release_record
from reconciler.sync.execute.chart_cache import ChartCache
from reconciler.sync.execute.cluster_writer import ClusterWriter
from reconciler.sync.execute.prepare import first_existing, give_up_adopted, prepare
from reconciler.sync.execute.run import execute, start
from reconciler.sync.execute.unrecorded import distrust_hashes, update_listed
from reconciler.sync.ledger.store import LedgerError, LedgerHandle, LedgerState, StaleLedger
from reconciler.sync.plan.options import Options
from reconciler.sync.state.between_passes import Memory, ProgressDeadline
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Outcome, sooner

Watched = tuple[Api, tuple[str, str]]
"""Where a kind is served, and its group and name."""

_ADOPTION_WAITS = "{} exists already, and adopting it waits for this cluster's turn in the rollout."
_UNKNOWN_REVISION = "The set's history does not know its revision. It waits for its turn in the rollout."


class SetOnCluster:
    def __init__(self, ref: SetRef, host: Host, entry: BindingEntry | None) -> None:
        self.ref = ref
        self.reporter = Reporter(ref, host, entry)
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
        """Set while a pass is under way."""
        self._cluster_uid = ""
        self._trial: trial.Trial | None = None

    @property
    def entry(self) -> BindingEntry:
        return self.reporter.entry

    def forget_cluster(self) -> None:
        """Its ledger was changed from outside, or the cluster is another one now."""
        self.memory, self.reporter.confirmed = Memory(unrecorded=self.memory.unrecorded), False
        self._renderings.forget()

    async def stop(self, grace: float = 0) -> None:
        await self.loop.stop(grace)
        self._renderings.close()

    def _end(self) -> None:
        if self.loop.is_open:
            self.loop.close()
            self._renderings.close()
            self._host.release(self.ref)

    def _stop_watching(self) -> None:
        self.memory.drift.expect({})
        self.watched = frozenset()

    @property
    def has_its_revision(self) -> bool:
        """Whether it has reported the revision that it is to have."""
        assignment, has = self._host.services.cache.assignments.get(self.ref), self.entry.get("revision", "")
        return (
            assignment is not None
            and revision_for(assignment, Standing(self._host.cluster.id, has)).revision == has
        )

    async def _in_turn(self) -> float | None:
        async with self._host.turn():
            only_looks = self.entry.get("phase") == Phase.READY and not self.memory.drift.dirty
            await self._host.services.throttle.admit(
                self.ref, urgent=not (only_looks and self.has_its_revision)
            )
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
        if assignment is None or addon_set.moving:
            return None
        if addon_set.suspended:
            return (
                await self._look(Request(addon_set, assignment, host.connection)) if host.connection else None
            )
        wanted = cache.matches(addon_set, host.cluster) and not addon_set.deleted_at
        # A rollback does not wait for the sources of an edited spec to be read, which may hang.
        unread = assignment.history.generation != generation_of(addon_set)
        if unread and not (
            addon_set.deleted_at or (wanted and assignment.history.rolling_back and not self.has_its_revision)
        ):
            return None
        if (connection := host.connection) is None:
            if not wanted and not self.entry.get("revision"):
                self._end()  # It never got there.
            return None
        if self._cluster_uid not in ("", connection.ledgers.cluster_uid):
            self.forget_cluster()
        self._cluster_uid = connection.ledgers.cluster_uid
        return await self._run(Request(addon_set, assignment, connection), wanted=wanted)

    async def _look(self, request: Request) -> float | None:
        host, ledger = self._host, request.connection.ledgers.open(self.ref).ledger
        if not suspended.is_watched(self.entry, ledger):
            return None
        options = Options.of(self.ref, request.addon_set.spec)
        with suppress(Problem):
            renderer, values = await self._renderings.inputs(host.cluster, ledger.revision)
            access, variables = request.connection.access(options.user), renderer.variables(values)
            outcome = await suspended.health(access, options, ledger, variables)
            if outcome.phase != Phase.READY or self.entry["phase"] != Phase.READY:
                self.reporter.inputs = self.entry.get("inputs")
                outcome = replace(outcome, message=renderer.redactor(values).scrub(outcome.message))
                self.reporter.report(request, ledger.revision, outcome, ledger)
        return host.services.tuning.health_interval

    async def _run(self, request: Request, *, wanted: bool) -> float | None:
        host, began = self._host, time.monotonic()
        try:
            handle = request.connection.ledgers.open(self.ref, partial(self.reporter.saved, request))
            history, displaced = request.assignment.history, self.entry.get("displaced")
            claim = claim_on(
                handle.ledger, request.addon_set.uid, history, displaced, asked="takingBack" in self.entry
            )
            again = await (self._serve if wanted else self._uninstall)(request, handle, claim)
        except StaleLedger:
            self.forget_cluster()
            host.recheck_connection()
            raise
        except KubeError as error:
            if isinstance(error, Unreachable):
                host.recheck_connection()
            if isinstance(error, LedgerError) or self.loop.failures >= 3 or self.memory.unrecorded:
                self._report_error(request, error)
            raise
        except Exception as error:  # Its text may hold anything, so only the log gets that.
            message = f"The controller failed unexpectedly ({type(error).__name__}). Its log has the details."
            self._report_error(request, UserError(message))
            raise
        finally:
            for event in self._ctx.journal.events if self._ctx else ():
                self.reporter.emit(request, event._replace(message=self._scrub(event.message)))
        host.services.listener.pass_ended(self.entry.get("phase", ""), time.monotonic() - began)
        return again

    def _scrub(self, text: str) -> str:
        return self._ctx.redactor.scrub(text) if self._ctx else text

    def _report_error(self, request: Request, error: UserError) -> None:
        has = self.entry.get("revision", "")
        revision = revision_for(request.assignment, Standing(self._host.cluster.id, has)).revision
        patient = self.loop.failures * 10 < seconds(request.addon_set.spec.timeout)
        outcome = Outcome(Phase.FAILED, Reason.APPLY_FAILED, self._scrub(str(error)), retrying=patient)
        more = lasting(self.entry) | ({"unrecorded": True} if self.memory.unrecorded else BindingEntry())
        self.reporter.report(request, revision, outcome, None, more)

    async def _prepare(
        self, request: Request, handle: LedgerHandle, options: Options, revision: str, *, save: bool = True
    ) -> Context:
        """Without a revision, nothing is rendered."""
        host, ledger, access = self._host, handle.ledger, request.connection.access(options.user)
        peers = OtherSets(host.services.sets, host.cluster, request.connection, self.ref)
        rendering, saved, variables = None, list[str](), {}
        if revision:
            renderer, values = await self._renderings.inputs(host.cluster, revision)
            self.reporter.inputs, variables = values.hash, renderer.variables(values)
            inherited = await release_record.inherit(access, options, ledger, renderer.revision, time.time())
            charts = ChartCache(
                host.services.helm, access, options, ledger, self.memory.rendered_at, save, inherited
            )
            rendering, saved = await self._renderings.get(charts, renderer, values)
            release_record.skip_finished_hooks(ledger, rendering, inherited)
        self._ctx = await prepare(access, options, handle, peers, self.memory, rendering, saved, variables)
        return self._ctx

    def _options(
        self, request: Request, handle: LedgerHandle, standing: Standing, revision: str
    ) -> tuple[Options, bool]:
        """Also says whether a hard refresh waits for the cluster's turn."""
        addon_set, assignment, uid = (
            request.addon_set,
            request.assignment,
            self._host.services.cache.management_uid,
        )
        refresh, waits = refresh_for(
            assignment, standing, handle.ledger, hard_charts=addon_set.spec.has_hard_charts
        )
        options = options_for(addon_set, assignment, standing, revision, refresh, uid)
        interval = self._host.services.tuning.census_interval
        return replace(options, census_interval=interval), waits

    # While the set matches the cluster

    def _choose(self, request: Request, handle: LedgerHandle) -> tuple[Standing, Choice]:
        host, ledger, guessed = self._host, handle.ledger, handle.state == LedgerState.LOST
        has = self.entry.get("revision", "") if guessed else ledger.revision
        standing = Standing(host.cluster.id, has, None if guessed else ledger.epoch)
        reported = Reported(
            Phase(self.entry.get("phase", Phase.WAITING)), bool(has and ledger.applied), guessed
        )
        dependency = None
        if request.addon_set.spec.depends_on:
            dependency = dependencies.blocker(
                request.addon_set, host.cluster, host.services.cache, host.settled_entry
            )
        return standing, choose_revision(request.assignment, standing, reported, dependency)

    async def _serve(self, request: Request, handle: LedgerHandle, claim: Claim) -> float | None:
        if claim == Claim.DISPLACED:
            aside: tuple[Outcome, BindingEntry] | None = served_elsewhere.displaced(request)
        else:
            aside = await served_elsewhere.duplicate(request, self._host, handle.ledger)
        if aside:
            self._stop_watching()
            self.reporter.report(request, "", aside[0], None, aside[1])
            return aside[0].again
        taking_back = request.addon_set.uid in handle.ledger.former
        if claim == Claim.OTHER_LINE:
            handle.start_over()
        ledger, (standing, choice) = handle.ledger, self._choose(request, handle)
        if handle.state == LedgerState.LOST:
            recovery.recall_installs(ledger, self.entry)
        more: BindingEntry = {"unrecorded": True} if self.entry.get("unrecorded") else {}
        if taking_back:
            more["takingBack"] = True
        if ledger.epoch > request.assignment.history.epoch:
            more["epoch"] = ledger.epoch
        if choice.waiting:
            self.reporter.report(request, standing.has, choice.waiting, ledger, more)
        return await self._bring_to(request, handle, standing, choice, more) if choice.revision else None

    async def _bring_to(
        self, request: Request, handle: LedgerHandle, standing: Standing, choice: Choice, more: BindingEntry
    ) -> float | None:
        (revision, create_only, waiting), ledger = choice, handle.ledger
        options, refresh_waits = self._options(request, handle, standing, revision)
        more |= {"awaitsRefresh": True} if refresh_waits else BindingEntry()
        try:
            ctx = await self._prepare(request, handle, options, revision)
        except ApiError:
            await self._mend_admission(request, handle, options, revision)
            raise
        except KubeError:
            raise
        except UserError as error:
            reason = error.reason if isinstance(error, Problem) else Reason.RENDER_FAILED
            outcome = Outcome(Phase.FAILED, reason, str(error))
            if not request.assignment.history.kept(revision):
                outcome = Outcome(Phase.WAITING, Reason.AWAITING_TURN, _UNKNOWN_REVISION)
            self.reporter.report(request, revision, waiting or outcome, ledger, more)
            return AFTER_PROBLEM * self._host.services.tuning.slack
        if create_only and (found := await first_existing(ctx.access, ctx.objects.values())):
            outcome = Outcome(Phase.WAITING, Reason.AWAITING_TURN, self._scrub(_ADOPTION_WAITS.format(found)))
            self.reporter.report(request, "", outcome, ledger, more)
            return None
        outcome = await self._try(request, ctx, revision, await self._sync(request, ctx, revision))
        more.pop("unrecorded", None)
        more.pop("takingBack", None)
        more |= facts_of(ctx)
        self.reporter.report(request, revision, waiting or outcome, ledger, more)
        on_trial, dirty = request.assignment.on_trial(revision), bool(self.memory.drift.dirty)
        return self._requeue.after(
            options, outcome, on_trial=on_trial, dirty=dirty, census_at=self.memory.census_at
        )

    async def _try(self, request: Request, ctx: Context, revision: str, outcome: Outcome) -> Outcome:
        """In a rollout, health is not all. A failure lasts until the revision or a request changes."""
        host = self._host
        if self._trial and self._trial.about != self.memory.about:
            self._trial = None
        if self._trial and self._trial.failure:
            return replace(self._trial.failure, again=outcome.again)
        stage = trial.open_stage(request.addon_set, request.assignment, host.cluster, revision)
        if stage is None or outcome.phase not in (Phase.READY, Phase.DRIFTED) or outcome.pruning:
            return outcome
        self._trial = self._trial or trial.Trial(self.memory.about)
        return await self._trial.judge(host.services, request.addon_set, host.cluster, stage, ctx, outcome)

    async def _mend_admission(
        self, request: Request, handle: LedgerHandle, options: Options, revision: str
    ) -> None:
        """A chart's rendering could not be saved, perhaps because of a webhook that this revision mends."""
        if handle.ledger.revision:
            ctx = await self._prepare(request, handle, options, revision, save=False)
            self._renderings.forget()
            await update_listed(ctx, start(ctx), trust_hashes=True, only_admission=True)

    async def _sync(self, request: Request, ctx: Context, revision: str) -> Outcome:
        services, entry, memory = self._host.services, self.entry, self.memory
        if ctx.content and ctx.ledger_handle.state == LedgerState.LOST:
            recovery.recall_run(ctx.ledger, entry, ctx.content.rendering, self.reporter.inputs)
        if not memory.about and (entry.get("revision"), entry.get("observed")) != (
            revision,
            ctx.options.token,
        ):
            memory.end_wait()  # The wait that ran out before a restart was for something else.
        if self._requeue.take_poll(ctx.options.drift):
            memory.drift.request_poll()
        if ctx.ledger.leaving_since:
            await give_up_adopted(ctx)
        if unrecorded := bool(entry.get("unrecorded") or memory.unrecorded):
            distrust_hashes(ctx.ledger)
        plan, writer = (
            start(ctx),
            ClusterWriter(ctx, partial(services.throttle.admit, self.ref, urgent=False)),
        )
        try:
            outcome = await execute(ctx, writer, plan)
        except LedgerError:
            await update_listed(ctx, plan, trust_hashes=not unrecorded)
            raise
        memory.unrecorded.clear()
        self.watched = drift.watch(ctx)
        if wrong := dependencies.validate(
            request.addon_set, services.cache.sets, self._host.cluster.namespace
        ):
            # It holds nothing back now, but would stop the next revision. An edit of another set may end it.
            again = sooner(AFTER_PROBLEM * services.tuning.slack, outcome.again)
            return replace(outcome, message=f"{wrong.message} {outcome.message}".strip(), again=again)
        return outcome

    # When the set is to leave the cluster

    def _is_ours_to_remove(self, request: Request, handle: LedgerHandle, claim: Claim) -> bool:
        addon_set, cluster, cache = request.addon_set, self._host.cluster, self._host.services.cache
        if not handle.exists or claim != Claim.OURS or "duplicateOf" in self.entry:
            return False
        if addon_set.deleted_at:
            return True
        return handle.ledger.cluster == cluster.id and not cache.wanted_under_another_name(addon_set, cluster)

    async def _uninstall(self, request: Request, handle: LedgerHandle, claim: Claim) -> float | None:
        spec, ledger = request.addon_set.spec, handle.ledger
        self._stop_watching()
        if not self._is_ours_to_remove(request, handle, claim):
            pass
        elif (spec.deletion_policy if request.addon_set.deleted_at else spec.on_unmatch) == "Orphan":
            await handle.delete(keep_charts=True)
        else:
            standing = Standing(self._host.cluster.id, ledger.revision)
            options, unrendered = self._options(request, handle, standing, ledger.revision)[0], ""
            options = replace(options, refresh=ledger.refresh(options.refresh.plain))
            try:
                ctx = await self._prepare(request, handle, options, ledger.revision)
            except Problem as problem:
                ctx, unrendered = await self._prepare(request, handle, options, ""), str(problem)
            if waiting := await leaving.leave(request, self._host, ctx, unrendered):
                self.reporter.report(request, ledger.revision, waiting[0], ledger, waiting[1])
                return waiting[0].again
        self._end()
        return None
