"""`addonset run` as a process: how it refuses to start, what it listens on, and what it outlives."""

import asyncio
import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import requests

from reconciler.controller import kopf_adapter
from tests.harness import configmap, eventually
from tests.harness.management import own_management
from tests.harness.programs import run
from tests.harness.proxy import Proxy


def refusal(kubeconfig, *flags):
    done = run([sys.executable, "-m", "reconciler", "run", "--kubeconfig", kubeconfig, *flags], check=False)
    assert done.returncode != 0
    (line,) = done.stderr.strip().splitlines()
    return line


def listening_ports(pid):
    sockets = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sockets.add(os.readlink(link))
    tables = [path for name in ("tcp", "tcp6") if (path := Path(f"/proc/{pid}/net/{name}")).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {int(r[1].split(":")[1], 16) for r in rows if r[3] == "0A" and f"socket:[{r[9]}]" in sockets}


def test_without_the_crds_it_says_how_to_install_them(cluster):
    assert "kubectl apply --server-side -f crds/" in refusal(cluster.kubeconfig)


def test_a_missing_kubeconfig_a_dead_server_and_a_taken_port_each_give_one_clear_line(shared, tmp_path):
    plane, path = shared.management, tmp_path / "kubeconfig"
    assert "Cannot read the kubeconfig" in refusal(path)
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        path.write_text(plane.token_kubeconfig().replace(plane.server, f"https://{address}"))
        assert "the connection was refused" in refusal(path)
        taken.listen()
        assert f"Cannot listen on {address}" in refusal(plane.kubeconfig, "--listen", address)


def test_without_permissions_it_names_the_one_that_it_lacks(shared, tmp_path):
    path = tmp_path / "kubeconfig"
    path.write_text(shared.management.kubeconfig_for("nobody"))
    done = run([sys.executable, "-m", "reconciler", "run", "--kubeconfig", path], check=False, timeout=60)
    assert done.returncode != 0 and "Traceback" not in done.stderr
    assert 'User "nobody" cannot list' in done.stderr.splitlines()[-1]


def test_a_port_is_opened_only_with_listen_and_serves_health_and_metrics(fleet, cluster):
    fleet.configmap("web", configmap("web"))
    fleet.addonset("web")
    fleet.ready("web")
    assert listening_ports(fleet.controller.pid) == set()
    assert fleet.controller.stop() == 0

    logged = len(fleet.controller.logs())
    fleet.controller.start("--listen", "127.0.0.1:0", "--log-format", "json")
    (port,) = eventually(lambda: listening_ports(fleet.controller.pid))
    with requests.Session() as session:
        session.trust_env = False

        def get(path):
            return session.get(f"http://127.0.0.1:{port}{path}", timeout=30)

        assert get("/healthz").status_code == 200
        eventually(lambda: get("/readyz").status_code == 200)
        labels = f'kind="AddonSet",set="web",set_namespace="{fleet.namespace}",state="ready"'
        eventually(lambda: f"addonset_set_clusters{{{labels}}} 1.0" in get("/metrics").text)
        served = 'addonset_served_clusters{reachable="true"} '
        eventually(lambda: f"{served}1.0" in get("/metrics").text)
        fleet.unregister(cluster)
        eventually(lambda: f"{served}0.0" in get("/metrics").text)
    assert [json.loads(line) for line in fleet.controller.logs()[logged:].splitlines()]


def test_what_changed_during_an_outage_of_the_management_cluster_is_caught_up_with(fleet):
    staying, leaving = fleet.clusters(2)
    with Proxy(fleet.management) as proxy:
        fleet.controller.start(kubeconfig=proxy.kubeconfig)
        fleet.configmap("web", configmap("web", {"v": "1"}))
        fleet.addonset("web")
        fleet.ready("web")

        outage = proxy.drop(lambda r: True, times=None)
        proxy.cut()
        fleet.unregister(leaving)
        fleet.configmap("web", configmap("web", {"v": "2"}))
        fleet.configmap("new", configmap("new"))
        fleet.addonset("new")
        outage.wait(25)
        outage.remove()

        fleet.ready("web", clusters=1)
        fleet.ready("new", clusters=1)
        assert staying.get("ConfigMap", "web")["data"] == {"v": "2"}
        eventually(lambda: fleet.binding(leaving) is None)
        fleet.controller.stop()


def test_it_ends_when_the_management_cluster_goes_back_in_time(fleet, cluster):
    with Proxy(fleet.management) as proxy:
        fleet.controller.start(kubeconfig=proxy.kubeconfig)
        fleet.configmap("web", configmap("web"))
        fleet.addonset("web")
        fleet.ready("web")
        restored = {"metadata": {"resourceVersion": "2", "uid": "restored"}}
        proxy.answer(lambda r: r.method == "PUT" and "/leases/" in r.path, 200, restored)
        eventually(lambda: not fleet.controller.running)
    assert "as after a restore of etcd" in fleet.controller.logs().splitlines()[-1]
    assert fleet.controller.stop() == 1


def test_it_ends_with_a_clear_line_when_its_crd_is_deleted(shared):
    with own_management(shared) as fleet:
        cluster = fleet.cluster()
        fleet.configmap("web", configmap("web"))
        fleet.addonset("web")
        fleet.ready("web")
        fleet.management.delete("CustomResourceDefinition", "addonsets.addonset.dev")
        eventually(lambda: not fleet.controller.running, 60)
        assert "CRD has been deleted" in fleet.controller.logs().splitlines()[-1]
        assert fleet.controller.stop() == 1
        assert cluster.get("ConfigMap", "web")


def test_a_task_that_swallows_its_cancellation_does_not_keep_the_process_alive():
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        await asyncio.sleep(60)

    async def main():
        task = asyncio.create_task(stubborn())
        await asyncio.sleep(0)
        await kopf_adapter.end_leftovers()
        return task.done()

    assert asyncio.run(main())
