"""A team: one set with stages and a removal limit, and the operator who edits it, approves and waits.

Teams share the clusters and the controller, but no set, label or object, so several can err at once.
"""

import json
import random
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from hack.fault_injection.addon import CLUSTER_LIMIT, DATABASE, OBJECT_LIMIT, WORKLOAD, Addon
from hack.fault_injection.mistake_checks import State, Step
from hack.fault_injection.rig import CANARY, Rig, patiently
from hack.fault_injection.sources import EDIT
from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.sets import ADDON_SET
from reconciler.sources.local import content_hash
from tests.harness import manifests
from tests.harness.cluster import Cluster
from tests.harness.programs import run

T = TypeVar("T")

PRUNE_DELAY = 2
_PATIENCE = 180.0
_POLL = 0.8


class Stuck(Exception):
    """The controller never did what the operator was waiting for."""


def ready(status: Json) -> Json:
    return next((c for c in status.get("conditions", ()) if c["type"] == "Ready"), {})


class Team:
    def __init__(self, rig: Rig, name: str, rng: random.Random, *, lookup: bool) -> None:
        self.rig, self.name, self.rng = rig, name, rng
        self.home = rig.management
        """The management cluster that the operator is working on."""
        self.set_name = name
        self.addon = Addon.first(name, lookup=lookup)
        self.steps: list[Step] = []
        self.everywhere = [cluster.name for cluster in rig.clusters]
        self.canary = self.everywhere[0]
        self._number = 1

    def number(self) -> int:
        self._number += 1
        return self._number

    def begin(self, what: str, goal: State, clusters: Iterable[str] = (), **more: Any) -> Step:
        """Write down a step. `clusters` may be changed from now on."""
        now = time.time()
        self.steps.append(
            Step(f"step {len(self.steps)}, {what}", now, goal, turns=dict.fromkeys(clusters, now), **more)
        )
        return self.steps[-1]

    def begin_staged(self, what: str, **more: Any) -> Step:
        return self.begin(what, self.addon.state, [self.canary], staged=True, **more)

    # What the operator does.

    def install(self) -> None:
        self.begin("install", self.addon.state, self.everywhere)
        self.label(self.everywhere, "yes")
        self.write_source()
        self.create_set()
        self.settle()

    def label(self, clusters: Iterable[str], value: str | None) -> None:
        for cluster in clusters:
            self.patch("Secret", f"{cluster}-kubeconfig", {"metadata": {"labels": {self.name: value}}})

    def patch(self, kind: str, name: str, patch: Json) -> None:
        patiently(lambda: self.home.patch(kind, name, patch))

    def delete(self, kind: str, name: str) -> None:
        patiently(lambda: self.home.delete(kind, name, missing_ok=True))

    def annotate(self, key: str, value: str) -> None:
        self.patch(ADDON_SET, self.set_name, {"metadata": {"annotations": {key: value}}})

    def select(self, value: str) -> None:
        self.patch(ADDON_SET, self.set_name, {"spec": {"clusterSelector": self._selector(value)}})

    def _selector(self, value: str) -> Json:
        return {"matchLabels": {self.name: value}}

    def _resources(self) -> list[Json]:
        chart = {"url": self.rig.charts.origin, "name": DATABASE, "version": "1.0.0", "insecure": True}
        return [
            {"kind": "ConfigMap", "name": self.name},
            {"kind": "HelmChart", "name": DATABASE, "chart": chart | {"values": self.addon.values()}},
        ]

    def write_source(self) -> None:
        source = manifests.configmap(self.name, {"all.yaml": manifests.to_yaml(*self.addon.manifests())})
        patiently(lambda: self.home.apply(source))

    def create_set(self) -> None:
        stages = [
            {"name": "canary", "clusterSelector": {"matchLabels": CANARY}},
            {"name": "rest", "maxConcurrent": 1, "approval": True},
        ]
        spec = {
            "clusterSelector": self._selector("yes"),
            "strategy": "UpgradeOnChange",
            "resources": self._resources(),
            "targetNamespace": self.name,
            "prune": True,
            "pruneDelay": f"{PRUNE_DELAY}s",
            "onUnmatch": "Delete",
            "deletionPolicy": "Delete",
            "removalLimit": {"clusters": CLUSTER_LIMIT, "objects": OBJECT_LIMIT},
            "rollout": {"stages": stages, "onFailure": "Rollback"},
        }
        head = {"apiVersion": names.API_VERSION, "kind": ADDON_SET, "metadata": {"name": self.set_name}}
        patiently(lambda: self.home.apply({**head, "spec": spec}))

    def publish(self, what: str, addon: Addon, **more: Any) -> Step:
        """Begin a staged step towards `addon`, and make the one edit that it needs."""
        before, self.addon = self.addon, addon
        step = self.begin_staged(what, **more)
        if addon.values() != before.values():
            self.patch(ADDON_SET, self.set_name, {"spec": {"resources": self._resources()}})
        else:
            self.write_source()
        return step

    def some_part(self) -> str:
        return self.rng.choice((WORKLOAD, DATABASE) if self.addon.lookup else (WORKLOAD,))

    def edit(self, part: str = "") -> Step:
        return self.publish("an edit", self.addon.edited(self.number(), self.rng, part or self.some_part()))

    def give_turns(self) -> None:
        for cluster in self.everywhere:
            self.steps[-1].turns.setdefault(cluster, time.time())

    def approve(self, status: Json) -> None:
        """The last word makes the value a new one, since a restore voids the old."""
        self.annotate(names.ROLLOUT_APPROVE, f"{status['rollout']['revision']}/rest,{self.number()}")

    def command(self, *words: str) -> None:
        flags = ["--kubeconfig", str(self.home.kubeconfig)]
        with self.rig.locks[self.home]:
            done = run([sys.executable, "-m", "reconciler", *words, *flags], check=False)
        if done.returncode:
            raise Stuck(f"{self.steps[-1].what}: addonset {' '.join(words)} failed: {done.stderr.strip()}")

    def approve_removal(self, status: Json) -> None:
        step = self.steps[-1]
        step.removal_approved = min(step.removal_approved, time.time())
        self.annotate(names.REMOVAL_APPROVE, f"{status['removal']['id']}@{self.number()}")

    def linger(self) -> None:
        """Look away for long enough that a deletion which is wrongly due would happen."""
        time.sleep(PRUNE_DELAY + self.rng.uniform(0.5, 1.5))

    # What the operator sees.

    def get(self, kind: str, name: str) -> Json:
        return patiently(lambda: self.home.get(kind, name)) or {}

    def status(self) -> Json:
        """Empty until it is of the set and the source as they are now."""
        obj = self.get(ADDON_SET, self.set_name)
        status: Json = obj.get("status", {})
        if not obj or status.get("observedGeneration") != obj["metadata"]["generation"]:
            return {}
        hashes = [resource.get("hash") for resource in status.get("resources", ())]
        return status if content_hash(self.get("ConfigMap", self.name)) in hashes else {}

    def entry(self, cluster: str) -> Json:
        entries = dig(self.get("AddonBinding", cluster), "status", "sets") or ()
        return next((entry for entry in entries if entry["name"] == self.set_name), {})

    def live(self, cluster: Cluster) -> State:
        found = [cluster.get("Namespace", self.name)]
        found += [o for kind in ("ConfigMap", "Secret", "Deployment") for o in cluster.list(kind, self.name)]
        return {
            obj["metadata"]["name"]: int(dig(obj, "metadata", "annotations", EDIT) or 0)
            for obj in found
            if obj and obj["metadata"]["name"] != "kube-root-ca.crt"
        }

    def holds(self, state: State, clusters: Iterable[str]) -> bool:
        chosen = [cluster for cluster in self.rig.clusters if cluster.name in clusters]
        return patiently(lambda: all(self.live(cluster) == state for cluster in chosen))

    def at_rest(self, state: State) -> bool:
        """After a rollback, a cluster is Ready while its hooks still run. Its message then names them."""
        entries = map(self.entry, self.everywhere)
        quiet = all(entry.get("phase") == "Ready" and not entry.get("message") for entry in entries)
        return quiet and self.holds(state, self.everywhere)

    def wait(self, what: str, check: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _PATIENCE
        while not (found := check()):
            if time.monotonic() > deadline:
                raise Stuck(f"{self.steps[-1].what}: waited in vain for {what}. {self._describe()}")
            time.sleep(_POLL)
        return found

    def wait_for_status(self, what: str, check: Callable[[Json], object]) -> Json:
        return self.wait(what, lambda: status if (status := self.status()) and check(status) else None)

    def wait_for_reason(self, reason: str) -> Json:
        return self.wait_for_status(reason, lambda status: ready(status).get("reason") == reason)

    def settle(self) -> None:
        """See the step through: approve when asked, or earlier, until every cluster has the addon."""
        eager = self.rng.random() < 0.4

        def done(status: Json) -> bool:
            nonlocal eager
            rollout = status.get("rollout", {})
            if awaits_approval(status) or (eager and rollout.get("state") == "Progressing"):
                eager = False
                self.give_turns()
                self.approve(status)
            return (
                ready(status).get("status") == "True"
                and rollout.get("state", "Complete") == "Complete"
                and dig(status, "clusters", "ready") == len(self.everywhere)
                and self.at_rest(self.addon.state)
            )

        self.wait_for_status("every cluster to be Ready", done)

    def _describe(self) -> str:
        status = self.get(ADDON_SET, self.set_name).get("status", {})
        seen = {"ready": ready(status), **{key: status.get(key) for key in ("rollout", "removal")}}
        for cluster in self.rig.clusters:
            entry = {key: value for key, value in self.entry(cluster.name).items() if key != "resources"}
            seen[cluster.name] = entry | {"live": self.live(cluster)}
        return f"It wanted {json.dumps(self.steps[-1].goal)}, and saw {json.dumps(seen)}"


def awaits_approval(status: Json) -> bool:
    return any(stage["state"] == "AwaitingApproval" for stage in dig(status, "rollout", "stages") or ())
