"""Argo CD's cluster Secrets as clusters."""

import json

import pytest
import yaml

from reconciler.api.errors import Problem
from reconciler.fleet.clusters.model import credentials_in
from tests.harness import configmap, eventually, secret
from tests.harness.fleet import EVERY_CLUSTER

LABELS = {"argocd.argoproj.io/secret-type": "cluster", **EVERY_CLUSTER}
CA = "certificate-authority-data"


def argo_secret(config, server="https://edge.example", name="edge", **data):
    text = config if isinstance(config, str) else json.dumps(config)
    return secret(name, {"name": "Edge (EU)", "server": server, "config": text, **data}, labels=LABELS)


def test_with_the_flag_its_secrets_are_clusters_for_the_controller_and_for_commands(fleet):
    cluster = fleet.cluster("edge", register=False)
    config = yaml.safe_load(cluster.kubeconfig_text)
    user, tls = config["users"][0]["user"], {"caData": config["clusters"][0]["cluster"][CA]}
    pair = {"certData": user["client-certificate-data"], "keyData": user["client-key-data"]}
    server = cluster.plane.server
    fleet.management.create(argo_secret({"bearerToken": cluster.plane.token, "tlsClientConfig": tls}, server))
    fleet.configmap("web", configmap("web", {"v": "1"}))
    fleet.addonset("web", deletionPolicy="Delete", onUnmatch="Delete")
    fleet.ready("web", clusters=0)
    assert "0 clusters of 0" in fleet.cli("wait", "web").stdout
    assert "(edge): 1 create" in fleet.cli("plan", "web", "--argocd-clusters", check=False).stdout

    fleet.controller.start("--argocd-clusters")
    fleet.ready("web", clusters=1)
    assert "1 cluster of 1" in fleet.cli("wait", "web").stdout
    (shown,) = json.loads(fleet.cli("status", "-o", "json").stdout)["clusters"]
    assert (shown["name"], shown["sets"][0]["phase"]) == ("edge", "Ready")
    assert "Argo CD" in fleet.cli("cluster", "remove", "edge", check=False).stderr

    fleet.management.replace(argo_secret({"tlsClientConfig": tls}, server))
    fleet.reason("web", "InvalidKubeconfig", cluster, containing="no bearerToken")
    fleet.management.replace(argo_secret({"tlsClientConfig": tls | pair}, server))
    fleet.configmap("web", configmap("web", {"v": "2"}))
    fleet.ready("web", clusters=1)

    fleet.management.delete("Secret", "edge")
    eventually(lambda: fleet.binding(cluster) is None)
    assert cluster.get("ConfigMap", "web")["data"] == {"v": "2"}


@pytest.mark.parametrize(
    ("obj", "said"),
    [
        (argo_secret({"tlsClientConfig": {"insecure": False}}), "no bearerToken"),
        (argo_secret({"username": "me", "password": "hunter2"}), "no bearerToken"),
        (argo_secret('{"bearerToken": "hunter2"'), "not the JSON object"),
        (argo_secret(["hunter2"]), "not the JSON object"),
        (argo_secret({"bearerToken": "hunter2"}, server=""), "no key named server"),
        (argo_secret({"bearerToken": "hunter2"}, namespaces="a,b"), "limited to some namespaces"),
        (argo_secret({"execProviderConfig": {"command": "login"}}), "--allow-exec"),
        (argo_secret({"awsAuthConfig": {"clusterName": "edge"}}), "--allow-exec"),
    ],
)
def test_a_secret_that_cannot_be_used_says_why_and_quotes_nothing(obj, said):
    with pytest.raises(Problem, match=said) as raised:
        credentials_in(obj, ())
    assert "hunter2" not in str(raised.value)


def test_an_allowed_plugin_gets_its_arguments_and_environment():
    plugin = {"command": "login", "args": ["gcp"], "env": {"ZONE": "a"}, "apiVersion": "v"}
    found = credentials_in(argo_secret({"execProviderConfig": plugin}), ["login"]).exec
    assert (found.args, found.env) == (("gcp",), (("ZONE", "a"),))
    aws = {"awsAuthConfig": {"clusterName": "edge", "roleARN": "role"}}
    found = credentials_in(argo_secret(aws), ["argocd-k8s-auth"]).exec
    assert found.args == ("aws", "--cluster-name", "edge", "--role-arn", "role")


def test_a_credential_plugin_wins_over_a_token_as_in_argo_cd():
    config = {"bearerToken": "old", "awsAuthConfig": {"clusterName": "edge"}}
    credentials = credentials_in(argo_secret(config), ["argocd-k8s-auth"])
    assert (credentials.token, credentials.exec.command) == (None, "argocd-k8s-auth")
