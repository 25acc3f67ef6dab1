"""A name is not an identity: neither a set's, nor a cluster's, nor a management cluster's."""

import gzip
import json
from base64 import b64decode, b64encode

import pytest

from tests.harness import configmap, consistently, deployment, eventually
from tests.harness.hooks import created, hook
from tests.harness.management import own_management
from tests.harness.objects import deletions, uid
from tests.harness.rollouts import CANARY, addon, changes, good, install, reach, run_advice, stages, tags

PAUSED = "cluster.x-k8s.io/paused"
DELETES = {"deletionPolicy": "Delete", "onUnmatch": "Delete", "prune": True, "pruneDelay": "0s"}


def pause(fleet, cluster, value):
    fleet.management.patch(
        "Secret", f"{cluster.name}-kubeconfig", {"metadata": {"annotations": {PAUSED: value}}}
    )


def history_secret(fleet):
    (secret,) = fleet.management.list("Secret", labels="addonset.dev/history")
    return secret


def as_format_1(cluster):
    """Take out of the ledger all that the first release did not write."""
    (secret,) = cluster.ledgers()
    stored = json.loads(gzip.decompress(b64decode(secret["data"]["data.gz"])))
    stored = dict(list(stored.items())[: list(stored).index("line")]) | {
        k: stored[k] for k in ("hooks", "objects")
    }
    data = b64encode(gzip.compress(json.dumps(stored | {"format": 1}).encode())).decode()
    cluster.patch("Secret", secret["metadata"]["name"], {"data": {"data.gz": data}}, "kube-system")


@pytest.mark.parametrize("format_", [1, 2])
def test_what_a_set_has_orphaned_is_not_pruned_by_a_later_set_of_its_name(fleet, cluster, format_):
    install(fleet)
    pause(fleet, cluster, "true")
    eventually(lambda: fleet.status("web")["clusters"]["skipped"] == 1)
    fleet.delete("web")
    fleet.gone("web")
    if format_ == 1:
        as_format_1(cluster)
    pause(fleet, cluster, None)
    install(fleet, configmap("unrelated"), configmap("settings"), **DELETES)
    fleet.delete("web")
    fleet.gone("web")
    assert tags(cluster) == ["1"]
    assert not cluster.get("ConfigMap", "settings"), "it was adopted"


def test_the_older_management_cluster_stands_down_until_a_person_asks_it_back(shared, fleet, cluster):
    spec = {**DELETES, "drift": {"policy": "Repair"}, "rollout": {"stages": [{"name": "all"}]}}
    install(fleet, **spec)
    with own_management(shared, like=fleet, controllers=False) as newer:
        newer.register(cluster)
        mark = cluster.audit.mark()
        install(newer, *addon("2"), **spec)
        fleet.reason("web", "ManagedElsewhere")
        fleet.controller.restart()
        fleet.configmap("web", *addon("3"))
        message = fleet.reason("web", "ManagedElsewhere")["message"]
        assert "managed elsewhere" in fleet.cli("plan", "web").stdout
        consistently(lambda: tags(cluster) == ["2"])
        assert [write.status for write in changes(cluster, mark) if write.name == "web"].count(200) == 1

        run_advice(fleet, message)
        newer.reason("web", "ManagedElsewhere")
        fleet.ready("web")
        newer.delete("web")
        newer.gone("web")
        assert tags(cluster) == ["3"] and len(cluster.ledgers()) == 1

        install(newer, *addon("4"))
        fleet.reason("web", "ManagedElsewhere")
        newer.delete("web")
        newer.gone("web")
        fleet.configmap("web", *addon("5"))
        fleet.observed("web")
        consistently(lambda: tags(cluster) == ["4"] and not cluster.ledgers(), 2)


@pytest.mark.parametrize("unlabelled", ["cluster-1", "twin"])
def test_a_cluster_with_two_names_keeps_the_set_when_either_is_unlabelled(fleet, cluster, unlabelled):
    install(fleet, **DELETES)
    mark = cluster.audit.mark()
    fleet.register("twin", kubeconfig=cluster.kubeconfig_text)
    fleet.reason("web", "DuplicateCluster", "twin", containing=cluster.name)
    fleet.label(unlabelled, {"fleet": None})
    eventually(lambda: fleet.entry(unlabelled, "web") is None)
    fleet.ready("web")
    assert changes(cluster, mark) == []
    assert not [s for s in cluster.list("Secret", "kube-system") if "probe" in s["metadata"]["name"]]


def test_a_canary_that_is_pointed_at_another_cluster_changes_nothing_there_and_proves_nothing(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    named = [configmap("name", {"is": "${CLUSTER_NAME}"}), hook("migrate", "PreSync")]
    install(fleet, *addon("1", *named), variables=[], rollout=stages())
    mark = other.audit.mark()
    fleet.register(canary.name, CANARY, kubeconfig=other.kubeconfig_text)
    fleet.reason("web", "DuplicateCluster", canary)
    fleet.configmap("web", *addon("2", *named))
    reach(fleet, "Blocked", "Pending")
    assert changes(other, mark) == []
    fleet.register(canary, CANARY)
    good(fleet)
    assert (tags(canary, other), created(other, mark)) == (["2", "2"], ["migrate"])


def test_a_cluster_whose_ledger_names_another_cluster_is_no_duplicate_for_that(fleet):
    """As after two kubeconfigs were swapped, or in a clone."""
    first, second = fleet.clusters(2)
    install(fleet, configmap("name", {"is": "${CLUSTER_NAME}"}), variables=[])
    fleet.register(first.name, kubeconfig=second.kubeconfig_text)
    fleet.register(second.name, kubeconfig=first.kubeconfig_text)
    eventually(
        lambda: (
            [c.get("ConfigMap", "name")["data"]["is"] for c in (second, first)] == [first.name, second.name]
        )
    )
    fleet.ready("web")


def test_a_cluster_that_is_registered_under_a_new_name_obeys_on_unmatch(fleet, cluster):
    install(fleet, **DELETES)
    before = uid(cluster, "Deployment", "web")
    fleet.unregister(cluster)
    fleet.register("renamed", kubeconfig=cluster.kubeconfig_text)
    fleet.phase("web", "Ready", "renamed")
    assert uid(cluster, "Deployment", "web") == before
    fleet.label("renamed", {"fleet": None})
    eventually(lambda: tags(cluster) == [None])


def test_an_older_backup_goes_to_the_canary_first_and_needs_its_approval_again(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    install(fleet, **DELETES, rollout=stages(rest={"approval": True}))

    def roll(*objects):
        fleet.configmap("web", *objects)
        reach(fleet, "Passed", "AwaitingApproval")
        fleet.cli("rollout", "approve", "web")
        good(fleet)

    roll(*addon("2"))
    backup, annotations = history_secret(fleet), fleet.get("web")["metadata"]["annotations"]
    roll(*addon("3", deployment("added")))

    fleet.controller.stop()
    fleet.configmap("web", *addon("2"))
    fleet.annotate("web", annotations)
    fleet.management.patch("Secret", backup["metadata"]["name"], {"data": backup["data"]})
    mark = other.audit.mark()
    fleet.controller.start()
    eventually(lambda: tags(canary) == ["2"] and not canary.get("Deployment", "added"))
    reach(fleet, "Passed", "AwaitingApproval")
    consistently(lambda: changes(other, mark) == [])
    fleet.cli("rollout", "approve", "web")
    eventually(lambda: deletions(other, mark) == ["added"])
    assert tags(other) == ["2"]


@pytest.mark.parametrize("status", ["kept", "lost too"])
def test_an_undone_revision_does_not_reach_the_fleet_when_the_history_is_lost(fleet, status):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    install(fleet, rollout=stages(rest={"approval": True}))
    fleet.configmap("web", *addon("2"))
    reach(fleet, "Passed", "AwaitingApproval")
    fleet.cli("rollout", "approve", "web")
    good(fleet)
    fleet.cli("rollout", "undo", "web")
    fleet.cli("wait", "web")

    fleet.controller.stop()
    fleet.management.delete("Secret", history_secret(fleet)["metadata"]["name"])
    if status == "lost too":
        forget = [
            {"op": "remove", "path": f"/status/{key}"}
            for key in ("revision", "latestRevision", "lastGoodRevision", "epoch")
        ]
        fleet.management.patch("AddonSet", "web", forget, subresource="status")
    mark = other.audit.mark()
    fleet.controller.start()
    if status == "kept":
        eventually(lambda: fleet.management.list("Secret", labels="addonset.dev/history"))
        fleet.reason("web", "RolledBack", containing="until the next edit")
    else:
        eventually(lambda: tags(canary) == ["2"])
        reach(fleet, "Passed", "AwaitingApproval")
    consistently(lambda: changes(other, mark) == [])
    assert tags(canary) == ["1" if status == "kept" else "2"]
