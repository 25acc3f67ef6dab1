"""Registers clusters as labelled kubeconfig Secrets, lists them, and forgets them."""

import base64
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Problem, UserError
from reconciler.fleet.clusters.model import list_clusters
from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.status import conditions
from reconciler.kube import kubeconfig
from reconciler.kube.client import MERGE_PATCH, Client
from reconciler.kube.credentials import Credentials, tls_context
from reconciler.kube.discovery import NAMESPACES, SECRETS
from reconciler.kube.errors import KubeError
from reconciler.manifests.documents import dump_yaml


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


def credentials_by_name(
    config: kubeconfig.Kubeconfig, contexts: Sequence[str], name: str | None, allow_exec: bool
) -> dict[str, Credentials]:
    """What to store for each context. All are checked before any is registered."""
    named = {name or _name_for(context): _portable(config, context, allow_exec) for context in contexts}
    if len(named) < len(set(contexts)):
        raise UserError("Two of these contexts would get the same name. Add them one at a time, with --name.")
    for wrong in (each for each in named if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", each)):
        raise UserError(
            f"{wrong!r} cannot name a cluster. Give --name in lower case, digits and dashes,"
            f" such as {_name_for(wrong) or 'edge-1'}."
        )
    return named


async def probe(credentials: Credentials) -> str:
    """Why the cluster does not answer. Empty if it does."""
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


async def register(
    client: Client,
    namespace: str,
    name: str,
    credentials: Credentials,
    labels: dict[str, str],
    replacing: bool,
) -> Literal["added", "updated"]:
    secret_name = name + names.KUBECONFIG_SUFFIX
    path = SECRETS.path(namespace, secret_name)
    body: Json = {
        "metadata": {"name": secret_name, "labels": labels | {names.CLUSTER_LABEL: "true"}},
        "data": {"value": base64.b64encode(dump_yaml([credentials.kubeconfig()]).encode()).decode()},
    }
    existing = await client.get(path)
    if existing is None:
        await client.request("POST", SECRETS.path(namespace), body, metadata=True)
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


def describe_clusters(cache: Cache) -> list[Json]:
    rows: list[Json] = []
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
    return rows


async def unregister(client: Client, namespace: str, cluster_names: Sequence[str]) -> AsyncIterator[str]:
    """Yields each name once its Secret is deleted. If one may not go, none does."""
    known = {found.name: found for found in await list_clusters(client, namespace)}
    for name in cluster_names:
        if name not in known:
            raise UserError(
                f"There is no cluster {name} in namespace {namespace}. See: addonset cluster list"
            )
        if known[name].from_argocd:
            raise UserError(f"Argo CD manages {name}. To take a set off it, change its labels instead.")
        if known[name].owner[1] != "Secret":
            raise UserError(f"Cluster API manages {name}. To take a set off it, change its labels instead.")
    for name in cluster_names:
        await client.delete(SECRETS.path(namespace, known[name].secret_name))
        yield name
