"""Staged rollouts on real API servers."""

from tests.harness import configmap, consistently, daemonset, deployment, eventually, secret, statefulset
from tests.harness.hooks import hook
from tests.harness.manifests import encode
from tests.harness.proxy import Proxy
from tests.harness.rollouts import CANARY, addon, failing, good, install, reach, stages, tags


def approve(fleet):
    fleet.annotate("web", {"addonset.dev/rollout-approve": fleet.observed("web")["status"]["revision"]})


def test_clusters_that_wait_are_repaired_to_their_revision_and_a_joiner_gets_the_last_good_one(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    # The approval shows that a first install is not staged.
    install(fleet, rollout=stages(rest={"approval": True}), drift={"policy": "Repair"})
    fleet.configmap("web", *addon("2"))
    reach(fleet, "Passed", "AwaitingApproval")

    fleet.controller.restart()  # The old revision now has to come from its Secret.
    other.delete("ConfigMap", "settings")
    assert eventually(lambda: other.get("ConfigMap", "settings"))["data"] == {"tag": "1"}
    joiner = fleet.cluster()
    fleet.phase("web", "Ready", joiner)
    assert tags(canary, other, joiner) == ["2", "1", "1"]

    approve(fleet)
    good(fleet)
    assert tags(canary, other, joiner) == ["2", "2", "2"]

    fleet.configmap("web", *addon("3"))  # The approval was not for this one,
    reach(fleet, "Passed", "AwaitingApproval")
    mark = other.audit.mark()
    fleet.configmap("web", *addon("4"))  # which this one replaces.
    reach(fleet, "Passed", "AwaitingApproval")
    assert (tags(canary, other), other.audit.writes_since(mark)) == (["4", "2"], [])


def test_a_canary_that_breaks_while_it_soaks_stops_the_rollout(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    install(fleet, rollout=stages(canary={"soak": "1h"}))
    fleet.configmap("web", *addon("2"))
    reach(fleet, "Soaking", "Pending")
    canary.apply(failing("2")[0])
    fleet.reason("web", "RolloutHalted", containing="Deployment")
    assert tags(other) == ["1"]

    canary.patch("Deployment", "web", {"spec": {"progressDeadlineSeconds": None}})
    fleet.configmap("web", *addon("3"))
    reach(fleet, "Soaking", "Pending")
    fleet.edit("web", rollout=stages(canary={"soak": "1s"}))
    good(fleet)
    assert tags(canary, other) == ["3", "3"]


def test_a_paused_canary_blocks_while_an_unreachable_cluster_is_skipped_and_catches_up(fleet):
    canary, other, away = fleet.cluster(labels=CANARY), fleet.cluster(), fleet.cluster()

    def pause(value):
        annotations = {"cluster.x-k8s.io/paused": value}
        fleet.management.patch("Secret", "cluster-1-kubeconfig", {"metadata": {"annotations": annotations}})

    install(fleet, rollout=stages(rest={"maxConcurrent": 1}))
    with Proxy(away) as proxy:
        outage = proxy.drop(lambda request: True, times=None)
        fleet.register(away, kubeconfig=proxy.kubeconfig_text)
        pause("true")
        fleet.reason("web", "Unreachable", away)
        fleet.configmap("web", *addon("2"))
        assert "could be upgraded" in reach(fleet, "Blocked", "Pending")["message"]
        assert tags(canary, other, away) == ["1", "1", "1"]

        pause(None)
        assert [stage["skipped"] for stage in reach(fleet, "Passed", "Passed")["stages"]] == [0, 1]
        assert tags(canary, other, away) == ["2", "2", "1"]
        outage.remove()
        good(fleet)
        assert tags(away) == ["2"]


def test_a_canary_that_the_revision_cuts_off_counts_as_failed_and_returns_when_it_answers(fleet):
    canary, other = fleet.cluster(register=False), fleet.cluster()
    with Proxy(canary) as proxy:
        fleet.register(canary, CANARY, kubeconfig=proxy.kubeconfig_text)
        install(fleet, rollout=stages(onFailure="Rollback"), timeout="8s")
        applied = proxy.hold(lambda r: r.write and r.path.endswith("/deployments/web"), after=True)
        fleet.configmap("web", *addon("2"))
        applied.wait()
        outage = proxy.drop(lambda request: True, times=None)
        applied.discard()
        fleet.reason("web", "RolledBack", containing="Cannot reach")
        assert tags(canary, other) == ["2", "1"]
        outage.remove()
        eventually(lambda: tags(canary, other) == ["1", "1"])


def test_a_canary_on_which_no_pod_runs_proves_nothing(fleet):
    fleet.cluster(labels=CANARY)
    other = fleet.cluster()
    nowhere = {"nodeSelector": {"has": "gpu"}}
    first = install(fleet, daemonset("agent", image="agent:1", pod_spec=nowhere), rollout=stages())
    fleet.configmap("web", daemonset("agent", image="agent:broken", pod_spec=nowhere))
    assert "runs a pod" in reach(fleet, "Blocked", "Pending")["message"]
    assert fleet.entry(other, "web")["revision"] == first


def test_drift_does_not_let_an_unhealthy_canary_pass(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    install(fleet, rollout=stages(), drift={"policy": "Report"})
    fleet.configmap("web", *addon("2-broken"))
    eventually(lambda: "Waiting for" in fleet.entry(canary, "web")["message"])
    canary.patch("ConfigMap", "settings", {"data": {"tag": "mine"}})
    consistently(lambda: tags(other) == ["1"], 3)


def test_adopting_existing_objects_is_staged_though_it_is_a_first_install(fleet):
    canary, other, empty = fleet.cluster(labels=CANARY), fleet.cluster(), fleet.cluster()
    for cluster in (canary, other):
        cluster.create(addon("0")[0])
    mark = other.audit.mark()
    fleet.configmap("web", *addon("1"))
    fleet.addonset("web", rollout=stages(rest={"approval": True}))
    reach(fleet, "Passed", "AwaitingApproval")
    fleet.reason("web", "AwaitingTurn", other, containing="exists already")
    eventually(lambda: tags(canary, other, empty) == ["1", "0", "1"])
    assert other.audit.writes_since(mark) == []
    approve(fleet)
    good(fleet)
    assert tags(other) == ["1"]


def test_a_change_of_strategy_is_staged(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    install(fleet, strategy="ApplyOnce")
    fleet.configmap("web", *addon("2"))
    good(fleet)
    fleet.edit("web", strategy="UpgradeOnChange", rollout=stages(rest={"approval": True}))
    reach(fleet, "Passed", "AwaitingApproval")
    assert tags(canary, other) == ["2", "1"]
    approve(fleet)
    good(fleet)
    assert tags(other) == ["2"]


def test_during_a_halt_shared_values_stay_staged_and_a_clusters_own_stay_live(fleet):
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    variables = [
        {"name": "TAG", "fromConfigMap": {"name": "shared", "key": "tag"}},
        {"name": "TOKEN", "fromSecret": {"name": "${CLUSTER_NAME}-login", "key": "token"}},
    ]
    fleet.configmap("shared", data={"tag": "1"})
    for cluster in (canary, other):
        fleet.secret(f"{cluster.name}-login", data={"token": "first"})
    objects = addon("${TAG}")[0], configmap("login", {"token": "${TOKEN}"})
    install(fleet, *objects, variables=variables, rollout=stages())

    fleet.edit("web", timeout="2s")
    fleet.configmap("shared", data={"tag": "broken"})
    fleet.reason("web", "RolloutHalted", containing="No progress for 2s")
    fleet.secret(f"{other.name}-login", data={"token": "second"})
    eventually(lambda: other.get("ConfigMap", "login")["data"] == {"token": "second"})
    assert tags(canary, other) == ["broken", "1"]
    assert fleet.condition("web", "Stalled")["status"] == "True"

    # The wait that ran out before a restart is not held against the fix.
    fleet.controller.kill()
    fleet.edit("web", timeout="10m")
    fleet.configmap("shared", data={"tag": "2-broken"})
    fleet.controller.start()
    eventually(lambda: "Waiting for" in fleet.entry(canary, "web")["message"])
    reach(fleet, "Progressing", "Pending")


def test_a_deadline_that_passed_for_the_halted_revision_is_not_held_against_its_fix(fleet):
    canary = fleet.cluster(labels=CANARY)
    install(fleet, rollout=stages())
    fleet.configmap("web", *failing("2"))
    fleet.reason("web", "RolloutHalted", containing="progressDeadlineSeconds")
    # A change that starts no new pod leaves Kubernetes' verdict standing, as any does for a moment.
    fleet.configmap("web", deployment("web", image="web:2-broken", progressDeadlineSeconds=900))
    eventually(lambda: "Waiting for" in fleet.entry(canary, "web")["message"])
    assert "ProgressDeadlineExceeded" in str(canary.get("Deployment", "web")["status"])
    fleet.configmap("web", addon("1")[0])
    good(fleet)


def test_with_a_rollout_pruning_waits_for_health(fleet):
    canary = fleet.cluster(labels=CANARY)
    install(fleet, *addon("1", secret("old")), rollout=stages(), prune=True, pruneDelay="0s")
    fleet.configmap("web", *failing("2"))
    fleet.reason("web", "RolloutHalted")
    assert canary.get("Secret", "old")
    fleet.configmap("web", *addon("3"))
    eventually(lambda: canary.get("Secret", "old") is None)


def test_a_rollback_leaves_a_grown_volume_in_place_and_says_so(fleet):
    canary = fleet.cluster(labels=CANARY)
    objects = addon("1", statefulset("db", storage="1Gi"))
    install(fleet, *objects, rollout=stages(onFailure="Rollback"), immutableChanges="Auto")
    fleet.configmap("web", *failing("2"), statefulset("db", storage="2Gi"))
    fleet.reason("web", "RolledBack", containing="is on 1 cluster")

    assert "2Gi" in fleet.condition("web")["message"]
    assert tags(canary) == ["1"]
    assert (
        canary.get("PersistentVolumeClaim", "data-db-0")["spec"]["resources"]["requests"]["storage"] == "2Gi"
    )


def test_ten_revisions_are_kept_and_besides_them_only_those_in_use(fleet):
    fleet.cluster(labels=CANARY)
    fleet.cluster()
    first = install(fleet, configmap("settings"), rollout=stages(rest={"approval": True}))
    cut = []
    for number in range(14):
        fleet.configmap("web", configmap("settings", {"number": str(number)}))
        cut.append(fleet.observed("web")["status"]["revision"])

    def stored():
        secrets = fleet.management.list("Secret", labels="addonset.dev/revision")
        return {each["metadata"]["name"].rpartition("-")[2] for each in secrets}

    assert len(set(cut)) == 14, "status showed an edit's hash beside the revision before it"
    eventually(lambda: stored() == {first, *cut[-10:]})
    assert len(fleet.management.list("Secret", labels="addonset.dev/history")) == 1


def test_a_cluster_that_loses_its_ledger_and_binding_in_a_rollout_is_not_taken_backwards(fleet, cluster):
    install(fleet, rollout={"stages": [{"name": "all"}]})
    fleet.configmap("web", *addon("2", hook("gate", "PostSync", held=True)))
    eventually(lambda: cluster.get("Job", "gate"))
    fleet.annotate("web", {"addonset.dev/rollout-pause": "true"})
    fleet.configmap("web", *addon("3"))
    fleet.observed("web")

    fleet.controller.stop()
    (ledger,) = cluster.ledgers()
    junk = encode(dict.fromkeys(ledger["data"], "junk"))
    cluster.patch("Secret", ledger["metadata"]["name"], {"data": junk}, "kube-system")
    fleet.management.delete("AddonBinding", cluster.name)
    fleet.controller.start()
    eventually(lambda: fleet.entry(cluster, "web")["phase"] != "Progressing")
    assert tags(cluster) == ["2"]

    fleet.annotate("web", {"addonset.dev/rollout-pause": None})
    fleet.ready("web")
    assert tags(cluster) == ["3"]
