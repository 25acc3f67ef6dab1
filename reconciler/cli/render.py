"""`addonset render`: the objects in manifest files, as the controller reads them. Offline."""

import asyncio

import click
import orjson

from reconciler.api.encoding import Json
from reconciler.cli.files import load_files, read_files, warn
from reconciler.manifests.documents import dump_yaml, load_yaml
from reconciler.manifests.read import Entry


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1)
@click.option(
    "--set", "set_file", metavar="FILE", help="A set: print what it makes of the sources in FILE..."
)
@click.option(
    "--cluster", "cluster_file", metavar="FILE", help="The Cluster, or kubeconfig Secret, to do that for."
)
@click.option("--name", help="Which set, where the file holds several.")
@click.option("-n", "--namespace", default="default", help="The namespace of a set that names none.")
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True)
def render(
    files: tuple[str, ...],
    set_file: str | None,
    cluster_file: str | None,
    name: str | None,
    namespace: str,
    output: str,
) -> None:
    """Print the objects in manifest files as the controller reads them.

    FILE is a file, a folder, or - for standard input. With -o json the objects form one array.

    With --set, FILE holds the ConfigMaps and Secrets that the set names, or the plain manifests of its one
    ConfigMap. Variables and patches are applied, and the objects come in the order of their waves and hooks.
    """
    if set_file:
        objects = asyncio.run(_render_set(set_file, cluster_file, files, name, namespace))
    elif cluster_file or not files:
        raise click.UsageError("--cluster needs --set." if cluster_file else "Missing argument 'FILE...'.")
    else:
        objects = [manifest.load() for manifest in read_files(load_files(files)).manifests]
    _print(objects, output)


async def _render_set(
    set_file: str, cluster_file: str | None, arguments: tuple[str, ...], name: str | None, namespace: str
) -> list[Json]:
    # These bring in the whole engine, which plain files do not need.
    from reconciler.cli.standins import StandIns
    from reconciler.operations import render as operation

    files = StandIns([set_file, *([cluster_file] if cluster_file else []), *arguments])
    addon_set = operation.choose_set(files, name, namespace)
    home = addon_set.ref.namespace or namespace
    if cluster_file:
        # Read whole, since a variable may point into its status.
        documents = [d for f in load_files([cluster_file]) for d in load_yaml(f.data, f.path, sensitive=True)]
        cluster = operation.choose_cluster(documents, cluster_file, home)
        if not addon_set.spec.cluster_selector.matches(cluster.labels):
            warn(f"The set's clusterSelector does not match cluster {cluster.name}.")
    else:
        cluster = operation.example_cluster(home)
    if source := await operation.absent_source(addon_set, files):
        named = load_files([argument for argument in arguments if argument != "-"])
        entries = {file.name: Entry("", file.path, file.data) for file in named}
        files.objects += operation.pack_source(source, entries, addon_set, cluster)
    rendered = await operation.render_for(addon_set, cluster, files)
    for warning in rendered.warnings:
        warn(warning)
    return rendered.objects


def _print(objects: list[Json], output: str) -> None:
    # Bytes, so that the output is UTF-8 whatever the locale.
    if output == "json":
        click.echo(orjson.dumps(objects, option=orjson.OPT_INDENT_2))
    else:
        click.echo(dump_yaml(objects).encode(), nl=False)
