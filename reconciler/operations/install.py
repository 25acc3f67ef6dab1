"""Installs the API, the roles and the controller's Deployment by server-side apply, and removes them.

The order is what makes an uninstall safe. A controller that saw a set being deleted would obey its
deletionPolicy, so no set is touched until none runs. Each step can be repeated.
"""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from reconciler.api import crds, names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import UserError
from reconciler.api.sets import ADDON_SET, GLOBAL_SET, api_path
from reconciler.controller import deployment
from reconciler.controller.deployment import LOCAL_IMAGE, RBAC, SELECTOR, WATCH_FLAG, Settings
from reconciler.controller.leases import WRITE_DEADLINE
from reconciler.kube.client import APPLY, Client
from reconciler.kube.discovery import CRDS, LEASES, NAMESPACES, PODS, Api
from reconciler.kube.edits import edit_metadata
from reconciler.kube.errors import ApiError

_APIS = {
    "Namespace": NAMESPACES,
    "CustomResourceDefinition": CRDS,
    "Deployment": Api("apps/v1", "deployments", True),
    "PodDisruptionBudget": Api("policy/v1", "poddisruptionbudgets", True),
    "RoleBinding": Api(f"{RBAC}/v1", "rolebindings", True),
    "ClusterRoleBinding": Api(f"{RBAC}/v1", "clusterrolebindings", False),
    "Role": Api(f"{RBAC}/v1", "roles", True),
    "ClusterRole": Api(f"{RBAC}/v1", "clusterroles", False),
    "ServiceAccount": Api("v1", "serviceaccounts", True),
}
_POD_DEADLINE = 120

Report = Callable[[str, Literal["applied", "deleted"]], None]
"""Is told of each object as soon as it is done, since a later step may fail."""


def _path_of(kind: str, obj: Json) -> str:
    return _APIS[kind].path(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


def _title(kind: str, obj: Json) -> str:
    return f"{kind} {obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}".replace(" /", " ")


def check_settings(settings: Settings) -> None:
    for namespace in (settings.namespace, *settings.watched):
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
            raise UserError(f"{namespace!r} is not the name of a namespace.")
    if not re.fullmatch(r"\w[-\w.:/@]*", settings.image) or "://" in settings.image:
        raise UserError(f"{settings.image!r} is not an image. Give one such as registry.example/addonset:1.")


async def continue_from_installed(
    client: Client, settings: Settings, everywhere: bool, rescale: bool
) -> tuple[Settings, tuple[str, ...]]:
    """A flag left out of a second run must neither break the installation nor widen its rights.

    Also gives the installed flags of `run`, if the new ones drop any of them.
    """
    replaced: tuple[str, ...] = ()
    for present in await client.list(_APIS["Deployment"].path(), SELECTOR):
        namespace = present["metadata"]["namespace"]
        if namespace != settings.namespace:
            raise UserError(f"It is installed in {namespace}. Give -n {namespace}, or uninstall it first.")
        container = present["spec"]["template"]["spec"]["containers"][0]
        args = container.get("args") or ()
        if settings.image == LOCAL_IMAGE and not container["image"].startswith("localhost/addonset:"):
            raise UserError(f"It runs the image {container['image']}. Give that, or a newer one, as --image.")
        watched = [arg.removeprefix(WATCH_FLAG) for arg in args if arg.startswith(WATCH_FLAG)]
        if watched and not (settings.watched or everywhere):
            settings = replace(settings, watched=tuple(watched))
        if not rescale:
            settings = replace(settings, replicas=present["spec"]["replicas"])
        flags = tuple(
            arg for arg in args[len(deployment.USUAL_ARGUMENTS) :] if not arg.startswith(WATCH_FLAG)
        )
        if not settings.flags:  # Without --argocd-clusters, say, it would lose its clusters.
            settings = replace(settings, flags=flags)
        elif set(flags) - set(settings.flags):
            replaced = flags
    return settings, replaced


async def _apply(client: Client, obj: Json) -> None:
    params = {"fieldManager": f"{names.FIELD_MANAGER}-install", "force": "true"}
    try:
        await client.request("PATCH", _path_of(obj["kind"], obj), obj, params=params, content_type=APPLY)
    except ApiError as error:
        raise UserError(f"Cannot install {_title(obj['kind'], obj)}: {error}") from None


async def install(client: Client, settings: Settings, report: Report) -> None:
    for name in settings.watched:
        if name != settings.namespace and not await client.get(NAMESPACES.path(name=name), metadata=True):
            raise UserError(f"There is no namespace {name} to watch. Create it first.")
    wanted = deployment.objects(settings)
    home = await client.get(NAMESPACES.path(name=settings.namespace), metadata=True)
    if home and not deployment.LABELS.items() <= (dig(home, "metadata", "labels") or {}).items():
        # Its Pod Security level is its owner's choice: ours could lock out the pods that run there.
        wanted = [obj for obj in wanted if obj["kind"] != "Namespace"]
    for obj in wanted:
        await _apply(client, obj)
        report(_title(obj["kind"], obj), "applied")
    paths = {_path_of(obj["kind"], obj) for obj in wanted}
    for kind in ("RoleBinding", "ClusterRoleBinding"):
        for obj in await client.list(_APIS[kind].path(), SELECTOR, metadata=True):
            if _path_of(kind, obj) not in paths:
                await client.delete(_path_of(kind, obj))
                report(_title(kind, obj), "deleted")


async def _remove(client: Client, kind: str, report: Report) -> None:
    for obj in await client.list(_APIS[kind].path(), SELECTOR, metadata=True):
        await client.delete(_path_of(kind, obj))
        report(_title(kind, obj), "deleted")


async def _until_no_pods(client: Client) -> None:
    deadline = time.monotonic() + _POD_DEADLINE
    while pods := await client.list(PODS.path(), SELECTOR, metadata=True):
        if time.monotonic() > deadline:
            raise UserError(f"{_title('Pod', pods[0])} has not ended. Run this again once it has.")
        await asyncio.sleep(0.3)


async def _require_no_controller(client: Client) -> None:
    """One that ended cleanly took its Lease along. One whose Lease stands still may no longer write."""
    deadline, first = time.monotonic() + WRITE_DEADLINE + 1, dict[str, str]()
    while leases := await client.list(LEASES.path(), f"{names.GROUP}/replicas"):
        over = time.monotonic() > deadline
        for lease in leases:
            metadata = lease["metadata"]
            if first.setdefault(metadata["uid"], metadata["resourceVersion"]) != metadata["resourceVersion"]:
                raise UserError(
                    f"A controller still runs, as {dig(lease, 'spec', 'holderIdentity')}, so no set was"
                    " touched. Stop that `addonset run`, and run this again."
                )
            if over:
                await client.delete(LEASES.path(metadata["namespace"], metadata["name"]))
        await asyncio.sleep(0.3)


async def _release_sets(client: Client) -> int:
    """Take our finalizer off each, since nobody else will now. Gives how many there are."""
    count = 0
    for kind in (ADDON_SET, GLOBAL_SET):
        try:
            found = await client.list(api_path(kind), metadata=True)
        except ApiError as error:
            if error.code != 404:
                raise
            continue
        count += len(found)
        for metadata in (obj["metadata"] for obj in found):
            await edit_metadata(
                client,
                api_path(kind, metadata.get("namespace"), metadata["name"]),
                lambda now: {"finalizers": [f for f in now.get("finalizers", ()) if f != names.FINALIZER]},
            )
    return count


async def uninstall(client: Client, namespace: str | None, report: Report, *, with_crds: bool) -> int:
    """Refuses if the controller runs in another namespace than the one given. Gives the number of sets."""
    for present in await client.list(_APIS["Deployment"].path(), SELECTOR, metadata=True):
        if namespace not in (None, home := present["metadata"]["namespace"]):
            raise UserError(f"It is installed in {home}, not in {namespace}. Give -n {home}, or no -n.")
    await _remove(client, "Deployment", report)
    await _until_no_pods(client)
    await _require_no_controller(client)
    sets = await _release_sets(client)
    for kind in _APIS:
        if kind not in ("Namespace", "CustomResourceDefinition"):
            await _remove(client, kind, report)
    for crd in crds.definitions() if with_crds else ():
        await client.delete(CRDS.path(name=crd["metadata"]["name"]))
        report(_title(crd["kind"], crd), "deleted")
    return sets
