"""One cluster's worker: its connection, a reconciler for each of its sets, and the writer of its binding.

The reconcilers run apart, so a set that waits holds up no other, and no cluster holds up another.
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, nullcontext

from reconciler.api.base import seconds
from reconciler.api.errors import Problem, Reason
from reconciler.api.sets import SetRef
from reconciler.api.status import Phase
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.status.binding_entry import BindingEntry, unreachable_entry
from reconciler.fleet.workers import binding, dependencies
from reconciler.fleet.workers.connection import ConnectionMonitor
from reconciler.fleet.workers.drift_watches import DriftWatches
from reconciler.fleet.workers.duplicates import DuplicateCheck
from reconciler.fleet.workers.reconciler import SetOnCluster
from reconciler.sync.state.connection import Connection

log = logging.getLogger(__name__)

_PASSES_WHEN_NARROW = 2
_INTERIM = 0.3
_REWORDED = 2.0
_WORDING = ("message", "resources", "remaining")
_WAITS_FOR_A_LEDGER = (Reason.PRUNE_BLOCKED, Reason.DELETING, Reason.REMOVAL_HELD)


class Worker:
    def __init__(self, cluster: Cluster, services: Services) -> None:
        self.cluster = cluster
        self.services = services
        self.sets: dict[SetRef, SetOnCluster] = {}
        self.duplicates = DuplicateCheck(services)
        self._monitor = ConnectionMonitor(cluster, services, self._connection_changed)
        self._writer = ReconcileLoop(f"The binding of cluster {cluster.id}", self._write)
        self._watches: DriftWatches | None = None
        self._connecting = False
        self._turns = asyncio.Semaphore(_PASSES_WHEN_NARROW)

    @property
    def connection(self) -> Connection | None:
        return self._monitor.connection

    def turn(self) -> AbstractAsyncContextManager[None]:
        """In a large fleet, more passes than connections would only queue, and hold memory meanwhile."""
        return self._turns if self.services.tuning.width <= _PASSES_WHEN_NARROW else nullcontext()

    def recheck_connection(self) -> None:
        self._monitor.loop.wake()

    def wake(self, refs: Iterable[SetRef]) -> None:
        """Give these sets a pass, and a reconciler if they have none."""
        cache = self.services.cache
        for ref in refs:
            if ref not in self.sets:
                self.sets[ref] = SetOnCluster(ref, self, cache.entry(self.cluster.key, ref))
                self.services.tuning.pairs += 1
            self.sets[ref].loop.wake()
        if self.sets and not self._connecting:
            self._connecting = True
            self._monitor.loop.wake()
        if self._monitor.problem:
            self._writer.wake(_INTERIM)

    def wake_waiting(self) -> None:
        for served in self.sets.values():
            if served.entry and served.entry["reason"] == Reason.DEPENDENCY_NOT_READY:
                served.loop.wake()

    def binding_changed(self) -> None:
        """Someone else wrote or deleted it."""
        self._writer.wake(_INTERIM)

    async def stop(self, grace: float = 0) -> None:
        await self._monitor.loop.stop()  # Or it could still make reconcilers, which nothing would stop.
        sets, self.sets = list(self.sets.values()), {}
        self.services.tuning.pairs -= len(sets)
        await asyncio.gather(self._writer.stop(grace), *(served.stop(grace) for served in sets))
        await self._monitor.close()

    def _connection_changed(self, ledgers: set[str]) -> None:
        connection, came_up = self.connection, self._watches is None
        if connection is None:
            if self._watches:
                self._watches.close()
                self._watches = None
            for served in self.sets.values():
                served.reporter.confirmed = False
            if problem := self._monitor.problem:
                log.warning("Cluster %s: %s", self.cluster.id, problem, extra={"cluster": self.cluster.id})
                self.wake(list(self.sets))
                self._writer.wake()
            return
        if came_up:
            self._watches = DriftWatches(connection.client, lambda: self.sets.values(), self.services)
        for ref, served in self.sets.items():
            if ref.id in ledgers and served.memory.about and not served.loop.busy:
                served.forget_cluster()
        known = (ref for ref in connection.ledgers.sets if ref in self.services.cache.sets)
        self.wake({*self.sets, *known})
        self._writer.wake(_INTERIM * self.services.tuning.slack)

    def settled_entry(self, ref: SetRef) -> BindingEntry | None:
        cache, served = self.services.cache, self.sets.get(ref)
        if not (served and served.entry):
            return None
        assignment = cache.assignments.get(ref)
        current = (
            assignment and served.reporter.confirmed and served.entry.get("observed") == assignment.token
        )
        return served.entry if cache.sets[ref].suspended or (current and served.has_its_revision) else None

    def dependants_leaving(self, ref: SetRef) -> list[SetRef]:
        cache, namespace = self.services.cache, self.cluster.namespace
        if dependencies.find_cycle(ref, cache.sets, namespace):
            return []
        others = (cache.sets[other] for other in self.sets if other in cache.sets)
        return [
            other.ref
            for other in others
            if ref in dependencies.needs(other, namespace)
            and not other.suspended
            and (other.deleted_at or not cache.matches(other, self.cluster))
        ]

    def reported(self, ref: SetRef, *, ledger_changed: bool = False) -> None:
        if self._watches:
            self._watches.update()
        written = self.services.cache.entry(self.cluster.key, ref) or {}
        entry = self.sets[ref].entry if ref in self.sets else {}
        if entry != written:
            # An interim state waits a little, since the final one often follows and makes it needless.
            reworded = all(
                written.get(key) == entry.get(key) for key in {*written, *entry}.difference(_WORDING)
            )
            interim, final = (_REWORDED, _INTERIM) if reworded else (_INTERIM, 0)
            delay = interim if entry.get("phase") == Phase.PROGRESSING else final
            self._writer.wake(delay * self.services.tuning.slack)
        for other in (other for other in self.sets.values() if other.ref != ref):
            reason = other.entry.get("reason")
            if reason == Reason.DEPENDENCY_NOT_READY != entry.get("reason"):
                other.loop.wake()
            if ledger_changed and (
                other.memory.retry_now(Reason.OWNERSHIP_CONFLICT) or reason in _WAITS_FOR_A_LEDGER
            ):
                other.loop.wake()

    def release(self, ref: SetRef) -> None:
        if self.sets.pop(ref, None):
            self.services.tuning.pairs -= 1
            self.reported(ref, ledger_changed=True)
            self._writer.wake()
            self.services.listener.set_released(self.cluster.key, ref)

    def _report_outage(self, problem: Problem) -> float | None:
        """A set counts it as a failure only after its timeout. Gives the time until the next one does."""
        cache, waits = self.services.cache, []
        for ref, served in self.sets.items():
            if (addon_set := cache.sets.get(ref)) and (assignment := cache.assignments.get(ref)):
                left = self._monitor.problem_since + seconds(addon_set.spec.timeout) - time.monotonic()
                served.reporter.entry = unreachable_entry(
                    addon_set, assignment, problem, served.entry, retrying=left > 0
                )
                waits += [left] if left > 0 else []
        return min(waits, default=None)

    async def _write(self) -> float | None:
        if self.sets and self.connection is None and self._monitor.problem is None:
            return None  # Nothing is known yet that the binding does not say already.
        again = self._report_outage(self._monitor.problem) if self._monitor.problem else None
        entries = {ref: served.entry for ref, served in sorted(self.sets.items()) if served.entry}
        if entries:
            await binding.write(self.services, self.cluster, entries, self._monitor.problem)
        elif not self.sets:
            await binding.delete(self.services, self.cluster.key)
            if not self.sets:
                self.services.listener.worker_idle(self.cluster.key)
        return again
