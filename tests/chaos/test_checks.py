"""Each check of a chaos run fails on a record that was doctored to break it, and only on that."""

from dataclasses import replace

import pytest

from hack.fault_injection import mistake_checks
from hack.fault_injection.checks import Record, Write, violations
from hack.fault_injection.mistake_checks import Journal, Step
from hack.fault_injection.sources import EDIT
from tests.harness import configmap, deployment, job

WANTED = {
    "object-1": configmap("object-1", {"a": "1"}, annotations={EDIT: "1"}),
    "object-2": deployment("object-2", image="app:2"),
    "hook-plain": job("hook-plain"),
}
LIVE = {name: obj | {"status": {"succeeded": 1}} for name, obj in WANTED.items()}
WRITES = [
    Write(1, "create", "jobs", "hook-plain", 1),
    Write(2, "delete", "jobs", "hook-plain"),
    Write(3, "create", "jobs", "hook-plain", 2),
    Write(4, "update", "deployments", "object-2", 2),
    Write(20, "delete", "secrets", "object-3"),
]
CLEAN = Record(WANTED, {"object-3": 10}, LIVE, WRITES)


def test_a_clean_record_passes():
    assert violations(CLEAN) == []


@pytest.mark.parametrize(
    ("name", "live", "said"),
    [
        ("object-1", None, "object-1 is missing"),
        ("object-1", LIVE["object-1"] | {"data": {"a": "1", "old": "0"}}, "object-1 differs"),
        ("object-2", deployment("object-2", image="app:1"), "object-2 differs"),
        ("hook-plain", WANTED["hook-plain"], "hook-plain has not completed"),
        ("object-3", configmap("object-3"), "object-3 was not pruned"),
    ],
)
def test_a_cluster_that_is_not_as_its_manifests_say_fails(name, live, said):
    (found,) = violations(replace(CLEAN, live={k: v for k, v in (LIVE | {name: live}).items() if v}))
    assert found.startswith(said)


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (Write(30, "delete", "configmaps", "object-1"), "object-1 was deleted while it was wanted"),
        (Write(9, "delete", "secrets", "object-3"), "object-3 was deleted while it was wanted"),
        (Write(30, "create", "jobs", "hook-plain", 2), "hook-plain ran 2 times for edit 2"),
        (Write(30, "update", "deployments", "object-2", 1), "object-2 was taken back from edit 2 to 1"),
    ],
)
def test_a_wrong_write_fails_though_the_cluster_is_right_in_the_end(write, said):
    assert violations(replace(CLEAN, writes=[*WRITES, write])) == [said]


# A team's addon on three clusters, through an edit, a broken revision, a truncation and lost labels.

FLEET = ("canary", "east", "west")
FIRST = {"team": 0, "db-login": 0, "db": 1, "web": 1, "a": 1, "b": 1, "c": 1, "d": 1}
SECOND = {name: edit for name, edit in FIRST.items() if name != "d"} | {"web": 2}
CUT = {"team": 0, "db-login": 0, "db": 1}
STEPS = [
    Step("install", 0, FIRST, turns=dict.fromkeys(FLEET, 0)),
    Step("edit", 100, SECOND, turns={"canary": 100, "east": 105, "west": 105}, staged=True),
    Step("broken", 200, SECOND, {"web": 3}, {"canary": 200}, staged=True, rolled_back=220),
    Step("truncated", 300, CUT, turns={"canary": 300}, removal_approved=350),
    Step("labels", 400, {"team": 0}, SECOND, {"east": 400, "west": 400}, uninstalls=True),
]


def put(time, name, edit=0, verb="update", password=""):
    return Write(time, verb, "objects", name, edit, password=password)


def drop(time, name):
    return Write(time, "delete", "objects", name)


def run(time, name):
    return Write(time, "create", "jobs", name)


def installed(time, password):
    objects = [put(time + 1, name, edit, "create") for name, edit in FIRST.items() if name != "db-login"]
    return [run(time, "db-install"), *objects, put(time + 1, "db-login", 0, "create", password)]


def upgraded(time):
    return [run(time, "migrate"), put(time + 1, "web", 2), drop(time + 5, "d")]


AUDITED = {
    "canary": [*installed(1, "x"), *upgraded(101), put(201, "web", 3), put(210, "web", 2), drop(351, "a")],
    "east": [
        *installed(1, "y"),
        *upgraded(110),
        drop(401, "db-login"),
        run(410, "db-install"),
        put(411, "db-login", 0, "create", "new"),
    ],
    # Applying an object again as it is, and clearing a hook away, change nothing.
    "west": [
        *installed(1, "z"),
        *upgraded(120),
        put(250, "web", 2),
        put(251, "db-login", password="z"),
        Write(252, "delete", "jobs", "migrate"),
    ],
}


def judged(cluster="west", added=(), removed=(), steps=STEPS):
    doctored = sorted([*(w for w in AUDITED[cluster] if w not in removed), *added], key=lambda w: w.time)
    return mistake_checks.violations(Journal("canary", steps, AUDITED | {cluster: doctored}))


def test_a_clean_journal_passes():
    assert judged() == []


@pytest.mark.parametrize(
    ("cluster", "added", "removed", "said"),
    [
        ("west", [run(260, "migrate")], [], "broken: west was changed before its turn (create migrate)"),
        ("west", [drop(360, "a")], [], "truncated: west was changed before its turn (delete a)"),
        (
            "canary",
            [drop(112, "d")],
            [drop(106, "d")],
            "edit: east was changed before the canary had finished",
        ),
        (
            "west",
            upgraded(113),
            upgraded(120),
            "edit: east and west were changed at once, past maxConcurrent",
        ),
        ("west", [drop(130, "a")], [], "edit: a was deleted from west while it was wanted"),
        ("east", [drop(402, "team")], [], "labels: team was deleted from east while it was wanted"),
        ("west", [put(130, "a", 7)], [], "edit: west got a of edit 7, which was not due"),
        ("canary", [drop(310, "b")], [], "truncated: b was pruned from canary, past the limit"),
        ("west", [drop(402, "web")], [], "labels: uninstalled from east, west, past the limit"),
        ("west", [put(260, "db-login", password="q")], [], "broken: the generated password changed on west"),
        ("west", [run(126, "db-install")], [], "edit: the install hook ran again on west"),
        (
            "canary",
            [put(221, "web", 2)],
            [put(210, "web", 2)],
            "broken: status said RolledBack while canary had web of edit 3",
        ),
    ],
)
def test_a_journal_with_one_wrong_write_fails(cluster, added, removed, said):
    assert judged(cluster, added, removed) == [said]


def test_a_change_before_its_approval_fails():
    late = replace(STEPS[1], turns=STEPS[1].turns | {"east": 111})
    said = "edit: east was changed before its turn (create migrate)"
    assert judged(steps=[STEPS[0], late, *STEPS[2:]]) == [said]


@pytest.mark.parametrize(
    ("began", "options", "passes"),
    [
        (500, {}, False),
        (4100, {}, True),
        (500, {"forgets": True}, True),
        (500, {"removal_approved": 500}, True),
    ],
)
def test_uninstalls_add_up_over_an_hour_unless_approved(began, options, passes):
    again = Step("again", began, {"team": 0}, turns={"west": began}, uninstalls=True, **options)
    found = judged("west", [drop(began + 1, "web")], steps=[*STEPS, again])
    assert found == ([] if passes else ["again: uninstalled from east, west, past the limit"])
