"""What counts as a cluster: a Cluster API object, a labelled kubeconfig Secret, or a Secret of Argo CD."""

import base64
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import orjson

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Problem, Reason
from reconciler.api.sets import BINDING, api_path
from reconciler.fleet.clusters import argocd
from reconciler.kube import kubeconfig
from reconciler.kube.client import Client
from reconciler.kube.credentials import Credentials
from reconciler.kube.discovery import SECRETS, Api
from reconciler.kube.errors import ApiError
from reconciler.kube.informer import Key, key_of

CLUSTER_APIS = [Api(f"cluster.x-k8s.io/{version}", "clusters", True) for version in ("v1beta2", "v1beta1")]

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True, slots=True)
class Cluster:
    namespace: str
    name: str
    labels: Mapping[str, str]
    paused: bool
    deleting: bool
    owner: tuple[str, str, str, str]
    """The apiVersion, kind, name and UID of the object that stands for it."""
    has_kubeconfig: bool = True
    source: bytes = field(default=b"{}", repr=False)
    from_argocd: bool = False

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def secret_name(self) -> str:
        return self.name if self.from_argocd else self.name + names.KUBECONFIG_SUFFIX

    @property
    def skipped(self) -> bool:
        return self.paused or not self.has_kubeconfig

    def document(self) -> Json:
        """What `fromCluster` reads."""
        document: Json = orjson.loads(self.source)
        return document


def _cluster(obj: Json, name: str, api_version: str, kind: str, rest: Json) -> Cluster:
    metadata = obj["metadata"]
    # A Secret's last-applied annotation holds its data, which no variable may read.
    annotations = {k: v for k, v in (metadata.get("annotations") or {}).items() if k != _LAST_APPLIED}
    labels, namespace, uid = (
        metadata.get("labels") or {},
        metadata.get("namespace", ""),
        metadata.get("uid", ""),
    )
    shown = {"name": name, "namespace": namespace, "uid": uid, "labels": labels, "annotations": annotations}
    return Cluster(
        namespace,
        name,
        labels,
        paused=bool(dig(rest, "spec", "paused")) or names.PAUSED in annotations,
        deleting=bool(metadata.get("deletionTimestamp")),
        owner=(api_version, kind, metadata["name"], uid),
        source=orjson.dumps(rest | {"metadata": shown}),
    )


def from_cluster_api(obj: Json) -> Cluster:
    return _cluster(obj, obj["metadata"]["name"], obj["apiVersion"], "Cluster", obj)


def kubeconfig_owner(secret: Key) -> Key | None:
    """The cluster that a Secret of this name would be the kubeconfig of."""
    name = secret[1].removesuffix(names.KUBECONFIG_SUFFIX)
    return (secret[0], name) if name not in ("", secret[1]) else None


def from_secret(obj: Json) -> Cluster | None:
    key = kubeconfig_owner(key_of(obj))
    if key is None or dig(obj, "metadata", "labels", names.CLUSTER_LABEL) != "true":
        return None
    return _cluster(obj, key[1], "v1", "Secret", {})


def from_argocd(obj: Json) -> Cluster | None:
    """It is named after the Secret: the name inside is free text, and a watch of metadata does not see it."""
    if not argocd.is_cluster(obj) or from_secret(obj):
        return None
    return replace(_cluster(obj, obj["metadata"]["name"], "v1", "Secret", {}), from_argocd=True)


def merged(
    cluster_api: Cluster | None, secret: Cluster | None, has_kubeconfig: bool, argo: Cluster | None = None
) -> Cluster | None:
    """Of those that share a name, the first wins. One that is being deleted is gone."""
    cluster = cluster_api or secret or argo
    if cluster is None or cluster.deleting:
        return None
    return replace(cluster, has_kubeconfig=has_kubeconfig or cluster.from_argocd)


def credentials_in(secret: Json, allow_exec: Collection[str]) -> Credentials:
    data = secret.get("data") or {}
    if not (encoded := data.get("value") or data.get("kubeconfig")):
        if argocd.is_cluster(secret):
            return kubeconfig.from_secret(argocd.kubeconfig_in(secret), allow_exec)
        raise Problem(Reason.INVALID_KUBECONFIG, "it has no key named value or kubeconfig")
    return kubeconfig.from_secret(base64.b64decode(encoded), allow_exec)


async def _any_served(client: Client, namespace: str, clusters: Collection[Cluster]) -> bool:
    """A command cannot see the controller's flags, but a binding shows what they are."""
    uids = {cluster.owner[3] for cluster in clusters}
    bindings = await client.list(api_path(BINDING, namespace), metadata=True)
    return any(o["uid"] in uids for item in bindings for o in item["metadata"].get("ownerReferences") or ())


async def list_clusters(client: Client, namespace: str = "", argocd_clusters: bool = False) -> list[Cluster]:
    """The clusters as they are now, for commands. The controller follows them by watches instead."""
    secrets = await client.list(SECRETS.path(namespace), metadata=True)
    kubeconfigs = {kubeconfig_owner(key_of(secret)) for secret in secrets}
    labelled = {cluster.key: cluster for cluster in map(from_secret, secrets) if cluster}
    argo = {cluster.key: cluster for cluster in map(from_argocd, secrets) if cluster}
    if argo and not (argocd_clusters or await _any_served(client, namespace, argo.values())):
        argo = {}
    objects: dict[Key, Cluster] = {}
    for api in CLUSTER_APIS:
        try:
            objects = {key_of(obj): from_cluster_api(obj) for obj in await client.list(api.path(namespace))}
            break
        except ApiError as error:
            if error.code != 404:
                raise
    found = (
        merged(objects.get(key), labelled.get(key), key in kubeconfigs, argo.get(key))
        for key in sorted(objects | labelled | argo)
    )
    return [cluster for cluster in found if cluster]
