"""A set's revision as one cluster gets it, kept from pass to pass until one of its inputs changes."""

import time
from collections.abc import Callable

from reconciler.api.sets import SetRef
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.runtime.setup import Inputs
from reconciler.fleet.runtime.source_cache import Reader
from reconciler.sources.render import Renderer, Rendering
from reconciler.sources.values import ClusterValues
from reconciler.sync.execute.chart_cache import ChartCache


class RenderCache:
    """Calls `changed` when a ConfigMap or Secret that a variable reads has changed."""

    __slots__ = ("_last", "_reader", "_ref", "_services")

    def __init__(self, ref: SetRef, services: Services, changed: Callable[[], None]) -> None:
        self._ref = ref
        self._services = services
        self._reader = Reader(services.sources, changed)
        self._last: tuple[Renderer, object, tuple[Rendering, list[str]]] | None = None

    def forget(self) -> None:
        self._last = None

    def close(self) -> None:
        self._reader.close()

    async def inputs(self, cluster: Cluster, revision: str) -> Inputs:
        try:
            renderer = await self._services.store(self._ref).open(revision)
            return Inputs(renderer, await renderer.values_for(cluster, self._reader))
        finally:
            self._reader.settle()

    async def get(
        self, charts: ChartCache, renderer: Renderer, values: ClusterValues
    ) -> tuple[Rendering, list[str]]:
        """The rendering, and the names under which its charts are saved."""
        options, now = charts.options, time.monotonic()
        inputs = (values, options.refresh, options.user)
        due = any(
            now - charts.rendered_at.get(name, 0) >= every for name, every in options.chart_intervals.items()
        )
        if self._last and self._last[:2] == (renderer, inputs) and not due:
            return self._last[2]
        rendered = await charts.render(renderer, values)
        self._last = (renderer, inputs, rendered)
        return rendered
