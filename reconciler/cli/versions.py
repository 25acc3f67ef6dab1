"""`addonset versions`: what runs where."""

import click

from reconciler.api.encoding import Json
from reconciler.api.wording import some
from reconciler.cli.options import Management, all_namespaces_option, connected, output_option
from reconciler.cli.output import print_data, show, table, text
from reconciler.operations import read
from reconciler.operations.versions import running


def _described(row: Json) -> tuple[str, str, str, str]:
    """Clusters are grouped by what they run, whichever revision has brought it."""
    sources = "\n".join(f"{s['name']} {s['version']}" for s in row["sources"] if s["version"])
    name = row["set"] if row["kind"] == "AddonSet" else f"globaladdonset/{row['set']}"
    return name, row["phase"], sources or "-", "\n".join(row["images"]) or "-"


@click.command()
@click.argument("name", metavar="[SET]", required=False)
@all_namespaces_option
@output_option
@connected
async def versions(
    management: Management, name: str | None, all_namespaces: bool, output: str | None
) -> None:
    """Show the chart versions and images that each cluster runs, with equal clusters grouped."""
    if name and all_namespaces:
        raise click.UsageError("A set is named within one namespace: give -n instead of -A.")
    client, namespace = management.client, "" if all_namespaces else management.namespace
    only = await read.require_set(client, namespace, name) if name else None
    rows = running(await read.load_cache(client, namespace, only))
    if output:
        print_data(rows, output)
        return
    groups: dict[tuple[str, str, str, str], list[Json]] = {}
    for row in rows:
        groups.setdefault(_described(row), []).append(row)
    listing = table("SET", "REVISION", "STATE", "VERSIONS", "IMAGES", "COUNT", "CLUSTERS")
    for (set_name, phase, sources, images), group in sorted(
        groups.items(), key=lambda item: (item[0][0], -len(item[1]))
    ):
        numbers = ", ".join(dict.fromkeys(str(row["revisionNumber"] or row["revision"]) for row in group))
        names = [
            row["cluster"] if row["namespace"] == namespace else f"{row['namespace']}/{row['cluster']}"
            for row in group
        ]
        listing.add_row(*map(text, (set_name, numbers, phase, sources, images, len(group), some(names, 5))))
    show(listing if rows else text("No set has reached a cluster here. Try -A, or: addonset status"))
