"""A fleet in memory, steered by the controller's own pure functions. Only clusters and time are made up.

A revision is named by the test. One whose name starts with `bad` never becomes healthy. One with `cut` in
its name drops ten of the set's eleven objects, and one with `trim` drops one.
"""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace

from reconciler.api.sets import AddonSet
from reconciler.api.status import SourceStatus
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout import history, transitions
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.choice import revision_for
from reconciler.fleet.rollout.gate import Go, Prune, Standing, Uninstall, decide
from reconciler.fleet.sets import steering
from reconciler.fleet.status import set_status
from reconciler.sources.snapshot import Snapshot
from reconciler.sync.plan.options import Shrink

PASSES_TO_SETTLE = 2
SETTLING = 5


@dataclass
class Member:
    name: str
    ring: str
    occupied: bool = False
    """The set's objects exist there before the set does."""
    has: str = ""
    passes: int = 0
    reachable: bool = True
    paused: bool = False
    pods: bool = True
    entry: dict | None = None
    epoch: int = 0
    objects: int = 0
    labelled: bool = True
    leaving: bool = False

    @property
    def id(self):
        return f"fleet/{self.name}"

    @property
    def settled(self):
        return self.passes >= PASSES_TO_SETTLE

    @property
    def cluster(self):
        return Cluster("fleet", self.name, {"ring": self.ring}, self.paused, False, ("", "", "", ""))


def size_of(revision):
    return 1 if "cut" in revision else 10 if "trim" in revision else 11


def stage(ring, **fields):
    return {"name": ring, "clusterSelector": {"matchLabels": {"ring": ring}}, **fields}


class Simulation:
    def __init__(self, rollout, **rings):
        """`rings` gives each cluster's name and ring."""
        self.members = {name: Member(name, ring) for name, ring in rings.items()}
        self.history, self.now, self.started = history.History(), 1000.0, 0.0
        self.set = self.decision = self.refusal = self.removal = None
        self.selects = True
        """False while the selector is mistyped."""
        self.configure(rollout)

    def __getitem__(self, name):
        return self.members[name]

    @property
    def state(self):
        return self.history.rollout.state if self.history.rollout else ""

    @property
    def stages(self):
        return [stage.state for stage in self.decision.stages]

    @property
    def revisions(self):
        return [member.has for member in self.members.values()]

    def configure(self, rollout, strategy="UpgradeOnChange"):
        spec = {"clusterSelector": {"matchLabels": {"a": "b"}}, "strategy": strategy, "rollout": rollout}
        spec["onUnmatch"] = "Delete"
        metadata = {"name": "cni", "namespace": "fleet", "annotations": self.set and self.set.annotations}
        self.set = AddonSet.of({"kind": "AddonSet", "metadata": metadata, "spec": spec})

    def request(self, what, value):
        annotations = {**self.set.annotations, f"addonset.dev/rollout-{what}": value}
        self.set = replace(self.set, annotations={k: v for k, v in annotations.items() if v is not None})

    def edit(self, revision, *, missing=False):
        renderer = SimpleNamespace(revision=SimpleNamespace(id=revision))
        sources = [SourceStatus(kind="ConfigMap", name="cni", hash=None if missing else revision)]
        self.history = transitions.record_revision(self.history, self.set, Snapshot(renderer, None, sources))
        self.steer()

    def restart(self):
        """Only what is in the Secret survives."""
        self.history = history.from_secret(history.to_secret(self.history, self.set, ""))
        self.started = self.now

    def matches(self, member):
        return self.selects and member.labelled

    def steer(self):
        members = self.members.values()
        matched = [(m.cluster, m.entry) for m in members if self.matches(m)]
        unmatched = [(m.cluster, m.entry) for m in members if m.entry and not self.matches(m)]
        clock = steering.Clock(self.now, self.started + SETTLING, math.inf)
        step = steering.steer(self.history, self.set, steering.Fleet(matched, unmatched), None, clock)
        self.decision, self.removal, self.refusal = step.rollout, step.removal, "".join(step.refusals)
        self.history = transitions.trimmed(
            step.history, {m.entry.get("revision") for m in members if m.entry}
        )
        if self.history.void_approval:
            self.request("approve", None)
        self.status = set_status.summarise(self.set, self.history, matched, self.decision, {}, self.removal)

    def serve(self, member, *, reports=True):
        """One pass of the cluster's worker. Without `reports` it dies before it writes the binding."""
        if member.paused:
            return
        assignment, standing = Assignment(self.history), Standing(member.id, member.has, member.epoch)
        revision, create_only, _ = revision_for(assignment, standing)
        if not member.reachable:
            entry = {"phase": "Failed", "reason": "Unreachable"}
            revision = (member.entry or {}).get("revision")
        elif not self.matches(member):
            entry, revision = self._leave(member, assignment, standing), member.has
        elif not revision or (create_only and member.occupied):
            entry, revision = {"phase": "Waiting", "reason": "AwaitingTurn"}, member.has or None
            entry |= {"epoch": member.epoch} if member.epoch > self.history.epoch else {}
        else:
            member.epoch = member.epoch if member.has == revision else self.history.epoch
            member.leaving, member.objects = False, max(member.objects, size_of(revision))
            entry = self._apply(member, revision)
            entry |= self._prune(member, assignment, standing) if entry["phase"] == "Ready" else {}
        if reports:
            member.entry = entry and {**entry, "revision": revision, "observed": assignment.token}

    def _leave(self, member, assignment, standing):
        """Its first pass stands for pruneDelay."""
        entry = {
            "phase": "Progressing",
            "reason": "Deleting",
            "leaving": "Labels" if self.selects else "Selector",
        }
        entry["removable"], member.leaving = member.leaving, True
        if member.has and not (entry["removable"] and decide(Uninstall(), assignment, standing) == Go.NOW):
            return entry
        member.has, member.objects, member.epoch, member.occupied = (
            "",
            0,
            0,
            member.occupied and not member.has,
        )
        return None

    def _prune(self, member, assignment, standing):
        if not (dropped := member.objects - size_of(member.has)):
            return {}
        verdict = decide(
            Prune(member.has, Shrink(["x"] * dropped, 0, member.objects, False)), assignment, standing
        )
        if verdict == Go.NOW:
            member.objects -= dropped
        elif verdict.reason == "RemovalHeld":
            return {"phase": "Waiting", "reason": "RemovalHeld", "message": verdict.message, "pruning": True}
        return {"pruning": True}

    def _apply(self, member, revision):
        member.passes = member.passes + 1 if member.has == revision else 0
        member.has = revision
        if not member.settled:
            return {"phase": "Progressing", "reason": "Progressing", "applied": True}
        if revision.startswith("bad") and member.pods:
            return {"phase": "Failed", "reason": "Unhealthy", "message": "It is broken.", "applied": True}
        return {"phase": "Ready", "reason": "Applied", "noPods": not member.pods, "applied": True}

    def run(self, rounds=20, seconds=0):
        for _ in range(rounds):
            for member in list(self.members.values()):
                self.serve(member)
            self.now += seconds
            self.steer()

    def roll(self, revision):
        self.edit(revision)
        self.run()
        return self
