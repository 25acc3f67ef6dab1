"""One object as its author wrote it, cleaned, serialised and hashed once."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import orjson

from reconciler.api.encoding import Json, canonical, digest


class ObjectKey(NamedTuple):
    """What identifies an object. The version is no part of it: one object is served under many."""

    group: str
    kind: str
    namespace: str
    name: str

    @property
    def group_kind(self) -> tuple[str, str]:
        return self[:2]

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


class Origin(NamedTuple):
    """Where a manifest was written. `source` reads like "ConfigMap calico", and is empty for a file."""

    source: str
    key: str
    line: int
    sensitive: bool = False
    """Every value in it is secret, as when it was written in a Secret."""

    def __str__(self) -> str:
        place = f"{self.source}, key {self.key}" if self.source else self.key
        return f"{place}, line {self.line}"


@dataclass(frozen=True, slots=True)
class Manifest:
    """`key.namespace` is as written, perhaps empty: only a cluster knows the scope of every kind."""

    key: ObjectKey
    api_version: str
    body: bytes
    hash: str
    origin: Origin

    @classmethod
    def of(cls, obj: Json, origin: Origin) -> Self:
        """Freeze an object that has been normalised."""
        metadata, api_version = obj["metadata"], obj["apiVersion"]
        group = api_version.rpartition("/")[0]
        key = ObjectKey(group, obj["kind"], metadata.get("namespace", ""), metadata["name"])
        body = canonical(obj)
        return cls(key, api_version, body, digest(body), origin)

    @property
    def sensitive(self) -> bool:
        """Every value in it is secret."""
        return self.key.group_kind == ("", "Secret") or self.origin.sensitive

    def load(self) -> Json:
        """A fresh copy of the object, free to change."""
        obj: Json = orjson.loads(self.body)
        return obj
