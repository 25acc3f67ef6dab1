"""Who serves which cluster, and who leads, whatever each replica has heard so far."""

import random
from collections import Counter

import pytest

from reconciler.controller.sharding import Claim, owner

CLUSTERS = [f"fleet/cluster-{number}" for number in range(600)]


def replica(me, leases, claims):
    """The rounds of `Leases`, which yield wherever another replica may act."""
    published = ()
    while True:
        leases[me] = published
        yield
        heard = dict(leases)
        yield
        members = tuple(sorted(heard))  # A newcomer may sort first, as among Leases made in one second.
        peers = {name: known for name, known in heard.items() if name != me}
        if members == published:
            claims[me] = Claim(me, (members,), peers)
        else:
            claims[me] = Claim(me, (*claims[me].lists, members) if claims[me].lists else (), peers)
            published = members
        yield


@pytest.mark.parametrize("seed", range(30))
def test_no_cluster_has_two_owners_and_no_two_lead_in_any_order_of_events(seed):
    rng, clusters = random.Random(seed), CLUSTERS[:12]
    leases, claims, running, speeds = {}, {}, {}, {}
    for _ in range(400):
        if not running or (len(running) < 5 and rng.random() < 0.05):
            me = f"{rng.getrandbits(32):08x}"
            claims[me], speeds[me] = Claim(me), rng.choice([1, 5, 25])
            running[me] = replica(me, leases, claims)
        elif len(running) > 1 and rng.random() < 0.03:
            gone = rng.choice(list(running))
            for index in (running, claims, leases, speeds):
                index.pop(gone, None)
        next(running[rng.choices(list(speeds), list(speeds.values()))[0]])
        assert sum(claim.leading for claim in claims.values()) <= 1
        assert all(sum(claim.owns(cluster) for claim in claims.values()) <= 1 for cluster in clusters)

    for _ in range(20):
        for steps in running.values():
            next(steps)
    assert sum(claim.leading for claim in claims.values()) == 1
    assert all(sum(claim.owns(cluster) for claim in claims.values()) == 1 for cluster in clusters)


@pytest.mark.parametrize("count", [2, 3, 6])
def test_shares_are_even_and_only_the_leavers_share_moves(count):
    members = [f"host-{number:08x}" for number in random.Random(count).sample(range(2**32), count)]
    before = {cluster: owner(members, cluster) for cluster in CLUSTERS}
    assert min(Counter(before.values())[member] for member in members) > 0.7 * len(CLUSTERS) / count
    for leaver in members:
        rest = [member for member in reversed(members) if member != leaver]
        moved = {cluster for cluster in CLUSTERS if owner(rest, cluster) != before[cluster]}
        assert moved == {cluster for cluster in CLUSTERS if before[cluster] == leaver}
