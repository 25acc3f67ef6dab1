"""What an upgraded cluster must show besides health, until its stage has passed.

Its containers must not keep restarting, the objects in `healthChecks` must have had time to react, and each
of the rollout's checks must be within bounds. No answer is not a pass.
"""

import asyncio
import math
import time
from dataclasses import dataclass, field, replace

from reconciler.api.base import seconds
from reconciler.api.errors import Problem, Reason
from reconciler.api.sets import AddonSet
from reconciler.api.spec import Check, Stage
from reconciler.api.status import Phase
from reconciler.fleet.checks import Breach, Inconclusive, Measurement
from reconciler.fleet.checks.judge import inconclusive
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.stages import stage_index, stages_of
from reconciler.fleet.runtime.services import Services
from reconciler.manifests.model import ObjectKey
from reconciler.sources import local
from reconciler.sync.health.pods import restarts
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Outcome, sooner

_TIME_TO_REACT = 20.0
_MEASUREMENTS = 10
_RESTARTS = 2
"""Of one container. A single one is what a node's reboot leaves."""


def open_stage(addon_set: AddonSet, assignment: Assignment, cluster: Cluster, revision: str) -> Stage | None:
    """The cluster's stage, if it has had its turn with this revision and the stage has yet to pass."""
    policy, progress = addon_set.spec.rollout, assignment.history.rollout
    if not (policy and progress and assignment.on_trial(revision) and cluster.id in assignment.admitted):
        return None
    stages = stages_of(policy)
    stage = stages[stage_index(stages, cluster.labels)]
    return None if stage.name in progress.passed else stage


def _interval(check: Check, stage: Stage) -> float:
    """A short soak must not pass on one measurement from its start."""
    return min(
        seconds(check.interval),
        max(seconds(stage.soak) / _MEASUREMENTS, 1.0) if seconds(stage.soak) else math.inf,
    )


@dataclass(slots=True)
class _Measured:
    last: Measurement
    at: float
    breaches: int


@dataclass(slots=True)
class Trial:
    """One cluster's, for one run of one revision. A restart of the controller starts it over."""

    about: tuple[str, ...]
    failure: Outcome | None = None
    _began: float = field(default_factory=time.monotonic)
    _restarts: dict[tuple[str, str], int] = field(default_factory=dict)
    """Each container's count when it was first seen."""
    _measured: dict[str, _Measured] = field(default_factory=dict)

    def fail_for_lost_pods(self, key: ObjectKey) -> Outcome:
        message = f"{key} had pods, and has none since the upgrade. If that is meant, resume the rollout."
        self.failure = Outcome(Phase.FAILED, Reason.UNHEALTHY, message, applied=True)
        return self.failure

    async def _restarting(self, ctx: Context) -> Outcome | None:
        for key in ctx.journal.running:
            workload = ctx.objects[key].body()
            workload["metadata"]["uid"] = ctx.ledger.objects[key].uid
            for container, count in (await restarts(ctx.access.admin, key, workload)).items():
                if (risen := count - self._restarts.setdefault(container, count)) >= _RESTARTS:
                    message = f"{key}: container {container[1]} restarted {risen} times during the soak."
                    return Outcome(Phase.FAILED, Reason.UNHEALTHY, message)
        return None

    async def _measure(
        self, services: Services, addon_set: AddonSet, cluster: Cluster, ctx: Context, check: Check
    ) -> None:
        before = self._measured.get(check.name)
        variables = {
            **(ctx.content.variables if ctx.content else {}),
            "CLUSTER_NAME": cluster.name,
            "CLUSTER_NAMESPACE": cluster.namespace,
        }
        try:
            secrets = [
                local.data_of(
                    await local.require(services.sets.lookup, "Secret", addon_set.source_namespace, ref.name)
                )
                if ref
                else None
                for ref in (check.prometheus.secret_ref, check.prometheus.cert_secret_ref)
            ]
            found = await services.prometheus.measure(check, variables, *secrets)
        except Problem as problem:
            found = inconclusive(check, str(problem))
        breaches = (before.breaches if before else 0) + isinstance(found, Breach)
        self._measured[check.name] = _Measured(found, time.monotonic(), breaches)

    def _due_in(self, check: Check, stage: Stage) -> float:
        last = self._measured.get(check.name)
        return last.at + _interval(check, stage) - time.monotonic() if last else 0

    def _verdict(self, check: Check) -> Outcome | None:
        measured = self._measured[check.name]
        if isinstance(measured.last, Breach) and measured.breaches > check.failure_limit:
            return Outcome(Phase.FAILED, Reason.CHECK_FAILED, measured.last.message)
        if isinstance(measured.last, Breach):
            allowed = f"That is {measured.breaches} of the {check.failure_limit} that failureLimit allows."
            message = f"{measured.last.message} {allowed}"
            return Outcome(Phase.PROGRESSING, Reason.PROGRESSING, message)
        if isinstance(measured.last, Inconclusive):
            return Outcome(Phase.PROGRESSING, Reason.PROGRESSING, measured.last.why)
        return None

    def _too_early(self, ctx: Context, stage: Stage) -> Outcome | None:
        """An operator's resource goes on saying Ready until the new operator has looked at it."""
        patience = min(_TIME_TO_REACT, ctx.options.timeout / 2)
        left = self._began + patience - time.monotonic()
        if not ctx.options.health_checks or seconds(stage.soak) >= patience or left <= 0:
            return None
        message = f"{ctx.options.health_checks[0]} is given {patience:g}s to react to the upgrade."
        return Outcome(Phase.PROGRESSING, Reason.PROGRESSING, message, again=left)

    async def judge(
        self,
        services: Services,
        addon_set: AddonSet,
        cluster: Cluster,
        stage: Stage,
        ctx: Context,
        healthy: Outcome,
    ) -> Outcome:
        """`healthy` is what the pass has found."""
        checks = addon_set.spec.rollout.checks if addon_set.spec.rollout else []
        found = [await self._restarting(ctx) if seconds(stage.soak) else None]
        stale = [check for check in checks if self._due_in(check, stage) <= 0]
        await asyncio.gather(*(self._measure(services, addon_set, cluster, ctx, check) for check in stale))
        found += [*map(self._verdict, checks), self._too_early(ctx, stage)]
        against = sorted(filter(None, found), key=lambda outcome: outcome.phase != Phase.FAILED)
        due = (self._due_in(check, stage) for check in checks)
        again = sooner(healthy.again, *due, *(outcome.again for outcome in against))
        if not against:
            return replace(healthy, again=again)
        worst = replace(against[0], message=ctx.redactor.scrub(against[0].message), applied=True)
        self.failure = worst if worst.phase == Phase.FAILED else None
        return replace(worst, again=again, monitored=healthy.monitored, checking=self.failure is None)
