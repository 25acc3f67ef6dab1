"""Reads the health of live objects."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from reconciler.api.encoding import Json, dig
from reconciler.kube.client import Client
from reconciler.kube.discovery import STORAGE_CLASSES
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.concurrency import each
from reconciler.sync.health import promises
from reconciler.sync.health.expressions import DEFAULT_RULES, HealthRules
from reconciler.sync.health.rules import HEALTHY, Health, HealthState
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.state.connection import Access


class ObjectHealth(NamedTuple):
    key: ObjectKey
    health: Health
    live: Json | None = None
    missing: bool = False
    images: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class HealthReport:
    objects: list[ObjectHealth]

    @property
    def unhealthy(self) -> list[ObjectHealth]:
        """The failed ones first."""
        found = [o for o in self.objects if o.health.state != HealthState.HEALTHY]
        return sorted(found, key=lambda o: o.health.state != HealthState.FAILED)

    @property
    def scores(self) -> dict[Hashable, int | None]:
        return {
            o.key: None if o.health.state == HealthState.HEALTHY else o.health.score for o in self.objects
        }

    @property
    def no_pods(self) -> bool:
        workloads = [o for o in self.objects if o.key.group_kind in kinds.WORKLOADS]
        return bool(workloads) and not any(o.health.pods for o in workloads)


async def _waits_for_consumer(client: Client, claim: Json) -> bool:
    name = dig(claim, "spec", "storageClassName")
    if not name or dig(claim, "metadata", "annotations", "volume.kubernetes.io/selected-node"):
        return False
    storage_class = await client.get(STORAGE_CLASSES.path(name=name))
    return bool(dig(storage_class, "volumeBindingMode") == "WaitForFirstConsumer")


def images_of(key: ObjectKey, live: Json) -> list[str]:
    pod = dig(live, "spec", "template", "spec") if key.group_kind in kinds.WORKLOADS else None
    containers = (*(dig(pod, "initContainers") or ()), *(dig(pod, "containers") or ()))
    return [container["image"] for container in containers if container.get("image")]


async def _observe_one(access: Access, ledger: Ledger, key: ObjectKey, rules: HealthRules) -> ObjectHealth:
    entry = ledger.objects.get(key)
    try:
        api = await access.locate(key, entry.api_version if entry else "")
        client = access.admin if entry and entry.uid else access.client
        by_convention = not rules.covers(key)
        live, columns = None, list[Json]()
        if api and by_convention and kinds.is_custom(key):
            live, columns = await promises.get_with_columns(client, api.path(key.namespace, key.name))
        elif api:
            live = await client.get(api.path(key.namespace, key.name))
        if api is None or live is None:
            if entry and (entry.expires or (entry.foreign and key.group_kind == kinds.JOB)):
                return ObjectHealth(key, HEALTHY)
            return ObjectHealth(key, Health(HealthState.PROGRESSING, "it does not exist"), missing=True)
        health = await rules.assess(key, live)
        if columns and health.state == HealthState.HEALTHY:
            health = await promises.assess(access.admin, ledger.ref, api, columns, live)
        unbound = key.group_kind == kinds.CLAIM and health.state == HealthState.PROGRESSING
        if unbound and by_convention and await _waits_for_consumer(access.admin, live):
            health = HEALTHY
    except ApiError as error:
        return ObjectHealth(key, Health(HealthState.PROGRESSING, f"it cannot be read: {error.message}"))
    return ObjectHealth(
        key, health, None if health.state == HealthState.HEALTHY else live, images=images_of(key, live)
    )


async def _observe_crds(
    access: Access, ledger: Ledger, group: str, crds: Sequence[ObjectKey], fresh: bool
) -> list[ObjectHealth]:
    """Discovery lists a kind once its CRD is established, which spares reading a megabyte to see that.

    A server establishes them one by one, so the others are read only as far as the first that it is still at.
    """
    served: set[str] = set()
    with suppress(ApiError):
        plurals = access.discovery.plurals_now if fresh else access.discovery.plurals
        served = await plurals(group, {key.name.partition(".")[0] for key in crds})
    objects, pending = [], False
    for key in crds:
        if key.name.partition(".")[0] in served:
            objects.append(ObjectHealth(key, HEALTHY))
        elif pending:
            objects.append(ObjectHealth(key, Health(HealthState.PROGRESSING, "it is not served yet")))
        else:
            objects.append(await _observe_one(access, ledger, key, DEFAULT_RULES))
            pending = objects[-1].health.state == HealthState.PROGRESSING
    return objects


async def observe(
    access: Access,
    ledger: Ledger,
    keys: Iterable[ObjectKey],
    extra: Iterable[ObjectKey] = (),
    *,
    rules: HealthRules = DEFAULT_RULES,
    fresh: bool = False,
) -> HealthReport:
    """The health of those of `keys` that have any, and of every one of `extra`, which must at least exist.

    Without `fresh`, a CRD that was once seen to be served is taken to be so still.
    """
    wanted = dict.fromkeys([*filter(rules.has_health, keys), *extra])
    others: list[ObjectKey] = []
    groups: dict[str, list[ObjectKey]] = {}
    for key in wanted:
        if key.group_kind == kinds.CRD and not rules.covers(key):
            groups.setdefault(key.name.partition(".")[2], []).append(key)
        else:
            others.append(key)
    seen = await each(others, lambda key: _observe_one(access, ledger, key, rules))
    by_group = await each(groups, lambda group: _observe_crds(access, ledger, group, groups[group], fresh))
    found = {found.key: found for found in chain(seen, *by_group)}
    return HealthReport([found[key] for key in wanted])
