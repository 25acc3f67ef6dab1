"""A set as the rest of the code sees it, whether it is an AddonSet or a GlobalAddonSet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from pydantic import ValidationError

from reconciler.api import names
from reconciler.api.encoding import Json, digest
from reconciler.api.errors import Problem, Reason
from reconciler.api.spec import Dependency, GlobalSetSpec, SetSpec
from reconciler.api.stripped_nulls import stripped_nulls

ADDON_SET = "AddonSet"
GLOBAL_SET = "GlobalAddonSet"
BINDING = "AddonBinding"


def api_path(kind: str, namespace: str | None = None, name: str | None = None) -> str:
    """The URL path of one of our own objects, or of their collection."""
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/apis/{names.API_VERSION}{scope}/{kind.lower()}s" + (f"/{name}" if name else "")


class SetRef(NamedTuple):
    """A set's identity. It holds no UID, so it survives a move to another management cluster."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Json) -> Self:
        return cls(obj["kind"], obj["metadata"].get("namespace") or "", obj["metadata"]["name"])

    @property
    def id(self) -> str:
        return digest(*self)

    @property
    def slug(self) -> str:
        """A unique name that a person can still recognise, for the objects that belong to the set."""
        return f"{self.name[:40].rstrip('.-')}-{self.id}"

    @property
    def path(self) -> str:
        return api_path(*self)

    def command(self, words: str, flags: str = "") -> str:
        """A command about this set, which can be pasted as it stands."""
        name = f"{self.name} -n {self.namespace}" if self.namespace else f"globaladdonset/{self.name}"
        return f"addonset {words} {name} {flags}".rstrip()

    def dependency(self, dependency: Dependency, cluster_namespace: str) -> "SetRef":
        kind = dependency.kind or self.kind
        return SetRef(kind, "" if kind == GLOBAL_SET else cluster_namespace, dependency.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


@dataclass(frozen=True, slots=True)
class AddonSet:
    ref: SetRef
    uid: str
    generation: int
    annotations: Mapping[str, str]
    finalizers: tuple[str, ...]
    deleted_at: str | None
    spec: SetSpec
    warnings: tuple[str, ...] = ()
    """About the way that the set was written. They are no part of a revision."""

    @classmethod
    def of(cls, obj: Json, *, strict: bool = False) -> Self:
        """`strict` refuses unknown fields, for a set that no API server has checked."""
        ref, metadata = SetRef.of(obj), obj["metadata"]
        try:
            model = GlobalSetSpec if ref.kind == GLOBAL_SET else SetSpec
            spec = model.model_validate(obj.get("spec"), extra="forbid" if strict else None)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(["spec", *map(str, first["loc"])])
            raise Problem(Reason.INVALID_SPEC, f"{ref}: {where}: {first['msg']}.") from None
        annotations = {
            key: value
            for key, value in (metadata.get("annotations") or {}).items()
            if key.startswith(f"{names.GROUP}/") or key in (names.PAUSED, names.DELETE_FOR_MOVE)
        }
        return cls(
            ref,
            metadata.get("uid", ""),
            metadata.get("generation", 0),
            annotations,
            tuple(metadata.get("finalizers") or ()),
            metadata.get("deletionTimestamp"),
            spec,
            stripped_nulls(obj),
        )

    @property
    def source_namespace(self) -> str:
        return self.spec.source_namespace if isinstance(self.spec, GlobalSetSpec) else self.ref.namespace

    @property
    def suspended(self) -> bool:
        return self.spec.suspend or names.PAUSED in self.annotations

    @property
    def moving(self) -> bool:
        """clusterctl has copied the set elsewhere: its deletion here must change nothing on any cluster."""
        return names.DELETE_FOR_MOVE in self.annotations

    def sees(self, namespace: str, namespace_labels: Mapping[str, str]) -> bool:
        if isinstance(self.spec, GlobalSetSpec):
            return self.spec.namespace_selector.matches(namespace_labels)
        return namespace == self.ref.namespace

    def owner_reference(self) -> Json:
        return {
            "apiVersion": names.API_VERSION,
            "kind": self.ref.kind,
            "name": self.ref.name,
            "uid": self.uid,
        }
