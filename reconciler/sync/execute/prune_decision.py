"""Decides what becomes of one object that a set no longer wants. When in doubt, it is not deleted."""

from collections.abc import Collection

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.manifests.annotations import prune_wish
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.plan.desired import owner_for
from reconciler.sync.state.connection import Access
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import PruneAction, PruneDecision


def _holds(container: ObjectKey, keys: Collection[ObjectKey], plurals: Collection[str]) -> ObjectKey | None:
    if container.group_kind == kinds.NAMESPACE:
        return next((key for key in keys if key.namespace == container.name), None)
    return next((key for key in keys if f"{key.kind}.{key.group}" in plurals), None)


async def _still_needed(
    ctx: Context, key: ObjectKey, live_path: str, staying: Collection[ObjectKey]
) -> ObjectKey | None:
    """An object that some set still wants, and that deleting this Namespace or CRD would take along."""
    others = await ctx.ownership.other_ledgers()
    keys = [*staying, *(k for other in others for k, entry in other.objects.items() if not entry.dropped)]
    declared = []
    if key.group_kind == kinds.CRD:
        spec = dig(await ctx.access.admin.get(live_path), "spec")
        declared = [f"{dig(spec, 'names', 'kind')}.{dig(spec, 'group')}"]
    return _holds(key, keys, declared)


async def _find(access: Access, key: ObjectKey, api_version: str) -> tuple[str, Json | None]:
    """The object's path and metadata."""
    if (api := await access.locate(key, api_version)) is None:
        return "", None
    path = api.path(key.namespace, key.name)
    if live := await access.admin.get(path, metadata=True):
        return path, live
    # The version that we knew may have been retired, which answers 404 just as a deleted object does.
    access.discovery.forget(api.api_version)
    if (moved := await access.locate(key)) is None or moved == api:
        return path, None
    path = moved.path(key.namespace, key.name)
    return path, await access.admin.get(path, metadata=True)


async def decide(ctx: Context, key: ObjectKey, staying: Collection[ObjectKey]) -> PruneDecision:
    entry = ctx.ledger.objects[key]
    if entry.foreign:
        return PruneDecision(PruneAction.FORGET, "it was there before this set")
    if holder := await ctx.ownership.holder(key):
        return PruneDecision(PruneAction.FORGET, f"{holder} has it too")
    path, live = await _find(ctx.access, key, entry.api_version)
    if live is None:
        return PruneDecision(PruneAction.FORGET)
    metadata, ours = live["metadata"], entry.inherited or owner_for(key, ctx.options.ref)
    label = dig(metadata, "labels", names.OWNER_LABEL)
    # After a crash in the middle of a write, the label is all that tells our object from another.
    if label not in (ours, None) or not (metadata["uid"] == entry.uid or (not entry.hash and label == ours)):
        return PruneDecision(PruneAction.FORGET, "it is no longer the object that this set made")
    if any(
        ctx.ledger.objects[k].uid == metadata["uid"]
        for k in staying
        if k.name == key.name and k in ctx.ledger.objects
    ):
        return PruneDecision(PruneAction.FORGET, "the set has it under another API group")
    wish = prune_wish(metadata.get("annotations") or {})
    if wish is False:
        return PruneDecision(PruneAction.RELEASE, "it is annotated to stay")
    # A chart may render a hook only once, such as the Secret with a key that it generates on install.
    made_by_helm_hook = entry.hook and "helm.sh/hook" in (metadata.get("annotations") or {})
    if made_by_helm_hook and entry.dropped and not wish and entry.created not in ctx.options.undone:
        return PruneDecision(PruneAction.RELEASE, "Helm never prunes a hook's object")
    if key.group_kind in kinds.PROTECTED and not wish:
        return PruneDecision(
            PruneAction.KEEP,
            f'deleting it takes what it holds; annotate it {names.PRUNE}: "true" to let it go',
        )
    if key.group_kind in kinds.CONTAINERS and (inside := await _still_needed(ctx, key, path, staying)):
        return PruneDecision(PruneAction.KEEP, f"{inside} is still wanted")
    if key.group_kind in kinds.CONTAINERS and ctx.ownership.unreadable:
        what = f"another set's ledger, {ctx.ownership.unreadable[0]}, cannot be read"
        return PruneDecision(PruneAction.KEEP, f"{what}. If that set is gone, delete that Secret")
    if claimant := await ctx.ownership.pending_owner(key):
        if claimant.unknown:
            return PruneDecision(PruneAction.POSTPONE, f"{claimant.ref} may want it, and {claimant.unknown}")
        verb = "needs" if key.group_kind in kinds.CONTAINERS else "has"
        why = f"{claimant.ref} {verb} it in a revision that is yet to be applied here"
        return PruneDecision(PruneAction.HAND_OVER, why)
    return PruneDecision(PruneAction.DELETE, path=path, live=live)
