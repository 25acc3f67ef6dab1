"""When one set on one cluster needs its next pass, and what its drift watches should expect until then."""

import random
import time

from reconciler.api.base import seconds
from reconciler.fleet.runtime.services import Services
from reconciler.kube.discovery import Api
from reconciler.sync.execute import chart_cache
from reconciler.sync.state.context import Context, Outcome

AFTER_PROBLEM = 15.0
_IN_ROLLOUT = 1.0
_TOO_SOON = 1.0

Watched = tuple[Api, tuple[str, str]]
"""Where a kind is served, and its group and name."""


def next_beat(now: float, interval: float, phase: float) -> float:
    """Each keeps to its own beat, or the looks would follow an edit for the whole fleet in one wave."""
    left = -(now + phase * interval) % interval
    return left if left > _TOO_SOON else left + interval


class Requeue:
    __slots__ = ("_phase", "_poll_at", "_services", "watched")

    def __init__(self, services: Services) -> None:
        self.watched: frozenset[Watched] = frozenset()
        self._services = services
        self._poll_at: float | None = None
        self._phase = random.random()

    def begin(self, ctx: Context) -> None:
        """Have this pass poll for drift, if it is time."""
        drift, now = ctx.policy.spec.drift, time.monotonic()
        if drift.policy == "Ignore" or not drift.interval:
            self._poll_at = None
            return
        interval = max(seconds(drift.interval), 1.0)
        if self._poll_at is None or not now + 0.02 < self._poll_at <= now + interval:
            ctx.memory.drift_due, self._poll_at = True, now + interval * random.uniform(0.9, 1)

    def expect(self, ctx: Context) -> None:
        """What the watches reported during the pass is judged by what it has left."""
        memory, drift, entries = ctx.memory, ctx.policy.spec.drift, ctx.ledger.objects
        watching = drift.policy != "Ignore" and not drift.interval
        # Where it has them, the rendering's keys are kept and not the ledger's, since clusters share those.
        keys = {**dict.fromkeys(ctx.wanted), **entries} if watching else {}
        live = {k: e for k, e in keys.items() if e and e.hash and not (e.hook or e.dropped)}
        memory.expected = {key: (entry.uid, entry.fields) for key, entry in live.items()}
        apis = (
            (ctx.connection.discovery.known(e.api_version, k.kind), k.group_kind) for k, e in live.items()
        )
        self.watched = frozenset((api, kind) for api, kind in apis if api)
        memory.suspects = {
            key: seen
            for key, seen in memory.suspects.items()
            if key in live and not memory.innocent(key, seen, memory.expected[key])
        }

    def requeue_after(self, ctx: Context, outcome: Outcome, *, on_trial: bool) -> float | None:
        services = self._services
        delays = list(chart_cache.hard_intervals(ctx).values())
        if self._poll_at is not None:
            delays.append(self._poll_at - time.monotonic())
        if outcome.again is not None:
            delays.append(outcome.again * (services.slack if outcome.again <= 3 else 1))
        if outcome.monitored and on_trial:
            delays.append(_IN_ROLLOUT * services.slack * random.uniform(0.8, 1.2))
        elif outcome.monitored:
            delays.append(next_beat(time.monotonic(), services.health_interval, self._phase))
        if ctx.policy.spec.depends_on and outcome.message.startswith("dependsOn "):
            delays.append(AFTER_PROBLEM * services.slack)  # It may end by an edit of another set.
        if ctx.memory.suspects and outcome.applied:
            delays.append(0.05)
        return min(delays, default=None)
