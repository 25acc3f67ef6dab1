"""Reads a set's sources as they are now, and makes a revision of them."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from reconciler.api import names
from reconciler.api.base import seconds
from reconciler.api.encoding import canonical, digest
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.resources import Chart, Resource, SecretName
from reconciler.api.sets import AddonSet
from reconciler.api.spec import SetSpec
from reconciler.api.status import SourceStatus
from reconciler.manifests.pack import IncompletePack
from reconciler.manifests.paths import compile_jq, parse_pointer
from reconciler.sources import local
from reconciler.sources.local import Lookup
from reconciler.sources.object_names import check_names, resources_of
from reconciler.sources.remote import Access, Fetcher, Pin
from reconciler.sources.remote.model import sha256
from reconciler.sources.render import Renderer
from reconciler.sources.revision import (
    CHART_ARCHIVE,
    Revision,
    Shape,
    Source,
    SourceInfo,
    values_entries,
    values_file,
)
from reconciler.sources.values import is_shared, values_text, variable_value

Asking = Literal["as-due", "now", "hard"]

_SHORTEST_INTERVAL = 1.0
_REFERENCE = {"url", "name", "version", "digest", "tag", "ref"}
_KEPT_OF_CHART = ("url", "values", "values_from", "overrides")


@dataclass(frozen=True, slots=True)
class Snapshot:
    renderer: Renderer | None
    """None if no revision can be made. There may be a problem beside one, such as a registry being down."""
    problem: Problem | None
    resources: list[SourceStatus] = field(default_factory=list)
    pins: dict[str, Pin] = field(default_factory=dict)
    inputs: str = ""


def refresh_interval(resource: Resource) -> float | None:
    if resource.refresh and resource.refresh.policy == "Always":
        return max(seconds(resource.refresh.interval), _SHORTEST_INTERVAL)
    return None


def _secret_refs(resource: Resource) -> tuple[SecretName | None, ...]:
    assert resource.remote
    verify = getattr(resource.remote, "verify", None)
    return resource.remote.secret_ref, resource.remote.cert_secret_ref, verify.secret_ref if verify else None


def _named_objects(spec: SetSpec) -> Iterator[tuple[str, str]]:
    """The ConfigMaps and Secrets that a revision depends on."""
    for resource in resources_of(spec):
        if not resource.remote:
            yield resource.kind, resource.name
            continue
        yield from (("Secret", ref.name) for ref in _secret_refs(resource) if ref)
        entries = values_entries(resource.chart) if resource.chart else ()
        yield from ((entry.kind, entry.name) for _, _, entry in entries if "${" not in entry.name)
    for variable in filter(is_shared, spec.variables or ()):
        if reference := variable.from_secret or variable.from_config_map:
            yield "Secret" if variable.from_secret else "ConfigMap", reference.name


async def inputs_hash(addon_set: AddonSet, lookup: Lookup) -> str:
    """Equal for the controller and for `addonset wait` exactly when the controller has caught up.

    It is short, so that it cannot confirm a guess at a Secret's content.
    """
    parts: list[str | bytes] = [canonical(dict(addon_set.annotations))]
    for kind, name in _named_objects(addon_set.spec):
        try:
            obj = await local.find(lookup, kind, addon_set.source_namespace, name)
        except Problem:
            obj = None
        parts.append(local.content_hash(obj) if obj else "")
    return digest(*parts)[:8]


def check_spec(spec: SetSpec) -> None:
    """What the CRD's rules cannot check."""
    for number, rule in enumerate(spec.ignore_differences):
        checks = (
            ("jsonPointers", rule.json_pointers, parse_pointer),
            ("jqPathExpressions", rule.jq_path_expressions, compile_jq),
        )
        for name, texts, parse in checks:
            for index, text in enumerate(texts):
                try:
                    parse(text)
                except UserError as error:
                    where = f"spec.ignoreDifferences[{number}].{name}[{index}]"
                    raise Problem(Reason.INVALID_SPEC, f"{where}: {error}") from None
    check_names(spec)
    listed: dict[str, Resource] = {}
    for resource in spec.resources:
        if listed.setdefault(str(resource), resource) != resource:
            raise Problem(Reason.INVALID_SPEC, f"spec.resources lists two of {resource}. Rename one.")


class _Reader:
    def __init__(
        self,
        addon_set: AddonSet,
        lookup: Lookup,
        fetcher: Fetcher,
        pins: Mapping[str, Pin],
        previous: Revision | None,
        asking: Asking,
    ) -> None:
        self.namespace = addon_set.source_namespace
        self.lookup = lookup
        self.fetcher = fetcher
        self.known_pins = pins
        self.downloaded = (
            {s.info.origin: s for s in previous.sources} if previous and asking != "hard" else {}
        )
        self.asking = asking
        self.pins: dict[str, Pin] = {}
        self.passing: list[Problem] = []

    async def read(self, resource: Resource) -> Source | Problem:
        try:
            if resource.remote:
                return await self._remote(resource)
            hash_, files = await local.read_source(self.lookup, resource.kind, self.namespace, resource.name)
            return Source(SourceInfo(kind=resource.kind, name=resource.name, hash=hash_), files)
        except Problem as problem:
            return problem

    async def _access(self, resource: Resource) -> Access:
        found = [
            local.data_of(await local.require(self.lookup, "Secret", self.namespace, ref.name)) if ref else {}
            for ref in _secret_refs(resource)
        ]
        return Access(*found)

    async def _remote(self, resource: Resource) -> Source:
        assert resource.remote
        reference = resource.remote.model_dump(include=_REFERENCE, exclude_none=True)
        key = digest(str(resource), canonical(reference))
        pin = self.known_pins.get(key)
        # A request to refresh is kept among the pins until it has been carried out, through restarts too.
        owed = f"{key}-owed"
        if pin:
            self.pins[key] = pin
            if self.asking != "as-due" or owed in self.known_pins:
                self.pins[owed] = pin
        access, interval = await self._access(resource), refresh_interval(resource)
        settings = resource.remote.model_dump(include={"path", "verify"}, exclude_defaults=True)

        def origin(of: Pin) -> str:
            return digest(key, of.digest, canonical(settings), *access.keys.values())

        files: Mapping[str, bytes]
        try:
            wanted = pin
            if wanted is None or interval or owed in self.pins:
                age = interval * 0.9 if interval and pin and owed not in self.pins else 0.5
                age = age if self.asking == "as-due" else 0
                wanted = await self.fetcher.resolve(resource, access, max_age=age)
            if kept := self.downloaded.get(origin(wanted)):
                files = kept.files
            else:
                files = await self.fetcher.download(resource, access, wanted, fresh=self.asking == "hard")
            self.pins.pop(owed, None)
        except Problem as problem:
            # What was downloaded before still serves, so edits to the set's other sources go on.
            if pin is None or origin(pin) not in self.downloaded:
                raise
            self.passing.append(problem)
            wanted, files = pin, self.downloaded[origin(pin)].files
        self.pins[key] = wanted
        return await self._described(resource, wanted, origin(wanted), files)

    async def _described(
        self, resource: Resource, pin: Pin, origin: str, files: Mapping[str, bytes]
    ) -> Source:
        if resource.chart and resource.chart.path:
            # It is known by its own files, so that a commit to another folder does not render it again.
            place = "@".join(dict.fromkeys(filter(None, (pin.version, pin.digest))))
            pin = Pin(place, await asyncio.to_thread(sha256, files[CHART_ARCHIVE]))
        chart, parts = None, [pin.digest.encode()]
        if resource.chart:
            chart = Chart(**{name: getattr(resource.chart, name) for name in _KEPT_OF_CHART})
            files = {CHART_ARCHIVE: files[CHART_ARCHIVE]} | {
                values_file(index, override): await values_text(
                    resource.name, entry, self.lookup, self.namespace, None
                )
                for override, index, entry in values_entries(chart)
                if "${" not in entry.name
            }
            parts.append(canonical(chart.model_dump(exclude={"url"}, exclude_defaults=True)))
        hash_ = digest(*parts, *(part for item in files.items() for part in item))
        info = SourceInfo(
            kind=resource.kind,
            name=resource.name,
            hash=f"xxh3:{hash_}",
            version=pin.version or None,
            digest=pin.digest,
            origin=origin,
            chart=chart,
        )
        return Source(info, files)


def _goes_on_without(problems: Sequence[Problem], spec: SetSpec, previous: Revision | None) -> bool:
    """As a ClusterResourceSet does, an install applies the sources that exist. An upgrade waits for all."""
    absent = (Reason.SOURCE_NOT_FOUND, Reason.WRONG_SECRET_TYPE)
    if any(problem.reason not in absent or isinstance(problem, IncompletePack) for problem in problems):
        return False
    return spec.once or previous is None or bool(previous.missing)


async def snapshot(
    addon_set: AddonSet,
    lookup: Lookup,
    fetcher: Fetcher,
    pins: Mapping[str, Pin],
    previous: Renderer | None,
    asking: Asking = "as-due",
) -> Snapshot:
    spec, before = addon_set.spec, previous.revision if previous else None
    inputs = await inputs_hash(addon_set, lookup)
    reader = _Reader(addon_set, lookup, fetcher, pins, before, asking)
    resources = list({str(resource): resource for resource in resources_of(spec)}.values())
    results = await asyncio.gather(*map(reader.read, resources))
    problems = [result for result in results if isinstance(result, Problem)]
    sources = tuple(
        Source(SourceInfo(kind=resource.kind, name=resource.name)) if isinstance(result, Problem) else result
        for resource, result in zip(resources, results, strict=True)
    )
    statuses = [source.info.status() for source in sources]
    try:
        check_spec(spec)
        if problems and (len(problems) == len(sources) or not _goes_on_without(problems, spec, before)):
            raise problems[0]
        shared = {
            variable.name: await variable_value(variable, lookup, addon_set.source_namespace, None)
            for variable in filter(is_shared, spec.variables or ())
        }
        shape = Shape(
            shared=shared, **{name: getattr(spec, name) for name in Shape.model_fields if name != "shared"}
        )
        revision = Revision(shape, sources)
        unchanged = (
            previous
            and previous.revision.id == revision.id
            and _origins(previous.revision) == _origins(revision)
        )
        renderer = previous if unchanged else await asyncio.to_thread(Renderer, revision)
    except Problem as problem:
        return Snapshot(None, problem, statuses, reader.pins, inputs)
    return Snapshot(renderer, next(iter([*problems, *reader.passing]), None), statuses, reader.pins, inputs)


def _origins(revision: Revision) -> list[str | None]:
    return [source.info.origin for source in revision.sources]


def asking_for(addon_set: AddonSet, handled: Mapping[str, str]) -> Asking:
    """Each refresh annotation acts once for each value that it is given."""

    def fresh(annotation: str) -> bool:
        return addon_set.annotations.get(annotation) not in (None, handled.get(annotation))

    return "hard" if fresh(names.HARD_REFRESH) else "now" if fresh(names.REFRESH) else "as-due"
