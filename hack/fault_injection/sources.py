"""What the fleet should hold, and the random edits that change it.

Every edit has a number, which the objects that it touches carry, so a write in an audit log tells which edit
it came from. A dropped name is never used again: whether an object was wanted then needs no clock but one.
"""

import random
import time
from collections import Counter
from collections.abc import Callable

from reconciler.api.encoding import Json
from tests.harness import manifests
from tests.harness.hooks import hook

EDIT = "chaos.example/edit"
KINDS = {"ConfigMap": "configmaps", "Secret": "secrets", "Deployment": "deployments", "Job": "jobs"}
# Only one set repairs drift, since a repair would hide a write that was lost or came late.
SETS: dict[str, Json] = {
    "plain": {},
    "watched": {"drift": {"policy": "Repair"}},
    "staged": {"rollout": {"stages": [{"name": "all", "maxConcurrent": 1}], "maxFailures": "100%"}},
}
_HOOKS = {"plain": "PostSync", "watched": "PreSync"}
_EDITS = {"change": 4, "add": 2, "drop": 2, "move": 1}
_FEWEST, _FIRST, _MOST = 2, 4, 8


class Sources:
    """`publish` stores the manifests of one set, and returns once they are stored."""

    def __init__(self, rng: random.Random, publish: Callable[[str, list[Json]], None]) -> None:
        self.dropped: dict[str, float] = {}
        """When each object left the sources."""
        self.edits: Counter[str] = Counter()
        self._rng, self._publish = rng, publish
        self._number = 0
        self._objects: dict[str, dict[str, Json]] = {name: {} for name in SETS}
        self._hooks: dict[str, Json] = {}
        for name in SETS:
            for _ in range(_FIRST):
                self._number += 1
                self._put(name, f"object-{self._number}", self._rng.choice(list(KINDS)[:3]))
            self._store(name)

    @property
    def wanted(self) -> dict[str, Json]:
        objects = {name: obj for held in self._objects.values() for name, obj in held.items()}
        return objects | {job["metadata"]["name"]: job for job in self._hooks.values()}

    def edit(self) -> None:
        rng, self._number = self._rng, self._number + 1
        here, there = rng.sample(list(SETS), 2)
        held, (what,) = self._objects[here], rng.choices(list(_EDITS), list(_EDITS.values()))
        if (what == "add" and len(held) >= _MOST) or (what in ("drop", "move") and len(held) <= _FEWEST):
            what = "change"
        name = rng.choice(list(held))
        if what == "add":
            self._put(here, f"object-{self._number}", rng.choice(list(KINDS)[:3]))
        elif what == "change":
            self._put(here, name, held[name]["kind"])
        elif what == "drop":
            del held[name]
            self.dropped[name] = time.time()
        else:  # Added before it is removed, so that it is wanted at every moment.
            self._put(there, name, held.pop(name)["kind"])
            self._store(there)
        self._store(here)
        self.edits[what] += 1

    def _put(self, set_name: str, name: str, kind: str) -> None:
        value, marks = str(self._number), {EDIT: str(self._number)}
        if kind == "Deployment":
            obj = manifests.deployment(name, replicas=0, image=f"app:{value}", annotations=marks)
        else:
            build: Callable[..., Json] = manifests.configmap if kind == "ConfigMap" else manifests.secret
            obj = build(name, {f"key-{self._rng.randrange(3)}": value}, annotations=marks)
        self._objects[set_name][name] = obj

    def _store(self, set_name: str) -> None:
        objects = list(self._objects[set_name].values())
        if phase := _HOOKS.get(set_name):
            self._hooks[set_name] = hook(f"hook-{set_name}", phase, annotations={EDIT: str(self._number)})
            objects.append(self._hooks[set_name])
        self._publish(set_name, objects)
