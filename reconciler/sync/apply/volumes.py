"""Growing a StatefulSet's volumes, which Kubernetes allows on each claim but not on their template."""

import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Reason
from reconciler.kube.client import Client
from reconciler.kube.discovery import CLAIMS, STORAGE_CLASSES
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.state.connection import Access
from reconciler.sync.state.errors import ObjectError, RetryPolicy
from reconciler.sync.state.object_client import ObjectClient, merge_patch

_SUFFIXES = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)} | {
    letter: 1000**power for power, letter in enumerate("kMGTPE", 1)
}


class Resize(NamedTuple):
    template: str
    old: str
    new: str

    @property
    def grows(self) -> bool:
        return quantity(self.new) > quantity(self.old)

    def __str__(self) -> str:
        return f"{self.template}: {self.old} → {self.new}"


class Expansion(NamedTuple):
    claim: Json
    size: str


def quantity(text: object) -> Decimal:
    """The number that a size such as 500Gi stands for, or 0 if it is none."""
    match = re.fullmatch(r"(.*?)([KMGTPE]i|[kMGTPE]|m)?", str(text))
    try:
        return (
            Decimal(match[1]) * _SUFFIXES.get(match[2], 1) / (1000 if match[2] == "m" else 1)
            if match
            else Decimal()
        )
    except InvalidOperation:
        return Decimal()


def _requests(key: ObjectKey, obj: Json) -> Iterator[tuple[str, Json]]:
    claims = [obj] if key.group_kind == kinds.CLAIM else dig(obj, "spec", "volumeClaimTemplates")
    for claim in (
        claims if key.group_kind in (kinds.CLAIM, kinds.STATEFUL_SET) and isinstance(claims, list) else ()
    ):
        if dig(claim, "spec", "resources", "requests", "storage") is not None:
            yield dig(claim, "metadata", "name"), claim["spec"]["resources"]["requests"]


def resizes(key: ObjectKey, body: Json, live: Json) -> list[Resize]:
    old = {name: requests["storage"] for name, requests in _requests(key, live)}
    return [
        Resize(name, old[name], str(requests["storage"]))
        for name, requests in _requests(key, body)
        if name in old and quantity(old[name]) != quantity(requests["storage"])
    ]


def keep_grown(key: ObjectKey, body: Json, live: Json) -> str:
    """On the way back to an earlier revision, leave in `body` the sizes that cannot be undone, and say so."""
    kept = {resize.template: resize for resize in resizes(key, body, live) if not resize.grows}
    for name, requests in _requests(key, body):
        if name in kept:
            requests["storage"] = kept[name].old
    sizes = ", ".join(f"{name} stays at {resize.old}, not {resize.new}" for name, resize in kept.items())
    return f"{key}: a volume cannot shrink, so {sizes}." if kept else ""


async def claims_of(client: Client, key: ObjectKey, live: Json) -> list[tuple[str, Json]]:
    """Each claim of a StatefulSet with its template's name, those of pods that were scaled away too."""
    names = [name for name, _ in _requests(key, live)]
    return [
        (name, claim)
        for claim in (await client.list(CLAIMS.path(key.namespace)) if names else ())
        for name in names
        if re.fullmatch(rf"{re.escape(f'{name}-{key.name}')}-\d+", claim["metadata"]["name"])
    ]


async def expansions(access: Access, key: ObjectKey, live: Json, changes: list[Resize]) -> list[Expansion]:
    """The claims that must grow. Raises, having changed nothing, unless every one of them can."""
    sizes = {resize.template: resize.new for resize in changes}
    needed = [
        Expansion(claim, sizes[template])
        for template, claim in await claims_of(access.client, key, live)
        if template in sizes
        and quantity(dig(claim, "spec", "resources", "requests", "storage")) < quantity(sizes[template])
    ]
    for expansion in needed:
        if obstacle := await _obstacle(access, key, expansion):
            claim = expansion.claim["metadata"]["name"]
            raise ObjectError(
                Reason.IMMUTABLE_FIELD,
                f"{key}: spec.volumeClaimTemplates cannot grow ({', '.join(map(str, changes))}),"
                f" because claim {claim} {obstacle}. Nothing was deleted.",
                RetryPolicy.LATER,
            )
    return needed


async def _obstacle(access: Access, key: ObjectKey, expansion: Expansion) -> str:
    claim = expansion.claim
    if dig(claim, "status", "phase") != "Bound":
        return "is not bound yet; it goes on when it is"
    if not (name := dig(claim, "spec", "storageClassName")):
        return "has no StorageClass, and so cannot expand"
    if not dig(await access.admin.get(STORAGE_CLASSES.path(name=name)), "allowVolumeExpansion"):
        return f"is of StorageClass {name}, which cannot expand; it needs allowVolumeExpansion: true"
    try:
        await expand(access.client, key, expansion, dry_run=True)
    except ApiError as error:
        if error.code == 409 or error.code >= 500:
            raise
        return f"may not: {error.message}"
    return ""


async def expand(client: Client, key: ObjectKey, expansion: Expansion, *, dry_run: bool = False) -> None:
    path = CLAIMS.path(key.namespace, expansion.claim["metadata"]["name"])
    patch = {"spec": {"resources": {"requests": {"storage": expansion.size}}}}
    await merge_patch(client, path, expansion.claim, patch, dry_run=dry_run)


def deletes_claims(live: Json) -> bool:
    return bool(dig(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete")


async def shield_claims(handle: ObjectClient, live: Json) -> Json:
    """Free the claims from a StatefulSet that is about to be replaced.

    Orphan deletion would do it too, but only for the claims that the garbage collector has seen by then.
    """
    key, uid = handle.desired.key, live["metadata"]["uid"]
    if deletes_claims(live):
        live = await handle.patch(
            live, {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}}
        )
    for _, claim in await claims_of(handle.client, key, live):
        owners = claim["metadata"].get("ownerReferences") or []
        if any(owner["uid"] == uid for owner in owners):
            patch = {"metadata": {"ownerReferences": [owner for owner in owners if owner["uid"] != uid]}}
            await merge_patch(
                handle.client, CLAIMS.path(key.namespace, claim["metadata"]["name"]), claim, patch
            )
    return live
