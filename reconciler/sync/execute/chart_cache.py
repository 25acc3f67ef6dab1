"""Renders a revision's charts for one cluster, and keeps the result beside the ledger.

A chart may generate passwords or look things up, so it is rendered again only when its inputs change, and
drift is repaired from the saved result. The one before is kept too, for a rollback.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import orjson

from reconciler.api import names
from reconciler.api.encoding import canonical, digest
from reconciler.api.errors import Problem
from reconciler.kube import blobs
from reconciler.kube.client import Client
from reconciler.kube.discovery import SECRETS
from reconciler.sources.helm import Helm, Release, Target, capabilities
from reconciler.sources.render import Renderer, Rendering
from reconciler.sources.revision import Source
from reconciler.sources.values import ClusterValues
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.plan.options import Options
from reconciler.sync.state.connection import Access

FORMAT = 1

_TYPE = f"{names.GROUP}/rendering"
_NAMESPACE = names.LEDGER_NAMESPACE
_KEPT = 3


async def _released_by_helm(client: Client, release: str, namespace: str) -> bool:
    selector = f"owner=helm,name={release},status in (deployed,superseded)"
    return bool(await client.list(SECRETS.path(namespace), selector, metadata=True))


async def _saved(client: Client, name: str) -> dict[str, bytes] | None:
    try:
        data = await blobs.read(client, _NAMESPACE, name)
        if data is None:
            return None
        stored = orjson.loads(data)
        blobs.check_format(stored["format"], FORMAT, f"The rendering in Secret {_NAMESPACE}/{name}")
        return {path: text.encode() for path, text in stored["files"].items()}
    except (blobs.Damaged, ValueError, KeyError, TypeError):
        return None


async def _save(client: Client, ledger: Ledger, prefix: str, name: str, files: Mapping[str, bytes]) -> None:
    ref = ledger.ref
    stored = {
        "format": FORMAT,
        "files": {path: data.decode(errors="replace") for path, data in files.items()},
    }
    await blobs.write(
        client, _NAMESPACE, name, _TYPE, {"labels": {names.RENDERING_LABEL: ref.id}}, orjson.dumps(stored)
    )
    items = await client.list(SECRETS.path(_NAMESPACE), f"{names.RENDERING_LABEL}={ref.id}", metadata=True)
    items.sort(
        key=lambda item: (
            item["metadata"]["creationTimestamp"],
            item["metadata"]["resourceVersion"].zfill(20),
        )
    )
    found = [item["metadata"]["name"] for item in items if item["metadata"]["name"].startswith(prefix)]
    # The newest few, and the one that this cluster was last Ready with however many failed after it.
    keep = (name, *[other for other in found if len(other) == len(name)][-_KEPT:], *ledger.proven)
    for stale in (other for other in found if not other.startswith(keep)):
        await client.delete(SECRETS.path(_NAMESPACE, stale))


def _name(options: Options, release: Release) -> tuple[str, str]:
    prefix = f"addonset-chart-{digest(options.ref.id, release.name)}-"
    inputs = (
        release.digest,
        release.namespace,
        canonical(release.values),
        options.hard_refresh + (options.refresh if release.name in options.hard_charts else ""),
        options.user or "",
    )
    return prefix, prefix + digest(*inputs)


@dataclass(frozen=True, slots=True)
class ChartCache:
    """One set's saved charts on one cluster."""

    helm: Helm
    access: Access
    options: Options
    ledger: Ledger
    rendered_at: dict[str, float]
    """When helm last ran for each chart. It is kept from pass to pass."""
    save: bool = True

    async def _files(
        self, renderer: Renderer, source: Source, values: ClusterValues
    ) -> tuple[str, Mapping[str, bytes]]:
        ledger, chart, client = self.ledger, source.info.name, self.access.admin
        namespace = renderer.revision.shape.target_namespace
        if str(source.info) not in ledger.installed and await _released_by_helm(client, chart, namespace):
            ledger.mark_installed([str(source.info)])
        release = renderer.release(source, values, upgrade=str(source.info) in ledger.installed)
        prefix, name = _name(self.options, release)
        saved, now = await _saved(client, name), time.monotonic()
        interval = self.options.hard_charts.get(chart)
        if saved is not None and not (interval and now - self.rendered_at.setdefault(chart, now) >= interval):
            return name, saved
        target = Target(client.credentials, self.options.user, await capabilities(client))
        files = await self.helm.render(release, target)
        self.rendered_at[chart] = time.monotonic()
        if self.save and files != saved:
            await _save(client, ledger, prefix, name, files)
        return name, files

    async def render(self, renderer: Renderer, values: ClusterValues) -> tuple[Rendering, list[str]]:
        """What this cluster gets of the revision, and the names under which its charts are saved."""
        try:
            charts = {s.info.name: await self._files(renderer, s, values) for s in renderer.revision.charts}
            rendering = await renderer.render(values, {chart: files for chart, (_, files) in charts.items()})
        except Problem as problem:
            raise Problem(problem.reason, renderer.redactor(values).scrub(problem.message)) from None
        return rendering, [name for name, _ in charts.values()]
