"""The rule for each kind, and what counts as progress."""

import itertools
from types import SimpleNamespace

import pytest

from reconciler.manifests.model import ObjectKey
from reconciler.sync.health.rules import assess, pod_problem
from reconciler.sync.state import between_passes

GROUPS = {
    **dict.fromkeys(("Deployment", "DaemonSet", "StatefulSet"), "apps"),
    "Job": "batch",
    "CustomResourceDefinition": "apiextensions.k8s.io",
    "APIService": "apiregistration.k8s.io",
    "Widget": "example.com",
}


def health(kind, spec, status, **metadata):
    obj = {
        "metadata": {"generation": 2, **metadata},
        "spec": spec,
        "status": {"observedGeneration": 2, **status},
    }
    return assess(ObjectKey(GROUPS.get(kind, ""), kind, "ns", "x"), obj)


def pods(total, updated, available):
    return {"replicas": total, "updatedReplicas": updated, "availableReplicas": available}


def nodes(total, updated, available):
    return {"desiredNumberScheduled": total, "updatedNumberScheduled": updated, "numberAvailable": available}


def says(type_, status="True", **rest):
    return {"conditions": [{"type": type_, "status": status, **rest}]}


THREE = {"replicas": 3}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
CASES = [
    ("Deployment", THREE, pods(3, 3, 3), "Healthy", ""),
    ("Deployment", {"replicas": 0}, {}, "Healthy", ""),
    ("Deployment", THREE, pods(3, 3, 3) | {"observedGeneration": 1}, "Progressing", "not seen the change"),
    ("Deployment", THREE, pods(4, 1, 3), "Progressing", "1 of 3 pods are updated"),
    ("Deployment", THREE, pods(4, 3, 3), "Progressing", "1 old pod"),
    ("Deployment", THREE, pods(3, 3, 2), "Progressing", "2 of 3 pods are ready"),
    ("Deployment", THREE, says("ReplicaFailure", message="exceeded quota"), "Progressing", "exceeded quota"),
    (
        "Deployment",
        THREE,
        says("Progressing", "False", reason="ProgressDeadlineExceeded"),
        "Failed",
        "Deadline",
    ),
    ("DaemonSet", {}, nodes(0, 0, 0), "Healthy", ""),
    ("DaemonSet", {}, nodes(200, 20, 199), "Progressing", "20 of 200 pods are updated"),
    ("DaemonSet", {}, nodes(2, 2, 1), "Progressing", "1 of 2 pods are ready"),
    ("DaemonSet", ON_DELETE, nodes(2, 0, 2), "Healthy", ""),
    ("StatefulSet", THREE, pods(3, 3, 3), "Healthy", ""),
    ("StatefulSet", THREE, pods(3, 1, 3), "Progressing", "1 of 3 pods are updated"),
    (
        "StatefulSet",
        THREE | {"updateStrategy": {"rollingUpdate": {"partition": 2}}},
        pods(3, 1, 3),
        "Healthy",
        "",
    ),
    ("StatefulSet", THREE | ON_DELETE, pods(3, 0, 3), "Healthy", ""),
    ("StatefulSet", THREE, pods(3, 3, 0), "Progressing", "0 of 3 pods are ready"),
    ("Job", {}, {"active": 1}, "Progressing", "not completed"),
    ("Job", {}, says("Complete"), "Healthy", ""),
    ("Job", {"suspend": True}, {}, "Healthy", ""),
    ("Job", {}, says("Failed", reason="BackoffLimitExceeded"), "Failed", "BackoffLimitExceeded"),
    ("Pod", {}, {"phase": "Running"} | says("Ready"), "Healthy", ""),
    ("Pod", {}, {"phase": "Running"} | says("Ready", "False"), "Progressing", "not ready"),
    ("Pod", {}, {"phase": "Succeeded"}, "Healthy", ""),
    ("Pod", {}, {"phase": "Failed"}, "Failed", "failed"),
    ("PersistentVolumeClaim", {}, {"phase": "Bound"}, "Healthy", ""),
    ("PersistentVolumeClaim", {}, {"phase": "Pending"}, "Progressing", "not bound"),
    ("PersistentVolumeClaim", {}, {"phase": "Lost"}, "Failed", "lost"),
    ("CustomResourceDefinition", {}, says("Established"), "Healthy", ""),
    ("CustomResourceDefinition", {}, {}, "Progressing", "not Established"),
    (
        "CustomResourceDefinition",
        {},
        says("NamesAccepted", "False", reason="KindConflict"),
        "Failed",
        "Conflict",
    ),
    ("APIService", {}, says("Available"), "Healthy", ""),
    (
        "APIService",
        {},
        says("Available", "False", reason="MissingEndpoints"),
        "Progressing",
        "MissingEndpoints",
    ),
    ("Widget", {}, {}, "Healthy", ""),
    ("Widget", {}, {"conditions": "of its own shape"}, "Healthy", ""),
    ("Widget", {}, says("Ready"), "Healthy", ""),
    ("Widget", {}, says("Ready", observedGeneration=1), "Progressing", "not seen the change"),
    ("Widget", {}, says("Ready", "False", message="no quorum"), "Progressing", "no quorum"),
    ("Widget", {}, says("Reconciling"), "Progressing", "Reconciling"),
    ("Widget", {}, says("Stalled", message="bad licence"), "Failed", "bad licence"),
]


@pytest.mark.parametrize(("kind", "spec", "status", "state", "words"), CASES)
def test_each_kind_is_judged_by_its_own_rule(kind, spec, status, state, words):
    found = health(kind, spec, status)
    assert found.state == state
    assert words in found.message


def test_an_object_that_is_being_deleted_is_not_healthy():
    assert health("Deployment", THREE, pods(3, 3, 3), deletionTimestamp="now").state == "Progressing"


def test_a_pod_is_blamed_for_a_real_trouble_and_not_for_starting():
    def waiting(reason):
        return {"status": {"initContainerStatuses": [{"state": {"waiting": {"reason": reason}}}]}}

    assert pod_problem(waiting("CrashLoopBackOff")) == "CrashLoopBackOff"
    assert pod_problem(waiting("ContainerCreating")) == ""


@pytest.fixture
def moves(monkeypatch):
    """Tells whether noting some scores counts as progress."""
    monkeypatch.setattr(between_passes, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    clock = between_passes.ProgressDeadline()

    def moves(**scores):
        before = clock.moved
        clock.note(scores)
        return clock.moved > before

    return moves


def test_each_node_of_a_roll_over_200_is_progress_even_if_the_daemonset_was_healthy_before(moves):
    moves(operator=1, agent=None)
    moves(operator=None, agent=health("DaemonSet", {}, nodes(200, 0, 200)).score)
    for done in range(1, 200):
        assert moves(operator=None, agent=health("DaemonSet", {}, nodes(200, done, 200)).score)


def test_flapping_and_one_more_thing_breaking_are_no_progress(moves):
    moves(web=3, agent=None)
    assert not any([moves(web=2, agent=None), moves(web=3, agent=None), moves(web=3, agent=7)])
    assert not moves(web=3, agent=None)


def test_a_deployment_past_its_deadline_still_says_why_it_cannot_create_pods():
    conditions = [
        {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"},
        {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "exceeded quota"},
    ]
    found = health("Deployment", {}, {"conditions": conditions})
    assert found[:2] == ("Failed", "its progressDeadlineSeconds has passed (FailedCreate: exceeded quota)")
