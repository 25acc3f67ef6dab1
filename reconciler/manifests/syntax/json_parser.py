"""A stream of JSON values to plain values, parsed by the standard library.

JSON is not quite YAML (surrogate pairs, values in a row, long keys). `json.loads` tells neither the line of
an object nor that a key was given twice, cannot stop at a limit, and holds the GIL for a whole document. So
the library's readers of objects and arrays are called directly, with a hook that sees each value.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from reconciler.manifests.limits import Limits
from reconciler.manifests.syntax.scalars import json_number
from reconciler.manifests.syntax.tree import LINED_DEPTH, Document, Fault, Malformed, too_deep, too_many_nodes

_NOT_SPACE = re.compile(r"[^ \t\n]")
_NOT_FINITE = re.compile(r"(?:NaN|-?Infinity)\s*[,\]}]")
_SURROGATE = re.compile("[\ud800-\udfff]")

_DECODER: Any = json.JSONDecoder(
    parse_int=lambda digits: json_number(int(digits) if len(digits) <= 20 else float(digits)),
    parse_float=lambda digits: json_number(float(digits)),
)


def parse_json(text: bytes, limits: Limits) -> Iterator[Document]:
    source, end = text.decode().rstrip(), 0
    reader = _Reader(limits)
    while start := _NOT_SPACE.search(source, end):
        try:
            document, end = reader.read(source, start.start())
        except json.JSONDecodeError as error:
            raise _syntax_fault(error) from None
        yield document


def _syntax_fault(error: json.JSONDecodeError) -> Fault:
    line = error.lineno - 1
    # As YAML these two would be read without complaint, as strings.
    if error.doc.startswith(("//", "/*"), error.pos):
        return Fault(line, "JSON has no comments. Remove this one, or write YAML.")
    if _NOT_FINITE.match(error.doc, error.pos):
        return Fault(line, "JSON has no infinity or NaN. Write a number, or put this in quotes.")
    if error.pos == len(error.doc):
        return Malformed(line, "invalid JSON: the text ends too early. Restore the rest of the file.")
    # The library's phrases are constants, and quote no input.
    problem = error.msg.lower().removesuffix(" at").removesuffix(" starting")
    return Malformed(line, f"invalid JSON: {problem}. Check the quotes, commas and brackets.")


def _check_text(text: str, line: int) -> None:
    if not text.isascii() and _SURROGATE.search(text):
        raise Fault(line, "a \\u escape is half of a surrogate pair. Complete or remove it.")


class _Reader:
    """Keeps the lines, the repeated keys and the limits while the library parses."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.line = self.position = 0

    def read(self, text: str, start: int) -> tuple[Document, int]:
        self.document, self.nodes = Document(), 0
        # The line of each value so far: of the document, and of every map and list that is open.
        self.open: list[list[int]] = [[]]
        self.document.value, end = self.value(text, start)
        self.document.line = self.open[0][0]
        self.document.repeats.sort()
        return self.document, end

    def value(self, text: str, start: int) -> tuple[Any, int]:
        self.line = line = self.line + text.count("\n", self.position, start)
        self.position = start
        self.open[-1].append(line)
        self.count(1)
        if not text.startswith(("{", "["), start):
            return self.scalar(text, start)
        if len(self.open) > self.limits.nesting:
            raise too_deep(line, self.limits)
        self.open.append([])
        if text[start] == "{":
            value, end = _DECODER.parse_object((text, start + 1), True, self.value, None, self.mapping)
        else:
            value, end = _DECODER.parse_array((text, start + 1), self.value)
        self.open.pop()
        if len(self.open) <= LINED_DEPTH + 1:
            self.document.lines[id(value)] = line
        return value, end

    def scalar(self, text: str, start: int) -> tuple[Any, int]:
        if text.startswith(("NaN", "Infinity", "-Infinity"), start):  # Python's additions to JSON
            raise json.JSONDecodeError("Expecting value", text, start)
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise Fault(self.line, "this number is too large to store. Put it in quotes.") from None
        if isinstance(value, str):
            _check_text(value, self.line)
        return value, end

    def mapping(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        self.count(len(pairs))
        mapping: dict[str, Any] = {}
        for (key, value), line in zip(pairs, self.open[-1], strict=True):
            _check_text(key, line)
            if key in mapping:
                self.document.repeats.append((line, key))
            mapping[key] = value
        return mapping

    def count(self, nodes: int) -> None:
        self.nodes += nodes
        if self.nodes > self.limits.nodes:
            raise too_many_nodes(self.line, self.limits)
