"""A set that was copied here, by `clusterctl move` or a restore, and whose Secrets may still be on the way.

Such a set has our finalizer and no status. Starting it a new history would resolve its tags again and roll
out a revision that was taken back, so it waits a little for the old one.
"""

import time
from contextlib import suppress

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.errors import Problem
from reconciler.api.sets import AddonSet
from reconciler.fleet.rollout import history as histories
from reconciler.kube import blobs
from reconciler.kube.client import Client
from reconciler.kube.discovery import SECRETS
from reconciler.sources.store import RevisionStore

_PATIENCE = 30.0


class RestoreWait:
    def __init__(self, client: Client, store: RevisionStore, namespace: str) -> None:
        self._client = client
        self._store = store
        self._namespace = namespace
        self._until: float | None = None

    async def pending(self, addon_set: AddonSet, status: Json) -> bool:
        """Whether to wait. Once it is False, it stays so."""
        if self._until is None:
            copied = names.FINALIZER in addon_set.finalizers and not status.get("conditions")
            self._until = time.monotonic() + _PATIENCE if copied else 0
        if self._until and (addon_set.deleted_at or time.monotonic() > self._until):
            self._until = 0
        if self._until and await self._complete(addon_set):
            await self._own_revisions(addon_set)
            self._until = 0
        return bool(self._until)

    async def _complete(self, addon_set: AddonSet) -> bool:
        secret = await self._client.get(SECRETS.path(self._namespace, histories.secret_name(addon_set.ref)))
        if secret is None:
            return False
        try:
            with suppress(blobs.Damaged, blobs.NewerFormat):  # Waiting mends neither.
                history = histories.from_secret(secret)
                for revision in {history.latest, history.target, history.good} - {""}:
                    await self._store.read(revision)
        except Problem:
            return False
        return True

    async def _own_revisions(self, addon_set: AddonSet) -> None:
        """A restore drops owner references, and the next move would leave such Secrets behind."""
        selector, owners = f"{names.REVISION_LABEL}={addon_set.ref.id}", [addon_set.owner_reference()]
        for item in await self._client.list(SECRETS.path(self._namespace), selector, metadata=True):
            path = SECRETS.path(self._namespace, item["metadata"]["name"])
            if item["metadata"].get("ownerReferences") != owners and (secret := await self._client.get(path)):
                secret["metadata"]["ownerReferences"] = owners
                await self._client.request("PUT", path, secret, metadata=True)
