"""The values of a set's sources to manifests: all of them, or one error that says where and what to do.

An edit usually touches one document of hundreds, so each document's manifests are cached by its content,
with lines that count from its own start. Reading again then costs a hash of the text and one parse, and
revisions share the bodies that did not change.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from reconciler.api.errors import Problem, Reason
from reconciler.manifests.cache import WeighedCache
from reconciler.manifests.documents import unshare
from reconciler.manifests.limits import LIMITS, MIB, Limits, in_units
from reconciler.manifests.mistaken import what_instead
from reconciler.manifests.model import Manifest, ObjectKey, Origin
from reconciler.manifests.normalise import FieldPath, Invalid, clean
from reconciler.manifests.syntax.stream import Parser, pieces
from reconciler.manifests.syntax.text import inflate, to_utf8
from reconciler.manifests.syntax.tree import Document, Fault
from reconciler.manifests.syntax.yaml_parser import line_of

__all__ = ["Entry", "Limits", "Reading", "forget", "read"]

_MAX_WARNINGS = 100
_FEW_BYTES = 8


@dataclass(frozen=True, slots=True)
class Entry:
    """One value of a source, plain or gzipped. No message quotes anything from one that is `sensitive`."""

    source: str
    key: str
    data: bytes = field(repr=False)
    sensitive: bool = False


@dataclass(frozen=True, slots=True)
class Reading:
    manifests: tuple[Manifest, ...]
    warnings: tuple[str, ...]


@dataclass(slots=True)
class _Piece:
    """What a stretch of text yields, wherever it stands."""

    manifests: list[Manifest] = field(default_factory=list)
    warnings: list[tuple[int, str]] = field(default_factory=list)
    documents: int = 0
    alias_size: int = 0


# The key is a cryptographic hash, since one team's text must never be taken for another's.
_cache: WeighedCache[_Piece] = WeighedCache(32 * MIB)


def forget() -> None:
    """Empty the cache of parsed documents."""
    _cache.clear()


def read(entries: Iterable[Entry], limits: Limits = LIMITS) -> Reading:
    """Every object once, in the order written. The limits hold for all the entries together."""
    reader = _Reader(limits)
    # Everything is inflated first, so that too much is refused before any time goes into parsing.
    inflated = [(entry, reader.inflate(entry)) for entry in entries]
    for entry, data in inflated:
        try:
            reader.add(entry, to_utf8(data))
        except Fault as fault:
            plainer = what_instead(entry.source, entry.key, data)
            raise _problem(entry, Fault(0, plainer) if plainer else fault) from None
    warnings = reader.warnings
    if len(warnings) > _MAX_WARNINGS:
        warnings = [*warnings[:_MAX_WARNINGS], "There are more warnings than are shown."]
    return Reading(tuple(manifest for manifest, _ in reader.found.values()), tuple(warnings))


def _origin(entry: Entry, line: int) -> Origin:
    return Origin(entry.source, entry.key, line + 1, entry.sensitive)


def _problem(entry: Entry, fault: Fault) -> Problem:
    return Problem(Reason.INVALID_MANIFEST, f"{_origin(entry, fault.line)}: {fault.text}")


class _Reader:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.size = self.documents = 0
        self.found: dict[ObjectKey, tuple[Manifest, bool]] = {}
        self.warnings: list[str] = []

    def inflate(self, entry: Entry) -> bytes:
        try:
            data = inflate(entry.data, self.limits.size - self.size)
        except Fault as fault:
            raise _problem(entry, fault) from None
        if data is None:
            raise _problem(entry, _too_large(0, self.limits))
        self.size += len(data)
        return data

    def add(self, entry: Entry, text: bytes) -> None:
        if _is_stray_word(text):
            self.warnings.append(f"{_origin(entry, 0)}: this value holds no objects, and is skipped.")
            return
        for start, piece in pieces(text, lambda chunk, parser: self.piece(chunk, parser, entry.sensitive)):
            self.size += piece.alias_size
            self.documents += piece.documents
            _check_totals(start, self.size, self.documents, 0, self.limits)
            if len(self.warnings) <= _MAX_WARNINGS:
                self.warnings += [f"{_origin(entry, start + line)}: {note}" for line, note in piece.warnings]
            for cached in piece.manifests:
                line = start + cached.origin.line
                origin = _origin(entry, line)
                self.keep(Manifest(cached.key, cached.api_version, cached.body, cached.hash, origin), entry)
                _check_totals(line, 0, 0, len(self.found), self.limits)

    def keep(self, manifest: Manifest, entry: Entry) -> None:
        first, sensitive = self.found.setdefault(manifest.key, (manifest, entry.sensitive))
        if first.body != manifest.body:
            title = "this object" if sensitive or entry.sensitive else manifest.key
            raise Fault(
                manifest.origin.line - 1,
                f"{title} is also at {first.origin}, with other content. Remove one, or make them equal.",
            )

    def piece(self, chunk: bytes, parser: Parser, sensitive: bool) -> _Piece:
        key = (hashlib.sha256(chunk).digest(), parser, sensitive, self.limits)
        piece = _cache.get(key)
        if piece is None:
            piece = _parse(chunk, parser, sensitive, self.limits)
            weight = sum(len(manifest.body) + 600 for manifest in piece.manifests)
            _cache.put(key, piece, 600 + weight + 400 * len(piece.warnings))
        return piece


def _is_stray_word(text: bytes) -> bool:
    """A placeholder such as `TODO`: too short to be a manifest that was damaged."""
    word = text.strip() if len(text) <= 2 * _FEW_BYTES else b""
    return 0 < len(word) <= _FEW_BYTES and word[:1].isalnum() and b":" not in word and word != b"null"


def _too_large(line: int, limits: Limits) -> Fault:
    return Fault(
        line,
        f"the manifests exceed the limit of {in_units(limits.size)} for one set, counted after gunzip "
        "and with aliases expanded. Split them over several sets.",
    )


def _check_totals(line: int, size: int, documents: int, objects: int, limits: Limits) -> None:
    if size > limits.size:
        raise _too_large(line, limits)
    if objects > limits.objects or documents > limits.documents:
        limit = (
            f"{limits.objects:,} objects" if objects > limits.objects else f"{limits.documents:,} documents"
        )
        raise Fault(line, f"the manifests exceed the limit of {limit} for one set. Split them over several.")


def _parse(chunk: bytes, parser: Parser, sensitive: bool, limits: Limits) -> _Piece:
    piece = _Piece()
    keys: set[ObjectKey] = set()
    for index, document in enumerate(parser(chunk, limits)):
        piece.documents += 1
        piece.alias_size += document.alias_size
        _check_totals(document.line, piece.alias_size, piece.documents, 0, limits)
        secret = sensitive
        for path, line, value in _objects(document.value, (), document.line, document):
            notes: list[str] = []
            try:
                obj = clean(
                    unshare(value) if document.alias_size else value, notes.append, sensitive=sensitive
                )
            except Invalid as invalid:
                exact = line_of(chunk, index, (*path, *invalid.path))
                raise Fault(line if exact is None else exact, invalid.text) from None
            manifest = Manifest.of(obj, Origin("", "", line))
            secret = secret or manifest.key.kind == "Secret"
            piece.manifests.append(manifest)
            piece.warnings += [(line, note) for note in notes]
            keys.add(manifest.key)
            _check_totals(line, 0, 0, len(keys), limits)
        for line, key in document.repeats[: _MAX_WARNINGS + 1]:
            name = "a key" if secret else f"the key {key[:100]!r}"
            piece.warnings.append((line, f"{name} is given twice; the last one wins."))
        del piece.warnings[_MAX_WARNINGS + 1 :]
    return piece


def _objects(
    value: Any, path: FieldPath, line: int, document: Document
) -> Iterator[tuple[FieldPath, int, Any]]:
    """What should be objects in a document, with arrays and Lists opened."""
    if value is None or value == {}:
        return
    if isinstance(value, dict | list):
        line = document.lines.get(id(value), line)
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _objects(item, (*path, index), line, document)
    elif isinstance(value, dict) and _is_list(value):
        # The API server leaves the type out of the items of a typed list.
        implied = {"apiVersion": value.get("apiVersion"), "kind": value["kind"].removesuffix("List")}
        for index, item in enumerate(value.get("items") or ()):
            item_line = line
            if isinstance(item, dict) and item and not item.get("kind") and not item.get("apiVersion"):
                item, item_line = item | implied, document.lines.get(id(item), line)
            yield from _objects(item, (*path, "items", index), item_line, document)
    else:
        yield path, line, value


def _is_list(value: dict[str, Any]) -> bool:
    kind, items = value.get("kind"), value.get("items")
    if not isinstance(kind, str) or not kind.endswith("List"):
        return False
    if kind == "List":
        return items is None or isinstance(items, list)
    if isinstance(items, list):
        return all(isinstance(item, dict) for item in items)
    return "items" in value and items is None
