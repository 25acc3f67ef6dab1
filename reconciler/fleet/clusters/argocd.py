"""Argo CD's cluster Secrets. Each is turned into a kubeconfig, and then vetted like any other."""

import base64
from typing import Any

import orjson

from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Problem, Reason

_LABEL = "argocd.argoproj.io/secret-type"
_AWS_FLAGS = {"clusterName": "--cluster-name", "roleARN": "--role-arn", "profile": "--profile"}


def is_cluster(secret: Json) -> bool:
    return bool(dig(secret, "metadata", "labels", _LABEL) == "cluster")


def _invalid(message: str) -> Problem:
    return Problem(Reason.INVALID_KUBECONFIG, message)


def _plugin(config: Json) -> Json | None:
    if aws := config.get("awsAuthConfig"):
        args = [word for key, flag in _AWS_FLAGS.items() if aws.get(key) for word in (flag, aws[key])]
        version = "client.authentication.k8s.io/v1beta1"
        return {"apiVersion": version, "command": "argocd-k8s-auth", "args": ["aws", *args]}
    if plugin := config.get("execProviderConfig"):
        env = [{"name": name, "value": value} for name, value in (plugin.get("env") or {}).items()]
        return {key: plugin.get(key) for key in ("apiVersion", "command", "args")} | {"env": env}
    return None


def _sections(server: str, config: Any) -> tuple[Json, Json]:
    tls = config.get("tlsClientConfig") or {}
    cluster = {
        "server": server,
        "certificate-authority-data": tls.get("caData"),
        "insecure-skip-tls-verify": tls.get("insecure"),
        "tls-server-name": tls.get("serverName"),
        "proxy-url": config.get("proxyUrl"),
    }
    plugin = _plugin(config)
    user = {
        "token": "" if plugin else str(config.get("bearerToken") or ""),  # In a kubeconfig, a token wins.
        "client-certificate-data": tls.get("certData"),
        "client-key-data": tls.get("keyData"),
        "exec": plugin,
    }
    return cluster, user


def kubeconfig_in(secret: Json) -> bytes:
    """Raises a Problem whose text is a clause, and quotes nothing of the Secret."""
    server, config, namespaces = (
        base64.b64decode(dig(secret, "data", key) or "").decode(errors="replace").strip()
        for key in ("server", "config", "namespaces")
    )
    if not server:
        raise _invalid("it has no key named server")
    if namespaces:
        raise _invalid("it is limited to some namespaces, and a set needs kube-system for its ledger")
    try:
        cluster, user = _sections(server, orjson.loads(config or "{}"))
    except (orjson.JSONDecodeError, AttributeError):
        raise _invalid("its config is not the JSON object that Argo CD writes") from None
    if not any(user.values()):
        # For its own cluster Argo CD uses its own account. Ours must never be lent to a set.
        raise _invalid("its config has no bearerToken, client certificate or credential plugin")
    return orjson.dumps(
        {
            "contexts": [{"name": "argocd", "context": {"cluster": "argocd", "user": "argocd"}}],
            "clusters": [{"name": "argocd", "cluster": cluster}],
            "users": [{"name": "argocd", "user": user}],
        }
    )
