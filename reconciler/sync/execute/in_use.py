"""The ConfigMaps and Secrets that running pods use. Without one, such a pod could not start again."""

from collections.abc import Collection, Iterator

from reconciler.api.encoding import Json, dig
from reconciler.kube.client import Client
from reconciler.kube.discovery import PODS
from reconciler.manifests.model import ObjectKey

_KINDS = (("", "ConfigMap"), ("", "Secret"))


def _references(spec: Json) -> Iterator[tuple[str, object]]:
    for volume in spec.get("volumes") or ():
        for source in (volume, *(dig(volume, "projected", "sources") or ())):
            yield "ConfigMap", dig(source, "configMap", "name")
            yield "Secret", dig(source, "secret", "secretName") or dig(source, "secret", "name")
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        for source in container.get("envFrom") or ():
            yield "ConfigMap", dig(source, "configMapRef", "name")
            yield "Secret", dig(source, "secretRef", "name")
        for variable in container.get("env") or ():
            yield "ConfigMap", dig(variable, "valueFrom", "configMapKeyRef", "name")
            yield "Secret", dig(variable, "valueFrom", "secretKeyRef", "name")
    for secret in spec.get("imagePullSecrets") or ():
        yield "Secret", secret.get("name")


def _workloads(pod: Json) -> Iterator[tuple[str, str]]:
    """The kind and name of the pod, and of what it belongs to."""
    metadata = pod["metadata"]
    yield "Pod", metadata["name"]
    for owner in metadata.get("ownerReferences") or ():
        yield owner["kind"], owner["name"]
        if owner["kind"] == "ReplicaSet":
            yield "Deployment", owner["name"].removesuffix(f"-{dig(metadata, 'labels', 'pod-template-hash')}")


async def users_of(client: Client, keys: Collection[ObjectKey]) -> dict[ObjectKey, str]:
    """For those of `keys` that are in use, one pod's name. Pods that go with `keys` do not count."""
    found = {}
    for namespace in {key.namespace for key in keys if key.group_kind in _KINDS}:
        going = {(key.kind, key.name) for key in keys if key.namespace == namespace}
        async for page in client.pages(PODS.path(namespace), {"fieldSelector": "status.phase=Running"}):
            for pod in page["items"]:
                if not pod["metadata"].get("deletionTimestamp") and going.isdisjoint(_workloads(pod)):
                    for kind, name in going.intersection(_references(pod["spec"])):
                        found[ObjectKey("", kind, namespace, name)] = pod["metadata"]["name"]
    return found
