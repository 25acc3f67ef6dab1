"""A set's revision as one cluster gets it, kept from pass to pass until one of its inputs changes."""

import time
from collections.abc import Callable

from reconciler.api.errors import Problem
from reconciler.api.sets import SetRef
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.runtime.source_cache import Reader
from reconciler.sources.render import Renderer, Rendering
from reconciler.sync.execute import chart_cache
from reconciler.sync.state.context import Context


class RenderCache:
    """Calls `changed` when a ConfigMap or Secret that a variable reads has changed."""

    __slots__ = ("_last", "_reader", "_ref", "_services", "inputs")

    def __init__(self, ref: SetRef, services: Services, changed: Callable[[], None]) -> None:
        self.inputs: str | None = None
        """The hash of the cluster's own values, as they were last read."""
        self._ref = ref
        self._services = services
        self._reader = Reader(services.sources, changed)
        self._last: tuple[Renderer, object, Rendering, list[str]] | None = None

    def forget(self) -> None:
        self._last = None

    def close(self) -> None:
        self._reader.close()

    async def of(self, ctx: Context, cluster: Cluster, revision: str) -> Rendering:
        try:
            renderer = await self._services.store(self._ref).open(revision)
            values = await renderer.values_for(cluster, self._reader)
        finally:
            self._reader.settle()
        self.inputs = values.hash
        inputs, now = (values, ctx.policy.hard_refresh, ctx.policy.refresh, ctx.client.user), time.monotonic()
        due = any(
            now - ctx.memory.rendered_at.get(chart, 0) >= every
            for chart, every in chart_cache.hard_intervals(ctx).items()
        )
        if self._last and self._last[:2] == (renderer, inputs) and not due:
            ctx.charts = self._last[3]
            return self._last[2]
        try:
            rendering = await chart_cache.render(ctx, self._services.helm, renderer, values)
        except Problem as problem:
            raise Problem(problem.reason, renderer.redactor(values).scrub(problem.message)) from None
        self._last = (renderer, inputs, rendering, ctx.charts)
        return rendering
