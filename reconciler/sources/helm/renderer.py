"""Decides when helm runs: few at a time, and once for all clusters where that is shown to be safe.

A rendering is shared only if the chart names no function that depends on the cluster, the time or chance,
and two runs agree. Anything else is rendered for each caller and never kept.
"""

import asyncio
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from reconciler.api.encoding import canonical
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.kube.client import Client
from reconciler.sources.helm import command
from reconciler.sources.helm.chart import Traits, traits_of
from reconciler.sources.helm.model import Release, Served, Target
from reconciler.sources.helm.served import capabilities, served_by
from reconciler.sources.remote import programs
from reconciler.sources.remote.memo import Cache, Flights, weight_of
from reconciler.sources.remote.model import MIB, Failure, Files, sha256

CACHE_SIZE = 64 * MIB
PATIENCE = 20
"""Seconds that a cluster waits for a run against another, which may have stopped answering."""


class Helm:
    def __init__(self, parallelism: int = 2, deadline: float = 120) -> None:
        self._deadline = deadline
        self._slots = asyncio.Semaphore(parallelism)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._reading: Flights[Traits] = Flights()
        self._asking: Flights[bool] = Flights()
        self.forget()

    def forget(self) -> None:
        """Drop the caches. A run under way stores into the old ones, so nothing from before is served."""
        self._traits: Cache[Traits] = Cache(1024)
        self._helm_3: dict[str, bool] = {}
        self._shared = _Shared()

    async def render(self, release: Release, target: Target | None) -> Files:
        """Each template's YAML by its path, with hooks and crds/. Without a target, no cluster is asked."""
        try:
            chart, traits = await self._read(release)
            if traits.unsteady_with(release.values):
                return await self._run(release, target, traits)
            return dict(await self._share(_key(chart, release, target), release, target, traits))
        except Failure as failure:
            raise Problem(Reason.RENDER_FAILED, f"HelmChart {release.name}: {failure}") from None

    async def render_stand_in(self, release: Release, target: Target | None) -> Files | None:
        """The output for the release's stand-in values, or None if there is none.

        It is only compared and never applied, so clusters share it even if the chart generates keys.
        """
        if release.stand_in is None:
            return None
        shared = self._shared
        try:
            chart, traits = await self._read(release)
            looks_up = "lookup" in traits.unsteady_with(release.values)
            second = replace(release, values=release.stand_in, stand_in=None)
            key = ("stand-in", looks_up, _key(chart, second, target))
            if (files := shared.renderings.get(key)) is None:
                if target and looks_up:
                    files = await self._run_without_lookups(second, target, traits, (shared.renderings, key))
                else:
                    files = await self._run(second, target, traits, unless=(shared.renderings, key))
                shared.renderings.put(key, files, weight_of(files))
        except (Failure, UserError):
            return None
        return dict(files)

    async def _run_without_lookups(
        self, release: Release, target: Target, traits: Traits, unless: tuple[Cache[Files], Hashable]
    ) -> Files:
        """A lookup may find the real secret in the cluster, and both outputs would then agree on it."""
        async with Client(target.credentials) as client:
            served = await served_by(client)
        if release.upgrade:
            # Some charts refuse an upgrade in which they cannot look their passwords up.
            with suppress(Failure):
                return await self._run(release, None, traits, unless, served)
        return await self._run(replace(release, upgrade=False), None, traits, unless, served)

    async def _read(self, release: Release) -> tuple[str, Traits]:
        chart = await asyncio.to_thread(sha256, release.archive)
        if (traits := self._traits.get(chart)) is None:
            traits = await self._reading.join(chart, lambda: asyncio.to_thread(traits_of, release.archive))
            self._traits.put(chart, traits)
        return chart, traits

    async def _share(self, key: Hashable, release: Release, target: Target | None, traits: Traits) -> Files:
        shared = self._shared

        async def prove() -> Files:
            first = await self._run(release, target, traits)
            second = await self._run(release, target, traits)
            if await _still_as_named(target):
                if first == second:
                    shared.renderings.put(key, first, weight_of(first))
                else:
                    shared.unsteady.put(key, True)
            return first

        if shared.renderings.get(key) is None and shared.runs.running(key):
            # What another cluster's run gave counts only once it is in the cache; its failure is its own.
            with suppress(Failure, TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    await shared.runs.join(key, prove)
        if (files := shared.renderings.get(key)) is not None:
            return files
        if shared.unsteady.get(key) or shared.runs.running(key):
            return await self._run(release, target, traits, unless=(shared.renderings, key))
        return await shared.runs.join(key, prove)

    async def _run(
        self,
        release: Release,
        target: Target | None,
        traits: Traits,
        unless: tuple[Cache[Files], Hashable] | None = None,
        served: Served | None = None,
    ) -> Files:
        """Run helm, `unless` that cache has gained that key by the time it is this caller's turn."""
        program = programs.find("helm")
        if (helm_3 := self._helm_3.get(program)) is None and target:
            helm_3 = await self._asking.join(program, lambda: command.is_helm_3(program, self._deadline))
            self._helm_3[program] = helm_3
        # One run for each cluster at a time, so that one which hangs cannot take every slot.
        turn = self._turns.setdefault(target.credentials.server, asyncio.Lock()) if target else asyncio.Lock()
        async with turn, self._slots:
            if unless and (files := unless[0].get(unless[1])) is not None:
                return files
            return await command.template(
                program, release, target, traits, helm_3=bool(helm_3), deadline=self._deadline, served=served
            )


def _key(chart: str, release: Release, target: Target | None) -> Hashable:
    values = sha256(canonical(release.values))
    return chart, release.name, release.namespace, values, release.upgrade, target and target.capabilities


class _Shared:
    def __init__(self) -> None:
        self.renderings: Cache[Files] = Cache(CACHE_SIZE)
        self.unsteady: Cache[bool] = Cache(4096)
        self.runs: Flights[Files] = Flights()


async def _still_as_named(target: Target | None) -> bool:
    """A cluster may gain an API after its hash was taken, and what it rendered then fits no other."""
    if target is None:
        return True
    try:
        async with Client(target.credentials) as client:
            return await capabilities(client) == target.capabilities
    except UserError:
        return False
