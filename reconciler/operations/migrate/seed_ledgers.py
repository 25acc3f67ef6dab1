"""Carries what ApplyOnce has applied into each cluster's ledger, before the new set exists.

Without it, the new set would create what was added to a source since, and what was deleted on purpose.
"""

import asyncio
from collections.abc import Mapping, Sequence

from reconciler.api.base import timestamp
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import UserError
from reconciler.api.sets import AddonSet
from reconciler.fleet.clusters.model import Cluster, credentials_in
from reconciler.kube.client import Client
from reconciler.kube.discovery import NAMESPACES, Discovery
from reconciler.operations.migrate.cluster_resource_set import ClusterResourceSet, old_hash
from reconciler.operations.migrate.preflight import MigrateOptions
from reconciler.sources.local import content_hash, live_lookup
from reconciler.sources.remote import Fetcher
from reconciler.sources.render import Rendering
from reconciler.sources.snapshot import snapshot
from reconciler.sync.health.rules import has_health
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.ledger.store import LedgerStore
from reconciler.sync.plan.desired import resolve_scopes

_AT_ONCE = 32
_PROBE_DEADLINE = 10


async def _note_workloads(client: Client, ledger: Ledger, rendering: Rendering) -> None:
    """List what exists and has a health, so that Ready means something. None of it becomes ours."""
    discovery = Discovery(client)
    for key, desired in (await resolve_scopes(rendering, ledger.ref, (), discovery)).objects.items():
        api = discovery.known(desired.api_version, key.kind)
        counts = (
            desired.source in ledger.sources
            and has_health(key)
            and not (desired.directives.hook or desired.expires)
        )
        if api and counts and await client.get(api.path(key.namespace, key.name), metadata=True):
            ledger.mark_foreign(key, desired.api_version, desired.source)


async def carry_over(
    client: Client, old: ClusterResourceSet, clusters: Sequence[Cluster], options: MigrateOptions
) -> dict[str, str]:
    """Gives, by name, why a cluster got no ledger. The old set is paused by now, so its records are final."""
    lookup, addon_set, fetcher = live_lookup(client), AddonSet.of(old.converted()), Fetcher()
    applied, slots = await old.applied(client), asyncio.Semaphore(_AT_ONCE)
    try:
        renderer = (await snapshot(addon_set, lookup, fetcher, {}, None)).renderer
    finally:
        await fetcher.close()
    home = dig(await client.get(NAMESPACES.path(name="kube-system"), metadata=True), "metadata", "uid")
    sources = [await lookup(kind, old.ref.namespace, name) for kind, name in old.sources]
    # Where a source was edited after it was applied, the old hash stays, and says so.
    hashes = {old_hash(source): content_hash(source) for source in sources if source}
    failures = {}

    async def write(workload: Client, cluster: Cluster, records: Mapping[str, Json]) -> None:
        ledgers = LedgerStore(workload, cluster.id, home or "")
        async with asyncio.timeout(_PROBE_DEADLINE):
            await ledgers.refresh()
        handle = ledgers.open(old.ref)
        if handle.ledger.revision:  # A controller has been here.
            return
        for name, record in records.items():
            hash_ = record.get("hash") or "unknown"
            handle.ledger.record_source(
                name, hashes.get(hash_, hash_), record.get("lastAppliedTime") or timestamp()
            )
        handle.ledger.mark_installed(handle.ledger.sources)
        if renderer:
            rendering = await renderer.render(await renderer.values_for(cluster, lookup), {})
            await _note_workloads(workload, handle.ledger, rendering)
        await handle.save()

    async def one(cluster: Cluster) -> None:
        try:
            async with slots:
                if not (secret := await lookup("Secret", cluster.namespace, cluster.secret_name)):
                    raise UserError("it has no kubeconfig")
                async with Client(credentials_in(secret, options.exec)) as workload:
                    await write(workload, cluster, applied[cluster.key])
        except (UserError, TimeoutError) as error:
            failures[cluster.name] = str(error) or "no answer in time"

    await asyncio.gather(*(one(c) for c in clusters if c.key in applied))
    return failures
