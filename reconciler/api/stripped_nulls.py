"""Finds the nulls that client-side `kubectl apply` took out of a set's chart values.

kubectl reads a null as "delete this key", so the server never sees it. The only trace is the copy of the
file that kubectl keeps in an annotation.
"""

from collections.abc import Iterator
from typing import Any

import orjson

from reconciler.api.encoding import Json, dig
from reconciler.api.wording import some

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def stripped_nulls(obj: Json) -> tuple[str, ...]:
    """A warning for each chart of this set that has lost any."""
    text = dig(obj, "metadata", "annotations", _LAST_APPLIED) or ""
    try:
        written = _charts(orjson.loads(text)) if "null" in text else {}
    except orjson.JSONDecodeError:
        return ()
    return tuple(
        f"HelmChart {name}: kubectl apply stripped the null from {some(lost)}, so the chart's default stays. "
        "Apply the set with `kubectl apply --server-side --force-conflicts`, or put the null in valuesFrom."
        for name, stored in _charts(obj).items()
        if (lost := list(_lost_of_chart(written.get(name), stored)))
    )


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _charts(obj: Any) -> Json:
    return {
        str(dig(each, "name")): dig(each, "chart")
        for each in _items(dig(obj, "spec", "resources"))
        if dig(each, "chart")
    }


def _lost_of_chart(written: Any, stored: Any) -> Iterator[str]:
    yield from _lost(dig(written, "values"), dig(stored, "values"), "values")
    overrides = zip(_items(dig(written, "overrides")), _items(dig(stored, "overrides")), strict=False)
    for number, (before, after) in enumerate(overrides):
        yield from _lost(dig(before, "values"), dig(after, "values"), f"overrides[{number}].values")


def _lost(written: Any, stored: Any, path: str) -> Iterator[str]:
    """Lists are left out: Helm replaces them whole, so a null in one removes no default."""
    if isinstance(written, dict) and isinstance(stored, dict):
        for key, value in written.items():
            if value is None and key not in stored:
                yield f"{path}.{key}"
            else:
                yield from _lost(value, stored.get(key), f"{path}.{key}")
