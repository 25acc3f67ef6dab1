"""A run: batches of overlapping faults and edits, each followed by calm and then by the checks.

The seed fixes which faults and edits come, and in what order. It cannot fix which request a fault meets,
nor which team is free to make a mistake.
"""

import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from hack.fault_injection import checks, faults, mistakes
from hack.fault_injection.rig import NAMESPACE, Rig, audited_writes, live_objects
from hack.fault_injection.sources import SETS, Sources
from hack.fault_injection.team import ready
from hack.fault_injection.teams import Teams
from reconciler.api import names
from reconciler.api.encoding import dig
from reconciler.api.sets import ADDON_SET
from tests.harness.cluster import Cluster

_PACE = 0.35
_LULL = 1.5
_FAULTS_PER_EDIT = 2
_SETTLING = 120.0


@dataclass
class Result:
    injected: Counter[str] = field(default_factory=Counter)
    met: Counter[str] = field(default_factory=Counter)
    edits: Counter[str] = field(default_factory=Counter)
    writes: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)


class Run:
    def __init__(self, rig: Rig, seed: int, say: Callable[[str], None]) -> None:
        self.result = Result()
        self._rig, self._say = rig, say
        self._rng = random.Random(f"faults {seed}")
        self._sources = Sources(random.Random(f"edits {seed}"), rig.publish)
        self._teams = Teams(rig, say)
        for name, spec in SETS.items():
            rig.add_set(name, spec)

    def go(self, count: int, batch: int, of_operators: int = 0) -> Result:
        """`of_operators` of the faults are mistakes. Stops early only if the fleet does not settle."""
        result, rng = self.result, self._rng
        dealt = faults.deal(rng, count - of_operators, {n: kind.weight for n, kind in faults.KINDS.items()})
        slips = faults.deal(rng, of_operators, {n: kind.weight for n, kind in mistakes.KINDS.items()})
        for index, kind in enumerate(slips):
            dealt.insert(index * count // of_operators, kind)
        self._teams.install(of_operators)
        took = self._settle()
        for start in range(0, count, batch):
            if took >= _SETTLING:
                break
            self._batch(dealt[start : start + batch])
            known, took = len(result.violations), self._settle()
            for violation in result.violations[known:]:
                self._say(violation[:200])
            self._say(
                f"{result.injected.total()} faults: {len(result.violations)} violations,"
                f" after {took:.0f} s of calm"
            )
        result.edits = self._sources.edits
        if not (result.writes["hook creates"] and result.writes["object creates"]):
            result.violations.append("the audit logs show no write, so they prove nothing")
        return result

    def _batch(self, kinds: list[str]) -> None:
        slips = [kind for kind in kinds if kind in mistakes.KINDS]
        running, before = self._teams.start(slips, self._rng), self._teams.finished.copy()
        try:
            self._storm([kind for kind in kinds if kind in faults.KINDS])
            while wait(running, 1).not_done:
                self._revive()
        finally:
            for mistake in running:
                mistake.cancel()
            (self._rig.sandbox.directory / "steps.log").write_text(self._teams.diary())
        for mistake in running:
            mistake.result()
        self.result.injected.update(slips)
        self.result.met.update(self._teams.finished - before)

    def _storm(self, kinds: list[str]) -> None:
        with ThreadPoolExecutor(len(kinds) or 1) as pool, ThreadPoolExecutor(1) as editor:
            running, edits = [], []
            self._rig.calm.clear()
            try:
                for index, kind in enumerate(kinds):
                    rng = random.Random(self._rng.getrandbits(64))
                    running.append(pool.submit(faults.KINDS[kind].inject, self._rig, rng))
                    if index % _FAULTS_PER_EDIT == 0:
                        self._await_work()
                        edits.append(editor.submit(self._sources.edit))
                    time.sleep(self._rng.uniform(0, 2 * _PACE))
                    self._revive()
                wait(edits)
                time.sleep(2)
            finally:
                self._rig.calm.set()
        for edit in edits:
            edit.result()
        self.result.injected.update(kinds)
        self.result.met.update(kind for kind, fault in zip(kinds, running, strict=True) if fault.result())

    def _await_work(self) -> None:
        """Slow down while no cluster is being written to, since faults then meet nothing."""
        proxies, deadline = self._rig.proxies.values(), time.monotonic() + _LULL
        while time.monotonic() < deadline and not any(r.write for p in proxies for r in list(p.requests)):
            time.sleep(0.1)
        for proxy in self._rig.every_proxy:
            proxy.requests.clear()

    def _revive(self) -> None:
        for replica in self._rig.replicas:
            if (lock := self._rig.locks[replica]).acquire(blocking=False):
                try:
                    self._rig.revive(replica)
                finally:
                    lock.release()

    def _record(self, cluster: Cluster, writes: Sequence[checks.Write] = ()) -> checks.Record:
        own = [write for write in writes if write.namespace == NAMESPACE]
        return checks.Record(self._sources.wanted, self._sources.dropped, live_objects(cluster), own)

    def _unready(self) -> list[str]:
        found = []
        for name in SETS:
            condition = ready(self._rig.management.get(ADDON_SET, name).get("status", {}))
            if condition.get("status") != "True":
                found.append(f"set {name} is not Ready: {condition.get('message')}")
        return found

    def _approve_removals(self) -> None:
        """These edits are meant, and a set with a rollout asks before it loses its last workload."""
        for name in SETS:
            if held := dig(self._rig.management.get(ADDON_SET, name), "status", "removal", "id"):
                approval = {names.REMOVAL_APPROVE: f"{held}@{time.time()}"}
                self._rig.management.patch(ADDON_SET, name, {"metadata": {"annotations": approval}})

    def _settle(self) -> float:
        rig, result, began = self._rig, self.result, time.monotonic()
        while time.monotonic() - began < _SETTLING and (
            self._unready() or any(checks.unsettled(self._record(c)) for c in rig.clusters)
        ):
            self._revive()
            self._approve_removals()
            time.sleep(1)
        took = time.monotonic() - began
        self._revive()
        writes = {cluster.name: list(audited_writes(cluster.plane.audit_log)) for cluster in rig.clusters}
        records = {cluster.name: self._record(cluster, writes[cluster.name]) for cluster in rig.clusters}
        found = [
            *(f"{name}: {text}" for name, record in records.items() for text in checks.violations(record)),
            *(self._unready() if took >= _SETTLING else ()),
            *self._teams.violations(writes),
            *rig.crashes,
            *filter(None, (controller.fault() for controller in rig.controllers)),
        ]
        result.violations = list(dict.fromkeys([*result.violations, *found]))
        result.writes = Counter(
            f"{'hook' if write.hook else 'object'} {write.verb}s"
            for each in writes.values()
            for write in each
        )
        return took
