import pytest

from tests.harness import configmap, consistently, deployment, eventually, job, secret
from tests.harness.direct import engine
from tests.harness.hooks import DELETE_POLICY, HOOK, NEEDS_JOB, created, hook, release
from tests.harness.proxy import Proxy

HELM = "helm.sh/hook"


@pytest.mark.parametrize("key", [HOOK, "argocd.argoproj.io/hook"])
def test_each_phase_runs_in_its_turn_once_for_each_change(fleet, cluster, key):
    def publish(version):
        phases = ("PostDelete", "PreDelete", "Skip", "SyncFail", "PostSync", "Sync")
        hooks = [hook(phase.lower(), phase, key=key) for phase in phases]
        web = deployment("web", image=f"web:{version}", pod_annotations={NEEDS_JOB: "gate"})
        fleet.configmap("web", *hooks, web, hook("presync", "PreSync", key=key, held=version == 1))

    mark = cluster.audit.mark()
    publish(1)
    fleet.addonset("web", deletionPolicy="Delete")
    fleet.reason("web", "Progressing", cluster, containing="Waiting for PreSync hook Job")
    assert created(cluster, mark) == ["presync"]
    release(cluster, "presync")
    fleet.reason("web", "Progressing", cluster, containing="Waiting for Deployment")
    assert created(cluster, mark) == ["presync", "web", "sync"]
    cluster.create(job("gate"))
    fleet.ready("web")
    assert created(cluster, mark) == ["presync", "web", "sync", "postsync"]

    mark = cluster.audit.mark()
    fleet.edit(
        "web", timeout="9m", ignoreDifferences=[{"kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]
    )
    fleet.ready("web")
    assert created(cluster, mark) == []
    publish(2)
    fleet.ready("web")
    assert created(cluster, mark) == ["presync", "sync", "postsync"]

    mark = cluster.audit.mark()
    fleet.delete("web")
    fleet.gone("web")
    writes = [(w.verb, w.name) for w in cluster.audit.writes_since(mark) if not w.ledger]
    assert writes[0] == ("patch", "predelete")
    assert writes.index(("delete", "web")) < writes.index(("patch", "postdelete"))
    assert [item["metadata"]["name"] for item in cluster.list("Job")] == ["gate"]


def test_helms_hooks_tell_install_from_upgrade_on_each_cluster_and_tests_never_run(fleet):
    old = fleet.cluster()
    names = ("test", "pre-delete", "post-upgrade", "post-install", "pre-upgrade", "pre-install")

    def publish(version):
        fleet.configmap(
            "web", *(hook(name, name, key=HELM) for name in names), configmap("web", {"v": version})
        )

    mark = old.audit.mark()
    publish("1")
    fleet.addonset("web", onUnmatch="Delete")
    fleet.ready("web")
    assert created(old, mark) == ["pre-install", "web", "post-install"]

    mark = old.audit.mark()
    publish("2")
    fleet.ready("web")
    new = fleet.cluster(register=False)
    new_mark = new.audit.mark()
    fleet.register(new)
    fleet.ready("web")
    assert created(old, mark) == ["pre-upgrade", "post-upgrade"]
    assert created(new, new_mark) == ["pre-install", "web", "post-install"]

    mark = old.audit.mark()
    fleet.label(old, {"fleet": "other"})
    eventually(lambda: not old.get("ConfigMap", "web"))
    assert created(old, mark) == ["pre-delete"]


def test_a_hook_goes_or_stays_by_its_delete_policy(fleet, cluster):
    succeeded = {"helm.sh/hook-delete-policy": "hook-succeeded"}
    fleet.configmap(
        "web",
        configmap("script", annotations={HELM: "pre-install", **succeeded}),
        hook("tidy", "pre-install", key=HELM, annotations=succeeded, held=True),
        hook("kept", "PreSync", annotations={DELETE_POLICY: "HookFailed"}),
        hook("evidence", "Sync", image="job:fail", annotations={DELETE_POLICY: "HookSucceeded"}),
        hook("alarm", "SyncFail", image="job:fail", annotations={DELETE_POLICY: "HookFailed"}),
    )
    mark = cluster.audit.mark()
    fleet.addonset("web", drift={"policy": "Repair"})
    eventually(lambda: cluster.get("Job", "tidy"))
    assert cluster.get("ConfigMap", "script")
    release(cluster, "tidy")
    eventually(lambda: "alarm" in created(cluster, mark) and not cluster.get("Job", "alarm"))
    assert [item["metadata"]["name"] for item in cluster.list("Job")] == ["evidence", "kept"]
    assert not cluster.get("ConfigMap", "script")
    consistently(lambda: sorted(created(cluster, mark, "jobs")) == ["alarm", "evidence", "kept", "tidy"])


def test_a_hook_with_no_time_to_live_runs_once_though_it_ends_while_no_controller_runs(fleet, cluster):
    mark = cluster.audit.mark()
    fleet.configmap("web", hook("migrate", "PreSync", held=True, ttlSecondsAfterFinished=0), configmap("web"))
    fleet.addonset("web", drift={"policy": "Repair"})
    eventually(lambda: fleet.status("web") and cluster.get("Job", "migrate"))
    fleet.controller.kill()
    release(cluster, "migrate")
    eventually(lambda: cluster.get("Job", "migrate")["status"]["completionTime"])

    fleet.controller.start()
    fleet.ready("web")
    eventually(lambda: not cluster.get("Job", "migrate"))
    consistently(lambda: created(cluster, mark) == ["migrate", "web"])


def test_a_failed_hook_stops_what_follows_and_gives_its_last_words_but_no_secret(fleet, cluster):
    mark = cluster.audit.mark()
    fleet.configmap(
        "web",
        secret("login", {"password": "hunter2222"}, annotations={HOOK: "PreSync"}),
        hook("migrate", "PreSync", image="migrate:fail-hunter2222"),
        configmap("web"),
        hook("check", "PostSync"),
        hook("alarm", "SyncFail"),
    )
    fleet.addonset("web")
    message = fleet.reason("web", "HookFailed")["message"]
    assert f"PreSync hook Job {cluster.namespace}/migrate" in message
    assert "exited with 1: simulated failure of migrate:fail-***" in message
    eventually(lambda: cluster.get("Job", "alarm"))
    consistently(lambda: created(cluster, mark) == ["login", "migrate", "alarm"])

    fleet.cli("refresh", "web", "--hard")
    eventually(lambda: created(cluster, mark).count("migrate") == 2)


@pytest.mark.parametrize("strategy", ["UpgradeOnChange", "ApplyOnce"])
def test_an_edit_replaces_a_hook_that_failed_or_hangs(fleet, cluster, strategy):
    def publish(image):
        fleet.configmap("web", hook("migrate", "PreSync", image=image), configmap("web"))

    publish("migrate:fail")
    fleet.addonset("web", strategy=strategy)
    fleet.reason("web", "HookFailed", cluster)
    publish("migrate:broken")
    fleet.reason("web", "Progressing", cluster, containing="ImagePullBackOff")
    assert not cluster.get("ConfigMap", "web")
    publish("migrate:mended")
    fleet.ready("web")
    assert cluster.get("ConfigMap", "web")


def test_a_hook_that_hangs_fails_at_the_timeout_and_still_counts_if_it_ends(fleet, cluster):
    fleet.configmap("web", hook("migrate", "PreSync", held=True), configmap("web"))
    fleet.addonset("web", timeout="1s")
    fleet.reason(
        "web", "HookFailed", cluster, containing="No progress for 1s in waiting for PreSync hook Job"
    )
    release(cluster, "migrate")
    fleet.ready("web")


def test_a_failed_delete_hook_keeps_the_objects_and_says_how_to_go_on(fleet, cluster):
    fleet.configmap("web", hook("drain", "PreDelete", image="drain:fail"), configmap("web"))
    fleet.addonset("web", deletionPolicy="Delete")
    fleet.ready("web")
    fleet.delete("web")
    eventually(lambda: "to Orphan" in fleet.entry(cluster, "web")["message"])
    fleet.edit("web", deletionPolicy="Orphan")
    fleet.gone("web")
    assert cluster.get("ConfigMap", "web")


def test_delete_hooks_that_cannot_be_rendered_are_not_skipped_in_silence(fleet, cluster):
    fleet.label(cluster, {"zone": "a"})
    fleet.configmap("web", hook("drain", "PreDelete"), configmap("web"))
    fleet.addonset(
        "web", deletionPolicy="Delete", variables=[{"name": "Z", "fromCluster": "/metadata/labels/zone"}]
    )
    fleet.ready("web")
    fleet.label(cluster, {"zone": None})
    fleet.reason("web", "RenderFailed", cluster)
    fleet.delete("web")
    eventually(lambda: any(event["reason"] == "HooksSkipped" for event in fleet.events("web")))


def test_under_apply_once_hooks_run_at_the_one_install_of_their_source(fleet, cluster):
    def publish(version):
        image = f"job:{version}"
        hooks = [hook("before", "PreSync", image=image), hook("after", "PostSync", image=image)]
        fleet.configmap("web", *hooks, hook("upgrade", "pre-upgrade", key=HELM), configmap("web"))

    mark = cluster.audit.mark()
    publish(1)
    fleet.addonset("web", strategy="ApplyOnce")
    fleet.ready("web")
    publish(2)
    fleet.configmap("extra", hook("extra", "post-install", key=HELM))
    fleet.edit("web", resources=["web", "extra"])
    fleet.ready("web")
    assert created(cluster, mark) == ["before", "web", "after", "extra"]


async def test_a_suspended_hook_has_not_succeeded(cluster):
    async with engine(cluster) as sets:
        for _ in range(2):
            outcome = await sets.sync("web", hook("migrate", "PreSync", suspend=True), configmap("web"))
    assert outcome.message.endswith("migrate: it is suspended.")
    assert not cluster.get("ConfigMap", "web")


def test_a_hook_whose_creation_is_not_answered_runs_once_and_is_no_failure(fleet):
    cluster = fleet.cluster(register=False)
    mark = cluster.audit.mark()
    with Proxy(cluster) as proxy:
        fleet.register(cluster, kubeconfig=proxy.kubeconfig_text)
        lost = proxy.drop(lambda r: r.write and "/jobs/" in r.path, after=True)
        fleet.configmap("web", configmap("web"), hook("migrate", "PreSync"))
        fleet.addonset("web")
        fleet.ready("web")
    assert lost.requests and created(cluster, mark, "jobs") == ["migrate"]
    assert "ApplyFailed" not in fleet.controller.logs()
