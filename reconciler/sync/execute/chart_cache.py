"""Renders a revision's charts for one cluster, and keeps the result beside the ledger.

A chart may generate passwords or look things up, so it is rendered again only when its inputs change, and
drift is repaired from the saved result. The one before is kept too, for a rollback.
"""

import time
from collections.abc import Mapping

import orjson

from reconciler.api import names
from reconciler.api.base import seconds
from reconciler.api.encoding import canonical, digest
from reconciler.kube import blobs
from reconciler.kube.discovery import SECRETS
from reconciler.sources.helm import Helm, Release, Target, capabilities
from reconciler.sources.render import Renderer, Rendering
from reconciler.sources.revision import Source
from reconciler.sources.values import ClusterValues
from reconciler.sync.state.context import Context

FORMAT = 1

_TYPE = f"{names.GROUP}/rendering"
_NAMESPACE = names.LEDGER_NAMESPACE
_KEPT = 3


def hard_intervals(ctx: Context) -> dict[str, float]:
    """The charts that are rendered again on a timer. A cluster under ApplyOnce would not get the result."""
    spec = ctx.policy.spec
    refreshed = ((r.name, r.refresh) for r in spec.resources if r.chart and not spec.once)
    return {
        name: max(seconds(r.interval), 1) for name, r in refreshed if r and r.hard and r.policy == "Always"
    }


async def _released_by_helm(ctx: Context, release: str, namespace: str) -> bool:
    selector = f"owner=helm,name={release},status in (deployed,superseded)"
    return bool(await ctx.connection.client.list(SECRETS.path(namespace), selector, metadata=True))


async def _saved(ctx: Context, name: str) -> dict[str, bytes] | None:
    try:
        data = await blobs.read(ctx.connection.client, _NAMESPACE, name)
        if data is None:
            return None
        stored = orjson.loads(data)
        blobs.check_format(stored["format"], FORMAT, f"The rendering in Secret {_NAMESPACE}/{name}")
        return {path: text.encode() for path, text in stored["files"].items()}
    except (blobs.Damaged, ValueError, KeyError, TypeError):
        return None


async def _save(ctx: Context, prefix: str, name: str, files: Mapping[str, bytes]) -> None:
    client, ref = ctx.connection.client, ctx.policy.ref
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
    keep = (name, *[other for other in found if len(other) == len(name)][-_KEPT:], *ctx.ledger.proven)
    for stale in (other for other in found if not other.startswith(keep)):
        await client.delete(SECRETS.path(_NAMESPACE, stale))


def _name(ctx: Context, release: Release) -> tuple[str, str]:
    prefix = f"addonset-chart-{digest(ctx.policy.ref.id, release.name)}-"
    hard = any(
        r.chart and r.name == release.name and r.refresh and r.refresh.hard for r in ctx.policy.spec.resources
    )
    inputs = (
        release.digest,
        release.namespace,
        canonical(release.values),
        ctx.policy.hard_refresh + (ctx.policy.refresh if hard else ""),
        ctx.client.user or "",
    )
    return prefix, prefix + digest(*inputs)


async def _files(
    ctx: Context, helm: Helm, renderer: Renderer, source: Source, values: ClusterValues, save: bool
) -> tuple[str, Mapping[str, bytes]]:
    ledger, chart = ctx.ledger, source.info.name
    namespace = renderer.revision.shape.target_namespace
    if str(source.info) not in ledger.installed and await _released_by_helm(ctx, chart, namespace):
        ledger.installed.append(str(source.info))
    release = renderer.release(source, values, upgrade=str(source.info) in ledger.installed)
    prefix, name = _name(ctx, release)
    saved, now = await _saved(ctx, name), time.monotonic()
    interval = hard_intervals(ctx).get(chart)
    if saved is not None and not (
        interval and now - ctx.memory.rendered_at.setdefault(chart, now) >= interval
    ):
        return name, saved
    client = ctx.connection.client
    files = await helm.render(
        release, Target(client.credentials, ctx.client.user, await capabilities(client))
    )
    ctx.memory.rendered_at[chart] = time.monotonic()
    if save and files != saved:
        await _save(ctx, prefix, name, files)
    return name, files


async def render(
    ctx: Context, helm: Helm, renderer: Renderer, values: ClusterValues, *, save: bool = True
) -> Rendering:
    """What this cluster gets of the revision."""
    rendered = {
        s.info.name: await _files(ctx, helm, renderer, s, values, save) for s in renderer.revision.charts
    }
    ctx.charts = [name for name, _ in rendered.values()]
    return await renderer.render(values, {chart: files for chart, (_, files) in rendered.items()})
