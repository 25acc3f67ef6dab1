"""What must hold of a team's addon: pure functions of what its operator did, and of the audit logs.

The operator writes down each step before taking it, with what that step allows. Any change that no step
allows is a violation. The controller's status is evidence only against itself: that it said "rolled back".
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from hack.fault_injection.addon import CLUSTER_LIMIT, DATABASE, INSTALL_HOOK, LOGIN, OBJECT_LIMIT, WORKLOAD
from hack.fault_injection.checks import Write

State = Mapping[str, int]
"""The edit of each object, by name. Hooks are left out."""
_HOUR = 3600


@dataclass
class Step:
    """One action of the operator. It lasts until the next."""

    what: str
    began: float
    goal: State
    """What a cluster may be brought to. None of these objects may be deleted."""
    also: State = field(default_factory=dict)
    """What else may be written on the way, such as a broken revision."""
    turns: dict[str, float] = field(default_factory=dict)
    """From when each cluster may be changed. One that is absent may not be."""
    staged: bool = False
    """The canary must reach the goal first, and the others must go one at a time."""
    uninstalls: bool = False
    removal_approved: float = math.inf
    rolled_back: float | None = None
    """When status was seen to say so."""
    forgets: bool = False
    """After this step, the controller cannot know of earlier uninstalls."""


@dataclass(frozen=True)
class Journal:
    canary: str
    steps: Sequence[Step]
    writes: Mapping[str, Sequence[Write]]
    """Those in the team's namespace, by cluster, oldest first."""

    @cached_property
    def changes(self) -> dict[str, list[Write]]:
        """Without the writes that leave an object at its edit, and the clearing away of hooks."""
        found: dict[str, list[Write]] = {}
        for cluster, writes in self.writes.items():
            edits: dict[str, int] = {}
            found[cluster] = []
            for write in writes:
                if write.verb == "create" if write.hook else _advance(edits, write):
                    found[cluster].append(write)
        return found

    def state(self, cluster: str, time: float) -> State:
        edits: dict[str, int] = {}
        for write in self.changes[cluster]:
            if write.time <= time and not write.hook:
                _advance(edits, write)
        return edits

    def by_step(self) -> Iterator[tuple[Step, dict[str, list[Write]]]]:
        """Each step, with the changes of each cluster that it changed."""
        for step, end in zip(self.steps, [*(s.began for s in self.steps[1:]), math.inf], strict=True):
            during = {c: [w for w in ws if step.began <= w.time < end] for c, ws in self.changes.items()}
            yield step, {cluster: writes for cluster, writes in during.items() if writes}


def _advance(edits: dict[str, int], write: Write) -> bool:
    """Replay a write, and say whether it changed anything."""
    if write.verb == "delete":
        edits.pop(write.name, None)
    elif write.verb == "create" or write.edit not in (0, edits.get(write.name)):
        edits[write.name] = write.edit
    else:
        return False
    return True


def _deletions(writes: Collection[Write], before: float = math.inf) -> list[str]:
    return [write.name for write in writes if write.verb == "delete" and write.time < before]


def out_of_turn(journal: Journal) -> Iterator[str]:
    for step, changes in journal.by_step():
        for cluster, writes in changes.items():
            if (first := writes[0]).time < step.turns.get(cluster, math.inf):
                yield f"{step.what}: {cluster} was changed before its turn ({first.verb} {first.name})"
        if not step.staged:
            continue
        rest = {cluster: writes for cluster, writes in changes.items() if cluster != journal.canary}
        for cluster, writes in rest.items():
            if journal.state(journal.canary, writes[0].time) != step.goal:
                yield f"{step.what}: {cluster} was changed before the canary had finished"
        for (one, ones), (other, others) in combinations(rest.items(), 2):
            if ones[0].time < others[-1].time and others[0].time < ones[-1].time:
                yield f"{step.what}: {one} and {other} were changed at once, past maxConcurrent"


def unwanted_changes(journal: Journal) -> Iterator[str]:
    for step, changes in journal.by_step():
        for cluster, writes in changes.items():
            for write in (write for write in writes if not write.hook):
                if write.verb == "delete":
                    if write.name in step.goal:
                        yield f"{step.what}: {write.name} was deleted from {cluster} while it was wanted"
                elif write.edit not in (step.goal.get(write.name), step.also.get(write.name)):
                    yield f"{step.what}: {cluster} got {write.name} of edit {write.edit}, which was not due"


def passed_limits(journal: Journal) -> Iterator[str]:
    uninstalled: dict[str, float] = {}
    for step, changes in journal.by_step():
        uninstalled = {c: t for c, t in uninstalled.items() if not step.forgets and step.began - t < _HOUR}
        for cluster, writes in changes.items():
            if not (deleted := _deletions(writes, step.removal_approved)):
                continue
            if step.uninstalls:
                uninstalled[cluster] = step.began
                if len(uninstalled) > CLUSTER_LIMIT:
                    yield f"{step.what}: uninstalled from {', '.join(uninstalled)}, past the limit"
            elif len(journal.state(cluster, step.began)) - len(step.goal) > OBJECT_LIMIT:
                yield f"{step.what}: {deleted[0]} was pruned from {cluster}, past the limit"


def lost_secrets(journal: Journal) -> Iterator[str]:
    """A deletion of the Secret is for the other checks to judge. After one, the chart is new there."""
    for cluster, writes in journal.writes.items():
        password = ""
        for write in writes:
            what = next((step.what for step in reversed(journal.steps) if step.began <= write.time), "")
            if (write.name, write.verb) == (INSTALL_HOOK, "create") and password:
                yield f"{what}: the install hook ran again on {cluster}"
            elif (write.name, write.verb) == (LOGIN, "delete"):
                password = ""
            elif write.name == LOGIN and write.password:
                if password not in ("", write.password):
                    yield f"{what}: the generated password changed on {cluster}"
                password = write.password


def failed_rollbacks(journal: Journal) -> Iterator[str]:
    for step in journal.steps:
        for cluster in journal.writes if step.rolled_back is not None else ():
            state = journal.state(cluster, step.rolled_back or 0)
            for name in (WORKLOAD, DATABASE):
                if (edit := state.get(name)) != step.goal[name]:
                    yield f"{step.what}: status said RolledBack while {cluster} had {name} of edit {edit}"


def violations(journal: Journal) -> list[str]:
    checks = (out_of_turn, unwanted_changes, passed_limits, lost_secrets, failed_rollbacks)
    return [text for check in checks for text in check(journal)]
