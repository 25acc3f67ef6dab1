"""The part of the surface that only the running product shows: exit codes, JSON, metrics, routes and Events.

One fleet is taken through a rollout, and each answer is reduced to its shape: keys and the types of values.
"""

import json
import subprocess
import sys
from contextlib import contextmanager

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.compatibility import snapshot
from tests.controller.test_run import listening_ports
from tests.harness import configmap, eventually, job, secret, to_yaml
from tests.harness.controller import TRACEBACK
from tests.harness.hooks import hook
from tests.harness.programs import run
from tests.harness.rollouts import CANARY, addon, failing, good, reach, stages

# What lies under these keys is the user's own data.
OPAQUE = ("labels", "old", "new", "spec", "data")
# Whether the others are recorded depends on timing.
EVENTS = {"NewRevision", "Pruned", "Repaired"}


def add_shape(surface, path, value):
    surface[path].add(type(value).__name__)
    if isinstance(value, dict) and not path.endswith(tuple(f".{key}" for key in OPAQUE)):
        for key, inner in value.items():
            add_shape(surface, f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            add_shape(surface, f"{path}[]", inner)


class Recorder:
    def __init__(self, fleet):
        self.surface = snapshot.new_surface()
        self._fleet = fleet

    def command(self, line, when="", **options):
        done = self._fleet.cli(*line.split(), check=False, **options)
        assert TRACEBACK not in done.stderr  # A crash exits with 1, too.
        self.surface[f"addonset {line}{when and f', {when}'}"].add(f"exits with {done.returncode}")
        if "-o json" in line and done.stdout:
            add_shape(self.surface, f"addonset {line}: $", json.loads(done.stdout))

    def route(self, server, origin, path, **params):
        with requests.Session() as session:
            session.trust_env = False
            response = session.get(origin + path, params=params, timeout=60)
        media = response.headers["Content-Type"].partition(";")[0]
        self.surface[f"{server} GET {path}"].add(f"answers {response.status_code} {media}")
        if media == "application/json":
            add_shape(self.surface, f"{server} GET {path}: $", response.json())
        return response.text

    def metrics(self, text):
        for family in text_string_to_metric_families(text):
            labels = {f"has the label {label}" for sample in family.samples for label in sample.labels}
            self.surface[f"metric {family.name}"] |= {family.type, *labels}


@contextmanager
def dashboard(fleet):
    command = [sys.executable, "-m", "reconciler", "ui", "--port=0", "--kubeconfig"]
    with subprocess.Popen([*command, fleet.management.kubeconfig], stdout=subprocess.PIPE, text=True) as ui:
        try:
            yield ui.stdout.readline().split()[-1].rstrip("/")
        finally:
            ui.kill()


def test_exit_codes_json_keys_metrics_routes_and_events_stay(fleet):
    fleet.controller.start("--listen", "127.0.0.1:0", "--log-format", "json")
    (port,) = eventually(lambda: listening_ports(fleet.controller.pid))
    address = f"127.0.0.1:{port}"
    record = Recorder(fleet)
    canary, other = fleet.cluster(labels=CANARY), fleet.cluster()
    fleet.configmap("web", *addon("1", secret("dropped")))
    fleet.addonset("web", prune=True, drift={"policy": "Repair"}, rollout=stages(rest={"approval": True}))
    good(fleet)
    record.command("wait web", "when it is Ready")
    record.command("plan web", "with nothing to change")
    record.command("rollout status web --watch", "when it is complete")

    fleet.configmap("web", *addon("2", job("once"), hook("check", "PostSync")))
    reach(fleet, "Passed", "AwaitingApproval")
    other.delete("ConfigMap", "settings")
    eventually(lambda: other.get("ConfigMap", "settings"))
    eventually(lambda: "Repaired" in {event["reason"] for event in fleet.events("web")})
    fleet.phase("web", "Ready", other)
    reach(fleet, "Passed", "AwaitingApproval")
    record.command("wait web --timeout 0", "when it is not Ready")
    for line in ("status", "status web", "cluster list", "rollout status web", "rollout history web"):
        record.command(f"{line} -o json")
    record.command("rollout diff web -o json")
    immutable = to_yaml(*addon("3", job("once", image="other:1"), hook("check", "PostSync")))
    edit = to_yaml(configmap("web", {"manifests.yaml": immutable}))
    record.command("plan web -f - -o json", "with a refusal", input=edit)
    record.command("plan web -f - --fail-on-refusal", "with a refusal", input=edit)
    record.command("plan absent")
    record.command("status absent")
    record.command("status --no-such-flag")
    record.command("pack web - -o json", input=to_yaml(configmap("settings")))
    record.command("render - -o json", input=to_yaml(configmap("settings")))
    record.command("render -", "with a broken manifest", input="kind: [")

    for path in ("/healthz", "/readyz"):
        record.route("controller", f"http://{address}", path)
    record.metrics(record.route("controller", f"http://{address}", "/metrics"))
    with dashboard(fleet) as origin:
        chosen = {"set": f"AddonSet/{fleet.namespace}/web", "cluster": f"{fleet.namespace}/{canary.name}"}
        for path in ("/", "/api/grid", "/api/cell", "/api/diff", "/api/advice"):
            record.route("dashboard", origin, path, **chosen)
        record.route("dashboard", origin, "/api/cell")

    fleet.register("unreadable", kubeconfig="not a kubeconfig")
    record.command("plan web -o json", "with a cluster out of reach")
    fleet.unregister("unreadable")
    fleet.configmap("web", *failing("4"))
    record.command("rollout status web --watch", "when it halts")
    assert fleet.observed("web")["status"]["rollout"]["state"] in ("Halted", "RolledBack")

    eventually(lambda: {event["reason"] for event in fleet.events("web")} >= EVENTS)
    for event in fleet.events("web"):
        if event["reason"] in EVENTS:
            record.surface[f"Event {event['reason']}"].add(event["type"])
    fleet.controller.stop()  # So that the log ends with a whole line.
    for line in fleet.controller.logs().splitlines():
        if line.startswith("{"):
            add_shape(record.surface, "addonset run --log-format json: $", json.loads(line))
    snapshot.check("running", record.surface)


def test_the_json_of_sandbox_up_keeps_its_keys(shared, tmp_path):
    assert shared.sandbox  # It skips the test where there are no servers.
    sandbox, place = [sys.executable, "-m", "reconciler", "sandbox"], ["--dir", tmp_path / "sandbox"]
    surface = snapshot.new_surface()
    try:
        done = run([*sandbox, "up", *place, "--clusters=1", "-o", "json"], timeout=300)
        add_shape(surface, "addonset sandbox up -o json: $", json.loads(done.stdout))
    finally:
        run([*sandbox, "down", *place], check=False)
    snapshot.check("sandbox", surface)
