"""One cluster's worker: its link, a slot for each of its sets, and the only writer of its binding.

Slots run apart from each other, so a set that waits holds up no other, and no cluster holds up another.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, nullcontext

from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.api.sets import SetRef
from reconciler.api.status import Phase
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.status.binding_entry import entry_for
from reconciler.fleet.workers import binding, dependencies
from reconciler.fleet.workers.connection import ConnectionMonitor
from reconciler.fleet.workers.drift_watches import DriftWatches
from reconciler.fleet.workers.reconciler import SetOnCluster
from reconciler.sync.state.context import Connection, Outcome

log = logging.getLogger(__name__)

_PASSES_WHEN_NARROW = 2
_INTERIM = 0.3
_REWORDED = 2.0
_MATERIAL = ("phase", "reason", "revision", "applied", "retrying", "observed", "inputs", "noPods")


class Worker:
    def __init__(self, cluster: Cluster, services: Services) -> None:
        self.cluster = cluster
        self.services = services
        self.slots: dict[SetRef, SetOnCluster] = {}
        self._monitor = ConnectionMonitor(cluster, services, self._connection_changed)
        self._writer = ReconcileLoop(f"The binding of cluster {cluster.id}", self._write)
        self._watches: DriftWatches | None = None
        self._linked = False
        self._turns = asyncio.Semaphore(_PASSES_WHEN_NARROW)

    @property
    def connection(self) -> Connection | None:
        return self._monitor.connection

    def turn(self) -> AbstractAsyncContextManager[None]:
        """In a large fleet, more passes than connections would only queue, and hold memory meanwhile."""
        return self._turns if self.services.width <= _PASSES_WHEN_NARROW else nullcontext()

    def recheck_connection(self) -> None:
        self._monitor.loop.wake()

    def wake(self, refs: Iterable[SetRef]) -> None:
        """Give these sets a pass, and a slot if they have none."""
        cache = self.services.cache
        for ref in refs:
            if ref not in self.slots:
                self.slots[ref] = SetOnCluster(ref, self, cache.entry(self.cluster.key, ref))
                self.services.slots += 1
            self.slots[ref].loop.wake()
        if self.slots and not self._linked:
            self._linked = True
            self._monitor.loop.wake()
        if self._monitor.problem:
            self._writer.wake(_INTERIM)

    def wake_waiting(self) -> None:
        for slot in self.slots.values():
            if slot.entry and slot.entry["reason"] == Reason.DEPENDENCY_NOT_READY:
                slot.loop.wake()

    def binding_changed(self) -> None:
        """Someone else wrote or deleted it."""
        self._writer.wake(_INTERIM)

    async def stop(self, grace: float = 0) -> None:
        await self._monitor.loop.stop()  # Or it could still make slots, which nothing would stop.
        slots, self.slots = list(self.slots.values()), {}
        self.services.slots -= len(slots)
        await asyncio.gather(self._writer.stop(grace), *(slot.stop(grace) for slot in slots))
        await self._monitor.close()

    def _connection_changed(self, ledgers: set[str]) -> None:
        connection, came_up = self.connection, self._watches is None
        if connection is None:
            if self._watches:
                self._watches.close()
                self._watches = None
            for slot in self.slots.values():
                slot.confirmed = False
            if problem := self._monitor.problem:
                log.warning("Cluster %s: %s", self.cluster.id, problem, extra={"cluster": self.cluster.id})
                self.wake(list(self.slots))
                self._writer.wake()
            return
        if came_up:
            self._watches = DriftWatches(connection.client, lambda: self.slots.values(), self.services)
        for ref, slot in self.slots.items():
            if ref.id in ledgers and slot.memory.about and not slot.loop.busy:
                slot.forget_cluster()
        known = (ref for ref in connection.ledgers.sets if ref in self.services.cache.sets)
        self.wake({*self.slots, *known})
        self._writer.wake(_INTERIM * self.services.slack)

    def settled_entry(self, ref: SetRef) -> Json | None:
        cache, slot = self.services.cache, self.slots.get(ref)
        assignment = cache.assignments.get(ref)
        if not (slot and slot.entry) or cache.sets[ref].suspended:
            return slot.entry if slot else None
        if not (assignment and slot.confirmed) or slot.entry.get("observed") != assignment.token:
            return None
        has = slot.entry.get("revision", "")
        return slot.entry if assignment.revision_for(self.cluster.id, has)[0] == has else None

    def dependants_leaving(self, ref: SetRef) -> list[SetRef]:
        cache, namespace = self.services.cache, self.cluster.namespace
        if dependencies.find_cycle(ref, cache.sets, namespace):
            return []
        others = (cache.sets[other] for other in self.slots if other in cache.sets)
        return [
            other.ref
            for other in others
            if ref in dependencies.needs(other, namespace)
            and not other.suspended
            and (other.deleted_at or not cache.matches(other, self.cluster))
        ]

    def reported(self, slot: SetOnCluster, *, ledger_changed: bool = False) -> None:
        if self._watches:
            self._watches.update()
        written, entry = self.services.cache.entry(self.cluster.key, slot.ref) or {}, slot.entry or {}
        if entry != written:
            # An interim state waits a little, since the final one often follows and makes it needless.
            reworded = all(written.get(key) == entry.get(key) for key in _MATERIAL)
            interim = _REWORDED if reworded else _INTERIM
            final = _INTERIM if reworded else 0
            self._writer.wake(
                (interim if entry.get("phase") == Phase.PROGRESSING else final) * self.services.slack
            )
        for other in self.slots.values():
            if other is slot or not other.entry:
                continue
            if (
                other.entry["reason"] == Reason.DEPENDENCY_NOT_READY
                and entry.get("reason") != Reason.DEPENDENCY_NOT_READY
            ):
                other.loop.wake()
            if ledger_changed:
                for retry in other.memory.retries.values():
                    if retry.reason == Reason.OWNERSHIP_CONFLICT:
                        retry.retry_at = 0
                        other.loop.wake()

    def release(self, slot: SetOnCluster) -> None:
        if self.slots.get(slot.ref) is slot:
            del self.slots[slot.ref]
            self.services.slots -= 1
            slot.entry = None
            self.reported(slot, ledger_changed=True)
            self._writer.wake()
            self.services.note_released(self.cluster.key, slot.ref)

    def _entries(self) -> dict[SetRef, Json]:
        cache, problem = self.services.cache, self._monitor.problem
        entries = {}
        for ref, slot in sorted(self.slots.items()):
            entry, addon_set, assignment = slot.entry, cache.sets.get(ref), cache.assignments.get(ref)
            if problem and addon_set and assignment:
                outcome = Outcome(Phase.FAILED, problem.reason, problem.message)
                blank = entry_for(addon_set, assignment, "", outcome, None)
                kept = {
                    key: entry[key]
                    for key in ("revision", "applied", "resources", "inputs")
                    if entry and key in entry
                }
                entry = slot.entry = blank | kept
            if entry:
                entries[ref] = entry
        return entries

    async def _write(self) -> None:
        if self.slots and self.connection is None and self._monitor.problem is None:
            return  # Nothing is known yet that the binding does not say already.
        entries = self._entries()
        if entries:
            await binding.write(self.services, self.cluster, entries, self._monitor.problem)
        elif not self.slots:
            await binding.delete(self.services, self.cluster.key)
            if not self.slots:
                self.services.note_released(self.cluster.key, None)
