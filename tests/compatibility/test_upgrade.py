"""Today's controller takes over from the released one, in the middle of a rollout.

The released code comes from Git's history. The test sees only what a user sees: the API servers, their audit
logs and the `addonset` command.
"""

import base64
import json
import random
import sys

import pytest

from tests.harness import configmap, deployment, eventually, rollouts, to_yaml
from tests.harness.charts import ChartRepository
from tests.harness.hooks import created, hook, release
from tests.harness.management import own_management
from tests.harness.programs import ROOT, run, unavailable

RELEASE = "339024cf6288595c947b975b107b2b671e8514c3"
SETTLED = ("packed", "once", "chart")
# No `lookup` keeps this password, so it survives only if the stored rendering is read.
CHART = {
    "templates/password.yaml": """
apiVersion: v1
kind: Secret
metadata: {name: password}
data: {password: {{ randAlphaNum 24 | b64enc }}}
""",
    "templates/database.yaml": to_yaml(
        deployment("database"), hook("init", "post-install,post-upgrade", key="helm.sh/hook")
    ),
}


@pytest.fixture
def released(tmp_path, program):
    """A folder with the release's `reconciler` and `crds`."""
    git, folder = [program("git"), "-C", ROOT], tmp_path / "released"
    if run([*git, "cat-file", "-e", RELEASE], check=False).returncode:
        unavailable(f"Git's history lacks the release, {RELEASE[:7]}. Use a clone, and git fetch --unshallow")
    folder.mkdir()
    run([*git, "archive", "-o", tmp_path / "released.tar", RELEASE, "reconciler", "crds"])
    run(["tar", "-xf", tmp_path / "released.tar", "-C", folder])
    return folder


def environment_of(folder):
    """In it, `python -m reconciler` is the code in that folder."""
    env = {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
    found = run([sys.executable, "-c", "import reconciler; print(reconciler.__file__)"], env=env).stdout
    assert found.strip() == str(folder / "reconciler" / "__init__.py")
    return env


def install_crds(fleet, folder):
    fleet.management.kubectl("apply", "--server-side", "--force-conflicts", "-f", folder / "crds")
    fleet.management.kubectl("wait", "--for=condition=Established", "--timeout=60s", "-f", folder / "crds")


def publish_pack(fleet, objects, env=None):
    """Returns the pack's ConfigMaps."""
    packed = fleet.cli("pack", "packed", "-", "-o", "json", input=to_yaml(*objects), env=env).stdout
    fleet.management.kubectl("apply", "--server-side", "-f", "-", input=packed)
    return json.loads(packed).get("items", [json.loads(packed)])


def noise(name):
    """Two of these do not fit in one ConfigMap, even gzipped."""
    return configmap(name, {"noise": base64.b64encode(random.Random(name).randbytes(600_000)).decode()})


def written(cluster, mark):
    return {(w.resource, w.name) for w in cluster.audit.writes_since(mark) if not w.ledger}


def passwords(clusters):
    return [cluster.get("Secret", "password")["data"] for cluster in clusters]


def test_todays_controller_takes_over_a_rollout_from_the_release_and_disturbs_nothing(
    shared, released, tmp_path
):
    old = environment_of(released)
    with own_management(shared, crds=False) as fleet, ChartRepository(tmp_path / "charts") as repository:
        # The release installs four sets.
        install_crds(fleet, released)
        fleet.controller.start(env=old)
        clusters = canary, other = fleet.cluster(labels=rollouts.CANARY), fleet.cluster()
        assert len(publish_pack(fleet, [noise("big-1"), noise("big-2"), deployment("agent")], old)) > 1
        fleet.addonset("packed", prune=True)
        fleet.configmap("once", configmap("once", {"v": "1"}))
        fleet.addonset("once", strategy="ApplyOnce")
        repository.publish(CHART)
        source = {"url": repository.origin, "name": "demo", "version": "1.0.0", "insecure": True}
        resources = [{"kind": "HelmChart", "name": "demo", "chart": source}]
        fleet.addonset("chart", resources=resources, drift={"policy": "Repair"})
        oldest = rollouts.install(fleet, rollout=rollouts.stages())
        for name in SETTLED:
            fleet.cli("wait", name, "--timeout=100s", env=old)
        fleet.configmap("once", configmap("once", {"v": "2"}))
        fleet.configmap("web", *rollouts.addon("2"))
        rollouts.good(fleet)

        # It is stopped while the canary's hook runs, and the other cluster waits for its turn.
        fleet.configmap("web", *rollouts.addon("3", hook("check", "PostSync", held=True)))
        eventually(lambda: canary.get("Job", "check")["status"]["active"])
        rollouts.reach(fleet, "Progressing", "Pending")
        revisions = {name: fleet.observed(name)["status"]["revision"] for name in ("web", *SETTLED)}
        assert fleet.controller.stop() == 0
        assert rollouts.tags(*clusters) == ["3", "2"]
        assert all(cluster.get("Job", "init")["status"]["succeeded"] for cluster in clusters)
        generated, marks = passwords(clusters), [cluster.audit.mark() for cluster in clusters]

        # Status from before would satisfy any wait, so each set gets a request that only today's can answer.
        install_crds(fleet, ROOT)
        fleet.controller.start(env=environment_of(ROOT))
        for name in SETTLED:
            fleet.annotate(name, {"addonset.dev/refresh": "after the upgrade"})
            fleet.cli("wait", name, "--timeout=100s")
        rollouts.reach(fleet, "Progressing", "Pending")
        assert [written(*pair) for pair in zip(clusters, marks, strict=True)] == [set(), set()]

        # The rollout goes on, and writes only what the other cluster still lacked.
        release(canary, "check")
        eventually(lambda: other.get("Job", "check"))
        release(other, "check")
        assert rollouts.good(fleet) == revisions["web"]
        assert rollouts.tags(*clusters) == ["3", "3"]
        assert written(canary, marks[0]) == set()
        lacked = {("deployments", "web"), ("configmaps", "settings"), ("jobs", "check")}
        assert written(other, marks[1]) == lacked
        assert {name: fleet.status(name)["revision"] for name in revisions} == revisions
        assert passwords(clusters) == generated

        # What the release stored still works: a revision, a chart's rendering and a ledger.
        fleet.cli("rollout", "undo", "web", "--to", "1")
        eventually(lambda: all(fleet.phase("web", "Ready", c)["revision"] == oldest for c in clusters))
        assert rollouts.tags(*clusters) == ["1", "1"]
        canary.delete("Secret", "password")
        assert eventually(lambda: passwords(clusters)) == generated
        publish_pack(fleet, [deployment("agent")])
        eventually(lambda: not any(cluster.get("ConfigMap", "big-1") for cluster in clusters))

        assert [cluster.get("ConfigMap", "once")["data"] for cluster in clusters] == [{"v": "1"}] * 2
        assert [created(*pair, "jobs") for pair in zip(clusters, marks, strict=True)] == [[], ["check"]]
