"""An operator's slip deletes nothing, and a removal that is meant goes by the stages."""

import json

import pytest

from tests.harness import configmap, consistently, daemonset, eventually, to_yaml
from tests.harness.management import own_management
from tests.harness.objects import deletions, uid, uids
from tests.harness.rollouts import CANARY, cni, good, install, run_advice, stages

TYPO = {"matchLabels": {"fleet": "tset"}}
RIGHT = {"matchLabels": {"fleet": "test"}}
QUICK = {"prune": True, "pruneDelay": "0s"}


def have_it(*clusters):
    return [bool(cluster.get("DaemonSet", "cni")) for cluster in clusters]


def plan(fleet, *objects):
    return json.loads(
        fleet.cli("plan", "web", "-f", "-", "-o", "json", input=to_yaml(*objects), check=False).stdout
    )


def source(*objects):
    return configmap("web", {"manifests.yaml": to_yaml(*objects)})


def timings(planned):
    return {(c["action"], c.get("timing")) for group in planned["groups"] for c in group["changes"]}


def test_a_truncated_source_is_held_at_the_canary_until_it_is_mended_or_approved(fleet):
    canary, other = clusters = fleet.cluster(labels=CANARY), fleet.cluster()
    first = install(fleet, *cni(), **QUICK, rollout=stages(onFailure="Rollback"))
    marks, cut = [cluster.audit.mark() for cluster in clusters], cni()[1]
    planned = plan(fleet, source(cut))
    assert timings(planned) == {("prune", "held")}
    assert any("--removal" in note for note in planned["notes"])

    fleet.configmap("web", cut)
    message = fleet.reason("web", "RemovalHeld")["message"]
    assert canary.name in message and "DaemonSet" in message and "10 of 11" in message
    waited = fleet.cli("wait", "web", check=False)
    assert waited.returncode == 1 and "RemovalHeld" in waited.stderr
    assert (fleet.status("web")["lastGoodRevision"], fleet.entry(other, "web")["revision"]) == (first, first)

    fleet.configmap("web", *cni())
    good(fleet)
    assert [deletions(cluster, mark) for cluster, mark in zip(clusters, marks, strict=True)] == [[], []]
    assert "No removal" in fleet.cli("rollout", "approve", "web", "--removal", check=False).stderr

    fleet.configmap("web", *cni(extra=2))
    run_advice(fleet, fleet.reason("web", "RemovalHeld", containing="8 of 11")["message"])
    good(fleet)
    assert not any(cluster.get("ConfigMap", "part-2") for cluster in clusters)

    fleet.configmap("web", cut)  # Two objects, which would pass, but the last workload.
    fleet.reason("web", "RemovalHeld", containing="leave no workload")
    assert have_it(*clusters) == [True, True]


def test_renaming_every_object_is_no_shrink_and_plan_calls_it_staged(fleet):
    canary = fleet.cluster(labels=CANARY)
    install(fleet, *cni(), **QUICK, rollout=stages())
    renamed = [daemonset("new"), *(configmap(f"new-{n}") for n in range(10))]
    assert timings(plan(fleet, source(*renamed))) == {("create", "staged"), ("prune", "staged")}
    fleet.configmap("web", *renamed)
    good(fleet)
    assert list(uids(canary, "DaemonSet")) == ["new"]


def test_a_stage_is_judged_after_its_removals(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    check = [{"group": "apps", "kind": "DaemonSet", "name": "cni"}]
    spec = {"prune": True, "pruneDelay": "2s", "healthChecks": check, "timeout": "6s"}
    install(fleet, *cni(extra=1), daemonset("helper"), **spec, rollout=stages({"soak": "1s"}))
    mark = other.audit.mark()
    fleet.configmap("web", cni()[1], daemonset("helper"))
    fleet.reason("web", "RolloutHalted", containing="does not exist")
    assert have_it(canary, other) == [False, True]
    assert other.audit.writes_since(mark) == []


def test_a_pause_and_a_newer_edit_each_stop_a_prune_that_is_due(fleet):
    canary = fleet.cluster(labels=CANARY)
    install(fleet, *cni(extra=2), prune=True, pruneDelay="1h", rollout=stages())
    mark = canary.audit.mark()
    fleet.configmap("web", *cni(extra=1))
    eventually(lambda: fleet.entry(canary, "web").get("pruning"))
    fleet.cli("rollout", "pause", "web")
    fleet.edit("web", pruneDelay="0s")
    fleet.reason("web", "Applied", canary, containing="paused")
    fleet.configmap("web", *cni(extra=2))
    fleet.reason("web", "Applied", canary, containing="newer revision")
    fleet.cli("rollout", "resume", "web")
    good(fleet)
    assert deletions(canary, mark) == []


def test_a_mistyped_selector_deletes_nothing_and_one_that_is_meant_goes_by_stages(fleet):
    canary, other = clusters = fleet.cluster(labels=CANARY), fleet.cluster()
    install(
        fleet, *cni(extra=1), onUnmatch="Delete", pruneDelay="0s", rollout=stages(rest={"approval": True})
    )
    before = [uid(cluster, "DaemonSet", "cni") for cluster in clusters]
    slipped = fleet.get("web") | {"metadata": {"name": "web"}}
    slipped["spec"]["clusterSelector"] = TYPO
    assert timings(plan(fleet, slipped)) == {("prune", "held")}

    fleet.cli("rollout", "pause", "web")
    fleet.edit("web", clusterSelector=TYPO)
    message = fleet.reason("web", "RemovalHeld", containing="DaemonSet")["message"]
    assert canary.name in message and other.name in message
    assert fleet.cli("wait", "web", check=False).returncode == 1
    fleet.edit("web", clusterSelector=RIGHT)
    fleet.ready("web")
    assert [uid(cluster, "DaemonSet", "cni") for cluster in clusters] == before

    fleet.edit("web", clusterSelector=TYPO)
    run_advice(fleet, fleet.reason("web", "RemovalHeld")["message"])
    fleet.reason("web", "AwaitingTurn", containing="paused")
    assert have_it(*clusters) == [True, True]
    fleet.cli("rollout", "resume", "web")
    fleet.reason("web", "AwaitingTurn", containing="stage rest")
    assert have_it(*clusters) == [False, True]
    fleet.cli("rollout", "approve", "web")
    eventually(lambda: have_it(*clusters) == [False, False])


def test_the_flag_limits_label_slips_over_an_hour_and_a_deletion_and_an_approval_is_spent(fleet):
    fleet.controller.start("--removal-limit", "clusters=1")
    first, second, third = clusters = fleet.clusters(3)
    install(fleet, *cni(extra=0), onUnmatch="Delete", deletionPolicy="Delete", pruneDelay="0s")
    fleet.label(first, {"fleet": None})
    eventually(lambda: fleet.entry(first, "web") is None)
    fleet.label(second, {"fleet": None})
    fleet.reason("web", "RemovalHeld", second)
    fleet.controller.restart("--removal-limit", "clusters=1")
    assert have_it(*clusters) == [False, True, True]
    run_advice(fleet, fleet.reason("web", "RemovalHeld", containing=second.name)["message"])
    eventually(lambda: fleet.entry(second, "web") is None)

    fleet.edit("web", timeout="1s")
    fleet.delete("web")
    message = fleet.reason("web", "RemovalHeld", containing=third.name)["message"]
    consistently(lambda: fleet.get("web") and have_it(third) == [True], 2.5)
    fleet.edit("web", timeout="1m")
    fleet.observed("web")
    run_advice(fleet, message)
    fleet.gone("web")
    assert have_it(*clusters) == [False] * 3


@pytest.mark.parametrize(
    "value", ["25%", "clusters=x", "clusters=1,clusters=2", "objects=101%", "nodes=1", ""]
)
def test_a_removal_limit_that_cannot_be_read_is_refused(fleet, value):
    refused = fleet.cli("run", "--removal-limit", value, check=False)
    assert refused.returncode == 2 and "clusters=25%,objects=50%" in refused.stderr


def test_without_a_limit_a_set_prunes_and_uninstalls_everywhere_and_plan_recommends_one(fleet):
    clusters = fleet.clusters(2)
    install(fleet, *cni(), **QUICK, onUnmatch="Delete")
    planned = plan(fleet, source(cni()[1]))
    assert timings(planned) == {("prune", "immediate")}
    assert {"removalLimit": {"clusters": "25%", "objects": "50%"}} in [a["spec"] for a in planned["advice"]]
    fleet.configmap("web", cni()[1])
    eventually(lambda: have_it(*clusters) == [False, False])
    fleet.edit("web", clusterSelector=TYPO)
    eventually(lambda: not any(cluster.get("ConfigMap", "part-0") for cluster in clusters))


def test_deleting_a_set_with_a_rollout_on_purpose_is_not_held_by_the_default_limit(fleet):
    clusters = fleet.cluster(labels=CANARY), fleet.cluster()
    install(
        fleet,
        *cni(extra=0),
        deletionPolicy="Delete",
        pruneDelay="0s",
        rollout=stages(rest={"approval": True}),
    )
    fleet.cli("rollout", "pause", "web")
    fleet.delete("web")
    fleet.gone("web")
    assert have_it(*clusters) == [False, False]


def test_a_set_that_goes_with_its_dependents_orphaned_its_namespace_or_its_crd_uninstalls_nothing(shared):
    with own_management(shared) as fleet:
        cluster, doomed = fleet.cluster(), fleet.neighbour()
        doomed.register(cluster)
        for owner, name in (
            (fleet, "orphaned"),
            (fleet, "orphaned-unseen"),
            (doomed, "namespaced"),
            (fleet, "last"),
        ):
            owner.configmap(name, configmap(name))
            owner.addonset(name, deletionPolicy="Delete", pruneDelay="0s")
            owner.ready(name)
        mark = cluster.audit.mark()
        fleet.management.delete("AddonSet", "orphaned", cascade="Orphan")
        fleet.gone("orphaned")

        fleet.controller.stop()
        fleet.management.delete("AddonSet", "orphaned-unseen", cascade="Orphan")
        eventually(lambda: "orphan" not in fleet.get("orphaned-unseen")["metadata"]["finalizers"])
        fleet.management.delete("Namespace", doomed.namespace)
        eventually(lambda: doomed.get("namespaced")["metadata"].get("deletionTimestamp"))
        fleet.controller.start()
        fleet.gone("orphaned-unseen")
        doomed.gone("namespaced")

        fleet.management.delete("CustomResourceDefinition", "addonsets.addonset.dev")
        eventually(lambda: not fleet.controller.running)
        fleet.controller.stop()
        assert deletions(cluster, mark) == []
        logs = fleet.controller.logs()
        assert logs.count("--cascade=orphan") == 2
        assert "its namespace is being deleted" in logs and "its CRD is being deleted" in logs
