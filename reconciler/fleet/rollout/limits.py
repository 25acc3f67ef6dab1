"""The removal limit: which one is in force, and what is past it."""

from reconciler.api.sets import AddonSet
from reconciler.api.spec import RemovalLimit
from reconciler.fleet.rollout.stages import amount
from reconciler.sync.plan.options import Shrink

DEFAULT = RemovalLimit(clusters="25%", objects="50%")

_NONE = RemovalLimit(clusters=None, objects=None)
_ALWAYS_PASSES = 3


def limit_of(addon_set: AddonSet, flag: RemovalLimit | None) -> RemovalLimit | None:
    """Each key comes from the set, or else from the controller's flag, or else from the default."""
    spec = addon_set.spec
    by_default = spec.removal_limit == _NONE or (spec.rollout and not addon_set.deleted_at)
    layers = [layer for layer in (spec.removal_limit, flag, DEFAULT if by_default else None) if layer]
    if not layers:
        return None
    return RemovalLimit(
        clusters=next((layer.clusters for layer in layers if layer.clusters is not None), None),
        objects=next((layer.objects for layer in layers if layer.objects is not None), None),
    )


def too_many_clusters(limit: RemovalLimit | None, uninstalled: int, having: int) -> bool:
    if limit is None or limit.clusters is None:
        return False
    least = isinstance(limit.clusters, str)  # A percentage is rounded down to at least 1.
    return uninstalled > max(amount(limit.clusters, having, 0), least)


def too_many_objects(limit: RemovalLimit | None, shrink: Shrink) -> bool:
    if limit is None or limit.objects is None:
        return False
    allowed = max(amount(limit.objects, shrink.size, 0), _ALWAYS_PASSES)
    return shrink.last_workload or len(shrink.deleted) - shrink.created > allowed
