"""Sets up one pass of a set over a cluster, for the controller and for `plan`."""

import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.handover import OtherSets, Sets
from reconciler.sources.render import Renderer, Rendering
from reconciler.sources.values import ClusterValues
from reconciler.sync.execute import release_record
from reconciler.sync.execute.chart_cache import ChartCache
from reconciler.sync.execute.prepare import prepare
from reconciler.sync.ledger.store import LedgerHandle
from reconciler.sync.plan.options import Options
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.connection import Connection
from reconciler.sync.state.context import Context

Render = Callable[[ChartCache, Renderer, ClusterValues], Awaitable[tuple[Rendering, list[str]]]]


class Inputs(NamedTuple):
    renderer: Renderer
    values: ClusterValues


async def set_up_pass(
    sets: Sets,
    cluster: Cluster,
    connection: Connection,
    handle: LedgerHandle,
    options: Options,
    memory: Memory,
    inputs: Inputs | None,
    *,
    save: bool,
    render: Render = ChartCache.render,
) -> Context:
    """Without `inputs` nothing is rendered, and without `save` no rendering is stored on the cluster."""
    access, ledger = connection.access(options.user), handle.ledger
    peers = OtherSets(sets, cluster, connection, options.ref)
    if inputs is None:
        return await prepare(access, options, handle, peers, memory, None)
    renderer, values = inputs
    inherited = await release_record.inherit(access, options, ledger, renderer.revision, time.time())
    charts = ChartCache(sets.helm, access, options, ledger, memory.rendered_at, save, inherited)
    rendering, saved = await render(charts, renderer, values)
    release_record.skip_finished_hooks(ledger, rendering, inherited)
    return await prepare(access, options, handle, peers, memory, rendering, saved, renderer.variables(values))
