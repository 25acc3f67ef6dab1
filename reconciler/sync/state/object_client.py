"""The writes that one object can get. Each says what it expects to find, so none overwrites by surprise."""

from dataclasses import dataclass, field

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.kube.client import APPLY, MERGE_PATCH, Client
from reconciler.kube.discovery import Api
from reconciler.sync.plan.desired import Desired, serialise, with_preconditions

# No object has this version, and the server ignores it when it creates one: an apply that can only create.
ONLY_IF_ABSENT = {"resourceVersion": "1"}


def as_found(live: Json) -> dict[str, str]:
    return {key: live["metadata"][key] for key in ("uid", "resourceVersion")}


@dataclass(frozen=True, slots=True)
class ObjectClient:
    client: Client
    api: Api
    desired: Desired
    warnings: list[str] = field(default_factory=list)
    """Gets the server's warnings about each apply."""

    @property
    def path(self) -> str:
        return self.api.path(self.desired.key.namespace, self.desired.key.name)

    async def get(self, *, metadata: bool = False) -> Json | None:
        return await self.client.get(self.path, metadata=metadata)

    async def apply(self, body: Json | None, preconditions: dict[str, str], *, dry_run: bool = False) -> Json:
        """Send `body`, or else the manifest. A dry run gives the whole result, a write its metadata."""
        data = with_preconditions(self.desired.payload() if body is None else serialise(body), preconditions)
        params = {"fieldManager": self.desired.manager, "force": "true"} | (
            {"dryRun": "All"} if dry_run else {}
        )
        return await self.client.warning_to(self.warnings.append).request(
            "PATCH", self.path, data, params=params, content_type=APPLY, metadata=not dry_run
        )

    async def patch(self, live: Json, patch: Json) -> Json:
        return await merge_patch(self.client, self.path, live, patch)

    async def try_whole(self, method: str, body: Json) -> Json:
        """A dry run of creating (POST) or replacing (PUT) the object."""
        path = self.path if method == "PUT" else self.api.path(self.desired.key.namespace)
        params = {"fieldManager": names.FIELD_MANAGER, "dryRun": "All", "fieldValidation": "Strict"}
        return await self.client.request(method, path, body, params=params)


async def merge_patch(client: Client, path: str, live: Json, patch: Json, *, dry_run: bool = False) -> Json:
    body = patch | {"metadata": patch.get("metadata", {}) | as_found(live)}
    params = {"fieldManager": names.FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {})
    return await client.request("PATCH", path, body, params=params, content_type=MERGE_PATCH)
