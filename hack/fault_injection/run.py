"""A run: batches of overlapping faults and edits, each followed by calm and then by the checks.

The seed fixes which faults and edits come, and in what order. It cannot fix which request a fault meets.
"""

import random
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from hack.fault_injection import checks, faults
from hack.fault_injection.rig import Rig, audited_writes, live_objects
from hack.fault_injection.sources import SETS, Sources
from reconciler.api.encoding import Json, dig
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
        for name, spec in SETS.items():
            rig.add_set(name, spec)

    def go(self, count: int, batch: int) -> Result:
        """Stops early only if the fleet does not settle."""
        result, dealt = self.result, faults.deal(self._rng, count)
        took = self._settle()
        for start in range(0, count, batch):
            if took >= _SETTLING:
                break
            self._storm(dealt[start : start + batch])
            took = self._settle()
            self._say(
                f"{result.injected.total()} faults: {len(result.violations)} violations,"
                f" after {took:.0f} s of calm"
            )
        result.edits = self._sources.edits
        if not (result.writes["hook creates"] and result.writes["object creates"]):
            result.violations.append("the audit logs show no write, so they prove nothing")
        return result

    def _storm(self, kinds: list[str]) -> None:
        with ThreadPoolExecutor(len(kinds)) as pool, ThreadPoolExecutor(1) as editor:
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

    def _record(self, cluster: Cluster, *, audited: bool) -> checks.Record:
        writes = list(audited_writes(cluster.plane.audit_log)) if audited else []
        return checks.Record(self._sources.wanted, self._sources.dropped, live_objects(cluster), writes)

    def _unready(self) -> list[str]:
        found = []
        for obj in self._rig.management.list(ADDON_SET):
            conditions = dig(obj, "status", "conditions") or []
            ready: Json = next((c for c in conditions if c["type"] == "Ready"), {})
            if ready.get("status") != "True":
                found.append(f"set {obj['metadata']['name']} is not Ready: {ready.get('message')}")
        return found

    def _settle(self) -> float:
        rig, result, began = self._rig, self.result, time.monotonic()
        while time.monotonic() - began < _SETTLING and (
            self._unready() or any(checks.unsettled(self._record(c, audited=False)) for c in rig.clusters)
        ):
            self._revive()
            time.sleep(1)
        took = time.monotonic() - began
        self._revive()
        records = {cluster.name: self._record(cluster, audited=True) for cluster in rig.clusters}
        found = [
            *(f"{name}: {text}" for name, record in records.items() for text in checks.violations(record)),
            *(self._unready() if took >= _SETTLING else ()),
            *rig.crashes,
            *filter(None, (replica.fault() for replica in rig.replicas)),
        ]
        result.violations = list(dict.fromkeys([*result.violations, *found]))
        result.writes = Counter(
            f"{'hook' if write.resource == 'jobs' else 'object'} {write.verb}s"
            for record in records.values()
            for write in record.writes
        )
        return took
