"""What migrating one ClusterResourceSet would do, and what stands in its way. Writes nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.errors import UserError
from reconciler.api.sets import ADDON_SET, AddonSet, api_path
from reconciler.api.wording import some
from reconciler.fleet.clusters.model import Cluster
from reconciler.kube.client import Client
from reconciler.kube.discovery import CONFIG_MAPS, SECRETS
from reconciler.kube.errors import ApiError
from reconciler.operations import read
from reconciler.operations.migrate.cluster_resource_set import KIND, ClusterResourceSet
from reconciler.operations.plan import Group, plan_fleet
from reconciler.sources.local import live_lookup


class MigrateOptions(NamedTuple):
    changes: bool = False
    unreachable: bool = False
    exec: Collection[str] = ()


class Source(NamedTuple):
    what: str
    path: str
    owned: bool
    listed: bool
    other_owners: Sequence[str]


@dataclass(slots=True)
class Preflight:
    old: ClusterResourceSet
    existing: Json | None = None
    sources: list[Source] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)
    applied: int = 0
    further: list[str] = field(default_factory=list)
    """The clusters that match, and on which the old set has applied nothing."""
    changes: list[Group] = field(default_factory=list)
    """What the new set would do that the old one would not."""
    notes: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)


async def sources_of(client: Client, old: ClusterResourceSet) -> list[Source]:
    """Those that it lists, and those that it once listed: it stays their owner."""
    found = []
    for kind, api in (("ConfigMap", CONFIG_MAPS), ("Secret", SECRETS)):
        for obj in await client.list(api.path(old.ref.namespace), metadata=True):
            name, owners = obj["metadata"]["name"], obj["metadata"].get("ownerReferences") or ()
            owned, listed = any(map(old.is_owner, owners)), (kind, name) in old.sources
            others = [o["name"] for o in owners if o["kind"] == KIND and not old.is_owner(o)]
            if owned or listed:
                found.append(
                    Source(f"{kind} {name}", api.path(old.ref.namespace, name), owned, listed, others)
                )
    return found


async def _vet(client: Client, result: Preflight) -> None:
    old = result.old
    if result.existing and not old.became(result.existing):
        raise UserError(f"{old.ref} exists already, with other sources or clusters. Delete or rename it.")
    if result.existing:
        return
    if old.obj["metadata"].get("deletionTimestamp") and old.pause is None:
        raise UserError("It is being deleted, and its sources with it. Save them now.")
    try:
        path = api_path(ADDON_SET, old.ref.namespace)
        await client.request("POST", path, old.converted(), params={"dryRun": "All"})
    except ApiError as error:
        raise UserError(f"The new set would be refused: {error}") from None


async def preflight(client: Client, old: ClusterResourceSet, options: MigrateOptions) -> Preflight:
    result = Preflight(old, await client.get(old.ref.path), await sources_of(client, old))
    present = {source.what for source in result.sources}
    result.notes += [
        f"{kind} {name} does not exist. Before --finish, create it or take it out of the new set."
        for kind, name in old.sources
        if f"{kind} {name}" not in present
    ]
    result.notes += [
        f"{source.what} is also owned by {KIND} {some(source.other_owners)}: migrate that before deleting it."
        for source in result.sources
        if source.other_owners
    ]
    if names.PAUSED in old.converted()["metadata"]["annotations"]:
        result.notes.append(f"It is paused, so the new set is too, by the annotation {names.PAUSED}.")
    try:
        await _vet(client, result)
        if not result.existing:
            await _rehearse(client, result, options)
    except UserError as error:
        result.obstacles.append(str(error))
    return result


def _judge(result: Preflight, group: Group, options: MigrateOptions, *, served: bool, once: bool) -> None:
    """Where the old set has not `served`, an install is due, and only what is there already can be hurt."""
    if group.error or group.skipped:
        where = some([cluster.name for cluster in group.clusters])
        said = f"{where} cannot be looked at: {str(group.error or group.skipped).rstrip('.')}."
        if options.unreachable or (not served and (once or group.skipped)):
            result.notes.append(said)
        else:
            result.obstacles.append(f"{said} To go on without that, give --allow-unreachable.")
    # An adoption without fields adds only our label.
    changes = [change for change in group.changes if change.action != "change" or change.fields]
    if not served:
        occupied = any(change.action not in ("create", "hook") for change in group.changes)
        changes = [change for change in changes if occupied and change.action != "create"]
    if changes and not once:
        result.changes.append(replace(group, changes=changes))


async def _rehearse(client: Client, result: Preflight, options: MigrateOptions) -> None:
    old, obj = result.old, result.old.converted()
    addon_set, applied = AddonSet.of(obj), await old.applied(client)
    cache = await read.load_cache(client, old.ref.namespace, exact=True)
    matched = cache.matched(addon_set)
    result.clusters = matched
    # A paused cluster is served again one day, so what would happen then counts as well.
    cache.clusters = {c.key: replace(c, paused=False) for c in matched}
    result.further = sorted(c.name for c in matched if c.key not in applied)
    result.applied = len(matched) - len(result.further)
    if not any(source.listed for source in result.sources):
        return
    # A missing source is noted already, and holds up neither the old set nor the new one.
    present = {source.what for source in result.sources}
    obj["spec"]["resources"] = [r for r in obj["spec"]["resources"] if f"{r['kind']} {r['name']}" in present]
    foreseen = await plan_fleet(client, obj, cache, live_lookup(client), options.exec)
    for group in foreseen.groups:
        for served in (True, False):
            if clusters := [cluster for cluster in group.clusters if (cluster.key in applied) == served]:
                _judge(
                    result,
                    replace(group, clusters=clusters),
                    options,
                    served=served,
                    once=addon_set.spec.once,
                )
    if result.changes and not options.changes:
        result.obstacles.append(
            "The new set would change what runs, as shown. Put the live values in the sources,"
            " or give --allow-changes."
        )
