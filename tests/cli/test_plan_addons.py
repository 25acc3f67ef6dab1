"""For each real upgrade, what `plan` predicts is what the controller then does, down to the field."""

import json

from reconciler.sync.fields.diff import differences
from reconciler.sync.fields.paths import dotted
from tests.harness import eventually
from tests.harness.releases import TAKES_NEW_CALICO

UPGRADES = (
    "flannel",
    *(["calico"] if TAKES_NEW_CALICO else []),
    "csi-driver-nfs",
    "ingress-nginx",
    "metrics-server",
)


def live_objects(cluster, manifests):
    keys = {(m["kind"], m["metadata"]["name"]): m["metadata"].get("namespace", "default") for m in manifests}
    return {(kind, name): cluster.get(kind, name, namespace) for (kind, name), namespace in keys.items()}


def what_happened(before, after, written):
    done = {}
    for key, old in before.items():
        new = after[key]
        if key[0] == "Job" and old is None:  # ingress-nginx's delete themselves, so only the audit log tells
            done |= {key: ("create", [])} if key[1] in written else {}
        elif old is None or new is None or old["metadata"]["uid"] != new["metadata"]["uid"]:
            done[key] = ("create" if old is None else "prune" if new is None else "recreate", [])
        elif paths := [
            dotted(d.path) for d in differences(old, new) if "deployment.kubernetes.io/" not in str(d.path)
        ]:
            done[key] = ("change", sorted(paths))
    return done


def test_plan_predicts_each_real_upgrade(fleet, addons, tmp_path):
    cluster = fleet.fresh_cluster()
    for name in UPGRADES:
        old, new = sorted((addons / name).iterdir())
        manifests = [
            m for release in (old, new) for m in json.loads(fleet.cli("render", release, "-o", "json").stdout)
        ]
        packs = [json.loads(fleet.cli("pack", name, release, "-o", "json").stdout) for release in (old, new)]
        fleet.management.apply(packs[0])
        fleet.addonset(name, targetNamespace="default", prune=True, pruneDelay="0s", immutableChanges="Auto")
        fleet.running(name, cluster, 120)
        eventually(lambda: not cluster.list("Job", "ingress-nginx"))
        before, mark = live_objects(cluster, manifests), cluster.audit.mark()

        (tmp_path / "edit.json").write_text(json.dumps(packs[1]))
        result = fleet.cli("plan", name, "-f", tmp_path / "edit.json", "-o", "json", check=False)
        assert result.returncode == 1, result.stderr
        assert cluster.audit.writes_since(mark) == []
        (group,) = json.loads(result.stdout)["groups"]
        predicted = {
            (c["kind"], c["name"]): (c["action"], sorted(field["path"] for field in c.get("fields", [])))
            for c in group["changes"]
            if c["action"] != "keep"
        }
        kept = [c["name"] for c in group["changes"] if c["action"] == "keep"]

        fleet.management.apply(packs[1])
        fleet.running(name, cluster, 120)
        written = {write.name for write in cluster.audit.writes_since(mark) if write.resource == "jobs"}
        assert what_happened(before, live_objects(cluster, manifests), written) == predicted, name
        assert len(kept) == (2 if name == "calico" else 0)
        assert fleet.cli("plan", name, check=False).returncode == 0
