"""Variables in the names of valuesFrom objects, and nulls in a chart's values."""

import json

import pytest

from reconciler.api.errors import Problem
from reconciler.api.spec import SetSpec
from reconciler.sources.object_names import for_cluster
from reconciler.sources.snapshot import check_spec
from tests.harness import eventually
from tests.harness.charts import ChartRepository
from tests.harness.fleet import EVERY_CLUSTER

SHOWS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {{ toJson .Values }}
"""
RING = {"name": "RING", "fromCluster": "/metadata/labels/ring"}


@pytest.fixture
def repository(tmp_path):
    with ChartRepository(tmp_path / "charts") as repository:
        repository.publish({"templates/all.yaml": SHOWS, "values.yaml": "{a: default, b: default}"})
        yield repository


def chart(url, release="demo", **fields):
    return {
        "kind": "HelmChart",
        "name": release,
        "chart": {"url": url, "name": "demo", "insecure": True, **fields},
    }


def entry(name, **fields):
    return {"kind": "ConfigMap", "name": name, "optional": True, **fields}


def spec(variables, **fields):
    resources = [chart("https://charts.example", **fields)]
    return SetSpec.model_validate({"clusterSelector": {}, "resources": resources, "variables": variables})


def test_a_name_may_use_a_clusters_label_and_a_literal(fleet, repository):
    first, second = (fleet.cluster(labels={"ring": ring}) for ring in ("one", "two"))
    fleet.configmap("ring-one", data={"values.yaml": "a: one"})
    fleet.configmap("tier-edge", data={"values.yaml": "b: edge"})
    fleet.configmap("edge-two-cluster-2", data={"values.yaml": "c: mixed"})
    entries = [entry("ring-${RING}"), entry("tier-${TIER}"), entry("${TIER}-${RING}-${CLUSTER_NAME}")]
    variables = [RING, {"name": "TIER", "value": "edge"}]
    fleet.addonset("demo", resources=[chart(repository.origin, valuesFrom=entries)], variables=variables)
    fleet.cli("wait", "demo", "--timeout=60s")
    assert first.get("ConfigMap", "demo")["data"] == {"a": "one", "b": "edge"}
    assert second.get("ConfigMap", "demo")["data"] == {"a": "default", "b": "edge", "c": "mixed"}

    revision = fleet.entry(second, "demo")["revision"]
    fleet.configmap("ring-two", data={"values.yaml": "a: two"})
    eventually(lambda: second.get("ConfigMap", "demo")["data"]["a"] == "two")
    assert fleet.entry(second, "demo")["revision"] == revision
    fleet.configmap("tier-edge", data={"values.yaml": "b: edited"})
    fleet.cli("wait", "demo", "--timeout=60s")
    assert second.get("ConfigMap", "demo")["data"]["b"] == "edited"
    assert fleet.entry(second, "demo")["revision"] != revision


@pytest.mark.parametrize(
    "wrong",
    [
        spec(None, valuesFrom=[entry("ring-${RING}")]),
        spec([RING], valuesFrom=[entry("ring-${RING:=one}")]),
        spec([RING], valuesFrom=[entry("rings", key="${RING}.yaml")]),
        spec([{"name": "RING", "value": "a/b"}], valuesFrom=[entry("ring-${RING}")]),
        spec([{"name": "RING", "fromSecret": {"name": "a", "key": "a"}}], valuesFrom=[entry("${RING}")]),
        spec([], overrides=[{"when": {"clusterSelector": {}}, "valuesFrom": [entry("ring-${RING}")]}]),
        spec([RING, {"name": "A", "fromConfigMap": {"name": "ring-${RING}", "key": "a"}, "default": "x"}]),
    ],
)
def test_a_name_that_can_match_nothing_is_refused_even_if_it_is_optional(wrong):
    with pytest.raises(Problem, match=r"\$\{RING.*may use") as caught:
        check_spec(wrong)
    assert caught.value.reason == "InvalidSpec"


@pytest.mark.parametrize("value", ["One", "a/../b", "a?b", "", "${CLUSTER_NAME}", ["a"]])
def test_a_clusters_value_must_give_a_valid_name(value):
    [given] = spec([RING], valuesFrom=[entry("ring-${RING}")]).resources[0].chart.values_from
    with pytest.raises(Problem, match="is not an object's name"):
        for_cluster("demo", given, {"RING": value})


def write_set(fleet, resource, *flags):
    spec = {
        "clusterSelector": {"matchLabels": EVERY_CLUSTER},
        "strategy": "UpgradeOnChange",
        "resources": [resource],
    }
    obj = {"apiVersion": "addonset.dev/v1", "kind": "AddonSet", "metadata": {"name": "demo"}}
    obj["spec"] = spec | {"targetNamespace": fleet.workload_namespace}
    fleet.management.kubectl("apply", "-n", fleet.namespace, "-f", "-", *flags, input=json.dumps(obj))
    fleet.ready("demo")


def test_a_null_removes_a_default_through_server_side_apply_or_values_from(fleet, cluster, repository):
    write_set(fleet, chart(repository.origin, values={"a": None}))
    assert cluster.get("ConfigMap", "demo")["data"] == {"a": "default", "b": "default"}
    write_set(fleet, chart(repository.origin, values={"a": None}), "--server-side", "--force-conflicts")
    assert cluster.get("ConfigMap", "demo")["data"] == {"b": "default"}
    fleet.configmap("nulls", data={"values.yaml": "b: null"})
    write_set(fleet, chart(repository.origin, valuesFrom=[entry("nulls")]))
    assert cluster.get("ConfigMap", "demo")["data"] == {"a": "default"}


def test_a_null_that_kubectl_stripped_is_reported_until_it_is_kept(fleet, cluster, repository):
    def warned():
        return " ".join(fleet.status("demo").get("warnings", ()))

    override = {"when": {"clusterSelector": {"matchLabels": {"a": "b"}}}, "values": {"c": {"d": None}}}
    write_set(fleet, chart(repository.origin, values={"a": None}, overrides=[override]))
    assert "values.a" in warned() and "overrides[0].values.c.d" in warned()
    assert warned() in " ".join(fleet.cli("plan", "demo").stdout.split())

    # Only kubectl's annotation changes, since the stored spec is the same with and without this null.
    both = chart(repository.origin, values={"a": None, "b": None}, overrides=[override])
    write_set(fleet, both)
    eventually(lambda: "values.b" in warned())

    write_set(fleet, both, "--server-side", "--force-conflicts")
    assert not cluster.get("ConfigMap", "demo").get("data")
    assert not warned()
