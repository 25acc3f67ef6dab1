"""Whether every matched cluster has the newest sources, whatever the reason that one may not."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.api.sets import AddonSet
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.history import History
from reconciler.fleet.status.reports import Report


class Lacking(NamedTuple):
    behind: list[Cluster]
    """Those that have yet to get them."""
    never: list[Cluster]
    """Those that ApplyOnce leaves as they are."""


def lacking(addon_set: AddonSet, history: History, reports: Sequence[Report]) -> Lacking:
    found, latest = Lacking([], []), history.kept(history.latest)
    hashes = {(r.kind, r.name): r.hash for r in latest.resources} if latest and addon_set.spec.once else {}
    for cluster, entry in reports:
        if entry and "duplicateOf" in entry:
            continue
        if not (entry and entry.get("revision") == history.latest and entry.get("applied")) or entry.get(
            "awaitsRefresh"
        ):
            found.behind.append(cluster)
        elif hashes and (
            entry.get("notApplied")
            or any(r.get("hash") != hashes.get((r["kind"], r["name"])) for r in entry.get("resources", ()))
        ):
            found.never.append(cluster)
    return found
