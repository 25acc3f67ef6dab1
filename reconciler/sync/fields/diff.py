"""The fields in which two versions of an object differ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from reconciler.api.encoding import Json
from reconciler.api.wording import some
from reconciler.sync.fields.managed import FieldSet, entries, owned_by
from reconciler.sync.fields.paths import ABSENT, Keyed, Path, align, descend, dotted, owns

_BOOKKEEPING = ("managedFields", "resourceVersion", "generation", "uid", "creationTimestamp")
_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


class Difference(NamedTuple):
    """`old` or `new` is ABSENT for a field that is added or removed."""

    path: Path
    old: Any
    new: Any


def _comparable(obj: Json) -> Json:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in _BOOKKEEPING}
    metadata["annotations"] = {
        k: v for k, v in (metadata.get("annotations") or {}).items() if k != _TEMPLATE_GENERATION
    }
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}


def differences(old: Json, new: Json) -> list[Difference]:
    """What differs, leaving out status and the server's bookkeeping."""
    fields = owned_by([*entries(old["metadata"]), *entries(new["metadata"])])
    return list(walk(_comparable(old), _comparable(new), fields))


def walk(old: Any, new: Any, fields: FieldSet | None = None, path: Path = ()) -> Iterator[Difference]:
    if old == new:
        return
    if (old is ABSENT and isinstance(new, dict)) or (new is ABSENT and isinstance(old, dict)):
        # A whole list item reads best as one line; a map is followed down to its values.
        if path and not isinstance(path[-1], str):
            yield Difference(path, old, new)
            return
        old, new = ({}, new) if old is ABSENT else (old, {})
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from walk(old.get(key, ABSENT), new.get(key, ABSENT), descend(fields, key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        left, right = align(old, new, fields)
        before, after = dict(zip(left, old, strict=True)), dict(zip(right, new, strict=True))
        if not all(isinstance(item, dict) for item in (*old, *new)):
            yield Difference(path, old, new)
            return
        for step in before | after:
            below = descend(fields, step) if isinstance(step, Keyed) else None
            yield from walk(before.get(step, ABSENT), after.get(step, ABSENT), below, (*path, step))
        old_order, new_order = [s for s in left if s in after], [s for s in right if s in before]
        if old_order != new_order:
            yield Difference(path, list(map(str, old_order)), list(map(str, new_order)))
    else:
        yield Difference(path, old, new)


def other_managers(live: Json, path: Path, ours: str) -> list[str]:
    """Who else owns this field of a live object."""
    found = (
        e["manager"] for e in entries(live["metadata"]) if e.get("fieldsV1") and owns(e["fieldsV1"], path)
    )
    return sorted(set(found) - {ours})


def summary(found: list[Difference]) -> str:
    """Names fields and never values, so it is safe for any object."""

    return some([dotted(difference.path) for difference in found])
