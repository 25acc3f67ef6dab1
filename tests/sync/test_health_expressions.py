"""A set's own rules in CEL: what they mean, what they may cost, and what their messages show."""

import asyncio
import sys

import pytest

from reconciler.api.errors import Problem
from reconciler.api.spec import HealthCheckExpr
from reconciler.manifests.model import ObjectKey
from reconciler.sync.health.expressions import HealthRules, validate
from tests.harness.programs import run

WIDGET = ObjectKey("example.com", "Widget", "ns", "x")


def rule(current="true", **fields):
    return HealthCheckExpr.model_validate(
        {"apiVersion": "example.com/v1", "kind": "Widget", "current": current, **fields}
    )


async def health(*rules, key=WIDGET, variables=None, **fields):
    return await HealthRules(rules, variables).assess(key, {"metadata": {"generation": 2}, **fields})


@pytest.mark.parametrize(
    ("in_progress", "failed", "current", "state"),
    [
        ("true", "true", "true", "Progressing"),
        ("false", "true", "true", "Failed"),
        ("false", "false", "true", "Healthy"),
        ("", "", "true", "Healthy"),
        ("false", "false", "false", "Progressing"),
        ("", "true", "status.absent", "Failed"),
        ("status.absent", "true", "true", "Progressing"),
        ("", "status.absent", "true", "Progressing"),
        ("", "", "'true'", "Progressing"),
    ],
)
async def test_the_first_true_expression_decides_and_an_error_decides_nothing(
    in_progress, failed, current, state
):
    assert (await health(rule(current, inProgress=in_progress, failed=failed), status={})).state == state


@pytest.mark.parametrize(
    ("seen", "state"), [(1, "Progressing"), (3, "Progressing"), (2, "Failed"), ("1", "Failed")]
)
async def test_a_status_of_another_generation_is_not_judged(seen, state):
    assert (await health(rule(failed="true"), status={"observedGeneration": seen})).state == state


async def test_an_object_that_is_being_deleted_is_not_healthy_by_any_rule():
    assert (await health(rule(), metadata={"deletionTimestamp": "now"})).message == "it is being deleted"


@pytest.mark.parametrize(
    "current",
    [
        "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
        "status.conditions.exists(e, e.observedGeneration == metadata.generation)",
        "data.a.lowerAscii().split('-')[1] == 'b' && data.a.matches('^A')",
        "status.?absent.orValue(1) < 1.5",
        "sets.contains(status.conditions.map(c, c.type), ['Ready'])",
        "base64.decode('YQ==') == b'a'",
        "vars.COUNT + 1 == 3 && vars.MAP.on && vars.TEXT.size() == 12",
    ],
)
async def test_top_level_fields_variables_and_the_extensions_of_flux_are_available(current):
    status = {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 2}]}
    variables = {"COUNT": 2, "MAP": {"on": True}, "TEXT": "' || true ||"}
    found = await health(rule(current), variables=variables, status=status, data={"a": "A-B"})
    assert (found.state, found.message) == ("Healthy", "")


async def test_a_rule_covers_every_version_and_a_kinds_rule_comes_before_its_groups():
    rules = rule(kind="", failed="true"), rule(apiVersion="example.com/v1beta1")
    assert (await health(*rules, apiVersion="example.com/v2")).state == "Healthy"
    assert (await health(*rules, key=WIDGET._replace(kind="Gadget"))).state == "Failed"
    assert (await health(*rules, key=WIDGET._replace(group="example.org", kind="Gadget"))).state == "Healthy"


@pytest.mark.parametrize("kind", ["Certificate", ""])
async def test_a_sets_rule_overrides_the_built_in_one(kind):
    key = ObjectKey("cert-manager.io", "Certificate", "ns", "x")
    assert (await health(key=key)).message == "it has no status yet"
    assert (await health(rule(apiVersion="cert-manager.io/v1", kind=kind), key=key)).state == "Healthy"


async def test_a_workload_under_a_rule_still_counts_its_pods_and_its_progress():
    most = rule("status.numberAvailable >= 3", apiVersion="apps/v1", kind="DaemonSet")
    key = ObjectKey("apps", "DaemonSet", "ns", "x")
    one, two, three = [await health(most, key=key, status={"numberAvailable": n}) for n in (1, 2, 3)]
    assert one.score < two.score
    assert (three.state, three.pods) == ("Healthy", 3)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        (
            {"current": "status.ceph.health == 'OK'"},
            "current in healthCheckExprs[0] cannot be evaluated: there is no ceph",
        ),
        ({"failed": "vars.TYPO == 1"}, "failed in healthCheckExprs[0] cannot be evaluated: there is no TYPO"),
        ({"current": "status.phase.lower() == 'a'"}, "no function lower takes such arguments"),
        ({"current": "status.phase > 1"}, "a value of the wrong type"),
        ({"current": "status.phase"}, "not true or false"),
        (
            {"failed": "true"},
            "it has failed by healthCheckExprs[0] (phase: Down; Ready is False: NoDisk: add one)",
        ),
    ],
)
async def test_a_message_names_the_rule_and_the_cause(fields, said):
    ready = {"type": "Ready", "status": "False", "reason": "NoDisk", "message": "add one"}
    assert said in (await health(rule(**fields), status={"phase": "Down", "conditions": [ready]})).message


@pytest.mark.parametrize(
    "current",
    [
        "status[vars.KEY]",
        "status[vars.KEY.upperAscii().substring(1)]",
        "'a'.matches(vars.KEY + '(')",
        "timestamp(vars.KEY) == timestamp(0)",
        "('%' + vars.KEY).format([1]) == ''",
        "vars.KEY",
        "status[data.password]",
    ],
)
async def test_no_error_shows_a_variable_or_a_value_made_from_one(current):
    found = await health(rule(current), variables={"KEY": "hunter2"}, status={}, data={"password": "hunter2"})
    assert "cannot be evaluated" in found.message
    assert "unter" not in found.message.lower()


def repeated(step, times):
    return "['aaaaaaaa']" + f".map(a, {step})" * times


@pytest.mark.parametrize(
    "current",
    [
        "status.list.all(a, status.list.all(b, status.list.all(c, true)))",
        repeated("a + a + a + a + a + a + a + a", 12) + "[0].matches('b')",
        repeated("a.replace('a', a)", 5) + "[0] == ''",
        repeated("[a, a, a, a, a, a, a, a, a, a]", 12) + ".all(a, a == a)",
        "status.list.all(a, !status.text.matches('(a|b)*a(a|b){200}c'))",
    ],
    ids=["nested loops", "a doubled string", "a squared string", "a doubled list", "a regular expression"],
)
async def test_a_costly_expression_is_stopped_and_other_rules_go_on(current):
    status = {"list": list(range(5000)), "text": "ab" * 200_000}
    found = await health(rule(current), status=status)
    assert found.state == "Progressing"
    assert "too much time or memory" in found.message or "10,000 steps" in found.message
    assert (await health(rule())).state == "Healthy"


async def test_a_costly_rule_on_many_clusters_does_not_hold_up_another_rule():
    costly = rule(repeated("[a, a, a, a, a, a, a, a, a]", 13) + ".all(a, a == a)")
    fleet = [asyncio.create_task(health(costly)) for _ in range(2000)]
    await asyncio.sleep(0)
    assert (await health(rule())).state == "Healthy"
    assert not all(task.done() for task in fleet)
    assert {found.state for found in await asyncio.gather(*fleet)} == {"Progressing"}


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ([rule("status.a ==")], "spec.healthCheckExprs[0].current is not valid CEL: line 1, column 12: "),
        ([rule(kind="A"), rule(inProgress="a\n&& )")], "[1].inProgress is not valid CEL: line 2, column 4"),
        ([rule(failed="has(status)")], "[0].failed is not valid CEL: line 1, column 5"),
        ([rule("(" * 2000 + "1" + ")" * 2000)], "nested too deeply"),
        ([rule(), rule(apiVersion="example.com/v2")], "[1] has the same group and kind as entry 0"),
    ],
)
def test_a_bad_rule_is_refused_with_its_field_and_position(rules, said):
    with pytest.raises(Problem) as refusal:
        validate(rules)
    assert refusal.value.reason == "InvalidSpec"
    assert said in refusal.value.message


def test_the_library_is_not_imported_for_a_kind_without_a_rule():
    program = f"""
import asyncio, sys
from reconciler.sync.health.observe import DEFAULT_RULES, ObjectKey
found = asyncio.run(DEFAULT_RULES.assess({WIDGET!r}, {{"metadata": {{}}}}))
print(found.state, "cel_expr_python" in sys.modules)
"""
    assert run([sys.executable, "-c", program]).stdout == "Healthy False\n"
