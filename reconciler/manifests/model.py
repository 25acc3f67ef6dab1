"""One object as its author wrote it, cleaned, serialised and hashed once."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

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


class _Place(NamedTuple):
    source: str
    key: str
    line: int


class Origin(_Place):
    """Where a manifest was written. `source` reads like "ConfigMap calico", and is empty for a file.

    It unpacks and compares as a tuple of three. `sensitive` is an attribute beside them.
    """

    sensitive: bool = False
    """Every value in it is secret, as when it was written in a Secret."""

    def __new__(cls, source: str, key: str, line: int, sensitive: bool = False) -> Self:
        origin = super().__new__(cls, source, key, line)
        if sensitive:
            origin.sensitive = True
        return origin

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**{**self._asdict(), "sensitive": self.sensitive, **changes})

    __replace__ = _replace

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
    _from_secret: bool = field(init=False, repr=False)
    """Origins compare without `sensitive`, and a secret manifest must not equal a public one."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "_from_secret", getattr(self.origin, "sensitive", False))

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
        return self.key.group_kind == ("", "Secret") or self._from_secret

    def load(self) -> Json:
        """A fresh copy of the object, free to change."""
        obj: Json = orjson.loads(self.body)
        return obj
