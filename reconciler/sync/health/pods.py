"""What a workload's pods say about why it is not healthy. The texts are the cluster's, and need scrubbing."""

from contextlib import suppress

from reconciler.api.encoding import Json, dig
from reconciler.kube.client import Client
from reconciler.kube.discovery import PODS
from reconciler.kube.errors import ApiError, KubeError
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.health.rules import container_statuses, pod_trouble
from reconciler.sync.state.connection import Access

_PAGE_SIZE = "100"
_MOST_PAGES = 5


async def _pods(client: Client, key: ObjectKey, live: Json, fields: str = "", pages: int = 1) -> list[Json]:
    if key.group_kind == kinds.POD:
        return [live]
    labels = dig(live, "spec", "selector", "matchLabels")
    if not labels or not (key.group_kind in kinds.WORKLOADS or key.group_kind == kinds.JOB):
        return []
    params = {
        "labelSelector": ",".join(f"{name}={value}" for name, value in labels.items()),
        "fieldSelector": fields,
        "limit": _PAGE_SIZE,
    }
    pods: list[Json] = []
    with suppress(ApiError):
        for _ in range(pages):
            page = await client.request("GET", PODS.path(key.namespace), params=params)
            pods += page["items"]
            if not (more := page["metadata"].get("continue")):
                break
            params["continue"] = more
    return pods


async def failing_pod(client: Client, key: ObjectKey, live: Json, *, thorough: bool) -> str:
    """Pending pods are asked for first: one among hundreds that run would seldom be on the first page."""
    for phase in ("Pending", "Running"):
        for pod in await _pods(client, key, live, f"status.phase={phase}", _MOST_PAGES if thorough else 1):
            if cause := pod_trouble(pod):
                return f"pod {pod['metadata']['name']}: {cause}"
    return ""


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
