"""An install, an upgrade and a one-image edit on real API servers, by us, kubectl, Helm and a bare loop.

Each contender gets empty clusters. Every time runs from the command to the moment, in the API servers' own
audit logs, at which the last object that had to change was written.
"""

import asyncio
import statistics
import time
from asyncio.subprocess import DEVNULL
from collections.abc import Awaitable, Callable, Sequence
from itertools import pairwise
from pathlib import Path

from hack.benchmarks.addons import Addon
from hack.benchmarks.rig import Audit, Rig, client_for, quiet, say, until
from reconciler.api.encoding import Json
from reconciler.kube.client import APPLY
from reconciler.kube.discovery import Discovery
from reconciler.manifests.model import Manifest
from reconciler.manifests.pack import pack
from reconciler.manifests.read import Entry, read
from reconciler.sandbox import programs
from reconciler.sandbox.local import Sandbox
from reconciler.sandbox.plane import ControlPlane
from reconciler.sync.plan.desired import serialise

Go = Callable[[], Awaitable[object]]
Contender = Callable[[bytes, Sequence[Manifest]], Awaitable[Go]]
"""Given the manifests and those of them that changed, it does what is not timed and gives what is."""


def _changed(before: bytes, after: bytes) -> list[Manifest]:
    old, new = (read([Entry("", "addon.yaml", data)]).manifests for data in (before, after))
    return [manifest for manifest in new if manifest.hash not in {m.hash for m in old}]


class Race:
    def __init__(self, sandbox: Sandbox, count: int) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.directory
        self.planes: list[ControlPlane] = []
        self.count = count
        self.parallelism = count

    def empty_clusters(self, contender: str) -> None:
        for plane in self.planes:
            self.sandbox.remove(plane)
        self.planes = [
            self.sandbox.add(f"{contender}-{n}", controllers=False, start=False) for n in range(self.count)
        ]
        self.sandbox.start(self.planes)

    async def timed(self, contender: Contender, before: bytes, after: bytes) -> float:
        changed = _changed(before, after)
        go = await contender(after, changed)
        await quiet()
        audits, began = [Audit(plane) for plane in self.planes], time.time()
        await go()
        async with client_for(self.planes[0]) as client:
            discovery = Discovery(client)
            apis = [await discovery.find(manifest.api_version, manifest.key.kind) for manifest in changed]
        wanted = {(api.plural if api else "", m.key.name) for api, m in zip(apis, changed, strict=True)}
        ended = began
        for audit in audits:
            written = {(w.resource, w.name): w.time for w in reversed(list(audit.writes()))}
            if missing := wanted - written.keys():
                raise SystemExit(
                    f"{'/'.join(min(missing))} was never written, so there is no time to report."
                )
            ended = max(ended, *(written[key] for key in wanted))
        return ended - began

    async def _everywhere(self, program: str, *arguments: str | Path) -> None:
        slots, path = asyncio.Semaphore(self.parallelism), programs.program(program)

        async def run(plane: ControlPlane) -> None:
            own = self.folder / f"home-{plane.name}"
            async with slots:
                process = await asyncio.create_subprocess_exec(
                    path,
                    *arguments,
                    "--kubeconfig",
                    plane.kubeconfig,
                    stdout=DEVNULL,
                    stderr=DEVNULL,
                    env={"HOME": str(own)},
                )
                if await process.wait():
                    raise SystemExit(f"{program} failed on {plane.name}.")

        await asyncio.gather(*map(run, self.planes))

    async def kubectl(self, data: bytes, changed: Sequence[Manifest]) -> Go:
        (self.folder / "addon.yaml").write_bytes(data)
        return lambda: self._everywhere(
            "kubectl", "apply", "--server-side", "--force-conflicts", "-f", self.folder / "addon.yaml"
        )

    async def helm(self, data: bytes, changed: Sequence[Manifest]) -> Go:
        chart = self.folder / "chart"
        (chart / "templates").mkdir(parents=True, exist_ok=True)
        (chart / "Chart.yaml").write_text("apiVersion: v2\nname: addon\nversion: 1.0.0\n")
        (chart / "addon.yaml").write_bytes(data)
        (chart / "templates" / "all.yaml").write_text('{{ .Files.Get "addon.yaml" }}\n')
        return lambda: self._everywhere("helm", "upgrade", "--install", "addon", chart)

    async def floor(self, data: bytes, changed: Sequence[Manifest]) -> Go:
        """Only the necessary writes, serialised beforehand, over connections that are already open."""
        clients = [client_for(plane) for plane in self.planes]
        discovery, requests = Discovery(clients[0]), []
        for manifest in changed:
            api = await discovery.find(manifest.api_version, manifest.key.kind)
            assert api, f"the floor cannot order {manifest.key} after its CRD"
            requests.append(
                (api.path(manifest.key.namespace or "default", manifest.key.name), serialise(manifest.load()))
            )
        await asyncio.gather(*(client.get("/version") for client in clients for _ in range(8)))
        params = {"fieldManager": "floor", "force": "true"}

        async def go() -> None:
            await asyncio.gather(
                *(
                    client.request("PATCH", path, body, params=params, content_type=APPLY, metadata=True)
                    for client in clients
                    for path, body in requests
                )
            )
            await asyncio.gather(*(client.close() for client in clients))

        return go

    async def addonset(self, rig: Rig) -> Contender:
        for plane in self.planes:
            await rig.register(plane.name, plane.kubeconfig.read_text(), {"fleet": "real"})
        rig.start_controller()
        await asyncio.sleep(2)
        await rig.controller_at_rest()

        async def prepare(data: bytes, changed: Sequence[Manifest]) -> Go:
            (source,) = pack("addon", None, {"addon.yaml": data})
            first = not await rig.client.list("/apis/addonset.dev/v1/addonsets")

            async def go() -> None:
                await rig.source(source)
                if first:
                    await rig.addon_set("addon", {"fleet": "real"})
                await rig.reached("addon", "applied", self.count)

            return go

        return prepare

    async def repair(self, rig: Rig, victim: Manifest) -> float:
        """The longest that an object stays deleted under `drift: Repair`, tried on each cluster in turn."""
        await rig.addon_set("addon", {"fleet": "real"}, drift={"policy": "Repair"})
        await rig.reached("addon", "applied", self.count)
        await quiet()

        async def on(plane: ControlPlane) -> float:
            audit = Audit(plane)

            def times() -> list[float]:
                return [write.time for write in audit.writes() if write.name == victim.key.name]

            async def back() -> bool:
                return len(times()) > 1

            async with client_for(plane) as client:
                api = await Discovery(client).find(victim.api_version, victim.key.kind)
                assert api
                await client.delete(api.path(victim.key.namespace or "default", victim.key.name))
            await until(back, f"{victim.key} to be repaired", timeout=60, pause=0.05)
            return times()[1] - times()[0]

        return max([await on(plane) for plane in self.planes])

    async def tune_parallelism(self, data: bytes) -> None:
        """kubectl's best, tried on clusters that already have the addon."""
        go, times = await self.kubectl(data, ()), {}
        await go()
        for parallelism in sorted({2, 4, self.count}):
            self.parallelism, began = parallelism, time.monotonic()
            await go()
            times[parallelism] = time.monotonic() - began
        self.parallelism = min(times, key=times.__getitem__)


async def run(addon: Addon, count: int, contenders: Sequence[str], edits: int) -> Json:
    results: Json = {}
    last_untuned = "addonset" if "addonset" in contenders else "floor"
    with Sandbox() as sandbox:
        race = Race(sandbox, count)
        for name in ("floor", "addonset", "kubectl", "helm"):
            if name not in contenders:
                continue
            say(f"{name}: starting {count} empty clusters")
            race.empty_clusters(name)
            rig = Rig(sandbox) if name == "addonset" else None
            contender: Contender = await race.addonset(rig) if rig else getattr(race, name)
            texts = [b"", addon.old, addon.new, *map(addon.edited, range(edits))]
            times = [await race.timed(contender, *pair) for pair in pairwise(texts)]
            results[name] = {"install": times[0], "upgrade": times[1], "edit": statistics.median(times[2:])}
            say(f"{name}: {', '.join(f'{seconds:.2f}' for seconds in times)} s")
            if rig:
                results[name]["repair"] = await race.repair(rig, _changed(*texts[-2:])[0])
                rig.stop_controller()
                await rig.client.close()
                sandbox.remove(rig.management)
            if name == last_untuned and {"kubectl", "helm"} & set(contenders):
                await race.tune_parallelism(texts[-1])
        return {"addon": addon.name, "clusters": count, "parallelism": race.parallelism, "seconds": results}
