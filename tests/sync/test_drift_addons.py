"""Vendors' manifests under drift: Repair. Whatever the server and its controllers do to them is no drift."""

import gzip

import pytest

from tests.harness import consistently, eventually
from tests.harness.releases import TAKES_NEW_CALICO

# kube-prometheus and metrics-server both want one APIService, so they cannot share a cluster.
TOGETHER = {
    "small": [
        "flannel/v0.28.9.yaml",
        "calico/v3.32.1.yaml" if TAKES_NEW_CALICO else "calico/v3.31.7.yaml",
        "csi-driver-nfs/v4.13.4",
        "ingress-nginx/v1.15.1.yaml",
        "metrics-server/v0.9.0.yaml",
        "cluster-api-crds",
    ],
    "kube-prometheus": ["kube-prometheus/v0.18.0"],
}


def packed(path):
    files = [path] if path.is_file() else sorted(path.rglob("*.yaml"))
    return {"all.yaml.gz": gzip.compress(b"\n---\n".join(file.read_bytes() for file in files))}


@pytest.mark.parametrize("group", TOGETHER)
def test_real_addons_settle_to_zero_writes_under_repair(fleet, addons, group):
    cluster = fleet.fresh_cluster()
    start = cluster.audit.mark()
    names = [path.partition("/")[0] for path in TOGETHER[group]]
    for name, path in zip(names, TOGETHER[group], strict=True):
        fleet.configmap(name, data=packed(addons / path))
        fleet.addonset(name, drift={"policy": "Repair"}, targetNamespace="default")
    for name in names:
        fleet.running(name, cluster, 240)
    eventually(lambda: not cluster.list("Job", "*"), 120, "ingress-nginx's Jobs have not deleted themselves")

    def settled():
        mark = cluster.audit.mark()
        return consistently(lambda: not cluster.audit.writes_since(mark), 2)

    eventually(settled)
    assert "it was put back" not in fleet.controller.logs()
    created = [w for w in cluster.audit.writes_since(start) if w.resource == "jobs" and w.status < 300]
    assert len(created) == (2 if group == "small" else 0)

    # A new process that polls looks at every object afresh.
    mark = cluster.audit.mark()
    fleet.controller.restart()
    for name in names:
        fleet.edit(name, drift={"policy": "Repair", "interval": "1s"})
    for name in names:
        fleet.applied(name, 120)
    consistently(lambda: cluster.audit.writes_since(mark) == [], 3)
    assert all(fleet.entry(cluster, name)["phase"] != "Drifted" for name in names)
