"""Objects from files, in place of those of the management cluster, for `plan -f` and `render --set`."""

from collections.abc import Iterable

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.errors import UserError
from reconciler.api.sets import SetRef
from reconciler.fleet.clusters import model
from reconciler.fleet.clusters.model import Cluster
from reconciler.manifests.model import ObjectKey
from reconciler.sources.local import Lookup


class FileLookup:
    """A Lookup that answers from the files first. An object that names no namespace is in every one."""

    def __init__(self, objects: Iterable[Json], fallback: Lookup | None = None) -> None:
        self.objects = list(objects)
        self._fallback = fallback
        self._asked: set[int] = set()
        self._answers: dict[tuple[str, str, str], Json | None] = {}

    async def __call__(self, kind: str, namespace: str, name: str) -> Json | None:
        for index, obj in enumerate(self.objects):
            metadata = obj["metadata"]
            if (obj["kind"], metadata["name"], metadata.get("namespace", namespace)) == (
                kind,
                name,
                namespace,
            ):
                self._asked.add(index)
                self._answers.pop((kind, namespace, name), None)
                return obj
        key = (kind, namespace, name)
        if key not in self._answers:
            self._answers[key] = await self._fallback(*key) if self._fallback else None
        return self._answers[key]

    @property
    def sets(self) -> list[Json]:
        return [
            obj
            for obj in self.objects
            if obj["apiVersion"] == names.API_VERSION and obj["kind"].endswith("Set")
        ]

    def clusters(self, namespace: str) -> list[Cluster]:
        return [found for obj in self.objects if (found := as_cluster(obj, namespace))]

    def take_set(self, ref: SetRef) -> Json | None:
        """The set of this name: that of the same namespace, if the files hold several."""
        named = [obj for obj in self.sets if (obj["kind"], obj["metadata"]["name"]) == (ref.kind, ref.name)]
        if not named:
            return None
        found = min(named, key=lambda obj: obj["metadata"].get("namespace", ref.namespace) != ref.namespace)
        self._asked.add(self.objects.index(found))
        return found

    def absent(self) -> set[tuple[str, str]]:
        """The kind and name of each object that was asked for, and not found."""
        return {(kind, name) for (kind, _, name), obj in self._answers.items() if obj is None}

    def unused(self) -> list[str]:
        return [
            str(ObjectKey("", obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"]))
            for index, obj in enumerate(self.objects)
            if index not in self._asked and not as_cluster(obj, "")
        ]


def as_cluster(obj: Json, namespace: str) -> Cluster | None:
    if not isinstance(obj.get("metadata"), dict) or "name" not in obj["metadata"]:
        raise UserError("A cluster needs metadata.name.")
    obj = obj | {"metadata": {"namespace": namespace} | obj["metadata"]}
    if obj.get("kind") == "Cluster" and str(obj.get("apiVersion")).startswith("cluster.x-k8s.io/"):
        return model.from_cluster_api(obj)
    return model.from_secret(obj) if obj.get("kind") == "Secret" else None
