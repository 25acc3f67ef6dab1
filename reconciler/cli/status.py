"""`addonset status`: which cluster has what."""

from collections import Counter
from typing import Any

import click
from rich.text import Text

from reconciler.api.encoding import Json
from reconciler.api.sets import SetRef
from reconciler.cli.live import Frame, follow
from reconciler.cli.options import Management, all_namespaces_option, argocd_option, connected, output_option
from reconciler.cli.output import PHASE_STYLES, table, text
from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.status import conditions
from reconciler.operations import read

_PLAIN_REASONS = ("Applied", "Progressing")


def _data(cache: Cache, one: bool) -> Json:
    refs = sorted(cache.sets, key=lambda ref: (ref.name, ref.namespace))
    clusters = []
    for cluster in cache.clusters.values():
        cells = [cell for ref in refs if (cell := read.cell(cache, cluster, ref))]
        if cells or not one:
            clusters.append(
                {
                    "namespace": cluster.namespace,
                    "name": cluster.name,
                    "labels": cluster.labels,
                    "sets": cells,
                }
            )
    return {"sets": [ref._asdict() | cache.stored[ref].status for ref in refs], "clusters": clusters}


def _state(cell: Json | None) -> Text:
    if cell is None:
        return text("-", "dim")
    detail = "behind" if cell["reason"] in _PLAIN_REASONS and cell.get("behind") else cell["reason"]
    return text(
        cell["phase"] + ("" if detail in _PLAIN_REASONS else f" ({detail})"), PHASE_STYLES[cell["phase"]]
    )


def _headline(ref: SetRef, status: Json) -> Text:
    ready, counts = conditions.find(status.get("conditions"), "Ready"), status.get("clusters") or {}
    if not ready:
        return text(f"{ref}: not seen by the controller yet. Is it running?", "yellow")
    style = "green" if ready["status"] == "True" else "cyan" if ready["reason"] == "Progressing" else "red"
    tally = f"{counts.get('ready', 0)}/{counts.get('matched', 0)} ready"
    stale = text(
        " Not up to date: ApplyOnce applies no change." if read.not_applied(status) else "", "yellow"
    )
    return Text.assemble(
        text(f"{ref}: ", "bold"), text(f"{tally}, {ready['reason']}. ", style), text(ready["message"]), stale
    )


def _grid(cache: Cache, everywhere: bool) -> list[Any]:
    if not (cache.sets or cache.clusters):
        return [text("No sets and no clusters here. Try -A, or: addonset cluster add")]
    # Sets of one name in several namespaces share a column, since no cluster sees two of them.
    columns = sorted({(ref.name, ref.kind) for ref in cache.sets})
    grid = table(*(["NAMESPACE"] if everywhere else []), "CLUSTER", *(name for name, _ in columns))
    for cluster in cache.clusters.values():
        refs = (SetRef(kind, cluster.namespace if kind == "AddonSet" else "", name) for name, kind in columns)
        cells = (read.cell(cache, cluster, ref) if ref in cache.sets else None for ref in refs)
        grid.add_row(
            *([text(cluster.namespace)] if everywhere else []), text(cluster.name), *map(_state, cells)
        )
    return [grid, "", *(_headline(ref, cache.stored[ref].status) for ref in sorted(cache.sets))]


def _running(cell: Json, source: Json) -> str | None:
    same = (
        r for r in cell.get("resources", ()) if (r["kind"], r["name"]) == (source["kind"], source["name"])
    )
    return next((resource.get("version") for resource in same), None)


def _detail(cache: Cache) -> list[Any]:
    (ref,) = cache.sets
    status = cache.stored[ref].status
    cells = [
        (cluster, cell) for cluster in cache.clusters.values() if (cell := read.cell(cache, cluster, ref))
    ]
    sources = table("SOURCE", "HASH", "NEWEST VERSION", "RUNNING", "DIGEST")
    for source in status.get("resources") or ():
        counts = Counter(filter(None, (_running(cell, source) for _, cell in cells)))
        running = ", ".join(f"{version} on {count}" for version, count in counts.most_common()) or "-"
        described = (source.get("hash", "-"), source.get("version", "-"), running, source.get("digest", "-"))
        sources.add_row(text(f"{source['kind']} {source['name']}"), *map(text, described))
    rollout, clusters = (
        status.get("rollout") or {},
        table("CLUSTER", "STATE", "REVISION", "VERSION", "MESSAGE"),
    )
    for cluster, cell in cells:
        number = f" ({cell['revisionNumber']})" if "revisionNumber" in cell else ""
        versions = ", ".join(r["version"] for r in cell.get("resources", ()) if "version" in r) or "-"
        failed = (
            cluster.id in rollout.get("failedClusters", ()) and cell.get("revision") != rollout["revision"]
        )
        message = f"Revision {rollout['revision']} failed here. " if failed else ""
        clusters.add_row(
            text(cluster.name if ref.namespace else cluster.id),
            _state(cell),
            *map(
                text,
                (
                    (cell.get("runs") or cell.get("revision") or "-") + number,
                    versions,
                    message + cell.get("message", ""),
                ),
            ),
        )
    warnings = [*(status.get("warnings") or ()), *filter(None, [read.not_applied(status)])]
    return [
        _headline(ref, status),
        *(text(f"Warning: {w}", "yellow") for w in warnings),
        "",
        sources,
        "",
        clusters,
    ]


@click.command()
@click.argument("name", metavar="[SET]", required=False)
@click.option("-w", "--watch", is_flag=True, help="Keep showing it as it changes.")
@all_namespaces_option
@argocd_option
@output_option
@connected
async def status(
    management: Management,
    name: str | None,
    watch: bool,
    all_namespaces: bool,
    argocd: bool,
    output: str | None,
) -> None:
    """Show every set on every cluster, or one set in detail."""
    client, namespace = management.client, "" if all_namespaces else management.namespace
    if name and all_namespaces:
        raise click.UsageError("A set is named within one namespace: give -n instead of -A.")

    async def frame() -> Frame:
        only = await read.require_set(client, namespace, name) if name else None
        cache = await read.load_cache(client, namespace, only, argocd=argocd)
        return (
            _data(cache, bool(name)),
            _detail(cache) if name else _grid(cache, all_namespaces),
            False,
        )

    await follow(client, namespace, frame, output, watch)
