"""A set's entry in a binding, built as a plain dict since a large fleet makes very many."""

from reconciler.api.encoding import Json
from reconciler.api.sets import GLOBAL_SET, AddonSet
from reconciler.api.status import Phase
from reconciler.fleet.rollout.history import Assignment
from reconciler.fleet.status.conditions import clipped
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.state.context import Outcome


def _resources(
    addon_set: AddonSet, assignment: Assignment, revision: str, ledger: Ledger | None
) -> list[Json]:
    kept = assignment.history.kept(revision)
    listed = (
        [(r.kind, r.name, r.hash) for r in kept.resources]
        if kept
        else [(r.kind, r.name, None) for r in addon_set.spec.resources]
    )
    resources = []
    for kind, name, hash_ in listed:
        had, when = (ledger.sources.get(f"{kind} {name}") if ledger else None) or (None, None)
        applied = had is not None and (had == hash_ or addon_set.spec.once or not kept)
        resource = {
            "kind": kind,
            "name": name,
            "hash": had if applied else hash_,
            "applied": applied,
            "lastAppliedTime": when,
        }
        resources.append({key: value for key, value in resource.items() if value is not None})
    return resources


def entry_for(
    addon_set: AddonSet,
    assignment: Assignment,
    revision: str,
    outcome: Outcome,
    ledger: Ledger | None,
    inputs: str | None = None,
) -> Json:
    reason, message = outcome.reason, outcome.message
    # The cluster is as well as it was, so its phase stays; but it is not getting the newest sources.
    if (problem := assignment.history.problem) and outcome.phase == Phase.READY:
        reason, message = problem.reason, problem.message
    entry: Json = {
        "name": addon_set.ref.name,
        "phase": str(outcome.phase),
        "reason": str(reason),
        "message": clipped(message),
        "applied": outcome.applied,
        "observed": assignment.token,
        "resources": _resources(addon_set, assignment, revision, ledger),
    }
    optional = {
        "kind": addon_set.ref.kind == GLOBAL_SET and GLOBAL_SET,
        "revision": revision,
        "inputs": inputs,
        "retrying": outcome.retrying,
        "noPods": outcome.no_pods,
    }
    return entry | {key: value for key, value in optional.items() if value}
