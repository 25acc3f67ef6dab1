"""A revision: an immutable snapshot of a set's sources, and of the spec that shapes its objects."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Self

import orjson
from pydantic import ValidationError

from reconciler.api.base import Model
from reconciler.api.encoding import canonical, digest
from reconciler.api.errors import Problem
from reconciler.api.resources import Chart, ValuesFrom
from reconciler.api.spec import IgnoreRule, Patch, Variable
from reconciler.api.status import SourceStatus
from reconciler.kube.blobs import Damaged, check_format
from reconciler.manifests.documents import load_yaml
from reconciler.manifests.mistaken import ENCRYPTED, is_encrypted
from reconciler.manifests.model import Manifest
from reconciler.manifests.near_misses import cluster_templates, near_misses
from reconciler.manifests.read import Entry, Reading, read

FORMAT = 2
"""The newest. Only a revision with overrides is stored in it, so that an older release can read the rest."""
CHART_ARCHIVE = "chart.tgz"
_MOST_DOUBTS = 20


class Shape(Model):
    """The part of a spec that decides what is written. A change to it is staged like any other edit."""

    once: bool = False
    target_namespace: str = "default"
    variables: list[Variable] | None = None
    shared: dict[str, Any] = {}
    """The values of the variables that are the same on every cluster."""
    patches: list[Patch] = []
    restart_on_change: bool = False
    ignore_differences: list[IgnoreRule] = []


class SourceInfo(SourceStatus):
    """What is known of a source besides its files. It has no hash if it was missing."""

    origin: str | None = None
    """For a remote source, a hash of all that decided which files were downloaded."""
    chart: Chart | None = None
    """Only its values, valuesFrom and overrides count."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def status(self) -> SourceStatus:
        return SourceStatus.model_validate(self.wire())


@dataclass(frozen=True, slots=True)
class Source:
    info: SourceInfo
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)


def values_file(index: int, override: int | None = None) -> str:
    """Where a chart's source keeps the text of a valuesFrom entry that all clusters share."""
    return f"values-{index}.yaml" if override is None else f"override-{override}-values-{index}.yaml"


def values_entries(chart: Chart) -> Iterator[tuple[int | None, int, ValuesFrom]]:
    """Every valuesFrom entry of a chart, after the index of its override, if it is in one, and its own."""
    yield from ((None, index, entry) for index, entry in enumerate(chart.values_from))
    for number, override in enumerate(chart.overrides):
        yield from ((number, index, entry) for index, entry in enumerate(override.values_from))


def _documents(text: str | bytes) -> list[Any]:
    """Empty if the text cannot be read. That is reported where it is used."""
    try:
        return load_yaml(text, "")
    except Problem:
        return []


def _shared_values(source: Source) -> Iterator[tuple[str, Any, bool]]:
    """Each document of a chart's values that is part of the revision: where it is, and if it is secret."""
    chart = source.info.chart
    assert chart
    yield "values", chart.values, False
    for number, override in enumerate(chart.overrides):
        yield f"overrides[{number}].values", override.values, False
    for within, index, entry in values_entries(chart):
        for document in _documents(source.files.get(values_file(index, within), b"")):
            yield f"valuesFrom {entry.kind} {entry.name}", document, entry.kind == "Secret"


class Revision:
    def __init__(self, shape: Shape, sources: tuple[Source, ...]) -> None:
        self.shape = shape
        self.sources = sources

    @cached_property
    def id(self) -> str:
        """Defaults are left out, so that a field added by a later release does not rename a revision."""
        shape = self.shape.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        parts: list[str | bytes] = [canonical(shape)]
        for source in self.sources:
            parts += [str(source.info), source.info.hash or "", str(len(source.files))]
            parts += [part for item in source.files.items() for part in item]
        return digest(*parts)

    @property
    def charts(self) -> list[Source]:
        return [source for source in self.sources if source.info.chart and source.info.hash]

    @property
    def missing(self) -> list[str]:
        return [str(source.info) for source in self.sources if not source.info.hash]

    def parse(self) -> Reading:
        """The objects of every source but the charts, which are rendered for each cluster. Slow.

        The warnings cover the patches and the charts' values too.
        """
        reading = read(
            Entry(str(source.info), key, data, sensitive=source.info.kind == "Secret")
            for source in self.sources
            if not source.info.chart
            for key, data in source.files.items()
        )
        doubts = islice(self._doubts(reading.manifests), _MOST_DOUBTS)
        return Reading(reading.manifests, (*doubts, *reading.warnings))

    def _doubts(self, manifests: Iterable[Manifest]) -> Iterator[str]:
        """Warnings about what is sent as it is written, though its author may expect otherwise."""
        declared = None if self.shape.variables is None else [v.name for v in self.shape.variables]
        for manifest in manifests:
            if manifest.key.kind == "Secret" or b"${" in manifest.body:
                notes = near_misses(manifest.load(), declared, sensitive=manifest.sensitive)
                yield from (f"{manifest.origin}: {note}" for note in notes)
        for index, patch in enumerate(self.shape.patches):
            notes = near_misses(_documents(patch.patch), declared)
            yield from (f"spec.patches[{index}]: {note}" for note in notes)
        for source in self.charts:
            for where, values, secret in _shared_values(source):
                notes = [*near_misses(values, declared, sensitive=secret), *cluster_templates(values)]
                notes += [ENCRYPTED] if is_encrypted(values) else []
                yield from (f"{source.info}, {where}: {note}" for note in notes)

    def encode(self) -> bytes:
        """One line of JSON, then the files, end to end."""
        sources = [
            {"info": source.info.wire(), "files": [(key, len(data)) for key, data in source.files.items()]}
            for source in self.sources
        ]
        needed = FORMAT if any(s.info.chart and s.info.chart.overrides for s in self.sources) else 1
        header = orjson.dumps({"format": needed, "shape": self.shape.wire(), "sources": sources})
        return b"".join([header, b"\n", *(data for source in self.sources for data in source.files.values())])

    @classmethod
    def decode(cls, data: bytes, expected_id: str) -> Self:
        try:
            position = data.index(b"\n") + 1
            header = orjson.loads(data[:position])
            check_format(header.get("format"), FORMAT, f"Revision {expected_id}")
            sources = []
            for stored in header["sources"]:
                files = {}
                for key, length in stored["files"]:
                    files[key] = data[position : position + length]
                    position += length
                sources.append(Source(SourceInfo.model_validate(stored["info"]), files))
            revision = cls(Shape.model_validate(header["shape"]), tuple(sources))
        except (ValueError, KeyError, TypeError, AttributeError, ValidationError):
            raise Damaged("it is malformed") from None
        if revision.id != expected_id:
            raise Damaged("its content does not match its name")
        return revision
