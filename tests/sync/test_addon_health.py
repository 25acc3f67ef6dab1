"""Each published addon becomes Ready, or waits only for a program that a sandbox cannot run."""

import re

from tests.harness import eventually

RELEASES = {
    "flannel": "v0.28.9.yaml",
    "calico": "v3.31.7.yaml",
    "csi-driver-nfs": "v4.13.4",
    "ingress-nginx": "v1.15.1.yaml",
    "metrics-server": "v0.9.0.yaml",
    "kube-prometheus": "v0.18.0",
    "cluster-api-crds": "",
}
# No server answers behind an APIService, and no operator reports on its resources.
WAITS = {
    "metrics-server": {"APIService v1beta1.metrics.k8s.io": "it is not Available"},
    "kube-prometheus": {
        "APIService v1beta1.metrics.k8s.io": "it is not Available",
        "Alertmanager monitoring/main": "it has no status yet",
        "Prometheus monitoring/k8s": "it has no status yet",
    },
}


def waits_only_for(entry, waits):
    message = entry["message"]
    named = set(re.findall(r"(?:^Waiting for |\. )(\w+ [-\w./]+): ", message))
    assert (entry["phase"], named) == ("Progressing", set(waits)), message
    assert all(f"{name}: {cause}" in message for name, cause in waits.items()), message
    assert not re.search(r"And \d+ more", message), message
    return True


def test_every_addon_is_ready_or_says_what_it_waits_for(fleet, addons):
    # metrics-server and kube-prometheus serve the same API, so they cannot share a cluster.
    small, large = (fleet.fresh_cluster(labels={"size": size}) for size in ("small", "large"))
    homes = {addon: large if addon == "kube-prometheus" else small for addon in RELEASES}
    for addon, release in RELEASES.items():
        packed = fleet.cli("pack", addon, addons / addon / release).stdout
        fleet.management.kubectl("apply", "--server-side", "-f", "-", input=packed)
        size = "large" if homes[addon] is large else "small"
        fleet.addonset(addon, clusterSelector={"matchLabels": {"size": size}}, targetNamespace="default")
    for addon in RELEASES:
        if addon in WAITS:
            eventually(lambda a=addon: waits_only_for(fleet.entry(homes[a], a), WAITS[a]), 120)
        else:
            fleet.ready(addon, timeout=120)
