"""Published addons, through `addonset pack`, beside what kubectl makes of them on a twin cluster."""

import json

import pytest

from tests.harness import eventually
from tests.harness.releases import TAKES_NEW_CALICO

RELEASES = {
    "flannel": ["v0.27.4.yaml", "v0.28.9.yaml"],
    "calico": ["v3.31.7.yaml", "v3.32.1.yaml"] if TAKES_NEW_CALICO else ["v3.31.7.yaml"],
    "csi-driver-nfs": ["v4.12.1", "v4.13.4"],
    "ingress-nginx": ["v1.14.5.yaml", "v1.15.1.yaml"],
    "metrics-server": ["v0.8.1.yaml", "v0.9.0.yaml"],
    "kube-prometheus": ["v0.18.0"],
    "cluster-api-crds": [""],
}
BOOKKEEPING = {"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"}
ALLOCATED = {"clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"}
JOB_UIDS = {"controller-uid", "batch.kubernetes.io/controller-uid"}


@pytest.fixture(scope="module")
def twin_planes(addons, shared):
    """No controllers run on them, so an object holds what was applied and nothing else."""
    planes = [shared.sandbox.add(shared.unique("twin"), controllers=False, start=False) for _ in range(2)]
    shared.sandbox.start(planes)
    yield planes
    for plane in planes:
        shared.discard(plane)


def publish(fleet, name, path):
    packed = fleet.cli("pack", name, path).stdout
    fleet.management.kubectl("apply", "--server-side", "-f", "-", input=packed)


def kubectl_apply(twin, path):
    """Returns what it applied. kubectl needs CRDs to be served first, and cannot change a Job."""
    twin.kubectl("delete", "jobs", "--all", "--all-namespaces")
    if (path / "setup").is_dir():
        twin.kubectl("apply", "--server-side", "-f", path / "setup")
    applied = eventually(lambda: twin.kubectl("apply", "--server-side", "-R", "-f", path, "-o", "json"), 120)
    return json.loads(applied.stdout)["items"]


def masked(value, keys):
    if isinstance(value, list):
        return [masked(item, keys) for item in value]
    if isinstance(value, dict):
        return {k: "*" if k in keys and v != "None" else masked(v, keys) for k, v in value.items()}
    return value


def comparable(obj):
    metadata = {key: value for key, value in obj["metadata"].items() if key not in BOOKKEEPING}
    metadata["labels"] = {k: v for k, v in metadata.get("labels", {}).items() if k != "addonset.dev/set"}
    rest = {key: value for key, value in obj.items() if key != "status"}
    return masked(rest | {"metadata": metadata}, {"Service": ALLOCATED, "Job": JOB_UIDS}.get(obj["kind"], ()))


@pytest.mark.parametrize("addon", RELEASES)
def test_an_addon_installs_and_upgrades_to_what_kubectl_makes(fleet, shared, addons, twin_planes, addon):
    ours, twin = (shared.handle(plane, plane.name, fleet.workload_namespace) for plane in twin_planes)
    fleet.register(ours)
    for release in RELEASES[addon]:
        path = addons / addon / release
        publish(fleet, addon, path)
        fleet.addonset(addon, immutableChanges="Auto" if addon == "ingress-nginx" else None)
        expected = kubectl_apply(twin, path)
        fleet.applied(addon, timeout=180)

        assert len(expected) >= 3
        for theirs in expected:
            kind = f"{theirs['kind']}.{theirs['apiVersion'].rpartition('/')[0]}"
            live = ours.get(kind, theirs["metadata"]["name"], theirs["metadata"].get("namespace"))
            assert comparable(live) == comparable(theirs), f"{kind} {theirs['metadata']['name']} in {release}"


def test_every_folder_of_addons_is_tested(addons):
    assert {path.name for path in addons.iterdir() if path.is_dir()} == RELEASES.keys()


@pytest.mark.new_calico
def test_calico_reaches_three_clusters_and_an_edit_of_its_configmap_upgrades_them_all(fleet, addons):
    clusters = [fleet.fresh_cluster() for _ in range(3)]
    for version in ("v3.31.7", "v3.32.1"):
        publish(fleet, "calico", addons / "calico" / f"{version}.yaml")
        fleet.addonset("calico", targetNamespace=None)
        assert fleet.ready("calico", timeout=180)["status"]["clusters"]["ready"] == 3
        for cluster in clusters:
            node = cluster.get("DaemonSet", "calico-node", "kube-system")
            assert node["spec"]["template"]["spec"]["containers"][0]["image"].endswith(f"node:{version}")
            assert node["status"]["updatedNumberScheduled"] == node["status"]["numberAvailable"] == 1
