"""What steers a pass besides its revision. The engine sees these, and never the set itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from reconciler.api.base import seconds
from reconciler.api.sets import SetRef
from reconciler.api.spec import Drift, HealthCheckExpr, IgnoreRule, RecreateRule, SetSpec
from reconciler.manifests.model import ObjectKey
from reconciler.sync.ledger.model import Identity, Refresh


class Shrink(NamedTuple):
    """What pruning would do to a set on one cluster."""

    deleted: Sequence[ObjectKey]
    created: int
    size: int
    """How many objects the set had before."""
    last_workload: bool
    """No workload would be left where there was one."""


class Hold(NamedTuple):
    message: str
    past_limit: bool = False


@dataclass(frozen=True, slots=True)
class Options:
    ref: SetRef
    user: str | None
    """The serviceAccount to act as."""
    timeout: float
    timeout_text: str
    prune: bool
    prune_delay: float
    prune_when_healthy: bool
    """In a rollout, what the last good revision needs stays until the new one has proved healthy. Without
    one, the old object goes first, since it may hold a host port that its successor waits for."""
    drift: Drift
    ignore_differences: Sequence[IgnoreRule]
    recreate: Sequence[RecreateRule]
    recreate_if_safe: bool
    health_checks: Sequence[ObjectKey]
    health_exprs: Sequence[HealthCheckExpr]
    hard_charts: Mapping[str, float | None]
    """The charts that a plain refresh renders again, each with its interval if that happens on a timer."""

    identity: Identity = field(default_factory=Identity)
    selector: str = ""
    epoch: int = 0
    token: str = ""
    """Changes with the spec and with each request. What has failed is then tried again at once."""
    refresh: Refresh = field(default_factory=Refresh)
    retry: str = ""
    restore: str = ""
    """A request to create one missing object again, as KIND/NAMESPACE/NAME@TOKEN."""
    rolling_back: bool = False
    """The cluster is on, or on its way to, a revision that the fleet has gone back to."""
    going_back: bool = False
    """This pass takes the cluster off a revision that was rejected."""
    undone: frozenset[str] = frozenset()
    """Revisions that were rolled back. What they created is removed, with or without prune."""
    prune_gate: Callable[[Shrink], Hold | None] = lambda shrink: None
    """Says whether the set may shrink so far on this cluster now."""
    census_interval: float = 60
    """How often to look for lost objects where drift is ignored."""
    look_ahead: bool = False
    """For `plan`: go on as if every delay had passed and every hold had been lifted."""

    @classmethod
    def of(cls, ref: SetRef, spec: SetSpec, **rest: Any) -> Self:
        """`rest` gives the fields that do not come from the spec."""
        hard = ((r.name, r.refresh) for r in spec.resources if r.chart and r.refresh and r.refresh.hard)
        return cls(
            ref,
            user=spec.service_account.user if spec.service_account else None,
            timeout=seconds(spec.timeout),
            timeout_text=spec.timeout,
            prune=spec.prune,
            prune_delay=seconds(spec.prune_delay),
            prune_when_healthy=spec.rollout is not None,
            drift=spec.drift,
            ignore_differences=spec.ignore_differences,
            recreate=spec.recreate,
            recreate_if_safe=spec.immutable_changes == "Auto",
            health_checks=[
                ObjectKey(c.group, c.kind, c.namespace or spec.target_namespace, c.name)
                for c in spec.health_checks
            ],
            health_exprs=spec.health_check_exprs,
            # A cluster under ApplyOnce would not get the result of a timer.
            hard_charts={
                name: max(seconds(r.interval), 1) if r.policy == "Always" and not spec.once else None
                for name, r in hard
            },
            **rest,
        )

    def salt(self, chart: str) -> str:
        """What, besides its inputs, makes a chart be rendered anew."""
        return self.refresh.hard + (self.refresh.plain if chart in self.hard_charts else "")

    @property
    def chart_intervals(self) -> dict[str, float]:
        return {name: interval for name, interval in self.hard_charts.items() if interval}
