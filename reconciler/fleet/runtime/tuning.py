"""How polls, reports and connections follow the size of the fleet."""

from dataclasses import dataclass

from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.runtime.throttle import Throttle

_CONNECTIONS = 1500
_WIDEST = 8


@dataclass
class Tuning:
    cache: Cache
    throttle: Throttle
    pairs: int = 0
    """How many pairs of a set and a cluster this replica serves."""

    @property
    def width(self) -> int:
        """Requests at once to one cluster. Each needs a connection, and those are capped across the fleet."""
        return max(1, min(_WIDEST, _CONNECTIONS // max(1, len(self.cache.clusters))))

    @property
    def heartbeat(self) -> float:
        return max(5.0, len(self.cache.clusters) / 15)

    @property
    def health_interval(self) -> float:
        """How often a set that is Ready is looked at again."""
        return max(10.0, self.pairs / 5)

    @property
    def census_interval(self) -> float:
        """How often a set that ignores drift looks for objects that are gone."""
        return max(60.0, 4 * self.health_interval)

    @property
    def summing_up(self) -> float:
        """How long a set's reports are gathered. Each sum reads the whole fleet, and a crowd brings more."""
        return max(0.02, len(self.cache.clusters) / 2500) * (10 if self.throttle.saturated else 1)

    @property
    def slack(self) -> float:
        """1 in a small fleet. In a large one, polls and interim reports are this much further apart."""
        return max(1.0, len(self.cache.clusters) / 100)
