"""Each kind of fault. One lasts as long as its function runs, and says whether it met anything."""

import json
import random
import signal
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from hack.fault_injection.rig import NAMESPACE, Rig, patiently
from hack.fault_injection.sources import SETS
from reconciler.api import names
from reconciler.api.sets import ADDON_SET, SetRef
from tests.harness import manifests
from tests.harness.cluster import Cluster
from tests.harness.proxy import Rule

_GONE = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}


def _end_replica(rig: Rig, rng: random.Random, *, kill: bool) -> bool:
    replica = rng.choice(rig.replicas)
    with rig.locks[replica]:
        rig.revive(replica)
        if kill:
            replica.kill()
        else:
            replica.stop()
        time.sleep(rng.uniform(0, 2))
        replica.launch(renamed=rng.random() < 0.3)
        time.sleep(2)
    return True


def _freeze_replica(rig: Rig, rng: random.Random) -> bool:
    """For less than its write deadline, for more, or until its clusters are taken."""
    replica = rng.choice(rig.replicas)
    with rig.locks[replica]:
        rig.revive(replica)
        replica.signal(signal.SIGSTOP)
        time.sleep(rng.choice((2, 5, 11, 20)))
        replica.signal(signal.SIGCONT)
    return True


def _restart(rig: Rig, cluster: Cluster) -> bool:
    with rig.locks[cluster]:
        cluster.plane.restart()
    return True


def _met(rig: Rig, rule: Rule, count: int = 1) -> bool:
    """The rule waits for its requests until the batch ends."""
    while len(rule.requests) < count and not rig.calm.wait(0.3):
        pass
    rule.remove()
    return bool(rule.requests)


def _drop_connections(rig: Rig, rng: random.Random) -> bool:
    proxy, times = rng.choice(rig.every_proxy), rng.randint(1, 4)
    rule, were_open = proxy.drop(lambda r: True, times=times), proxy.connections
    proxy.cut()
    return _met(rig, rule, times) or were_open > 0


def _half_open(rig: Rig, rng: random.Random) -> bool:
    proxy = rng.choice(rig.every_proxy)
    were_open, end = proxy.connections, proxy.freeze()
    time.sleep(rng.choice((1, 2, 4, 12)))
    end()
    return bool(were_open)


def _refuse(rig: Rig, rng: random.Random, *, status: int) -> bool:
    proxy, times, only_writes = rng.choice(rig.every_proxy), rng.randint(1, 3), rng.random() < 0.5
    headers = {"Retry-After": "1"} if status == 429 else {}
    return _met(
        rig, proxy.answer(lambda r: r.write or not only_writes, status, headers=headers, times=times), times
    )


def _expire_watches(rig: Rig, rng: random.Random) -> bool:
    proxy, event = rng.choice(rig.every_proxy), json.dumps({"type": "ERROR", "object": _GONE}) + "\n"
    rule = proxy.answer(lambda r: r.watch, 200, event.encode(), times=4)
    proxy.cut()
    return _met(rig, rule, 4)


def _lose_reply(rig: Rig, rng: random.Random) -> bool:
    proxy, times = rng.choice(rig.every_proxy), rng.randint(1, 2)
    # Leases and ledgers are written most often, and would otherwise take nearly all of these.
    rare = rng.random() < 0.6
    rule = proxy.drop(
        lambda r: r.write and not (rare and (r.ledger or "/leases" in r.path)), after=True, times=times
    )
    return _met(rig, rule, times)


def _rotate(rig: Rig, rng: random.Random) -> bool:
    cluster = rng.choice(rig.clusters)
    with rig.locks[cluster]:
        rig.rotate(cluster)
    return True


def _delete_binding(rig: Rig, rng: random.Random) -> bool:
    name = rng.choice(rig.clusters).name
    return patiently(lambda: rig.management.delete("AddonBinding", name, missing_ok=True)) is not None


def _damage_ledger(rig: Rig, rng: random.Random) -> bool:
    cluster = rng.choice(rig.clusters)
    label = {names.LEDGER_LABEL: SetRef(ADDON_SET, NAMESPACE, rng.choice(list(SETS))).id}
    ledger = patiently(lambda: cluster.list("Secret", "kube-system", labels=label)[0])
    patch = {"data": manifests.encode({key: rng.randbytes(40) for key in ledger["data"]})}
    patiently(lambda: cluster.patch("Secret", ledger["metadata"]["name"], patch, "kube-system"))
    return True


class Kind(NamedTuple):
    weight: float
    inject: Callable[[Rig, random.Random], bool]


KINDS = {
    "kill -9 of a replica": Kind(2, partial(_end_replica, kill=True)),
    "SIGTERM of a replica": Kind(1, partial(_end_replica, kill=False)),
    "SIGSTOP of a replica": Kind(1.5, _freeze_replica),
    "restart of the management server": Kind(0.5, lambda rig, _: _restart(rig, rig.management)),
    "restart of a workload server": Kind(1, lambda rig, rng: _restart(rig, rng.choice(rig.clusters))),
    "dropped connections": Kind(12, _drop_connections),
    "half-open connections": Kind(6, _half_open),
    "429": Kind(13, partial(_refuse, status=429)),
    "500": Kind(16, partial(_refuse, status=500)),
    "expired watches": Kind(8, _expire_watches),
    "reply lost after its write": Kind(22, _lose_reply),
    "rotated credentials": Kind(5, _rotate),
    "deleted binding": Kind(8, _delete_binding),
    "damaged ledger": Kind(4, _damage_ledger),
}


def deal(rng: random.Random, count: int, weights: Mapping[str, float]) -> list[str]:
    """Every kind once, as far as the count allows, and the rest by weight."""
    once = rng.sample(list(weights), min(count, len(weights)))
    dealt = once + rng.choices(list(weights), list(weights.values()), k=count - len(once))
    rng.shuffle(dealt)
    return dealt
