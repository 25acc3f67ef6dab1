"""Random lives of a fleet. The judge keeps its own account of what really happened on the clusters."""

import os
import random
from collections import Counter
from dataclasses import replace

import pytest

from reconciler.fleet.rollout.transitions import KEPT_REVISIONS
from tests.harness.simulation import Member, Simulation, size_of, stage

RINGS = ("canary", "early", "rest")


class Judged(Simulation):
    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.plan = {
            ring: {
                "maxConcurrent": pick.choice([None, 1, 2, "34%", "50%"]),
                "soak": pick.choice(["0s", "0s", "30s"]),
                "approval": pick.random() < 0.25,
            }
            for ring in RINGS
        }
        self.max_failures = pick.choice([0, 0, 1])
        stages = [stage(ring, **fields) for ring, fields in self.plan.items()]
        on_failure = pick.choice(["Halt", "Rollback"])
        super().__init__({"stages": stages, "maxFailures": self.max_failures, "onFailure": on_failure})
        self.proved, self.approved, self.seen, self.serial = {}, set(), Counter(), 0
        self.was_empty, self.was_good = set(), set()
        for ring in (*RINGS, *pick.choices(RINGS, k=5)):
            self.join(ring)
        self.edit("good-0")

    def name(self, prefix):
        self.serial += 1
        return f"{prefix}-{self.serial}"

    def join(self, ring):
        name = self.name("c")
        self.members[name] = Member(name, ring, occupied=self.random.random() < 0.2)

    def ring(self, ring):
        return [member for member in self.members.values() if member.ring == ring]

    def limit(self, ring):
        given, size = self.plan[ring]["maxConcurrent"], len(self.ring(ring))
        return max(1, size * int(given[:-1]) // 100) if isinstance(given, str) else given or size

    def approve(self, ring):
        self.approved.add((self.history.target, ring))
        self.request("approve", ",".join("/".join(approval) for approval in sorted(self.approved)))

    def serve(self, member, *, reports=True):
        had, history = member.has, self.history
        super().serve(member, reports=reports)
        if member.settled and member.pods and member.has.startswith("good"):
            self.proved.setdefault((member.has, member.ring), self.now)
        changes_objects = member.has != had and (had or member.occupied)
        if changes_objects and member.has != history.good and not history.rolling_back:
            self.seen["staged"] += 1
            assert history.rollout.state in ("Progressing", "Complete"), "a stopped revision spread"
            self.check_its_stage_may_start(member)

    def check_its_stage_may_start(self, member):
        revision = member.has
        for ring in RINGS[: RINGS.index(member.ring)]:
            if ring == RINGS[0] or (revision, ring) not in self.was_empty:
                assert (revision, ring) in self.proved, f"{member} started before {ring} proved it"
                assert self.now >= self.proved[revision, ring] + int(self.plan[ring]["soak"][:-1])
        if self.plan[member.ring]["approval"] and (revision, member.ring) not in self.was_empty:
            assert (revision, member.ring) in self.approved, f"{member} started without approval"

    def steer(self):
        before = self.history.rollout
        super().steer()
        history, after = self.history, self.history.rollout
        self.was_empty |= {(history.target, ring) for ring in RINGS if not self.ring(ring)}
        self.seen[self.state] += 1
        assert len(history.revisions) <= KEPT_REVISIONS + len(self.members) + 2
        assert history.kept(history.target)
        new = set(after.admitted if after else ()) - set(before.admitted if before else ())
        assert not new or "addonset.dev/rollout-pause" not in self.set.annotations
        for ring in {member.ring for member in self.members.values() if member.id in new}:
            upgrading = [member for member in self.ring(ring) if self.is_upgrading(member)]
            assert len(upgrading) <= self.limit(ring), f"too many at once: {upgrading}"
            self.seen["full"] += len(upgrading) == self.limit(ring) < len(self.ring(ring))

    def is_upgrading(self, member):
        entry, target = member.entry or {}, self.history.target
        if member.paused or entry.get("reason") == "Unreachable":
            return False
        if entry.get("revision") == target:
            return entry["phase"] == "Progressing"
        return member.id in self.history.rollout.admitted

    def step(self):
        pick = self.random
        member = pick.choice(list(self.members.values()))
        actions = [
            (120, lambda: self.serve(member, reports=pick.random() > 0.05)),
            (40, self.steer),
            (10, lambda: self.run(2, seconds=10)),
            (2, lambda: self.edit(self.name(pick.choice(["good", "good", "bad"])))),
            (0.5, lambda: self.edit(pick.choice(self.history.revisions).id)),
            (1, lambda: self.join(pick.choice(RINGS))),
            (1, lambda: len(self.members) > 1 and self.members.pop(member.name)),
            (5, lambda: setattr(member, "reachable", pick.random() < 0.8)),
            (5, lambda: setattr(member, "paused", pick.random() < 0.2)),
            (2, lambda: setattr(member, "pods", pick.random() < 0.8)),
            (3, self.restart),
            (10, lambda: self.approve(pick.choice(RINGS))),
            (2, lambda: self.request("pause", "true" if pick.random() < 0.2 else None)),
            (1, lambda: self.request("resume", self.name("now"))),
            (0.5, lambda: self.request("undo", f"previous@{self.name('now')}")),
        ]
        weights, choices = zip(*actions, strict=True)
        pick.choices(choices, weights)[0]()

    def calm_down(self):
        for member in self.members.values():
            member.reachable, member.paused, member.pods = True, False, True
        for ring in RINGS:
            while len(self.ring(ring)) <= self.max_failures:
                self.join(ring)
        self.request("pause", None)
        self.steer()

    def finish(self):
        for ring in RINGS:
            self.approve(ring)
        self.run(5 * len(self.members) + 10, seconds=10)


@pytest.mark.parametrize("seeds", [range(n, n + 25) for n in range(0, 50, 25)], ids=str)
def test_no_stage_starts_early_no_limit_is_passed_and_every_rollout_ends(seeds):
    seen = Counter()
    for seed in seeds:
        print("seed", seed)
        fleet = Judged(seed)
        for _ in range(500):
            fleet.step()
        fleet.calm_down()
        fleet.finish()
        broken = fleet.history.target.startswith("bad")
        assert broken or fleet.state != "Progressing"
        assert fleet.state == "Halted" or broken or set(fleet.revisions) == {fleet.history.target}

        fleet.edit("good-last")
        fleet.finish()
        assert (fleet.state, set(fleet.revisions)) == ("Complete", {"good-last"})

        fleet.edit("bad-last")
        fleet.finish()
        touched = [member.ring for member in fleet.members.values() if member.has == "bad-last"]
        assert (fleet.state, set(touched)) in [("RolledBack", set()), ("Halted", {"canary"})]
        assert len(touched) <= fleet.limit("canary") + fleet.max_failures
        seen += fleet.seen
    assert min(seen[what] for what in ("staged", "full", "Complete", "Halted", "RolledBack")) > 20


class Careless(Judged):
    """Its operator also truncates sources, mistypes selectors and labels, and restores old backups."""

    def __init__(self, seed):
        self.allowed, self.uninstalled, self.turns, self.ahead, self.backups = set(), {}, set(), set(), []
        super().__init__(seed)

    @property
    def paused(self):
        return "addonset.dev/rollout-pause" in self.set.annotations

    def approve_removal(self):
        """The judge notes what the operator was shown."""
        self.steer()
        if self.removal and self.removal.id:
            held = [m for m in self.members.values() if (m.entry or {}).get("reason") == "RemovalHeld"]
            self.allowed |= {*self.history.removals.held, *(member.entry["revision"] for member in held)}
            annotations = {
                **self.set.annotations,
                "addonset.dev/removal-approve": f"{self.removal.id}@{self.name('')}",
            }
            self.set = replace(self.set, annotations=annotations)
            self.steer()

    def restore(self):
        self.history, self.set = self.random.choice(self.backups)
        self.backups, self.uninstalled, self.turns = (
            [],
            dict(self.history.removals.recent),
            set(self.history.removals.granted),
        )
        self.ahead = {
            m.name for m in self.members.values() if m.epoch > self.history.epoch and self.matches(m)
        }
        self.since = set()
        for member in self.members.values():
            member.reachable, member.paused = True, False
            self.serve(member)
        self.steer()

    def serve(self, member, *, reports=True):
        had, objects, history = member.has, member.objects, self.history
        Simulation.serve(self, member, reports=reports)
        if (
            member.settled
            and member.pods
            and member.has.startswith("good")
            and member.objects == size_of(member.has)
        ):
            self.proved.setdefault((member.has, member.ring), self.now)
            if self.ahead and member.ring == RINGS[0]:
                self.since.add(member.has)
        if had and not member.has:
            self.seen["uninstalled"] += 1
            assert member.id in self.turns, f"{member} was uninstalled without a turn"
        elif member.objects < objects:
            self.check_prune(member, objects)
        if member.has != had and member.name in self.ahead:
            self.ahead.remove(member.name)
            self.seen["caught up"] += 1
            assert not member.has or member.ring == RINGS[0] or member.has in self.since, (
                f"{member} went first"
            )
        elif (
            had
            and member.has not in (had, "", history.good)
            and not history.rolling_back
            and member.ring != RINGS[0]
        ):
            assert (member.has, RINGS[0]) in self.proved, f"{member} started before the canary had pruned"

    def check_prune(self, member, objects):
        self.seen["pruned"] += 1
        history = self.history
        if not (history.rolling_back or history.undone):
            assert not self.paused or not history.paused, f"{member} was pruned in a pause"
        assert objects - member.objects <= 3 or member.has in self.allowed | self.was_good, (
            f"{member} passed the limit"
        )

    def steer(self):
        before = set(self.history.removals.granted)
        Simulation.steer(self)
        self.was_good.add(self.history.good)
        self.seen[self.removal.state if self.removal else ""] += 1
        new = set(self.history.removals.granted) - before
        self.turns |= new
        assert not (new and self.paused), "an uninstall began in a pause"
        self.uninstalled = {name: at for name, at in self.uninstalled.items() if self.now - at < 3600}
        self.uninstalled |= dict.fromkeys(new, self.now)
        had_it = {m.id for m in self.members.values() if m.entry} | self.uninstalled.keys()
        assert new <= self.allowed or len(self.uninstalled) <= max(1, len(had_it) // 4), "too many uninstalls"
        leaving = [
            m for m in self.members.values() if (m.entry or {}).get("leaving") == "Selector" and not m.paused
        ]
        for member in (m for m in leaving if m.id in new):
            earlier = [
                m for m in leaving if not self.matches(m) and RINGS.index(m.ring) < RINGS.index(member.ring)
            ]
            assert not earlier, f"{member} was uninstalled before {earlier}"

    def request(self, what, value):
        self.ahead = set() if what == "undo" else self.ahead  # A person has asked for every cluster at once.
        super().request(what, value)

    def step(self):
        pick = self.random
        member = pick.choice(list(self.members.values()))
        actions = [
            (200, super().step),
            (2, lambda: self.edit(self.name(pick.choice(["good-cut", "good-trim", "good-trim"])))),
            (2, lambda: setattr(self, "selects", pick.random() < 0.7)),
            (6, lambda: setattr(member, "labelled", pick.random() < 0.9)),
            (3, self.approve_removal),
            (1, lambda: setattr(self, "now", self.now + 2000)),
            (2, lambda: self.backups.append((self.history, self.set))),
            (1, lambda: self.backups and self.restore()),
        ]
        weights, choices = zip(*actions, strict=True)
        pick.choices(choices, weights)[0]()


def test_no_slip_deletes_past_the_limit_or_out_of_turn_and_a_restored_backup_starts_at_the_canary():
    seen = Counter()
    for seed in range(int(os.environ.get("ADDONSET_TEST_SEEDS", 30))):
        print("seed", seed)
        fleet = Careless(seed)
        for _ in range(600):
            fleet.step()
        fleet.selects = True
        for member in fleet.members.values():
            member.labelled = True
        fleet.calm_down()
        fleet.run(2)
        fleet.edit("good-last")
        fleet.finish()
        assert (fleet.state, set(fleet.revisions)) == ("Complete", {"good-last"})
        seen += fleet.seen
    assert (
        min(seen[what] for what in ("uninstalled", "pruned", "caught up", "Held", "AwaitingApproval")) > 5
    ), seen
