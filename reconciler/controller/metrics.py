"""Prometheus metrics. Their labels grow with the sets, and never with clusters or objects."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from reconciler.fleet.manager import Manager

_SET = ["kind", "set_namespace", "set"]


class _FleetCollector(Collector):
    def __init__(self, fleet: Manager) -> None:
        self._fleet = fleet

    def collect(self) -> Iterator[Metric]:
        fleet, leading = self._fleet, self._fleet.services.shard.leading
        yield GaugeMetricFamily("addonset_leader", "Whether this replica leads.", value=leading)
        served = GaugeMetricFamily(
            "addonset_served_clusters", "Clusters that this replica serves.", labels=["reachable"]
        )
        reachable = sum(worker.connection is not None for worker in fleet.workers.values())
        served.add_metric(["true"], reachable)
        served.add_metric(["false"], len(fleet.workers) - reachable)
        yield served
        clusters = GaugeMetricFamily(
            "addonset_set_clusters", "A set's clusters, by state.", labels=[*_SET, "state"]
        )
        holds = GaugeMetricFamily(
            "addonset_set_condition", "Whether a set's condition is True.", labels=[*_SET, "type", "reason"]
        )
        for ref, stored in fleet.cache.stored.items() if leading else ():
            for state, number in (stored.status.get("clusters") or {}).items():
                clusters.add_metric([*ref, state], number)
            for condition in stored.status.get("conditions") or ():
                holds.add_metric(
                    [*ref, condition["type"], condition["reason"]], condition["status"] == "True"
                )
        yield from (clusters, holds)


class Metrics:
    def __init__(self) -> None:
        self._passes = Histogram(
            "addonset_pass_seconds",
            "Passes of a set over a cluster, by the phase reached.",
            ["phase"],
            registry=None,
        )

    def observe_pass(self, phase: str, seconds: float) -> None:
        self._passes.labels(phase or "Removed").observe(seconds)

    def registry_for(self, fleet: Manager) -> CollectorRegistry:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_FleetCollector(fleet))
        registry.register(self._passes)
        return registry
