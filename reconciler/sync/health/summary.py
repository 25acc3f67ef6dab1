"""What a status says, in a line. A rule in CEL gives only a verdict, and this is the likely cause of it."""

from typing import Any

from reconciler.api.encoding import Json, dig

_BAD_WHEN_TRUE = frozenset(
    {"Degraded", "Stalled", "Failed", "Failure", "Error", "Denied", "InvalidRequest", "Reconciling"}
)
_BAD_WHEN_FALSE = frozenset(
    {"Ready", "Available", "Reconciled", "Accepted", "Programmed", "ResolvedRefs", "Issuing", "Healthy"}
)
_FIELDS = (("phase",), ("state",), ("status",), ("ceph", "health"), ("calicoVersion",), ("message",))
_MOST_CONDITIONS = 2


def _maps(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def summary(obj: Json) -> str:
    """The text is the cluster's, and needs scrubbing."""
    status = obj.get("status")
    parts = [
        f"{'.'.join(path)}: {value}"
        for path in _FIELDS
        if isinstance(value := dig(status, *path), str) and value
    ]
    holders = [status, *_maps(dig(status, "parents"))]
    bad = [
        condition
        for holder in holders
        for condition in _maps(dig(holder, "conditions"))
        if str(condition.get("type"))
        in (_BAD_WHEN_TRUE if condition.get("status") == "True" else _BAD_WHEN_FALSE)
    ]
    for condition in sorted(bad, key=lambda condition: not condition.get("message"))[:_MOST_CONDITIONS]:
        words = (str(condition[key]) for key in ("reason", "message") if condition.get(key))
        parts.append(": ".join([f"{condition['type']} is {condition.get('status')}", *words]))
    return "; ".join(parts)
