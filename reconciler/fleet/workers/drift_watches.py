"""One metadata watch for each kind whose drift matters on a cluster, shared by all its sets."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.workers.reconciler import SetOnCluster
from reconciler.fleet.workers.serving import Watched
from reconciler.kube.client import Client
from reconciler.kube.informer import Informer, Key
from reconciler.manifests.model import ObjectKey
from reconciler.sync.plan.desired import manager_for
from reconciler.sync.state.between_passes import Seen


class DriftWatches:
    def __init__(
        self, client: Client, sets: Callable[[], Collection[SetOnCluster]], services: Services
    ) -> None:
        self._client = client
        self._sets = sets
        self._services = services
        self._tasks: dict[Watched, asyncio.Task[None]] = {}

    def update(self) -> None:
        wanted = {watched for served in self._sets() for watched in served.watched}
        for watched in self._tasks.keys() - wanted:
            self._tasks.pop(watched).cancel()
        for watched in wanted - self._tasks.keys():
            self._tasks[watched] = asyncio.create_task(self._follow(watched))

    def close(self) -> None:
        while self._tasks:
            self._tasks.popitem()[1].cancel()

    async def _follow(self, watched: Watched) -> None:
        api, kind = watched
        informer = Informer(
            self._client,
            api.path(),
            partial(self._changed, kind),
            selector=names.OWNER_LABEL,
            metadata=True,
            watch_seconds=int(60 * self._services.tuning.slack),
            longest_backoff=15,
            listed=partial(self._listed, kind),
            pace=partial(self._services.throttle.admit, "watches", urgent=False),
        )
        await informer.run()

    def _listed(self, kind: tuple[str, str], present: Collection[Key]) -> None:
        """An object deleted before the watch began gives no event."""
        for served in self._sets():
            for key in served.memory.drift.expected:
                if key.group_kind == kind and key[2:] not in present:
                    self._changed(kind, (key.namespace, key.name), None)

    def _changed(self, kind: tuple[str, str], place: Key, obj: Json | None) -> None:
        key = ObjectKey(*kind, *place)
        metadata = obj["metadata"] if obj and not obj["metadata"].get("deletionTimestamp") else None
        for served in self._sets():
            state = served.memory.drift
            if key in state.expected or served.passing:
                seen = Seen.of(metadata, manager_for(key, served.ref)) if metadata else None
                if state.observe(key, seen, passing=served.passing):
                    served.loop.wake(0.02)
