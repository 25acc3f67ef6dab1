"""How long a replica's clusters go unserved: from its end until an edit made just after is live on all."""

import signal
import time

from hack.fault_injection.rig import Rig
from tests.harness import eventually, manifests
from tests.harness.replicas import agreed


def measure(rig: Rig, rounds: int) -> dict[str, list[float]]:
    """The leader is the one that ends, so the survivor must take over the sources as well."""
    number = 0

    def edit() -> None:
        nonlocal number
        number += 1
        data = {"edit": str(number)}
        rig.publish("probe", [manifests.configmap("probe", data)])
        if number == 1:
            rig.add_set("probe", {})
        eventually(lambda: all(c.get("ConfigMap", "probe")["data"] == data for c in rig.clusters))

    times: dict[str, list[float]] = {"SIGTERM": [], "SIGKILL": []}
    for name in list(times) * rounds:
        oldest = agreed(rig.management, 2)[0]
        edit()
        leader = next(replica for replica in rig.replicas if replica.name == oldest)
        began = time.monotonic()
        leader.signal(signal.Signals[name])
        eventually(lambda: not leader.running)  # noqa: B023
        edit()
        times[name].append(time.monotonic() - began)
        leader.launch(renamed=True)
    return times
