"""For random edits of two sets, the actions that `plan` lists are those that the audit log then shows.

Each step is planned, made and then compared. A step's share of the log begins where the last one's ended, so
a write that comes late fails the next step.
"""

import json
import random
from collections import Counter, defaultdict
from itertools import count, groupby

import pytest
from click.testing import CliRunner

from reconciler.cli.plan import plan
from reconciler.sandbox import seed as sandbox
from tests.harness import configmap, deployment, eventually, service, to_yaml
from tests.harness.fleet import EVERY_CLUSTER, KEY
from tests.harness.hooks import DELETE_POLICY, WAVE, hook

SETS = ("left", "right")
WRITING = ("create", "change", "recreate", "hook", "prune")
PHASES = ("PreSync", "Sync", "PostSync", "PreDelete", "PostDelete")
WRITES = {"C": "create", "U": "change", "DC": "recreate", "D": "prune"}


def build(name, kind, value, shape, annotations):
    """`value` can change in place, and `shape` cannot."""
    annotations = {**annotations, "example.com/value": str(value)}
    if kind == "ConfigMap":
        return configmap(name, {"shape": str(shape)}, immutable=True, annotations=annotations)
    if kind == "Service":
        return service(name, annotations=annotations, **({"clusterIP": "None"} if shape % 2 else {}))
    if kind == "Deployment":
        obj, labels = deployment(name, 0, annotations=annotations), {"app": f"{name}-{shape}"}
        obj["spec"]["selector"]["matchLabels"] = obj["spec"]["template"]["metadata"]["labels"] = labels
        return obj
    return hook(name, kind, annotations=annotations)


def audited(writes, cleaned_up):
    """The actions that these writes amount to. `cleaned_up` names the hooks that go after they ran."""
    letters = defaultdict(str)
    for write in writes:
        if not write.ledger and write.status < 300:
            letters[write.name] += "D" if write.verb == "delete" else "C" if write.status == 201 else "U"
    found = Counter()
    for name, word in letters.items():
        if name.startswith("hook"):
            found["hook", name] = word.count("C")
            found["prune", name] = int(word.endswith("D") and not ("C" in word and name in cleaned_up))
        else:  # Adopting an object may take two updates, and orphaning its dependants two deletions.
            short = "".join(letter for letter, _ in groupby(word))
            found[WRITES.get(short, word), name] = 1
    return +found


class Walk:
    def __init__(self, fleet, folder, seed):
        self.fleet, self.file, self.rng = fleet, folder / "edit.yaml", random.Random(seed)
        self.labels = dict.fromkeys(SETS, "yes")
        self.cluster = fleet.cluster(labels=self.labels)
        self.mark = self.cluster.audit.mark()
        self.numbers, self.seen, self.cleaned_up = count(1), Counter(), set()
        self.objects = {name: {} for name in SETS}
        self.specs = {
            name: {
                "clusterSelector": {"matchLabels": {name: "yes"}},
                "strategy": "UpgradeOnChange",
                "resources": [{"kind": "ConfigMap", "name": name}],
                "targetNamespace": fleet.workload_namespace,
                "prune": True,
                "pruneDelay": "0s",
                "onUnmatch": "Delete",
                "immutableChanges": "Auto",
            }
            for name in SETS
        }

    def manifests(self, name):
        return [build(key, **fields) for key, fields in self.objects[name].items()]

    def plan(self, name):
        """What `plan` says of the set, its source and the cluster's labels as the walk now has them."""
        head = {"apiVersion": "addonset.dev/v1", "kind": "AddonSet", "metadata": {"name": name}}
        labels = EVERY_CLUSTER | self.labels
        self.file.write_text(
            to_yaml(
                head | {"spec": self.specs[name]},
                configmap(name, {KEY: to_yaml(*self.manifests(name))}),
                sandbox.cluster_secret(self.cluster.name, self.cluster.kubeconfig_text, labels),
            )
        )
        flags = ["--kubeconfig", str(self.fleet.management.kubeconfig), "-f", str(self.file), "-o", "json"]
        result = CliRunner().invoke(plan, [name, *flags])
        assert result.exit_code in (0, 1), result.output
        changes = [change for group in json.loads(result.stdout)["groups"] for change in group["changes"]]
        self.seen.update("wave" for change in changes if change.get("step", "").startswith("wave"))
        self.seen.update(change["step"] for change in changes if change["action"] == "hook")
        return Counter((change["action"], change["name"]) for change in changes)

    def step(self, name, *, publish=None, until=None, unblocks=(), readopts=()):
        """`unblocks` names what the other set's plan has refused or held, and this step lets it write.

        `readopts` names what the set has released and now takes back. That takes an apply, which is no
        change if it leaves the object as it was.
        """
        planned, before = self.plan(name), {key: self.content(name, key) for key in readopts}
        print(name, sorted(planned))
        (publish or (lambda: self.publish(name)))()
        (until or (lambda: self.fleet.ready(name)))()
        expected = Counter({key: times for key, times in planned.items() if key[0] in WRITING})

        def agree():
            mark = self.cluster.audit.mark()
            found = audited(self.cluster.audit.writes_since(self.mark), self.cleaned_up)
            found -= Counter(("change", key) for key in readopts if self.content(name, key) == before[key])
            assert {key[1] for key in found} >= set(unblocks)
            assert Counter({key: times for key, times in found.items() if key[1] not in unblocks}) == expected
            assert mark == self.cluster.audit.mark()
            return mark

        self.mark = eventually(agree, message="The audit log differs from the plan")
        self.seen.update(action for action, _ in planned)
        return planned

    def content(self, name, key):
        live = self.cluster.get(self.objects[name][key]["kind"], key)
        metadata = live["metadata"]
        return live.get("spec"), live.get("data"), metadata["labels"], metadata["annotations"]

    def publish(self, name):
        """A step edits the source or the spec. Both at once would be two revisions."""
        self.fleet.configmap(name, *self.manifests(name))
        self.fleet.addonset(name, **self.specs[name])

    def add(self, name, kind=None):
        rng, kind = self.rng, kind or self.rng.choice(("ConfigMap", "Service", "Deployment"))
        key = f"{'hook' if kind in PHASES else 'object'}-{next(self.numbers)}"
        annotations = {WAVE: str(rng.randint(-1, 1))}
        if kind in PHASES[3:]:  # An uninstall leaves no Job behind.
            self.cleaned_up.add(key)
        elif kind in PHASES and rng.random() < 0.3:
            annotations[DELETE_POLICY] = "HookSucceeded"
            self.cleaned_up.add(key)
        elif kind not in PHASES and rng.random() < 0.2:
            annotations["addonset.dev/prune"] = "false"
        self.objects[name][key] = {"kind": kind, "value": 0, "shape": 0, "annotations": annotations}

    def some_object(self, name):
        return self.rng.choice([key for key in self.objects[name] if key.startswith("object")])

    def install(self, name):
        for kind in (None, None, None, *self.rng.sample(PHASES[:3], 1), *self.rng.sample(PHASES[3:], 1)):
            self.add(name, kind)
        self.step(name)

    def edit(self, name):
        rng, objects = self.rng, self.objects[name]
        objects[self.some_object(name)]["shape"] += 1
        for key in rng.sample(list(objects), 3):
            what = rng.choice(("value", "drop", "wave"))
            if what == "drop":
                del objects[key]
                self.add(name, rng.choice(PHASES) if key.startswith("hook") else None)
            elif what == "wave":
                objects[key]["annotations"][WAVE] = str(rng.randint(-1, 1))
            else:
                objects[key][what] += 1
        self.step(name)

    def release(self, name):
        """Without `prune`, a dropped object stays, and the other set adopts it."""
        self.specs[name]["prune"] = False
        self.step(name)
        key, other = self.some_object(name), self.other(name)
        fields = self.objects[name].pop(key)
        self.add(name)
        assert ("release", key) in self.step(name)
        self.objects[other][key] = fields
        self.step(other)
        self.specs[name]["prune"] = True
        self.step(name)

    def hand_over(self, name):
        """The other set asks for the object first, and is refused until this one drops it."""
        key, other = self.some_object(name), self.other(name)
        self.objects[other][key] = self.objects[name][key]
        planned = self.step(other, until=lambda: self.fleet.reason(other, "OwnershipConflict"))
        assert ("refuse", key) in planned
        del self.objects[name][key]
        self.add(name)
        waiting = {each for action, each in planned if action in ("refuse", "hold")}
        self.step(name, until=lambda: [self.fleet.ready(each) for each in SETS], unblocks=waiting)

    def hand_over_late(self, name):
        """The other set is held back on the cluster, so this one keeps the object for it."""
        key, other = self.some_object(name), self.other(name)
        self.fleet.edit(other, dependsOn=[{"name": "absent"}])
        self.fleet.observed(other)
        self.objects[name][key]["annotations"].pop("addonset.dev/prune", None)
        self.step(name)
        self.objects[other][key] = self.objects[name].pop(key)
        self.fleet.configmap(other, *self.manifests(other))
        self.fleet.reason(other, "DependencyNotReady", self.cluster)
        self.add(name)
        assert ("keep", key) in self.step(name, until=lambda: self.fleet.reason(name, "PruneBlocked"))
        self.step(other, until=lambda: [self.fleet.ready(each) for each in SETS])

    def unmatch(self, name):
        """The cluster stops matching, by its labels or by the selector, and then matches again."""
        by_label, released = self.rng.random() < 0.5, ()
        for value in ("no", "yes"):
            if by_label:
                self.labels[name] = value
            else:
                self.specs[name]["clusterSelector"] = {"matchLabels": {name: value}}
            planned = self.step(
                name,
                publish=(lambda: self.fleet.label(self.cluster, self.labels)) if by_label else None,
                until=None if value == "yes" else lambda: self.uninstalled(name),
                readopts=released,
            )
            released = [key for action, key in planned if action == "release" and key in self.objects[name]]

    def uninstalled(self, name):
        eventually(lambda: self.fleet.entry(self.cluster, name) is None)

    @staticmethod
    def other(name):
        return SETS[1 - SETS.index(name)]

    def run(self):
        for name in SETS:
            self.install(name)
        moves = [*[self.edit] * 4, self.release, self.hand_over, self.hand_over_late, self.unmatch]
        for move in self.rng.sample(moves, len(moves)):
            move(self.rng.choice(SETS))
        for name in SETS:
            assert not self.step(name), "Nothing is left to do"


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_actions_that_plan_lists_are_those_that_the_audit_log_then_shows(fleet, tmp_path, seed):
    walk = Walk(fleet, tmp_path, seed)
    walk.run()
    assert walk.seen.keys() >= {*WRITING, "release", "keep", "refuse", "wave"}
    assert walk.seen.keys() & {"PreDelete hook", "PostDelete hook"}
