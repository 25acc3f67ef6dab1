"""The words that are known to be public, for text in which a secret may stand in any form."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from reconciler.sources.helm.model import Release
from reconciler.sources.helm.values import scalars
from reconciler.sources.redact import SHORTEST

WORD = re.compile(r"[^\W_]+")


def secret_values(release: Release) -> set[str]:
    """The strings and numbers of a release's values that come from Secrets. All, if it cannot tell."""
    return set(_differing(release.values, release.stand_in)) if release.sensitive else set()


def _differing(real: Any, other: Any) -> Iterator[str]:
    if isinstance(real, dict) and isinstance(other, dict):
        for key, member in real.items():
            yield from _differing(member, other[key]) if key in other else scalars({key: member}, keys=True)
    elif isinstance(real, list) and isinstance(other, list) and len(real) == len(other):
        for pair in zip(real, other, strict=True):
            yield from _differing(*pair)
    elif real != other:
        yield from scalars(real)


class PublicWords:
    """The words of public texts, in any case, except those that a secret contains too."""

    def __init__(self, public: Iterable[str], secrets: Iterable[str]) -> None:
        self._words = {word for text in public for word in WORD.findall(text.lower())}
        self._secrets = "\n".join(secrets).lower()

    def __contains__(self, word: object) -> bool:
        lower = str(word).lower()
        return lower in self._words and not (len(lower) >= SHORTEST and lower in self._secrets)
