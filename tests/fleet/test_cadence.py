"""When a Ready set is looked at again."""

import random
from collections import Counter

from reconciler.fleet.workers.requeue import next_beat


def test_passes_that_end_together_are_followed_by_looks_at_an_even_rate_and_then_once_an_interval():
    rng = random.Random(1)
    phases = [rng.random() for _ in range(10_000)]
    delays = [next_beat(12_345.0, 1000, phase) for phase in phases]
    per_tenth = Counter(min(int(delay // 100), 9) for delay in delays)
    assert len(per_tenth) == 10 and all(900 < count < 1100 for count in per_tenth.values())
    for phase, delay in zip(phases, delays, strict=True):
        for early_or_late in (-0.01, 0.01):
            assert abs(next_beat(12_345.0 + delay + early_or_late, 1000, phase) - 1000) < 0.02
