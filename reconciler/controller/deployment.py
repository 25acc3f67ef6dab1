"""The objects that run the controller in a cluster. `addonset install` applies them, and deploy/ holds them.

`python -m reconciler.controller.deployment deploy` writes that kustomization.
"""

import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from reconciler.api import crds, names
from reconciler.api.encoding import Json
from reconciler.manifests.documents import dump_yaml

NAME = "addonset"
LABELS = {"app.kubernetes.io/name": NAME, f"{names.GROUP}/installed": "true"}
SELECTOR = ",".join(f"{key}={value}" for key, value in LABELS.items())
# No image is published. Under localhost/, a node that lacks this one cannot be given a stranger's.
LOCAL_IMAGE = f"localhost/addonset:{version('addonset')}"
WATCH_FLAG = "--watch-namespace="
RBAC = "rbac.authorization.k8s.io"

_PORT = 8080
USUAL_ARGUMENTS = ("run", f"--listen=$(POD_IP):{_PORT}", "--log-format=json")
_USER = 65532
_READ = "get list watch"


@dataclass(frozen=True, slots=True)
class Settings:
    namespace: str = names.CONTROLLER_NAMESPACE
    image: str = LOCAL_IMAGE
    replicas: int = 2
    watched: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    """Further flags of `addonset run`."""


def _object(api_version: str, kind: str, name: str, namespace: str = "", **body: object) -> Json:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": dict(LABELS)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def _rule(group: str, resources: str, verbs: str) -> Json:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def _role(name: str, *rules: Json, namespace: str = "") -> Json:
    return _object(f"{RBAC}/v1", "Role" if namespace else "ClusterRole", name, namespace, rules=list(rules))


def _binding(role: Json, settings: Settings, namespace: str = "") -> Json:
    name = role["metadata"]["name"]
    return _object(
        f"{RBAC}/v1",
        "RoleBinding" if namespace else "ClusterRoleBinding",
        name,
        namespace,
        roleRef={"apiGroup": RBAC, "kind": role["kind"], "name": name},
        subjects=[{"kind": "ServiceAccount", "name": NAME, "namespace": settings.namespace}],
    )


def namespace_object(settings: Settings) -> Json:
    obj = _object("v1", "Namespace", settings.namespace)
    for mode in ("enforce", "warn"):
        obj["metadata"]["labels"][f"pod-security.kubernetes.io/{mode}"] = "restricted"
    return obj


def access(settings: Settings) -> list[Json]:
    """The controller's account, and exactly the requests that it makes."""
    serving = _role(
        f"{NAME}-controller",
        _rule(names.GROUP, "addonsets", f"{_READ} patch"),
        _rule(names.GROUP, "addonsets/status", "patch"),
        _rule(names.GROUP, "addonbindings", f"{_READ} create update delete"),
        _rule("cluster.x-k8s.io", "clusters", "list watch"),
        _rule("", "configmaps", _READ),
        _rule("", "secrets", f"{_READ} create update delete"),
        _rule("", "events", "create"),
    )
    global_rules = [
        _rule(names.GROUP, "globaladdonsets", f"{_READ} patch"),
        _rule(names.GROUP, "globaladdonsets/status", "patch"),
        _rule("", "namespaces", "list watch"),
    ]
    wide = _role(
        f"{NAME}-controller-cluster",
        _rule("", "namespaces", "get") | {"resourceNames": ["kube-system"]},
        _rule("apiextensions.k8s.io", "customresourcedefinitions", "get")
        | {"resourceNames": [f"addonsets.{names.GROUP}", f"globaladdonsets.{names.GROUP}"]},
        *([] if settings.watched else global_rules),
    )
    leases = _role(
        f"{NAME}-leases",
        _rule("coordination.k8s.io", "leases", f"{_READ} create update delete"),
        namespace=settings.namespace,
    )
    return [
        _object("v1", "ServiceAccount", NAME, settings.namespace),
        serving,
        *(_binding(serving, settings, namespace) for namespace in settings.watched or ("",)),
        wide,
        _binding(wide, settings),
        leases,
        _binding(leases, settings, settings.namespace),
    ]


def _user_roles() -> list[Json]:
    """Neither can write a GlobalAddonSet, which reaches the clusters of every namespace."""
    read = _rule(names.GROUP, "addonsets globaladdonsets addonbindings", _READ)
    write = _rule(names.GROUP, "addonsets", "create update patch delete deletecollection")
    view, edit = _role(f"{NAME}-view", read), _role(f"{NAME}-edit", read, write)
    view["metadata"]["labels"][f"{RBAC}/aggregate-to-view"] = "true"
    edit["metadata"]["labels"][f"{RBAC}/aggregate-to-edit"] = "true"
    return [view, edit]


def _container(settings: Settings) -> Json:
    def probe(path: str, period: int, failures: int) -> Json:
        target = {"path": path, "port": "http"}
        return {"httpGet": target, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}

    watched = [WATCH_FLAG + namespace for namespace in settings.watched]
    return {
        "name": "controller",
        "image": settings.image,
        "args": [*USUAL_ARGUMENTS, *watched, *settings.flags],
        "env": [
            {"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "HOME", "value": "/tmp"},
        ],
        "ports": [{"name": "http", "containerPort": _PORT, "protocol": "TCP"}],
        "startupProbe": probe("/healthz", 2, 60),
        "livenessProbe": probe("/healthz", 10, 6),
        "readinessProbe": probe("/readyz", 5, 3),
        # No limits: memory follows the fleet and its charts, and a throttled replica loses its Lease.
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }


def _workload(settings: Settings) -> list[Json]:
    selector = {"matchLabels": LABELS}
    pod = {
        "serviceAccountName": NAME,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": selector,
            }
        ],
        "containers": [_container(settings)],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    template = {"metadata": {"labels": LABELS}, "spec": pod}
    deployment = {"replicas": settings.replicas, "selector": selector, "template": template}
    budget = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector}
    return [
        _object("apps/v1", "Deployment", NAME, settings.namespace, spec=deployment),
        _object("policy/v1", "PodDisruptionBudget", NAME, settings.namespace, spec=budget),
    ]


def _parts(settings: Settings) -> dict[str, list[Json]]:
    return {
        "namespace.yaml": [namespace_object(settings)],
        "crds.yaml": crds.definitions(),
        "rbac.yaml": [*access(settings), *_user_roles()],
        "controller.yaml": _workload(settings),
    }


def objects(settings: Settings) -> list[Json]:
    """In the order in which to apply them."""
    return [obj for part in _parts(settings).values() for obj in part]


def kustomization() -> dict[str, str]:
    """The files of deploy/. It has the CRDs again, since kustomize reads no file outside its folder."""
    parts = _parts(Settings())
    index = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": [*parts]}
    head = "# Generated by: python -m reconciler.controller.deployment deploy\n"
    return {name: head + dump_yaml(part) for name, part in (parts | {"kustomization.yaml": [index]}).items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for file_name, content in kustomization().items():
        (folder / file_name).write_text(content)
