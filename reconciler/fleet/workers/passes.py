"""Sets up each pass of one set over one cluster, from what the earlier ones have left."""

from collections.abc import Callable
from dataclasses import replace

from reconciler.api.errors import Reason
from reconciler.api.sets import SetRef
from reconciler.fleet.rollout.choice import options_for, refresh_for
from reconciler.fleet.rollout.gate import Standing
from reconciler.fleet.runtime.setup import Inputs, set_up_pass
from reconciler.fleet.workers.render_cache import RenderCache
from reconciler.fleet.workers.reporter import Reporter
from reconciler.fleet.workers.request import Host, Request
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.ledger.store import LedgerHandle
from reconciler.sync.plan.options import Options
from reconciler.sync.state.between_passes import Memory, ProgressDeadline
from reconciler.sync.state.context import Context


class Passes:
    __slots__ = ("_host", "_reporter", "current", "memory", "renderings")

    def __init__(self, ref: SetRef, host: Host, reporter: Reporter, wake: Callable[[], None]) -> None:
        unhealthy = reporter.entry.get("reason") == Reason.UNHEALTHY
        self.memory = Memory(deadline=ProgressDeadline(expired=True) if unhealthy else None)
        self.renderings = RenderCache(ref, host.services, wake)
        self.current: Context | None = None
        """Set while a pass is under way."""
        self._host = host
        self._reporter = reporter

    def forget(self) -> None:
        self.memory = Memory(unrecorded=self.memory.unrecorded)
        self.renderings.forget()

    def scrub(self, text: str) -> str:
        return self.current.redactor.scrub(text) if self.current else text

    def options(
        self, request: Request, ledger: Ledger, standing: Standing, revision: str
    ) -> tuple[Options, bool]:
        """Also says whether a hard refresh waits for the cluster's turn."""
        addon_set, assignment, services = request.addon_set, request.assignment, self._host.services
        refresh, waits = refresh_for(assignment, standing, ledger, hard_charts=addon_set.spec.has_hard_charts)
        options = options_for(
            addon_set, assignment, standing, revision, refresh, services.cache.management_uid
        )
        return replace(options, census_interval=services.tuning.census_interval), waits

    async def inputs(self, revision: str) -> Inputs:
        inputs = await self.renderings.inputs(self._host.cluster, revision)
        self._reporter.inputs = inputs.values.hash
        return inputs

    async def set_up(
        self, request: Request, handle: LedgerHandle, options: Options, revision: str, *, save: bool = True
    ) -> Context:
        """Without a revision, nothing is rendered."""
        sets, cluster, inputs = (
            self._host.services.sets,
            self._host.cluster,
            await self.inputs(revision) if revision else None,
        )
        self.current = await set_up_pass(
            sets,
            cluster,
            request.connection,
            handle,
            options,
            self.memory,
            inputs,
            save=save,
            render=self.renderings.get,
        )
        return self.current
