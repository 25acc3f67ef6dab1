"""What the engine knows about particular kinds."""

from reconciler.manifests.model import ObjectKey

NAMESPACE = ("", "Namespace")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
CLAIM = ("", "PersistentVolumeClaim")
POD = ("", "Pod")
SERVICE = ("", "Service")
JOB = ("batch", "Job")
STATEFUL_SET = ("apps", "StatefulSet")
API_SERVICE = ("apiregistration.k8s.io", "APIService")

ADMISSION_GROUP = "admissionregistration.k8s.io"
"""An object of this group may be what refuses every other write."""

CONTAINERS = frozenset({NAMESPACE, CRD})
"""Other objects live in these."""

PROTECTED = CONTAINERS | {CLAIM, ("", "PersistentVolume")}
"""Deleting one of these takes data with it that no manifest can bring back."""

WORKLOADS = frozenset({("apps", "Deployment"), ("apps", "DaemonSet"), ("apps", "ReplicaSet"), STATEFUL_SET})

WORKLOAD_TIER = 2

_BUILT_IN_GROUPS = frozenset(
    {"", "apps", "autoscaling", "batch", "policy"}
    | {
        f"{name}.k8s.io"
        for name in (
            "admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination",
            "discovery", "events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization",
            "resource", "scheduling", "storage",
        )
    }
)  # fmt: skip


def is_custom(key: ObjectKey) -> bool:
    return key.group not in _BUILT_IN_GROUPS


def tier(key: ObjectKey) -> int:
    """The order within a wave: Namespaces, then what pods need, CRDs too, then pods, then what needs pods."""
    kind = key.group_kind
    if kind == NAMESPACE:
        return 0
    if kind in WORKLOADS or kind == POD or key.group == "batch":
        return WORKLOAD_TIER
    if is_custom(key):
        return 3
    return 4 if key.group == ADMISSION_GROUP or kind == API_SERVICE else 1
