"""What `addonset plan` says about removals across the fleet: when uninstalls happen, and what is too much."""

import time
from collections.abc import Collection, Iterator, Mapping

from reconciler.api.sets import AddonSet
from reconciler.api.wording import counted
from reconciler.fleet.rollout import limits, removals
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.gate import Standing, Timing, Uninstall, Wait, decide
from reconciler.fleet.rollout.history import History
from reconciler.operations.plan_cluster import ClusterPlan, timed
from reconciler.sync.preview.advice import Advice


def time_uninstalls(
    addon_set: AddonSet,
    history: History,
    plans: Mapping[str, ClusterPlan],
    labels: Mapping[str, Mapping[str, str]],
    having: Collection[str],
) -> list[str]:
    """Asks the gate for each cluster that the set would leave. Gives the notes on what is held."""
    leaving = {name: plan for name, plan in plans.items() if plan.leaving}
    departures = [
        # One that goes by stages is offered no turn, so that the gate calls it staged.
        removals.Departure(
            name, labels[name], plan.leaving, not (addon_set.spec.rollout and plan.leaving == "Selector")
        )
        for name, plan in leaving.items()
    ]
    if addon_set.spec.on_unmatch == "Delete":  # The controller counts those that cannot be reached, too.
        lost = (
            n for n in having if n not in plans and not addon_set.spec.cluster_selector.matches(labels[n])
        )
        departures += [removals.Departure(name, labels[name], reachable=False) for name in lost]
    history, decision, _ = removals.advance(
        history, addon_set, removals.Reports(departures, frozenset(having)), time.time()
    )
    for name, plan in leaving.items():
        verdict = decide(Uninstall(), Assignment(history), Standing(name))
        plan.preview.changes = timed(
            plan.preview.changes, verdict.timing if isinstance(verdict, Wait) else Timing.IMMEDIATE
        )
    approve = addon_set.ref.command("rollout approve", "--removal")
    notes = [
        f"{p.hold.message} That is held until: {approve}"
        for p in plans.values()
        if p.hold and p.hold.past_limit
    ]
    if decision.removals.held and history.limit:
        limit = f"removalLimit.clusters ({history.limit.clusters} within an hour)"
        notes.append(
            f"Uninstalling from {counted(len(departures), 'cluster')} would pass {limit}. That is held"
            f" until: {approve}"
        )
    return list(dict.fromkeys(notes))


def mass_removals(history: History, plans: Collection[ClusterPlan], having: int) -> Iterator[Advice]:
    """What the default limit would hold, and the set's own does not."""
    limit, leaving = {"removalLimit": limits.DEFAULT.wire()}, sum(plan.leaving is not None for plan in plans)
    if limits.too_many_clusters(limits.DEFAULT, leaving, having) and not limits.too_many_clusters(
        history.limit, leaving, having
    ):
        yield Advice(
            f"The set would be uninstalled from {leaving} of its {counted(having, 'cluster')}, and no"
            " limit holds that."
            " Is the selector mistyped?",
            limit,
        )
    shrinks = (plan.shrink for plan in plans if plan.shrink and not (plan.hold and plan.hold.past_limit))
    if shrink := next((s for s in shrinks if limits.too_many_objects(limits.DEFAULT, s)), None):
        what = (
            "its last workload"
            if shrink.last_workload
            else f"{len(shrink.deleted)} of its {shrink.size} objects"
        )
        yield Advice(
            f"The set would lose {what}, and no limit holds that. A limit makes it wait for approval.", limit
        )
