"""Looks after one set. On the leader it steers the rollout, stores the history and writes status.

On any other replica it only passes the stored history on to the workers.
"""

import logging
import time
from collections.abc import Callable

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.rollout import transitions
from reconciler.fleet.rollout.history import History, generation_of
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.sets import steering
from reconciler.fleet.sets.deletion import Deletion
from reconciler.fleet.sets.history_store import HistoryStore
from reconciler.fleet.sets.lost_history import first_history
from reconciler.fleet.sets.restore import RestoreWait
from reconciler.fleet.sets.revisions import RevisionKeeper
from reconciler.fleet.sets.sources import SourceReader
from reconciler.fleet.sets.writer import SetWriter
from reconciler.fleet.status import conditions, reports, set_status
from reconciler.kube import blobs
from reconciler.kube.errors import ApiError, KubeError
from reconciler.kube.informer import Key
from reconciler.sources.snapshot import Snapshot

log = logging.getLogger(__name__)

_SETTLING = 5.0
_WARNINGS = 10


class SetReconciler:
    def __init__(
        self,
        ref: SetRef,
        services: Services,
        publish: Callable[[SetRef, History], None],
        serving: Callable[[SetRef], set[Key]],
    ) -> None:
        self.ref = ref
        self._services = services
        self._publish = publish
        self._writer = SetWriter(ref, services)
        self._store = services.store(ref)
        self._histories = HistoryStore(services.client, ref, services.namespace_of(ref))
        self._restore = RestoreWait(services.client, self._store, services.namespace_of(ref))
        self._loop = ReconcileLoop(f"Reconciling {ref}", self._reconcile_or_report)
        self._sources = SourceReader(ref, services, lambda: self._histories.history, self._loop.wake)
        self._revisions = RevisionKeeper(str(ref), self._store, self._served_set)
        self._deletion = Deletion(self._writer, services, self._histories, publish, serving)
        self._sweep_due = False
        self._started = time.time()

    @property
    def behind(self) -> bool:
        """Whether the workers may lack the stored history. The leader's never do, since it writes that."""
        return not self._services.shard.leading and (self._histories.stale or self._loop.busy)

    @property
    def busy_for(self) -> float:
        return self._loop.busy_for

    def set_changed(self) -> None:
        self._sources.loop.wake()
        self._loop.wake()

    def fleet_changed(self) -> None:
        if self._services.shard.leading:
            self._loop.wake(self._services.tuning.summing_up)

    def history_changed(self, version: str | None) -> None:
        if self._histories.changed(version):
            self._loop.wake()

    def secret_deleted(self, name: str) -> None:
        self._revisions.secret_deleted(name)

    def _served_set(self) -> AddonSet | None:
        addon_set = self._services.cache.sets.get(self.ref)
        idle = addon_set is None or addon_set.deleted_at or addon_set.suspended or addon_set.moving
        return addon_set if self._services.shard.leading and not idle else None

    async def stop(self, grace: float = 0) -> None:
        self._loop.close()
        await self._sources.stop()
        await self._revisions.loop.stop()
        await self._loop.stop(grace)

    async def _load(self, addon_set: AddonSet) -> History:
        if await self._histories.load():  # The revision's Secret may have gone with the history's.
            self._sources.mark_unstored()
        if self._histories.history:
            return self._histories.history
        return self._histories.start_from(await first_history(addon_set, self._writer.status, self._store))

    async def _reconcile_or_report(self) -> float | None:
        try:
            return await self.reconcile()
        except KubeError:
            raise
        except Exception as error:  # Its text may hold anything, so only the log gets that.
            if self._services.shard.leading and (addon_set := self._services.cache.sets.get(self.ref)):
                message = (
                    f"The controller failed unexpectedly ({type(error).__name__}). Its log has the details."
                )
                await self._writer.report_fault(addon_set, Reason.APPLY_FAILED, message)
            raise

    async def reconcile(self) -> float | None:
        services = self._services
        addon_set = services.cache.sets.get(self.ref)
        if addon_set is None:
            return None
        if services.shard.leading and await self._restore.pending(addon_set, self._writer.status):
            return 0.5
        try:
            first = self._histories.history is None
            history = await self._load(addon_set)
        except blobs.NewerFormat as newer_format:
            if services.shard.leading:
                await self._writer.report_fault(addon_set, Reason.SOURCE_NOT_FOUND, str(newer_format))
            return None
        if not services.shard.leading:
            self._publish(self.ref, history)
            return None
        if addon_set.deleted_at:
            return await self._finalise(addon_set, history)
        if first or self._sources.unstored:
            self._sources.loop.wake()
        unread = history.generation != generation_of(addon_set) or time.time() - self._started < _SETTLING
        if self._sources.taken is None and unread and not addon_set.suspended:
            return 1.0  # The sources may have changed while no controller ran: read them first.
        return await self._decide(addon_set, history)

    async def _step(self, addon_set: AddonSet, before: History, fleet: steering.Fleet) -> steering.Step:
        """Move the history on, and store it."""
        services, taken = self._services, self._sources.taken
        history = (
            transitions.record_revision(before, *taken, reports.failing(fleet.matched)) if taken else before
        )
        trusted_from = max(self._started, services.shard.changed_at) + _SETTLING
        clock = steering.Clock(time.time(), trusted_from, services.shard.heard_at)
        step = steering.steer(history, addon_set, fleet, services.options.removal_limit, clock)
        history = step.history
        if len(history.revisions) > transitions.KEPT_REVISIONS:
            history = transitions.trimmed(
                history, {e.get("revision") for _, e in services.cache.entries_of(self.ref)}
            )
        if not self._histories.is_saved(history):
            self._sweep_due |= any(not history.kept(kept.id) for kept in before.revisions)
            await self._save(history, addon_set)
        self._revisions.follow(history, taken[1].renderer.revision if taken and taken[1].renderer else None)
        return step._replace(history=history)

    async def _decide(self, addon_set: AddonSet, before: History) -> float | None:
        services, taken = self._services, self._sources.taken
        fleet = steering.fleet_of(services.cache, addon_set)
        step = steering.Step(before) if addon_set.suspended else await self._step(addon_set, before, fleet)
        history = step.history
        # After the history, since a set with a finalizer and none is taken for one that is being restored.
        if names.FINALIZER not in addon_set.finalizers:
            await self._writer.patch_metadata({"finalizers": [*addon_set.finalizers, names.FINALIZER]})
        self._publish(self.ref, history)
        if history.void_approval and not addon_set.suspended:
            await self._writer.patch_metadata({"annotations": {names.ROLLOUT_APPROVE: None}})
        for refusal in step.refusals:
            services.events.emit(addon_set, "RequestRefused", refusal, warning=True)
        if history.latest != before.latest and (kept := history.kept(history.latest)):
            services.events.emit(addon_set, "NewRevision", f"Cut revision {kept.id} (number {kept.number}).")
            for warning in taken[1].renderer.warnings[:_WARNINGS] if taken and taken[1].renderer else ():
                services.events.emit(addon_set, "ManifestWarning", warning, warning=True)
        if history.generation == generation_of(addon_set) or addon_set.suspended:
            status = set_status.summarise(
                addon_set, history, fleet.matched, step.rollout, self._writer.status, step.removal
            )
            await self._writer.report(
                addon_set, self._full_status(status, None if addon_set.suspended else taken)
            )
        if self._sweep_due:
            await self._sources.sweep(history)
            self._sweep_due = False
        return step.again

    def _full_status(self, status: Json, read: tuple[AddonSet, Snapshot] | None) -> Json:
        """`read` is what the status was decided on. A newer snapshot may have come since."""
        if read is None:
            return {key: value for key, value in self._writer.status.items() if key != "removal"} | status
        taken = read[1]
        status |= {
            "resources": [resource.wire() for resource in taken.resources],
            "observedInputs": taken.inputs,
        }
        if warnings := (*read[0].warnings, *(taken.renderer.warnings if taken.renderer else ())):
            status["warnings"] = [conditions.clipped(text) for text in warnings[:_WARNINGS]]
        return status

    async def _save(self, history: History, addon_set: AddonSet) -> None:
        try:
            await self._histories.save(history, addon_set)
        except ApiError as error:
            if error.code == 403:
                await self._writer.report_fault(
                    addon_set, Reason.APPLY_FAILED, f"The history cannot be stored in a Secret: {error}"
                )
            raise

    async def _finalise(self, addon_set: AddonSet, history: History) -> float | None:
        if names.FINALIZER not in addon_set.finalizers:
            self._publish(self.ref, history)
            return None
        if (again := await self._deletion.step(addon_set, history)) is not None:
            return again
        if not addon_set.moving:  # clusterctl may still be copying them.
            await self._sources.stop()
            await self._revisions.loop.stop()
            await self._store.keep_only(())
            await self._histories.delete()
        await self._writer.patch_metadata(
            {"finalizers": [name for name in addon_set.finalizers if name != names.FINALIZER]}
        )
        self._loop.close()
        return None
