"""What tests of staged rollouts share: a small addon, stages, and ways to see where a revision has got."""

import json
import re

from tests.harness.manifests import configmap, daemonset, deployment
from tests.harness.waits import eventually

CANARY = {"ring": "canary"}


def addon(tag, *more):
    return [deployment("web", image=f"web:{tag}"), configmap("settings", {"tag": tag}), *more]


def stages(canary=None, rest=None, **policy):
    first = {"name": "canary", "clusterSelector": {"matchLabels": CANARY}, **(canary or {})}
    return {"stages": [first, {"name": "rest", **(rest or {})}], **policy}


def failing(tag):
    """Its image is broken, and Kubernetes says so after a second: no short `timeout` is needed."""
    return [deployment("web", image=f"web:{tag}-broken", progressDeadlineSeconds=1), addon(tag)[1]]


def install(fleet, *objects, **spec):
    """Returns the revision."""
    fleet.configmap("web", *(objects or addon("1")))
    fleet.addonset("web", **spec)
    return good(fleet)


def good(fleet):
    """Wait until the sources as they are now are the last good revision, and return that."""

    def check():
        status = fleet.ready("web")["status"]
        return status["lastGoodRevision"] == status["revision"] and status["revision"]

    return eventually(check)


def tags(*clusters):
    found = (cluster.get("Deployment", "web") for cluster in clusters)
    return [d and d["spec"]["template"]["spec"]["containers"][0]["image"].removeprefix("web:") for d in found]


def reach(fleet, *states):
    """Wait until the stages are in these states. Returns the rollout's status."""
    __tracebackhide__ = True

    def check():
        rollout = fleet.observed("web")["status"]["rollout"]
        assert tuple(stage["state"] for stage in rollout["stages"]) == states, rollout
        return rollout

    return eventually(check)


def data(fleet, *args):
    return json.loads(fleet.cli("rollout", *args, "-o", "json").stdout)


def cni(tag="1", extra=10, **options):
    """A DaemonSet and ten ConfigMaps."""
    return [daemonset("cni", image=f"cni:{tag}", **options), *(configmap(f"part-{n}") for n in range(extra))]


def changes(cluster, mark):
    """The controller's writes to the set's own objects."""
    return [write for write in cluster.audit.writes_since(mark) if not write.ledger]


def run_advice(fleet, message):
    """Paste the last command of a message."""
    return fleet.cli(*re.findall(r"addonset ([^()]+)", message)[-1].split())
