"""A rendering's objects as a cluster must have them: each in its namespace, with our label and its rules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

from reconciler.api import names
from reconciler.api.encoding import Json, canonical, dig, digest
from reconciler.api.errors import Problem, Reason
from reconciler.api.sets import SetRef
from reconciler.api.spec import IgnoreRule
from reconciler.kube.discovery import Discovery
from reconciler.kube.errors import ApiError
from reconciler.manifests.annotations import Directives
from reconciler.manifests.kinds import CLUSTER_SCOPED
from reconciler.manifests.model import ObjectKey
from reconciler.sources.local import data_of
from reconciler.sources.redact import Redactor
from reconciler.sources.render import Item, Rendering
from reconciler.sources.values import secret_texts
from reconciler.sync import kinds

# The server reads an apply body as YAML, which refuses or folds these characters unless they are escaped.
_NOT_FOR_YAML = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]|\xef\xbb\xbf|\xef\xbf[\xbe\xbf]")
_TOKEN_TYPE = b"kubernetes.io/service-account-token"
_OPENING = b'{"metadata":{'


def serialise(obj: Json) -> bytes:
    """JSON with the metadata first, so that preconditions can be put in without parsing it again."""
    rest = canonical({key: value for key, value in obj.items() if key != "metadata"})
    data = b'{"metadata":' + canonical(obj["metadata"]) + b"," + rest[1:]
    if data.isascii() and b"\x7f" not in data:
        return data
    return _NOT_FOR_YAML.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), data)


def with_preconditions(data: bytes, preconditions: Mapping[str, str]) -> bytes:
    if not preconditions:
        return data
    return b"".join((_OPENING, canonical(preconditions)[1:-1], b",", memoryview(data)[len(_OPENING) :]))


def manager_for(key: ObjectKey, ref: SetRef) -> str:
    """Sets may share a Namespace. Under one manager, each would erase the other's labels."""
    return f"{names.FIELD_MANAGER}-{ref.id}" if key.group_kind == kinds.NAMESPACE else names.FIELD_MANAGER


def owner_for(key: ObjectKey, ref: SetRef) -> str:
    return names.SHARED_OWNER if key.group_kind == kinds.NAMESPACE else ref.id


@dataclass(frozen=True, slots=True)
class Desired:
    key: ObjectKey
    item: Item
    rules: tuple[IgnoreRule, ...]
    hash: str
    manager: str
    owner: str

    @property
    def api_version(self) -> str:
        return self.item.manifest.api_version

    @property
    def source(self) -> str:
        return self.item.manifest.origin.source

    @property
    def directives(self) -> Directives:
        return self.item.directives

    @property
    def tier(self) -> int:
        """Kubernetes deletes a token Secret whose ServiceAccount does not exist yet, so it comes later."""
        token = self.key.group_kind == ("", "Secret") and _TOKEN_TYPE in self.item.manifest.body
        return kinds.WORKLOAD_TIER if token else kinds.tier(self.key)

    @property
    def expires(self) -> bool:
        return (
            self.key.group_kind == kinds.JOB
            and dig(self.body(), "spec", "ttlSecondsAfterFinished") is not None
        )

    def body(self) -> Json:
        """A fresh copy. It names no namespace: the request's path does."""
        obj = self.item.manifest.load()
        metadata = obj["metadata"]
        metadata.pop("namespace", None)
        metadata["labels"] = (metadata.get("labels") or {}) | {names.OWNER_LABEL: self.owner}
        return obj

    def payload(self) -> bytes:
        if self.owner not in self.item.prepared:
            self.item.prepared[self.owner] = serialise(self.body())
        return self.item.prepared[self.owner]


class DesiredSet:
    """`unserved` holds the kinds whose scope was guessed, since the cluster does not serve them."""

    def __init__(
        self, rendering: Rendering, objects: Sequence[Desired], unserved: set[tuple[str, str]]
    ) -> None:
        self.objects = {desired.key: desired for desired in objects}
        self.unserved = unserved
        self._redactor = rendering.redactor

    @cached_property
    def redactor(self) -> Redactor:
        """For the variables, and for the data of the set's own Secrets, which a hook may well print."""
        return self._redactor.plus(self._secret_data())

    def _secret_data(self) -> Iterator[str]:
        for desired in self.objects.values():
            if desired.key.group_kind == ("", "Secret"):
                with suppress(ValueError, TypeError):
                    data = data_of(desired.body()).values()
                    yield from secret_texts([value.decode(errors="replace") for value in data])


@dataclass(slots=True)
class _Derived:
    """What follows from a rendering, kept for as long as it lives, so that its clusters share that too."""

    types: list[tuple[str, str]]
    declared: Mapping[tuple[str, str], bool] | None = None
    sets: dict[object, DesiredSet] = field(default_factory=dict)


_DERIVED: WeakKeyDictionary[Rendering, _Derived] = WeakKeyDictionary()


def _derived(rendering: Rendering) -> _Derived:
    if (derived := _DERIVED.get(rendering)) is None:
        types = sorted({(item.manifest.api_version, item.manifest.key.kind) for item in rendering.items})
        derived = _DERIVED[rendering] = _Derived(types)
    return derived


def declared_kinds(rendering: Rendering) -> Mapping[tuple[str, str], bool]:
    """The kinds that the set's own CRDs declare, and whether each is namespaced."""
    derived = _derived(rendering)
    if derived.declared is None:
        crds = (item.manifest for item in rendering.items if item.manifest.key.group_kind == kinds.CRD)
        derived.declared = {
            (dig(spec, "group"), dig(spec, "names", "kind")): dig(spec, "scope") != "Cluster"
            for spec in (crd.load().get("spec") for crd in crds)
        }
    return derived.declared


async def _scope(discovery: Discovery, rendering: Rendering, api_version: str, kind: str) -> bool | None:
    with suppress(ApiError):
        if api := await discovery.find(api_version, kind):
            return api.namespaced
    return declared_kinds(rendering).get((api_version.rpartition("/")[0], kind))


async def resolve_scopes(
    rendering: Rendering, ref: SetRef, rules: Sequence[IgnoreRule], discovery: Discovery
) -> DesiredSet:
    """`rules` are the set's live ones. The revision's count too: a rule starts at once and ends by stages."""
    derived = _derived(rendering)
    types = derived.types
    await discovery.learn({api_version for api_version, _ in types})
    scopes = tuple([await _scope(discovery, rendering, *type_) for type_ in types])
    stored = rendering.revision.shape.ignore_differences
    extra = [rule for rule in rules if rule not in stored]
    cache_key = (scopes, *(rule.model_dump_json() for rule in extra))
    if cache_key not in derived.sets:
        derived.sets[cache_key] = lay_out(
            rendering, ref, [*stored, *extra], dict(zip(types, scopes, strict=True))
        )
    return derived.sets[cache_key]


def lay_out(
    rendering: Rendering,
    ref: SetRef,
    rules: Sequence[IgnoreRule],
    scopes: Mapping[tuple[str, str], bool | None],
) -> DesiredSet:
    placed: dict[ObjectKey, Desired] = {}
    unserved = set()
    for item in rendering.items:
        manifest, key = item.manifest, item.manifest.key
        namespaced = scopes.get((manifest.api_version, key.kind))
        if namespaced is None:
            unserved.add(key.group_kind)
            namespaced = key.group_kind not in CLUSTER_SCOPED
        key = key._replace(
            namespace=(key.namespace or rendering.revision.shape.target_namespace) if namespaced else ""
        )
        matching = tuple(rule for rule in rules if rule.matches(key))
        texts = sorted(rule.model_dump_json(exclude_defaults=True) for rule in matching)
        hash_ = digest(manifest.hash, *texts) if texts else manifest.hash
        desired = Desired(key, item, matching, hash_, manager_for(key, ref), owner_for(key, ref))
        first = placed.setdefault(key, desired)
        if first is not desired and first.body() != desired.body():
            places = f"{first.item.manifest.origin}, and {manifest.origin}"
            message = f"{key} is given twice with different content: at {places}. Keep one."
            raise Problem(Reason.INVALID_MANIFEST, rendering.redactor.scrub(message))
    return DesiredSet(rendering, sorted(placed.values(), key=lambda desired: desired.tier), unserved)
