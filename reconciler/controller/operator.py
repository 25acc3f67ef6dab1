"""The controller's process: connects, joins the other replicas, and serves the fleet until it is stopped."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import count

from reconciler.api import names
from reconciler.api.encoding import digest
from reconciler.api.errors import UserError
from reconciler.api.sets import ADDON_SET, BINDING, GLOBAL_SET, SetRef, api_path
from reconciler.controller import endpoints, kopf_adapter
from reconciler.controller.identity import claim_identity
from reconciler.controller.leases import Leases
from reconciler.controller.metrics import Metrics
from reconciler.fleet.manager import Manager
from reconciler.fleet.runtime.services import Options
from reconciler.kube.client import Client
from reconciler.kube.credentials import Credentials
from reconciler.kube.discovery import Discovery
from reconciler.kube.errors import ApiError, KubeError, Unreachable

log = logging.getLogger(__name__)

_RELIST_EVERY = 30.0
_WIDTH = 32


def _kinds(options: Options) -> tuple[str, ...]:
    return (ADDON_SET,) if options.namespaces else (ADDON_SET, GLOBAL_SET)


async def _patiently(step: Callable[[], Awaitable[None]], *, answered: bool = True) -> None:
    """Outlast a server in trouble. One that has never `answered` is more likely a wrong kubeconfig."""
    for attempt in count():
        try:
            await step()
            return
        except (ApiError, Unreachable) as error:
            if not (error.code >= 500 or error.code == 429 if isinstance(error, ApiError) else answered):
                raise
            if not attempt:
                log.warning("Waiting for the management cluster: %s", error)
            answered = True
            await asyncio.sleep(0.5)


async def _require_crds(client: Client, options: Options) -> None:
    discovery = Discovery(client)
    for _ in range(20):  # CRDs applied a moment ago may not be served yet.
        missing = [
            kind for kind in (*_kinds(options), BINDING) if not await discovery.find(names.API_VERSION, kind)
        ]
        if not missing:
            return
        await asyncio.sleep(0.15)
    raise UserError(f"The cluster does not serve {missing[0]}. Run: kubectl apply --server-side -f crds/")


async def _list_sets(fleet: Manager) -> None:
    """kopf neither says when its first list is complete, nor reports a deletion that it missed in a gap."""
    client, options = fleet.services.client, fleet.services.options
    known = {ref: addon_set.uid for ref, addon_set in fleet.cache.sets.items()}
    for kind in _kinds(options):
        for namespace in options.namespaces or (None,):
            for item in await client.list(api_path(kind, namespace), metadata=bool(known)):
                metadata = item["metadata"]
                ref = SetRef(kind, metadata.get("namespace") or "", metadata["name"])
                known.pop(ref, None)
                stored = fleet.cache.stored.get(ref)
                if stored and stored.version == metadata["resourceVersion"]:
                    continue
                if obj := item if "spec" in item else await client.get(ref.path):
                    fleet.set_seen(obj)
    for ref, uid in known.items():
        fleet.set_gone(ref, uid)


async def _relist_sets(fleet: Manager) -> None:
    while True:
        await asyncio.sleep(_RELIST_EVERY)
        with suppress(KubeError):
            await _list_sets(fleet)


async def _serve(fleet: Manager, leases: Leases) -> None:
    list_sets = partial(_list_sets, fleet)
    await _patiently(fleet.start)
    await _patiently(list_sets)
    log.info("Serving %d sets and %d clusters.", len(fleet.cache.sets), len(fleet.cache.clusters))
    catch_up = partial(fleet.catch_up, list_sets)
    await asyncio.gather(leases.run(fleet.rebalance, catch_up), leases.warn_of_overlap(), _relist_sets(fleet))


async def run(credentials: Credentials, options: Options, listen: tuple[str, int] | None = None) -> None:
    """Until SIGTERM or Ctrl-C."""
    async with AsyncExitStack() as stack:
        stack.push_async_callback(kopf_adapter.end_leftovers)
        # The Leases have connections of their own, so that no queue of other requests can delay a renewal.
        lease_client = await stack.enter_async_context(Client(credentials))
        me = claim_identity(
            digest(credentials.server, options.controller_namespace, *sorted(options.namespaces))
        )
        leases = Leases(lease_client, options.controller_namespace, options.namespaces, me)
        client = await stack.enter_async_context(Client(credentials, width=_WIDTH, guard=leases.guard))
        try:
            await _patiently(partial(_require_crds, client, options), answered=False)
        except Unreachable as error:
            raise UserError(f"The management cluster does not answer: {error}") from None
        metrics = Metrics()
        fleet = Manager(client, options, leases, metrics.observe_pass)
        if listen:
            await stack.enter_async_context(
                endpoints.serving(listen, fleet, leases, metrics.registry_for(fleet))
            )
        stack.push_async_callback(leases.leave)
        stack.push_async_callback(fleet.stop)
        serving, stop = asyncio.create_task(_serve(fleet, leases)), asyncio.Event()
        serving.add_done_callback(lambda _: stop.set())
        try:
            await kopf_adapter.watch_sets(
                client, _kinds(options), options.namespaces, stop, seen=fleet.set_seen, gone=fleet.set_gone
            )
        finally:
            serving.cancel()
            with suppress(asyncio.CancelledError):
                await serving
