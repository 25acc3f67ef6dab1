"""A pod's life: scheduled, then running or finished as its image tags and annotations say, then removed."""

from reconciler.api.encoding import Json, dig, digest
from reconciler.kube.informer import key_of
from reconciler.sandbox.standin import nodes, volumes
from reconciler.sandbox.standin.view import (
    View,
    Write,
    annotation,
    condition,
    delete,
    patch,
    path_of,
    set_status,
)

NEEDS_JOB = "sandbox.addonset.dev/needs-job"
HOLD = "sandbox.addonset.dev/hold"


def next_writes(pod: Json, view: View, now: str) -> list[Write]:
    metadata, spec = pod["metadata"], pod["spec"]
    finished = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    if "deletionTimestamp" in metadata:
        if metadata.get("finalizers") and not finished:  # the Job controller may wait for a final phase
            return set_status("pods", pod, {"phase": "Failed"})
        return [delete("pods", pod)] if metadata.get("deletionGracePeriodSeconds") else []
    if finished or spec.get("schedulingGates"):
        return []
    if not spec.get("nodeName"):
        return _schedule(pod, view, now)
    if ("", spec["nodeName"]) not in view.nodes:
        return []
    return set_status("pods", pod, _status(pod, view, now))


def tag_of(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[2]


def _schedule(pod: Json, view: View, now: str) -> list[Write]:
    def refuse(why: str) -> list[Write]:
        verdict = _condition(pod, "PodScheduled", False, now, reason="Unschedulable", message=why)
        return set_status("pods", pod, {"conditions": _merged(pod, [verdict])})

    if not view.nodes:
        return refuse("no nodes available to schedule pods")
    none = f"0/{len(view.nodes)} nodes are available"
    claims = []
    for volume in pod["spec"].get("volumes", ()):
        if name := dig(volume, "persistentVolumeClaim", "claimName"):
            claim = view.claims.get((pod["metadata"]["namespace"], name))
            if claim is None:
                return refuse(f'{none}: persistentvolumeclaim "{name}" not found.')
            if not volumes.will_bind(claim, view):
                return refuse(f"{none}: pod has unbound immediate PersistentVolumeClaims.")
            claims.append(claim)
    objections = {name: nodes.objection(node, pod) for (_, name), node in sorted(view.nodes.items())}
    fitting = [name for name, objection in objections.items() if objection is None]
    if not fitting:
        said = list(objections.values())
        return refuse(f"{none}: {', '.join(f'{said.count(o)} node(s) {o}' for o in dict.fromkeys(said))}.")
    node = fitting[_number(pod) % len(fitting)]
    if any(dig(claim, "status", "phase") != "Bound" for claim in claims):
        chosen = {"metadata": {"annotations": {volumes.SELECTED_NODE: node}}}
        return [patch(volumes.CLAIMS, c, chosen) for c in claims if volumes.awaits_consumer(c, view)]
    identity = {key: pod["metadata"][key] for key in ("name", "uid")}
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": identity, "target": {"name": node}}
    return [Write("POST", path_of("pods", pod) + "/binding", binding)]


def _status(pod: Json, view: View, now: str) -> Json:
    spec = pod["spec"]
    started = dig(pod, "status", "startTime") or now
    init, main = spec.get("initContainers", []), spec["containers"]
    initialized = not any(map(_broken, init))
    pulled = initialized and not any(map(_broken, main))
    job = annotation(pod, NEEDS_JOB)
    waiting = bool(job) and (key_of(pod)[0], job) not in view.completed_jobs
    ends = pulled and spec["restartPolicy"] != "Always" and not waiting and annotation(pod, HOLD) != "true"
    ready = pulled and not waiting and not ends

    # A test may raise a count by hand.
    said = (
        s for key in ("initContainerStatuses", "containerStatuses") for s in dig(pod, "status", key) or ()
    )
    restarts = {status["name"]: status["restartCount"] for status in said}

    def describe(container: Json, *, is_init: bool) -> Json:
        name, image = container["name"], container["image"]
        state: Json = {"running": {"startedAt": started}}
        if _broken(container):
            state = {
                "waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
            }
        elif not is_init and not initialized:
            state = {"waiting": {"reason": "PodInitializing"}}
        elif ends or (is_init and container.get("restartPolicy") != "Always"):
            outcome: Json = {"exitCode": 0, "reason": "Completed"}
            if ends and _fails(container):
                outcome = {"exitCode": 1, "reason": "Error", "message": f"simulated failure of {image}"}
            state = {"terminated": {**outcome, "startedAt": started, "finishedAt": now if ends else started}}
        running = "running" in state
        return {
            "name": name,
            "image": image,
            "imageID": "",
            "state": state,
            "lastState": {},
            "restartCount": restarts.get(name, 0),
            "started": running,
            "ready": "waiting" not in state if is_init else running and not waiting,
        }

    if ends:
        phase = "Failed" if any(map(_fails, init + main)) else "Succeeded"
    else:
        phase = "Running" if pulled else dig(pod, "status", "phase") or "Pending"
    why = {} if ready else {"reason": "PodCompleted" if phase == "Succeeded" else "ContainersNotReady"}
    conditions = [
        _condition(pod, "PodScheduled", True, now),
        _condition(pod, "Initialized", initialized, now),
        _condition(pod, "ContainersReady", ready, now, **why),
        _condition(pod, "Ready", ready, now, **why),
    ]
    number = _number(pod)
    address = f"10.244.{number % 256}.{number // 256 % 254 + 1}"
    return {
        "phase": phase,
        "startTime": started,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": _merged(pod, conditions),
        "initContainerStatuses": [describe(container, is_init=True) for container in init] or None,
        "containerStatuses": [describe(container, is_init=False) for container in main],
    }


def _broken(container: Json) -> bool:
    return "broken" in tag_of(container["image"])


def _fails(container: Json) -> bool:
    return "fail" in tag_of(container["image"])


def _number(pod: Json) -> int:
    return int(digest(pod["metadata"]["uid"]), 16)


def _condition(pod: Json, kind: str, holds: bool, now: str, **detail: str) -> Json:
    before = condition(pod, kind)
    since = before.get("lastTransitionTime") if before.get("status") == str(holds) else now
    return {"type": kind, "status": str(holds), "lastProbeTime": None, "lastTransitionTime": since, **detail}


def _merged(pod: Json, ours: list[Json]) -> list[Json]:
    kinds = {entry["type"] for entry in ours}
    return ours + [entry for entry in dig(pod, "status", "conditions") or () if entry["type"] not in kinds]
