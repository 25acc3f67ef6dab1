"""`rollout.checks`: asks Prometheus about one cluster, and judges the answer."""

from reconciler.fleet.checks.judge import Breach, Inconclusive, Measurement, Within
from reconciler.fleet.checks.prometheus import Prometheus

__all__ = ["Breach", "Inconclusive", "Measurement", "Prometheus", "Within"]
