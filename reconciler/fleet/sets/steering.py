"""One step of a set's history, from all that the leader knows. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.api.sets import AddonSet
from reconciler.api.spec import RemovalLimit
from reconciler.api.status import RemovalStatus
from reconciler.fleet.rollout import removals, transitions
from reconciler.fleet.rollout.history import History
from reconciler.fleet.rollout.limits import limit_of
from reconciler.fleet.rollout.stages import Decision
from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.status import reports
from reconciler.fleet.status.reports import Report
from reconciler.sync.state.results import sooner


class Fleet(NamedTuple):
    matched: Sequence[Report]
    unmatched: Sequence[Report]
    """The clusters that have the set, and are not to have it."""


class Clock(NamedTuple):
    """See `stages.Inputs`."""

    now: float
    trusted_from: float
    heard_at: float


class Step(NamedTuple):
    history: History
    rollout: Decision | None = None
    removal: RemovalStatus | None = None
    refusals: Sequence[str] = ()
    again: float | None = None


def fleet_of(cache: Cache, addon_set: AddonSet) -> Fleet:
    matched = {} if addon_set.deleted_at else {cluster.key: cluster for cluster in cache.matched(addon_set)}
    having = dict(cache.entries_of(addon_set.ref))
    return Fleet(
        [(cluster, having.get(key)) for key, cluster in matched.items()],
        [
            (cache.clusters[key], entry)
            for key, entry in having.items()
            if key not in matched and key in cache.clusters
        ],
    )


def steer_removals(
    history: History, addon_set: AddonSet, fleet: Fleet, flag: RemovalLimit | None, now: float
) -> Step:
    history = history.replace(default_limit=flag, limit=limit_of(addon_set, flag))
    said = reports.removal_reports(addon_set, history, *fleet)
    history, decision, refusal = removals.advance(history, addon_set, said, now)
    return Step(history, None, decision.status, [refusal] if refusal else [], decision.again)


def steer(
    history: History, addon_set: AddonSet, fleet: Fleet, flag: RemovalLimit | None, clock: Clock
) -> Step:
    history = transitions.catch_up(history, addon_set, reports.newest_epoch(fleet.matched))
    history, refusal = transitions.apply_requests(history, addon_set)
    clusters = reports.cluster_states(addon_set, history, fleet.matched)
    history = transitions.stage_adoptions(history, addon_set, clusters)
    history, rollout = transitions.advance(history, addon_set, clusters, *clock)
    step = steer_removals(history, addon_set, fleet, flag, clock.now)
    refusals = [*filter(None, [refusal]), *step.refusals]
    return step._replace(
        rollout=rollout, refusals=refusals, again=sooner(step.again, rollout.again if rollout else None)
    )
