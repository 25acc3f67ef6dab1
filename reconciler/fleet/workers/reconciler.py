"""One set on one cluster: when a pass runs, which kind it is, and what becomes of its errors."""

import time
from functools import partial

from reconciler.api.base import seconds
from reconciler.api.errors import Reason, UserError
from reconciler.api.sets import SetRef
from reconciler.api.status import Phase
from reconciler.fleet.rollout.choice import (
    revision_for,
)
from reconciler.fleet.rollout.gate import Standing
from reconciler.fleet.rollout.history import generation_of
from reconciler.fleet.rollout.identity import Claim, claim_on
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.status.binding_entry import BindingEntry, lasting
from reconciler.fleet.workers import leaving, suspended
from reconciler.fleet.workers.passes import Passes
from reconciler.fleet.workers.reporter import Reporter
from reconciler.fleet.workers.request import Host, Request
from reconciler.fleet.workers.serving import Serving, Watched
from reconciler.kube.errors import KubeError, Unreachable
from reconciler.sync.ledger.store import LedgerError, LedgerHandle, StaleLedger
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.results import Outcome


class SetOnCluster:
    def __init__(self, ref: SetRef, host: Host, entry: BindingEntry | None) -> None:
        self.ref = ref
        self.reporter = Reporter(ref, host, entry)
        self.passing = False
        """A pass has had its turn, and has not ended."""
        self.loop = ReconcileLoop(f"{ref} on cluster {host.cluster.id}", self._in_turn)
        self._host = host
        self._passes = Passes(ref, host, self.reporter, self.loop.wake)
        self._serving = Serving(host, self.reporter, self._passes)
        self._cluster_uid = ""

    @property
    def memory(self) -> Memory:
        return self._passes.memory

    @property
    def watched(self) -> frozenset[Watched]:
        return self._serving.watched

    @property
    def entry(self) -> BindingEntry:
        return self.reporter.entry

    def forget_cluster(self) -> None:
        """Its ledger was changed from outside, or the cluster is another one now."""
        self._passes.forget()
        self.reporter.confirmed = False

    async def stop(self, grace: float = 0) -> None:
        await self.loop.stop(grace)
        self._passes.renderings.close()

    def _end(self) -> None:
        if self.loop.is_open:
            self.loop.close()
            self._passes.renderings.close()
            self._host.release(self.ref)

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
                self.passing, self._passes.current = False, None

    async def _reconcile(self) -> float | None:
        host, cache = self._host, self._host.services.cache
        addon_set, assignment = cache.sets.get(self.ref), cache.assignments.get(self.ref)
        if addon_set is None:
            self._end()
            return None
        if assignment is None or addon_set.moving:
            return None
        if addon_set.suspended and host.connection:
            request = Request(addon_set, assignment, host.connection)
            return await suspended.look(request, host, self.reporter, self._passes)
        if addon_set.suspended:
            return None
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

    async def _run(self, request: Request, *, wanted: bool) -> float | None:
        host, began = self._host, time.monotonic()
        try:
            handle = request.connection.ledgers.open(self.ref, partial(self.reporter.saved, request))
            history, displaced = request.assignment.history, self.entry.get("displaced")
            claim = claim_on(
                handle.ledger, request.addon_set.uid, history, displaced, asked="takingBack" in self.entry
            )
            again = await (self._serving.serve if wanted else self._uninstall)(request, handle, claim)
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
            for event in self._passes.current.journal.events if self._passes.current else ():
                self.reporter.emit(request, event._replace(message=self._passes.scrub(event.message)))
        host.services.listener.pass_ended(self.entry.get("phase", ""), time.monotonic() - began)
        return again

    def _report_error(self, request: Request, error: UserError) -> None:
        has = self.entry.get("revision", "")
        revision = revision_for(request.assignment, Standing(self._host.cluster.id, has)).revision
        patient = self.loop.failures * 10 < seconds(request.addon_set.spec.timeout)
        outcome = Outcome(Phase.FAILED, Reason.APPLY_FAILED, self._passes.scrub(str(error)), retrying=patient)
        more = lasting(self.entry) | ({"unrecorded": True} if self.memory.unrecorded else BindingEntry())
        self.reporter.report(request, revision, outcome, None, more)

    async def _uninstall(self, request: Request, handle: LedgerHandle, claim: Claim) -> float | None:
        self._serving.stop_watching()
        ours = claim == Claim.OURS and "duplicateOf" not in self.entry
        if ours and (waiting := await leaving.leave(request, self._host, self._passes, handle)):
            self.reporter.report(request, handle.ledger.revision, waiting[0], handle.ledger, waiting[1])
            return waiting[0].again
        self._end()
        return None
