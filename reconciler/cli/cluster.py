"""`addonset cluster`: registers clusters as labelled kubeconfig Secrets."""

import click

from reconciler.api.encoding import dig
from reconciler.cli.files import warn
from reconciler.cli.options import Management, all_namespaces_option, argocd_option, connected, output_option
from reconciler.cli.output import print_data, show, table, text
from reconciler.kube import kubeconfig
from reconciler.operations import read, register


@click.group()
def cluster() -> None:
    """Register clusters that Cluster API does not manage, and list them all."""


def _labels(pairs: tuple[str, ...]) -> dict[str, str]:
    labels = {}
    for pair in (part for text_ in pairs for part in text_.split(",")):
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE", param_hint="--label")
        labels[key] = value
    return labels


@cluster.command()
@click.argument("contexts", metavar="[CONTEXT]...", nargs=-1)
@click.option(
    "--from", "source", metavar="FILE", help="The kubeconfig that has the contexts. By default, your own."
)
@click.option("--all", "every", is_flag=True, help="Add every context of it.")
@click.option("--name", help="The cluster's name. By default, it is made from the context's.")
@click.option(
    "-l", "--label", "pairs", metavar="KEY=VALUE", multiple=True, help="A label for sets to select by."
)
@click.option("--allow-exec", is_flag=True, help="Store a context that runs a credential plugin.")
@click.option("--replace", "replacing", is_flag=True, help="Let a known cluster's name mean another server.")
@connected
async def add(
    management: Management,
    contexts: tuple[str, ...],
    source: str | None,
    every: bool,
    name: str | None,
    pairs: tuple[str, ...],
    allow_exec: bool,
    replacing: bool,
) -> None:
    """Register the clusters of these contexts. Run again, it renews their credentials and adds labels.

    With --from and no CONTEXT, that file's current context is added.
    """
    config, labels = kubeconfig.read_files(source or management.kubeconfig), _labels(pairs)
    chosen = (
        config.contexts
        if every
        else list(contexts) or ([config.current or "".join(config.contexts[:1])] if source else [])
    )
    if not chosen:
        raise click.UsageError("Name a CONTEXT, or give --from FILE or --all.")
    named = register.credentials_by_name(config, chosen, name, allow_exec)
    for cluster_name, credentials in named.items():
        done = await register.register(
            management.client, management.namespace, cluster_name, credentials, labels, replacing
        )
        click.echo(f"Cluster {cluster_name} {done}.")
        if silence := await register.probe(credentials):
            warn(f"{cluster_name} does not answer from here: {silence}. It is served as soon as it does.")


@cluster.command(name="list")
@all_namespaces_option
@argocd_option
@output_option
@connected
async def list_(management: Management, all_namespaces: bool, argocd: bool, output: str | None) -> None:
    """List the clusters, from Cluster API and from Secrets."""
    cache = await read.load_cache(
        management.client, "" if all_namespaces else management.namespace, exact=True, argocd=argocd
    )
    rows = register.describe_clusters(cache)
    if output:
        print_data(rows, output)
        return
    columns = [*(["namespace"] if all_namespaces else []), "name", "from", "state", "sets"]
    listing = table(*map(str.upper, columns), "LABELS")
    for row in rows:
        labels = ",".join(f"{label}={value}" for label, value in sorted(dig(row, "labels").items()))
        listing.add_row(*(text(row[column]) for column in columns), text(labels))
    show(listing if rows else text("No clusters here. Try -A, or: addonset cluster add"))


@cluster.command()
@click.argument("cluster_names", metavar="NAME...", nargs=-1, required=True)
@connected
async def remove(management: Management, cluster_names: tuple[str, ...]) -> None:
    """Forget these clusters. Nothing on them is deleted."""
    async for name in register.unregister(management.client, management.namespace, cluster_names):
        click.echo(f"Cluster {name} removed. Its addons stay as they are.")
