"""One set's history in its Secret: read when it may have changed, and written by compare-and-swap."""

import logging

from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.rollout.history import History, from_secret, secret_name, to_secret
from reconciler.kube import blobs
from reconciler.kube.client import Client
from reconciler.kube.discovery import SECRETS
from reconciler.kube.informer import newer

log = logging.getLogger(__name__)


class HistoryStore:
    def __init__(self, client: Client, ref: SetRef, namespace: str) -> None:
        self.history: History | None = None
        """The newest that is known. It outlives the loss of its Secret, which is then written again."""
        self.stale = True
        """The Secret may have changed since it was read."""
        self._client = client
        self._ref = ref
        self._path = SECRETS.path(namespace, secret_name(ref))
        self._saved: History | None = None
        self._version = ""

    def changed(self, version: str | None) -> bool:
        """Take a watch's event, and say whether it is news."""
        news = version is None or not self._version or newer(version, self._version)
        self.stale |= news
        return news

    async def load(self) -> bool:
        """Catch up with the Secret. True if it has just been found to be gone or damaged."""
        if not self.stale and self.history is not None:
            return False
        self.stale = False
        try:
            secret = await self._client.get(self._path)
        except BaseException:
            self.stale = True
            raise
        version = secret["metadata"]["resourceVersion"] if secret else ""
        if self.history is not None and version == self._version:
            return False
        self._version, self._saved = version, None
        try:
            self._saved = from_secret(secret) if secret else None
        except blobs.Damaged as damage:
            log.warning("The history of %s is damaged (%s); rebuilding it.", self._ref, damage)
        except blobs.NewerFormat:
            self.history = None
            raise
        self.history = self._saved or self.history
        return self._saved is None

    def start_from(self, history: History) -> History:
        self.history = history
        return history

    def is_saved(self, history: History) -> bool:
        return history == self._saved

    async def save(self, history: History, owner: AddonSet) -> None:
        method, path = ("PUT", self._path) if self._version else ("POST", self._path.rpartition("/")[0])
        try:
            reply = await self._client.request(
                method, path, to_secret(history, owner, self._version), metadata=True
            )
        except BaseException:
            self.stale = True
            raise
        self.history, self._saved, self._version = history, history, reply["metadata"]["resourceVersion"]

    async def delete(self) -> None:
        await self._client.delete(self._path)
