"""When one set on one cluster needs its next pass."""

import random
import time

from reconciler.api.base import seconds
from reconciler.api.spec import Drift
from reconciler.fleet.runtime.tuning import Tuning
from reconciler.sync.plan.options import Options
from reconciler.sync.state.results import Outcome

AFTER_PROBLEM = 15.0
_IN_ROLLOUT = 1.0
_TOO_SOON = 1.0


def next_beat(now: float, interval: float, phase: float) -> float:
    """Each keeps to its own beat, or the looks would follow an edit for the whole fleet in one wave."""
    left = -(now + phase * interval) % interval
    return left if left > _TOO_SOON else left + interval


class Requeue:
    __slots__ = ("_phase", "_poll_at", "_tuning")

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._poll_at: float | None = None
        self._phase = random.random()

    def take_poll(self, drift: Drift) -> bool:
        """Whether it is time to poll for drift. If so, the next poll is scheduled."""
        if drift.policy == "Ignore" or not drift.interval:
            self._poll_at = None
            return False
        interval, now = max(seconds(drift.interval), 1.0), time.monotonic()
        if self._poll_at is not None and now + 0.02 < self._poll_at <= now + interval:
            return False
        self._poll_at = now + interval * random.uniform(0.9, 1)
        return True

    def after(
        self, options: Options, outcome: Outcome, *, on_trial: bool, dirty: bool, census_at: float | None
    ) -> float | None:
        """`dirty` says that a watch has reported a change which the pass did not see."""
        tuning, delays = self._tuning, list(options.chart_intervals.values())
        if self._poll_at is not None:
            delays.append(self._poll_at - time.monotonic())
        if census_at is not None and options.drift.policy == "Ignore" and not outcome.monitored:
            delays.append(max(census_at - time.monotonic(), tuning.health_interval))
        if outcome.again is not None:
            delays.append(outcome.again * (tuning.slack if outcome.again <= 3 else 1))
        if outcome.monitored and on_trial:
            delays.append(_IN_ROLLOUT * tuning.slack * random.uniform(0.8, 1.2))
        elif outcome.monitored:
            delays.append(next_beat(time.monotonic(), tuning.health_interval, self._phase))
        if dirty and outcome.applied:
            delays.append(0.05)
        return min(delays, default=None)
