"""Takes a deleted set off its clusters, unless the deletion is an accident."""

import time
from collections.abc import Callable

from reconciler.api.base import unix_time
from reconciler.api.sets import AddonSet, SetRef
from reconciler.api.status import RemovalStatus
from reconciler.fleet.rollout.history import History
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.sets import finalizer, steering
from reconciler.fleet.sets.accidents import accident
from reconciler.fleet.sets.history_store import HistoryStore
from reconciler.fleet.sets.writer import SetWriter
from reconciler.kube.informer import Key


class Deletion:
    def __init__(
        self,
        writer: SetWriter,
        services: Services,
        histories: HistoryStore,
        publish: Callable[[SetRef, History], None],
        serving: Callable[[SetRef], set[Key]],
    ) -> None:
        self.ref = writer.ref
        self._writer = writer
        self._services = services
        self._histories = histories
        self._publish = publish
        self._serving = serving
        self._started = time.time()
        self._accident: str | None = None
        self._remaining: tuple[int, float] | None = None
        """How many clusters are waited for, and since when."""

    async def _grant_uninstalls(
        self, addon_set: AddonSet, history: History
    ) -> tuple[History, RemovalStatus | None]:
        """No worker deletes anything until this has stored its turn, so a fault here leaves all in place."""
        services = self._services
        fleet, flag = steering.fleet_of(services.cache, addon_set), services.options.removal_limit
        step = steering.steer_removals(history, addon_set, fleet, flag, time.time())
        if fleet.unmatched and not self._histories.is_saved(step.history):
            await self._histories.save(step.history, addon_set)
        for refusal in step.refusals:
            services.events.emit(addon_set, "RequestRefused", refusal, warning=True)
        return step.history, step.removal

    def _patience(self, addon_set: AddonSet, remaining: finalizer.RemainingClusters, *, held: bool) -> float:
        """How much longer to wait. It starts over with each that is done, and after a hold."""
        now = time.time()
        if self._remaining is None or len(remaining.waited_for) < self._remaining[0] or held:
            began = max(unix_time(addon_set.deleted_at or ""), self._started)
            self._remaining = (len(remaining.waited_for), now if self._remaining or held else began)
        return (
            self._remaining[1]
            + finalizer.grace_period(addon_set, remaining, self._services.shard.alone)
            - now
        )

    async def step(self, addon_set: AddonSet, history: History) -> float | None:
        """Gives the time until the next step, or None once the set may go."""
        services, removal = self._services, None
        uninstalls = addon_set.spec.deletion_policy == "Delete" and not addon_set.moving
        if uninstalls and self._accident is None:
            self._accident = await accident(services.client, addon_set, services.namespace_of(self.ref))
        if uninstalls and self._accident:
            message = (
                f"Nothing is uninstalled, because {self._accident}. The set's objects stay on every cluster."
            )
            services.events.emit(addon_set, "LeftBehind", message, warning=True)
            return None
        if uninstalls and not addon_set.suspended:
            history, removal = await self._grant_uninstalls(addon_set, history)
        self._publish(self.ref, history)
        remaining = finalizer.remaining_clusters(addon_set, services.cache, self._serving(self.ref))
        if (left := self._patience(addon_set, remaining, held=removal is not None)) > 0:
            await self._writer.report(
                addon_set, finalizer.status(addon_set, remaining, removal, self._writer.status)
            )
            return min(left, 1.0)
        if remaining.all and uninstalls:
            message = await finalizer.left_behind(remaining, services.store(self.ref), history)
            services.events.emit(addon_set, "LeftBehind", message, warning=True)
        return None
