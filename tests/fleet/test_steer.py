"""The rules of a rollout, one by one, on a fleet in memory."""

from dataclasses import replace

import pytest

from reconciler.api.selectors import Selector
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.choice import Reported, choose_revision, refresh_for
from reconciler.fleet.rollout.gate import Standing
from reconciler.fleet.rollout.history import StoredProblem
from reconciler.sync.ledger.model import Ledger
from tests.harness.simulation import Member, Simulation, stage


def fleet(canary=None, rest=None, **policy):
    """A canary and three others, all Ready on good-1."""
    stages = [stage("canary", **(canary or {})), {"name": "rest", **(rest or {})}]
    return Simulation({"stages": stages, **policy}, a="canary", b="", c="", d="").roll("good-1")


def test_a_cluster_belongs_to_the_first_stage_that_matches_and_the_others_form_a_last_one():
    stages = [stage("canary"), {**stage("canary"), "name": "rest"}]
    sim = Simulation({"stages": stages}, a="canary", b="", c="").roll("good-1")
    assert [(s.name, s.clusters) for s in sim.decision.stages] == [("canary", 1), ("rest", 0), ("rest-2", 2)]


@pytest.mark.parametrize(("limit", "first"), [(2, "bc"), ("67%", "bc"), ("1%", "b"), (None, "bcd")])
def test_turns_go_by_name_and_a_percentage_rounds_down_to_at_least_one(limit, first):
    sim = fleet(rest={"maxConcurrent": limit})
    sim.edit("good-2")
    sim.run(3)
    assert sim.history.rollout.admitted == [f"fleet/{name}" for name in "a" + first]


def test_a_soak_starts_over_when_the_stage_falters_and_never_ends_on_reports_from_before_a_restart():
    sim = fleet(canary={"soak": "60s"}).roll("good-2")
    sim.run(1, seconds=50)
    sim["a"].passes = 0
    sim.run(5)
    sim.run(1, seconds=59)
    assert (sim.stages, sim.decision.again) == (["Soaking", "Pending"], 1)
    sim.restart()
    sim.run(1, seconds=2)
    assert sim.stages == ["Soaking", "Pending"]
    sim.run(1, seconds=3)
    assert sim.stages == ["Passed", "Progressing"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"paused": True}, "could be upgraded"),
        ({"reachable": False}, "could be upgraded"),
        ({"pods": False}, "runs a pod"),
        ({"ring": ""}, "No cluster belongs"),
    ],
)
def test_a_stage_that_proves_nothing_does_not_pass(change, said):
    sim = fleet()
    vars(sim["a"]).update(change)
    sim.roll("good-2")
    assert (sim.stages, sim.revisions[1:]) == (["Blocked", "Pending"], ["good-1"] * 3)
    assert said in sim.decision.message


def test_an_empty_stage_passes_though_the_canary_that_proved_the_revision_has_left():
    stages = [stage("canary"), stage("early", approval=True), stage("nobody")]
    sim = Simulation({"stages": stages}, a="canary", b="early", c="").roll("good-1").roll("good-2")
    del sim.members["a"], sim.members["b"]
    sim.run()
    assert (sim.state, sim.revisions) == ("Complete", ["good-2"])


def test_a_cluster_that_was_paused_with_the_revision_still_fails_by_turning_unreachable():
    sim = fleet()
    sim.edit("good-2")
    sim.run(1)
    sim["a"].paused = True
    sim.run()
    sim["a"].paused, sim["a"].reachable = False, False
    sim.run()
    assert sim.state == "Halted"


def test_failures_up_to_the_limit_free_their_slots_and_a_retrying_one_is_waited_out():
    sim = fleet(rest={"maxConcurrent": 1}, maxFailures="25%")
    sim.edit("good-2")
    sim.run(4)
    sim["b"].entry |= {"phase": "Failed", "reason": "ApplyFailed", "retrying": True}
    sim.steer()
    assert sim.history.rollout.admitted == ["fleet/a", "fleet/b"]
    sim["b"].reachable = False
    sim.run(2)
    assert (sim.state, sim["c"].has) == ("Progressing", "good-2")
    sim["c"].reachable = False
    sim.run()
    assert (sim.state, sim["d"].has) == ("Halted", "good-1")
    assert "fleet/b and 1 more" in sim.decision.message


def test_resume_tries_a_halted_revision_again_and_forgives_nothing():
    sim = fleet().roll("bad-2")
    sim.request("resume", "now")
    sim.steer()
    assert sim.state == "Progressing"
    sim.run()
    assert (sim.state, sim.revisions) == ("Halted", ["bad-2", "good-1", "good-1", "good-1"])


def test_an_edit_does_not_leave_waiting_clusters_on_a_revision_that_was_taken_back():
    sim = fleet(rest={"approval": True}, onFailure="Rollback")
    sim.request("approve", "good-2")
    sim.edit("good-2")
    sim.run(4)
    sim["a"].reachable = False
    sim.run(1)
    assert (sim.state, sim["b"].has) == ("RolledBack", "good-2")
    sim["a"].reachable = True
    sim.roll("good-3")
    assert (sim.revisions, sim.history.undone) == (["good-3", "good-1", "good-1", "good-1"], ["good-2"])
    sim.request("approve", "good-3/rest")
    sim.run()
    assert (sim.history.good, sim.history.undone) == ("good-3", [])


def test_a_revision_that_was_undone_is_never_rolled_back_to():
    sim = fleet(onFailure="Rollback").roll("good-2")
    sim.request("undo", "previous")
    sim.steer()
    sim.roll("bad-3")
    assert (sim.state, set(sim.revisions)) == ("RolledBack", {"good-1"})


def test_an_undo_that_comes_just_after_a_rollback_does_not_take_the_fleet_further_back():
    sim = fleet(onFailure="Rollback").roll("good-2").roll("bad-3")
    assert [stage.upgrading for stage in sim.decision.stages] == [0, 0]
    sim.request("undo", "previous")
    sim.steer()
    assert "--to" in sim.refusal
    sim.run()
    assert set(sim.revisions) == {"good-2"}
    sim.request("undo", "1")
    sim.run()
    assert set(sim.revisions) == {"good-1"}


def test_a_revision_that_lacks_a_source_is_never_rolled_back_to():
    sim = fleet()
    sim.edit("good-2", missing=True)
    sim.run()
    assert (sim.state, sim.history.good) == ("Complete", "good-1")


def test_nothing_pretends_to_go_back_to_a_revision_of_apply_once():
    sim = Simulation(None, a="canary", b="")
    sim.configure(None, "ApplyOnce")
    sim.roll("good-1")
    sim.configure({"stages": [stage("canary")], "onFailure": "Rollback"})
    sim.roll("bad-2")
    sim.request("undo", "previous")
    sim.steer()
    assert (sim.state, sim.revisions) == ("Halted", ["bad-2", "good-1"])
    assert "ApplyOnce" in sim.refusal


def test_pausing_a_set_without_stages_holds_an_edit_back_and_never_halts_it():
    sim = Simulation(None, a="", b="").roll("good-1").roll("bad-2")
    sim.request("pause", "true")
    sim.run()
    assert sim.state == "Progressing"
    assert set(sim.roll("good-3").revisions) == {"bad-2"}
    sim.request("pause", None)
    sim.run()
    assert set(sim.revisions) == {"good-3"}


def test_a_joiner_gets_nothing_while_a_first_revision_is_halted():
    sim = Simulation({"stages": [stage("canary")]}, a="canary")
    sim["a"].occupied = True
    sim.roll("bad-1")
    sim.members["b"] = Member("b", "")
    sim.run()
    assert (sim.state, sim.revisions) == ("Halted", ["bad-1", ""])


def test_status_does_not_say_that_a_rollback_has_arrived_before_it_has():
    sim = fleet(onFailure="Rollback")
    sim.edit("bad-2")
    sim.run(3)
    assert "Not yet on 1 of 4 clusters" in sim.status["conditions"][1]["message"]
    sim.run()
    assert "good-1 is on 4 clusters" in sim.status["conditions"][1]["message"]


def test_an_undo_after_an_edit_back_to_the_good_revision_does_not_send_the_bad_one_everywhere():
    sim = fleet()
    sim.edit("bad-2")
    sim.run(1)
    sim.edit("good-1")
    sim.request("undo", "previous")
    sim.steer()
    assert "already gone back" in sim.refusal
    sim.run()
    assert set(sim.revisions) == {"good-1"}


def may_refresh(sim):
    """The clusters that would render their charts anew now."""
    ledger, rollout = Ledger(sim.set.ref, revision="any"), Assignment(sim.history)
    taken = {
        name: refresh_for(rollout, Standing(m.id, m.has), ledger, hard_charts=False)
        for name, m in sim.members.items()
    }
    return [name for name, (refresh, _) in taken.items() if refresh.hard]


def hard_refresh(sim):
    sim.set = replace(sim.set, annotations={**sim.set.annotations, "addonset.dev/hard-refresh": "now"})
    sim.edit(sim.history.latest)


def test_a_hard_refresh_of_a_halted_rollout_reaches_only_what_failed_and_nothing_in_a_pause():
    sim = fleet()
    sim.edit("good-2")
    sim.run(4)
    sim["b"].reachable = False
    sim.run()
    assert (sim.state, set(sim.revisions)) == ("Halted", {"good-2"})
    hard_refresh(sim)
    assert may_refresh(sim) == ["b"]
    sim.request("pause", "true")
    sim.steer()
    assert may_refresh(sim) == []


def test_an_undo_calls_off_a_hard_refresh_that_waits_for_its_stages():
    sim = fleet().roll("good-2")
    hard_refresh(sim)
    sim.request("undo", "previous")
    sim.steer()
    assert sim.history.rolling_back and may_refresh(sim) == []


def test_a_wider_selector_adopts_only_with_the_stages_approval():
    sim = fleet(rest={"approval": True})
    sim.members["new"] = Member("new", "rest", occupied=True)
    wider = sim.set.spec.model_copy(update={"cluster_selector": Selector(match_labels={"c": "d"})})
    sim.set = replace(sim.set, spec=wider)
    sim.run()
    assert (sim.stages, sim["new"].has) == (["Passed", "AwaitingApproval"], "")
    sim.request("approve", "good-1")
    sim.run()
    assert (sim.state, sim["new"].has) == ("Complete", "good-1")


def test_no_stage_passes_while_the_spec_is_invalid_and_an_undo_still_lands():
    sim = fleet()
    sim.edit("good-2")
    sim.run(2)
    sim.history = sim.history.replace(
        problem=StoredProblem(reason="InvalidSpec", message="A rule is broken.")
    )
    sim.run()
    assert sim.revisions.count("good-2") == 1
    assert not choose_revision(
        Assignment(sim.history), Standing("fleet/a", "good-2"), Reported(), None
    ).revision
    sim.request("undo", "previous")
    sim.steer()
    assert (
        choose_revision(Assignment(sim.history), Standing("fleet/a", "good-2"), Reported(), None).revision
        == "good-1"
    )


def test_no_uninstall_begins_while_the_binding_of_a_cluster_that_is_due_is_missing():
    sim = fleet()
    sim.selects = False
    sim.run(3)
    sim.set = replace(sim.set, annotations={"addonset.dev/removal-approve": sim.removal.id})
    sim.request("pause", "true")
    sim.steer()
    sim.request("pause", None)
    sim["a"].entry = None
    sim.steer()
    assert sim.history.removals.granted == []
    sim.serve(sim["a"])
    sim.steer()
    assert sim.history.removals.granted == ["fleet/a"]
