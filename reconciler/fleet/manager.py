"""Ties the fleet together: a reconciler for each set, and a worker for each cluster of this replica."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Problem
from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.history import History, generation_of, secret_name
from reconciler.fleet.runtime.cache import Binding, StoredSet
from reconciler.fleet.runtime.informers import Informers
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.runtime.services import Options, Services, Shard
from reconciler.fleet.sets.reconciler import SetReconciler
from reconciler.fleet.workers import binding as bindings
from reconciler.fleet.workers.worker import Worker
from reconciler.kube.client import Client
from reconciler.kube.discovery import NAMESPACES
from reconciler.kube.errors import ApiError
from reconciler.kube.informer import Key, newer

log = logging.getLogger(__name__)

_GRACE = 2.0
_CRASHES = 5
_LONGEST_STEP = 900.0
"""Far longer than its few requests can take, with all their retries."""


class Manager:
    def __init__(
        self, client: Client, options: Options, shard: Shard, observe_pass: Callable[[str, float], None]
    ) -> None:
        self.services = Services(client, options, shard, self)
        self._observe_pass = observe_pass
        self.cache = self.services.cache
        self.workers: dict[Key, Worker] = {}
        self.running = False
        self._informers = Informers(self.services, self)
        self._reconcilers: dict[SetRef, SetReconciler] = {}
        self._histories: dict[Key, SetRef] = {}
        self._departed: dict[SetRef, str] = {}
        self._stopping: dict[Key, asyncio.Task[None]] = {}
        self._strays: set[Key] = set()
        self._sweeper = ReconcileLoop("Removing bindings", self._sweep)
        self._tasks: set[asyncio.Task[None]] = set()
        self._followers: list[asyncio.Task[None]] = []
        self._emitter: asyncio.Task[None] | None = None
        self._led = False

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def start(self) -> None:
        """Fill the cache. Nothing is served until `rebalance`."""
        try:
            home = await self.services.client.get(NAMESPACES.path(name="kube-system"), metadata=True)
            self.services.cache.management_uid = dig(home, "metadata", "uid") or ""
        except ApiError as error:
            if error.code != 403:
                raise
        self._emitter = asyncio.create_task(self.services.events.run())
        self._follow()
        await self._informers.synced()

    def _follow(self) -> None:
        for follower in self._followers:
            follower.cancel()
        for informer in self._informers.informers:
            informer.synced.clear()
        self._followers = [asyncio.create_task(informer.run()) for informer in self._informers.informers]

    async def catch_up(self, list_sets: Callable[[], Awaitable[None]]) -> None:
        """Learn all that has happened until now. A watch may lag or hang, so everything is listed again."""
        self._follow()
        await list_sets()
        await self._informers.synced()
        for reconciler in self._reconcilers.values():
            if reconciler.behind:
                reconciler.history_changed(None)
        while any(reconciler.behind for reconciler in self._reconcilers.values()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def rebalance(self) -> None:
        """Follow a change in what this replica owns. Returns once all that it has lost has stopped."""
        self.running, leading = True, self.services.shard.leading
        if leading != self._led:
            self._led = leading
            old, self._reconcilers = self._reconcilers, {}
            await asyncio.gather(*(reconciler.stop(_GRACE) for reconciler in old.values()))
        for ref in self.cache.sets.keys() - self._reconcilers.keys():
            self._reconcile(ref)
        for key in {*self.cache.clusters, *self.cache.bindings, *self.workers}:
            if (key in self.workers) != self.services.shard.owns("/".join(key)):
                self._sync_worker(key)
        if self._stopping:
            await asyncio.wait(self._stopping.values())

    def stuck(self) -> str:
        """Why only a restart can help, if that is so. An outage of a server is no such reason."""
        if any(task.done() for task in self._followers) and self.running:
            return "a watch of the management cluster has ended"
        if any(informer.crashes >= _CRASHES for informer in self._informers.informers):
            return "a watch of the management cluster keeps failing"
        busy = (ref for ref, reconciler in self._reconcilers.items() if reconciler.busy_for > _LONGEST_STEP)
        return next((f"reconciling {ref} has not ended in {_LONGEST_STEP:g}s" for ref in busy), "")

    async def stop(self) -> None:
        self.running = False
        parts: list[SetReconciler | Worker] = [*self._reconcilers.values(), *self.workers.values()]
        await asyncio.gather(self._sweeper.stop(), *(part.stop(_GRACE) for part in parts), *self._tasks)
        for task in filter(None, [self._emitter, *self._followers]):
            task.cancel()
        await self.services.fetcher.close()
        await self.services.prometheus.close()

    # Sets

    def set_seen(self, obj: Json) -> None:
        ref, metadata = SetRef.of(obj), obj["metadata"]
        stored, before = self.cache.stored.get(ref), self.cache.sets.get(ref)
        if (stored and not newer(metadata["resourceVersion"], stored.version)) or self._departed.get(
            ref
        ) == metadata["uid"]:
            return
        if before and before.uid != metadata["uid"]:
            self.set_gone(ref, before.uid)
            before = None
        if metadata.get("deletionTimestamp") and not metadata.get("finalizers"):
            self.set_gone(ref, metadata["uid"])
            return
        self.cache.stored[ref] = StoredSet(metadata["resourceVersion"], obj.get("status") or {})
        try:
            addon_set = AddonSet.of(obj)
        except Problem as problem:
            log.error("%s Is the CRD of this release installed?", problem)
            return
        if addon_set == before:
            if stored and stored.status != self.cache.stored[ref].status and ref in self._reconcilers:
                self._reconcilers[ref].fleet_changed()
            return
        self.cache.sets[ref] = addon_set
        self._histories[self.services.namespace_of(ref), secret_name(ref)] = ref
        if self.running:
            self._reconcile(ref)
            # A new generation reaches the workers with the history that answers it, unless the leader's
            # answer has got here first. None does in a deletion.
            answer = self.cache.assignments.get(ref)
            if (
                before is None
                or (
                    before.generation != addon_set.generation
                    and answer
                    and answer.history.generation == generation_of(addon_set)
                )
                or addon_set.deleted_at
                or before.deleted_at
                or before.suspended != addon_set.suspended
            ):
                self._wake_set(ref)

    def set_gone(self, ref: SetRef, uid: str) -> None:
        before = self.cache.sets.get(ref)
        if before and before.uid != uid:
            return
        # The reply to a write of ours, or a list, can bring the set again after its deletion was seen.
        self._departed[ref] = uid
        asyncio.get_running_loop().call_later(60, self._departed.pop, ref, None)
        for index in (
            self.cache.sets,
            self.cache.stored,
            self.cache.assignments,
            self.services.stores,
        ):
            index.pop(ref, None)
        self._histories.pop((self.services.namespace_of(ref), secret_name(ref)), None)
        self.services.events.forget(ref)
        if reconciler := self._reconcilers.pop(ref, None):
            self._spawn(reconciler.stop(_GRACE))
        self._wake_set(ref)

    def _reconcile(self, ref: SetRef) -> None:
        if ref not in self._reconcilers:
            self._reconcilers[ref] = SetReconciler(ref, self.services, self._publish, self._serving)
        self._reconcilers[ref].set_changed()

    def _serving(self, ref: SetRef) -> set[Key]:
        return {key for key, worker in self.workers.items() if ref in worker.sets}

    def _publish(self, ref: SetRef, history: History) -> None:
        before = self.cache.assignments.get(ref)
        if ref not in self.cache.sets or (before and before.history is history):
            return
        now = self.cache.assignments[ref] = Assignment(history)
        if before is None or before.common != now.common:
            self._wake_set(ref)
            return
        for name in before.differs_for(now):
            namespace, _, cluster = name.partition("/")
            if worker := self.workers.get((namespace, cluster)):
                worker.wake([ref])

    def _wake_set(self, ref: SetRef) -> None:
        addon_set = self.cache.sets.get(ref)
        for key, cluster in self.cache.clusters.items() if self.running else ():
            worker = self.workers.get(key)
            wanted = addon_set and not addon_set.deleted_at and self.cache.matches(addon_set, cluster)
            if worker:
                if wanted or ref in worker.sets:
                    worker.wake([ref])
                worker.wake_waiting()
            elif wanted:
                self._sync_worker(key)

    def secret_changed(self, key: Key, version: str | None) -> None:
        if (ref := self._histories.get(key)) and ref in self._reconcilers:
            self._reconcilers[ref].history_changed(version)
        elif version is None and key[1].startswith("addonset-revision-"):
            for reconciler in self._reconcilers.values():
                reconciler.secret_deleted(key[1])

    def _tell_reconcilers(self, namespace: str) -> None:
        for ref, reconciler in self._reconcilers.items():
            if ref.namespace in ("", namespace):
                reconciler.fleet_changed()

    # Clusters

    def _sync_worker(self, key: Key) -> None:
        """Give the cluster a worker, or take it away, and have a binding without a cluster removed."""
        if not self.running or key in self._stopping:
            return
        cluster, binding, worker = (
            self.cache.clusters.get(key),
            self.cache.bindings.get(key),
            self.workers.get(key),
        )
        owned = self.services.shard.owns("/".join(key))
        if cluster is None or cluster.skipped or not owned:
            if worker:
                self._stop_worker(key)
            elif owned and binding and not (cluster and cluster.has_kubeconfig):
                self._strays.add(key)
                self._sweeper.wake()
            return
        live = (ref for ref in self.cache.sets_for(cluster) if not self.cache.sets[ref].deleted_at)
        refs = {*live, *(binding.entries if binding else ()), *(worker.sets if worker else ())}
        if refs or binding:
            worker = self.workers[key] = worker or Worker(cluster, self.services)
            worker.cluster = cluster
            worker.wake(sorted(refs))
            worker.binding_changed()

    def _stop_worker(self, key: Key) -> None:
        worker = self.workers.pop(key)

        async def stop() -> None:
            await worker.stop(_GRACE if key in self.cache.clusters else 0)
            del self._stopping[key]
            self._sync_worker(key)

        self._stopping[key] = self._spawn(stop())

    async def _sweep(self) -> None:
        for key in list(self._strays):
            cluster = self.cache.clusters.get(key)
            if not (cluster and cluster.has_kubeconfig) and self.services.shard.owns("/".join(key)):
                await bindings.delete(self.services, key)
            self._strays.discard(key)

    def cluster_changed(self, key: Key, before: Cluster | None) -> None:
        now, worker = self.cache.clusters.get(key), self.workers.get(key)
        if (
            now
            and before
            and (now.labels, now.skipped, now.owner) == (before.labels, before.skipped, before.owner)
        ):
            if worker:  # Cluster API writes status often, which matters only to a variable that reads it.
                worker.cluster = now
                sets = self.cache.sets
                worker.wake(
                    [
                        ref
                        for ref in worker.sets
                        if ref in sets and any(v.from_cluster for v in sets[ref].spec.variables or ())
                    ]
                )
            if now.has_kubeconfig == before.has_kubeconfig:
                return
        self._sync_worker(key)
        self._tell_reconcilers(key[0])

    def namespace_changed(self, name: str) -> None:
        if any(not ref.namespace for ref in self.cache.sets):
            for key in [key for key in self.cache.clusters if key[0] == name]:
                self._sync_worker(key)
            self._tell_reconcilers(name)

    def worker_idle(self, key: Key) -> None:
        if key in self.workers and not self.workers[key].sets:
            self._stop_worker(key)

    def set_released(self, key: Key, ref: SetRef) -> None:
        if ref in self._reconcilers:
            self._reconcilers[ref].fleet_changed()

    def pass_ended(self, phase: str, seconds: float) -> None:
        self._observe_pass(phase, seconds)

    # Bindings

    def binding_written(self, key: Key, binding: Binding | None) -> bool:
        """Whether this is news."""
        before = self.cache.bindings.get(key)
        if binding is None and before is None:
            return False
        if binding is None:
            del self.cache.bindings[key]
        elif before and not newer(binding.version, before.version):
            return False
        else:
            self.cache.bindings[key] = binding
        old, new = before.entries if before else {}, binding.entries if binding else {}
        for ref in old.keys() | new.keys():
            if ref in self._reconcilers and old.get(ref) != new.get(ref):
                self._reconcilers[ref].fleet_changed()
        return True

    def binding_seen(self, key: Key, binding: Binding | None) -> None:
        if not self.binding_written(key, binding):
            return
        if worker := self.workers.get(key):
            worker.binding_changed()
        else:
            self._sync_worker(key)
