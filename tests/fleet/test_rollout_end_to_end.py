"""A broken edit and a good one on six API servers: undisturbed, and with the controller killed throughout."""

import pytest

from reconciler.fleet.rollout.history import from_secret
from tests.harness import configmap, consistently, eventually, secret
from tests.harness.proxy import Proxy
from tests.harness.rollouts import CANARY, addon, failing, good, install, stages, tags

CLAIM = {
    "apiVersion": "v1",
    "kind": "PersistentVolumeClaim",
    "metadata": {"name": "cache"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}


class Killer:
    """Kills the controller whenever its history is stored, before it can hear so and act on it."""

    def __init__(self, fleet, proxy):
        self.fleet, self.proxy, self.killed_at = fleet, proxy, []
        self._arm()

    def _arm(self):
        self.held = self.proxy.hold(lambda r: r.write and "/addonset-history-" in r.path, after=True)
        self.fleet.controller.start(kubeconfig=self.proxy.kubeconfig)

    def __call__(self):
        if self.held.requests:
            self.fleet.controller.kill()
            self.held.discard()
            progress = from_secret(self.held.requests[0].json).rollout
            self.killed_at.append((progress.state, len(progress.passed), len(progress.admitted)))
            self._arm()


def until(check, meanwhile):
    eventually(lambda: meanwhile() or check(), timeout=300)


def upgrade_span(cluster, mark):
    """By the audit log: from the controller's write of the Deployment until its new pod was made ready."""
    (began, *_) = (w.time for w in cluster.audit.writes_since(mark) if w.resource == "deployments")
    writes = cluster.audit.writes_since(mark, agent="")
    (pod,) = (p["metadata"]["name"] for p in cluster.list("Pod"))
    return began, min(
        w.time for w in writes if (w.resource, w.subresource, w.name) == ("pods", "status", pod)
    )


def break_then_mend(fleet, clusters, meanwhile):
    canary, *others = clusters
    first, marks = fleet.status("web")["revision"], [cluster.audit.mark() for cluster in clusters]
    fleet.configmap("web", *failing("2"), secret("new"), configmap("new"), CLAIM)
    until(
        lambda: f"{first} is on 6 clusters" in fleet.condition("web")["message"].partition("back")[2],
        meanwhile,
    )
    until(lambda: not (canary.get("Secret", "new") or canary.get("ConfigMap", "new")), meanwhile)

    assert fleet.condition("web")["reason"] == "RolledBack"
    assert canary.get("ConfigMap", "settings")["data"] == {"tag": "1"}
    assert canary.get("Deployment", "web")["spec"]["progressDeadlineSeconds"] == 600
    assert "deletionTimestamp" not in canary.get("PersistentVolumeClaim", "cache")["metadata"]
    consistently(lambda: meanwhile() or tags(*clusters) == ["1"] * 6)
    # Once there and once back: the bad revision is not tried again.
    assert len([w for w in canary.audit.writes_since(marks[0]) if w.resource == "deployments"]) == 2
    assert [c.audit.writes_since(mark) for c, mark in zip(others, marks[1:], strict=True)] == [[]] * 5

    marks = [cluster.audit.mark() for cluster in clusters]
    fleet.configmap("web", *addon("3"))
    until(lambda: fleet.status("web")["lastGoodRevision"] != first, meanwhile)
    good(fleet)
    assert tags(*clusters) == ["3"] * 6
    (_, canary_ready), *spans = (
        eventually(lambda c=c, mark=mark: len(c.list("Pod")) == 1 and upgrade_span(c, mark))
        for c, mark in zip(clusters, marks, strict=True)
    )
    assert canary_ready < min(began for began, _ in spans)
    assert max(sum(began <= moment < ready for began, ready in spans) for moment, _ in spans) <= 2


@pytest.fixture
def six(fleet):
    clusters = fleet.clusters(6)
    fleet.label(clusters[0], CANARY)
    return clusters


def test_a_broken_image_reaches_only_the_canary_and_a_good_edit_reaches_all_two_at_a_time(fleet, six):
    install(fleet, rollout=stages(rest={"maxConcurrent": "40%"}, onFailure="Rollback"), prune=True)
    break_then_mend(fleet, six, lambda: None)


@pytest.mark.timeout(800)
def test_the_same_holds_without_prune_and_with_the_controller_killed_at_each_transition(fleet, six):
    install(fleet, rollout=stages(canary={"soak": "1s"}, rest={"maxConcurrent": 2}, onFailure="Rollback"))
    with Proxy(fleet.management) as proxy:
        killer = Killer(fleet, proxy)
        break_then_mend(fleet, six, killer)
        fleet.controller.stop()
    assert killer.killed_at[:2] == [("Progressing", 0, 1), ("RolledBack", 0, 1)]
    assert killer.killed_at.count(("Progressing", 0, 1)) >= 3  # each admission of the canary, and its soak
    assert {("Progressing", 1, 3), ("Progressing", 1, 6), ("Complete", 2, 0)} <= set(killer.killed_at)
