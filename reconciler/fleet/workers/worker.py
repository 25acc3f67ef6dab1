"""One cluster's worker: its connection, a reconciler for each of its sets, and the writer of its binding.

The reconcilers run apart, so a set that waits holds up no other, and no cluster holds up another.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, nullcontext

from reconciler.api.errors import Reason
from reconciler.api.sets import SetRef
from reconciler.api.status import Phase
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.status.binding_entry import BindingEntry, unreachable_entry
from reconciler.fleet.workers import binding, dependencies
from reconciler.fleet.workers.connection import ConnectionMonitor
from reconciler.fleet.workers.drift_watches import DriftWatches
from reconciler.fleet.workers.reconciler import SetOnCluster
from reconciler.sync.state.connection import Connection

log = logging.getLogger(__name__)

_PASSES_WHEN_NARROW = 2
_INTERIM = 0.3
_REWORDED = 2.0
_MATERIAL = ("phase", "reason", "revision", "applied", "retrying", "observed", "inputs", "noPods")


class Worker:
    def __init__(self, cluster: Cluster, services: Services) -> None:
        self.cluster = cluster
        self.services = services
        self.sets: dict[SetRef, SetOnCluster] = {}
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
                served.confirmed = False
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
        assignment = cache.assignments.get(ref)
        if not (served and served.entry) or cache.sets[ref].suspended:
            return served.entry if served else None
        if not (assignment and served.confirmed) or served.entry.get("observed") != assignment.token:
            return None
        has = served.entry.get("revision", "")
        return served.entry if assignment.revision_for(self.cluster.id, has)[0] == has else None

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

    def reported(self, served: SetOnCluster, *, ledger_changed: bool = False) -> None:
        if self._watches:
            self._watches.update()
        written, entry = self.services.cache.entry(self.cluster.key, served.ref) or {}, served.entry or {}
        if entry != written:
            # An interim state waits a little, since the final one often follows and makes it needless.
            reworded = all(written.get(key) == entry.get(key) for key in _MATERIAL)
            interim = _REWORDED if reworded else _INTERIM
            final = _INTERIM if reworded else 0
            self._writer.wake(
                (interim if entry.get("phase") == Phase.PROGRESSING else final) * self.services.tuning.slack
            )
        for other in self.sets.values():
            if other is served or not other.entry:
                continue
            if (
                other.entry["reason"] == Reason.DEPENDENCY_NOT_READY
                and entry.get("reason") != Reason.DEPENDENCY_NOT_READY
            ):
                other.loop.wake()
            if ledger_changed and other.memory.retry_now(Reason.OWNERSHIP_CONFLICT):
                other.loop.wake()

    def release(self, served: SetOnCluster) -> None:
        if self.sets.get(served.ref) is served:
            del self.sets[served.ref]
            self.services.tuning.pairs -= 1
            served.entry = None
            self.reported(served, ledger_changed=True)
            self._writer.wake()
            self.services.listener.set_released(self.cluster.key, served.ref)

    def _entries(self) -> dict[SetRef, BindingEntry]:
        cache, problem = self.services.cache, self._monitor.problem
        entries = {}
        for ref, served in sorted(self.sets.items()):
            entry, addon_set, assignment = served.entry, cache.sets.get(ref), cache.assignments.get(ref)
            if problem and addon_set and assignment:
                entry = served.entry = unreachable_entry(addon_set, assignment, problem, entry or {})
            if entry:
                entries[ref] = entry
        return entries

    async def _write(self) -> None:
        if self.sets and self.connection is None and self._monitor.problem is None:
            return  # Nothing is known yet that the binding does not say already.
        entries = self._entries()
        if entries:
            await binding.write(self.services, self.cluster, entries, self._monitor.problem)
        elif not self.sets:
            await binding.delete(self.services, self.cluster.key)
            if not self.sets:
                self.services.listener.worker_idle(self.cluster.key)
