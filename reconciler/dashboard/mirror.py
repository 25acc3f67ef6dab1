"""A copy of the fleet that watches keep current, so an open page costs the API server next to nothing."""

import asyncio
from contextlib import suppress
from functools import partial

import orjson

from reconciler.api.encoding import Json, digest
from reconciler.api.errors import Problem
from reconciler.api.sets import ADDON_SET, BINDING, GLOBAL_SET, AddonSet, SetRef, api_path
from reconciler.fleet.runtime.cache import Binding, Cache, StoredSet
from reconciler.fleet.status import conditions
from reconciler.kube.client import Client
from reconciler.kube.errors import KubeError
from reconciler.kube.informer import Informer, Key
from reconciler.operations import read

_CLUSTERS_EVERY = 3.0


class Mirror:
    def __init__(self, client: Client, namespace: str, cache: Cache) -> None:
        self.client = client
        self.cache = cache
        self._namespace = namespace
        self._grid: tuple[str, bytes] | None = None
        self._informers = [
            Informer(client, api_path(BINDING, namespace), self._binding),
            Informer(client, api_path(ADDON_SET, namespace), partial(self._set, ADDON_SET)),
            Informer(client, api_path(GLOBAL_SET), partial(self._set, GLOBAL_SET)),
        ]

    async def run(self) -> None:
        await asyncio.gather(self._follow_clusters(), *(informer.run() for informer in self._informers))

    async def _follow_clusters(self) -> None:
        while True:
            await asyncio.sleep(max(_CLUSTERS_EVERY, len(self.cache.clusters) / 100))
            with suppress(KubeError):
                await read.load_clusters(self.client, self._namespace, self.cache)
            self._grid = None

    def _binding(self, key: Key, obj: Json | None) -> None:
        self.cache.bindings.pop(key, None)
        self.cache.bindings.update({key: Binding.of(obj)} if obj else {})
        self._grid = None

    def _set(self, kind: str, key: Key, obj: Json | None) -> None:
        ref, self._grid = SetRef(kind, *key), None
        self.cache.sets.pop(ref, None)
        self.cache.stored.pop(ref, None)
        with suppress(Problem):
            if obj:
                self.cache.sets[ref] = AddonSet.of(obj)
                self.cache.stored[ref] = StoredSet("", obj.get("status") or {})

    def _describe(self, ref: SetRef) -> Json:
        status = self.cache.stored[ref].status
        ready = conditions.find(status.get("conditions"), "Ready")
        return (
            ref._asdict()
            | {key: status.get(key) for key in ("revision", "clusters", "rollout")}
            | {"ready": ready}
        )

    def grid(self) -> tuple[str, bytes]:
        """A tag, and the grid as JSON. A cell is its set's index, phase, reason, and whether it lags."""
        if self._grid is None:
            cache = self.cache
            refs = sorted(cache.sets, key=lambda ref: (ref.name, ref))
            clusters = []
            for cluster in cache.clusters.values():
                visible = (
                    (index, ref) for index, ref in enumerate(refs) if ref.namespace in ("", cluster.namespace)
                )
                found = ((index, read.cell(cache, cluster, ref)) for index, ref in visible)
                cells = [
                    (index, cell["phase"], cell["reason"], "behind" in cell) for index, cell in found if cell
                ]
                clusters.append(
                    {
                        "namespace": cluster.namespace,
                        "name": cluster.name,
                        "labels": cluster.labels,
                        "cells": cells,
                    }
                )
            error = self._informers[0].error
            data = orjson.dumps(
                {"sets": list(map(self._describe, refs)), "clusters": clusters, "error": error and str(error)}
            )
            self._grid = (f'"{digest(data)}"', data)
        return self._grid
