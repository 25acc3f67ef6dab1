"""Lists a collection, then follows it, and reports every change: a deletion missed in a gap too.

The informer keeps only versions. Its owner keeps what it needs of each object, so content that nobody uses
costs no memory.
"""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import aclosing

from reconciler.api.encoding import Json
from reconciler.kube.client import Client
from reconciler.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

Key = tuple[str, str]
"""Namespace (empty if there is none) and name."""

_ABSENT_POLL = 2.0


def key_of(obj: Json) -> Key:
    return obj["metadata"].get("namespace") or "", obj["metadata"]["name"]


def newer(version: str, than: str) -> bool:
    """Whether one resourceVersion of an object came after another."""
    return int(version) > int(than) if version.isdecimal() and than.isdecimal() else version != than


class Informer:
    """Calls `changed(key, object)`, with None for an object that is gone.

    Of several `paths`, the first that is served is followed. While none is, the collection counts as empty.
    `pace` is awaited before each list.
    """

    def __init__(
        self,
        client: Client,
        paths: str | Sequence[str],
        changed: Callable[[Key, Json | None], None],
        *,
        selector: str = "",
        metadata: bool = False,
        watch_seconds: int = 40,
        longest_backoff: float = 3,
        listed: Callable[[Collection[Key]], None] = lambda present: None,
        pace: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.synced = asyncio.Event()
        self.error: KubeError | None = None
        self.crashes = 0
        """How many times in a row it has failed in a way that no server explains."""
        self._client = client
        self._paths = [paths] if isinstance(paths, str) else list(paths)
        self._changed = changed
        self._listed = listed
        self._pace = pace
        self._params = {"labelSelector": selector} if selector else {}
        self._metadata = metadata
        self._watch_seconds = watch_seconds
        self._longest_backoff = longest_backoff
        self._versions: dict[Key, str] = {}

    async def run(self) -> None:
        backoff = 0.1
        while True:
            try:
                if self._pace:
                    await self._pace()
                path, version = await self._list()
                self.error, self.crashes = None, 0
                self.synced.set()
                if not path:
                    await asyncio.sleep(_ABSENT_POLL)
                while path:
                    version = await self._follow(path, version)
                    backoff = 0.1
            except KubeError as error:
                if not (isinstance(error, ApiError) and error.code in (404, 410)):
                    if self.error is None:
                        log.warning("Cannot watch %s: %s", self._paths[0], error)
                    self.error = error
            except Exception:
                log.exception("The watch of %s failed unexpectedly, and starts again", self._paths[0])
                self.crashes += 1
            else:
                continue
            await asyncio.sleep(backoff * random.uniform(1, 1.5))
            backoff = min(backoff * 2, self._longest_backoff)

    async def _list(self) -> tuple[str, str]:
        seen: set[Key] = set()
        served = version = ""
        for path in self._paths:
            try:
                async for page in self._client.pages(path, self._params, metadata=self._metadata):
                    version = page["metadata"].get("resourceVersion", "")
                    for item in page.get("items") or ():
                        seen.add(key_of(item))
                        self._note(item)
            except ApiError as error:
                if error.code != 404:
                    raise
            else:
                served = path
                break
        for key in self._versions.keys() - seen:
            self._forget(key)
        self._listed(seen)
        return served, version

    async def _follow(self, path: str, version: str) -> str:
        seconds = int(self._watch_seconds * random.uniform(1, 1.5))
        params = self._params | {"resourceVersion": version}
        async with aclosing(
            self._client.watch(path, params, metadata=self._metadata, seconds=seconds)
        ) as events:
            async for event in events:
                obj = event.pop("object")
                version = obj["metadata"]["resourceVersion"]
                if event["type"] == "DELETED":
                    self._forget(key_of(obj))
                elif event["type"] != "BOOKMARK":
                    self._note(obj)
                del obj
        await asyncio.sleep(0.05)  # A server that ends every watch at once must not make this loop spin.
        return version

    def _note(self, obj: Json) -> None:
        key, version = key_of(obj), obj["metadata"].get("resourceVersion", "")
        if self._versions.get(key) != version:
            self._changed(key, obj)
            self._versions[key] = version  # Only now, so that the next list brings it again after a failure.

    def _forget(self, key: Key) -> None:
        self._changed(key, None)
        self._versions.pop(key, None)
