"""Against real API servers: resources that have yet to report, rules in CEL, refused pods and restarts."""

from contextlib import asynccontextmanager

import pytest

from reconciler.api.sets import SetRef
from reconciler.api.spec import HealthCheckExpr
from reconciler.kube import kubeconfig
from reconciler.kube.client import Client
from reconciler.kube.discovery import Discovery
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.sync.health import pods
from reconciler.sync.health.expressions import HealthRules
from reconciler.sync.health.observe import observe
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.state.connection import Access
from tests.harness import configmap, crd, daemonset, deployment, eventually, job, pod, statefulset
from tests.harness.hooks import NEEDS_JOB, WAVE
from tests.harness.proxy import Proxy

READY = '.status.conditions[?(@.type=="Ready")].status'
ENFORCE = "pod-security.kubernetes.io/enforce"


def showing(kind, group, **columns):
    definition = crd(kind, group, status=True)
    definition["spec"]["versions"][0]["additionalPrinterColumns"] = [
        {"name": name, "type": "string", "jsonPath": path} for name, path in columns.items()
    ]
    return definition


def resource(kind, group, name="main"):
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name}}


def report(cluster, kind, **status):
    cluster.patch(kind, "main", {"status": status}, subresource="status")


def connect(kubeconfig_text):
    return Client(kubeconfig.from_secret(kubeconfig_text.encode()))


@asynccontextmanager
async def observer(cluster, kubeconfig_text=None):
    async with connect(kubeconfig_text or cluster.kubeconfig_text) as client:
        access = Access(client, client, Discovery(client))
        ledger = Ledger(SetRef("AddonSet", cluster.namespace, "set"))

        async def look(*keys, **options):
            return [found.health for found in (await observe(access, ledger, keys, **options)).objects]

        yield look


@pytest.fixture
def group(cluster):
    """An API group of the test's own, whose CRDs go with the test."""
    name = f"{cluster.namespace}.example.com"
    yield name
    for definition in cluster.list("CustomResourceDefinition"):
        if definition["spec"]["group"] == name:
            cluster.delete("CustomResourceDefinition", definition["metadata"]["name"])


def test_a_resource_whose_crd_promises_a_condition_holds_the_next_wave_until_it_reports(
    fleet, cluster, group
):
    silent = showing("Monitor", group, Port=".spec.port"), resource("Monitor", group)
    promising = showing("Database", group, State=READY), resource("Database", group)
    fleet.configmap("db", *silent, *promising, configmap("client", annotations={WAVE: "1"}))
    fleet.addonset("db")
    entry = fleet.reason("db", "Progressing", cluster, containing="main: it has no status yet")
    assert "Monitor" not in entry["message"]

    report(cluster, "Database", conditions=[{"type": "Synced", "status": "True"}])
    fleet.reason("db", "Progressing", cluster, containing="no Ready or Available condition yet")
    assert not cluster.get("ConfigMap", "client")

    report(cluster, "Database", conditions=[{"type": "Ready", "status": "True"}])
    fleet.ready("db")
    assert cluster.get("ConfigMap", "client")


async def test_a_crd_is_read_once_for_all_clusters_and_again_when_its_columns_change(shared, cluster, group):
    second = shared.handle(shared.workloads(2)[1], "cluster-2", cluster.namespace)
    keys = [ObjectKey(group, kind, cluster.namespace, name) for kind in ("Pool", "Plain") for name in "abc"]
    for one in (cluster, second):
        one.apply(showing("Pool", group, Range=".spec.range"))
        one.apply(crd("Plain", group))
        for key in keys:
            eventually(lambda one=one, key=key: one.apply(resource(key.kind, group, key.name)))

    def crd_reads(proxy):
        return [r.path.rpartition("/")[2] for r in proxy.requests if "customresourcedefinitions" in r.path]

    with Proxy(cluster) as near, Proxy(second) as far:
        async with (
            observer(cluster, near.kubeconfig_text) as look,
            observer(second, far.kubeconfig_text) as other,
        ):
            assert {h.state for h in [*await look(*keys), *await look(*keys), *await other(*keys)]} == {
                "Healthy"
            }
            assert (crd_reads(near), crd_reads(far)) == ([f"pools.{group}"], [])

            cluster.apply(showing("Pool", group, Ready=".status.ready"))
            path = f"/apis/{group}/v1/pools"
            table = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
            eventually(
                lambda: cluster.request("GET", path, headers=table)["columnDefinitions"][1]["name"] == "Ready"
            )
            assert [h.state for h in await look(*keys)] == ["Progressing"] * 3 + ["Healthy"] * 3
            assert {h.state for h in await other(*keys)} == {"Healthy"}
            cluster.patch("Pool", "a", {"status": {"ready": True}}, subresource="status")
            assert [h.state for h in await look(*keys[:2])] == ["Healthy", "Progressing"]
            assert len(crd_reads(near)) == 2
    for name in ("pools", "plains"):
        second.delete("CustomResourceDefinition", f"{name}.{group}")


async def test_a_user_who_may_not_read_crds_goes_by_the_names_of_the_columns(cluster, group):
    cluster.apply(showing("Queue", group, Ready=READY))
    eventually(lambda: cluster.apply(resource("Queue", group)))
    cluster.kubectl("create", "role", "reader", "--verb=get", f"--resource=queues.{group}")
    cluster.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader")
    eventually(lambda: cluster.kubectl("get", f"queues.{group}", "main", "--as=reader"))
    async with observer(cluster, cluster.plane.kubeconfig_for("reader")) as look:
        (found,) = await look(ObjectKey(group, "Queue", cluster.namespace, "main"))
    assert found.message.startswith("it has no status yet")


async def test_a_rule_gives_health_to_any_kind_and_overrides_what_a_crd_promises(cluster, group):
    cluster.apply(configmap("state", {"version": "1"}))
    cluster.apply(showing("Topic", group, Ready=READY))
    eventually(lambda: cluster.apply(resource("Topic", group)))
    keys = (
        ObjectKey("", "ConfigMap", cluster.namespace, "state"),
        ObjectKey(group, "Topic", cluster.namespace, "main"),
        ObjectKey("apiextensions.k8s.io", "CustomResourceDefinition", "", f"topics.{group}"),
    )
    exprs = [
        HealthCheckExpr(api_version="v1", kind="ConfigMap", current="data.version == vars.VERSION"),
        HealthCheckExpr(api_version=f"{group}/v1", kind="Topic", current="true"),
        HealthCheckExpr(
            api_version="apiextensions.k8s.io/v1", current="true", failed="size(spec.versions) < 2"
        ),
    ]
    rules = HealthRules(exprs, {"VERSION": "2"})
    async with observer(cluster) as look:
        assert [h.state for h in await look(*keys)] == ["Progressing", "Healthy"]
        assert [h.state for h in await look(*keys, rules=rules)] == ["Progressing", "Healthy", "Failed"]
        cluster.apply(configmap("state", {"version": "2"}))
        assert [h.state for h in await look(keys[0], rules=rules)] == ["Healthy"]


@pytest.mark.parametrize("workload", [daemonset, statefulset, deployment, job])
def test_a_workload_that_cannot_create_pods_says_why(fleet, cluster, workload):
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {ENFORCE: "baseline"}}})
    fleet.configmap("cni", workload("cni", pod_spec={"hostNetwork": True}))
    fleet.addonset("cni")
    entry = fleet.reason("cni", "Progressing", cluster, containing='violates PodSecurity "baseline:latest"')
    assert entry["message"].count("hostNetwork=true") == 1


async def test_the_newest_refusal_is_given_and_none_from_before_the_newest_pod(cluster):
    cluster.apply(statefulset("db", replicas=2, pod_annotations={NEEDS_JOB: "never"}))
    eventually(lambda: cluster.get("Pod", "db-0")["status"]["phase"] == "Running")
    live, key = cluster.get("StatefulSet", "db"), ObjectKey("apps", "StatefulSet", cluster.namespace, "db")

    def refusal(name, year, uid=live["metadata"]["uid"]):
        about = {"kind": "StatefulSet", "namespace": cluster.namespace, "name": "db", "uid": uid}
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": name}, "involvedObject": about}
        cluster.create(
            event | {"reason": "FailedCreate", "message": name, "lastTimestamp": f"{year}-01-01T00:00:00Z"}
        )

    async with connect(cluster.kubeconfig_text) as client:
        refusal("mended", 2001)
        refusal("of-a-former-object", 2999, uid="other")
        assert await pods.failing_pod(client, key, live, thorough=False) == ""
        refusal("newest", 2992)
        refusal("older", 2991)
        assert await pods.failing_pod(client, key, live, thorough=False) == "FailedCreate: newest"


@pytest.mark.parametrize("workload", [deployment, statefulset])
async def test_restarts_are_summed_over_a_workloads_own_pods(cluster, workload):
    """The pods are on a node that does not exist, so only this test writes their status."""
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "www"]}]}
    spec = {"nodeName": "elsewhere", "initContainers": [{"name": "init", "image": "init:1"}]}
    parallel = {"podManagementPolicy": "Parallel"} if workload is statefulset else {}
    live = cluster.apply(workload("web", replicas=2, selector=selector, pod_spec=spec, **parallel))
    key = ObjectKey("apps", live["kind"], cluster.namespace, "web")
    cluster.create(pod("stranger", labels={"app": "web"}, **spec))
    eventually(lambda: len(cluster.list("Pod")) == 3)

    def container(name, count):
        return [{"name": name, "image": "a", "imageID": "", "ready": False, "restartCount": count}]

    async with connect(cluster.kubeconfig_text) as client:
        assert sum((await pods.restarts(client, key, live)).values()) == 0
        for one in cluster.list("Pod"):
            status = {
                "containerStatuses": container("main", 3),
                "initContainerStatuses": container("init", 1),
            }
            cluster.patch("Pod", one["metadata"]["name"], {"status": status}, subresource="status")
        assert sum((await pods.restarts(client, key, live)).values()) == 8
        with pytest.raises(ApiError):
            await pods.restarts(client.impersonating("nobody"), key, live)
    cluster.delete(live["kind"], "web")
    cluster.request("DELETE", f"/api/v1/namespaces/{cluster.namespace}/pods", {"gracePeriodSeconds": 0})
