"""The ConfigMaps and Secrets that something uses, each fetched once and kept until it changes.

Only metadata is watched, so those that no set or cluster names cost no memory for their content.
"""

import asyncio
from collections.abc import Callable

from reconciler.api.encoding import Json
from reconciler.kube.client import Client
from reconciler.sources.local import live_lookup

_Key = tuple[str, str, str]


class SourceCache:
    def __init__(self, client: Client) -> None:
        self._fetch = live_lookup(client)
        self._cache: dict[_Key, asyncio.Task[Json | None]] = {}
        self._readers: dict[_Key, set[Reader]] = {}

    def changed(self, kind: str, namespace: str, name: str) -> None:
        key = (kind, namespace, name)
        self._cache.pop(key, None)
        for reader in list(self._readers.get(key, ())):
            reader.wake()

    async def _load(self, key: _Key) -> Json | None:
        obj = await self._fetch(*key)
        if obj:
            obj["metadata"].pop("managedFields", None)
            (obj["metadata"].get("annotations") or {}).pop(
                "kubectl.kubernetes.io/last-applied-configuration", None
            )
        return obj

    async def get(self, key: _Key, reader: "Reader") -> Json | None:
        self._readers.setdefault(key, set()).add(reader)
        task = self._cache.get(key)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = self._cache[key] = asyncio.create_task(self._load(key))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task.result() if task.done() else await asyncio.shield(task)

    def release(self, key: _Key, reader: "Reader") -> None:
        readers = self._readers.get(key, set())
        readers.discard(reader)
        if not readers:
            self._readers.pop(key, None)
            self._cache.pop(key, None)


class Reader:
    """A Lookup that calls `wake` when something that it has read changes."""

    __slots__ = ("_held", "_objects", "_read", "wake")

    def __init__(self, objects: SourceCache, wake: Callable[[], None]) -> None:
        self.wake = wake
        self._objects = objects
        self._held: frozenset[_Key] = frozenset()
        self._read: frozenset[_Key] = frozenset()

    async def __call__(self, kind: str, namespace: str, name: str) -> Json | None:
        key = (kind, namespace, name)
        self._read |= {key}
        return await self._objects.get(key, self)

    def settle(self) -> None:
        """Let go of whatever has not been read since the last call."""
        for key in self._held - self._read:
            self._objects.release(key, self)
        self._held, self._read = self._read, frozenset()

    def close(self) -> None:
        self.settle()
        self.settle()
