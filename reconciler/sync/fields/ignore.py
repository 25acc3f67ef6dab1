"""Shapes a write so that ignored fields keep their live value, and every other field lands.

An ignored field that another manager owns is left out, so that we never come between it and its field. One
that we alone own, or that lies in an atomic list or map, is sent with its live value, since leaving it out
would remove it. A list item that does not exist yet gets the manifest's values.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.spec import IgnoreRule
from reconciler.manifests.paths import compile_jq, parse_pointer, resolve_pointer
from reconciler.sync.fields.managed import FieldSet, entries, is_ours, owned_by
from reconciler.sync.fields.paths import ABSENT, Keyed, Step, align, descend


@dataclass
class _Marks:
    """The ignored places of one document, as a tree of map keys and list positions."""

    here: bool = False
    below: dict[str | int, "_Marks"] = field(default_factory=dict)

    def add(self, path: Sequence[str | int]) -> None:
        node = self
        for step in path:
            node = node.below.setdefault(step, _Marks())
        node.here = True


_UNMARKED = _Marks()


class _Owners(NamedTuple):
    """At one place of the live object: our fields, everyone else's, and those of the ignored managers."""

    ours: FieldSet | None
    others: FieldSet | None
    ignored: FieldSet | None

    def at(self, step: Step, value: Any) -> "_Owners":
        return _Owners(*(descend(fields, step, value) for fields in self))

    @property
    def granular(self) -> bool:
        """The server is seen to track this value's parts one by one."""
        return any(key != "." for fields in (self.ours, self.others) for key in fields or ())

    @property
    def holds_it_up(self) -> bool:
        """We own this map itself. In a custom resource, leaving it out would remove what others put in it."""
        return self.ours is not None and (not self.ours or "." in self.ours)

    @property
    def any(self) -> FieldSet:
        return (self.ours or {}) | (self.others or {})


def _parts(live: Any, owners: _Owners) -> Iterator[tuple[Step, Any]]:
    if isinstance(live, dict):
        yield from live.items()
    else:
        yield from zip(align([], live, owners.any)[1], live, strict=True)


def _to_keep(live: Any, owners: _Owners, step: Step | None) -> Any:
    """What must be sent of an ignored live value for all of it to stay."""
    if live is ABSENT or owners.ours is None:
        return ABSENT
    if not (owners.granular and isinstance(live, dict | list)):
        return ABSENT if owners.others is not None else live
    kept = {
        at: value
        for at, part in _parts(live, owners)
        if (value := _to_keep(part, owners.at(at, part), at)) is not ABSENT
    }
    if isinstance(live, list):
        return list(kept.values()) or ABSENT
    if isinstance(step, Keyed):
        return {key: live[key] for key, _ in step.pairs if key in live} | kept
    return kept if kept or owners.holds_it_up else ABSENT


def _shape(
    wanted: Any, live: Any, marks: tuple[_Marks, _Marks], owners: _Owners, step: Step | None, whole: bool
) -> Any:
    """`whole` says that the value lies inside one that the server replaces as a whole."""
    if marks[0].here or marks[1].here or (owners.ignored == {} and not owners.granular):
        return live if whole else _to_keep(live, owners, step)
    if not (marks[0].below or marks[1].below or owners.ignored):
        return wanted
    if not isinstance(step, str | None) and (wanted is ABSENT or live is ABSENT):
        # An item that the manifest adds or drops comes or goes whole, whatever is ignored inside it.
        if owners.ignored and "." in owners.ignored:
            return live if whole else _to_keep(live, owners, step)
        return wanted
    kind = type(live if wanted is ABSENT else wanted)
    if kind not in (dict, list) or not (live is ABSENT or isinstance(live, kind)):
        return wanted
    ours: Any = kind() if wanted is ABSENT else wanted
    theirs: Any = kind() if live is ABSENT else live
    # A value that the manifest does not send and that we do not own needs nothing sent to stay.
    whole = whole or (not owners.granular and (wanted is not ABSENT or owners.ours is not None))
    shaped = (_shape_map if kind is dict else _shape_list)(ours, theirs, marks, owners, whole)
    if isinstance(step, Keyed) and isinstance(shaped, dict):
        keys = (key for key, _ in step.pairs if key in theirs and (key in ours or key in marks[1].below))
        shaped = {key: theirs[key] for key in keys} | shaped
    if not shaped and wanted != shaped and isinstance(step, str):
        if kind is dict and owners.holds_it_up and (marks[1].below or owners.ignored):
            return shaped
        # Sent, an empty map that ignoring left behind would count as a difference of its own.
        return shaped if wanted is not ABSENT and live == shaped else ABSENT
    return shaped


def _shape_map(wanted: Any, live: Any, marks: tuple[_Marks, _Marks], owners: _Owners, whole: bool) -> Any:
    shaped = {}
    for key in wanted | live:
        part = live.get(key, ABSENT)
        below = (marks[0].below.get(key, _UNMARKED), marks[1].below.get(key, _UNMARKED))
        value = _shape(wanted.get(key, ABSENT), part, below, owners.at(key, part), key, whole)
        if value is not ABSENT:
            shaped[key] = value
    return shaped


def _shape_list(wanted: Any, live: Any, marks: tuple[_Marks, _Marks], owners: _Owners, whole: bool) -> Any:
    wanted_ids, live_ids = _pair(wanted, live, marks, owners.any)
    wanted_at = {id_: index for index, id_ in enumerate(wanted_ids)}
    live_at = {id_: index for index, id_ in enumerate(live_ids)}
    live_steps = align([], live, owners.any)[1]
    shaped: dict[Hashable, Any] = {}
    for id_ in wanted_at | live_at:
        left, right = wanted_at.get(id_, -1), live_at.get(id_, -1)
        step, part = (live_steps[right], live[right]) if right >= 0 else (left, ABSENT)
        below = (marks[0].below.get(left, _UNMARKED), marks[1].below.get(right, _UNMARKED))
        value = _shape(wanted[left] if left >= 0 else ABSENT, part, below, owners.at(step, part), step, whole)
        if value is not ABSENT:
            shaped[id_] = value
    # An item that only the live list has keeps its place: order has meaning in arguments and environments.
    order = [id_ for id_ in wanted_ids if id_ in shaped]
    for index, id_ in enumerate(live_ids):
        if id_ in shaped and id_ not in wanted_at:
            after = live_ids[index + 1 :]
            unanchored = len(order) if all(other in shaped for other in after) else index
            order.insert(next((order.index(other) for other in after if other in order), unanchored), id_)
    return [shaped[id_] for id_ in order]


def _pair(
    wanted: list[Any], live: list[Any], marks: tuple[_Marks, _Marks], fields: FieldSet
) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
    """An identity for each item of both lists.

    Where there is no key, the nth wholly ignored item of the manifest stands for the nth live one. The rest
    are paired among themselves, so that an injected item never takes the place of one of the manifest's.
    """
    items = (item for side in marks for item in side.below.values())
    ignored_fields = {key for item in items for key, mark in item.below.items() if mark.here}
    left, right = align(wanted, live, fields, ignored_fields)
    ignored = [sorted(int(index) for index, mark in side.below.items() if mark.here) for side in marks]
    if any(isinstance(step, Keyed) for step in (*left, *right)):
        for index in set(ignored[0]) & set(ignored[1]):
            if left[index] not in right and right[index] not in left:
                left[index] = right[index]  # Its key was ignored with the rest of it.
        return left, right
    rest = [
        [item for index, item in enumerate(side) if index not in skipped]
        for side, skipped in zip((wanted, live), ignored, strict=True)
    ]
    scalars = not any(isinstance(item, dict | list) for item in (*wanted, *live))
    paired = map(_by_value, rest) if scalars else align(rest[0], rest[1], fields, ignored_fields)
    ids: list[list[Hashable]] = [list(side) for side in paired]
    for side, skipped in zip(ids, ignored, strict=True):
        for nth, index in enumerate(skipped):
            side.insert(index, f"ignored {nth}")
    return ids[0], ids[1]


def _by_value(scalars: list[Any]) -> list[Hashable]:
    seen = Counter[Any]()
    ids: list[Hashable] = []
    for value in scalars:
        seen[value] += 1
        ids.append((value, seen[value]))
    return ids


def _through_keys(path: Sequence[str | int], doc: Any, other: Any) -> bool:
    """Whether the path passes a position in a list whose items have keys."""
    for step in path:
        if isinstance(step, int):
            if isinstance(align(doc, other if isinstance(other, list) else [])[0][step], Keyed):
                return True
            other = other[step] if isinstance(other, list) and step < len(other) else None
        else:
            other = other.get(step) if isinstance(other, dict) else None
        doc = doc[step]
    return False


def _pointer_marks(pointer: str, wanted: Json, live: Json, marks: tuple[_Marks, _Marks]) -> None:
    """A position means the manifest's item where it has one there, wherever that item is in the live list."""
    tokens = parse_pointer(pointer)
    for length in range(len(tokens), 0, -1):
        head = resolve_pointer(tokens[:length], wanted)
        if head is not None and isinstance(head[-1], int) and _through_keys(head, wanted, live):
            rest = tokens[length:]
            if (found := resolve_pointer(tokens, wanted)) is not None:
                marks[0].add(found)
            twin, value = _twin(head, wanted, live, renamed=not rest)
            if value is not ABSENT and (tail := resolve_pointer(rest, value) if rest else ()) is not None:
                marks[1].add((*twin, *tail))
            return
    if (found := resolve_pointer(tokens, wanted)) and isinstance(found[-1], int):
        followed = resolve_pointer((*tokens[:-1], str(found[-1] + 1)), wanted)
        if followed and resolve_pointer(tokens, live) is None:
            return  # Left out, it would give its position to the next item.
    for doc, marked in zip((wanted, live), marks, strict=True):
        if (found := resolve_pointer(tokens, doc)) is not None:
            marked.add(found)


def _twin(path: Sequence[str | int], wanted: Any, live: Any, *, renamed: bool) -> tuple[list[str | int], Any]:
    """Where the live object has what the manifest has at this path, and its value.

    With `renamed`, the last item's own key is ignored too, so a stranger at its position is taken for it.
    """
    twin: list[str | int] = []
    for step in path:
        there = step
        if isinstance(step, int) and isinstance(live, list):
            left, right = align(wanted, live)
            stranger = step < len(live) and right[step] not in left
            if left[step] in right:
                there = right.index(left[step])
            elif not (renamed and stranger and len(twin) == len(path) - 1):
                return twin, ABSENT
        elif not isinstance(live, dict) or step not in live:
            return twin, ABSENT
        twin.append(there)
        wanted, live = wanted[step], live[there]
    return twin, live


def managers_of(rules: Sequence[IgnoreRule]) -> set[str]:
    return {name for rule in rules for name in rule.managed_fields_managers} - {names.FIELD_MANAGER}


def apply_ignore_rules(
    wanted: Json, live: Json, rules: Sequence[IgnoreRule], manager: str, *, replacing: bool = False
) -> Json:
    """The body to apply over `live`; or, when `replacing`, to create in its place."""
    if not rules:
        return wanted
    managed = [
        entry for entry in entries(live["metadata"]) if entry.get("subresource") != "status" or not replacing
    ]
    ignored_managers = managers_of(rules) - {manager}
    owners = _Owners(
        owned_by(entry for entry in managed if is_ours(entry, manager)) or None,
        owned_by(entry for entry in managed if not is_ours(entry, manager)) or None,
        owned_by(entry for entry in managed if entry.get("manager") in ignored_managers) or None,
    )
    kept = {
        key: live["metadata"][key]
        for key in ("labels", "annotations", "finalizers")
        if key in live["metadata"]
    }
    identity = {key: live["metadata"][key] for key in ("name", "namespace") if key in live["metadata"]}
    live = {key: value for key, value in live.items() if key != "status"} | {"metadata": kept | identity}
    marks = (_Marks(), _Marks())
    for rule in rules:
        for pointer in rule.json_pointers:
            _pointer_marks(pointer, wanted, live, marks)
        for expression in rule.jq_path_expressions:
            for doc, marked in zip((wanted, live), marks, strict=True):
                for path in compile_jq(expression).paths(doc):
                    marked.add(path)
    shaped = _shape(wanted, live, marks, owners, None, replacing)
    return _with_identity(shaped if isinstance(shaped, dict) else {}, wanted)


def _with_identity(shaped: Json, wanted: Json) -> Json:
    """No rule can take away what names the object, or the label that says whose it is."""
    metadata = dict(shaped.get("metadata") or {})
    metadata |= {key: wanted["metadata"][key] for key in ("name", "namespace") if key in wanted["metadata"]}
    if owner := (wanted["metadata"].get("labels") or {}).get(names.OWNER_LABEL):
        metadata["labels"] = (metadata.get("labels") or {}) | {names.OWNER_LABEL: owner}
    return shaped | {"apiVersion": wanted["apiVersion"], "kind": wanted["kind"], "metadata": metadata}
