"""One name for all that a chart's `.Capabilities` can see of a cluster."""

import asyncio

from reconciler.api.encoding import Json, dig, digest
from reconciler.kube.client import JSON, Client
from reconciler.kube.errors import ApiError, Unreachable
from reconciler.sources.helm.model import Served
from reconciler.sources.remote.model import as_maps, json_map

_AGGREGATED = ",".join(
    [
        *(
            f"{JSON};g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
            for version in ("v2", "v2beta1")
        ),
        JSON,
    ]
)
_DEADLINE = 15


async def capabilities(client: Client) -> str:
    """A hash of the cluster's version and served kinds. Raises KubeError if it is down."""
    served = await served_by(client)
    return digest(*(str(served.version.get(key)) for key in ("gitVersion", "major", "minor")), *served.apis)


async def served_by(client: Client) -> Served:
    """The cluster's version and served kinds, in two requests.

    The core group follows from the version. Aggregated discovery answers from the API server's own memory,
    so a group whose backend is down delays nothing.
    """
    version = await client.request("GET", "/version", timeout=_DEADLINE)
    groups = json_map(await client.send("GET", "/apis", accept=_AGGREGATED, timeout=_DEADLINE))
    served = _aggregated(groups) if "items" in groups else await _one_by_one(client, groups)
    return Served(version, tuple(sorted(set(served))))


def _aggregated(groups: Json) -> list[str]:
    served = []
    for group in as_maps(groups["items"]):
        for version in as_maps(group.get("versions")):
            if version.get("freshness") != "Stale":  # Helm leaves these out too.
                name = f"{dig(group, 'metadata', 'name')}/{version.get('version')}"
                kinds = (
                    dig(resource, "responseKind", "kind") for resource in as_maps(version.get("resources"))
                )
                served += [name, *(f"{name}/{kind}" for kind in kinds)]
    return served


async def _one_by_one(client: Client, groups: Json) -> list[str]:
    """Servers before 1.27 list the kinds of each group apart."""

    async def kinds(name: str) -> list[str]:
        try:
            listed = await client.get(f"/apis/{name}", timeout=5) or {}
        except (ApiError, Unreachable):
            listed = {}
        return [name, *(f"{name}/{resource.get('kind')}" for resource in as_maps(listed.get("resources")))]

    versions = [
        version for group in as_maps(groups.get("groups")) for version in as_maps(group.get("versions"))
    ]
    lists = await asyncio.gather(*(kinds(version["groupVersion"]) for version in versions))
    return [name for names in lists for name in names]
