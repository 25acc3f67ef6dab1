"""A fleet in memory, steered by the controller's own pure functions. Only clusters and time are made up.

A revision is named by the test. One whose name starts with `bad` never becomes healthy.
"""

from dataclasses import dataclass, replace
from types import SimpleNamespace

from reconciler.api.sets import AddonSet
from reconciler.api.status import SourceStatus
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout import history, transitions
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.status import set_status
from reconciler.sources.snapshot import Snapshot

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

    @property
    def id(self):
        return f"fleet/{self.name}"

    @property
    def settled(self):
        return self.passes >= PASSES_TO_SETTLE

    @property
    def cluster(self):
        return Cluster("fleet", self.name, {"ring": self.ring}, self.paused, False, ("", "", "", ""))


def stage(ring, **fields):
    return {"name": ring, "clusterSelector": {"matchLabels": {"ring": ring}}, **fields}


class Simulation:
    def __init__(self, rollout, **rings):
        """`rings` gives each cluster's name and ring."""
        self.members = {name: Member(name, ring) for name, ring in rings.items()}
        self.history, self.now, self.started = history.History(), 1000.0, 0.0
        self.set = self.decision = self.refusal = None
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

    def steer(self):
        reports = [(member.cluster, member.entry) for member in self.members.values()]
        moved, self.refusal = transitions.apply_requests(self.history, self.set)
        members = set_status.cluster_states(self.set, moved, reports)
        moved, self.decision = transitions.advance(
            moved, self.set, members, self.now, self.started + SETTLING
        )
        in_use = {member.entry.get("revision") for member in self.members.values() if member.entry}
        self.history = transitions.trimmed(moved, in_use)
        self.status = set_status.summarise(self.set, self.history, reports, self.decision, {})

    def serve(self, member, *, reports=True):
        """One pass of the cluster's worker. Without `reports` it dies before it writes the binding."""
        if member.paused:
            return
        assignment = Assignment(self.history)
        revision, create_only = assignment.revision_for(member.id, member.has)
        if not member.reachable:
            entry = {"phase": "Failed", "reason": "Unreachable"}
            revision = (member.entry or {}).get("revision")
        elif not revision or (create_only and member.occupied):
            entry, revision = {"phase": "Waiting", "reason": "AwaitingTurn"}, None
        else:
            entry = self._apply(member, revision)
        if reports:
            member.entry = {**entry, "revision": revision, "observed": assignment.token}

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
