"""How a pass reaches its cluster, and where each kind is served there."""

import asyncio
import time
from dataclasses import dataclass

from reconciler.api.errors import Reason
from reconciler.kube.client import Client
from reconciler.kube.discovery import Api, Discovery
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.sync.ledger.store import LedgerStore
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.errors import ObjectError, RetryPolicy


@dataclass(frozen=True, slots=True)
class Access:
    """One cluster, as one set may use it."""

    client: Client
    """Acts as the set's serviceAccount."""
    admin: Client
    """The connection's own. It keeps the ledger and reads metadata."""
    discovery: Discovery

    async def served(self, desired: Desired) -> Api | None:
        try:
            return await self.discovery.find(desired.api_version, desired.key.kind)
        except ApiError as error:
            message = f"{desired.key}: the API {desired.api_version} is not available (HTTP {error.code})."
            raise ObjectError(Reason.APPLY_FAILED, message, RetryPolicy.SOON) from None

    async def api_of(self, desired: Desired, patience: float = 0) -> Api:
        """Where the object's kind is served, waiting up to `patience` seconds for its CRD."""
        key, deadline, pause = desired.key, time.monotonic() + patience, 0.02
        while not (api := await self.served(desired)):
            if time.monotonic() >= deadline:
                raise ObjectError(
                    Reason.APPLY_FAILED,
                    f"{key}: the cluster does not serve {key.kind} at {desired.api_version}."
                    " Add its CRD to this set or to one in dependsOn, or correct the apiVersion.",
                    RetryPolicy.SOON,
                )
            await asyncio.sleep(pause := min(pause * 1.5, 0.3))
        if api.namespaced != bool(key.namespace):
            raise ObjectError(Reason.PROGRESSING, f"{key}: its kind has just been found.", RetryPolicy.WAIT)
        return api

    async def locate(self, key: ObjectKey, api_version: str = "") -> Api | None:
        """Where an object that we hold no manifest of is served, at any version. None if its kind is gone."""
        api = await self.discovery.find(api_version, key.kind) if api_version else None
        return api or await self.discovery.find_any(key.group, key.kind)


@dataclass(frozen=True, slots=True)
class Connection:
    """One cluster, shared by all its sets."""

    client: Client
    discovery: Discovery
    ledgers: LedgerStore

    def access(self, user: str | None) -> Access:
        return Access(self.client.impersonating(user) if user else self.client, self.client, self.discovery)
