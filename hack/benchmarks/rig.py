"""What both benchmarks stand on: a management cluster, the controller as a process, and gauges for both."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import orjson

from reconciler.api import names
from reconciler.api.base import unix_time
from reconciler.api.encoding import Json, dig
from reconciler.api.sets import ADDON_SET, api_path
from reconciler.kube import kubeconfig
from reconciler.kube.client import APPLY, Client
from reconciler.kube.discovery import CONFIG_MAPS, SECRETS
from reconciler.sandbox import seed
from reconciler.sandbox.local import Sandbox
from reconciler.sandbox.plane import ControlPlane
from reconciler.sandbox.processes import Process
from reconciler.sources.local import content_hash

AGENT = "benchmark"


class Write(NamedTuple):
    time: float
    resource: str
    name: str
    manager: str


def say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def client_for(plane: ControlPlane, width: int = 8) -> Client:
    return Client(kubeconfig.load(str(plane.kubeconfig)), width=width)


class Audit:
    """The writes that an API server has accepted since this was made, by its own clock."""

    def __init__(self, plane: ControlPlane) -> None:
        self._path = plane.audit_log
        self._offset = self._path.stat().st_size

    def writes(self) -> Iterator[Write]:
        with self._path.open("rb") as log:
            log.seek(self._offset)
            for event in (orjson.loads(line) for line in log if line.endswith(b"\n")):
                uri, target = event["requestURI"], event.get("objectRef") or {}
                accepted = event["responseStatus"]["code"] < 300 and "dryRun" not in uri
                if accepted and event["user"]["username"] != "system:apiserver":
                    manager = (
                        AGENT
                        if f"fieldManager={AGENT}" in uri
                        else event.get("userAgent", "").partition("/")[0]
                    )
                    yield Write(
                        unix_time(event["stageTimestamp"]),
                        target.get("resource", ""),
                        target.get("name", ""),
                        manager,
                    )


async def until(
    check: Callable[[], Awaitable[object]], what: str, timeout: float = 3600, pause: float = 0.25
) -> None:
    deadline = time.monotonic() + timeout
    while not await check():
        if time.monotonic() > deadline:
            raise SystemExit(f"Gave up waiting for {what} after {timeout:g} s.")
        await asyncio.sleep(pause)


async def quiet(limit: float = 45) -> None:
    """Wait for the machine to calm down: an API server works on for a while after it has got new CRDs."""

    def ticks() -> tuple[int, int]:
        numbers = [int(word) for word in Path("/proc/stat").read_text().split("\n")[0].split()[1:9]]
        return numbers[3] + numbers[4], sum(numbers)

    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        idle, total = ticks()
        await asyncio.sleep(1)
        idle_now, total_now = ticks()
        if idle_now - idle > 0.7 * (total_now - total):
            return
    say("The machine did not calm down; the next figure may be too high.")


class Rig:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.management = sandbox.add(seed.MANAGEMENT, controllers=False, namespace=seed.NAMESPACE)
        seed.prepare_management(self.management.admin)
        self.client = client_for(self.management, 16)
        self.controller: Process | None = None
        self._hashes: dict[str, str] = {}

    def start_controller(self) -> None:
        command = [sys.executable, "-m", "reconciler", "run", "--kubeconfig", str(self.management.kubeconfig)]
        self.controller = self.sandbox.processes.spawn(
            "the controller", command, self.sandbox.directory / "controller.log"
        )

    def stop_controller(self) -> None:
        if self.controller:
            self.controller.popen.send_signal(signal.SIGTERM)
            self.controller.popen.wait(120)
        self.controller = None

    def cpu(self) -> float:
        """Seconds that the controller has used."""
        assert self.controller
        if self.controller.popen.poll() is not None:
            raise SystemExit("The controller has ended, so there is nothing to measure.")
        fields = Path(f"/proc/{self.controller.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory(self) -> float:
        """The controller's resident size in MiB."""
        assert self.controller
        return (
            int(Path(f"/proc/{self.controller.pid}/statm").read_text().split()[1])
            * os.sysconf("SC_PAGE_SIZE")
            / 2**20
        )

    async def controller_at_rest(self) -> None:
        async def resting() -> bool:
            before = self.cpu()
            await asyncio.sleep(1)
            return self.cpu() - before < 0.15

        await until(resting, "the controller to rest", pause=0)

    async def apply(self, path: str, obj: Json) -> None:
        params = {"fieldManager": AGENT, "force": "true"}
        await self.client.request("PATCH", path, obj, params=params, content_type=APPLY, metadata=True)

    async def register(self, name: str, config: str, labels: Mapping[str, str]) -> None:
        secret = seed.cluster_secret(name, config, labels)
        await self.apply(SECRETS.path(seed.NAMESPACE, secret["metadata"]["name"]), secret)

    async def source(self, config_map: Json) -> None:
        """Replaced whole, as `kubectl replace` does."""
        name, params = config_map["metadata"]["name"], {"fieldManager": AGENT}
        method, path = ("PUT", name) if name in self._hashes else ("POST", "")
        self._hashes[name] = content_hash(config_map)
        await self.client.request(
            method, CONFIG_MAPS.path(seed.NAMESPACE, path), config_map, params=params, metadata=True
        )

    async def addon_set(self, name: str, selector: Mapping[str, str], **spec: object) -> None:
        sources = [{"kind": "ConfigMap", "name": name}]
        spec = {
            "clusterSelector": {"matchLabels": selector},
            "strategy": "UpgradeOnChange",
            "resources": sources,
        } | spec
        obj = {"apiVersion": names.API_VERSION, "kind": ADDON_SET, "metadata": {"name": name}, "spec": spec}
        await self.apply(api_path(ADDON_SET, seed.NAMESPACE, name), obj)

    async def reached(self, name: str, count: str, clusters: int) -> None:
        """Wait until the set as it is now is `applied` or `ready` on so many clusters."""

        async def check() -> bool:
            obj = await self.client.get(api_path(ADDON_SET, seed.NAMESPACE, name)) or {}
            status = obj["status"]
            hashes = [resource.get("hash") for resource in status.get("resources") or ()]
            current = status["observedGeneration"] == obj["metadata"]["generation"] and hashes == [
                self._hashes[name]
            ]
            return bool(current and dig(status, "clusters", count) == clusters)

        await until(check, f"{name} to be {count} on {clusters} clusters")
