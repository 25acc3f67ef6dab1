"""A set's entry in a binding, in the form that it is stored in. `api.status.SetEntry` describes the fields.

It is a plain dict at run time, since a large fleet makes very many.
"""

import sys
from typing import TypedDict

from reconciler.api.errors import Problem
from reconciler.api.sets import GLOBAL_SET, AddonSet
from reconciler.api.status import Phase
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.history import RevisionRecord
from reconciler.fleet.rollout.removals import Cause
from reconciler.fleet.status.conditions import clipped
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Outcome


class ResourceEntry(TypedDict, total=False):
    kind: str
    name: str
    hash: str
    applied: bool
    lastAppliedTime: str
    version: str


class BindingEntry(TypedDict, total=False):
    name: str
    kind: str
    revision: str
    phase: str
    reason: str
    message: str
    applied: bool
    retrying: bool
    observed: str
    inputs: str
    noPods: bool
    revisionNumber: int
    runs: str
    images: list[str]
    notApplied: bool
    checking: bool
    pruning: bool
    awaitsRefresh: bool
    unrecorded: bool
    epoch: int
    leaving: Cause
    handingOver: bool
    removable: bool
    remaining: str
    displaced: str
    takingBack: bool
    duplicateOf: str
    resources: list[ResourceEntry]


def _version_of(assignment: Assignment, kind: str, name: str, hash_: str | None) -> str | None:
    """For a source that an earlier release applied, whose ledger kept no versions."""
    known = (
        resource for kept in assignment.history.revisions for resource in kept.resources if resource.version
    )
    return (
        next((r.version for r in known if (r.kind, r.name, r.hash) == (kind, name, hash_)), None)
        if hash_
        else None
    )


def _resources(
    addon_set: AddonSet, assignment: Assignment, revision: str, ledger: Ledger | None
) -> list[ResourceEntry]:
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
        resource = ResourceEntry(kind=kind, name=name, applied=applied)
        if shown := had if applied else hash_:
            resource["hash"] = shown
        if when:
            resource["lastAppliedTime"] = when
        if version := (ledger and ledger.versions.get(f"{kind} {name}")) or _version_of(
            assignment, kind, name, had
        ):
            resource["version"] = version
        resources.append(resource)
    return resources


def _applied_once(assignment: Assignment, resources: list[ResourceEntry]) -> RevisionRecord | None:
    """The newest kept revision whose sources are those that ApplyOnce has applied."""
    had = [(r["kind"], r["name"], r.get("hash")) for r in resources]
    revisions = reversed(assignment.history.revisions)
    return next(
        (kept for kept in revisions if [(r.kind, r.name, r.hash) for r in kept.resources] == had), None
    )


def entry_for(
    addon_set: AddonSet,
    assignment: Assignment,
    revision: str,
    outcome: Outcome,
    ledger: Ledger | None,
    inputs: str | None = None,
) -> BindingEntry:
    reason, message = outcome.reason, outcome.message
    # The cluster is as well as it was, so its phase stays; but it is not getting the newest sources.
    if (problem := assignment.history.problem) and outcome.phase == Phase.READY:
        reason, message = problem.reason, problem.message
    entry: BindingEntry = {
        "name": addon_set.ref.name,
        "phase": str(outcome.phase),
        "reason": str(reason),
        "message": clipped(message),
        "applied": outcome.applied,
        "observed": assignment.token,
        "resources": _resources(addon_set, assignment, revision, ledger),
    }
    if addon_set.ref.kind == GLOBAL_SET:
        entry["kind"] = GLOBAL_SET
    if revision:
        entry["revision"] = revision
    kept = assignment.history.kept(revision)
    applied = _applied_once(assignment, entry["resources"]) if kept and kept.once else None
    if applied and applied != kept:
        kept, entry["runs"] = applied, applied.id
    if kept:
        entry["revisionNumber"] = kept.number
    if inputs:
        entry["inputs"] = inputs
    if outcome.retrying:
        entry["retrying"] = True
    if outcome.no_pods:
        entry["noPods"] = True
    if outcome.checking:
        entry["checking"] = True
    if outcome.pruning:
        entry["pruning"] = True
    return entry


def facts_of(ctx: Context) -> BindingEntry:
    """What a pass has learnt about what really runs."""
    facts, entries = BindingEntry(), ctx.ledger.objects
    if ctx.journal.images is not None:
        facts["images"] = [sys.intern(image) for image in ctx.journal.images]
    if ctx.once and any(k in entries and entries[k].hash not in ("", d.hash) for k, d in ctx.objects.items()):
        facts["notApplied"] = True
    return facts


def unreachable_entry(
    addon_set: AddonSet, assignment: Assignment, problem: Problem, last: BindingEntry, *, retrying: bool
) -> BindingEntry:
    """It keeps what was last known about the cluster."""
    outcome = Outcome(
        Phase.FAILED, problem.reason, problem.message, applied=last.get("applied", False), retrying=retrying
    )
    entry = entry_for(addon_set, assignment, last.get("revision", ""), outcome, None, last.get("inputs"))
    entry["resources"] = last.get("resources", entry["resources"])
    if "images" in last:
        entry["images"] = last["images"]
    return entry | lasting(last)


def lasting(entry: BindingEntry) -> BindingEntry:
    """What stays true of a cluster until a pass finds otherwise. It is stored nowhere else."""
    kept = BindingEntry()
    if "displaced" in entry:
        kept["displaced"] = entry["displaced"]
    if "duplicateOf" in entry:
        kept["duplicateOf"] = entry["duplicateOf"]
    if "takingBack" in entry:
        kept["takingBack"] = entry["takingBack"]
    if "unrecorded" in entry:
        kept["unrecorded"] = entry["unrecorded"]
    return kept
