"""A larger size in volumeClaimTemplates grows each claim, and recreates the StatefulSet over running pods."""

import pytest

from reconciler.sync.apply.volumes import quantity
from tests.harness import claim_template, eventually, statefulset
from tests.harness.objects import deletions, uid, uids
from tests.harness.proxy import Proxy

CLAIM = "PersistentVolumeClaim"
AUTO = {"immutableChanges": "Auto"}


def database(size, retention="Retain", replicas=3, **claim):
    return statefulset(
        "db",
        replicas,
        volumeClaimTemplates=[claim_template("data", size, **claim)],
        persistentVolumeClaimRetentionPolicy={"whenDeleted": retention},
    )


def install(fleet, *objects, **spec):
    fleet.configmap("db", *objects)
    fleet.addonset("db", **spec)
    fleet.ready("db")


def sizes(cluster):
    return {c["metadata"]["name"]: c["spec"]["resources"]["requests"]["storage"] for c in cluster.list(CLAIM)}


def snapshot(cluster):
    return uid(cluster, "StatefulSet", "db"), uids(cluster, "Pod"), uids(cluster, CLAIM)


def assert_grown(cluster, before, size, retention):
    live = cluster.get("StatefulSet", "db")
    owner = live["metadata"]["uid"]
    assert owner != before[0]
    assert live["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] == size
    assert live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == retention

    def owners(kind):
        return [
            [o["uid"] for o in each["metadata"].get("ownerReferences", [])] for each in cluster.list(kind)
        ]

    eventually(lambda: owners("Pod") == [[owner]] * 3)
    eventually(lambda: owners(CLAIM) == [[owner] if retention == "Delete" else []] * 3)
    assert snapshot(cluster)[1:] == before[1:]
    assert sizes(cluster) == {f"data-db-{number}": size for number in range(3)}
    assert not [
        each
        for kind in ("Pod", CLAIM)
        for each in cluster.list(kind)
        if "deletionTimestamp" in each["metadata"]
    ]


@pytest.mark.parametrize(
    ("retention", "spec"),
    [("Retain", AUTO), ("Delete", AUTO), ("Delete", {"recreate": [{"kind": "StatefulSet"}]})],
)
def test_one_edit_grows_every_claim_and_every_pod_and_claim_keeps_its_uid(fleet, cluster, retention, spec):
    install(fleet, database("500Gi", retention), **spec)
    before = snapshot(cluster)
    fleet.configmap("db", database("750Gi", retention))
    fleet.ready("db")
    assert_grown(cluster, before, "750Gi", retention)


def test_growth_keeps_the_pods_that_an_autoscaler_added_and_a_restart_stamped(fleet, cluster):
    def unscaled(size, **spec):
        manifest = database(size)
        del manifest["spec"]["replicas"]
        manifest["spec"] |= spec
        return manifest

    install(fleet, unscaled("500Gi"), **AUTO)
    stamp = {"kubectl.kubernetes.io/restartedAt": "2025-01-01T00:00:00Z"}
    patch = {"spec": {"template": {"metadata": {"annotations": stamp}}}}
    cluster.patch("StatefulSet", "db", patch, manager="kubectl-rollout")
    scale = {"spec": {"replicas": 3}}
    cluster.patch("StatefulSet", "db", scale, manager="kube-controller-manager", subresource="scale")
    eventually(lambda: [p["metadata"].get("annotations") for p in cluster.list("Pod")] == [stamp] * 3)
    before = snapshot(cluster)
    for spec in ({}, {"updateStrategy": {"rollingUpdate": {"partition": 0}}}):
        fleet.configmap("db", unscaled("750Gi", **spec))
        fleet.ready("db")
        assert_grown(cluster, before, "750Gi", "Retain")
        live = cluster.get("StatefulSet", "db")["spec"]
        assert (live["replicas"], live["template"]["metadata"]["annotations"]) == (3, stamp)


def to_claim(request):
    return "/persistentvolumeclaims/" in request.path


def to_statefulset(request):
    return request.path.endswith("/statefulsets/db")


STEPS = {
    "the ledger is written": lambda r: r.ledger,
    "the first claim has grown": lambda r: to_claim(r) and b"storage" in r.body,
    "the last claim has grown": lambda r: r.path.endswith("data-db-2") and b"storage" in r.body,
    "retention is suspended": lambda r: to_statefulset(r) and b'"whenDeleted":"Retain"' in r.body,
    "the deletion is due": lambda r: r.method == "DELETE",
    "it is deleted": lambda r: r.method == "DELETE",
    "the creation is due": lambda r: to_statefulset(r) and b'"resourceVersion":"1"' in r.body,
    "it is created": lambda r: to_statefulset(r) and b'"resourceVersion":"1"' in r.body,
}


@pytest.mark.parametrize("retention", ["Delete", "Retain"])
def test_growth_is_finished_after_the_controller_is_killed_at_each_step(fleet, retention):
    """With Delete each step is hit in one growth after another; with Retain, several in a single one."""
    cluster = fleet.cluster(register=False)
    growths = (
        [[step] for step in STEPS]
        if retention == "Delete"
        else [["the first claim has grown", "it is deleted", "it is created"]]
    )
    with Proxy(cluster) as proxy:
        fleet.register(cluster, kubeconfig=proxy.kubeconfig_text)
        install(fleet, database("500Gi", retention), **AUTO)
        for number, steps in enumerate(growths):
            before, size = snapshot(cluster), f"{750 + number}Gi"
            holds = [
                proxy.hold(lambda r, step=step: r.write and STEPS[step](r), after=not step.endswith("due"))
                for step in steps
            ]
            fleet.configmap("db", database(size, retention))
            for held in holds:
                held.wait()
                fleet.controller.kill()
                held.discard()
                fleet.controller.start()
            fleet.ready("db")
            assert_grown(cluster, before, size, retention)


def test_growth_is_offered_by_default_and_reaches_scaled_away_claims_and_no_others(fleet, cluster):
    install(fleet, database("500Gi"), statefulset("db-1", 1, "500Gi"))
    cluster.patch(CLAIM, "data-db-1", {"spec": {"resources": {"requests": {"storage": "1Ti"}}}})
    fleet.configmap("db", database("750Gi", replicas=2), statefulset("db-1", 1, "500Gi"))
    message = fleet.reason("db", "ImmutableField", cluster)["message"]
    assert "spec.volumeClaimTemplates cannot change in place (data: 500Gi → 750Gi)" in message
    assert "Set spec.immutableChanges: Auto to grow its 3 claims" in message
    assert sizes(cluster)["data-db-0"] == "500Gi"

    cluster.patch("StatefulSet", "db", {"spec": {"replicas": 2}})
    eventually(lambda: cluster.get("Pod", "db-2") is None)
    fleet.edit("db", **AUTO)
    fleet.ready("db")
    assert sizes(cluster) == {
        "data-db-0": "750Gi",
        "data-db-1": "1Ti",
        "data-db-2": "750Gi",
        "data-db-1-0": "500Gi",
    }


def test_an_unbound_claim_a_fixed_class_and_a_smaller_size_are_said_before_anything_changes(fleet, cluster):
    def edit(size):
        fleet.configmap("db", database(size, replicas=1, storageClassName=cluster.namespace))

    def said(text):
        fleet.reason("db", "ImmutableField", cluster, containing=text)
        assert (deletions(cluster, mark), sizes(cluster)) == ([], {"data-db-0": "500Gi"})

    mark = cluster.audit.mark()
    edit("500Gi")
    fleet.addonset("db", **AUTO)
    eventually(lambda: sizes(cluster))
    edit("750Gi")
    said("claim data-db-0 is not bound")

    head = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": cluster.namespace},
    }
    cluster.create(head | {"provisioner": "example.com/disk"})
    eventually(lambda: cluster.get(CLAIM, "data-db-0")["status"]["phase"] == "Bound")
    edit("100Gi")
    said("cannot shrink (data: 500Gi → 100Gi)")
    edit("750Gi")
    said("allowVolumeExpansion: true")

    cluster.patch("StorageClass", cluster.namespace, {"allowVolumeExpansion": True})
    fleet.ready("db")
    assert sizes(cluster) == {"data-db-0": "750Gi"}


def test_the_same_size_in_other_words_and_an_ignored_size_recreate_nothing(fleet, cluster):
    install(fleet, database("1Ti", replicas=1), **AUTO)
    before = snapshot(cluster)
    fleet.configmap("db", database("1024Gi", replicas=1))
    fleet.ready("db")
    fleet.edit(
        "db", ignoreDifferences=[{"jqPathExpressions": [".spec.volumeClaimTemplates[].spec.resources"]}]
    )
    fleet.configmap("db", database("2Ti", replicas=1))
    fleet.ready("db")
    assert (snapshot(cluster), sizes(cluster)) == (before, {"data-db-0": "1Ti"})


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1Gi", 2**30),
        ("1.5Ki", 1536),
        ("5G", 5 * 10**9),
        ("1e3", 1000),
        ("2E", 2 * 10**18),
        ("2000m", 2),
        (7, 7),
        ("x", 0),
    ],
)
def test_sizes_are_read_as_kubernetes_reads_them(text, number):
    assert quantity(text) == number
