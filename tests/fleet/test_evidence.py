"""A canary passes on evidence alone, and status says what really runs."""

import json
import socket

import requests
import yaml

from tests.harness import configmap, consistently, crd, daemonset, deployment, eventually, to_yaml
from tests.harness.charts import helm_chart
from tests.harness.objects import custom_kind
from tests.harness.prometheus import PrometheusServer
from tests.harness.rollouts import CANARY, addon, changes, good, install, reach, run_advice, stages, tags

QUERY = 'errors{cluster="${CLUSTER_NAME}"}'


def agent(os_name, **options):
    return daemonset("agent", pod_spec={"nodeSelector": {"kubernetes.io/os": os_name}}, **options)


def test_a_daemonset_that_loses_its_pods_in_an_upgrade_is_unhealthy_unless_it_may(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    idle = daemonset("idle", pod_spec={"nodeSelector": {"has": "gpu"}})
    install(fleet, deployment("web"), agent("linux"), idle, rollout=stages(onFailure="Rollback"))
    mark = other.audit.mark()
    idle["spec"]["minReadySeconds"] = 1
    fleet.configmap("web", deployment("web"), agent("Linux"), idle)
    message = fleet.reason("web", "RolledBack", containing="is on 2 clusters")["message"]
    assert "agent: it had pods" in message and "idle" not in message
    assert canary.get("DaemonSet", "agent")["status"]["numberReady"] == 1 and changes(other, mark) == []

    renamed = daemonset("renamed", pod_spec={"nodeSelector": {"kubernetes.io/os": "Linux"}})
    fleet.edit("web", prune=True, pruneDelay="0s")
    fleet.configmap("web", deployment("web"), renamed, idle)
    fleet.reason("web", "RolledBack", containing="renamed: it had pods")
    assert canary.get("DaemonSet", "agent")

    fleet.configmap(
        "web", deployment("web"), agent("Linux", annotations={"addonset.dev/allow-no-pods": "true"}), idle
    )
    good(fleet)


def test_a_rule_that_compares_the_reported_version_holds_the_canary_and_a_bad_one_is_refused(fleet):
    canary, other = clusters = fleet.cluster(labels=CANARY), fleet.cluster()
    for cluster in clusters:
        mesh, kind = custom_kind(cluster, "Mesh")
        cluster.create(mesh("main", {}) | {"status": {"version": "1"}})
    rule = {
        "apiVersion": mesh("", {})["apiVersion"],
        "kind": "Mesh",
        "current": "status.version == vars.VERSION",
    }
    check = {"group": kind.partition(".")[2], "kind": "Mesh", "name": "main"}
    spec = {"healthChecks": [check], "healthCheckExprs": [rule], "rollout": stages(), "timeout": "10m"}
    install(fleet, *addon("${VERSION}"), variables=[{"name": "VERSION", "value": "1"}], **spec)
    fleet.edit("web", variables=[{"name": "VERSION", "value": "2"}])
    fleet.reason("web", "Progressing", canary, containing="Waiting for Mesh")
    canary.patch(kind, "main", {"status": {"version": "2"}})
    fleet.reason("web", "Progressing", canary, containing="to react")
    assert tags(canary, other) == ["2", "1"]
    eventually(lambda: tags(other) == ["2"])

    fleet.edit("web", healthCheckExprs=[rule | {"current": "status.version =="}])
    assert "column" in fleet.reason("web", "InvalidSpec", containing="current")["message"]
    assert fleet.cli("plan", "web", check=False).returncode == 2


def test_a_checked_daemonset_that_loses_its_pods_fails_the_soak_until_the_rollout_is_resumed(fleet):
    canary = fleet.cluster(labels=CANARY)
    canary.apply(agent("linux"))
    check = {"group": "apps", "kind": "DaemonSet", "namespace": canary.namespace, "name": "agent"}
    install(fleet, healthChecks=[check], rollout=stages({"soak": "1h"}), timeout="20s")
    fleet.configmap("web", *addon("2"))
    reach(fleet, "Soaking", "Pending")
    canary.apply(agent("Linux"))
    fleet.reason("web", "RolloutHalted", containing="agent had pods")
    fleet.cli("rollout", "resume", "web")
    reach(fleet, "Soaking", "Pending")


def test_a_short_soak_does_not_pass_on_one_measurement_from_its_start(fleet, tmp_path):
    canary = fleet.cluster(labels=CANARY)
    with PrometheusServer(tmp_path / "prometheus") as prometheus:
        install(
            fleet,
            rollout=stages({"soak": "20s"}, checks=[prometheus.check("errors", QUERY, max=5, interval="1h")]),
        )
        prometheus.set("errors", 1, cluster=canary.name)
        fleet.configmap("web", *addon("2"))
        reach(fleet, "Soaking", "Pending")
        prometheus.set("errors", 42, cluster=canary.name)
        fleet.reason("web", "RolloutHalted", containing="42")


def test_an_image_made_from_a_secret_stays_masked_after_the_secret_has_changed(fleet, cluster):
    fleet.secret("token", data={"token": "first-secret"})
    fleet.configmap("web", deployment("web", image="registry.example/${TOKEN}/web:1"))
    fleet.addonset(
        "web", strategy=None, variables=[{"name": "TOKEN", "fromSecret": {"name": "token", "key": "token"}}]
    )
    fleet.ready("web")
    assert fleet.entry(cluster, "web")["images"] == ["registry.example/***/web:1"]
    fleet.secret("token", data={"token": "other-value"})
    eventually(lambda: fleet.entry(cluster, "web").get("notApplied"))
    assert fleet.entry(cluster, "web")["images"] == ["registry.example/***/web:1"]


def test_containers_that_keep_restarting_fail_the_soak(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    install(fleet, rollout=stages({"soak": "1h"}))
    fleet.configmap("web", *addon("2"))
    reach(fleet, "Soaking", "Pending")
    (pod,) = eventually(lambda: len(pods := canary.list("Pod")) == 1 and pods)

    def restart(count):
        patch = [{"op": "replace", "path": "/status/containerStatuses/0/restartCount", "value": count}]
        canary.patch("Pod", pod["metadata"]["name"], patch, subresource="status")

    restart(1)
    consistently(lambda: fleet.entry(canary, "web")["phase"] == "Ready", 2.5)
    restart(2)
    fleet.reason("web", "RolloutHalted", containing="restarted 2 times")
    assert tags(other) == ["1"]


def test_an_error_rate_that_rises_is_rolled_back_at_the_canary_and_no_answer_holds_the_stage(fleet, tmp_path):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    with PrometheusServer(tmp_path / "prometheus") as prometheus:
        check = prometheus.check("errors", QUERY, max=5, interval="200ms")
        install(fleet, rollout=stages({"soak": "1h"}, onFailure="Rollback", checks=[check]))
        prometheus.set("errors", 1, cluster=canary.name)
        mark = other.audit.mark()
        fleet.configmap("web", *addon("2"))
        reach(fleet, "Soaking", "Pending")
        prometheus.set("errors", 42, cluster=canary.name)
        assert "42" in fleet.reason("web", "RolledBack", containing="is on 2 clusters")["message"]
        assert tags(canary) == ["1"] and changes(other, mark) == []
        assert "(CheckFailed)" in fleet.controller.logs()

        prometheus.set("errors", 1, cluster=canary.name)
        prometheus.stop()
        fleet.edit("web", rollout=stages(onFailure="Rollback", checks=[check]))
        fleet.configmap("web", *addon("3"))
        eventually(lambda: "has no result" in reach(fleet, "Progressing", "Pending")["message"])
        consistently(lambda: tags(canary, other) == ["3", "1"])
        prometheus.start()
        eventually(lambda: "has no result" in reach(fleet, "Passed", "Progressing")["message"])
        prometheus.set("errors", 0, cluster=other.name)
        good(fleet)


def test_a_lost_crd_a_suspended_sets_daemonset_and_a_lost_configmap_all_show(fleet, cluster):
    definition = crd("Pool", f"{cluster.namespace}.example.com")
    for name, obj in (
        ("crds", definition),
        ("agent", daemonset("agent")),
        ("settings", configmap("settings")),
    ):
        fleet.configmap(name, obj)
        fleet.addonset(name)
        fleet.ready(name)
    fleet.edit("agent", suspend=True)
    fleet.reason("agent", "Suspended")
    mark = cluster.audit.mark()
    cluster.delete("CustomResourceDefinition", definition["metadata"]["name"])
    cluster.delete("DaemonSet", "agent")
    cluster.delete("ConfigMap", "settings")
    lost = fleet.reason("crds", "Progressing", cluster, containing="does not exist")["message"]
    eventually(lambda: fleet.condition("agent")["status"] == "False")
    assert "does not exist" in fleet.condition("agent")["message"]
    message = fleet.reason("settings", "Drifted", cluster, containing="was deleted", timeout=120)["message"]
    assert changes(cluster, mark) == []
    for name, advice in (("settings", message), ("crds", lost)):
        run_advice(fleet, advice)
        fleet.cli("wait", name)


def publish(charts, version, image):
    charts.publish(
        {"templates/web.yaml": to_yaml(deployment("web", image=image, progressDeadlineSeconds=5))},
        version=version,
    )


def running(fleet, *arguments):
    rows = json.loads(fleet.cli("versions", "-o", "json", *arguments).stdout)
    return [(row["cluster"], row["set"], row["sources"], row["images"]) for row in rows]


def test_a_chart_raised_under_apply_once_is_not_up_to_date_and_still_shows_its_old_version(
    fleet, cluster, charts
):
    publish(charts, "1.0.0", "web:1")
    publish(charts, "2.0.0", "web:2")
    fleet.addonset("web", strategy=None, resources=[helm_chart(charts)])
    assert not fleet.cli("wait", "web", "--for", "up-to-date").stderr.count("ApplyOnce")
    fleet.edit("web", resources=[helm_chart(charts, "2.0.0")])
    assert "strategy: UpgradeOnChange" in fleet.cli("wait", "web").stderr
    assert [fleet.condition("web", "UpToDate")[key] for key in ("status", "reason")] == [
        "False",
        "ChangeNotApplied",
    ]
    assert fleet.cli("wait", "web", "--for", "up-to-date", check=False).returncode == 1
    shown = fleet.cli("status", "web").stdout
    assert "1.0.0 on 1" in shown and "(1)" in shown and "has not applied its later edits" in shown

    old = [(cluster.name, "web", [{"kind": "HelmChart", "name": "demo", "version": "1.0.0"}], ["web:1"])]
    assert running(fleet) == old
    fleet.edit("web", strategy="UpgradeOnChange")
    fleet.cli("wait", "web", "--for", "up-to-date")
    assert running(fleet, "web")[0][3] == ["web:2"]


def test_after_a_rollback_status_shows_what_runs_and_where_it_failed(fleet, charts, tmp_path):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    charts.publish({"templates/web.yaml": to_yaml(addon("1")[0])})
    publish(charts, "2.0.0", "web:broken")
    fleet.secret("private", daemonset("private", image="registry.example/hunter2:1"))
    private = {"kind": "Secret", "name": "private"}
    fleet.addonset("web", resources=[helm_chart(charts), private], rollout=stages(onFailure="Rollback"))
    good(fleet)
    fleet.edit("web", resources=[helm_chart(charts, "2.0.0"), private])
    fleet.reason("web", "RolledBack", containing="is on 2 clusters")
    assert [stage["failed"] for stage in fleet.status("web")["rollout"]["stages"]] == [1, 0]
    assert fleet.condition("web", "UpToDate")["status"] == "False"
    shown = fleet.cli("status", "web").stdout
    lines = {line.split()[0]: line for line in shown.splitlines() if line.strip()}
    assert (
        "1.0.0 on 2" in shown
        and "failed here" in lines[canary.name]
        and "failed here" not in lines[other.name]
    )
    assert "(1)" in lines[other.name] and "1.0.0" in lines[other.name]

    rbac, head = "rbac.authorization.k8s.io", {"metadata": {"name": "viewer"}}
    rule = {
        "apiGroups": ["addonset.dev"],
        "resources": ["addonsets", "addonbindings"],
        "verbs": ["get", "list"],
    }
    fleet.management.apply({"apiVersion": f"{rbac}/v1", "kind": "Role", **head, "rules": [rule]})
    granted = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "viewer"},
        "subjects": [{"kind": "User", "name": "viewer"}],
    }
    fleet.management.apply({"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", **head, **granted})
    config = yaml.safe_load(fleet.management.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "viewer"
    (tmp_path / "viewer").write_text(yaml.safe_dump(config))
    listing = fleet.cli("versions", "--kubeconfig", tmp_path / "viewer").stdout
    assert "demo 1.0.0" in listing and f"{canary.name}, {other.name}" in listing and "web:1" in listing
    assert "hunter2" not in listing + fleet.describe()


def test_the_servers_warnings_show_in_plan_and_status(fleet, cluster):
    cluster.patch(
        "Namespace",
        cluster.namespace,
        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}},
    )
    fleet.configmap("web", configmap("settings"))
    fleet.addonset("web")
    fleet.ready("web")
    endpoints = {"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "old"}}
    objects = [daemonset("agent", pod_spec={"hostNetwork": True}), endpoints]
    edit = to_yaml(configmap("web", {"manifests.yaml": to_yaml(*objects)}))
    notes = json.loads(fleet.cli("plan", "web", "-f", "-", "-o", "json", input=edit, check=False).stdout)[
        "notes"
    ]
    assert any("would violate PodSecurity" in note for note in notes)
    assert any("deprecated" in note for note in notes) == (
        int(cluster.request("GET", "/version")["minor"]) >= 33
    )
    fleet.configmap("web", *objects)
    assert (
        "would violate PodSecurity"
        in fleet.reason("web", "Progressing", cluster, containing="FailedCreate")["message"]
    )


FAULTS = """
import os, pathlib
from reconciler.fleet.runtime.informers import Informers
from reconciler.sync.execute.cluster_writer import ClusterWriter

def faulty(owner, name):
    whole = getattr(owner, name)
    def broken(*arguments, **options):
        if pathlib.Path(os.environ["FAULTS"], name).exists():
            raise ZeroDivisionError("hunter2")
        return whole(*arguments, **options)
    setattr(owner, name, broken)

faulty(ClusterWriter, "observe")
faulty(Informers, "_config_map")
"""


def test_a_bug_in_a_pass_reaches_status_and_one_in_a_watch_fails_healthz_until_it_is_over(
    fleet, cluster, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    fleet.controller.allow_tracebacks = True
    fleet.controller.start("--listen", address, env={"PYTHONPATH": str(tmp_path), "FAULTS": str(tmp_path)})
    install(fleet)

    def healthz():
        return requests.get(f"http://{address}/healthz", timeout=30).status_code

    (tmp_path / "observe").touch()
    fleet.configmap("web", *addon("2"))
    assert "hunter2" not in fleet.reason("web", "ApplyFailed", containing="ZeroDivisionError")["message"]
    (tmp_path / "observe").unlink()
    good(fleet)
    assert healthz() == 200

    (tmp_path / "_config_map").touch()
    fleet.configmap("web", *addon("3"))
    eventually(lambda: healthz() == 500)
    (tmp_path / "_config_map").unlink()
    eventually(lambda: tags(cluster) == ["3"] and healthz() == 200)
