"""Looking into live objects, and things that stand in a controller's way."""

from contextlib import contextmanager

from tests.harness.client import ApiError
from tests.harness.manifests import crd
from tests.harness.waits import eventually


def uid(cluster, kind, name):
    """None if there is no such object."""
    return (cluster.get(kind, name) or {"metadata": {}})["metadata"].get("uid")


def uids(cluster, kind, **options):
    return {item["metadata"]["name"]: item["metadata"]["uid"] for item in cluster.list(kind, **options)}


def containers(workload):
    """By name, in their order."""
    spec = workload["spec"].get("jobTemplate", workload)["spec"]
    return {container["name"]: container for container in spec["template"]["spec"]["containers"]}


def deletions(cluster, mark):
    """The names of what the controller has deleted, or tried to, in order."""
    return [w.name for w in cluster.audit.writes_since(mark) if w.verb == "delete" and not w.ledger]


def custom_kind(cluster, kind, **options):
    """Define a kind in a group of the test's own. Returns a builder of its objects, and its full name."""
    group = f"{cluster.namespace}.example.com"
    cluster.create(crd(kind, group, **options))
    eventually(lambda: cluster.list(f"{kind}.{group}") == [])

    def build(name, spec, **metadata):
        return {
            "apiVersion": f"{group}/v1",
            "kind": kind,
            "metadata": {"name": name, **metadata},
            "spec": spec,
        }

    return build, f"{kind}.{group}"


@contextmanager
def refusing_deletion(cluster, name):
    """Admission refuses to delete this ConfigMap, which must exist."""
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": cluster.namespace}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["configmaps"]}
    allowed = f"request.namespace != '{cluster.namespace}' || oldObject.metadata.name != '{name}'"
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": allowed, "message": "it is under a legal hold"}],
    }
    binding = {"policyName": cluster.namespace, "validationActions": ["Deny"]}
    specs = {"ValidatingAdmissionPolicy": policy, "ValidatingAdmissionPolicyBinding": binding}

    def refused():
        try:
            path = f"/api/v1/namespaces/{cluster.namespace}/configmaps/{name}"
            cluster.request("DELETE", path, {"dryRun": ["All"]})
        except ApiError as error:
            return "legal hold" in error.message
        return False

    for kind, spec in specs.items():
        cluster.create({**head, "kind": kind, "spec": spec})
    try:
        eventually(refused)
        yield
    finally:
        for kind in specs:
            cluster.delete(kind, cluster.namespace)


def exhaust_quota(cluster, resource, example):
    """Have admission refuse objects such as `example`. No controller fills in the quota's status."""
    limit = {f"count/{resource}": "0"}
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "none"},
        "spec": {"hard": limit},
    }
    cluster.create(quota)
    cluster.patch("ResourceQuota", "none", {"status": {"hard": limit, "used": limit}}, subresource="status")
    root = "/api" if example["apiVersion"] == "v1" else "/apis"
    path = f"{root}/{example['apiVersion']}/namespaces/{cluster.namespace}/{resource.partition('.')[0]}"

    def refused():
        try:
            cluster.request("POST", path, example, params={"dryRun": "All"})
        except ApiError as error:
            return "exceeded quota" in error.message
        return False

    eventually(refused)
