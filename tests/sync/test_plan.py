"""The order of a plan, as text. No server is needed to decide it."""

from reconciler.api.sets import SetRef
from reconciler.sources.render import Renderer
from reconciler.sources.revision import Revision, Shape, Source, SourceInfo
from reconciler.sources.values import ClusterValues
from reconciler.sync.ledger.model import Ledger, LedgerEntry
from reconciler.sync.plan.desired import lay_out
from reconciler.sync.plan.plan import CleanUp, Hooks, next_run, plan
from tests.harness import configmap, deployment, statefulset, to_yaml
from tests.harness.hooks import WAVE, hook

REF = SetRef("AddonSet", "fleet", "db")


def helm(name, phase, weight=0):
    return hook(name, phase, key="helm.sh/hook", annotations={"helm.sh/hook-weight": str(weight)})


def planned(*objects, ledger=None, once=False):
    source = Source(
        SourceInfo(kind="ConfigMap", name="db", hash="1"), {"db.yaml": to_yaml(*objects).encode()}
    )
    rendering = Renderer(Revision(Shape(once=once), (source,))).build(ClusterValues(), {})
    return plan(rendering, lay_out(rendering, REF, [], {}), ledger or Ledger(REF))


def text(steps):
    return [
        f"{step.phase if isinstance(step, Hooks) else type(step).__name__} "
        + " ".join(want.key.name for want in step.objects)
        for step in steps
        if step.objects and not isinstance(step, CleanUp)
    ]


def test_phases_and_waves_come_in_order_and_the_last_wave_is_not_waited_for():
    todo = planned(
        deployment("late", annotations={WAVE: "10"}),
        hook("check", "PostSync"),
        hook("alarm", "SyncFail"),
        hook("seed", "Sync", annotations={WAVE: "2"}),
        deployment("middle", annotations={WAVE: "2"}),
        configmap("early", annotations={WAVE: "-1"}),
        hook("backup", "PreSync", annotations={WAVE: "5"}),
        hook("goodbye", "PreDelete"),
    )
    assert text(todo.steps) == [
        "PreSync backup",
        "Apply early",
        "Await early",
        "Apply middle",
        "Sync seed",
        "Await middle",
        "Apply late",
    ]
    assert (text(todo.when_healthy), text(todo.when_failed)) == (["PostSync check"], ["SyncFail alarm"])


def test_helms_hooks_run_one_at_a_time_by_weight_then_name_with_no_wait_for_health():
    hooks = [helm("c", "post-install", -1), helm("b", "post-install", 5), helm("a", "post-install", 5)]
    assert text(planned(statefulset("db"), *hooks).steps) == [
        "Apply db",
        "PostApply c",
        "PostApply a",
        "PostApply b",
    ]


def test_the_ledger_tells_an_install_from_an_upgrade():
    objects = [helm("first", "pre-install"), helm("later", "pre-upgrade"), helm("test", "test")]
    assert text(planned(*objects).steps) == ["PreSync first"]
    assert text(planned(*objects, ledger=Ledger(REF, installed=["ConfigMap db"])).steps) == ["PreSync later"]


def test_the_namespace_of_an_early_hook_comes_before_it():
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "data"}}
    todo = planned(configmap("settings"), hook("backup", "PreSync", namespace="data"), namespace)
    assert text(todo.steps) == ["Apply data", "PreSync backup", "Apply settings"]


def test_a_finished_run_has_neither_hooks_nor_waits():
    objects = [deployment("a"), deployment("b", annotations={WAVE: "1"}), hook("backup", "PreSync")]
    run = planned(*objects).run
    assert text(planned(*objects, ledger=Ledger(REF, run=run, finished=run)).steps) == ["Apply a b"]


def test_going_back_to_earlier_content_is_a_new_run():
    assert next_run(Ledger(REF, run="old.1"), "old") == "old.1"
    assert next_run(Ledger(REF, run="new.2"), "old") == "old.3"


def test_apply_once_still_waits_for_the_wave_that_it_has_applied():
    objects = [statefulset("db"), hook("seed", "Sync", annotations={WAVE: "1"})]
    (db,) = planned(*objects, once=True).steps[0].objects
    ledger = Ledger(
        REF, sources={db.source: ["1", ""]}, objects={db.key: LedgerEntry("apps/v1", db.source, "uid")}
    )
    assert text(planned(*objects, once=True, ledger=ledger).steps) == ["Await db", "Sync seed"]
    ledger.installed.append(db.source)
    assert text(planned(*objects, once=True, ledger=ledger).steps) == []
