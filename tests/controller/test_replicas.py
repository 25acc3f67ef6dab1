"""Several controller processes over one fleet. How soon they take over is for `hack/chaos --takeover`."""

import signal
from contextlib import ExitStack, closing

import pytest

from reconciler.controller.sharding import owner
from tests.harness import configmap, consistently, deployment, eventually
from tests.harness.hooks import created, hook, release
from tests.harness.proxy import Proxy
from tests.harness.replicas import Replica, agreed, members, names_served_by


@pytest.fixture
def start(fleet, shared, tmp_path):
    """Starts replicas in place of the usual controller, and gives them with the leader first."""
    fleet.controller.stop()
    replicas = []

    def start(count):
        for number in range(count):
            replicas.append(Replica(shared.sandbox.processes, fleet.management, tmp_path / str(number)))
            replicas[-1].launch()
        order = agreed(fleet.management, count)
        replicas.sort(key=lambda replica: order.index(replica.name))
        eventually(lambda: [replica.leading for replica in replicas] == [True] + [False] * (count - 1))
        return replicas

    yield start
    faults = [replica.fault() for replica in replicas]
    for replica in replicas:
        print(replica.logs())
        replica.close()
    assert not any(faults), faults


def clusters_of(fleet, *replicas, **options):
    """A cluster for each of these replicas to serve."""
    everyone = list(members(fleet.management))
    names = {replica: names_served_by(replica, everyone, fleet.namespace) for replica in replicas}
    return [fleet.cluster(next(names[replica]), **options) for replica in replicas]


def written(replica, resource):
    paths = (r.path for r in list(replica.proxy.requests) if r.method in ("PUT", "PATCH"))
    return {path.split(f"/{resource}/")[1] for path in paths if f"/{resource}/" in path}


def version(cluster):
    return cluster.get("ConfigMap", "web")["data"]["v"]


def addon(number, *more):
    return [configmap("web", {"v": str(number)}), deployment("web", 0, image=f"web:{number}"), *more]


def install(fleet, *objects, **spec):
    fleet.configmap("web", *objects)
    fleet.addonset("web", **spec)
    fleet.ready("web")


def test_two_replicas_share_the_clusters_one_leads_and_a_deletion_reaches_both_shares(fleet, start):
    leader, other = start(2)
    near, far = clusters_of(fleet, leader, other)
    install(fleet, *addon(1), deletionPolicy="Delete")
    fleet.configmap("web", *addon(2))
    fleet.ready("web")

    assert version(near) == version(far) == "2"
    assert (written(leader, "addonbindings"), written(other, "addonbindings")) == ({near.name}, {far.name})
    assert "web/status" in written(leader, "addonsets") and not written(other, "addonsets")

    far.patch("ConfigMap", "web", {"metadata": {"finalizers": ["example.com/hold"]}})
    fleet.delete("web")
    eventually(lambda: near.get("ConfigMap", "web") is None)
    consistently(lambda: fleet.get("web"), 4, "The set went while the other replica was still removing it")
    far.patch("ConfigMap", "web", {"metadata": {"finalizers": None}})
    fleet.gone("web")
    assert [(c.get("ConfigMap", "web"), c.get("Deployment", "web"), c.ledgers()) for c in (near, far)] == [
        (None, None, [])
    ] * 2


def test_a_rollouts_limit_holds_across_replicas_and_across_a_sigterm_of_the_leader(fleet, start):
    leader, other = start(2)
    clusters = clusters_of(fleet, leader, other)
    install(fleet, *addon(1), rollout={"stages": [{"name": "all", "maxConcurrent": 1}]})
    eventually(lambda: fleet.status("web")["lastGoodRevision"])
    marks = [cluster.audit.mark() for cluster in clusters]

    fleet.configmap("web", *addon(2, hook("gate", "PostSync", held=True)))
    first = eventually(lambda: next((c for c in clusters if c.get("Job", "gate")), None))
    (second,) = (cluster for cluster in clusters if cluster is not first)
    assert leader.stop() == 0
    assert list(members(fleet.management)) == [other.name], "It left its Lease to run out"
    eventually(lambda: other.leading)
    consistently(lambda: version(second) == "1")

    release(first, "gate")
    release(second, "gate")
    fleet.ready("web")
    assert [created(c, mark, "jobs") for c, mark in zip(clusters, marks, strict=True)] == [["gate"]] * 2


def test_a_soak_does_not_end_on_the_last_report_of_a_dead_replica(fleet, start):
    leader, other = start(2)
    stable, canary = clusters_of(fleet, leader, other)
    fleet.management.patch(
        "Secret", f"{canary.name}-kubeconfig", {"metadata": {"labels": {"ring": "canary"}}}
    )
    first = {"name": "canary", "clusterSelector": {"matchLabels": {"ring": "canary"}}, "soak": "8s"}
    install(fleet, *addon(1, deployment("pod")), rollout={"stages": [first, {"name": "rest"}]})
    eventually(lambda: fleet.status("web")["lastGoodRevision"])

    fleet.configmap("web", *addon(2, deployment("pod")))
    eventually(lambda: fleet.status("web")["rollout"]["stages"][0]["state"] == "Soaking")
    other.kill()
    broken = deployment("pod", image="pod:broken")["spec"]
    canary.patch("Deployment", "pod", {"spec": broken})
    eventually(lambda: fleet.entry(canary, "web")["phase"] != "Ready", 60)
    assert version(stable) == "1"


def test_a_replica_whose_namespaces_overlap_with_anothers_says_so(fleet, start):
    (narrow,) = start(1)
    fleet.controller.start("--controller-namespace", fleet.namespace, kubeconfig=fleet.management.kubeconfig)
    eventually(lambda: f"Replica {narrow.name} serves {fleet.namespace}, so" in fleet.controller.logs())
    fleet.controller.stop()
    assert "overlaps" not in narrow.logs()


def test_replicas_that_are_cut_off_stopped_or_killed_mid_pass_are_replaced_and_write_no_more(fleet, start):
    cut_off, stopped, killed, survivor = start(4)
    clusters = clusters_of(fleet, cut_off, stopped, killed, register=False)
    with ExitStack() as stack:
        proxies = [stack.enter_context(Proxy(cluster)) for cluster in clusters]
        for cluster, proxy in zip(clusters, proxies, strict=True):
            fleet.register(cluster, kubeconfig=proxy.kubeconfig_text)
        install(fleet, *addon(1))

        # Each has written the ConfigMap, and would go on to the Deployment as soon as it hears so.
        held = [p.hold(lambda r: r.write and "/configmaps/" in r.path, after=True) for p in proxies]
        fleet.configmap("web", *addon(2))
        for rule in held:
            rule.wait()
        outage = cut_off.proxy.drop(lambda r: True, times=None)
        cut_off.proxy.cut()
        stopped.signal(signal.SIGSTOP)
        killed.kill()
        fleet.configmap("web", *addon(3))
        fleet.ready("web")
        assert survivor.leading and [version(cluster) for cluster in clusters] == ["3"] * 3

        for proxy, rule in zip(proxies, held, strict=True):
            proxy.requests.clear()
            rule.release()
        stopped.signal(signal.SIGCONT)
        outage.remove()
        agreed(fleet.management, 3)
        consistently(lambda: not [r for proxy in proxies for r in list(proxy.requests) if r.write])

        stopped.proxy.requests.clear()
        fleet.configmap("web", *addon(4))
        fleet.ready("web")
        assert clusters[1].name in written(stopped, "addonbindings")


def test_a_replica_whose_watches_hang_does_not_take_a_cluster_back_to_what_it_last_heard(fleet, start):
    leader, leaver, other = start(3)
    names = names_served_by(leaver, list(members(fleet.management)), fleet.namespace)
    rest = [leader.name, other.name]
    cluster = fleet.cluster(next(n for n in names if owner(rest, f"{fleet.namespace}/{n}") == other.name))
    install(fleet, *addon(1))
    other.proxy.wait_for(lambda r: "addonset-history" in r.path and r.status == 200)

    hung = other.proxy.hold(lambda r: r.watch, times=None)
    other.proxy.cut()
    eventually(lambda: any(r.path.endswith("/secrets") for r in hung.requests))
    fleet.configmap("web", *addon(2))
    fleet.ready("web")
    mark = cluster.audit.mark()
    leaver.stop()

    other.proxy.wait_for(lambda r: r.path.endswith(f"/{cluster.name}-kubeconfig"))
    consistently(lambda: not cluster.audit.writes_since(mark), 3)


def test_a_replica_that_hears_of_a_new_spec_after_the_leaders_answer_still_acts_on_it(fleet, start):
    _, other = start(2)
    (cluster,) = clusters_of(fleet, other)
    fleet.configmap("next", *addon(2))
    install(fleet, *addon(1))

    late = other.proxy.hold(lambda r: r.path.endswith("/addonsets"), times=None)
    other.proxy.cut()
    late.wait()
    other.proxy.requests.clear()
    fleet.edit("web", resources=["next"])
    other.proxy.wait_for(lambda r: "addonset-history" in r.path and r.status == 200)
    consistently(lambda: version(cluster) == "1", 0.5)
    late.release()

    fleet.ready("web")
    assert version(cluster) == "2"


def test_a_replica_outlasts_server_errors_at_each_step_of_its_start(fleet, cluster, shared, tmp_path):
    fleet.controller.stop()
    replica, tried = Replica(shared.sandbox.processes, fleet.management, tmp_path / "replica"), set()

    def first_of_its_kind(request):
        return (
            (key := (request.method, request.target)) not in tried
            and not request.watch
            and not tried.add(key)
        )

    with closing(replica):
        replica.proxy.answer(first_of_its_kind, 500, times=None)
        replica.launch()
        install(fleet, *addon(1))
        replica.proxy.wait_for(lambda r: r.path.endswith("/kube-system") and r.status == 200, timeout=0)
        assert not replica.fault()
