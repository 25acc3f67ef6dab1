"""Decides whose turn it is to be uninstalled, and what the removal limit holds. A pure function.

An uninstall cannot be rolled back, so the limit is judged on all that is due and not on what is done so far:
if a slip would take the set off too many clusters, it comes off none.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from reconciler.api import names
from reconciler.api.base import seconds, timestamp
from reconciler.api.encoding import digest
from reconciler.api.sets import AddonSet
from reconciler.api.spec import Rollout, Stage
from reconciler.api.status import RemovalStatus
from reconciler.api.wording import counted, some
from reconciler.fleet.rollout.history import History, Removals
from reconciler.fleet.rollout.limits import too_many_clusters
from reconciler.fleet.rollout.stages import amount, stage_index, stages_of
from reconciler.fleet.rollout.transitions import take_request

_WINDOW = 3600.0
_TO_REPORT_AGAIN = 15.0

Cause = Literal["Selector", "Labels", "Deletion"]


class Departure(NamedTuple):
    """A cluster that has the set, and is to lose it."""

    name: str
    labels: Mapping[str, str]
    cause: Cause | None = None
    """None until its worker has looked."""
    removable: bool = False
    reachable: bool = True
    objects: str = ""


class HeldPrune(NamedTuple):
    cluster: str
    revision: str
    message: str


class Reports(NamedTuple):
    departures: Sequence[Departure] = ()
    having: frozenset[str] = frozenset()
    """The clusters that have the set, the departures among them."""
    held: Sequence[HeldPrune] = ()
    settled: bool = False
    """Every cluster has the target, and has nothing left to prune."""


class Decision(NamedTuple):
    removals: Removals
    status: RemovalStatus | None = None
    again: float | None = None
    unapproved: Sequence[str] = ()
    """The clusters whose stage waits for approval."""


def _pruned(removals: Removals, history: History, reports: Reports, now: float) -> Removals:
    """An approval ends with the removal that it was given for."""
    leaving = {departure.name for departure in reports.departures}
    revisions = (
        []
        if reports.settled
        else [r for r in removals.approved_revisions if r in (history.target, history.good)]
    )
    kept = removals if leaving else Removals()
    return kept.model_copy(
        update={
            "granted": [name for name in removals.granted if name in leaving],
            "approved": [name for name in removals.approved if name in leaving],
            "approved_turns": [name for name in removals.approved_turns if name in leaving],
            "recent": {name: at for name, at in removals.recent.items() if now - at < _WINDOW},
            "approved_revisions": revisions,
            "held": [],
        }
    )


def _past_limit(removals: Removals, history: History, reports: Reports) -> list[Departure]:
    allowed = {*removals.granted, *removals.approved}
    unapproved = [departure for departure in reports.departures if departure.name not in allowed]
    uninstalled = {*removals.recent, *(departure.name for departure in reports.departures)}
    return (
        unapproved
        if too_many_clusters(history.limit, len(uninstalled), len(reports.having | uninstalled))
        else []
    )


def _held_status(
    addon_set: AddonSet, history: History, held: Sequence[Departure], prunes: Sequence[HeldPrune]
) -> RemovalStatus:
    clusters, parts = sorted(departure.name for departure in held), []
    if held and history.limit:
        objects = next(
            (f" It would delete {departure.objects}." for departure in held if departure.objects), ""
        )
        parts.append(
            f"Uninstalling from {counted(len(held), 'cluster')} ({some(clusters, 5)}) would pass"
            f" removalLimit.clusters ({history.limit.clusters} within an hour).{objects}"
        )
    if prunes:
        parts.append(f"On {some(sorted(prune.cluster for prune in prunes), 5)}: {min(prunes).message}")
    undo = (
        "To leave the objects in place, set deletionPolicy: Orphan."
        if addon_set.deleted_at
        else "If that is a slip, undo it."
    )
    approve = addon_set.ref.command("rollout approve", "--removal")
    message = f"{' '.join(parts)} Nothing more is deleted. {undo} If it is meant, run: {approve}"
    name = digest(*clusters, *sorted({prune.revision for prune in prunes}))[:12]
    return RemovalStatus(state="Held", id=name, message=message)


def _open_stage(policy: Rollout, departures: Sequence[Departure]) -> tuple[Stage, list[Departure]]:
    """The first stage that still has clusters to uninstall, and those clusters."""
    stages = stages_of(policy)
    first = min(stage_index(stages, departure.labels) for departure in departures)
    return stages[first], [
        departure for departure in departures if stage_index(stages, departure.labels) == first
    ]


def _by_stages(
    addon_set: AddonSet, policy: Rollout, removals: Removals, departures: Sequence[Departure], now: float
) -> tuple[Decision, list[str]]:
    """Also gives the clusters whose turn has come."""
    stage, group = _open_stage(policy, departures)
    waiting = sorted(x.name for x in group if x.name not in removals.granted)
    if not waiting or any(departure.cause is None for departure in group):
        return Decision(removals), []
    if before := next((s for s in stages_of(policy) if s.name == removals.stage != stage.name), None):
        ended = removals.stage_ended or now
        removals = removals.model_copy(update={"stage_ended": ended})
        if (left := ended + seconds(before.soak) - now) > 0:
            message = (
                f"The uninstall goes on at {timestamp(now + left)}, after the soak of stage {before.name}."
            )
            return Decision(removals, RemovalStatus(state="Waiting", message=message), left), []
    if stage.approval and not set(waiting).issubset(removals.approved_turns):
        approve = addon_set.ref.command("rollout approve", "--removal")
        message = f"Uninstalling from stage {stage.name} ({some(waiting, 5)}) waits for: {approve}"
        status = RemovalStatus(
            state="AwaitingApproval", id=digest(stage.name, *waiting)[:12], message=message
        )
        return Decision(removals, status, unapproved=waiting), []
    free = max(1, amount(stage.max_concurrent, len(group), len(group))) - sum(
        x.name in removals.granted for x in group
    )
    removable = {departure.name for departure in group if departure.removable}
    if turns := [name for name in waiting if name in removable][: max(free, 0)]:
        removals = removals.model_copy(update={"stage": stage.name, "stage_ended": None})
    return Decision(removals), turns


def _decide(
    addon_set: AddonSet, history: History, removals: Removals, reports: Reports, now: float
) -> Decision:
    held = _past_limit(removals, history, reports)
    prunes = [p for p in reports.held if p.revision not in removals.approved_revisions]
    hold = _held_status(addon_set, history, held, prunes) if held or prunes else None
    expiry = min(removals.recent.values()) + _WINDOW - now if removals.recent else None
    if held:
        return Decision(removals.model_copy(update={"held": sorted(x.name for x in held)}), hold, expiry)
    waiting = [departure for departure in reports.departures if departure.name not in removals.granted]
    if waiting and history.paused and not addon_set.deleted_at:
        message = (
            f"Uninstalling from {some([x.name for x in waiting], 5)} waits, because the rollout is paused."
        )
        return Decision(removals, hold or RemovalStatus(state="Waiting", message=message))
    policy = None if addon_set.deleted_at else addon_set.spec.rollout
    staged = [x for x in reports.departures if policy and x.reachable and x.cause in ("Selector", None)]
    decision, turns = (
        _by_stages(addon_set, policy, removals, staged, now)
        if policy and staged
        else (Decision(removals), [])
    )
    turns += [x.name for x in waiting if x.removable and not (policy and x.cause == "Selector")]
    recent = removals.recent | dict.fromkeys(turns if history.limit else (), now)
    update = {"granted": sorted([*removals.granted, *turns]), "recent": recent}
    decision = decision._replace(removals=decision.removals.model_copy(update=update))
    return decision._replace(status=hold, unapproved=()) if hold else decision


def _approved(decision: Decision, reports: Reports) -> Removals:
    removals = decision.removals
    if decision.unapproved:
        return removals.model_copy(
            update={"approved_turns": sorted({*removals.approved_turns, *decision.unapproved})}
        )
    revisions = sorted({*removals.approved_revisions, *(prune.revision for prune in reports.held)})
    update = {"approved": [*removals.approved, *removals.held], "approved_revisions": revisions, "held": []}
    return removals.model_copy(update=update)


def advance(
    history: History, addon_set: AddonSet, reports: Reports, now: float
) -> tuple[History, Decision, str]:
    """Also gives why an approval was refused."""
    before, leaving = history.removals, {departure.name for departure in reports.departures}
    if history.limit and set(before.waiting) - leaving - reports.having:
        # Its worker writes the binding again. Until then, the limit and the stages would count too few.
        since = before.missing_since or now
        if (left := since + _TO_REPORT_AGAIN - now) > 0:
            removals = before.model_copy(update={"missing_since": since})
            status = RemovalStatus(
                state="Waiting", message="The uninstall waits for every cluster to report."
            )
            return history.replace(removals=removals), Decision(removals, status, left), ""
    decision, refusal = (
        _decide(addon_set, history, _pruned(history.removals, history, reports, now), reports, now),
        "",
    )
    history, approval = take_request(history, addon_set, names.REMOVAL_APPROVE)
    if approval is not None:
        if decision.status and decision.status.id == approval.partition("@")[0] != "":
            decision = _decide(addon_set, history, _approved(decision, reports), reports, now)
        else:
            refusal = (
                f"The annotation {names.REMOVAL_APPROVE} was ignored: it names no removal that is held now."
            )
    waiting = sorted(leaving.difference(decision.removals.granted)) if history.limit else []
    removals = decision.removals.model_copy(update={"waiting": waiting, "missing_since": None})
    return history.replace(removals=removals), decision, refusal
