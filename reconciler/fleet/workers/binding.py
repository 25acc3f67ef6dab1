"""Writes a cluster's binding, and only when it would differ."""

from collections.abc import Mapping

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.errors import Problem, Reason
from reconciler.api.sets import BINDING, SetRef, api_path
from reconciler.api.status import Phase
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.runtime.cache import Binding
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.fleet.status.conditions import condition
from reconciler.kube.errors import ApiError
from reconciler.kube.informer import Key

_WORST_FIRST = (Phase.FAILED, Phase.DRIFTED, Phase.PROGRESSING, Phase.WAITING, Phase.READY)


def _conditions(
    before: list[Json], entries: Mapping[SetRef, BindingEntry], problem: Problem | None
) -> list[Json]:
    if problem:
        return [
            condition(before, type_, False, problem.reason, problem.message)
            for type_ in ("Reachable", "Ready")
        ]
    worst = min(entries.values(), key=lambda entry: _WORST_FIRST.index(Phase(entry["phase"])))
    ready = worst["phase"] == Phase.READY
    reason, message = (
        (Reason.APPLIED, "") if ready else (worst["reason"], f"{worst['name']}: {worst['message']}")
    )
    return [
        condition(before, "Reachable", True, "Reachable"),
        condition(before, "Ready", ready, reason, message),
    ]


async def write(
    services: Services, cluster: Cluster, entries: dict[SetRef, BindingEntry], problem: Problem | None
) -> None:
    old = services.cache.bindings.get(cluster.key)
    conditions = _conditions(old.conditions if old else [], entries, problem)
    owner = dict(zip(("apiVersion", "kind", "name", "uid"), cluster.owner, strict=True))
    if old and (old.owner, old.conditions, old.entries) == (owner["uid"], conditions, entries):
        return
    body = {
        "apiVersion": names.API_VERSION,
        "kind": BINDING,
        "metadata": {
            "name": cluster.name,
            "ownerReferences": [owner],
            "resourceVersion": old.version if old else "",
        },
        "status": {"conditions": conditions, "sets": list(entries.values())},
    }
    path = api_path(BINDING, *cluster.key)
    try:
        method, target = ("PUT", path) if old else ("POST", api_path(BINDING, cluster.namespace))
        reply = await services.client.request(method, target, body, metadata=True)
    except ApiError as error:
        if error.code in (404, 409):
            current = await services.client.get(path)
            services.listener.binding_written(cluster.key, Binding.of(current) if current else None)
        raise
    services.listener.binding_written(
        cluster.key, Binding(reply["metadata"]["resourceVersion"], owner["uid"], conditions, entries)
    )


async def delete(services: Services, key: Key) -> None:
    if key in services.cache.bindings:
        await services.client.delete(api_path(BINDING, *key))
        services.listener.binding_written(key, None)
