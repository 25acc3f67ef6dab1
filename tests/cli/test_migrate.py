"""`addonset migrate`, on what a ClusterResourceSet leaves behind."""

import os
import re
import sys
from pathlib import Path

import yaml

from tests.harness import capi, configmap, daemonset, deployment, eventually, resource_sets
from tests.harness.management import own_management
from tests.harness.objects import containers, uids
from tests.harness.programs import ROOT, run
from tests.harness.proxy import Proxy
from tests.harness.resource_sets import APPLIED_AT, BINDING, SET

PAUSED = "cluster.x-k8s.io/paused"


def running(clusters):
    """Each workload's UID, generation and spec, and each pod's UID."""
    workloads = [o for c in clusters for kind in ("Deployment", "DaemonSet") for o in c.list(kind)]
    described = [(o["metadata"]["uid"], o["metadata"]["generation"], o["spec"]) for o in workloads]
    return described, [uids(cluster, "Pod") for cluster in clusters]


def test_the_guide_migrates_a_fleet_without_touching_a_pod_or_losing_a_source(shared, program, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guides/migration.md").read_text(), re.DOTALL)
    show, apply, finish, switch = blocks
    with own_management(shared) as fleet:
        management = fleet.management
        capi.install(fleet)
        resource_sets.install(management, "v1beta2")
        management.plane.restart()  # The garbage collector would learn of the new kinds only after 30 s.
        clusters = [fleet.cluster(register=False) for _ in range(2)]
        for cluster in clusters:
            capi.create(fleet, cluster)
        here = {"namespace": fleet.workload_namespace}

        def follow(block):
            fleet.controller.ensure()
            path = f"{Path(sys.executable).parent}:{program('kubectl').parent}:{os.environ['PATH']}"
            env = {"KUBECONFIG": str(management.kubeconfig), "PATH": path, "HOME": str(tmp_path)}
            return run(["bash", "-eo", "pipefail", "-c", block], env=env, cwd=tmp_path).stdout

        sources = [
            fleet.configmap("calico", daemonset("node", image="cni:1", **here)),
            fleet.secret("typha", deployment("typha", **here)),
        ]
        labels = {"team": "net", "app.kubernetes.io/instance": "fleet"}
        calico = resource_sets.create(
            fleet, "v1beta2", "calico", sources, clusters, strategy="Reconcile", labels=labels
        )
        fleet.configmap("no-longer-listed")
        resource_sets.own(fleet, calico, "ConfigMap", "no-longer-listed")
        csi, unwanted = deployment("csi", image="csi:1", **here), configmap("unwanted", **here)
        resource_sets.create(fleet, "v1beta2", "storage", [fleet.configmap("csi", csi, unwanted)], clusters)
        clusters[0].delete("ConfigMap", "unwanted")
        newer = fleet.configmap("newer", deployment("csi", image="csi:2", **here), unwanted)
        management.patch("ConfigMap", "csi", {"data": newer["data"]})
        eventually(lambda: all(len(cluster.list("Pod")) == 3 for cluster in clusters))
        before = running(clusters)

        # Unless deleting an old set does take its sources here, the end of this test shows nothing.
        resource_sets.create(fleet, "v1beta2", "control", [fleet.configmap("lost")], [], finalizers=[])
        management.delete(SET, "control")
        eventually(lambda: not management.get("ConfigMap", "lost"))

        marks = [(each, each.audit.mark()) for each in (management, *clusters)]
        plan = follow(show)
        assert "Would free Secret typha" in plan and "carry over what was applied on 2 clusters" in plan
        writes = [write for each, mark in marks for write in each.audit.writes_since(mark)]
        assert [w for w in writes if w.resource not in ("leases", "namespaces")] == []

        follow(apply)
        fleet.ready("storage")
        assert all(PAUSED in old["metadata"]["annotations"] for old in management.list(SET))
        assert fleet.get("calico")["metadata"]["labels"] == {"team": "net"}
        assert clusters[0].get("ConfigMap", "unwanted") is None
        (record,) = fleet.entry(clusters[0], "storage")["resources"]
        assert record["applied"] and record["lastAppliedTime"] == APPLIED_AT

        follow(finish)
        eventually(lambda: management.list(SET) == management.list(BINDING) == [])
        for kind, name in [("Secret", "typha"), *(("ConfigMap", n) for n in ("calico", "no-longer-listed"))]:
            metadata = management.get(kind, name)["metadata"]
            assert "ownerReferences" not in metadata
            assert "clusterctl.cluster.x-k8s.io/move" in metadata["labels"]
        assert running(clusters) == before

        fleet.configmap("calico", daemonset("node", image="cni:2", **here))
        assert "csi:1 → csi:2" in follow(switch)
        fleet.ready("calico")
        for cluster in clusters:
            assert containers(cluster.get("DaemonSet", "node"))["main"]["image"] == "cni:2"
            assert containers(cluster.get("Deployment", "csi"))["main"]["image"] == "csi:2"


def test_a_migration_that_would_undo_an_edit_or_miss_a_cluster_changes_nothing_until_allowed(fleet):
    management, (cluster, away) = fleet.management, fleet.clusters(2)
    resource_sets.install(management, "v1beta1")
    source = fleet.configmap("web", deployment("web", image="web:1", namespace=cluster.namespace))
    resource_sets.create(fleet, "v1beta1", "web", [source], [cluster, away], strategy="Reconcile")
    cluster.patch("Deployment", "web", {"spec": {"replicas": 3}})
    fleet.register(away, kubeconfig="not a kubeconfig")

    mark = management.audit.mark()
    refused = fleet.cli("migrate", "--apply", check=False)
    assert refused.returncode == 1
    for said in ("replicas: 3 → 1", "--allow-changes", "cluster-2 cannot be looked at"):
        assert said in refused.stdout
    assert "no successor" in fleet.cli("migrate", "--finish", check=False).stdout
    exported = yaml.safe_load(fleet.cli("migrate", "web", "--export").stdout)
    assert [w for w in management.audit.writes_since(mark) if w.namespace == fleet.namespace] == []

    fleet.cli("migrate", "--apply", "--allow-changes", "--allow-unreachable")
    assert exported["spec"].items() <= fleet.get("web")["spec"].items()
    fleet.phase("web", "Ready", cluster)
    assert "It stays until" in fleet.cli("migrate", "--finish", check=False).stdout
    assert "deletionTimestamp" not in management.get(SET, "web")["metadata"]


def test_an_interrupted_migration_is_completed_by_the_next_and_a_new_cluster_gets_everything(fleet):
    management, (cluster, new) = fleet.management, fleet.clusters(2)
    resource_sets.install(management, "v1beta1")
    here = {"namespace": cluster.namespace}
    source = fleet.configmap("web", deployment("web", **here), configmap("unwanted", **here))
    resource_sets.create(fleet, "v1beta1", "web", [source], [cluster])
    resource_sets.create(fleet, "v1beta1", "held", [fleet.configmap("held")], [], annotations={PAUSED: ""})
    cluster.delete("ConfigMap", "unwanted")

    with Proxy(management) as proxy:
        proxy.drop(lambda r: r.write and "addonsets" in r.path, times=None)
        flags = ("--kubeconfig", proxy.kubeconfig, "-n", fleet.namespace)
        assert fleet.cli("migrate", "web", "--apply", *flags, check=False).returncode == 1
    assert cluster.ledgers() and fleet.get("web") is None
    fleet.cli("migrate", "--apply")

    status = fleet.ready("web")["status"]
    assert cluster.get("ConfigMap", "unwanted") is None and new.get("ConfigMap", "unwanted")
    assert fleet.entry(cluster, "web")["resources"][0]["hash"] == status["resources"][0]["hash"]
    fleet.reason("held", "Suspended")
    broken = deployment("web", image="web:broken")["spec"]
    cluster.patch("Deployment", "web", {"spec": broken})
    fleet.annotate("web", {"addonset.dev/hard-refresh": "1"})
    fleet.phase("web", "Progressing", cluster)
    eventually(lambda: "Deployment" in fleet.entry(cluster, "web")["message"])


def test_the_plan_names_clusters_without_a_record_and_stops_at_a_change_to_what_they_have(fleet):
    management, (occupied, _) = fleet.management, fleet.clusters(2)
    resource_sets.install(management, "v1beta1")
    source = fleet.configmap("web", deployment("web", image="web:1", namespace=occupied.namespace))
    resource_sets.create(fleet, "v1beta1", "web", [source], [], strategy="Reconcile")
    assert "Would install on cluster-1" in fleet.cli("migrate").stdout

    occupied.create(deployment("web", image="web:by-hand"), manager="manager")
    refused = fleet.cli("migrate", "--apply", check=False)
    assert refused.returncode == 1 and "On cluster-1:" in refused.stdout
    assert "web:by-hand → web:1" in refused.stdout and "cluster-2" not in refused.stdout
    assert "Give --apply first" in fleet.cli("migrate", "--apply", "--finish", check=False).stderr
    assert fleet.get("web") is None
