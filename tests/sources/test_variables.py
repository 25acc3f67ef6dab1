import base64
import json

import pytest

from reconciler.api.errors import Problem
from reconciler.api.spec import Variable
from reconciler.fleet.clusters.model import from_secret
from reconciler.sources.redact import Redactor
from reconciler.sources.render import Renderer
from reconciler.sources.revision import Revision, Shape, Source, SourceInfo
from reconciler.sources.values import ClusterValues, secret_texts, variable_value
from tests.harness import configmap, deployment, eventually, secret, service, to_yaml
from tests.harness.hooks import hook

AWKWARD = 'a "quote": [x]\nand a line # ${REGION}'
OWN_PASSWORD = {"name": "PASSWORD", "fromSecret": {"name": "${CLUSTER_NAME}-login", "key": "password"}}


def test_each_origin_and_type_reaches_the_cluster_and_nothing_else_is_touched(fleet):
    cluster = fleet.cluster(labels={"region": "east"})
    fleet.configmap("sizes", data={"replicas": "2", "ports": '[{"port": 81}]'})
    fleet.secret("cluster-1-login", data={"password": AWKWARD})
    texts = {
        "where": "${CLUSTER_NAMESPACE}/${CLUSTER_NAME} in ${REGION}, ${ZONE}",
        "script": "echo ${HOME} $REGION $${REGION}",
        "count": "${REPLICAS}",
    }
    fleet.configmap(
        "web",
        configmap("texts", texts),
        secret("login", {"dsn": "root:${PASSWORD}"}),
        deployment("web", replicas="${REPLICAS}", pod_spec={"enableServiceLinks": "${LINKS}"}),
        service("web", ports="${PORTS}"),
    )
    variables = [
        {"name": "REGION", "fromCluster": "/metadata/labels/region"},
        {"name": "ZONE", "fromCluster": "/metadata/labels/zone", "default": "any"},
        {"name": "LINKS", "value": "false", "type": "boolean"},
        {"name": "REPLICAS", "fromConfigMap": {"name": "sizes", "key": "replicas"}, "type": "integer"},
        {"name": "PORTS", "fromConfigMap": {"name": "sizes", "key": "ports"}, "type": "json"},
        OWN_PASSWORD,
    ]
    fleet.addonset("web", variables=variables)
    fleet.ready("web")
    assert cluster.get("ConfigMap", "texts")["data"] == {
        "where": f"{fleet.namespace}/cluster-1 in east, any",
        "script": "echo ${HOME} $REGION ${REGION}",
        "count": "2",
    }
    assert base64.b64decode(cluster.get("Secret", "login")["data"]["dsn"]).decode() == f"root:{AWKWARD}"
    spec = cluster.get("Deployment", "web")["spec"]
    assert (spec["replicas"], spec["template"]["spec"]["enableServiceLinks"]) == (2, False)
    assert cluster.get("Service", "web")["spec"]["ports"][0]["port"] == 81

    fleet.configmap("sizes", data={"replicas": "1", "ports": '[{"port": 81}]'})
    eventually(lambda: cluster.get("Deployment", "web")["spec"]["replicas"] == 1)


def test_an_empty_list_of_variables_gives_the_clusters_name_and_no_list_gives_nothing(fleet, cluster):
    fleet.configmap("web", configmap("texts", {"name": "${CLUSTER_NAME}"}))
    fleet.addonset("web")
    fleet.ready("web")
    assert cluster.get("ConfigMap", "texts")["data"] == {"name": "${CLUSTER_NAME}"}
    fleet.edit("web", variables=[])
    fleet.ready("web")
    assert cluster.get("ConfigMap", "texts")["data"] == {"name": "cluster-1"}


def test_a_changed_or_missing_value_concerns_only_its_own_cluster(fleet):
    first, second = fleet.clusters(2, labels={"region": "east"})
    fleet.secret("cluster-1-login", data={"password": "first"})
    fleet.configmap("web", configmap("web", {"v": "${REGION} ${PASSWORD}"}), hook("migrate", "PreSync"))
    variables = [{"name": "REGION", "fromCluster": "/metadata/labels/region"}, OWN_PASSWORD]
    fleet.addonset("web", variables=variables, prune=True, pruneDelay="0s")
    fleet.reason("web", "RenderFailed", second, containing="PASSWORD: Secret cluster-2-login does not exist")
    fleet.phase("web", "Ready", first)
    fleet.secret("cluster-2-login", data={"password": "second"}, type="Opaque")
    fleet.reason("web", "WrongSecretType", second)
    assert not second.get("ConfigMap", "web")
    fleet.secret(
        "cluster-2-login", data={"password": "second"}, type="Opaque", labels={"addonset.dev/source": "true"}
    )
    fleet.ready("web")

    mark, migration = first.audit.mark(), second.get("Job", "migrate")["metadata"]["uid"]
    fleet.label(second, {"region": "west"})
    eventually(lambda: second.get("ConfigMap", "web")["data"] == {"v": "west second"})
    assert second.get("Job", "migrate")["metadata"]["uid"] != migration
    fleet.secret(
        "cluster-2-login", data={"password": "third"}, type="Opaque", labels={"addonset.dev/source": "true"}
    )
    eventually(lambda: second.get("ConfigMap", "web")["data"] == {"v": "west third"})
    fleet.label(second, {"region": None})
    fleet.reason("web", "RenderFailed", second, containing="has nothing at /metadata/labels/region")
    assert second.get("ConfigMap", "web")["data"] == {"v": "west third"}
    assert first.audit.writes_since(mark) == []


def test_no_secret_value_is_shown_even_where_the_server_quotes_it(fleet, cluster):
    fleet.controller.start("--log-level", "debug")
    fleet.secret("cluster-1-login", data={"password": 'Zq7x <"é\\>\tKw9y\n'})
    fleet.secret("shared", data={"token": "Vb3n-Rt5m"})
    token = {"name": "TOKEN", "fromSecret": {"name": "shared", "key": "token"}}
    cases = {
        "label": ("ApplyFailed", configmap("label", labels={"password": "${PASSWORD}"})),
        "mistyped": ("ApplyFailed", deployment("mistyped", pod_spec={"tolerations": "${PASSWORD}"})),
        "dumped": ("ApplyFailed", deployment("dumped", selector={"matchLabels": {"app": "${PASSWORD}"}})),
        "named": ("ApplyFailed", configmap("x-${TOKEN}")),
        "pulled": ("Unhealthy", deployment("pulled", image="web:broken-${TOKEN}")),
        "printed": ("HookFailed", hook("printed", "Sync", image="job:fail-${TOKEN}")),
    }
    for name, (_, manifest) in cases.items():
        fleet.configmap(name, manifest)
        fleet.addonset(name, variables=[OWN_PASSWORD, token], timeout="1s")
    for name, (reason, _) in cases.items():
        fleet.reason(name, reason, containing="***")
    fleet.addonset("typed", resources=["named"], variables=[token | {"type": "integer"}])
    fleet.reason("typed", "RenderFailed", containing="TOKEN has type integer")
    eventually(lambda: all(any(e["type"] == "Warning" for e in fleet.events(name)) for name in cases))

    shown = fleet.describe() + json.dumps(fleet.management.list("Event")) + fleet.controller.logs()
    assert [part for part in ("Zq7x", "Kw9y", "Vb3n", "Rt5m") if part in shown] == []


def test_a_secret_is_masked_as_go_escapes_it_and_line_by_line():
    redactor = Redactor(secret_texts(["a<b>&c", "first line of the key\nsecond line of the key\n"]))
    assert redactor.scrub(r"a\u003cb\u003e\u0026c, second line of the key") == "***, ***"


async def test_clusters_share_a_rendering_when_the_variables_that_it_uses_are_equal():
    files = {"web.yaml": to_yaml(configmap("web", {"region": "${REGION}"})).encode()}
    shape = Shape(variables=[{"name": "REGION", "fromCluster": "/metadata/labels/region"}])
    renderer = Renderer(Revision(shape, (Source(SourceInfo(kind="ConfigMap", name="web", hash="1"), files),)))
    a, b, c = [
        await renderer.render(ClusterValues({"CLUSTER_NAME": name, "REGION": region}), {})
        for name, region in (("a", "east"), ("b", "east"), ("c", "west"))
    ]
    assert a is b
    assert a.digest != c.digest


def registered(labels=None, annotations=None):
    labels = {"addonset.dev/cluster": "true", **(labels or {})}
    metadata = {"name": "a-kubeconfig", "namespace": "fleet", "labels": labels, "annotations": annotations}
    return from_secret({"metadata": metadata})


async def read(cluster, pointer, **fields):
    return await variable_value(Variable(name="V", from_cluster=pointer, **fields), None, "fleet", cluster)


async def test_a_slash_that_is_not_escaped_is_an_error_and_does_not_give_the_default():
    cluster = registered({"topology.kubernetes.io/region": "east"})
    assert await read(cluster, "/metadata/labels/topology.kubernetes.io~1region") == "east"
    with pytest.raises(Problem, match=r"Write /metadata/labels/topology\.kubernetes\.io~1region"):
        await read(cluster, "/metadata/labels/topology.kubernetes.io/region", default="west")


async def test_no_variable_reads_a_copy_of_the_kubeconfig_that_a_tool_left_in_an_annotation(cluster):
    copy = json.dumps(secret("a-kubeconfig", {"value": cluster.kubeconfig_text}))
    facts = registered(annotations={"kapp.k14s.io/original": copy, "team": "net"})
    assert await read(facts, "/metadata/annotations", type="json") == {"team": "net"}
