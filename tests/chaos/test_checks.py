"""Each check of a chaos run fails on a record that was doctored to break it, and only on that."""

from dataclasses import replace

import pytest

from hack.fault_injection.checks import Record, Write, violations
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
