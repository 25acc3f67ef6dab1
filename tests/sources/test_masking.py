"""What a chart makes of a secret reaches no plan, status, Event or log, now or after the secret changes.

format-1/rendering.json is what the first release saved for CHART with the password OLD. Never edit it.
"""

import base64
import gzip
import hashlib
import json
import os
import re
from pathlib import Path
from urllib.parse import quote_plus

import pytest

from reconciler.api import names
from reconciler.sources.chart_output import ChartOutput
from tests.harness import eventually, secret, to_yaml
from tests.harness.charts import ChartRepository

FORMAT_1 = Path(__file__).parent / "format-1" / "rendering.json"
OLD, NEW = "Zq7/hunter2&xylophone", "Kv9/swordfish&quagmire"
CHART = """
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  image: db:{{ .Values.tag }}
  {{- if .Values.password }}
  url: db://admin:{{ urlquery .Values.password }}@db
  basic: {{ printf "admin:%s" .Values.password | b64enc }}
  sum: {{ sha256sum .Values.password | quote }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: generated}
stringData: {key: {{ randAlphaNum 16 | quote }}}
{{- if .Values.invalid }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: refused
  labels: {login: {{ urlquery .Values.password | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: named-{{ sha256sum .Values.password | trunc 16 }}
  labels: {login: "not valid"}
{{- end }}
"""
MASKED = {f"data.{key}": ("***", "***") for key in ("url", "basic", "sum")}


def leaks(text):
    forms = (
        form
        for password in (OLD, NEW)
        for form in (
            quote_plus(password),
            base64.b64encode(f"admin:{password}".encode()).decode()[8:],
            hashlib.sha256(password.encode()).hexdigest(),
        )
    )
    return [form for form in forms if form[:12] in text or form[-12:] in text]


class Demo:
    """A set of CHART, whose password is in the Secret `login`."""

    def __init__(self, fleet, repository, folder):
        self.fleet, self.repository, self.file = fleet, repository, folder / "edit.yaml"
        self.login = "login"

    def resources(self, *, logs_in=True, **values):
        source = {"url": self.repository.origin, "insecure": True, "values": {"tag": "v1"} | values}
        source["valuesFrom"] = [{"kind": "Secret", "name": self.login}] if logs_in else []
        return [{"kind": "HelmChart", "name": "demo", "chart": source}]

    def set_password(self, password, name="login"):
        self.fleet.secret(name, data={"values.yaml": json.dumps({"password": password})})

    def install(self, name="login"):
        self.set_password(OLD, name)
        self.fleet.addonset("demo", resources=self.resources(), drift={"policy": "Repair"})
        self.fleet.ready("demo")

    def plan(self, password=None, name="login", **options):
        """The changes to the ConfigMap."""
        live = self.fleet.get("demo")
        spec = live["spec"] | {"resources": self.resources(**options)}
        files = [
            {"apiVersion": live["apiVersion"], "kind": "AddonSet", "metadata": {"name": "demo"}, "spec": spec}
        ]
        if password:
            text = json.dumps({"password": password})
            files.append(secret(name, {"values.yaml": text}, labels={names.SOURCE_LABEL: "true"}))
        self.file.write_text(to_yaml(*files))
        done = self.fleet.cli("plan", "demo", "-f", self.file, "-o", "json", check=False)
        assert leaks(done.stdout + done.stderr) == []
        [group] = json.loads(done.stdout)["groups"]
        [fields] = (change["fields"] for change in group["changes"] if change["name"] == "settings")
        return {field["path"]: (field.get("old"), field.get("new")) for field in fields}


@pytest.fixture
def demo(fleet, tmp_path):
    with ChartRepository(tmp_path / "charts") as repository:
        repository.publish({"templates/all.yaml": CHART})
        yield Demo(fleet, repository, tmp_path)


def saved(cluster):
    [found] = cluster.list("Secret", "kube-system", labels=names.RENDERING_LABEL)
    return found


def content(stored):
    return json.loads(gzip.decompress(base64.b64decode(stored["data"]["data.gz"])))


@pytest.mark.parametrize(
    ("login", "name"), [("login", "login"), ("${CLUSTER_NAME}-login", "cluster-1-login")]
)
def test_plan_masks_both_sides_of_what_derives_from_a_secret_and_shows_the_rest(fleet, demo, login, name):
    cluster, demo.login = fleet.cluster(), login
    demo.install(name)
    assert quote_plus(OLD) in cluster.get("ConfigMap", "settings")["data"]["url"]
    image = {"data.image": ("db:v1", "db:v2")}
    assert demo.plan(NEW, name, tag="v2") == MASKED | image
    assert demo.plan(logs_in=False, tag="v2") == dict.fromkeys(MASKED, ("***", None)) | image


def test_a_refusal_that_quotes_a_derived_value_is_masked_everywhere_and_after_a_restart(fleet, demo):
    cluster = fleet.cluster()
    demo.install()
    demo.set_password(NEW)
    fleet.edit("demo", resources=demo.resources(invalid=True))
    fleet.reason("demo", "ApplyFailed", cluster, containing='Invalid value: "***"')
    assert demo.plan(invalid=True, tag="v2") == {"data.image": ("db:v1", "db:v2")}

    fleet.controller.restart()
    fleet.annotate("demo", {names.REFRESH: "again"})
    fleet.observed("demo")
    fleet.reason("demo", "ApplyFailed", cluster, containing='Invalid value: "***"')
    events = eventually(lambda: [e for e in fleet.management.list("Event") if "Invalid value" in str(e)])
    shown = [
        fleet.describe(),
        str(events),
        fleet.controller.logs(),
        fleet.cli("rollout", "diff", "demo").stdout,
    ]
    assert leaks("".join(shown)) == []


def test_what_was_learnt_is_saved_and_helm_is_not_run_for_it_again(fleet, demo, tmp_path):
    cluster = fleet.cluster()
    demo.install()
    fleet.controller.stop()
    cluster.patch("ConfigMap", "settings", {"data": {"sum": "drifted", "image": "db:v0"}})

    broken = tmp_path / "bin" / "helm"
    broken.parent.mkdir()
    broken.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\nexit 1\n")
    broken.chmod(0o755)
    env = {"PATH": f"{broken.parent}:{os.environ['PATH']}"}
    planned = fleet.cli("plan", "demo", env=env, check=False).stdout
    assert "data.sum: *** → ***" in planned and "data.image: db:v0 → db:v1" in planned
    assert not (tmp_path / "ran").exists()
    fleet.edit("demo", resources=demo.resources(tag="v2"))
    fleet.cli("plan", "demo", env=env, check=False)
    assert (tmp_path / "ran").exists(), "this helm is not the one that plan uses"


def test_a_rendering_of_format_1_keeps_its_files_and_is_masked(fleet, demo):
    cluster = fleet.cluster()
    demo.install()
    fleet.controller.stop()
    released = json.loads(FORMAT_1.read_bytes())
    assert released["format"] == 1 and ChartOutput.decode(FORMAT_1.read_bytes(), "It").derived is None
    packed = base64.b64encode(gzip.compress(FORMAT_1.read_bytes())).decode()
    as_released = {"metadata": {"annotations": None}, "data": {"data.gz": packed}}
    cluster.patch("Secret", saved(cluster)["metadata"]["name"], as_released, "kube-system")

    # Until a controller has opened it, nothing says what in it is public.
    assert demo.plan(logs_in=False) == dict.fromkeys(MASKED, ("***", None))
    assert demo.plan(NEW, tag="v2") == MASKED | {"data.image": ("***", "***")}
    assert content(saved(cluster)) == released

    fleet.controller.start()
    eventually(lambda: content(saved(cluster))["format"] == 2)
    assert content(saved(cluster))["files"] == released["files"]
    key = re.search(r'key: "(\w+)"', released["files"]["templates/all.yaml"])[1].encode()
    eventually(lambda: base64.b64decode(cluster.get("Secret", "generated")["data"]["key"]) == key)
    fleet.ready("demo")
    assert demo.plan(NEW, tag="v2") == MASKED | {"data.image": ("db:v1", "db:v2")}
