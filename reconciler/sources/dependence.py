"""Finds what a chart makes of its secret values, however it encodes them.

The chart is rendered a second time, with stand-ins for the secrets. What is equal in both outputs does not
depend on the secrets, and everything else is secret. An object that the second output lacks has nothing to be
compared with, so all its values are secret. That is every object, if there is no second output.

A diff masks such an object whole. A message keeps the words of the chart's own files and public values, or it
would lose "Deployment" and "default" too.
"""

import base64
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, Self

from reconciler.api.encoding import Json
from reconciler.api.errors import Problem
from reconciler.manifests.model import Manifest, ObjectKey
from reconciler.manifests.read import Entry, read
from reconciler.sources.helm import Release
from reconciler.sources.helm.chart import unpack
from reconciler.sources.helm.values import scalars
from reconciler.sources.helm.words import WORD, PublicWords, secret_values
from reconciler.sources.redact import SHORTEST, FieldNames, Redactor
from reconciler.sources.values import quoted_forms

_MISSING: Any = object()
# The API server rewrites a quantity, as 1024Mi to 1Gi.
_QUANTITIES = {"limits", "requests", "hard", "capacity", "sizeLimit"}


@dataclass(frozen=True, slots=True)
class Derived:
    """What depends on secret values in a chart's output."""

    texts: frozenset[str] = field(default=frozenset(), repr=False)
    """Whole values and keys."""
    parts: frozenset[str] = field(default=frozenset(), repr=False)
    """The secret stretches within them."""
    fields: frozenset[FieldNames] = frozenset()
    """Where a value cannot be known again by its text."""
    objects: frozenset[ObjectKey] = field(default=frozenset(), repr=False)
    """The objects in which every value is secret."""

    def __bool__(self) -> bool:
        return bool(self.texts or self.parts or self.fields or self.objects)

    def __or__(self, other: "Derived") -> "Derived":
        return Derived(
            self.texts | other.texts,
            self.parts | other.parts,
            self.fields | other.fields,
            self.objects | other.objects,
        )

    def redactor(self) -> Redactor:
        texts, parts = (
            [form for text in each for form in quoted_forms(text)] for each in (self.texts, self.parts)
        )
        return Redactor(texts, parts=parts, fields=self.fields)

    def wire(self) -> Json:
        return {
            "texts": sorted(self.texts),
            "parts": sorted(self.parts),
            "fields": sorted(map(list, self.fields)),
            "objects": sorted(map(list, self.objects)),
        }

    @classmethod
    def from_wire(cls, stored: Json) -> Self:
        return cls(
            frozenset(map(str, stored["texts"])),
            frozenset(map(str, stored["parts"])),
            frozenset(map(tuple, stored["fields"])),
            frozenset(ObjectKey(*key) for key in stored["objects"]),
        )


def derive(release: Release, real: Mapping[str, bytes], second: Mapping[str, bytes] | None) -> Derived:
    """Compare a chart's output with the one from stand-ins, which is None if there is none. Slow."""
    comparison, others = _Comparison(release), _objects(second or {})
    for key, manifest in _objects(real).items():
        if key not in others:
            comparison.objects.add(key)
            comparison.values(_opened(manifest), _MISSING, ())
        elif manifest.body != others[key].body:
            comparison.values(_opened(manifest), _opened(others[key]), ())
    return comparison.result()


def every_field(files: Mapping[str, bytes]) -> Derived:
    """For an output whose values are no longer known."""

    def fields(value: Any, path: FieldNames) -> Iterator[FieldNames]:
        if isinstance(value, dict):
            yield from (each for key, member in value.items() for each in fields(member, (*path, key)))
        elif isinstance(value, list):
            yield from (each for item in value for each in fields(item, path))
        else:
            yield path

    return Derived(fields=frozenset(each for m in _objects(files).values() for each in fields(m.load(), ())))


def _objects(files: Mapping[str, bytes]) -> dict[ObjectKey, Manifest]:
    """None of them if the output is invalid. The real one is then never applied."""
    try:
        reading = read(Entry("", path, data, sensitive=True) for path, data in files.items())
    except Problem:
        return {}
    return {manifest.key: manifest for manifest in reading.manifests}


def _opened(manifest: Manifest) -> Json:
    """With a Secret's data as text too, since that is how a pod prints it."""
    obj = manifest.load()
    if manifest.key.group_kind == ("", "Secret") and isinstance(data := obj.get("data"), dict):
        for key, encoded in data.items():
            with suppress(ValueError, TypeError):
                data[key] = [encoded, base64.b64decode(encoded).decode()]
    return obj


def _stretches(text: str, public: Container[str]) -> Iterator[str]:
    """Each run of words that are not public, with the punctuation between them.

    It is also given with a little of what surrounds it, by which a quote that ends soon after is known.
    """
    for line in text.splitlines():
        for known, group in groupby(WORD.finditer(line), lambda word: word[0] in public):
            if not known:
                words = list(group)
                start, end = words[0].start(), words[-1].end()
                before = line[max(start - SHORTEST, 0) : start].rpartition(" ")[2]
                after = line[end : end + SHORTEST].partition(" ")[0]
                yield from (line[start:end], before + line[start:end] + after)


class _Comparison:
    def __init__(self, release: Release) -> None:
        self._release = release
        self._texts: set[str] = set()
        self._parts: set[str] = set()
        self._fields: set[FieldNames] = set()
        self.objects: set[ObjectKey] = set()

    def result(self) -> Derived:
        return Derived(
            frozenset(self._texts), frozenset(self._parts), frozenset(self._fields), frozenset(self.objects)
        )

    @cached_property
    def _public(self) -> PublicWords:
        release = self._release
        secrets, files = secret_values(release), unpack(release.archive)
        public = [release.name, release.namespace, "Helm", *files]
        public += [data.decode(errors="replace") for data in files.values()]
        public += set(scalars(release.values, keys=True)) - secrets
        return PublicWords(public, secrets)

    def values(self, real: Any, other: Any, path: FieldNames) -> None:
        if real == other or real is None:
            return
        if isinstance(real, dict):
            others = other if isinstance(other, dict) else {}
            for key, member in real.items():
                if key not in others:
                    self._unmatched(key)
                self.values(member, others.get(key, _MISSING), (*path, key))
        elif isinstance(real, list):
            self._items(real, other if isinstance(other, list) else [], path)
        elif other is _MISSING:
            if not isinstance(real, bool):
                self._unmatched(str(real))
        else:
            self._changed(real, other, path)

    def _items(self, real: list[Any], others: list[Any], path: FieldNames) -> None:
        for index, item in enumerate(real):
            # An item that was added moves those after it. A short one may be in both lists by chance.
            if len(real) == len(others) or len(str(item)) < SHORTEST or item not in others:
                self.values(item, others[index] if index < len(others) else _MISSING, path)

    def _changed(self, real: Any, other: Any, path: FieldNames) -> None:
        if isinstance(real, bool) or real == "" or _QUANTITIES.intersection(path[-2:]):
            self._fields.add(path)
        if not isinstance(real, bool) and (text := str(real)):
            self._texts.add(text)
            self._parts.update(_stretches(text, set(WORD.findall(str(other)))))

    def _unmatched(self, text: str) -> None:
        parts = list(_stretches(text, self._public))
        if parts or (len(text) >= SHORTEST and not WORD.search(text)):
            self._texts.add(text)
            self._parts.update(parts)
