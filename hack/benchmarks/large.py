"""A real management API server, and a fleet of simulated workload clusters that grows size by size."""

import asyncio
import resource
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from itertools import count, pairwise
from pathlib import Path

from hack.benchmarks import addons
from hack.benchmarks.rig import AGENT, Audit, Rig, say, until
from reconciler.api.base import seconds
from reconciler.api.encoding import Json
from reconciler.api.sets import BINDING, api_path
from reconciler.kube.client import Client
from reconciler.kube.credentials import Credentials
from reconciler.kube.discovery import SECRETS
from reconciler.manifests.documents import dump_yaml
from reconciler.manifests.pack import pack
from reconciler.sandbox import pki, seed
from reconciler.sandbox.local import Sandbox
from reconciler.sync.concurrency import each

SETS = [f"set-{number}" for number in range(10)]
_EVERY = {"fleet": "large"}
POLL = "5m"
_FEW = 10
_IDLE = 70
"""A whole round of the checks of 1,000 clusters."""
_KINDS = 6


class Large:
    def __init__(self, sandbox: Sandbox) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        self.rig = Rig(sandbox)
        self.size = 0
        self.drifting = False
        self._edited_at = 0.0
        self._tags = count()
        self._authority = pki.Authority("simulator")
        pem, log, pair = (
            sandbox.directory / "simulator.pem",
            sandbox.directory / "simulator.log",
            self._authority.server(),
        )
        pem.write_bytes(pair.certificate + pair.key)
        command = [sys.executable, "-m", "hack.benchmarks.simulator", str(pem)]
        simulator = sandbox.processes.spawn("the simulator", command, log, cwd=Path(__file__).parents[2])
        simulator.wait_until(lambda: log.read_text().endswith("\n"))
        self._server = f"https://127.0.0.1:{int(log.read_text())}"
        self.control = Client(Credentials(f"{self._server}/control", ca=self._authority.certificate))

    async def ask(self, **order: object) -> Json:
        return await self.control.request("POST", "/", order)

    async def _register(self, name: str, few: bool = False) -> None:
        config = Credentials(
            f"{self._server}/{name}", ca=self._authority.certificate, token=name
        ).kubeconfig()
        await self.rig.register(name, dump_yaml([config]), _EVERY | ({"few": "true"} if few else {}))

    async def _settled(self, clusters: int) -> None:
        for name in SETS:
            await self.rig.reached(name, "ready", clusters)
        await self.rig.controller_at_rest()

    async def _write_source(self, name: str) -> str:
        """Gives the image that the new content has."""
        tag = f"v{next(self._tags)}"
        (source,) = pack(name, None, {"addon.yaml": dump_yaml(addons.small_set(name, tag)).encode()})
        self._edited_at = time.time()
        await self.rig.source(source)
        return f"example.com/{name}:{tag}"

    async def begin(self) -> None:
        for name in (*SETS, "few"):
            await self._write_source(name)
            await self.rig.addon_set(name, {"few": "true"} if name == "few" else _EVERY)
        self.rig.start_controller()

    async def _until_live(self, name: str, clusters: int) -> float:
        image = await self._write_source(name)

        async def live() -> bool:
            return bool((await self.ask(image=image))["clusters"] >= clusters)

        await until(live, f"{image} on {clusters} clusters", pause=0.1)
        return float((await self.ask(image=image))["at"] - self._edited_at)

    async def edit(self, clusters: int) -> Json:
        audit, cpu = Audit(self.rig.management), self.rig.cpu()
        live = await self._until_live(SETS[0], clusters)
        await self.rig.reached(SETS[0], "ready", clusters)
        ready, used = time.time() - self._edited_at, self.rig.cpu() - cpu
        await self.rig.controller_at_rest()
        writes = sum(write.manager != AGENT and write.resource != "leases" for write in audit.writes())
        return {"live": live, "ready": ready, "cpu_ms": 1000 * used / clusters, "writes": writes / clusters}

    async def _edits(self, clusters: int, times: int) -> Json:
        runs = [await self.edit(clusters) for _ in range(times)]
        return {key: statistics.median(run[key] for run in runs) for key in runs[0]}

    async def grow_to(self, size: int) -> Json:
        added = range(self.size, size)
        if self.size:  # Installing a million objects would take far longer than all that is measured.
            await self.ask(copy=[f"c{number}" for number in added])
        await each(added, lambda number: self._register(f"c{number}", number < _FEW))
        await self._settled(size)
        self.size = size
        edit = await self._edits(size, 3)
        return {"clusters": size, "memory": self.rig.memory(), **edit}

    async def _writes_during(self, work: Awaitable[None]) -> int:
        audit, before = Audit(self.rig.management), (await self.ask())["writes"]
        await work
        return int(
            (await self.ask())["writes"]
            - before
            + sum(write.resource != "leases" for write in audit.writes())
        )

    async def idle(self, duration: float = _IDLE) -> Json:
        cpu = self.rig.cpu()
        writes = await self._writes_during(asyncio.sleep(duration))
        return {
            "cpu_percent": 100 * (self.rig.cpu() - cpu) / duration,
            "writes": writes,
            "memory": self.rig.memory(),
        }

    async def restart(self) -> Json:
        async def again() -> None:
            self.rig.stop_controller()
            self.rig.start_controller()
            await asyncio.sleep(3)
            await self.rig.controller_at_rest()

        began = time.monotonic()
        writes = await self._writes_during(again())
        found = {"writes": writes, "seconds": time.monotonic() - began, "memory": self.rig.memory()}
        await self._few_edit()  # One that serves nothing writes nothing either.
        return found

    async def hanging(self) -> Json:
        """An edit reaches the other nine tenths, beside the same edit with none hanging."""
        hung = [f"c{number}" for number in range(5, self.size, 10)]
        times: dict[str, list[float]] = {"usual": [], "others": []}
        for name, hanging in [("usual", []), ("others", hung)] * 9:
            await self.ask(hang=hanging)
            times[name].append(await self._until_live(SETS[0], self.size - len(hanging)))
            await self.ask(hang=[])
            await self._settled(self.size)
        say(f"hanging, each edit: {times}")
        return {name: statistics.median(found) for name, found in times.items()}

    async def _few_edit(self) -> float:
        took = await self._until_live("few", min(_FEW, self.size))
        await self.rig.reached("few", "ready", min(_FEW, self.size))
        return took

    async def big_addon(self) -> Json:
        """Another set's edits, and the Lease, while a 5 MB addon is parsed and stored three times over."""
        usual = statistics.median([await self._few_edit() for _ in range(5)])
        await self.rig.addon_set("big", {"nobody": "true"})
        audit, during = Audit(self.rig.management), []
        for crds in (340, 341, 342):
            for part in reversed(
                pack("big", None, {"addon.yaml": addons.generated(crds, 76 + crds % 3).new})
            ):
                await self.rig.source(part)
            during.append(await self._few_edit())
            await self.rig.reached("big", "matched", 0)
        renewals = [write.time for write in audit.writes() if write.resource == "leases"]
        return {"usual": usual, "during": max(during), "lease_gap": max(b - a for a, b in pairwise(renewals))}

    async def _come_and_go(self, names: Sequence[str]) -> None:
        await self.ask(copy=names)
        await each(names, self._register)
        await self._settled(self.size + len(names))
        await each(
            names, lambda name: self.rig.client.delete(SECRETS.path(seed.NAMESPACE, f"{name}-kubeconfig"))
        )

        async def gone() -> bool:
            return not await self.rig.client.get(api_path(BINDING, seed.NAMESPACE, names[-1]), metadata=True)

        await until(gone, "the bindings to go")
        await self.ask(forget=names)

    async def growth(self) -> Json:
        """Memory before and after each kind of churn. One round of each comes first, to reach its peak."""

        async def unrelated(number: int) -> None:
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": f"other-{number}"}}
            await self.rig.apply(
                SECRETS.path(seed.NAMESPACE, f"other-{number}"), secret | {"stringData": {"key": "x" * 4096}}
            )

        await self._come_and_go([f"warm{number}" for number in range(50)])
        memory = {"before": self.rig.memory()}
        for _ in range(200):
            await self._until_live("few", min(_FEW, self.size))
        memory["edits"] = self.rig.memory()
        for batch in range(10):
            await self._come_and_go([f"guest{batch}-{number}" for number in range(50)])
        memory["clusters"] = self.rig.memory()
        await each(range(5000), unrelated)
        await self.rig.controller_at_rest()
        return memory | {"secrets": self.rig.memory()}

    async def _set_drift(self, **drift: str) -> None:
        for name in SETS:
            await self.rig.addon_set(name, _EVERY, drift=drift)
        for name in SETS:
            await self.rig.reached(name, "ready", self.size)
        self.drifting = drift["policy"] != "Ignore"

    async def polling(self) -> Json:
        """Polling never rests, so one whole round is measured."""
        await self._set_drift(policy="Repair", interval=POLL)
        return await self.idle(seconds(POLL))

    async def watching(self) -> Json:
        async def opened() -> bool:
            return bool((await self.ask())["watches"] >= _KINDS * self.size)

        await self._set_drift(policy="Repair")
        await until(opened, "the watches to open")
        await self.rig.controller_at_rest()
        return await self.idle()

    async def without_drift(self) -> None:
        if self.drifting:
            await self._set_drift(policy="Ignore")
            await self.restart()


async def run(
    sizes: Sequence[int], study_at: int, studies: Sequence[str], keep: Callable[[Json], None]
) -> None:
    """`keep` gets the results whenever they have grown, so a long run that is cut short loses none."""
    results: Json = {"sizes": [], "study_at": study_at}

    with Sandbox() as sandbox:
        large = Large(sandbox)
        await large.begin()
        for size in sorted(sizes):
            await large.without_drift()
            results["sizes"].append(await large.grow_to(size))
            say(f"{results['sizes'][-1]}")
            keep(results)
            for name in studies if size == study_at else ():
                results[name] = await getattr(large, name)()
                say(f"{name}: {results[name]}")
                keep(results)
        await large.control.close()
        await large.rig.client.close()
