"""`chart.overrides`: chart values by cluster label, as part of the revision."""

import json

import pytest

from reconciler.api import names
from reconciler.api.resources import Chart
from reconciler.api.sets import AddonSet
from reconciler.sources.remote import Pin
from reconciler.sources.revision import CHART_ARCHIVE, Revision, Shape, Source, SourceInfo
from reconciler.sources.snapshot import snapshot
from tests.harness import ApiError, configmap, eventually, secret, to_yaml
from tests.harness.charts import ChartRepository
from tests.harness.hooks import created, hook
from tests.harness.rollouts import CANARY, stages

SHOWS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: values}
data:
  {{- range $key, $value := .Values }}
  {{ $key }}: {{ $value | toString | quote }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: generated}
stringData: {key: {{ randAlphaNum 16 | quote }}}
"""
PROD, EU = {"env": "prod"}, {"region": "eu"}
OPTED_IN = {"labels": {names.SOURCE_LABEL: "true"}}


@pytest.fixture
def repository(tmp_path):
    with ChartRepository(tmp_path / "charts") as repository:
        upgrade = to_yaml(hook("migrate", "pre-upgrade", key="helm.sh/hook"))
        repository.publish({"templates/all.yaml": SHOWS, "templates/hook.yaml": upgrade})
        yield repository


def resources(repository, *overrides, **fields):
    source = {"url": repository.origin, "insecure": True, "overrides": list(overrides), **fields}
    return [{"kind": "HelmChart", "name": "demo", "chart": source}]


def when(labels, **fields):
    return {"when": {"clusterSelector": {"matchLabels": labels}}, **fields}


def values(cluster):
    return cluster.get("ConfigMap", "values")["data"]


def saved(cluster):
    found = cluster.list("Secret", "kube-system", labels=names.RENDERING_LABEL)
    return {item["metadata"]["name"]: item["metadata"]["resourceVersion"] for item in found}


def test_every_override_that_matches_applies_in_order_after_the_values(fleet, repository):
    plain, prod, both = (fleet.cluster(labels=labels) for labels in ({}, PROD, PROD | EU))
    fleet.configmap("prod", data={"values.yaml": "{b: prod-from, c: prod-from}"})
    fleet.configmap("cluster-3-own", data={"values.yaml": "d: own"})
    overrides = (
        when(PROD, valuesFrom=[{"kind": "ConfigMap", "name": "prod"}], values={"c": "prod", "d": "prod"}),
        when(
            EU,
            valuesFrom=[{"kind": "ConfigMap", "name": "${CLUSTER_NAME}-own"}],
            values={"a": "${CLUSTER_NAME}"},
        ),
    )
    base = dict.fromkeys("abcd", "base")
    fleet.addonset("demo", resources=resources(repository, *overrides, values=base), variables=[])
    fleet.ready("demo")
    assert values(plain) == base
    assert values(prod) == {"a": "base", "b": "prod-from", "c": "prod", "d": "prod"}
    assert values(both) == {"a": "cluster-3", "b": "prod-from", "c": "prod", "d": "own"}

    fleet.label(plain, PROD)
    fleet.cli("wait", "demo", "--timeout=100s")
    assert values(plain) == values(prod)
    fleet.configmap("cluster-3-own", data={"values.yaml": "d: edited"})
    fleet.cli("wait", "demo", "--timeout=100s")
    assert values(both)["d"] == "edited"


def test_an_edit_of_an_override_is_staged_and_passes_the_other_clusters_by(fleet, repository):
    canary, prod, other = (fleet.cluster(labels=labels) for labels in (CANARY | PROD, PROD, {}))
    fleet.configmap("prod", data={"values.yaml": "size: 1"})
    override = when(PROD, valuesFrom=[{"kind": "ConfigMap", "name": "prod"}])
    rollout = stages(rest={"approval": True})
    fleet.addonset("demo", resources=resources(repository, override, values={"size": 0}), rollout=rollout)
    first = fleet.ready("demo")["status"]["revision"]
    marks, renderings = (prod.audit.mark(), other.audit.mark()), saved(other)

    fleet.configmap("prod", data={"values.yaml": "size: 2"})
    eventually(lambda: values(canary)["size"] == "2")
    fleet.reason("demo", "Progressing", containing="rollout approve")
    assert values(prod)["size"] == "1"
    fleet.cli("rollout", "approve", "demo")

    assert fleet.ready("demo")["status"]["revision"] != first
    assert values(prod)["size"] == "2" and created(prod, marks[0], "jobs") == ["migrate"]
    assert [write for write in other.audit.writes_since(marks[1]) if not write.ledger] == []
    assert saved(other) == renderings, "helm would have generated another key"
    assert "override 0.values.size: 1 → 2" in fleet.cli("rollout", "diff", "demo").stdout


def test_render_plan_and_diff_honour_overrides_and_mask_their_secrets(fleet, repository, tmp_path):
    fleet.cluster(labels=PROD), fleet.cluster()
    fleet.secret("login", data={"values.yaml": "password: first-hush"})

    def spec(size):
        login = [{"kind": "Secret", "name": "login"}]
        return resources(repository, when(PROD, valuesFrom=login, values={"size": size}), values={"size": 0})

    fleet.addonset("demo", resources=spec(1))
    live = fleet.ready("demo")
    edited = {key: live[key] for key in ("apiVersion", "kind")} | {"metadata": {"name": "demo"}}
    edited["spec"] = live["spec"] | {"resources": spec(2)}
    login = secret("login", {"values.yaml": "password: second-hush"}, **OPTED_IN)
    (edit := tmp_path / "edit.yaml").write_text(to_yaml(edited, login))

    planned = fleet.cli("plan", "demo", "-f", edit, "-o", "json", check=False).stdout
    changed, unchanged = sorted(json.loads(planned)["groups"], key=lambda group: not group["changes"])
    [fields] = (change["fields"] for change in changed["changes"] if change["name"] == "values")
    assert {f["path"]: (f["old"], f["new"]) for f in fields} == {
        "data.size": ("1", "2"),
        "data.password": ("***", "***"),
    }
    assert unchanged["changes"] == [] and "hush" not in planned

    def rendered(labels):
        cluster = {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster"}
        (file := tmp_path / "cluster.yaml").write_text(
            to_yaml(cluster | {"metadata": {"name": "a", "labels": labels}})
        )
        objects = json.loads(fleet.cli("render", "--set", edit, "--cluster", file, "-o", "json").stdout)
        return next(obj["data"] for obj in objects if obj["metadata"]["name"] == "values")

    assert rendered(PROD) == {"size": "2", "password": "second-hush"}
    assert rendered({}) == {"size": "0"}

    fleet.secret("login", data={"values.yaml": "password: second-hush"})
    fleet.ready("demo")
    shown = fleet.cli("rollout", "diff", "demo").stdout
    assert "password: *** → ***" in shown and "hush" not in shown


def test_an_override_that_is_wrong_is_refused_even_if_no_cluster_matches_it(fleet, cluster, repository):
    for override in ({"values": {}}, {"when": {}}, when({})):
        with pytest.raises(ApiError, match=r"overrides\[0\]\.when"):
            fleet.addonset("demo", resources=resources(repository, override))
    override = when(PROD, valuesFrom=[{"kind": "ConfigMap", "name": "prod"}])
    fleet.addonset("demo", resources=resources(repository, override))
    fleet.reason("demo", "SourceNotFound", containing="ConfigMap prod does not exist")
    fleet.configmap("prod", data={"values.yaml": "[a, list]"})
    fleet.reason("demo", "RenderFailed", containing="overrides[0].valuesFrom ConfigMap prod")


def test_only_a_revision_with_overrides_is_stored_in_format_2():
    for overrides, expected in (([], 1), ([when(PROD, values={"a": None})], 2)):
        chart = Chart.model_validate({"url": "oci://charts/demo", "overrides": overrides})
        info = SourceInfo(kind="HelmChart", name="demo", hash="h", chart=chart)
        revision = Revision(Shape(), (Source(info, {CHART_ARCHIVE: b"archive"}),))
        assert json.loads(revision.encode().partition(b"\n")[0])["format"] == expected
        assert Revision.decode(revision.encode(), revision.id).sources[0].info.chart == chart


async def test_a_revision_without_overrides_keeps_the_id_that_the_first_release_gave_it():
    class Fetched:
        async def resolve(self, *_, **__):
            return Pin(version="1.0.0", digest="sha256:" + "0" * 64)

        async def download(self, *_, **__):
            return {CHART_ARCHIVE: b"archive"}

    async def lookup(kind, namespace, name):
        return configmap(name, {"values.yaml": "b: 2"})

    chart = {
        "url": "oci://charts/demo",
        "values": {"a": 1},
        "valuesFrom": [{"kind": "ConfigMap", "name": "v"}],
    }
    spec = {
        "clusterSelector": {"matchLabels": PROD},
        "resources": [{"kind": "HelmChart", "name": "demo", "chart": chart}],
    }
    obj = {"apiVersion": "addonset.dev/v1", "kind": "AddonSet", "metadata": {"name": "a", "namespace": "b"}}
    taken = await snapshot(AddonSet.of(obj | {"spec": spec}), lookup, Fetched(), {}, None)
    assert taken.renderer.revision.id == "afbb51239a473899"
