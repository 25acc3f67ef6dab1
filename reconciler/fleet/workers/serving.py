"""A pass over a cluster that the set matches: choose the revision, bring the cluster to it, and report."""

from dataclasses import replace
from functools import partial

from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.status import Phase
from reconciler.fleet.rollout.choice import (
    Choice,
    Reported,
    choose_revision,
)
from reconciler.fleet.rollout.gate import Standing
from reconciler.fleet.rollout.history import RolloutState
from reconciler.fleet.rollout.identity import Claim
from reconciler.fleet.status.binding_entry import BindingEntry, facts_of
from reconciler.fleet.workers import dependencies, recovery, served_elsewhere, trial
from reconciler.fleet.workers.passes import Passes
from reconciler.fleet.workers.reporter import Reporter
from reconciler.fleet.workers.request import Host, Request
from reconciler.fleet.workers.requeue import AFTER_PROBLEM, Requeue
from reconciler.kube.discovery import Api
from reconciler.kube.errors import ApiError, KubeError
from reconciler.manifests.model import ObjectKey
from reconciler.sync.execute import drift
from reconciler.sync.execute.cluster_writer import ClusterWriter
from reconciler.sync.execute.prepare import first_existing, give_up_adopted
from reconciler.sync.execute.run import execute, start
from reconciler.sync.execute.unrecorded import distrust_hashes, update_listed
from reconciler.sync.ledger.store import LedgerError, LedgerHandle, LedgerState
from reconciler.sync.plan.options import Options
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Outcome, sooner

Watched = tuple[Api, tuple[str, str]]
"""Where a kind is served, and its group and name."""

_ADOPTION_WAITS = "{} exists already, and adopting it waits for this cluster's turn in the rollout."
_UNKNOWN_REVISION = "The set's history does not know its revision. It waits for its turn in the rollout."


class Serving:
    __slots__ = ("_checked", "_host", "_passes", "_reporter", "_requeue", "_trial", "watched")

    def __init__(self, host: Host, reporter: Reporter, passes: Passes) -> None:
        self.watched: frozenset[Watched] = frozenset()
        self._host = host
        self._reporter = reporter
        self._passes = passes
        self._requeue = Requeue(host.services.tuning)
        self._trial: trial.Trial | None = None
        self._checked: dict[ObjectKey, bool] | None = None
        """Whether each workload in `healthChecks` had pods when it was last seen healthy."""

    def stop_watching(self) -> None:
        self._passes.memory.drift.expect({})
        self.watched = frozenset()

    def _choose(self, request: Request, handle: LedgerHandle) -> tuple[Standing, Choice]:
        host, ledger, guessed = self._host, handle.ledger, handle.state == LedgerState.LOST
        has = self._reporter.entry.get("revision", "") if guessed else ledger.revision
        standing = Standing(host.cluster.id, has, None if guessed else ledger.epoch)
        reported = Reported(
            Phase(self._reporter.entry.get("phase", Phase.WAITING)), bool(has and ledger.applied), guessed
        )
        dependency = None
        if request.addon_set.spec.depends_on:
            dependency = dependencies.blocker(
                request.addon_set, host.cluster, host.services.cache, host.settled_entry
            )
        return standing, choose_revision(request.assignment, standing, reported, dependency)

    async def serve(self, request: Request, handle: LedgerHandle, claim: Claim) -> float | None:
        if claim == Claim.DISPLACED:
            aside: tuple[Outcome, BindingEntry] | None = served_elsewhere.displaced(request)
        else:
            aside = await served_elsewhere.duplicate(request, self._host, handle.ledger)
        if aside:
            self.stop_watching()
            self._reporter.report(request, "", aside[0], None, aside[1])
            return aside[0].again
        taking_back = request.addon_set.uid in handle.ledger.former
        if claim == Claim.OTHER_LINE:
            handle.start_over()
        ledger, (standing, choice) = handle.ledger, self._choose(request, handle)
        if handle.state == LedgerState.LOST:
            recovery.recall_installs(ledger, self._reporter.entry)
        more: BindingEntry = {"unrecorded": True} if self._reporter.entry.get("unrecorded") else {}
        if taking_back:
            more["takingBack"] = True
        if ledger.epoch > request.assignment.history.epoch:
            more["epoch"] = ledger.epoch
        if choice.waiting:
            self._reporter.report(request, standing.has, choice.waiting, ledger, more)
        return await self._bring_to(request, handle, standing, choice, more) if choice.revision else None

    async def _bring_to(
        self, request: Request, handle: LedgerHandle, standing: Standing, choice: Choice, more: BindingEntry
    ) -> float | None:
        (revision, create_only, waiting), ledger = choice, handle.ledger
        options, refresh_waits = self._passes.options(request, ledger, standing, revision)
        more |= {"awaitsRefresh": True} if refresh_waits else BindingEntry()
        try:
            ctx = await self._passes.set_up(request, handle, options, revision)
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
            self._reporter.report(request, revision, waiting or outcome, ledger, more)
            return AFTER_PROBLEM * self._host.services.tuning.slack
        if create_only and (found := await first_existing(ctx.access, ctx.objects.values())):
            outcome = Outcome(
                Phase.WAITING, Reason.AWAITING_TURN, self._passes.scrub(_ADOPTION_WAITS.format(found))
            )
            self._reporter.report(request, "", outcome, ledger, more)
            return None
        outcome = await self._try(request, ctx, revision, await self._sync(request, ctx, revision))
        more.pop("unrecorded", None)
        more.pop("takingBack", None)
        more |= facts_of(ctx)
        self._reporter.report(request, revision, waiting or outcome, ledger, more)
        on_trial, dirty = request.assignment.on_trial(revision), bool(self._passes.memory.drift.dirty)
        return self._requeue.after(
            options, outcome, on_trial=on_trial, dirty=dirty, census_at=self._passes.memory.census_at
        )

    async def _try(self, request: Request, ctx: Context, revision: str, outcome: Outcome) -> Outcome:
        """In a rollout, health is not all. A failure lasts until the rollout ends or is resumed."""
        host = self._host
        over = request.assignment.state not in (RolloutState.PROGRESSING, RolloutState.HALTED)
        if self._trial and (over or self._trial.about != self._passes.memory.about):
            self._trial = None
        if self._trial and self._trial.failure:
            return replace(self._trial.failure, again=outcome.again)
        stage = trial.open_stage(request.addon_set, request.assignment, host.cluster, revision)
        before, now = self._checked or {}, ctx.journal.checked
        self._checked = before | now or None
        if stage and (emptied := [key for key, has_pods in now.items() if before.get(key) and not has_pods]):
            self._trial = self._trial or trial.Trial(self._passes.memory.about)
            return self._trial.fail_for_lost_pods(emptied[0])
        if stage is None or outcome.phase not in (Phase.READY, Phase.DRIFTED) or outcome.pruning:
            return outcome
        self._trial = self._trial or trial.Trial(self._passes.memory.about)
        return await self._trial.judge(host.services, request.addon_set, host.cluster, stage, ctx, outcome)

    async def _mend_admission(
        self, request: Request, handle: LedgerHandle, options: Options, revision: str
    ) -> None:
        """A chart's rendering could not be saved, perhaps because of a webhook that this revision mends."""
        if handle.ledger.revision:
            ctx = await self._passes.set_up(request, handle, options, revision, save=False)
            self._passes.renderings.forget()
            await update_listed(ctx, start(ctx), trust_hashes=True, only_admission=True)

    async def _sync(self, request: Request, ctx: Context, revision: str) -> Outcome:
        services, entry, memory = self._host.services, self._reporter.entry, self._passes.memory
        if ctx.content and ctx.ledger_handle.state == LedgerState.LOST:
            recovery.recall_run(ctx.ledger, entry, ctx.content.rendering, self._reporter.inputs)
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
            ClusterWriter(ctx, partial(services.throttle.admit, ctx.options.ref, urgent=False)),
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
