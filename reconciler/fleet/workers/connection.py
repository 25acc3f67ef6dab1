"""The connection to one cluster: opened from its Secret, probed until it answers, then checked regularly."""

import asyncio
import math
import random
import time
from collections.abc import Callable

from reconciler.api.errors import Problem, Reason
from reconciler.fleet.clusters.model import Cluster, credentials_in
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.runtime.source_cache import Reader
from reconciler.kube.client import Client
from reconciler.kube.discovery import SERVICES, Discovery
from reconciler.kube.errors import ApiError, KubeError, Unreachable
from reconciler.sync.ledger.store import LedgerStore
from reconciler.sync.state.connection import Connection

_PROBE_DEADLINE = 10.0


class ConnectionMonitor:
    """Calls `changed` when it comes up or goes down, and with the ids of ledgers that changed under it."""

    def __init__(self, cluster: Cluster, services: Services, changed: Callable[[set[str]], None]) -> None:
        self.problem: Problem | None = None
        self.problem_since = 0.0
        self.loop = ReconcileLoop(f"Cluster {cluster.id}", self._check)
        self._cluster = cluster
        self._services = services
        self._changed = changed
        self._reader = Reader(services.sources, self._secret_changed)
        self._connection: Connection | None = None
        self._probe: asyncio.Timeout | None = None
        self._secret_version: str | None = None
        self._up = False
        self._down_since: float | None = None

    @property
    def connection(self) -> Connection | None:
        return self._connection if self._up else None

    def _secret_changed(self) -> None:
        """New credentials are used at once, even while a probe with the old ones hangs."""
        if self._probe and not self._probe.expired():
            self._probe.reschedule(0)
            self._probe = None
        self.loop.wake()

    async def close(self) -> None:
        await self.loop.stop()
        self._reader.close()
        await self._disconnect()

    async def _disconnect(self) -> None:
        connection, self._connection, was_up, self._up = self._connection, None, self._up, False
        if was_up:
            self._changed(set())
        if connection:
            await connection.client.close()

    async def _open(self) -> Connection | None:
        services = self._services
        # Its Secret is another one once a Cluster takes the name of one of Argo CD's.
        cluster = services.cache.clusters.get(self._cluster.key, self._cluster)
        secret = await self._reader("Secret", cluster.namespace, cluster.secret_name)
        if secret is None:
            return None
        if self._connection and secret["metadata"]["resourceVersion"] == self._secret_version:
            return self._connection
        try:
            credentials = credentials_in(secret, services.options.allow_exec)
            if self._connection is None or self._connection.client.credentials != credentials:
                await self._disconnect()
                client = Client(credentials, width=services.tuning.width, guard=services.shard.guard)
                self._connection = Connection(
                    client, Discovery(client), LedgerStore(client, cluster.id, services.cache.management_uid)
                )
        except Problem as problem:
            await self._disconnect()
            message = f"The kubeconfig in Secret {cluster.secret_name} cannot be used: {problem}."
            self._down(Problem(Reason.INVALID_KUBECONFIG, message))
            return None
        self._secret_version = secret["metadata"]["resourceVersion"]
        return self._connection

    def _down(self, problem: Problem) -> None:
        before, self.problem, self._up = self.problem, problem, False
        self.problem_since = self.problem_since if before else time.monotonic()
        if before is None or before.message != problem.message:
            self._changed(set())

    async def _look(self, connection: Connection) -> set[str]:
        async with asyncio.timeout(_PROBE_DEADLINE) as self._probe:
            if not self._up:
                # Until this Service exists, one of an addon could take the address that it must have.
                if not await connection.client.get(SERVICES.path("default", "kubernetes"), metadata=True):
                    raise Unreachable("its API server has no default/kubernetes Service yet")
                connection.discovery.forget()
            return await connection.ledgers.refresh()

    async def _check(self) -> float | None:
        await self._services.throttle.admit("links")
        if (connection := await self._open()) is None:
            return None
        services = self._services
        connection.client.resize(services.tuning.width)
        try:
            changed = await self._look(connection)
        except (KubeError, TimeoutError) as error:
            if self._probe is None:
                return None
            return self._failed(connection, error)
        finally:
            self._probe = None
        came_up, self._up, self.problem, self._down_since = not self._up, True, None, None
        if came_up or changed:
            self._changed(changed)
        return services.tuning.heartbeat * random.uniform(0.85, 1.15)

    def _failed(self, connection: Connection, error: Exception) -> float:
        now, first = time.monotonic(), self._down_since is None
        self._down_since = self._down_since or now
        if first and self._up:
            return 0.5  # One lost request is no outage, and a rollout would count an outage as a failure.
        server = connection.client.credentials.server
        cause = f"cannot reach {server}: no answer in time" if isinstance(error, TimeoutError) else str(error)
        if isinstance(error, ApiError):
            cause = f"{server} refuses to show the ledgers in kube-system: {error}"
        cause = cause if cause.startswith(server) else cause[0].upper() + cause[1:]
        self._down(Problem(Reason.UNREACHABLE, cause if cause.endswith((".", "?")) else f"{cause}."))
        # A cluster that is being built answers within minutes, and its CNI should follow within seconds.
        return min(max((now - self._down_since) / 300, 1.0), 15.0) * math.sqrt(self._services.tuning.slack)
