"""Whatever the bad revision has done, the workloads go back, and status says so only then."""

import json
import socket

from tests.harness import ApiError, configmap, consistently, crd, deployment, eventually, to_yaml
from tests.harness.charts import agent_chart, helm_chart
from tests.harness.hooks import WAVE, created, hook
from tests.harness.objects import exhaust_quota
from tests.harness.proxy import Proxy
from tests.harness.rollouts import (
    CANARY,
    addon,
    changes,
    failing,
    good,
    install,
    reach,
    run_advice,
    stages,
    tags,
)

HELM = "helm.sh/hook"
ROLLBACK = stages(onFailure="Rollback")


def test_hooks_that_never_end_do_not_hold_up_a_rollback_and_helms_rollback_hooks_run(fleet):
    canary = fleet.cluster(labels=CANARY)
    hooks = [
        hook("upgrade", "pre-upgrade", key=HELM),
        hook("before", "pre-rollback", key=HELM),
        hook("stuck", "post-rollback", key=HELM, held=True),
    ]
    install(fleet, *addon("1", *hooks), rollout=ROLLBACK)
    assert not canary.list("Job")
    mark = canary.audit.mark()
    fleet.configmap("web", *failing("2"), *hooks)
    fleet.reason("web", "RolledBack", containing="is on 1 cluster")
    assert tags(canary) == ["1"]
    eventually(lambda: created(canary, mark) == ["upgrade", "before", "stuck"])
    names = [write.name for write in changes(canary, mark)]
    assert names[: names.index("before")].count("web") == 2, "the workload goes back first"
    eventually(lambda: "stuck" in fleet.phase("web", "Ready", canary)["message"])


def test_an_undo_passes_a_pre_sync_hook_that_cannot_run_and_takes_away_the_one_that_was_pending(
    fleet, cluster
):
    install(fleet, *addon("1", hook("gate", "PreSync")))
    fleet.configmap(
        "web", *addon("2", hook("gate", "PreSync"), hook("late", "post-upgrade", key=HELM, held=True))
    )
    eventually(lambda: cluster.get("Job", "late"))
    exhaust_quota(cluster, "jobs.batch", hook("probe", "PreSync"))
    fleet.cli("rollout", "undo", "web")
    fleet.reason("web", "RolledBack", containing="is on 1 cluster")
    assert tags(cluster) == ["1"]
    assert not cluster.get("Job", "late")
    eventually(lambda: "exceeded quota" in fleet.phase("web", "Ready", cluster)["message"])


def test_a_crd_that_cannot_go_back_is_named_and_the_workload_goes_back(fleet):
    canary = fleet.cluster(labels=CANARY)
    old, new = (crd("Pool", f"{canary.namespace}.example.com", annotations={WAVE: "-1"}) for _ in range(2))
    first = new["spec"]["versions"][0]
    new["spec"]["versions"] = [first | {"storage": False}, first | {"name": "v2"}]
    install(fleet, *addon("1", old), rollout=ROLLBACK)
    fleet.configmap("web", *failing("2"), new)
    message = fleet.reason("web", "RolledBack", containing="could not go back")["message"]
    assert old["metadata"]["name"] in message and "storedVersions" in message
    assert tags(canary) == ["1"]


def test_status_says_rolled_back_only_once_the_workload_is_back(fleet):
    canary = fleet.cluster(register=False)
    with Proxy(canary) as proxy:
        fleet.register(canary, CANARY, kubeconfig=proxy.kubeconfig_text)
        install(fleet, rollout=ROLLBACK)
        refusal = proxy.answer(
            lambda r: r.write and b'"web:1"' in r.body, 403, message="not today", times=None
        )
        fleet.configmap("web", *failing("2"))
        ready = fleet.reason("web", "RollingBack", containing="not today")
        assert "rolled back" not in ready["message"] and canary.name in ready["message"]
        assert fleet.condition("web")["reason"] == "RollingBack"
        assert fleet.cli("wait", "web", check=False).returncode == 1
        refusal.remove()
        eventually(lambda: fleet.condition("web")["reason"] == "RolledBack")
        assert tags(canary) == ["1"]


def test_revisions_whose_secrets_are_deleted_are_written_again_and_can_be_gone_back_to(fleet):
    canary = fleet.cluster(labels=CANARY)
    install(fleet, rollout=ROLLBACK)
    fleet.configmap("web", *addon("2"))
    good(fleet)

    def revisions():
        return fleet.management.list("Secret", labels="addonset.dev/revision")

    for secret in revisions():
        fleet.management.delete("Secret", secret["metadata"]["name"])
    eventually(lambda: len(revisions()) == 2)
    fleet.controller.kill()
    fleet.configmap("web", *failing("3"))
    fleet.controller.start()
    fleet.reason("web", "RolledBack", containing="is on 1 cluster")
    assert tags(canary) == ["2"]


def test_a_canary_that_has_passed_and_is_briefly_unreachable_holds_the_rollout_and_fails_nothing(fleet):
    canary, other = fleet.cluster(register=False), fleet.cluster()
    with Proxy(canary) as proxy:
        fleet.register(canary, CANARY, kubeconfig=proxy.kubeconfig_text)
        install(fleet, rollout=stages(rest={"approval": True}, onFailure="Rollback"))
        fleet.configmap("web", *addon("2"))
        reach(fleet, "Passed", "AwaitingApproval")
        outage = proxy.drop(lambda request: True, times=None)
        assert "does not answer" in reach(fleet, "Passed", "Blocked")["message"]
        fleet.cli("rollout", "approve", "web")
        consistently(lambda: tags(canary, other) == ["2", "1"])
        outage.remove()
        good(fleet)
        assert tags(canary, other) == ["2", "2"]


def test_a_cluster_that_was_failing_already_does_not_keep_a_revision_from_being_good(fleet):
    healthy, full = fleet.clusters(2)
    install(fleet)
    exhaust_quota(full, "configmaps", configmap("probe"))
    for tag in "234":
        fleet.configmap("web", *addon(tag, configmap("added")))
        status = fleet.observed("web")["status"]
        for cluster, phase in ((healthy, "Ready"), (full, "Failed")):
            eventually(
                lambda c=cluster, p=phase, s=status: fleet.phase("web", p, c)["revision"] == s["revision"]
            )
        eventually(
            lambda s=status, t=tag: (fleet.status("web")["lastGoodRevision"] == s["revision"]) == (t != "2")
        )
    fleet.cli("rollout", "undo", "web")
    eventually(lambda: tags(healthy) == ["3"])
    assert healthy.get("ConfigMap", "added")


def test_the_advice_for_a_missing_object_restores_only_that_and_a_hard_refresh_is_staged(fleet, charts):
    canary, other = clusters = fleet.cluster(labels=CANARY), fleet.cluster()
    charts.publish(agent_chart())
    fleet.addonset("web", resources=[helm_chart(charts)], rollout=stages(rest={"approval": True}))
    good(fleet)

    def passwords():
        return [cluster.get("Secret", "password")["data"] for cluster in clusters]

    before, marks = passwords(), [cluster.audit.mark() for cluster in clusters]
    fleet.cli("rollout", "pause", "web")
    other.delete("DaemonSet", "agent")
    run_advice(fleet, fleet.reason("web", "Progressing", other, containing="does not exist")["message"])
    fleet.cli("wait", "web")
    assert changes(canary, marks[0]) == []
    assert {write.name for write in changes(other, marks[1])} == {"agent"}

    fleet.cli("refresh", "web", "--hard")
    eventually(lambda: all(fleet.entry(cluster, "web").get("awaitsRefresh") for cluster in clusters))
    assert passwords() == before
    fleet.cli("rollout", "resume", "web")
    reach(fleet, "Passed", "AwaitingApproval")
    assert [now == then for now, then in zip(passwords(), before, strict=True)] == [False, True]
    assert fleet.condition("web")["status"] == "False"
    fleet.cli("rollout", "approve", "web")
    fleet.cli("wait", "web")
    assert passwords()[1] != before[1]


def webhook(resources):
    """Nothing listens at its address."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        url = f"https://127.0.0.1:{unused.getsockname()[1]}/"
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": resources,
    }
    dead = {"name": "dead.example.com", "clientConfig": {"url": url}, "rules": [rule], "sideEffects": "None"}
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "guard"},
        "webhooks": [dead | {"admissionReviewVersions": ["v1"], "timeoutSeconds": 1}],
    }


def test_a_webhook_of_the_set_that_refuses_the_ledger_is_mended_by_an_edit_and_removed_by_an_undo(
    fleet, charts
):
    cluster = fleet.fresh_cluster()

    def release(tag, *more):
        fleet.configmap("web", deployment("web", image=f"web:{tag}"), *more)

    def refused():
        probe = {"metadata": {"name": "probe"}}
        try:
            cluster.request("POST", "/api/v1/namespaces/default/secrets", probe, params={"dryRun": "All"})
        except ApiError:
            return True
        return False

    release("1")
    fleet.addonset("web")
    good(fleet)
    release("2", webhook(["secrets"]))
    eventually(refused)
    fleet.cli("rollout", "undo", "web", "--to", "1")
    eventually(lambda: tags(cluster) == ["1"])
    fleet.edit("web", prune=True)  # Revision 2 may have been good, and is then not the undo's to remove.
    eventually(lambda: not refused())
    fleet.phase("web", "Ready", cluster)

    release("3", webhook(["secrets"]))
    eventually(refused)
    release("4", webhook(["secrets"]), configmap("new"))
    fleet.reason("web", "ApplyFailed", cluster, containing="Cannot write the ledger")
    eventually(lambda: tags(cluster) == ["4"])
    assert not cluster.get("ConfigMap", "new"), "no ledger would list it"
    release("3", webhook(["limitranges"]))
    fleet.ready("web")
    assert tags(cluster) == ["3"]

    charts.publish({"templates/all.yaml": to_yaml(webhook(["secrets"]))}, version="2.0.0")
    charts.publish({"templates/all.yaml": to_yaml(webhook(["limitranges"]))}, version="3.0.0")
    fleet.edit("web", resources=[helm_chart(charts, "2.0.0")])
    eventually(refused)
    fleet.edit("web", resources=[helm_chart(charts, "3.0.0")])
    fleet.ready("web")


def test_plan_says_that_a_clusters_own_values_are_not_staged_and_points_to_overrides(fleet, charts):
    canary = fleet.cluster(labels=CANARY)
    charts.publish({"templates/all.yaml": to_yaml(configmap("settings", {"v": "{{ .Values.v }}"}))})
    own = configmap(f"values-{canary.name}", {"values.yaml": "v: one"})
    fleet.management.create(own)
    values_from = [{"kind": "ConfigMap", "name": "values-${CLUSTER_NAME}"}]
    fleet.addonset("web", resources=[helm_chart(charts, valuesFrom=values_from)], rollout=stages())
    good(fleet)
    edit = to_yaml(own | {"data": {"values.yaml": "v: two"}})
    planned = json.loads(fleet.cli("plan", "web", "-f", "-", "-o", "json", input=edit, check=False).stdout)
    assert [change["timing"] for change in planned["groups"][0]["changes"]] == ["immediate"]
    (note,) = planned["notes"]
    assert "not staged" in note and "overrides" in note
