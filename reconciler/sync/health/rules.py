"""Whether a live object is healthy, by the kstatus conventions: a small rule for each kind."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.wording import counted
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds


class HealthState(StrEnum):
    HEALTHY = "Healthy"
    PROGRESSING = "Progressing"
    FAILED = "Failed"


class Health(NamedTuple):
    state: HealthState
    message: str = ""
    score: int = 0
    """Grows as the object gets closer to health."""
    pods: int = 0
    """How many of its pods are ready."""


HEALTHY = Health(HealthState.HEALTHY)


def _number(obj: Json, *path: str, default: int = 0) -> int:
    value = dig(obj, *path)
    return value if isinstance(value, int) else default


def _conditions(obj: Json) -> dict[str, Json]:
    listed = dig(obj, "status", "conditions")
    return {str(c.get("type")): c for c in listed if isinstance(c, dict)} if isinstance(listed, list) else {}


def _holds(obj: Json, type_: str) -> Json | None:
    condition = _conditions(obj).get(type_)
    return condition if condition and condition.get("status") == "True" else None


def _words(condition: Json) -> str:
    return (
        ": ".join(str(condition[key]) for key in ("reason", "message") if condition.get(key))
        or "no reason given"
    )


def _counted(wanted: int, updated: int, ready: int, extra: int = 0, *, rolls: bool = True) -> Health:
    score = updated + ready - extra
    if rolls and updated < wanted:
        return Health(HealthState.PROGRESSING, f"{updated} of {wanted} pods are updated", score)
    if extra > 0:
        return Health(
            HealthState.PROGRESSING, f"the new pods have yet to replace {counted(extra, 'old pod')}", score
        )
    if ready < wanted:
        return Health(HealthState.PROGRESSING, f"{ready} of {wanted} pods are ready", score)
    return Health(HealthState.HEALTHY, pods=ready)


def _deadline_passed(obj: Json) -> bool:
    """The condition outlives an edit until there is progress, so one from before our last write is void."""
    progressing = _conditions(obj).get("Progressing", {})
    if progressing.get("reason") != "ProgressDeadlineExceeded":
        return False
    managers = dig(obj, "metadata", "managedFields") or ()
    written = (entry.get("time") or "" for entry in managers if entry.get("manager") == names.FIELD_MANAGER)
    return all(time < str(progressing.get("lastUpdateTime")) for time in written)


def _deployment(obj: Json) -> Health:
    failure = _holds(obj, "ReplicaFailure")
    cause = f" ({_words(failure)})" if failure else ""
    if _deadline_passed(obj):
        return Health(HealthState.FAILED, f"its progressDeadlineSeconds has passed{cause}")
    wanted, status = _number(obj, "spec", "replicas", default=1), obj["status"]
    paused = bool(dig(obj, "spec", "paused"))
    extra = 0 if paused else _number(status, "replicas") - wanted
    health = _counted(
        wanted,
        _number(status, "updatedReplicas"),
        _number(status, "availableReplicas"),
        extra,
        rolls=not paused,
    )
    return health if health.state == HealthState.HEALTHY else health._replace(message=health.message + cause)


def _daemon_set(obj: Json) -> Health:
    status, rolls = obj["status"], dig(obj, "spec", "updateStrategy", "type") != "OnDelete"
    counts = (
        _number(status, key)
        for key in ("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable")
    )
    return _counted(*counts, rolls=rolls)


def _stateful_set(obj: Json) -> Health:
    wanted, status = _number(obj, "spec", "replicas", default=1), obj["status"]
    rolls = dig(obj, "spec", "updateStrategy", "type") != "OnDelete"
    held_back = min(wanted, _number(obj, "spec", "updateStrategy", "rollingUpdate", "partition"))
    updated = min(wanted, _number(status, "updatedReplicas") + held_back)
    return _counted(
        wanted,
        updated,
        _number(status, "availableReplicas"),
        _number(status, "replicas") - wanted,
        rolls=rolls,
    )


def _replica_set(obj: Json) -> Health:
    wanted = _number(obj, "spec", "replicas", default=1)
    return _counted(wanted, wanted, _number(obj, "status", "availableReplicas"))


def _job(obj: Json) -> Health:
    if failed := _holds(obj, "Failed"):
        return Health(HealthState.FAILED, f"it failed ({_words(failed)})")
    if _holds(obj, "Complete") or dig(obj, "spec", "suspend"):
        return HEALTHY
    return Health(HealthState.PROGRESSING, "it has not completed", _number(obj, "status", "succeeded"))


def _pod(obj: Json) -> Health:
    phase = dig(obj, "status", "phase")
    if phase == "Failed":
        return Health(HealthState.FAILED, "it failed")
    if phase == "Succeeded" or _holds(obj, "Ready"):
        return Health(HealthState.HEALTHY, pods=1)
    return Health(HealthState.PROGRESSING, "it is not ready")


def _claim(obj: Json) -> Health:
    phase = dig(obj, "status", "phase")
    if phase == "Lost":
        return Health(HealthState.FAILED, "it has lost its volume")
    return HEALTHY if phase == "Bound" else Health(HealthState.PROGRESSING, "it is not bound")


def _needs(type_: str) -> Callable[[Json], Health]:
    def rule(obj: Json) -> Health:
        if (names := _conditions(obj).get("NamesAccepted", {})).get("status") == "False":
            return Health(HealthState.FAILED, _words(names))
        condition = _conditions(obj).get(type_)
        detail = f" ({_words(condition)})" if condition else ""
        return (
            HEALTHY if _holds(obj, type_) else Health(HealthState.PROGRESSING, f"it is not {type_}{detail}")
        )

    return rule


def main_condition(obj: Json) -> Json | None:
    conditions = _conditions(obj)
    return conditions.get("Ready") or conditions.get("Available")


def _by_conditions(obj: Json) -> Health:
    main, generation = main_condition(obj), _number(obj, "metadata", "generation")
    if main and _number(main, "observedGeneration", default=generation) < generation:
        return Health(HealthState.PROGRESSING, "its controller has not seen the change yet")
    if stalled := _holds(obj, "Stalled"):
        return Health(HealthState.FAILED, f"it is Stalled ({_words(stalled)})")
    if reconciling := _holds(obj, "Reconciling"):
        return Health(HealthState.PROGRESSING, f"it is Reconciling ({_words(reconciling)})", 1)
    if main and main.get("status") != "True":
        return Health(HealthState.PROGRESSING, f"it is not {main['type']} ({_words(main)})", 1)
    return HEALTHY


_RULES: dict[tuple[str, str], Callable[[Json], Health]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    kinds.STATEFUL_SET: _stateful_set,
    kinds.JOB: _job,
    kinds.POD: _pod,
    kinds.CLAIM: _claim,
    kinds.CRD: _needs("Established"),
    kinds.API_SERVICE: _needs("Available"),
}


def has_health(key: ObjectKey) -> bool:
    """Without a set's own rules. `HealthRules.has_health` counts those too."""
    return key.group_kind in _RULES or kinds.is_custom(key)


def assess(key: ObjectKey, obj: Json) -> Health:
    if obj["metadata"].get("deletionTimestamp"):
        return Health(HealthState.PROGRESSING, "it is being deleted")
    generation = _number(obj, "metadata", "generation")
    unseen = 0 if key.group_kind in kinds.WORKLOADS else generation
    if (
        key.group_kind != kinds.POD
        and _number(obj, "status", "observedGeneration", default=unseen) < generation
    ):
        return Health(HealthState.PROGRESSING, "its controller has not seen the change yet")
    return _RULES.get(key.group_kind, _by_conditions)(obj)


def pod_problem(pod: Json) -> str:
    """Why a pod is not running, where it says."""
    scheduled = _conditions(pod).get("PodScheduled", {})
    if scheduled.get("status") == "False":
        return _words(scheduled)
    for container in container_statuses(pod):
        waiting = dig(container, "state", "waiting") or {}
        if waiting.get("reason") not in (None, "ContainerCreating", "PodInitializing"):
            return _words(waiting)
    return ""


def container_statuses(pod: Json) -> list[Json]:
    return [
        status
        for key in ("initContainerStatuses", "containerStatuses")
        for status in dig(pod, "status", key) or ()
    ]
