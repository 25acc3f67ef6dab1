"""A ledger that is destroyed while no controller runs: what may still be pruned, and what must stay."""

import time

import pytest

from reconciler.api.base import unix_time
from tests.harness import configmap, eventually, manifests
from tests.harness.hooks import created, hook


def ledger_of(cluster, name):
    return next(s for s in cluster.ledgers() if s["metadata"]["name"].startswith(f"addonset-ledger-{name}-"))


def destroy_ledger(fleet, cluster, **metadata):
    fleet.controller.stop()
    ledger = ledger_of(cluster, "web")
    junk = manifests.encode(dict.fromkeys(ledger["data"], "junk"))
    cluster.patch("Secret", ledger["metadata"]["name"], {"data": junk, "metadata": metadata}, "kube-system")


def install(fleet, *objects, **spec):
    """The `objects` leave the sources again, and so are in no revision that could rebuild the ledger."""
    fleet.configmap("web", configmap("web"), *objects)
    fleet.addonset("web", **{"prune": True, "pruneDelay": "1h"} | spec)
    fleet.ready("web")
    fleet.configmap("web", configmap("web"))
    fleet.ready("web")


def after_a_further_prune(fleet, cluster):
    """So that whatever the rebuilt ledger was going to prune has gone."""
    fleet.configmap("web", configmap("web"), configmap("marker"))
    fleet.edit("web", pruneDelay="0s")
    fleet.controller.start()
    fleet.ready("web")
    fleet.configmap("web", configmap("web"))
    eventually(lambda: cluster.get("ConfigMap", "marker") is None)
    fleet.ready("web")


def next_second(obj):
    eventually(lambda: time.time() > unix_time(obj["metadata"]["creationTimestamp"]) + 1.1)


def test_what_had_left_the_sources_is_pruned_and_no_lookalike(fleet, cluster):
    install(fleet, configmap("old", {"v": "1"}), manifests.secret("last-of-its-kind", {"a": "b"}))
    kept, old = cluster.get("ConfigMap", "web"), cluster.get("ConfigMap", "old")
    marks = {key: old["metadata"][key] for key in ("labels", "managedFields")}
    cluster.create(configmap("labelled", labels=marks["labels"]))
    next_second(old)
    cluster.create(old | {"metadata": {"name": "copy"}})
    cluster.patch("ConfigMap", "copy", {"metadata": {"labels": marks["labels"]}})
    copy = cluster.patch("ConfigMap", "copy", {"metadata": marks})
    assert "addonset" in [entry["manager"] for entry in copy["metadata"]["managedFields"]]
    destroy_ledger(fleet, cluster)

    after_a_further_prune(fleet, cluster)
    assert cluster.get("ConfigMap", "old") is None and cluster.get("Secret", "last-of-its-kind") is None
    assert cluster.get("ConfigMap", "labelled") and cluster.get("ConfigMap", "copy")
    assert cluster.get("ConfigMap", "web") == kept


def test_an_object_that_was_once_released_stays(fleet, cluster):
    install(fleet, configmap("released"), prune=False)
    fleet.edit("web", prune=True)
    fleet.ready("web")
    destroy_ledger(fleet, cluster)

    after_a_further_prune(fleet, cluster)
    assert cluster.get("ConfigMap", "released")
    assert "is not pruned" in fleet.controller.logs()


def test_an_object_that_an_earlier_set_of_that_name_orphaned_stays(fleet, cluster):
    install(fleet, configmap("orphan"))
    fleet.delete("web")
    eventually(lambda: not cluster.ledgers() and not fleet.management.get("AddonSet", "web"))
    next_second(cluster.get("ConfigMap", "orphan"))
    install(fleet)
    destroy_ledger(fleet, cluster)

    after_a_further_prune(fleet, cluster)
    assert cluster.get("ConfigMap", "orphan")


def test_nothing_is_pruned_when_the_secrets_metadata_is_lost_too(fleet, cluster):
    install(fleet, configmap("old"))
    destroy_ledger(fleet, cluster, annotations=None)

    after_a_further_prune(fleet, cluster)
    assert cluster.get("ConfigMap", "old")


def test_a_source_that_yields_nothing_still_blocks_pruning(fleet, cluster):
    install(fleet)
    fleet.configmap("web", data={"manifests.yaml": "# nothing\n"})
    fleet.ready("web")
    destroy_ledger(fleet, cluster)
    fleet.edit("web", pruneDelay="0s")
    fleet.controller.start()

    fleet.ready("web")
    assert "yields no objects" in fleet.entry(cluster, "web")["message"]
    assert cluster.get("ConfigMap", "web")


def test_deleting_the_set_still_deletes_its_objects(fleet, cluster):
    install(fleet, configmap("old"), deletionPolicy="Delete")
    destroy_ledger(fleet, cluster)
    fleet.edit("web", pruneDelay="0s")  # An uninstall waits for it too.
    fleet.management.delete("AddonSet", "web")
    fleet.controller.start()

    eventually(lambda: fleet.management.get("AddonSet", "web") is None)
    assert cluster.get("ConfigMap", "web") is None and cluster.get("ConfigMap", "old") is None


@pytest.mark.parametrize("loss", ["damaged", "deleted"])
def test_another_set_does_not_delete_a_namespace_that_holds_its_objects(fleet, cluster, loss):
    name = f"{cluster.namespace}-home"
    metadata = {"name": name, "annotations": {"addonset.dev/prune": "true"}}
    fleet.configmap(
        "base", configmap("base"), {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    )
    fleet.addonset("base", prune=True, pruneDelay="0s")
    fleet.configmap("web", configmap("precious", namespace=name))
    fleet.addonset("web")
    fleet.ready("base")
    fleet.ready("web")
    destroy_ledger(fleet, cluster)
    if loss == "deleted":
        cluster.delete("Secret", ledger_of(cluster, "web")["metadata"]["name"], "kube-system")
    fleet.edit("web", suspend=True)  # So that its ledger is not rebuilt first.
    fleet.configmap("base", configmap("base"))
    fleet.controller.start()

    why = "cannot be read" if loss == "damaged" else "needs it"
    fleet.reason("base", "PruneBlocked", cluster, containing=why)
    assert cluster.get("Namespace", name)["status"]["phase"] == "Active"


@pytest.mark.parametrize("also_lost", ["binding", "annotations"])
def test_an_edit_runs_the_upgrade_hook_and_not_the_install_hook_again(fleet, cluster, also_lost):
    hooks = [hook(event, f"pre-{event}", key="helm.sh/hook") for event in ("install", "upgrade")]
    fleet.configmap("web", configmap("web", {"v": "1"}), *hooks)
    fleet.addonset("web")
    fleet.ready("web")
    destroy_ledger(fleet, cluster, **{"annotations": None} if also_lost == "annotations" else {})
    if also_lost == "binding":
        fleet.management.delete("AddonBinding", cluster.name)
    mark = cluster.audit.mark()
    fleet.configmap("web", configmap("web", {"v": "2"}), *hooks)
    fleet.controller.start()

    fleet.ready("web")
    assert created(cluster, mark, "jobs") == ["upgrade"]
