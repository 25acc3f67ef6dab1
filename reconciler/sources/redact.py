"""Keeps secret values out of messages and diffs. API servers and webhooks quote what they were sent."""

from collections.abc import Iterable, Iterator
from typing import Any

MASK = "***"
SHORTEST = 4
"""A shorter text occurs by chance in any message, so it is masked only where it stands in quotes."""
_FRAGMENT = 8

FieldNames = tuple[str, ...]
"""The keys that lead to a field, in any object and through any item of a list."""


class Redactor:
    """`texts` are whole values, and mask any field that contains one.

    `fields` may derive from the texts. So if there are any texts, they are masked whatever they hold.

    `parts` are the secret stretches of longer values. A message may quote one cut short, so any eight
    characters of a part are masked there too.
    """

    def __init__(
        self, texts: Iterable[str] = (), *, parts: Iterable[str] = (), fields: Iterable[FieldNames] = ()
    ) -> None:
        self._texts = frozenset(filter(None, texts))
        self._parts = frozenset(part for part in parts if len(part) >= SHORTEST)
        self._fields = frozenset(fields)

    def __bool__(self) -> bool:
        return bool(self._texts or self._parts)

    def plus(self, texts: Iterable[str]) -> "Redactor":
        return self.joined(Redactor(texts))

    def joined(self, other: "Redactor") -> "Redactor":
        return Redactor(
            self._texts | other._texts, parts=self._parts | other._parts, fields=self._fields | other._fields
        )

    def scrub(self, message: str) -> str:
        """All is found before anything is replaced, so that masking one secret cannot hide the next."""
        pieces, done = [], 0
        for start, end in sorted(self._found(message)):
            if start >= done:
                pieces += [message[done:start], MASK]
            done = max(done, end)
        return "".join([*pieces, message[done:]])

    def _found(self, message: str) -> Iterator[tuple[int, int]]:
        for text in (*self._texts, *self._parts):
            for quote in ("",) if len(text) >= SHORTEST else "\"'":
                at = -1
                while (at := message.find(quote + text + quote, at + 1)) >= 0:
                    yield at + len(quote), at + len(quote) + len(text)
        if parts := "\0".join(self._parts):
            starts = range(len(message) - _FRAGMENT + 1)
            yield from ((at, at + _FRAGMENT) for at in starts if message[at : at + _FRAGMENT] in parts)

    def scrub_within(self, value: Any) -> Any:
        """The same for every string in JSON data."""
        if isinstance(value, dict):
            return {key: self.scrub_within(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self.scrub_within, value))
        return self.scrub(value) if isinstance(value, str) else value

    def taints(self, value: str) -> bool:
        return any(text in value if len(text) >= SHORTEST else text == value for text in self._texts)

    def hides(self, path: FieldNames, value: Any) -> bool:
        """Whether the JSON data at this path is or holds a secret field, or has a secret key."""
        if self._texts and path in self._fields:
            return True
        if isinstance(value, dict):
            return any(key in self._texts or self.hides((*path, key), part) for key, part in value.items())
        return isinstance(value, list) and any(self.hides(path, item) for item in value)
