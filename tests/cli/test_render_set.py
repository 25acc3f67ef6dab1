import json

from click.testing import CliRunner

from reconciler.api.errors import UserError
from reconciler.cli.render import render
from tests.harness import configmap, deployment, job, to_yaml

CLUSTER = {
    "apiVersion": "cluster.x-k8s.io/v1beta2",
    "kind": "Cluster",
    "metadata": {"name": "edge", "labels": {"env": "prod"}},
    "spec": {"clusterNetwork": {"pods": {"cidrBlocks": ["10.1.0.0/16"]}}},
}
MANIFESTS = [
    job("check", annotations={"addonset.dev/hook": "PostSync"}),
    deployment("web", annotations={"addonset.dev/wave": "1"}),
    configmap("net", {"cidr": "${CIDR}", "name": "${CLUSTER_NAME}", "shell": "${HOME}"}),
    job("prepare", annotations={"helm.sh/hook": "pre-install"}),
]
SPEC = {
    "clusterSelector": {"matchLabels": {"env": "prod"}},
    "resources": [{"kind": "ConfigMap", "name": "cni"}],
    "targetNamespace": "net",
    "variables": [{"name": "CIDR", "fromCluster": "/spec/clusterNetwork/pods/cidrBlocks/0"}],
    "patches": [
        {
            "target": {"kind": "Deployment"},
            "clusterSelector": {"matchLabels": {"env": "prod"}},
            "patch": "spec: {replicas: 5}",
        }
    ],
}


def run(tmp_path, spec, *files, cluster=CLUSTER):
    addonset = {
        "apiVersion": "addonset.dev/v1",
        "kind": "AddonSet",
        "metadata": {"name": "cni"},
        "spec": spec,
    }
    paths = []
    for index, objects in enumerate([[addonset], [cluster], *files]):
        paths.append(str(tmp_path / f"{index}.yaml"))
        (tmp_path / f"{index}.yaml").write_text(to_yaml(*objects))
    return CliRunner().invoke(render, ["--set", paths[0], "--cluster", paths[1], *paths[2:], "-o", "json"])


def test_render_gives_what_one_cluster_gets_in_order_from_its_source_or_plain_manifests(tmp_path):
    packed = run(tmp_path, SPEC, [configmap("cni", {"all.yaml": to_yaml(*MANIFESTS)})])
    objects = json.loads(packed.stdout)

    assert [o["metadata"]["name"] for o in objects] == ["prepare", "net", "web", "check"]
    assert {o["metadata"]["namespace"] for o in objects} == {"net"}
    assert objects[1]["data"] == {"cidr": "10.1.0.0/16", "name": "edge", "shell": "${HOME}"}
    assert objects[2]["spec"]["replicas"] == 5
    assert json.loads(run(tmp_path, SPEC, MANIFESTS).stdout) == objects


def test_render_says_what_is_missing_or_misspelt(tmp_path):
    for result, expected in (
        (run(tmp_path, SPEC), "ConfigMap cni does not exist"),
        (
            run(tmp_path, SPEC, MANIFESTS, cluster=CLUSTER | {"spec": {}}),
            "cluster edge has nothing at /spec/clusterNetwork",
        ),
        (run(tmp_path, SPEC | {"patchs": []}, MANIFESTS), "spec.patchs"),
        (run(tmp_path, SPEC, MANIFESTS, cluster=configmap("x")), "must hold one Cluster"),
    ):
        assert isinstance(result.exception, UserError) and expected in str(result.exception)


def test_render_asks_for_a_file_only_when_an_object_that_the_set_needs_is_absent(tmp_path):
    def asks(variables, *files):
        result = run(tmp_path, SPEC | {"variables": variables}, *files)
        assert isinstance(result.exception, UserError)
        return str(result.exception).endswith(" Here, give the file that holds it.")

    cidr = {"name": "CIDR", "fromConfigMap": {"name": "values", "key": "cidr"}}
    optional = {"name": "MTU", "fromConfigMap": {"name": "tuning", "key": "mtu"}, "default": "1500"}
    without_key = [configmap("values", {"other": "1"})]

    assert asks([])
    assert asks([cidr], MANIFESTS)
    assert not asks([cidr], MANIFESTS, without_key)
    assert not asks([optional, cidr], MANIFESTS, without_key)
