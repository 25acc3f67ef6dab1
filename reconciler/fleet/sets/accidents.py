"""Whether a set was deleted on purpose. Kubernetes also deletes it along with its CRD or its namespace."""

from reconciler.api import names
from reconciler.api.encoding import dig
from reconciler.api.sets import AddonSet
from reconciler.fleet.rollout.history import secret_name
from reconciler.kube.client import Client
from reconciler.kube.discovery import SECRETS
from reconciler.kube.errors import ApiError


async def _orphaned(client: Client, addon_set: AddonSet, namespace: str) -> bool:
    """The garbage collector first takes the owner off what the set owns, and then drops its finalizer."""
    if "orphan" in addon_set.finalizers:
        return True
    secret = await client.get(SECRETS.path(namespace, secret_name(addon_set.ref)), metadata=True)
    return secret is not None and not secret["metadata"].get("ownerReferences")


async def _crd_is_going(client: Client, plural: str) -> bool:
    try:
        path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{names.GROUP}"
        crd = await client.get(path, metadata=True)
        return crd is None or "deletionTimestamp" in crd["metadata"]
    except ApiError as error:
        if error.code != 403:
            raise
    # The role of an earlier release may not read CRDs. Discovery shows the same a moment later.
    served = dig(await client.get(f"/apis/{names.API_VERSION}"), "resources") or ()
    return not any(resource["name"] == plural and "create" in resource["verbs"] for resource in served)


async def _namespace_is_going(client: Client, namespace: str) -> bool:
    """Asked by a dry run, which needs no right to read namespaces."""
    try:
        probe = {"metadata": {"generateName": "addonset-probe-"}}
        await client.request("POST", SECRETS.path(namespace), probe, params={"dryRun": "All"}, metadata=True)
    except ApiError as error:
        if error.code >= 500 or error.code == 429:
            raise
        return any(cause.get("reason") == "NamespaceTerminating" for cause in error.causes)
    return False


async def accident(client: Client, addon_set: AddonSet, history_namespace: str) -> str:
    """Why this deletion must not uninstall anything. Empty if it is an ordinary one."""
    ref = addon_set.ref
    if await _orphaned(client, addon_set, history_namespace):
        return "it was deleted with --cascade=orphan"
    if await _crd_is_going(client, f"{ref.kind.lower()}s"):
        return "its CRD is being deleted"
    if ref.namespace and await _namespace_is_going(client, ref.namespace):
        return "its namespace is being deleted"
    return ""
