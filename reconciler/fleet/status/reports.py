"""Reads the bindings of a set's clusters, for the decisions about its rollout and its removals."""

from collections.abc import Sequence

from reconciler.api.errors import Reason
from reconciler.api.sets import AddonSet
from reconciler.api.status import Phase
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout import removals
from reconciler.fleet.rollout.history import History
from reconciler.fleet.rollout.stages import ClusterState, State, stage_index, stages_of
from reconciler.fleet.rollout.transitions import policy_of
from reconciler.fleet.status.binding_entry import BindingEntry

OUT_OF_REACH = (Reason.UNREACHABLE, Reason.INVALID_KUBECONFIG)

Report = tuple[Cluster, BindingEntry | None]
"""A cluster, and the set's entry in its binding."""


def _served_by_another(entry: BindingEntry) -> bool:
    return "displaced" in entry or "duplicateOf" in entry


def _state(cluster: Cluster, entry: BindingEntry | None, revision: str, token: str, admitted: bool) -> State:
    if cluster.skipped:
        return State.SKIPPED
    if entry is None:
        return State.UNKNOWN
    if _served_by_another(entry):
        return State.SKIPPED
    got_it = entry.get("revision") == revision
    if entry["reason"] in OUT_OF_REACH:
        if not (got_it and admitted):
            return State.SKIPPED
        return State.CUT_OFF if entry.get("retrying") or entry.get("observed") != token else State.FAILED
    if not got_it:
        # One that has nothing yet, and waits for something other than its turn, catches up later.
        return (
            State.BEHIND
            if entry.get("revision") or admitted or entry["reason"] == Reason.AWAITING_TURN
            else State.SKIPPED
        )
    if entry.get("observed") != token:
        return State.WORKING
    if entry.get("awaitsRefresh"):
        return State.BEHIND
    if entry.get("retrying") or (entry.get("pruning") and entry["phase"] != Phase.FAILED):
        return State.WORKING
    if entry["phase"] in (Phase.READY, Phase.DRIFTED):
        return State.UNPROVEN if entry.get("noPods") else State.READY
    return State.FAILED if entry["phase"] == Phase.FAILED else State.WORKING


def cluster_states(addon_set: AddonSet, history: History, reports: Sequence[Report]) -> list[ClusterState]:
    policy, progress, token = policy_of(addon_set, history), history.rollout, history.token
    stages = stages_of(policy) if policy else None
    revision, admitted = (progress.revision, set(progress.admitted)) if progress else (history.target, set())
    clusters = []
    for cluster, entry in reports:
        state = _state(cluster, entry, revision, token, cluster.id in admitted)
        message = (
            entry.get("message", "") if entry and (state == State.FAILED or entry.get("checking")) else ""
        )
        stage = stage_index(stages, cluster.labels) if stages else 0
        has = (entry or {}).get("revision")
        adopting = state == State.BEHIND and not has and cluster.id not in admitted
        clusters.append(ClusterState(cluster.id, stage, state, message, has == revision, adopting))
    return clusters


def failing(reports: Sequence[Report]) -> list[str]:
    return [cluster.id for cluster, entry in reports if entry and entry["phase"] == Phase.FAILED]


def newest_epoch(reports: Sequence[Report]) -> int:
    return max((entry.get("epoch", 0) for _, entry in reports if entry), default=0)


def _departure(cluster: Cluster, entry: BindingEntry, *, deleted: bool) -> removals.Departure:
    cause = entry.get("leaving")
    # What it said before the set was deleted is about another uninstall.
    removable = entry.get("removable", False) and deleted == (cause == "Deletion")
    reachable = entry["reason"] not in OUT_OF_REACH
    return removals.Departure(
        cluster.id, cluster.labels, cause, removable, reachable, entry.get("remaining", "")
    )


def removal_reports(
    addon_set: AddonSet, history: History, staying: Sequence[Report], unmatched: Sequence[Report]
) -> removals.Reports:
    """`unmatched` holds the clusters that have an entry for the set and are not to have the set."""
    spec, deleted, token = addon_set.spec, bool(addon_set.deleted_at), history.token
    served = [(c, e) for c, e in staying if e and not c.skipped and not _served_by_another(e)]
    departures = [
        _departure(cluster, entry, deleted=deleted)
        for cluster, entry in (
            unmatched if (spec.deletion_policy if deleted else spec.on_unmatch) == "Delete" else ()
        )
        if entry
        and (entry.get("revision") or "leaving" in entry)
        and not (cluster.skipped or _served_by_another(entry) or "handingOver" in entry)
    ]
    held = [
        removals.HeldPrune(cluster.id, entry["revision"], entry["message"])
        for cluster, entry in served
        if entry["reason"] == Reason.REMOVAL_HELD and "leaving" not in entry
        if entry.get("revision") in (history.target, history.good) and entry.get("observed") == token
    ]
    settled = bool(history.removals.approved_revisions) and all(
        entry["reason"] in OUT_OF_REACH
        or (
            entry.get("revision") == history.target
            and entry["phase"] == Phase.READY
            and not entry.get("pruning")
        )
        for _, entry in served
    )
    having = (
        (c.id for c, entry in (*staying, *unmatched) if entry and entry.get("revision"))
        if departures or history.removals.waiting
        else ()
    )
    return removals.Reports(departures, frozenset(having), held, settled)
