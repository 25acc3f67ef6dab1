"""`addonset cluster`: registers clusters as labelled kubeconfig Secrets."""

import base64
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Problem, UserError
from reconciler.cli.files import warn
from reconciler.cli.options import Management, all_namespaces_option, argocd_option, connected, output_option
from reconciler.cli.output import print_data, show, table, text
from reconciler.fleet.clusters.model import list_clusters
from reconciler.fleet.status import conditions
from reconciler.kube import kubeconfig
from reconciler.kube.client import MERGE_PATCH, Client
from reconciler.kube.credentials import Credentials, tls_context
from reconciler.kube.discovery import NAMESPACES, SECRETS
from reconciler.kube.errors import KubeError
from reconciler.manifests.documents import dump_yaml
from reconciler.operations import read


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


def _name_for(context: str) -> str:
    """A context's name may be an ARN or user@cluster. Its last part is what people call the cluster."""
    return re.sub(r"[^a-z0-9.]+", "-", re.split(r"[/@]", context)[-1].lower()).strip("-.")[:200]


def _portable(config: kubeconfig.Kubeconfig, context: str, allow_exec: bool) -> Credentials:
    if context not in config.contexts:
        raise UserError(
            f"The kubeconfig has no context {context!r}. It has: {', '.join(config.contexts) or 'none'}."
        )
    try:
        credentials = config.credentials(context, trusted=True)
        tls_context(credentials)
        if credentials.token_file:
            credentials = replace(
                credentials, token=Path(credentials.token_file).read_text().strip(), token_file=None
            )
    except (Problem, OSError) as error:
        raise UserError(f"Context {context} cannot be used: {error}.") from None
    if credentials.impersonation:
        raise UserError(
            f"Context {context} impersonates another user, which a cluster's Secret may not."
            " Use a context without `as`, and give the set a serviceAccount."
        )
    if credentials.exec and not allow_exec:
        raise UserError(
            f"Context {context} runs a credential plugin, {credentials.exec.command}. Use one"
            " with a token or a certificate; or pass --allow-exec here, and to the controller."
        )
    return credentials


async def _answers(credentials: Credentials) -> str:
    async with Client(credentials) as client:
        try:
            await client.get(NAMESPACES.path(name="kube-system"), metadata=True, timeout=5)
        except KubeError as error:
            return str(error)
    return ""


def _server_in(secret: Json) -> str:
    """Empty if the stored kubeconfig is of no use, so that nothing is lost with it."""
    stored = secret.get("data") or {}
    config = kubeconfig.Kubeconfig()
    with suppress(Problem):
        config.add(base64.b64decode(stored.get("value") or stored.get("kubeconfig") or ""))
        return config.server()
    return ""


async def _register(
    management: Management, name: str, credentials: Credentials, labels: dict[str, str], replacing: bool
) -> str:
    client, secret_name = management.client, name + names.KUBECONFIG_SUFFIX
    path = SECRETS.path(management.namespace, secret_name)
    body: Json = {
        "metadata": {"name": secret_name, "labels": labels | {names.CLUSTER_LABEL: "true"}},
        "data": {"value": base64.b64encode(dump_yaml([credentials.kubeconfig()]).encode()).decode()},
    }
    existing = await client.get(path)
    if existing is None:
        await client.request("POST", SECRETS.path(management.namespace), body, metadata=True)
        return "added"
    if dig(existing, "metadata", "labels", names.CLUSTER_LABEL) != "true":
        raise UserError(
            f"Secret {secret_name} exists and is not ours; Cluster API may own it. Choose another --name."
        )
    # Installers give every cluster the same context name, and the newcomer would inherit the labels.
    if not replacing and (server := _server_in(existing)) not in ("", credentials.server):
        raise UserError(
            f"Cluster {name} is at {server}, and this one at {credentials.server}."
            " Choose another --name, or pass --replace if it has moved."
        )
    await client.request("PATCH", path, body, content_type=MERGE_PATCH, metadata=True)
    return "updated"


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
    named = {name or _name_for(context): _portable(config, context, allow_exec) for context in chosen}
    if len(named) < len(set(chosen)):
        raise UserError("Two of these contexts would get the same name. Add them one at a time, with --name.")
    for wrong in (each for each in named if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", each)):
        raise UserError(
            f"{wrong!r} cannot name a cluster. Give --name in lower case, digits and dashes,"
            f" such as {_name_for(wrong) or 'edge-1'}."
        )
    for cluster_name, credentials in named.items():
        done = await _register(management, cluster_name, credentials, labels, replacing)
        click.echo(f"Cluster {cluster_name} {done}.")
        if silence := await _answers(credentials):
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
    rows = []
    for key, found in cache.clusters.items():
        binding = cache.bindings.get(key)
        state = conditions.find(binding.conditions if binding else None, "Reachable").get("reason", "NoSets")
        rows.append(
            {
                "namespace": found.namespace,
                "name": found.name,
                "from": "ArgoCD" if found.from_argocd else found.owner[1],
                "state": "Paused" if found.paused else state if found.has_kubeconfig else "NoKubeconfig",
                "sets": len(binding.entries) if binding else 0,
                "labels": {
                    label: value for label, value in found.labels.items() if label != names.CLUSTER_LABEL
                },
            }
        )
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
    known = {found.name: found for found in await list_clusters(management.client, management.namespace)}
    for name in cluster_names:
        if name not in known:
            raise UserError(
                f"There is no cluster {name} in namespace {management.namespace}. See: addonset cluster list"
            )
        if known[name].from_argocd:
            raise UserError(f"Argo CD manages {name}. To take a set off it, change its labels instead.")
        if known[name].owner[1] != "Secret":
            raise UserError(f"Cluster API manages {name}. To take a set off it, change its labels instead.")
    for name in cluster_names:
        await management.client.delete(SECRETS.path(management.namespace, known[name].secret_name))
        click.echo(f"Cluster {name} removed. Its addons stay as they are.")
