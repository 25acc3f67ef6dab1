"""Paths into objects in which list items go by key, never by position where a key exists."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import orjson

from reconciler.api.encoding import canonical, dig
from reconciler.sync.fields.managed import FieldSet

ABSENT: Any = object()

# For lists whose keys the server does not name, as in an atomic list of a custom resource.
_LIKELY_KEYS = (
    ("name",),
    ("containerPort", "protocol"),
    ("port", "protocol"),
    ("mountPath",),
    ("name", "namespace"),
    ("metadata.name",),
    *((key,) for key in ("key", "id", "type", "host", "path", "ip", "topologyKey")),
)
_KEY_DEFAULTS = {"protocol": "TCP", "namespace": ""}


class Keyed(NamedTuple):
    """The list item whose key fields have these values."""

    pairs: tuple[tuple[str, Any], ...]

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.pairs)


Step = str | int | Keyed
Path = tuple[Step, ...]


def _keyed(items: Sequence[Any], keys: Sequence[str], *, gaps: bool) -> list[Step] | None:
    """With `gaps`, one item among others may lack its key, as the toleration of every taint does."""
    steps: list[Step] = []
    for item in items:
        if not isinstance(item, dict):
            return None
        found = ((key, item.get(key, dig(item, *key.split(".")))) for key in keys)
        pairs = tuple((key, _KEY_DEFAULTS.get(key) if value is None else value) for key, value in found)
        if not all(isinstance(v, str | int) or (v is None and gaps and len(items) > 1) for _, v in pairs):
            return None
        steps.append(Keyed(pairs))
    return steps if len(set(steps)) == len(steps) else None


def align(
    left: Sequence[Any], right: Sequence[Any], fields: FieldSet | None = None, avoid: Collection[object] = ()
) -> tuple[list[Step], list[Step]]:
    """A step for each item of two versions of a list, equal where the items are the same one.

    The fields in `avoid` may differ within one item, and so are no key.
    """
    declared = next((tuple(orjson.loads(key[2:])) for key in fields or () if key.startswith("k:")), None)
    usable = [keys for keys in (declared, *_LIKELY_KEYS) if keys and not any(key in avoid for key in keys)]
    for gaps in (False, True):
        for keys in usable:
            ours, theirs = _keyed(left, keys, gaps=gaps), _keyed(right, keys, gaps=gaps)
            if ours is not None and theirs is not None:
                return ours, theirs
    return list(range(len(left))), list(range(len(right)))


def descend(fields: FieldSet | None, step: Step, value: Any = None) -> FieldSet | None:
    """The part of a field set below one step, or None where it holds nothing there."""
    if not fields:
        return None
    if isinstance(step, str):
        return fields.get(f"f:{step}")
    if isinstance(step, int):
        return None if value is ABSENT else fields.get(f"v:{canonical(value).decode()}")
    wanted = dict(step.pairs)
    exact = fields.get(f"k:{canonical(wanted).decode()}")
    if exact is not None:
        return dict(exact)
    return next(
        (child for key, child in fields.items() if key[:2] == "k:" and orjson.loads(key[2:]) == wanted),
        None,
    )


def owns(fields: FieldSet | None, path: Path) -> bool:
    """Whether the set holds this field, something in it, or an atomic value around it."""
    for step in path:
        if fields == {}:
            return True
        fields = descend(fields, step)
    return fields is not None


def _plain(key: str) -> bool:
    return re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key) is not None


def dotted(path: Path) -> str:
    """For people: `spec.containers[name=app].image`."""
    parts = (f".{step}" if isinstance(step, str) and "." not in step else f"[{step}]" for step in path)
    return "".join(parts).removeprefix(".")


def as_jq(path: Path) -> str:
    """For an ignore rule: `.spec.containers[] | select(.name == "app") | .image`."""
    text = ""
    for step in path:
        if isinstance(step, Keyed):
            tests = " and ".join(f".{key} == {canonical(value).decode()}" for key, value in step.pairs)
            text += f"[] | select({tests}) | "
        elif isinstance(step, int):
            text += f"[{step}]"
        else:
            text += f".{step}" if _plain(step) else f".{canonical(step).decode()}"
    return text.removesuffix(" | ")
