"""What a workload's pods and Events say about it. The texts are the cluster's, and need scrubbing."""

from contextlib import suppress

from reconciler.api.encoding import Json, dig
from reconciler.kube.client import Client
from reconciler.kube.discovery import EVENTS, PODS
from reconciler.kube.errors import ApiError, KubeError
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.health.rules import container_statuses, pod_problem
from reconciler.sync.state.connection import Access

_PAGE_SIZE = "100"
_MOST_PAGES = 5
_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


def _selector(key: ObjectKey, live: Json) -> str:
    """Empty for an object that has no pods."""
    if not (key.group_kind in kinds.WORKLOADS or key.group_kind == kinds.JOB):
        return ""
    terms = [
        f"{name}={value}" for name, value in (dig(live, "spec", "selector", "matchLabels") or {}).items()
    ]
    for rule in dig(live, "spec", "selector", "matchExpressions") or ():
        values = ",".join(rule.get("values") or ())
        terms.append(_OPERATORS[rule["operator"]].format(key=rule["key"], values=values))
    return ",".join(terms)


async def _pods(client: Client, key: ObjectKey, live: Json, fields: str = "", pages: int = 1) -> list[Json]:
    if key.group_kind == kinds.POD:
        return [live]
    if not (selector := _selector(key, live)):
        return []
    params = {"labelSelector": selector, "fieldSelector": fields, "limit": _PAGE_SIZE}
    pods: list[Json] = []
    with suppress(ApiError):
        for _ in range(pages):
            page = await client.request("GET", PODS.path(key.namespace), params=params)
            pods += page["items"]
            if not (more := page["metadata"].get("continue")):
                break
            params["continue"] = more
    return pods


def _lacks_pods(key: ObjectKey, live: Json) -> bool:
    """Never true of a Deployment, whose own condition says why its ReplicaSet cannot create pods."""
    status, wanted = live.get("status") or {}, dig(live, "spec", "replicas") or 0
    match key.group_kind:
        case ("apps", "DaemonSet"):
            return bool(status.get("updatedNumberScheduled", 0) < status.get("desiredNumberScheduled", 0))
        case ("apps", "StatefulSet" | "ReplicaSet"):
            return bool(status.get("replicas", 0) < wanted)
        case kinds.JOB:
            return not status.get("active")
    return False


def _last_seen(event: Json) -> str:
    """To the second, so that the times of both Event APIs compare with those of pods."""
    time = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return str(time or event["metadata"]["creationTimestamp"])[:19]


async def _failed_create(client: Client, key: ObjectKey, live: Json, pods: list[Json]) -> str:
    """The newest refusal. An Event outlives its cause, so one from before the newest pod is left out."""
    events: list[Json] = []
    params = {"fieldSelector": f"involvedObject.uid={live['metadata']['uid']},reason=FailedCreate"}
    with suppress(ApiError):
        events = (await client.request("GET", EVENTS.path(key.namespace), params=params))["items"]
    # Within one second, the name decides: it ends in the time of the Event's first occurrence.
    newest = max(events, key=lambda event: (_last_seen(event), event["metadata"]["name"]), default=None)
    if not newest or any(pod["metadata"]["creationTimestamp"][:19] > _last_seen(newest) for pod in pods):
        return ""
    return f"FailedCreate: {newest.get('message') or 'no reason given'}"


async def failing_pod(client: Client, key: ObjectKey, live: Json, *, thorough: bool) -> str:
    """Why a pod does not run, and why one cannot be created.

    Pending pods are asked for first: one among hundreds that run would seldom be on the first page.
    """
    pods: list[Json] = []
    causes: list[str] = []
    for phase in ("Pending", "Running"):
        pods += await _pods(client, key, live, f"status.phase={phase}", _MOST_PAGES if thorough else 1)
        if failing := next(filter(pod_problem, pods), None):
            causes.append(f"pod {failing['metadata']['name']}: {pod_problem(failing)}")
            break
    if _lacks_pods(key, live) and (refusal := await _failed_create(client, key, live, pods)):
        causes.append(refusal)
    return "; ".join(causes)


def _belongs_to(pod: Json, key: ObjectKey, live: Json) -> bool:
    """A selector may match the pods of others too, such as those of a chart's Job."""
    owners = pod["metadata"].get("ownerReferences") or ()
    if key.kind == "Deployment":
        suffix = f"-{dig(pod, 'metadata', 'labels', 'pod-template-hash')}"
        name = key.name[: 253 - len(suffix)] + suffix
        return any((owner["kind"], owner["name"]) == ("ReplicaSet", name) for owner in owners)
    return any(owner["uid"] == live["metadata"]["uid"] for owner in owners)


async def restarts(client: Client, key: ObjectKey, live: Json) -> dict[tuple[str, str], int]:
    """How often each container of a workload's pods has restarted, by the pod's UID and the container's name.

    A failure to list the pods is raised, since no restarts would pass for evidence.
    """
    counts: dict[tuple[str, str], int] = {}
    if selector := _selector(key, live):
        async for page in client.pages(PODS.path(key.namespace), {"labelSelector": selector}):
            for pod in page["items"]:
                if _belongs_to(pod, key, live) and not pod["metadata"].get("deletionTimestamp"):
                    uid = pod["metadata"]["uid"]
                    counts |= {(uid, s["name"]): s.get("restartCount", 0) for s in container_statuses(pod)}
    return counts


async def termination_message(access: Access, key: ObjectKey, live: Json) -> tuple[str, str]:
    """How the newest failed container ended, and its termination message or else the end of its log."""
    pods = await _pods(access.admin, key, live)
    for pod in sorted(pods, key=lambda p: p["metadata"]["creationTimestamp"], reverse=True):
        for container in container_statuses(pod):
            ended = dig(container, "state", "terminated") or dig(container, "lastState", "terminated") or {}
            if not ended.get("exitCode"):
                continue
            words = ended.get("message") or ""
            if not words:
                path = PODS.path(key.namespace, pod["metadata"]["name"]) + "/log"
                params = {"container": container["name"], "tailLines": "3", "limitBytes": "16384"}
                with suppress(KubeError):
                    log = await access.client.send("GET", path, params, accept="*/*", timeout=5)
                    words = log.decode(errors="replace")
            return f"container {container['name']} exited with {ended['exitCode']}", words.strip()
    return "", ""
