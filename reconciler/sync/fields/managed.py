"""Reads and rewrites `managedFields`: who owns what in a live object."""

from collections.abc import Iterable

from reconciler.api import names
from reconciler.api.encoding import Json, canonical, digest

FieldSet = Json
"""The server's FieldsV1 tree: `f:name`, `k:{"key":…}` and `v:value` lead to children, and `.` is the node."""

_INSTALLERS = frozenset(
    {
        "kubectl",
        "kubectl-create",
        "kubectl-replace",
        "kubectl-client-side-apply",
        "kubectl-last-applied",
        "helm",
        "Helm",
        "before-first-apply",
        "cluster-api-controller-manager",
    }
)
# ClusterResourceSet writes as "manager", the name of its binary, and so does many an operator.
_AMBIGUOUS_INSTALLER = "manager"


def entries(metadata: Json) -> list[Json]:
    return metadata.get("managedFields") or []


def is_ours(entry: Json, manager: str) -> bool:
    return (
        entry.get("manager") == manager and entry.get("operation") == "Apply" and not entry.get("subresource")
    )


def fingerprint(metadata: Json, manager: str) -> str:
    """Changes when anyone else changes or removes a field of ours, and for no other reason."""
    for entry in entries(metadata):
        if is_ours(entry, manager):
            return digest(canonical(entry.get("fieldsV1")), entry.get("time") or "")
    return "none"


def union(sets: Iterable[FieldSet]) -> FieldSet:
    merged: FieldSet = {}
    for fields in sets:
        for key, child in fields.items():
            if key not in merged:
                merged[key] = child
            elif merged[key] != child:
                merged[key] = union([merged[key] or {".": {}}, child or {".": {}}])
    return merged


def owned_by(some: Iterable[Json]) -> FieldSet:
    return union(entry.get("fieldsV1") or {} for entry in some)


def _size(fields: FieldSet) -> int:
    return sum(1 + _size(child) for child in fields.values())


def installers(metadata: Json) -> list[Json]:
    """The entries of the tools that installed this object before us."""
    main = [entry for entry in entries(metadata) if not entry.get("subresource")]
    found = [entry for entry in main if entry.get("manager") in _INSTALLERS]
    if main and not found:
        largest = max(main, key=lambda entry: _size(entry.get("fieldsV1") or {}))
        if largest.get("manager") == _AMBIGUOUS_INSTALLER and largest.get("operation") == "Update":
            found.append(largest)
    return found


def own_updates(metadata: Json) -> list[Json]:
    """What we wrote other than by apply. Left apart, it would keep alive fields that a manifest drops."""
    return [
        entry
        for entry in entries(metadata)
        if entry.get("manager") == names.FIELD_MANAGER and entry.get("operation") == "Update"
    ]


def taken_over(metadata: Json, manager: str, taken: list[Json]) -> list[Json]:
    """The managedFields with these entries merged into ours, so that our next apply can remove fields."""
    merged = [entry for entry in entries(metadata) if is_ours(entry, manager)] + taken
    ours = merged[0] | {"manager": manager, "operation": "Apply", "fieldsV1": owned_by(merged)}
    return [ours, *(entry for entry in entries(metadata) if entry not in merged)]
