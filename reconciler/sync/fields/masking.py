"""Differences as they may be shown: with every secret value masked."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.sources.redact import MASK, Redactor
from reconciler.sources.values import secret_texts
from reconciler.sync.fields.diff import Difference
from reconciler.sync.fields.paths import ABSENT, Path, dotted

_COPY_OF_ITSELF = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
_OUR_LABEL = ("metadata", "labels", names.OWNER_LABEL)


class FieldChange(NamedTuple):
    path: str
    old: Any
    new: Any

    def wire(self) -> Json:
        """A side that is absent is left out."""
        return {key: value for key, value in self._asdict().items() if value is not ABSENT}


def _is_secret(path: Path, sides: list[Any], redactor: Redactor) -> bool:
    keys = tuple(step for step in path if isinstance(step, str))
    return redactor.hides(keys, sides) or any(map(redactor.taints, secret_texts(sides)))


def shown(differences: Iterable[Difference], redactor: Redactor, *, sensitive: bool) -> list[FieldChange]:
    """If either side holds a secret, both are masked: the other is its old or its new value."""
    result = []
    for path, old, new in differences:
        if path == _OUR_LABEL:
            continue
        sides = [side for side in (old, new) if side is not ABSENT]
        if sensitive or path == _COPY_OF_ITSELF or (redactor and _is_secret(path, sides, redactor)):
            old, new = (side if side is ABSENT else MASK for side in (old, new))
        result.append(FieldChange(redactor.scrub(dotted(path)), old, new))
    return result
