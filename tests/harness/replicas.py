"""Several controller processes for one fleet, each behind its own proxy to the management cluster."""

import itertools

from reconciler.controller.sharding import owner
from tests.harness.controller import Controller
from tests.harness.proxy import Proxy
from tests.harness.waits import eventually

MEMBERS = "addonset.dev/members"


class Replica(Controller):
    """It serves only the fleet's namespace, and keeps its Lease there."""

    def __init__(self, processes, management, folder):
        folder.mkdir(parents=True)
        self.proxy = Proxy(management)
        self._folder, self._namespace = folder, management.namespace
        super().__init__(processes, self.proxy.kubeconfig, folder / "log")

    @property
    def name(self):
        return next(self._folder.glob("addonset-*/replica-*")).read_text()

    @property
    def leading(self):
        said = [line for line in self.logs().splitlines() if "This replica, " in line]
        return self.running and bool(said) and "no longer" not in said[-1]

    def launch(self, *, renamed=False):
        """`renamed` starts it as a new pod would start, which cannot inherit the Lease."""
        self.stop()
        for kept in self._folder.glob("addonset-*/replica-*") if renamed else ():
            kept.unlink()
        scope = ("--namespace", self._namespace, "--controller-namespace", self._namespace)
        self.start(*scope, env={"TMPDIR": str(self._folder)})

    def close(self):
        self.kill()
        self.proxy.close()


def members(management):
    """What each holder of a Lease takes the members to be."""
    return {
        lease["spec"]["holderIdentity"]: lease["metadata"]["annotations"][MEMBERS].split(",")
        for lease in management.list("Lease")
    }


def agreed(management, count, timeout=60):
    """Wait until so many replicas hold a Lease, and all know of each other. Returns them, oldest first."""

    def check():
        found = members(management)
        assert len(found) == count and all(sorted(known) == sorted(found) for known in found.values()), found
        return next(iter(found.values()))

    return eventually(check, timeout, f"{count} replicas do not agree")


def names_served_by(replica, names, namespace):
    """Cluster names that fall to this replica, when the members have these `names`."""
    candidates = (f"cluster-{number}" for number in itertools.count(1))
    return (name for name in candidates if owner(names, f"{namespace}/{name}") == replica.name)
