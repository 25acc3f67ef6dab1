"""Tells whether two registered clusters are one.

An equal kube-system UID is no proof, since clusters cloned from one image share it, and their ledgers too. So
a Secret is written through one name and looked for through the other.
"""

import asyncio
import secrets

from reconciler.api import names
from reconciler.api.errors import UserError
from reconciler.fleet.clusters.model import Cluster, credentials_in
from reconciler.fleet.runtime.services import Services
from reconciler.kube.client import Client
from reconciler.kube.credentials import Credentials
from reconciler.kube.discovery import NAMESPACES, SECRETS
from reconciler.sync.state.connection import Connection

_DEADLINE = 10.0


async def _sees_our_writes(theirs: Client, ours: Connection) -> bool:
    namespace = await theirs.get(NAMESPACES.path(name=names.LEDGER_NAMESPACE), metadata=True)
    if not namespace or namespace["metadata"]["uid"] != ours.ledgers.cluster_uid:
        return False
    name = f"addonset-probe-{secrets.token_hex(8)}"
    probe, path = {"metadata": {"name": name}}, SECRETS.path(names.LEDGER_NAMESPACE, name)
    await ours.client.request("POST", SECRETS.path(names.LEDGER_NAMESPACE), probe, metadata=True)
    try:
        return await theirs.get(path, metadata=True) is not None
    finally:
        await ours.client.delete(path)


class DuplicateCheck:
    """One cluster's answers. Each holds for as long as both kubeconfigs stay the same."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._known: dict[str, tuple[Credentials, Credentials, bool]] = {}
        self._asking = asyncio.Lock()

    async def same_cluster(self, ours: Connection, other: Cluster) -> bool | None:
        """None if the other one cannot be reached."""
        services = self._services
        secret = await services.sets.lookup("Secret", other.namespace, other.secret_name)
        try:
            async with self._asking, asyncio.timeout(_DEADLINE):
                pair = (ours.client.credentials, credentials_in(secret or {}, services.options.allow_exec))
                if other.id not in self._known or self._known[other.id][:2] != pair:
                    async with Client(pair[1]) as theirs:
                        self._known[other.id] = (*pair, await _sees_our_writes(theirs, ours))
                return self._known[other.id][2]
        except (UserError, TimeoutError):
            return None
