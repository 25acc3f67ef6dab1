"""Ledgers, revisions and histories outlive the release that wrote them.

The files in format-1/ are what the first release stores, before gzip. They must never be edited.
"""

import asyncio
import base64
import gzip
import hashlib
import json
from pathlib import Path

import pytest

from reconciler.api.errors import Problem
from reconciler.api.sets import AddonSet
from reconciler.fleet.rollout import history
from reconciler.fleet.rollout.identity import Claim, claim_on
from reconciler.kube import kubeconfig
from reconciler.kube.client import Client
from reconciler.manifests.model import ObjectKey
from reconciler.sources.revision import Revision
from reconciler.sources.store import RevisionStore
from reconciler.sync.ledger import encoding
from tests.harness import configmap, consistently, eventually

GOLDEN = Path(__file__).parent / "format-1"


def lost(stored, again, path=""):
    """The places where `again` lacks what was stored. It may hold more."""
    if isinstance(stored, dict) and isinstance(again, dict):
        return [p for key, value in stored.items() for p in lost(value, again.get(key), f"{path}/{key}")]
    if isinstance(stored, list) and isinstance(again, list) and len(stored) == len(again):
        return [p for n, value in enumerate(stored) for p in lost(value, again[n], f"{path}/{n}")]
    return [] if stored == again or path == "/format" else [path]


def packed(data):
    return base64.b64encode(gzip.compress(data)).decode()


def test_the_fixtures_of_format_1_are_as_they_were_released():
    found = {path.name: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in GOLDEN.iterdir()}
    assert found == {
        "history.json": "16770301950c2b59",
        "ledger.json": "656d5d77526c070b",
        "revision-9279a5786e2d6381.txt": "4b7277e822c7ecf5",
    }


def test_a_ledger_of_format_1_opens_whole():
    data = (GOLDEN / "ledger.json").read_bytes()
    ledger = encoding.decode(data)
    assert ledger.objects[ObjectKey("batch", "Job", "calico", "init")].hash == "00000000000000cc"
    assert lost(json.loads(data), json.loads(encoding.encode(ledger))) == []
    assert ledger.ref.slug == "calico-94cd88d2f3819353", "its Secret would not be found"


def test_a_history_of_format_1_opens_whole():
    data = (GOLDEN / "history.json").read_bytes()
    opened = history.from_secret({"metadata": {"name": "history"}, "data": {"data.gz": packed(data)}})
    assert opened.rolling_back and opened.rollout.soak_since == 1767323045.5
    assert lost(json.loads(data), json.loads(json.dumps(opened.wire()))) == []


def test_a_ledger_and_a_history_of_format_1_are_of_one_line_and_are_saved_in_format_2():
    ledger = encoding.decode((GOLDEN / "ledger.json").read_bytes())
    opened = history.from_secret(
        {"metadata": {"name": ""}, "data": {"data.gz": packed((GOLDEN / "history.json").read_bytes())}}
    )
    assert (json.loads(encoding.encode(ledger))["format"], opened.wire()["format"]) == (2, 2)
    assert opened.line == "5b1f1d0e-0000-4000-8000-000000000004"
    assert claim_on(ledger, "any", opened, None) == Claim.OTHER_LINE
    ledger.begin(opened.good, ledger.run, 0)
    assert claim_on(ledger, "any", opened, None) == Claim.OURS


def test_a_ledger_and_a_history_of_format_2_open_whole():
    ledger, stored = (
        (GOLDEN.with_name("format-2") / name).read_bytes() for name in ("ledger.json", "history.json")
    )
    assert json.loads(encoding.encode(encoding.decode(ledger))) == json.loads(ledger)
    opened = history.from_secret({"metadata": {"name": "history"}, "data": {"data.gz": packed(stored)}})
    assert lost(json.loads(stored), json.loads(json.dumps(opened.wire()))) == []


def test_a_revision_of_format_1_opens_whole_under_the_same_name():
    (path,) = GOLDEN.glob("revision-*.txt")
    revision = Revision.decode(path.read_bytes(), path.stem.removeprefix("revision-"))
    assert [manifest.key.name for manifest in revision.parse().manifests] == ["a", "b"]
    assert revision.missing == ["Secret missing"]
    (header, _, files), again = path.read_bytes().partition(b"\n"), revision.encode().partition(b"\n")
    assert lost(json.loads(header), json.loads(again[0])) == []
    assert again[2] == files


class Stored:
    """The Secret in which a set that is Ready keeps one of the three."""

    def __init__(self, fleet, cluster, what):
        self._client, self._namespace = (
            (cluster, "kube-system") if what == "ledger" else (fleet.management, None)
        )
        (secret,) = self._client.list("Secret", self._namespace, labels=f"addonset.dev/{what}")
        self._name = secret["metadata"]["name"]

    @property
    def encoded(self):
        return self._client.get("Secret", self._name, self._namespace)["data"]["data.gz"]

    @property
    def content(self):
        return gzip.decompress(base64.b64decode(self.encoded))

    def overwrite(self, encoded):
        self._client.patch("Secret", self._name, {"data": {"data.gz": encoded}}, self._namespace)
        return encoded


def release(fleet, version, *names):
    fleet.configmap("web", *(configmap(name, {"v": version}) for name in ("web", *names)))


def installed(fleet, cluster):
    release(fleet, "1", "old")
    fleet.addonset("web", prune=True, pruneDelay="0s")
    fleet.ready("web")
    return cluster.get("ConfigMap", "web")


@pytest.mark.parametrize("what", ["ledger", "history"])
def test_a_ledger_or_history_of_a_newer_format_is_left_alone_and_so_is_the_cluster(fleet, cluster, what):
    before = installed(fleet, cluster)
    stored = Stored(fleet, cluster, what)
    readable, newer = stored.encoded, stored.overwrite(packed(b'{"format": 99, "unheard": "of"}'))
    release(fleet, "2")
    eventually(lambda: "Upgrade addonset" in fleet.condition("web")["message"])
    assert fleet.condition("web")["status"] == "False"
    consistently(lambda: stored.encoded == newer and cluster.get("ConfigMap", "web") == before, 1)

    stored.overwrite(readable)
    fleet.ready("web")
    eventually(lambda: cluster.get("ConfigMap", "old") is None)


def test_a_revision_of_a_newer_format_is_left_alone_while_the_sources_serve_in_its_place(fleet, cluster):
    installed(fleet, cluster)
    fleet.controller.stop()
    stored = Stored(fleet, cluster, "revision")
    newer = stored.overwrite(packed(b'{"format": 99}\n'))

    fleet.controller.start()
    joined = fleet.cluster()
    fleet.ready("web")
    assert joined.get("ConfigMap", "web")
    assert stored.encoded == newer


DAMAGE = {"ledger": packed(b'{"format": 1}'), "history": "bm90IGd6aXA=", "revision": packed(b"x" * 99)[:24]}


def test_a_damaged_ledger_history_and_revision_are_rebuilt_and_no_object_is_harmed(fleet, cluster):
    before = installed(fleet, cluster)
    fleet.controller.stop()
    secrets = {what: Stored(fleet, cluster, what) for what in DAMAGE}
    revision = secrets["revision"].content
    for what, stored in secrets.items():
        stored.overwrite(DAMAGE[what])

    fleet.controller.start()
    eventually(lambda: all(stored.encoded != DAMAGE[what] for what, stored in secrets.items()))
    eventually(lambda: encoding.decode(secrets["ledger"].content).applied)
    assert secrets["revision"].content == revision
    assert json.loads(secrets["history"].content)["target"] == fleet.ready("web")["status"]["revision"]
    assert cluster.get("ConfigMap", "web") == before

    release(fleet, "2")
    eventually(lambda: cluster.get("ConfigMap", "old") is None)


def test_a_damaged_revision_alone_is_stored_again_at_the_next_start(fleet, cluster):
    installed(fleet, cluster)
    fleet.controller.stop()
    stored = Stored(fleet, cluster, "revision")
    good = stored.content
    damaged = stored.overwrite(packed(good.replace(b"name: old", b"name: odd")))

    fleet.controller.start()
    joined = fleet.cluster()
    fleet.ready("web")
    assert stored.encoded != damaged and stored.content == good
    assert joined.get("ConfigMap", "old") and not joined.get("ConfigMap", "odd")


@pytest.mark.parametrize("harm", ["damaged", "deleted", "unlabelled"])
def test_a_ledger_that_is_harmed_under_a_running_controller_is_rebuilt(fleet, cluster, harm):
    before = installed(fleet, cluster)
    stored, name = Stored(fleet, cluster, "ledger"), cluster.ledgers()[0]["metadata"]["name"]
    if harm == "damaged":
        stored.overwrite(DAMAGE["history"])
    elif harm == "deleted":
        cluster.delete("Secret", name, "kube-system")
    else:
        cluster.patch("Secret", name, {"metadata": {"labels": None}}, "kube-system")

    release(fleet, "1", "old", "new")
    fleet.ready("web")
    assert len(cluster.ledgers()) == 1
    assert {key.name for key in encoding.decode(stored.content).objects} == {"web", "old", "new"}
    assert cluster.get("ConfigMap", "web") == before


async def test_a_revision_of_a_newer_format_is_not_saved_over_while_it_is_being_read_again(fleet, cluster):
    installed(fleet, cluster)
    addon_set, revision = AddonSet.of(fleet.get("web")), fleet.status("web")["revision"]
    fleet.controller.stop()
    async with Client(kubeconfig.load(str(fleet.management.kubeconfig))) as client:
        store, stored = (
            RevisionStore(client, addon_set.ref, fleet.namespace),
            Stored(fleet, cluster, "revision"),
        )
        ours = await store.read(revision)
        newer = stored.overwrite(packed(b'{"format": 99}\n'))
        with pytest.raises(Problem, match="format 99"):
            await store.read(revision)
        await asyncio.gather(store.read(revision), store.save(ours, addon_set), return_exceptions=True)
    assert stored.encoded == newer
