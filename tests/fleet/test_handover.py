"""An addon goes from one set to another without a gap, and what may still be needed is kept."""

import pytest

from tests.harness import configmap, consistently, daemonset, deployment, eventually
from tests.harness.charts import agent_chart, helm_chart
from tests.harness.hooks import created, hook
from tests.harness.objects import custom_kind, deletions, uid
from tests.harness.rollouts import CANARY, stages

HELM = "helm.sh/hook"
RBAC = "rbac.authorization.k8s.io"
HOOKS = [hook(name, f"pre-{name}", key=HELM) for name in ("install", "upgrade", "delete")]


def state(cluster):
    return uid(cluster, "DaemonSet", "agent"), cluster.get("Secret", "password")["data"]


def binding(name, role="view"):
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    return {"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", "metadata": {"name": name}, "roleRef": role}


def test_a_renamed_set_keeps_its_objects_and_passwords_and_runs_no_hook_in_either_order(
    fleet, cluster, charts
):
    charts.publish(agent_chart(*HOOKS))
    fleet.configmap("plain", daemonset("plain"), configmap("settings"))
    spec = {
        "resources": [helm_chart(charts), "plain"],
        "deletionPolicy": "Delete",
        "removalLimit": {"clusters": 0},
    }
    fleet.addonset("name-0", **spec)
    fleet.ready("name-0")
    before, mark = state(cluster), cluster.audit.mark()
    for number in range(4):
        old, new = f"name-{number}", f"name-{number + 1}"
        steps = [lambda new=new: fleet.addonset(new, **spec), lambda old=old: fleet.delete(old)]
        for step in steps[:: 1 if number % 2 else -1]:
            step()
        fleet.gone(old)
        fleet.ready(new)
        assert state(cluster) == before
    assert (deletions(cluster, mark), created(cluster, mark)) == ([], [])
    eventually(lambda: len(cluster.list("Secret", "kube-system", labels="addonset.dev/rendering")) == 1)


def test_a_password_and_being_installed_outlive_an_orphaning_but_not_an_uninstall(fleet, cluster, charts):
    charts.publish(agent_chart(*HOOKS))
    fleet.addonset("demo", resources=[helm_chart(charts)])
    fleet.ready("demo")
    fleet.cli("refresh", "demo", "--hard")
    fleet.cli("wait", "demo")
    before, mark = state(cluster), cluster.audit.mark()

    fleet.label(cluster, {"fleet": None})
    eventually(lambda: not cluster.ledgers())
    fleet.label(cluster, {"fleet": "test"})
    fleet.ready("demo")
    fleet.delete("demo")
    fleet.gone("demo")
    fleet.addonset("demo", resources=[helm_chart(charts)], deletionPolicy="Delete", pruneDelay="0s")
    fleet.ready("demo")
    assert (state(cluster), created(cluster, mark)) == (before, [])

    fleet.delete("demo")
    fleet.gone("demo")
    fleet.addonset("demo", resources=[helm_chart(charts)])
    fleet.ready("demo")
    assert state(cluster)[1] != before[1]
    assert created(cluster, mark, "jobs") == ["delete", "install"]


@pytest.mark.parametrize("on_unmatch", ["Delete", "Orphan"])
def test_a_cluster_relabelled_to_another_set_of_the_same_release_is_upgraded_in_place(
    fleet, charts, on_unmatch
):
    cluster = fleet.cluster(labels={"track": "old"})
    charts.publish(agent_chart(*HOOKS, configmap("dropped")))
    charts.publish(agent_chart(*HOOKS, image="agent:2"), version="2.0.0")
    for track, version in (("old", "1.0.0"), ("new", "2.0.0")):
        spec = {
            "onUnmatch": on_unmatch,
            "prune": True,
            "pruneDelay": "0s",
            "resources": [helm_chart(charts, version)],
        }
        fleet.addonset(track, clusterSelector={"matchLabels": {"track": track}}, **spec)
        fleet.ready(track)
    before, mark = uid(cluster, "DaemonSet", "agent"), cluster.audit.mark()
    fleet.label(cluster, {"track": "new"})
    fleet.ready("new")
    eventually(lambda: fleet.entry(cluster, "old") is None and not cluster.get("ConfigMap", "dropped"))
    assert uid(cluster, "DaemonSet", "agent") == before
    assert created(cluster, mark) == ["upgrade"]


def test_a_set_with_a_service_account_is_not_given_the_rendering_of_one_with_other_rights(
    fleet, cluster, charts
):
    charts.publish(agent_chart())
    fleet.addonset("platform", resources=[helm_chart(charts)])
    fleet.ready("platform")
    password = state(cluster)[1]["password"]
    subjects = [{"kind": "ServiceAccount", "name": "team", "namespace": cluster.namespace}]
    cluster.apply(binding("team", "cluster-admin") | {"subjects": subjects})
    fleet.delete("platform")
    fleet.gone("platform")
    account = {"namespace": cluster.namespace, "name": "team"}
    fleet.addonset("tenant", resources=[helm_chart(charts)], serviceAccount=account)
    fleet.ready("tenant")
    assert state(cluster)[1]["password"] != password


def test_an_object_that_moves_to_a_set_in_a_rollout_is_kept_though_that_revision_cannot_be_read(fleet):
    cluster, _ = fleet.cluster(), fleet.cluster(labels=CANARY)
    fleet.configmap("old", configmap("stays"), configmap("moves"))
    fleet.configmap("new", configmap("other"))
    fleet.addonset("old", prune=True, pruneDelay="0s")
    fleet.addonset("new", rollout=stages())
    fleet.ready("old")
    fleet.ready("new")
    before = uid(cluster, "ConfigMap", "moves")
    fleet.cli("rollout", "pause", "new")
    fleet.configmap("new", configmap("other"), configmap("moves"))
    revision = fleet.observed("new")["status"]["revision"]

    fleet.controller.stop()
    fleet.edit("new", suspend=True)
    (name,) = (
        s["metadata"]["name"] for s in fleet.management.list("Secret") if revision in s["metadata"]["name"]
    )
    fleet.management.delete("Secret", name)
    fleet.configmap("old", configmap("stays"))
    fleet.controller.start()
    fleet.reason("old", "PruneBlocked", cluster, containing="cannot be rendered")

    fleet.edit("new", suspend=False)
    fleet.reason("old", "PruneBlocked", cluster, containing="yet to be applied")
    fleet.cli("rollout", "resume", "new")
    fleet.ready("new")
    fleet.reason("old", "Applied", cluster)
    assert uid(cluster, "ConfigMap", "moves") == before


@pytest.mark.parametrize("strategy", ["UpgradeOnChange", "ApplyOnce"])
def test_a_tenant_that_only_lists_an_object_does_not_get_it_and_is_named(fleet, cluster, strategy):
    fleet.configmap("platform", configmap("stays"), binding("admins"))
    fleet.addonset("platform", prune=True, pruneDelay="0s")
    fleet.ready("platform")
    fleet.configmap("tenant", binding("admins"))
    fleet.addonset(
        "tenant", strategy=strategy, serviceAccount={"namespace": cluster.namespace, "name": "nobody"}
    )
    fleet.phase("tenant", "Failed", cluster)
    fleet.configmap("platform", configmap("stays"))
    fleet.reason("platform", "PruneBlocked", containing=f"{fleet.namespace}/tenant")
    fleet.delete("tenant")
    eventually(lambda: not cluster.get("RoleBinding", "admins"))


def test_a_configmap_that_running_pods_use_is_pruned_only_once_they_are_replaced(fleet, cluster):
    def release(suffix, image):
        container = {
            "name": "main",
            "image": image,
            "envFrom": [{"configMapRef": {"name": f"settings-{suffix}"}}],
        }
        fleet.configmap(
            "app", configmap(f"settings-{suffix}"), deployment("app", pod_spec={"containers": [container]})
        )

    release("a", "app:1")
    fleet.addonset("app", prune=True, pruneDelay="0s")
    fleet.ready("app")
    release("b", "app:broken")
    eventually(lambda: "Waiting for" in fleet.entry(cluster, "app")["message"])
    consistently(lambda: cluster.get("ConfigMap", "settings-a"))
    release("b", "app:2")
    eventually(lambda: not cluster.get("ConfigMap", "settings-a"))

    fleet.configmap("app", configmap("other"))
    eventually(lambda: not cluster.get("ConfigMap", "settings-b"))


def test_an_uninstall_goes_by_waves_and_kinds_and_names_only_what_is_left(fleet, cluster):
    mesh, kind = custom_kind(cluster, "Mesh")
    late = configmap("late", annotations={"addonset.dev/wave": "1"})
    fleet.configmap("app", deployment("operator"), mesh("main", {}), late)
    fleet.addonset("app", prune=True, pruneDelay="0s", deletionPolicy="Delete")
    fleet.ready("app")
    fleet.configmap("app", deployment("renamed"), mesh("main", {}), late, binding("cleanup"))
    fleet.ready("app")
    cluster.patch(kind, "main", {"metadata": {"finalizers": ["mesh.example/cleanup"]}})
    mark = cluster.audit.mark()
    fleet.delete("app")
    fleet.reason("app", "Deleting", containing="mesh.example/cleanup")
    assert deletions(cluster, mark) == ["late", "main"]

    cluster.patch("Deployment", "renamed", {"metadata": {"finalizers": ["slow.example/cleanup"]}})
    cluster.patch(kind, "main", {"metadata": {"finalizers": None}})
    fleet.reason("app", "Deleting", containing="slow.example/cleanup")
    eventually(lambda: "Mesh" not in fleet.entry(cluster, "app")["remaining"])
    fleet.edit("app", suspend=True)
    fleet.gone("app")
    (message,) = eventually(
        lambda: [e["message"] for e in fleet.events("app") if e["reason"] == "LeftBehind"]
    )
    assert "renamed" in message and "cleanup" in message
    assert "Mesh" not in message and "late" not in message
