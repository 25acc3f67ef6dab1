"""Undoes the edits that an apply cannot: those that put something else in the place of a field of ours.

An apply merges, so it would leave another manager's `valueFrom` beside our `value`, or their renumbered port
beside ours of the same name, and the server refuses the two together.
"""

from typing import Any

from reconciler.api.encoding import Json
from reconciler.sync.fields.paths import align

_HANDLERS = frozenset({"exec", "httpGet", "tcpSocket", "grpc", "sleep"})
_HAVE_A_HANDLER = frozenset({"livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop"})


def _alternatives(field: str, keys: set[str]) -> set[str]:
    """The keys of which only one may be set, in the value of this field or in its items."""
    if field in ("volumes", "valueFrom"):
        return keys - {"name"}
    if field in _HAVE_A_HANDLER:
        return keys & _HANDLERS
    return keys & {"value", "valueFrom"} if field == "env" else set()


def _renumbered(wanted: list[Json], live: list[Json]) -> list[Json]:
    number = "port" if "port" in wanted[0] else "containerPort"
    # Only a Service's one port may go unnamed, so there the lack of a name identifies it too.
    named = {port.get("name"): port for port in wanted if port.get("name") or number == "port"}
    return [
        port | {number: ours.get(number), "protocol": ours.get("protocol", "TCP")}
        if (ours := named.get(port.get("name")))
        else port
        for port in live
    ]


def _resolved(wanted: Any, live: Any, field: str) -> Any:
    if isinstance(wanted, dict) and isinstance(live, dict):
        merged = {key: _resolved(wanted.get(key), value, key) for key, value in live.items()}
        choices = _alternatives(field, {*wanted, *live})
        if (ours := choices & wanted.keys()) and choices - ours:
            merged = {key: value for key, value in merged.items() if key not in choices}
            merged |= {key: wanted[key] for key in ours}
        return merged
    if isinstance(wanted, list) and isinstance(live, list) and wanted:
        if field == "ports" and all(isinstance(port, dict) for port in (*wanted, *live)):
            return _renumbered(wanted, live)
        left, right = align(wanted, live)
        twins = dict(zip(left, wanted, strict=True))
        return [_resolved(twins.get(step), item, field) for step, item in zip(right, live, strict=True)]
    return live


def resolving_patch(body: Json, live: Json) -> Json | None:
    """For a built-in kind, a merge patch that gives each such place back to the manifest."""
    spec = _resolved(body.get("spec"), live.get("spec"), "spec")
    return None if spec == live.get("spec") else {"spec": spec}
