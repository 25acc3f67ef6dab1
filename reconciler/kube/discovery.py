"""Which kinds a cluster serves, and under which paths.

Each group version is asked for on its own and only when needed, so one whose backend is down holds up
nothing else. Clusters that serve the same kinds share one table.
"""

import asyncio
from collections.abc import Iterable, Mapping, Set
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from reconciler.kube.client import Client


class Api(NamedTuple):
    """One kind at one version."""

    api_version: str
    plural: str
    namespaced: bool

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced else ""
        return f"{_root(self.api_version)}{scope}/{self.plural}" + (
            f"/{quote(name, safe=':')}" if name else ""
        )


SECRETS = Api("v1", "secrets", True)
CONFIG_MAPS = Api("v1", "configmaps", True)
NAMESPACES = Api("v1", "namespaces", False)
SERVICES = Api("v1", "services", True)
PODS = Api("v1", "pods", True)
CLAIMS = Api("v1", "persistentvolumeclaims", True)
EVENTS = Api("v1", "events", True)
STORAGE_CLASSES = Api("storage.k8s.io/v1", "storageclasses", False)
LEASES = Api("coordination.k8s.io/v1", "leases", True)
CRDS = Api("apiextensions.k8s.io/v1", "customresourcedefinitions", False)


def _root(api_version: str) -> str:
    group, _, version = api_version.rpartition("/")
    return f"/apis/{quote(group, safe='')}/{quote(version, safe='')}" if group else f"/api/{quote(version)}"


@lru_cache(maxsize=1024)
def _table(api_version: str, rows: tuple[tuple[str, str, bool], ...]) -> Mapping[str, Api]:
    return {kind: Api(api_version, plural, namespaced) for kind, plural, namespaced in rows}


class Discovery:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._tables: dict[str, Mapping[str, Api]] = {}
        self._asking: dict[str, asyncio.Task[Mapping[str, Api]]] = {}

    def known(self, api_version: str, kind: str) -> Api | None:
        return self._tables.get(api_version, {}).get(kind)

    def forget(self, api_version: str | None = None) -> None:
        if api_version is None:
            self._tables.clear()
        else:
            self._tables.pop(api_version, None)

    async def learn(self, api_versions: Iterable[str]) -> None:
        """Ask for several group versions at once. A failure shows when a kind of theirs is looked for."""
        if unknown := [api_version for api_version in api_versions if api_version not in self._tables]:
            await asyncio.gather(
                *(self.find(api_version, "") for api_version in unknown), return_exceptions=True
            )

    async def find(self, api_version: str, kind: str) -> Api | None:
        """None if the kind is not served. An ApiError if its group cannot say."""
        if api := self.known(api_version, kind):
            return api
        if api_version not in self._asking:
            task = self._asking[api_version] = asyncio.create_task(self._ask(api_version))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return (await asyncio.shield(self._asking[api_version])).get(kind)

    async def find_any(self, group: str, kind: str) -> Api | None:
        """The kind at whichever version is served, the preferred one first."""
        if not group:
            return await self.find("v1", kind)
        for api_version, table in self._tables.items():
            if kind in table and api_version.startswith(f"{group}/"):
                return table[kind]
        for api_version in await self._versions(group):
            if api := await self.find(api_version, kind):
                return api
        return None

    async def plurals(self, group: str, wanted: Set[str]) -> set[str]:
        """The group's resources at any version. The server is asked only while one of `wanted` is unknown."""

        def known() -> set[str]:
            tables = (table for version, table in self._tables.items() if version.startswith(f"{group}/"))
            return {api.plural for table in tables for api in table.values()}

        for api_version in () if wanted <= known() else await self._versions(group):
            if not wanted <= known():
                await self.find(api_version, "")
        return known()

    async def plurals_now(self, group: str, wanted: Set[str]) -> set[str]:
        """As `plurals`, but whatever was known before, so that a CRD that has been deleted shows."""
        found: set[str] = set()
        for api_version in await self._versions(group):
            if not wanted <= found:
                listed = await self._client.get(_root(api_version), timeout=15) or {}
                found.update(resource["name"] for resource in listed.get("resources") or ())
        return found

    async def _versions(self, group: str) -> list[str]:
        listed = await self._client.get(f"/apis/{quote(group, safe='')}") or {}
        versions = (listed.get("preferredVersion"), *(listed.get("versions") or ()))
        return list(dict.fromkeys(version["groupVersion"] for version in versions if version))

    async def _ask(self, api_version: str) -> Mapping[str, Api]:
        try:
            listed = await self._client.get(_root(api_version), timeout=15) or {}
        finally:
            del self._asking[api_version]
        rows = sorted(
            (resource["kind"], resource["name"], resource["namespaced"])
            for resource in listed.get("resources") or ()
            if "/" not in resource["name"]
        )
        self._tables[api_version] = _table(api_version, tuple(rows))
        return self._tables[api_version]
