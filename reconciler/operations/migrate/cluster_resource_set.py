"""A ClusterResourceSet and its bindings as they are stored, and the set that it becomes."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import UserError
from reconciler.api.sets import ADDON_SET, SetRef
from reconciler.kube.client import Client
from reconciler.kube.discovery import Api, Discovery
from reconciler.kube.informer import Key

GROUP = "addons.cluster.x-k8s.io"
KIND = "ClusterResourceSet"
FINALIZER = GROUP
OUR_PAUSE = "addonset-migrate"
"""Cluster API reads only whether the annotation is there. Its value tells our pause from a person's."""
MIGRATED = f"{names.GROUP}/migrated-from"

# A GitOps tool would take an object with its marks for its own, and prune it for not being in Git.
_TRACKING = ("app.kubernetes.io/instance", "app.kubernetes.io/managed-by")
_TRACKERS = ("argoproj.io", "fluxcd.io", "helm.sh", "applyset.kubernetes.io", "k14s.io", "cattle.io")


@dataclass(frozen=True, slots=True)
class ClusterResourceSet:
    obj: Json
    api_version: str

    @property
    def ref(self) -> SetRef:
        """That of the set that it becomes."""
        return SetRef(ADDON_SET, self.obj["metadata"]["namespace"], self.obj["metadata"]["name"])

    @property
    def path(self) -> str:
        return Api(self.api_version, "clusterresourcesets", True).path(self.ref.namespace, self.ref.name)

    @property
    def bindings_api(self) -> Api:
        return Api(self.api_version, "clusterresourcesetbindings", True)

    @property
    def pause(self) -> str | None:
        value: str | None = dig(self.obj, "metadata", "annotations", names.PAUSED)
        return value

    @property
    def sources(self) -> list[tuple[str, str]]:
        listed = self.obj["spec"].get("resources") or ()
        return list(dict.fromkeys((resource["kind"], resource["name"]) for resource in listed))

    def is_owner(self, reference: Json) -> bool:
        named = (reference["kind"], reference["name"]) == (KIND, self.ref.name)
        return named and reference["apiVersion"].startswith(f"{GROUP}/")

    def converted(self) -> Json:
        labels = {
            key: value
            for key, value in (self.obj["metadata"].get("labels") or {}).items()
            if key not in _TRACKING and not key.partition("/")[0].endswith(_TRACKERS)
        }
        held = {} if self.pause in (None, OUR_PAUSE) else {names.PAUSED: self.pause}
        metadata = {"name": self.ref.name, "namespace": self.ref.namespace, "labels": labels}
        metadata["annotations"] = {MIGRATED: KIND, **held}
        return {
            "apiVersion": names.API_VERSION,
            "kind": ADDON_SET,
            "metadata": {key: value for key, value in metadata.items() if value},
            "spec": {
                "clusterSelector": self.obj["spec"]["clusterSelector"],
                "strategy": self.obj["spec"].get("strategy") or "ApplyOnce",
                "resources": [{"kind": kind, "name": name} for kind, name in self.sources],
            },
        }

    def became(self, existing: Json) -> bool:
        """Whether the set of this name is its successor, made by `migrate` or by hand."""
        ours, spec = self.converted()["spec"], existing["spec"]
        return dig(existing, "metadata", "annotations", MIGRATED) == KIND or all(
            spec.get(field) == ours[field] for field in ("clusterSelector", "resources")
        )

    async def applied(self, client: Client) -> dict[Key, dict[str, Json]]:
        """For each cluster, the binding's records of the sources that were applied, as "KIND NAME"."""
        found: dict[Key, dict[str, Json]] = {}
        for binding in await client.list(self.bindings_api.path(self.ref.namespace)):
            cluster = dig(binding, "spec", "clusterName") or binding["metadata"]["name"]
            for entry in dig(binding, "spec", "bindings") or ():
                records = {
                    f"{record['kind']} {record['name']}": record
                    for record in entry.get("resources") or ()
                    if record.get("applied") and (record["kind"], record["name"]) in self.sources
                }
                if records and entry["clusterResourceSetName"] == self.ref.name:
                    found[self.ref.namespace, cluster] = records
        return found


def old_hash(source: Json) -> str:
    """The hash that a ClusterResourceSetBinding would have for this ConfigMap or Secret."""
    values = (value for _, value in sorted((source.get("data") or {}).items()))
    decoded = (base64.b64decode(v) if source["kind"] == "Secret" else v.encode() for v in values)
    return f"sha256:{hashlib.sha256(b''.join(decoded)).hexdigest()}"


async def find_old_sets(client: Client, namespace: str, wanted: Sequence[str]) -> list[ClusterResourceSet]:
    discovery = Discovery(client)
    for api_version in (f"{GROUP}/v1beta2", f"{GROUP}/v1beta1"):
        if api := await discovery.find(api_version, KIND):
            found = [ClusterResourceSet(obj, api_version) for obj in await client.list(api.path(namespace))]
            return [old for old in found if not wanted or old.ref.name in wanted]
    raise UserError(f"This cluster serves no {KIND}s of v1beta1 or v1beta2. Check --context.")
