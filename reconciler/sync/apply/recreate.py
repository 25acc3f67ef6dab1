"""Tells a change of an immutable field from a manifest that is merely wrong, and picks the way to make it."""

import copy
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Reason
from reconciler.api.selectors import Selector
from reconciler.api.spec import Cascade
from reconciler.api.wording import counted
from reconciler.kube.client import Client
from reconciler.kube.discovery import PODS
from reconciler.kube.errors import ApiError
from reconciler.sync import kinds
from reconciler.sync.apply import preserved_fields, volumes
from reconciler.sync.apply.volumes import Expansion, Resize
from reconciler.sync.fields import conflicts
from reconciler.sync.fields.diff import walk
from reconciler.sync.fields.managed import entries, owned_by
from reconciler.sync.fields.paths import ABSENT, dotted, owns
from reconciler.sync.plan.desired import Desired
from reconciler.sync.plan.options import Options
from reconciler.sync.state.connection import Access
from reconciler.sync.state.errors import ObjectError, RetryPolicy, denied_by_policy
from reconciler.sync.state.object_client import ObjectClient, as_found

_SAYS_IMMUTABLE = re.compile(
    r"immutable|may not (change|be changed|be updated)|can ?not (change|be changed|be updated|be less than)"
    r"|updates to .* are forbidden",
    re.IGNORECASE,
)
_FIXED_IN_STATEFUL_SET = (
    "selector",
    "serviceName",
    "volumeClaimTemplates",
    "podManagementPolicy",
    "revisionHistoryLimit",
)


class Replacement(NamedTuple):
    """A recreation that has been vetted, and of which nothing has been done yet."""

    cascade: Cascade
    fields: str
    expansions: list[Expansion]
    safest: tuple[Cascade, str]
    """What `safe_cascade` makes of it, whatever the rules say."""


def _causes(error: ApiError) -> list[str]:
    return list(
        dict.fromkeys(cause["field"] for cause in error.causes if cause.get("field") not in (None, "<nil>"))
    )


def _says_immutable(error: ApiError) -> bool:
    """By the server's own words: what it quotes, such as the object's name, is the user's."""
    text = error.message if denied_by_policy(error) else re.sub(r'"(?:[^"\\]|\\.)*"', "", error.message)
    return _SAYS_IMMUTABLE.search(text.replace(f'"{error.details.get("name")}"', "")) is not None


def unblocking_patch(error: ApiError, body: Json, live: Json, manager: str) -> Json | None:
    """A patch that removes a default, or another manager's value, which the manifest's values forbid.

    An apply cannot remove what nobody owns, such as the `rollingUpdate` beside `type: Recreate`.
    """
    others = owned_by(e for e in entries(live["metadata"]) if e.get("manager") != manager)
    for field in _causes(error) if error.code == 422 else ():
        *parents, last = path = field.split(".")
        siblings = dig(body, *parents)
        defaulted = dig(live, *path) is not None and dig(body, *path) is None
        union = last in ("rollingUpdate", "sessionAffinityConfig") or not owns(others, tuple(path))
        if len(parents) > 1 and defaulted and union and isinstance(siblings, dict):
            patch: Any = siblings | {last: None}
            for parent in reversed(parents):
                patch = {parent: patch}
            return None if _says_immutable(error) else dict(patch)
    group = body["apiVersion"].rpartition("/")[0]
    if error.code == 422 and group in ("", "apps", "batch") and not _says_immutable(error):
        return None if denied_by_policy(error) else conflicts.resolving_patch(body, live)
    return None


async def dry_run_create(handle: ObjectClient, body: Json, live: Json) -> None:
    """Raise the server's refusal unless `body` could be created once the live object is gone."""
    if handle.desired.key.group_kind == kinds.SERVICE:
        body = _without_own_addresses(body, live)
    try:
        await handle.try_whole("POST", body)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise


def _without_own_addresses(service: Json, live: Json) -> Json:
    """A Service collides with the address and node ports that its present self holds."""
    service = copy.deepcopy(service)
    spec, held = service.get("spec") or {}, live["spec"]
    taken = {port.get("nodePort") for port in held.get("ports") or ()} | {held.get("healthCheckNodePort")}
    for place, key in (
        *((port, "nodePort") for port in spec.get("ports") or ()),
        (spec, "healthCheckNodePort"),
    ):
        if place.get(key) in taken:
            place.pop(key, None)
    if spec.get("clusterIP") == held.get("clusterIP") != "None":
        spec.pop("clusterIP", None)
        spec.pop("clusterIPs", None)
    return service


async def _is_transition(handle: ObjectClient, error: ApiError, body: Json, live: Json) -> bool:
    """Whether the refusal is about the step from old to new, given that the new is valid by itself."""
    if any(field.startswith("status") for field in _causes(error)):
        return False
    if error.code in (400, 403, 422) and _says_immutable(error):
        return True
    if error.code != 422 or denied_by_policy(error) or not kinds.is_custom(handle.desired.key):
        return False
    # A CRD's rule has any words its author likes. Without a merge, only such a rule can still refuse.
    try:
        await handle.try_whole("PUT", body | {"metadata": body["metadata"] | as_found(live)})
    except ApiError as again:
        if again.code == 409:
            raise
        return again.code == 422 and _causes(again) == _causes(error)
    return False


def _changed_fields(desired: Desired, error: ApiError, body: Json, live: Json) -> str:
    named = _causes(error)
    if named == ["spec"]:  # The server names the whole spec of a StatefulSet, claim or pod.
        found = [
            d.path[:2] for d in walk(live["spec"], body.get("spec"), None, ("spec",)) if d.new is not ABSENT
        ]
        if desired.key.group_kind == kinds.STATEFUL_SET:
            found = [path for path in found if path[-1] in _FIXED_IN_STATEFUL_SET]
        named = list(dict.fromkeys(map(dotted, found))) or named
    return ", ".join(named) or "a field"


async def _pod_labels(client: Client, desired: Desired, body: Json, live: Json) -> list[Json]:
    """Those of a workload whose selector changes. In mid-rollout, some differ from its template's."""
    old = dig(live, "spec", "selector")
    if desired.key.group_kind not in kinds.WORKLOADS or old == dig(body, "spec", "selector"):
        return []
    terms = ",".join(f"{key}={value}" for key, value in (old.get("matchLabels") or {}).items())
    pods = await client.list(PODS.path(desired.key.namespace), terms, metadata=True)
    labels = (p["metadata"].get("labels") or {} for p in pods if not p["metadata"].get("deletionTimestamp"))
    return list(filter(Selector.model_validate(old).matches, labels))


def _claim_names(workload: Json) -> set[str]:
    return {dig(claim, "metadata", "name") for claim in dig(workload, "spec", "volumeClaimTemplates") or ()}


def adopts_pods(body: Json, live: Json, pods: Sequence[Json] = ()) -> bool:
    """Whether the new workload can take on the pods that the live one made, which have these labels."""
    if _claim_names(body) - _claim_names(live):
        return False  # Kubernetes tries for ever to add the volume to a running pod, and rolls none.
    with suppress(ValidationError):
        selector = Selector.model_validate(dig(body, "spec", "selector") or {})
        return all(map(selector.matches, (dig(live, "spec", "template", "metadata", "labels") or {}, *pods)))
    return False


def safe_cascade(desired: Desired, body: Json, live: Json, pods: Sequence[Json] = ()) -> tuple[Cascade, str]:
    """The way that suits this object, and why it is too risky to take unasked, if it is."""
    kind = desired.key.group_kind
    if kind in kinds.PROTECTED:
        return "Background", "that deletes all it holds"
    if kind in kinds.WORKLOADS:
        if adopts_pods(body, live, pods):
            return "Orphan", ""
        return "Background", "that deletes its claims" if volumes.deletes_claims(live) else ""
    if kind == kinds.SERVICE:
        balanced = dig(live, "spec", "type") == "LoadBalancer"
        return "Background", "its load balancer may come back at another address" if balanced else ""
    if kinds.is_custom(desired.key):
        return "Orphan", "its finalizers may remove what it stands for" if live["metadata"].get(
            "finalizers"
        ) else ""
    return "Background", ""


def allowed_cascade(
    options: Options, desired: Desired, body: Json, live: Json, pods: Sequence[Json] = ()
) -> Cascade | None:
    protected = desired.key.group_kind in kinds.PROTECTED
    for rule in options.recreate:
        if rule.matches(desired.key) and (not protected or rule.name == desired.key.name):
            return rule.cascade
    if desired.directives.hook and not protected:
        return "Background"
    if desired.directives.recreate and not protected:
        return desired.directives.recreate
    cascade, risk = safe_cascade(desired, body, live, pods)
    return cascade if options.recreate_if_safe and not risk else None


def _refusal(
    desired: Desired, way: tuple[Cascade, str], fields: str, changes: list[Resize], claims: int
) -> ObjectError:
    key, (cascade, risk) = desired.key, way
    what = f"{key}: {fields} cannot change in place" + (
        f" ({', '.join(map(str, changes))})" if changes else ""
    )
    rule = {"group": key.group, "kind": key.kind, "name": key.name, "cascade": cascade}
    written = f"{{kind: {key.kind}, name: {key.name}, cascade: {cascade}}}"
    if risk:
        message = f"{what}. Undo the change, or add {written} to spec.recreate; {risk}."
        return ObjectError(Reason.IMMUTABLE_FIELD, message, RetryPolicy.LATER, {"recreate": [rule]})
    effect = "recreate it"
    if key.group_kind in kinds.WORKLOADS or key.group_kind == kinds.JOB:
        effect += " while its pods keep running" if cascade == "Orphan" else " and replace its pods"
    if changes:
        effect = f"grow its {counted(claims, 'claim')} and {effect}"
    message = f"{what}. Set spec.immutableChanges: Auto to {effect}, or add {written} to spec.recreate."
    return ObjectError(Reason.IMMUTABLE_FIELD, message, RetryPolicy.LATER, {"immutableChanges": "Auto"})


def replacement_body(desired: Desired, live: Json, *, rolling_back: bool) -> Json:
    body = preserved_fields.body(desired, live)
    if rolling_back:
        volumes.keep_grown(desired.key, body, live)
    return body


async def diagnose(
    access: Access, options: Options, handle: ObjectClient, error: ApiError, live: Json
) -> Replacement:
    """What to do about a refused update. Raises unless it is an immutable change that may and can be made."""
    desired, body = handle.desired, replacement_body(handle.desired, live, rolling_back=options.rolling_back)
    if not await _is_transition(handle, error, body, live):
        raise error
    pods = await _pod_labels(access.admin, desired, body, live)
    cascade = allowed_cascade(options, desired, body, live, pods)
    try:
        await dry_run_create(handle, body, live)
    except ApiError as refusal:
        if cascade or refusal.code != 403:  # A quota with no room for two says nothing about the manifest.
            raise
    fields, changes = _changed_fields(desired, error, body, live), volumes.resizes(desired.key, body, live)
    stateful = desired.key.group_kind == kinds.STATEFUL_SET
    if (shrinking := [c for c in changes if not c.grows]) and (stateful or not cascade):
        message = (
            f"{desired.key}: {fields} cannot shrink ({', '.join(map(str, shrinking))}). Put the size back."
        )
        raise ObjectError(Reason.IMMUTABLE_FIELD, message, RetryPolicy.LATER)
    growing = changes if stateful else []
    if cascade is None:
        claims = len(await volumes.claims_of(access.client, desired.key, live)) if growing else 0
        raise _refusal(desired, safe_cascade(desired, body, live, pods), fields, growing, claims)
    keeps_claims = cascade == "Orphan" or not volumes.deletes_claims(live)
    grown = await volumes.expansions(access, desired.key, live, growing) if growing and keeps_claims else []
    return Replacement(cascade, fields, grown, safe_cascade(desired, body, live, pods))
