"""Variables and chart values.

Those that all clusters share are read when a revision is cut, so a change to them is staged. Those of one
cluster are read live, so its credentials rotate even while a rollout is halted.
"""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from reconciler.api.encoding import Json, canonical, digest
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.resources import Override, ValuesFrom
from reconciler.api.spec import Patch, Variable
from reconciler.manifests.paths import parse_pointer, resolve_pointer
from reconciler.manifests.variables import convert
from reconciler.sources.local import Lookup, data_of, find
from reconciler.sources.object_names import for_cluster, with_literals

_TELLING_LINE = 16
_LONGEST_ANNOTATION = 256
_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&"}


class ClusterFacts(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def owner(self) -> tuple[str, str, str, str]: ...
    def document(self) -> Json: ...


@dataclass(frozen=True, slots=True)
class ClusterValues:
    """All that makes one cluster's rendering of a revision differ from another's."""

    variables: Mapping[str, Any] = field(default_factory=dict, repr=False)
    patches: tuple[int, ...] = ()
    """The indexes of the patches whose selector matches."""
    chart_values: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """The text of each per-cluster valuesFrom entry, by `layer_key`."""
    overrides: tuple[tuple[str, int], ...] = ()
    """The release and index of each override that matches."""
    override_values: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """As `chart_values`, for the entries of those overrides."""

    @property
    def hash(self) -> str | None:
        """Short on purpose: it shows in a binding, and must not confirm a guess at a password."""
        if not (self.variables or self.patches or self.chart_values or self.overrides):
            return None
        layers = (part for item in {**self.chart_values, **self.override_values}.items() for part in item)
        return digest(canonical([self.variables, self.patches, *self.overrides]), *layers)[:6]


def layer_key(release: str, index: int, override: int | None = None) -> str:
    return f"{release}/{index}" if override is None else f"{release}/{override}/{index}"


def is_shared(variable: Variable) -> bool:
    reference = variable.from_config_map or variable.from_secret
    return not (variable.from_cluster or (reference and reference.per_cluster))


def quoted_forms(text: str) -> tuple[str, ...]:
    """A text as it is, and as a server writes it between quotes."""
    quoted = canonical(text).decode()[1:-1]
    return text, text.strip(), quoted, quoted.translate(_GO_ESCAPES)


def secret_texts(value: Any) -> Iterator[str]:
    """The forms in which a secret value could show in a message or a diff."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from secret_texts(item)
    elif value is not None and not isinstance(value, bool) and (text := str(value)):
        yield from (*quoted_forms(text), base64.b64encode(text.encode()).decode())
        # The end of a log may hold only some lines of a key.
        yield from (line for line in map(str.strip, text.splitlines()) if len(line) >= _TELLING_LINE)


def named_for(name: str, cluster: ClusterFacts | None) -> str:
    if cluster is None:
        return name
    return name.replace("${CLUSTER_NAME}", cluster.name).replace("${CLUSTER_NAMESPACE}", cluster.namespace)


async def _key(lookup: Lookup, kind: str, namespace: str, name: str, key: str) -> bytes | str:
    """The key's bytes, or a clause that says what is missing."""
    obj = await find(lookup, kind, namespace, name)
    if obj is None:
        return f"{kind} {name} does not exist in namespace {namespace}"
    return data_of(obj).get(key, f"{kind} {name} has no key {key}")


def _readable(cluster: ClusterFacts) -> Json:
    """kapp, Rancher and others keep a copy of what they apply in an annotation: here, of a kubeconfig."""
    document = cluster.document()
    if cluster.owner[1] == "Secret" and (metadata := document.get("metadata")):
        annotations = metadata["annotations"].items()
        metadata["annotations"] = {key: text for key, text in annotations if len(text) <= _LONGEST_ANNOTATION}
    return document


def _field(document: Any, pointer: str) -> Any:
    tokens = parse_pointer(pointer)
    path = resolve_pointer(tokens, document)
    # A label's own slash, left unescaped, would otherwise give every cluster the default.
    if path is None and len(tokens) > 2 and resolve_pointer([*tokens[:-2], "/".join(tokens[-2:])], document):
        raise UserError(f"a slash within a key must be escaped. Write {'~1'.join(pointer.rsplit('/', 1))}")
    for step in path or ():
        document = document[step]
    return None if path is None else document


async def variable_value(
    variable: Variable, lookup: Lookup, namespace: str, cluster: ClusterFacts | None
) -> Any:
    value, missing = variable.value, "it has no value"
    try:
        if variable.from_cluster and cluster:
            value = _field(_readable(cluster), variable.from_cluster)
            missing = f"cluster {cluster.name} has nothing at {variable.from_cluster}"
        elif reference := variable.from_secret or variable.from_config_map:
            kind = "Secret" if variable.from_secret else "ConfigMap"
            found = await _key(lookup, kind, namespace, named_for(reference.name, cluster), reference.key)
            value, missing = (None, found) if isinstance(found, str) else (found.decode(), "")
    except UnicodeDecodeError:
        message = f"Variable {variable.name}: its value is not UTF-8 text. Store it base64-encoded."
        raise Problem(Reason.RENDER_FAILED, message) from None
    except UserError as error:
        if not variable.from_cluster:
            raise
        raise Problem(Reason.RENDER_FAILED, f"Variable {variable.name}: {error}") from None
    value = variable.default if value is None else value
    if value is None:
        raise Problem(
            Reason.RENDER_FAILED, f"Variable {variable.name}: {missing}. Add it, or give a default."
        )
    return convert(variable.name, value, variable.type)


async def values_text(
    release: str, entry: ValuesFrom, lookup: Lookup, namespace: str, cluster: ClusterFacts | None
) -> bytes:
    found = await _key(lookup, entry.kind, namespace, named_for(entry.name, cluster), entry.key)
    if isinstance(found, bytes):
        return found
    if entry.optional:
        return b""
    raise Problem(
        Reason.RENDER_FAILED if cluster else Reason.SOURCE_NOT_FOUND,
        f"HelmChart {release}, valuesFrom: {found}. Add it, or mark the entry optional.",
    )


async def cluster_values(
    variables: Sequence[Variable] | None,
    patches: Sequence[Patch],
    values_from: Mapping[str, Sequence[ValuesFrom]],
    cluster: ClusterFacts,
    lookup: Lookup,
    overrides: Mapping[str, Sequence[Override]] | None = None,
) -> ClusterValues:
    own: Json = (
        {} if variables is None else {"CLUSTER_NAME": cluster.name, "CLUSTER_NAMESPACE": cluster.namespace}
    )
    for variable in variables or ():
        if is_shared(variable):
            own.pop(variable.name, None)
        else:
            own[variable.name] = await variable_value(variable, lookup, cluster.namespace, cluster)
    chosen = tuple(
        index
        for index, patch in enumerate(patches)
        if patch.cluster_selector and patch.cluster_selector.matches(cluster.labels)
    )
    of_cluster = {
        variable.name: own[variable.name]
        for variable in variables or ()
        if variable.from_cluster and variable.name in own
    }

    async def texts(release: str, entries: Sequence[ValuesFrom], override: int | None) -> dict[str, bytes]:
        named = (with_literals(entry, variables) for entry in entries)
        return {
            layer_key(release, index, override): await values_text(
                release, for_cluster(release, entry, of_cluster), lookup, cluster.namespace, cluster
            )
            for index, entry in enumerate(named)
            if "${" in entry.name
        }

    matching = {
        (release, number): override
        for release, entries in (overrides or {}).items()
        for number, override in enumerate(entries)
        if override.when.cluster_selector.matches(cluster.labels)
    }
    layers: dict[str, bytes] = {}
    further: dict[str, bytes] = {}
    for release, entries in values_from.items():
        layers |= await texts(release, entries, None)
    for (release, number), override in matching.items():
        further |= await texts(release, override.values_from, number)
    return ClusterValues(own, chosen, layers, tuple(matching), further)
