"""The fleet as commands and the dashboard read it: straight from the API, with the caller's own rights."""

from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.errors import Reason, UserError
from reconciler.api.sets import ADDON_SET, BINDING, GLOBAL_SET, AddonSet, SetRef, api_path
from reconciler.fleet.clusters.model import Cluster, list_clusters
from reconciler.fleet.rollout.history import History, from_secret
from reconciler.fleet.runtime.cache import Binding, Cache, StoredSet
from reconciler.fleet.status import conditions
from reconciler.kube import blobs
from reconciler.kube.client import MERGE_PATCH, Client
from reconciler.kube.discovery import NAMESPACES, SECRETS, Discovery
from reconciler.kube.errors import ApiError
from reconciler.kube.informer import key_of
from reconciler.sources.store import RevisionStore

_PREFIXES = {"addonset": ADDON_SET, "aset": ADDON_SET, "globaladdonset": GLOBAL_SET, "gaset": GLOBAL_SET}
_NOT_INSTALLED = "This cluster does not serve AddonSets. Check --context, or run: addonset install"


def candidates(namespace: str, name: str) -> list[SetRef]:
    """What a name on the command line may mean: NAME, addonset/NAME or globaladdonset/NAME."""
    prefix, _, bare = name.rpartition("/")
    kind = _PREFIXES.get(prefix.lower().partition(".")[0].removesuffix("s"))
    if (
        (prefix and kind is None)
        or not bare.replace("-", "").replace(".", "").isalnum()
        or not bare.isascii()
    ):
        raise UserError(f"{name!r} is not the name of a set. Give NAME, or globaladdonset/NAME.")
    refs = [SetRef(ADDON_SET, namespace, bare), SetRef(GLOBAL_SET, "", bare)]
    return [ref for ref in refs if kind in (None, ref.kind)]


async def find_set(client: Client, namespace: str, name: str) -> Json | None:
    refs = candidates(namespace, name)
    for ref in refs:
        try:
            if obj := await client.get(ref.path):
                return obj
        except ApiError as error:
            if error.code != 403 or ref is refs[0]:
                raise
    return None


async def require_set(client: Client, namespace: str, name: str) -> Json:
    if obj := await find_set(client, namespace, name):
        return obj
    if not await Discovery(client).find(names.API_VERSION, ADDON_SET):
        raise UserError(_NOT_INSTALLED)
    raise UserError(f"There is no set {name} in namespace {namespace}. See: addonset status -A")


async def annotate(client: Client, ref: SetRef, annotations: Mapping[str, str | None]) -> None:
    await client.request(
        "PATCH", ref.path, {"metadata": {"annotations": annotations}}, content_type=MERGE_PATCH
    )


@dataclass(frozen=True, slots=True)
class Stored:
    history: History
    revisions: RevisionStore


async def load_history(client: Client, ref: SetRef) -> Stored | None:
    """None until the controller has seen the set. That of a GlobalAddonSet is found by its label."""
    for secret in await client.list(SECRETS.path(ref.namespace), f"{names.HISTORY_LABEL}={ref.id}"):
        owners = secret["metadata"].get("ownerReferences") or ()
        if any((owner["kind"], owner["name"]) == (ref.kind, ref.name) for owner in owners) or ref.namespace:
            try:
                return Stored(
                    from_secret(secret), RevisionStore(client, ref, secret["metadata"]["namespace"])
                )
            except blobs.Damaged as damage:
                raise UserError(
                    f"The history of {ref} is damaged ({damage}). The controller rebuilds it."
                ) from None
    return None


async def _list(client: Client, path: str, *, optional: bool = False, metadata: bool = False) -> list[Json]:
    try:
        return await client.list(path, metadata=metadata)
    except ApiError as error:
        if optional and error.code in (403, 404):
            return []
        raise UserError(_NOT_INSTALLED) if error.code == 404 else error from None


async def load_cache(
    client: Client, namespace: str, only: Json | None = None, *, exact: bool = False, argocd: bool = False
) -> Cache:
    """The sets, clusters and bindings of one namespace, or of all; or those that concern one set.

    Unless `exact`, a caller who may not list Secrets sees the clusters that have a binding, without labels.
    """
    cache = Cache()
    if only:
        objects, namespace = [only], only["metadata"].get("namespace") or ""
    else:
        objects = await _list(client, api_path(ADDON_SET, namespace))
        objects += await _list(client, api_path(GLOBAL_SET), optional=True)
    for obj in objects:
        ref = SetRef.of(obj)
        cache.sets[ref] = AddonSet.of(obj)
        cache.stored[ref] = StoredSet(obj["metadata"].get("resourceVersion", ""), obj.get("status") or {})
    cache.bindings = {
        key_of(obj): Binding.of(obj) for obj in await _list(client, api_path(BINDING, namespace))
    }
    await load_clusters(client, namespace, cache, exact=exact, argocd=argocd)
    return cache


async def load_clusters(
    client: Client, namespace: str, cache: Cache, *, exact: bool = False, argocd: bool = False
) -> None:
    """Bring the cache's clusters, and the namespaces that its sets select by, up to date."""
    if any(ref.kind == GLOBAL_SET for ref in cache.sets):
        for item in await _list(client, NAMESPACES.path(), optional=not exact, metadata=True):
            cache.namespaces[item["metadata"]["name"]] = item["metadata"].get("labels") or {}
    try:
        cache.clusters = {c.key: c for c in await list_clusters(client, namespace, argocd)}
    except ApiError as error:
        if exact or error.code != 403:
            raise
        cache.clusters = {
            key: Cluster(*key, {}, False, False, ("", "", "", "")) for key in sorted(cache.bindings)
        }


def cell(cache: Cache, cluster: Cluster, ref: SetRef) -> Json | None:
    """A set's state on a cluster, with what no binding can say. None where the set has no business there."""
    entry = cache.entry(cluster.key, ref)
    if entry is None and not cache.matches(cache.sets[ref], cluster):
        return None
    if cluster.skipped:
        reason = "Paused" if cluster.paused else "NoKubeconfig"
        return {**(entry or {})} | {"name": ref.name, "phase": "Skipped", "reason": reason, "message": ""}
    if entry is None:
        return {"name": ref.name, "phase": "Waiting", "reason": "Progressing", "message": "Not reported yet."}
    revision = cache.stored[ref].status.get("revision")
    return {**entry} | (
        {"behind": True} if revision and entry.get("revision") not in (None, revision) else {}
    )


def not_applied(status: Json) -> str:
    """Why some clusters will never get the newest sources, if that is so."""
    condition = conditions.find(status.get("conditions"), "UpToDate")
    return str(condition["message"]) if condition.get("reason") == Reason.CHANGE_NOT_APPLIED else ""
