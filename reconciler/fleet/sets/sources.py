"""Reads one set's sources on the leader, and stores the revision that they amount to.

It has a loop of its own, apart from steering, so a registry that hangs cannot delay a rollback.
"""

import asyncio
import logging
from collections.abc import Callable

from reconciler.api.errors import Problem, Reason
from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.rollout.history import History
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.runtime.source_cache import Reader
from reconciler.kube.errors import ApiError, KubeError
from reconciler.sources.remote import Pin
from reconciler.sources.render import Renderer
from reconciler.sources.snapshot import Asking, Snapshot, asking_for, inputs_hash, refresh_interval, snapshot
from reconciler.sync.health import expressions

log = logging.getLogger(__name__)

_FETCH_RETRY = 5.0


class SourceReader:
    def __init__(
        self, ref: SetRef, services: Services, history: Callable[[], History | None], done: Callable[[], None]
    ) -> None:
        self.ref = ref
        self.loop = ReconcileLoop(f"Reading the sources of {ref}", self._read)
        self.taken: tuple[AddonSet, Snapshot] | None = None
        """The newest snapshot, and the set as it was then."""
        self._services = services
        self._history = history
        self._done = done
        self._store = services.store(ref)
        self._reader = Reader(services.sources, self.loop.wake)
        self._renderer: Renderer | None = None
        self._stored: Renderer | None = None
        self._storing = asyncio.Lock()
        self._fetch_failures = 0

    @property
    def unstored(self) -> bool:
        return self._renderer is not None and self._stored is None

    def mark_unstored(self) -> None:
        """Have the next reading store the newest revision again."""
        self._stored = None

    async def stop(self) -> None:
        await self.loop.stop()
        self._reader.close()

    async def sweep(self, history: History) -> None:
        """Delete the Secrets of revisions that are no longer kept. The newest may not be listed yet."""
        async with self._storing:
            unlisted = [self._renderer.revision.id] if self._renderer else []
            await self._store.keep_only([*(kept.id for kept in history.revisions), *unlisted])

    async def _snapshot(self, addon_set: AddonSet, pins: dict[str, Pin], asking: Asking) -> Snapshot:
        try:
            taken = await snapshot(
                addon_set, self._reader, self._services.fetcher, pins, self._renderer, asking
            )
        except KubeError:
            raise
        except Exception as error:  # Its text may hold anything, so only the log gets that.
            log.exception("Reading the sources of %s failed unexpectedly", self.ref)
            message = f"Reading the sources failed unexpectedly ({type(error).__name__}). See the log."
            return Snapshot(
                None,
                Problem(Reason.FETCH_FAILED, message),
                [],
                pins,
                await inputs_hash(addon_set, self._reader),
            )
        try:
            if exprs := addon_set.spec.health_check_exprs:
                await asyncio.to_thread(expressions.validate, exprs)
        except Problem as problem:
            return Snapshot(None, problem, taken.resources, taken.pins, taken.inputs)
        return taken

    async def _read(self) -> float | None:
        addon_set, history = self._services.cache.sets.get(self.ref), self._history()
        if (
            not (addon_set and history and self._services.shard.leading)
            or addon_set.suspended
            or addon_set.deleted_at
        ):
            return None
        if self._renderer is None and history.latest:
            try:
                self._renderer = self._stored = await self._store.open(history.latest)
            except Problem as lost:
                log.warning("%s: %s", self.ref, lost)
        handled, pins = history.handled, {key: Pin(*pin) for key, pin in history.pins.items()}
        if self.taken:  # What the last snapshot found may not have reached the history yet.
            handled, pins = handled | dict(self.taken[0].annotations), pins | self.taken[1].pins
        asking = asking_for(addon_set, handled)
        if asking == "hard":
            self._services.helm.forget()
        taken = await self._snapshot(addon_set, pins, asking)
        self._reader.settle()
        if taken.renderer and taken.renderer is not self._stored:
            try:
                async with self._storing:
                    await self._store.save(taken.renderer.revision, addon_set)
            except ApiError as error:
                if error.code >= 500 or error.code == 429:
                    raise
                problem = Problem(Reason.APPLY_FAILED, f"The revision cannot be stored in a Secret: {error}")
                taken = Snapshot(None, problem, taken.resources, taken.pins, taken.inputs)
        if taken.renderer:
            self._renderer = self._stored = taken.renderer
            self._store.share(taken.renderer)
        self.taken = (addon_set, taken)
        self._done()
        delays = [
            interval for resource in addon_set.spec.resources if (interval := refresh_interval(resource))
        ]
        failing = taken.problem and taken.problem.reason in (Reason.FETCH_FAILED, Reason.APPLY_FAILED)
        self._fetch_failures = self._fetch_failures + 1 if failing else 0
        delays += [_FETCH_RETRY * min(self._fetch_failures, 24)] if failing else []
        return min(delays, default=None)
