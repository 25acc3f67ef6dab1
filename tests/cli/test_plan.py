import json

import pytest
import yaml
from click.testing import CliRunner

from reconciler.cli import plan as command
from reconciler.cli.output import change_lines
from reconciler.sync.fields.diff import differences
from reconciler.sync.fields.masking import FieldChange
from reconciler.sync.fields.paths import dotted
from tests.harness import configmap, crd, daemonset, deployment, eventually, job, secret, statefulset, to_yaml


@pytest.fixture
def plan(fleet, tmp_path):
    """Plan a set with these objects in its ConfigMap, and with this spec laid over the live one."""

    def run(name, *objects, spec=None, files=(), flags=("-o", "json")):
        files = [*files, *([configmap(name, {"manifests.yaml": to_yaml(*objects)})] if objects else [])]
        if spec:
            base = (fleet.get(name) or {}).get("spec", {})
            files.append(
                {
                    "apiVersion": "addonset.dev/v1",
                    "kind": "AddonSet",
                    "metadata": {"name": name},
                    "spec": base | spec,
                }
            )
        (tmp_path / "edit.yaml").write_text(to_yaml(*files))
        result = fleet.cli(
            "plan", name, *(["-f", tmp_path / "edit.yaml"] if files else []), *flags, check=False
        )
        result.data = json.loads(result.stdout) if "json" in flags and result.stdout else None
        return result

    return run


def actions(result, group=0):
    return {change["name"]: change["action"] for change in result.data["groups"][group]["changes"]}


def advice(result):
    return [item["spec"] for item in result.data["advice"]]


def fields(result, group=0):
    changes = result.data["groups"][group]["changes"]
    return {change["name"]: [field["path"] for field in change.get("fields", ())] for change in changes}


def with_container(workload, **settings):
    workload["spec"]["template"]["spec"]["containers"][0] |= settings
    return workload


def test_plan_previews_an_edit_as_a_field_diff_groups_clusters_and_writes_nothing(fleet, plan):
    first, _ = fleet.clusters(2)
    odd = fleet.cluster()
    script = "one\ntwo\nthree\n"
    before = [deployment("web", image="web:1"), configmap("script", {"run": script}), configmap("old")]
    fleet.configmap("web", *before, secret("login", {"password": "hunter2-old"}))
    fleet.addonset("web", prune=True)
    fleet.ready("web")
    assert plan("web").returncode == 0
    odd.delete("ConfigMap", "script")
    assert plan("web").returncode == 0, "drift is ignored until the next revision"
    marks = [(each, each.audit.mark()) for each in (first, odd, fleet.management)]

    after = [
        deployment("web", image="web:2"),
        configmap("script", {"run": script.replace("two", "2")}),
        configmap("new"),
    ]
    result = plan("web", *after, secret("login", {"password": "hunter2-new"}), flags=())

    work = fleet.workload_namespace
    assert result.returncode == 1
    assert result.stdout.splitlines()[1:15] == [
        "",
        "2 clusters (cluster-1, cluster-2): 3 change, 1 create, 1 prune",
        f"  ~ change   ConfigMap {work}/script",
        "      data.run:",
        "        @@ -1,4 +1,4 @@",
        "         one",
        "        -two",
        "        +2",
        "         three",
        "",
        f"  + create   ConfigMap {work}/new",
        f"  ~ change   Secret {work}/login",
        "      data.password: *** → ***",
        f"  ~ change   Deployment {work}/web",
    ]
    assert "      spec.template.spec.containers[name=main].image: web:1 → web:2" in result.stdout
    assert f"  - prune    ConfigMap {work}/old" in result.stdout
    assert "1 cluster (cluster-3): 2 create, 2 change, 1 prune" in result.stdout
    assert "aHVudGVy" not in result.stdout
    for each, mark in marks:
        assert [write for write in each.audit.writes_since(mark) if write.resource != "leases"] == []


def test_plan_previews_a_set_that_does_not_exist_with_its_waves_hooks_and_own_crd(fleet, plan):
    fleet.cluster()
    group, namespace = f"{fleet.namespace}.example.com", f"{fleet.workload_namespace}-new"
    objects = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        crd(group=group),
        {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": "widget"}},
        deployment("late", namespace=namespace, annotations={"addonset.dev/wave": "1"}),
        job("check", annotations={"argocd.argoproj.io/hook": "PostSync"}),
        job("migrate", annotations={"helm.sh/hook": "pre-upgrade"}),
    ]
    spec = {
        "clusterSelector": {"matchLabels": {"fleet": "test"}},
        "resources": [{"kind": "ConfigMap", "name": "new"}],
    }
    result = plan("new", *objects, spec=spec)

    assert result.returncode == 1
    assert [(c["step"], c["action"], c["kind"]) for c in result.data["groups"][0]["changes"]] == [
        ("wave 0", "create", "Namespace"),
        ("wave 0", "create", "CustomResourceDefinition"),
        ("wave 0", "create", "Widget"),
        ("wave 1", "create", "Deployment"),
        ("PostSync hook", "hook", "Job"),
    ]
    assert fleet.get("new") is None
    for wrong, said in (({"prune": True}, "set strategy: UpgradeOnChange"), ({"prnue": True}, "prnue")):
        refused = plan("new", *objects, spec=spec | wrong)
        assert refused.returncode == 2 and said in refused.stderr


def test_each_piece_of_advice_ends_what_it_is_about_once_pasted(fleet, plan):
    cluster = fleet.cluster()
    fleet.configmap(
        "app", statefulset("db", 2, "1Gi"), deployment("web", 2), configmap("tuned"), daemonset("agent")
    )
    fleet.addonset("app")
    fleet.ready("app")
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 9}
    cluster.create(
        {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web"},
            "spec": spec,
        }
    )
    cluster.patch(
        "Deployment", "web", {"spec": {"replicas": 3}}, manager="kube-controller-manager", subresource="scale"
    )
    cluster.patch("ConfigMap", "tuned", {"data": {"key": "tuned"}}, manager="tuner")
    edited = [statefulset("db", 2, "2Gi"), deployment("web", 2), configmap("tuned")]

    result = plan("app", *edited)
    assert actions(result) == {"db": "refuse", "web": "change", "tuned": "change", "agent": "release"}
    assert (result.returncode, plan("app", *edited, flags=["--fail-on-refusal"]).returncode) == (1, 2)
    pasted = {"ignoreDifferences": []}
    for item in advice(result):
        pasted |= item | {
            "ignoreDifferences": pasted["ignoreDifferences"] + item.get("ignoreDifferences", [])
        }
    assert (pasted["immutableChanges"], pasted["prune"], len(pasted["ignoreDifferences"])) == (
        "Auto",
        True,
        2,
    )

    result = plan("app", *edited, spec=pasted)
    assert actions(result) == {"db": "recreate", "agent": "prune"}
    assert "after growing 2 claims" in result.data["groups"][0]["changes"][0]["note"]
    (risky,) = result.data["advice"]
    assert "Deleting DaemonSet" in risky["reason"] and risky["spec"] == {"prune": False}
    text = plan("app", *edited, spec=pasted, flags=()).stdout
    assert yaml.safe_load(text.split("Advice: ")[1].split("\n", 1)[1]) == {"spec": {"prune": False}}


def test_plan_shows_what_adoption_removes_and_what_leaving_deletes(fleet, plan):
    cluster = fleet.cluster()
    old = deployment("web")
    old["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "OLD", "value": "1"}]
    cluster.create(old, manager="kubectl-create")
    fleet.configmap("web", configmap("settings"))
    fleet.addonset("web", onUnmatch="Delete")
    fleet.ready("web")

    (change,) = plan("web", configmap("settings"), deployment("web")).data["groups"][0]["changes"]
    assert change["note"] == "adopted"
    assert [field["path"] for field in change["fields"]] == ["spec.template.spec.containers[name=main].env"]

    elsewhere = plan("web", spec={"clusterSelector": {"matchLabels": {"fleet": "other"}}})
    assert actions(elsewhere) == {"settings": "prune"}

    fleet.register("alias", kubeconfig=cluster.kubeconfig_text)
    fleet.ready("web", clusters=2)
    elsewhere = plan("web", spec={"clusterSelector": {"matchLabels": {"fleet": "other"}}})
    assert [group["clusters"] for group in elsewhere.data["groups"] if not group["changes"]] == [["alias"]]


def test_plan_foresees_an_update_that_a_defaulted_field_blocks(fleet, plan):
    fleet.cluster()
    fleet.configmap("web", deployment("web"))
    fleet.addonset("web")
    fleet.ready("web")
    (change,) = plan("web", deployment("web", strategy={"type": "Recreate"})).data["groups"][0]["changes"]
    assert change["action"] == "change"
    assert {"path": "spec.strategy.type", "old": "RollingUpdate", "new": "Recreate"} in change["fields"]


def test_plan_agrees_with_the_controller_where_one_dry_run_cannot_show_the_way(fleet, plan):
    cluster = fleet.cluster()
    plain, pointed = (
        [{"name": "A", "value": "1"}],
        [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
    )
    ports = [{"containerPort": 80, "hostPort": 80}]
    for old in (
        with_container(deployment("adopted"), env=plain),
        with_container(deployment("renamed", 0), name="old", ports=ports),
        deployment("ignored", 2, image="web:live"),
    ):
        cluster.create(old, manager="kubectl-create")
    fleet.configmap("web", with_container(deployment("edited"), env=plain))
    ignored = ["/spec/replicas", "/spec/template/spec/containers/0/image"]
    fleet.addonset("web", ignoreDifferences=[{"name": "ignored", "jsonPointers": ignored}])
    fleet.ready("web")
    pod_spec = with_container(deployment("edited"), env=pointed)["spec"]["template"]["spec"]
    cluster.patch("Deployment", "edited", {"spec": {"template": {"spec": pod_spec}}}, manager="kubectl-edit")
    objects = [
        with_container(deployment("edited"), env=plain),
        with_container(deployment("adopted"), env=pointed),
        with_container(deployment("renamed", 0), ports=ports),
        deployment("ignored"),
    ]
    before = {obj["metadata"]["name"]: obj for obj in cluster.list("Deployment")}

    result = plan("web", *objects)
    fleet.configmap("web", *objects)
    fleet.applied("web")

    assert actions(result) == dict.fromkeys(before, "change")
    for name, predicted in fields(result).items():
        happened = differences(before[name], cluster.get("Deployment", name))
        assert sorted(predicted) == sorted(dotted(d.path) for d in happened if d.path[0] == "spec"), name


def test_plan_follows_the_controller_past_a_refusal_a_new_schema_and_an_undo(fleet, plan):
    cluster = fleet.cluster()
    group = f"{fleet.namespace}.example.com"

    def widgets(*sizes):
        spec = {"type": "object", "properties": {"size": {"type": "string", "enum": list(sizes)}}}
        return [
            crd(group=group, schema=spec),
            {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": "w"}}
            | {"spec": {"size": sizes[-1]}},
        ]

    fleet.configmap("app", *widgets("small"))
    fleet.configmap("chart", configmap("settings"))
    fleet.addonset("app", resources=["app", "chart"])
    fleet.ready("app")
    hook = job("setup", annotations={"helm.sh/hook": "post-upgrade"})
    chart = configmap("chart", {"m.yaml": to_yaml(configmap("settings"), hook)})
    result = plan("app", *widgets("small", "large"), deployment("wrong", -1), files=[chart])
    assert actions(result) == {
        f"widgets.{group}": "change",
        "w": "change",
        "wrong": "refuse",
        "setup": "hook",
    }

    held = configmap("held")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    fleet.configmap("app", *widgets("small"), held, deployment("web", image="web:broken"))
    fleet.applied("app")
    fleet.cli("rollout", "undo", "app")
    eventually(lambda: cluster.get("ConfigMap", "held")["metadata"].get("deletionTimestamp"))
    result = plan("app", *widgets("small"), configmap("next"))
    cluster.patch("ConfigMap", "held", {"metadata": {"finalizers": None}})
    assert actions(result) == {"next": "create", "held": "prune"}


def test_plan_does_not_advise_orphaning_pods_that_the_new_selector_would_miss(fleet, plan):
    cluster = fleet.cluster()
    fleet.configmap("web", deployment("web"))
    fleet.addonset("web", immutableChanges="Auto")
    fleet.ready("web")
    new = deployment("web", image="web:broken")
    new["spec"]["template"]["metadata"]["labels"] = new["spec"]["selector"]["matchLabels"] | {"tier": "a"}
    cluster.patch("Deployment", "web", {"spec": {"template": new["spec"]["template"]}})
    new["spec"]["selector"] = {"matchLabels": dict(new["spec"]["template"]["metadata"]["labels"])}

    result = plan("web", new)
    assert (result.data["groups"][0]["changes"][0]["note"], advice(result)) == ("cascade Background", [])
    (better,) = advice(plan("web", new, spec={"recreate": [{"name": "web"}]}))
    assert better["recreate"][0]["cascade"] == "Background"


def test_plan_says_why_an_edit_changes_nothing(fleet, plan):
    fleet.cluster()
    fleet.configmap("web", configmap("settings"))
    fleet.addonset("web", strategy="ApplyOnce")
    fleet.ready("web")
    result = plan("web", configmap("settings", {"key": "edited"}))
    assert (result.returncode, advice(result)) == (0, [{"strategy": "UpgradeOnChange"}])

    misnamed = {"apiVersion": "addonset.dev/v1", "kind": "AddonSet", "metadata": {"name": "wbe"}}
    for file, said in (
        ("# what a failed command left", "hold no objects"),
        (misnamed, "AddonSet wbe"),
        (configmap("web", namespace="other"), "ConfigMap other/web"),
    ):
        result = plan("web", files=[file])
        assert result.returncode == 2 and said in result.stderr


def test_plan_shows_per_cluster_differences_and_no_secret_value(fleet, plan):
    fleet.cluster(labels={"region": "north"})
    fleet.cluster(labels={"region": "south"})
    fleet.secret("login", data={"password": "first-secret"})
    fleet.secret("cluster-1-login", data={"password": "own-old-secret"})
    fleet.secret("private", configmap("private", {"token": "kept-in-a-secret"}))
    fleet.configmap(
        "web",
        configmap("settings", {"url": "db://${PASSWORD}@host", "gone": "${PASSWORD}", "region": "-"}),
        configmap("own", {"gone": "${OWN}", "key": "value"}),
    )
    variables = [
        {"name": "PASSWORD", "fromSecret": {"name": "login", "key": "password"}},
        {
            "name": "OWN",
            "fromSecret": {"name": "${CLUSTER_NAME}-login", "key": "password"},
            "default": "none",
        },
        {"name": "REGION", "fromCluster": "/metadata/labels/region"},
    ]
    fleet.addonset("web", variables=variables, resources=["web", {"kind": "Secret", "name": "private"}])
    fleet.ready("web")

    opted_in = {"labels": {"addonset.dev/source": "true"}}
    files = [
        secret("login", {"password": "second-secret"}, **opted_in),
        secret("cluster-1-login", {"password": "own-new-secret"}, **opted_in),
        secret(
            "private", {"m.yaml": to_yaml(configmap("private", {"token": "also-in-a-secret"}))}, **opted_in
        ),
    ]
    result = plan(
        "web",
        configmap("settings", {"url": "db://${PASSWORD}@host", "region": "${REGION}"}),
        configmap("own"),
        files=files,
    )

    shown = [
        {f["path"]: f.get("new") for c in g["changes"] for f in c["fields"]} for g in result.data["groups"]
    ]
    masked = {"data.gone": None, "data.url": "***", "data.token": "***"}
    assert shown == [masked | {"data.region": "north"}, masked | {"data.region": "south"}]
    assert "-secret" not in result.stdout + result.stderr

    fleet.edit("web", suspend=True)
    fleet.reason("web", "Suspended")
    fleet.secret("cluster-1-login", data={"password": "own-new-secret"})
    stale = plan("web", configmap("settings"), configmap("own"))
    assert stale.returncode == 1 and "-secret" not in stale.stdout


def test_plan_exits_with_2_on_a_bad_manifest_or_an_unreachable_cluster(fleet, plan):
    cluster = fleet.cluster()
    fleet.configmap("web", configmap("settings"))
    fleet.addonset("web")
    fleet.ready("web")
    broken = plan("web", "kind: [")
    assert broken.returncode == 2 and "ConfigMap web, key manifests.yaml, line" in broken.stderr
    assert plan("nothing").returncode == 2

    fleet.register("gone", kubeconfig=cluster.kubeconfig_text.replace(f":{cluster.plane.port}", ":1"))
    assert plan("web").returncode == 2
    allowed = plan("web", flags=["--allow-unreachable"])
    assert allowed.returncode == 0 and "1 cluster (gone): Unreachable" in allowed.stdout


def test_a_crash_is_not_taken_for_a_plan_with_changes(monkeypatch):
    def crash(**_):
        raise KeyError("spec")

    monkeypatch.setattr(command, "_plan", crash)
    result = CliRunner().invoke(command.plan, ["web"])
    assert result.exit_code == 2 and "KeyError" in result.stderr


def test_a_long_value_is_cut_where_it_still_shows_the_difference():
    _, line = change_lines(
        "change", "it", "", [FieldChange("data.key", "x" * 900 + "old", "x" * 900 + "new")]
    )
    assert "xold" in line.plain and "xnew" in line.plain and len(line.plain) < 400
