"""The writes of a migration, in the order that loses nothing wherever it is cut short.

The pause comes first, or Cluster API would own the sources again. The new set comes last, so one that exists
has its ledgers.
"""

from collections.abc import AsyncIterator

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import UserError
from reconciler.api.sets import ADDON_SET, api_path
from reconciler.api.wording import counted, some
from reconciler.kube.client import MERGE_PATCH, Client
from reconciler.kube.edits import edit_metadata
from reconciler.kube.errors import ApiError
from reconciler.operations import read, wait
from reconciler.operations.migrate.cluster_resource_set import FINALIZER, OUR_PAUSE, ClusterResourceSet
from reconciler.operations.migrate.preflight import MigrateOptions, Preflight, sources_of
from reconciler.operations.migrate.seed_ledgers import carry_over
from reconciler.sources.local import live_lookup

MOVE_LABEL = "clusterctl.cluster.x-k8s.io/move"


def _disowned(old: ClusterResourceSet, metadata: Json) -> Json:
    return {"ownerReferences": [o for o in metadata.get("ownerReferences", ()) if not old.is_owner(o)]}


async def _pause_and_free(client: Client, old: ClusterResourceSet) -> AsyncIterator[str]:
    def paused(metadata: Json) -> Json:
        if metadata.get("generation") != old.obj["metadata"].get("generation"):
            raise UserError("It was edited a moment ago. Run this again.")
        return {"annotations": {names.PAUSED: OUR_PAUSE} | metadata.get("annotations", {})}

    def freed(metadata: Json) -> Json:
        # clusterctl moved it for its owner's sake. From now on it takes the label.
        return _disowned(old, metadata) | {"labels": {MOVE_LABEL: ""} | metadata.get("labels", {})}

    await edit_metadata(client, old.path, paused)
    if old.pause is None:
        yield "Paused it."
    for source in await sources_of(client, old):
        await edit_metadata(client, source.path, freed)
        if source.owned:
            yield f"Freed {source.what}."


async def take_over(client: Client, found: Preflight, options: MigrateOptions) -> AsyncIterator[str]:
    """Says each step once it is done."""
    old, new = found.old, found.old.converted()
    async for step in _pause_and_free(client, old):
        yield step
    if found.existing:
        yield f"{old.ref} exists."
        return
    if new["spec"]["strategy"] == "ApplyOnce":
        failures = await carry_over(client, old, found.clusters, options)
        if failures:
            said = some([f"{name} ({why})" for name, why in sorted(failures.items())], separator="; ")
            if not options.unreachable:
                raise UserError(f"Nothing was carried over to {said}. It stays paused: run this again.")
            yield f"Nothing was carried over to {said}. Whatever is missing there will be created."
        yield f"Carried over what was applied on {counted(max(found.applied - len(failures), 0), 'cluster')}."
    await client.request("POST", api_path(ADDON_SET, old.ref.namespace), new)
    yield f"Created {old.ref}."


async def _leave_bindings(client: Client, old: ClusterResourceSet) -> None:
    """What Cluster API does when a set is deleted, but not for a paused one."""
    api, namespace = old.bindings_api, old.ref.namespace
    for binding in await client.list(api.path(namespace)):
        metadata, entries = binding["metadata"], dig(binding, "spec", "bindings") or []
        rest = [entry for entry in entries if entry["clusterResourceSetName"] != old.ref.name]
        path, version = api.path(namespace, metadata["name"]), metadata["resourceVersion"]
        if rest == entries:
            continue
        if rest:
            patch = {"metadata": _disowned(old, metadata) | {"resourceVersion": version}}
            await client.request(
                "PATCH", path, patch | {"spec": {"bindings": rest}}, content_type=MERGE_PATCH
            )
        else:
            await client.delete(path, resourceVersion=version)


async def finish(client: Client, old: ClusterResourceSet, options: MigrateOptions) -> AsyncIterator[str]:
    """Delete the old set, once its successor has done its work."""
    new = await client.get(old.ref.path)
    if not (new and old.became(new)):
        raise UserError("It has no successor yet. Run: addonset migrate --apply")
    cache = await read.load_cache(client, old.ref.namespace, new, exact=True)
    lack = await wait.pending(
        cache, live_lookup(client), healthy=False, allow_unreachable=options.unreachable
    )
    if lack:
        raise UserError(f"It stays until {old.ref} is applied: {lack}")
    async for step in _pause_and_free(client, old):
        yield step
    for last in (False, False, True):
        try:
            await _leave_bindings(client, old)
            break
        except ApiError as error:
            if error.code not in (404, 409) or last:  # Cluster API still writes them for its other sets.
                raise
    # Orphan, for a source that Cluster API took back in a pass that began before the pause.
    await client.delete(old.path, cascade="Orphan", uid=old.obj["metadata"]["uid"])
    await edit_metadata(
        client, old.path, lambda now: {"finalizers": [f for f in now.get("finalizers", ()) if f != FINALIZER]}
    )
    yield "Deleted it. Its sources stay."
