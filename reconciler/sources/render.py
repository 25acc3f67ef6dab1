"""Turns a revision into the objects that one cluster gets: variables, charts, patches, restart stamps.

A revision is parsed once. Objects that nothing touches are shared by all its renderings, and clusters whose
used inputs are equal share a whole rendering.
"""

import asyncio
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any
from weakref import WeakValueDictionary

from reconciler.api.encoding import Json, canonical, digest
from reconciler.api.errors import Problem, Reason
from reconciler.api.resources import Override
from reconciler.api.wording import some
from reconciler.manifests.annotations import Directives, directives
from reconciler.manifests.documents import load_yaml
from reconciler.manifests.kinds import CLUSTER_SCOPED
from reconciler.manifests.model import Manifest, ObjectKey
from reconciler.manifests.normalise import normalise
from reconciler.manifests.patches import apply_patch, parse_patch
from reconciler.manifests.read import Entry, Reading, read
from reconciler.manifests.restart import CONFIG_HASH, stamp
from reconciler.manifests.variables import mentions, substitute
from reconciler.sources.dependence import Derived, derive
from reconciler.sources.helm import Release, merge_values
from reconciler.sources.local import Lookup
from reconciler.sources.redact import Redactor
from reconciler.sources.revision import CHART_ARCHIVE, Revision, Source, values_file
from reconciler.sources.stand_in import stand_in
from reconciler.sources.values import ClusterFacts, ClusterValues, cluster_values, layer_key, secret_texts

ChartFiles = Mapping[str, Mapping[str, bytes]]
"""What helm printed for each release."""

_STAMP = ("spec", "template", "metadata", "annotations", CONFIG_HASH)


@dataclass(frozen=True, slots=True)
class Item:
    manifest: Manifest
    directives: Directives
    prepared: dict[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    """The request body, once something has needed it."""

    @property
    def sensitive(self) -> bool:
        """Every value in it is secret."""
        return self.manifest.sensitive


@dataclass(frozen=True, eq=False)
class Rendering:
    revision: Revision
    items: tuple[Item, ...]
    digest: str
    """Of the objects alone: it changes exactly when what the cluster gets changes."""
    warnings: tuple[str, ...]
    redactor: Redactor
    placements: dict[Any, Any] = field(default_factory=dict, repr=False)
    """Room for a caller's own data. The controller does not use it."""
    unmatched_patches: tuple[str, ...] = ()
    """The warnings that are about a patch that matches nothing."""


class Renderer:
    """Making one parses and checks the whole revision, so it belongs in a thread."""

    def __init__(self, revision: Revision) -> None:
        self.revision = revision
        shape = revision.shape
        reading = revision.parse()
        self._manifests = reading.manifests
        self.warnings = reading.warnings
        self._patches = [
            parse_patch(p.patch, f"spec.patches[{index}]") for index, p in enumerate(shape.patches)
        ]
        declared = [variable.name for variable in shape.variables or ()]
        names = [] if shape.variables is None else [*declared, "CLUSTER_NAME", "CLUSTER_NAMESPACE"]
        self._mentions = [mentions(m, names) if names else frozenset() for m in self._manifests]
        self._used = {name for used in self._mentions for name in used} | {
            name for name in names for patch in shape.patches if f"${{{name}}}" in patch.patch
        }
        self._secret_names = [variable.name for variable in shape.variables or () if variable.from_secret]
        self._untouched = set(self._manifests)
        self._items: dict[Manifest, Item] = {}
        self._renderings: WeakValueDictionary[str, Rendering] = WeakValueDictionary()
        self._building = asyncio.Lock()
        self._common: Rendering | None = None
        per_cluster = self._used - shape.shared.keys() or any(p.cluster_selector for p in shape.patches)
        if not (per_cluster or revision.charts):
            # Every cluster gets the same, so whatever is wrong with it shows before a revision is cut.
            self._common = self.build(ClusterValues(), {})
            self.warnings = self._common.warnings
        for source in revision.charts:
            self.release(source, ClusterValues(), upgrade=False)
            for override in range(len(_overrides(source))):
                self.override_values(source, override)

    def contents(self, most: int) -> str:
        """A few of its objects and charts, by name."""
        things = [*(str(m.key) for m in self._manifests), *(str(s.info) for s in self.revision.charts)]
        return some(things, most)

    @cached_property
    def _keys(self) -> frozenset[ObjectKey]:
        manifests = (item.manifest for item in self._common.items) if self._common else self._manifests
        return frozenset(manifest.key for manifest in manifests)

    def needs(self, key: ObjectKey) -> bool:
        """Whether a manifest is of this object, or may be of one that lives in this Namespace or CRD.

        What only a cluster's own rendering shows is not seen.
        """
        target = self.revision.shape.target_namespace
        if key.kind == "Namespace" and key.name in {k.namespace or target for k in self._keys}:
            return True
        if key.kind == "CustomResourceDefinition" and key.name.partition(".")[2] in {
            k.group for k in self._keys
        }:
            return True
        implied = key.namespace == target
        return key in self._keys or (implied and key._replace(namespace="") in self._keys)

    async def values_for(self, cluster: ClusterFacts, lookup: Lookup) -> ClusterValues:
        shape = self.revision.shape
        values_from = {s.info.name: s.info.chart.values_from for s in self.revision.charts if s.info.chart}
        overrides = {s.info.name: _overrides(s) for s in self.revision.charts}
        return await cluster_values(shape.variables, shape.patches, values_from, cluster, lookup, overrides)

    def variables(self, values: ClusterValues) -> Json:
        return self.revision.shape.shared | dict(values.variables)

    def _layers(self, source: Source, values: ClusterValues, override: int | None) -> list[tuple[Json, bool]]:
        """The chart's own values or an override's, in the order they apply, and whether each is secret."""
        assert source.info.chart
        given = source.info.chart if override is None else source.info.chart.overrides[override]
        own = values.chart_values if override is None else values.override_values
        place = "" if override is None else f"overrides[{override}]."
        layers = []
        for index, entry in enumerate(given.values_from):
            text = source.files.get(values_file(index, override)) or own.get(
                layer_key(source.info.name, index, override)
            )
            where = f"{source.info}, {place}valuesFrom {entry.kind} {entry.name}, key {entry.key}"
            for document in load_yaml(text or b"", where, sensitive=entry.kind == "Secret"):
                if not isinstance(document, dict | None):
                    raise Problem(Reason.RENDER_FAILED, f"{where}: chart values must be a YAML map.")
                layers.append((document or {}, entry.kind == "Secret"))
        return [*layers, (given.values, False)]

    def override_values(self, source: Source, override: int) -> Json:
        """What one override gives all its clusters alike."""
        layers = self._layers(source, ClusterValues(), override)
        return substitute(_merged(layer for layer, _ in layers), self.revision.shape.shared)

    def release(self, source: Source, values: ClusterValues, *, upgrade: bool) -> Release:
        """What helm needs to render one chart for one cluster."""
        matching = [number for release, number in values.overrides if release == source.info.name]
        layers = [layer for override in (None, *matching) for layer in self._layers(source, values, override)]
        variables = self.variables(values)
        real = substitute(_merged(layer for layer, _ in layers), variables)
        sensitive = bool(self._secret_names) or any(secret for _, secret in layers)
        other = self._stand_in(layers, variables) if sensitive else real
        return Release(
            name=source.info.name,
            namespace=self.revision.shape.target_namespace,
            archive=source.files[CHART_ARCHIVE],
            digest=source.info.digest or "",
            values=real,
            upgrade=upgrade,
            sensitive=sensitive,
            stand_in=None if other == real else other,
        )

    def _stand_in(self, layers: Sequence[tuple[Json, bool]], variables: Json) -> Json:
        others = variables | {n: stand_in(variables[n]) for n in self._secret_names if n in variables}
        replaced = (
            stand_in(substitute(layer, variables)) if secret else substitute(layer, others)
            for layer, secret in layers
        )
        return _merged(replaced)

    def redactor(self, values: ClusterValues) -> Redactor:
        variables = self.variables(values)
        secrets = [variables.get(name) for name in self._secret_names]
        # With the overrides that do not match, since the cluster may have had other labels before.
        layers = [
            layer
            for source in self.revision.charts
            for override in (None, *range(len(_overrides(source))))
            for layer, secret in self._layers(source, values, override)
            if secret
        ]
        secrets += [*layers, *(substitute(layer, variables) for layer in layers)]
        return Redactor(secret_texts(secrets))

    async def render(
        self, values: ClusterValues, charts: ChartFiles, derived: Derived | None = None
    ) -> Rendering:
        """`derived` is what is secret in the charts' output, and in what the cluster got from them before.

        Without it, all the output of a chart with secret values is secret.
        """
        if self._common and not derived:
            return self._common
        used = {name: value for name, value in values.variables.items() if name in self._used}
        printed = (part for files in charts.values() for item in files.items() for part in item)
        own = (*values.chart_values.values(), *values.override_values.values())
        key = digest(
            canonical([used, values.patches, None if derived is None else derived.wire()]),
            *own,
            *printed,
        )
        if rendering := self._renderings.get(key):
            return rendering
        async with self._building:
            rendering = self._renderings.get(key) or await asyncio.to_thread(
                self.build, values, charts, derived
            )
            self._renderings[key] = rendering
            return rendering

    def build(self, values: ClusterValues, charts: ChartFiles, derived: Derived | None = None) -> Rendering:
        releases = [
            self.release(s, values, upgrade=False) for s in self.revision.charts if s.info.name in charts
        ]
        secret = {release.name: release for release in releases if release.stand_in is not None}
        if derived is None:
            derived = Derived()
            for name, release in secret.items():
                derived |= derive(release, charts[name], None)
        redactor = self.redactor(values).joined(derived.redactor())
        if self.revision.shape.restart_on_change:  # The stamp is a hash of what the pods read.
            redactor = redactor.joined(Redactor(fields=[_STAMP]))
        try:
            readings = [_read_chart(n, files, n in secret, derived.objects) for n, files in charts.items()]
            items, warnings, unmatched = self._build(values, readings)
        except Problem as problem:
            raise Problem(problem.reason, redactor.scrub(problem.message)) from None
        applied = sorted(item.manifest.hash for item in items if _is_applied(item.directives))
        whole = digest(self.revision.shape.target_namespace, *applied)
        return Rendering(
            self.revision,
            items,
            whole,
            tuple(map(redactor.scrub, dict.fromkeys([*warnings, *unmatched]))),
            redactor,
            unmatched_patches=tuple(map(redactor.scrub, unmatched)),
        )

    def _build(
        self, values: ClusterValues, charts: Sequence[Reading]
    ) -> tuple[tuple[Item, ...], list[str], list[str]]:
        """The objects, the warnings about them, and the warnings about patches that match nothing."""
        shape, variables, warnings = self.revision.shape, self.variables(values), list(self.warnings)
        manifests = [
            _rebuilt(manifest, substitute(manifest.load(), variables), warnings) if used else manifest
            for manifest, used in zip(self._manifests, self._mentions, strict=True)
        ]
        for reading in charts:
            manifests += reading.manifests
            warnings += reading.warnings
        unmatched: list[str] = []
        for index, patch in enumerate(shape.patches):
            if not patch.cluster_selector or index in values.patches:
                manifests = self._patched(manifests, index, variables, warnings, unmatched)
        if shape.restart_on_change:
            digests = {str(s.info): s.info.digest for s in self.revision.sources if s.info.digest}
            manifests = stamp(manifests, shape.target_namespace, digests)
        items = (self._item(manifest) for manifest in manifests)
        wanted = tuple(item for item in items if _is_applied(item.directives) or item.directives.on_rollback)
        return wanted, warnings, unmatched

    def _item(self, manifest: Manifest) -> Item:
        item = self._items.get(manifest) or Item(manifest, directives(manifest))
        if manifest in self._untouched:
            self._items[manifest] = item
        return item

    def _patched(
        self,
        manifests: Sequence[Manifest],
        index: int,
        variables: Json,
        warnings: list[str],
        unmatched: list[str],
    ) -> list[Manifest]:
        shape, where = self.revision.shape, f"spec.patches[{index}]"
        target, parsed = shape.patches[index].target, self._patches[index]
        patch = substitute({"patch": parsed}, variables)["patch"]
        result, matched = [], False
        for manifest in manifests:
            key = manifest.key
            if not key.namespace and key[:2] not in CLUSTER_SCOPED:
                key = key._replace(namespace=shape.target_namespace)
            if not target.matches(key):
                result.append(manifest)
                continue
            matched = True
            if (patched := apply_patch(manifest.load(), patch, f"{where} on {key}")) is not None:
                result.append(_rebuilt(manifest, patched, warnings))
        if not matched:
            named = ", ".join(f"{key} {value}" for key, value in target.wire().items())
            unmatched.append(f"{where} matches nothing ({named}). Correct its target, or remove it.")
        return result


def _is_applied(wishes: Directives) -> bool:
    """On the way forward. A hook that only a rollback runs is no part of what a cluster gets."""
    return bool(wishes.triggers) or not wishes.hook


def _overrides(source: Source) -> list[Override]:
    return source.info.chart.overrides if source.info.chart else []


def _merged(layers: Iterable[Json]) -> Json:
    return reduce(merge_values, layers, {})


def _read_chart(name: str, files: Mapping[str, bytes], secret: bool, whole: Container[ObjectKey]) -> Reading:
    """No error quotes the output of a chart with `secret` values. Only the objects in `whole` stay so."""
    reading = read(Entry(f"HelmChart {name}", key, data, sensitive=secret) for key, data in files.items())
    if not secret:
        return reading
    manifests = (replace(m, origin=m.origin._replace(sensitive=m.key in whole)) for m in reading.manifests)
    return Reading(tuple(manifests), reading.warnings)


def _rebuilt(original: Manifest, obj: Json, warnings: list[str]) -> Manifest:
    try:
        origin = original.origin
        return Manifest.of(normalise(obj, origin, warnings.append, sensitive=origin.sensitive), origin)
    except Problem as problem:
        raise Problem(Reason.RENDER_FAILED, f"After variables and patches, {problem}") from None
