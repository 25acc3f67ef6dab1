"""Several files, impersonation, OIDC and a pod's service account, each as kubectl has it."""

import asyncio
import base64
import json
import os
import pty
import subprocess
import sys
import time
from urllib.parse import parse_qs

import pytest
import yaml
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from reconciler.api.errors import UserError
from reconciler.kube import kubeconfig
from reconciler.kube.client import Client
from reconciler.kube.errors import Unreachable
from tests.harness import eventually
from tests.harness.programs import program, run
from tests.harness.webserver import Response, WebServer

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


async def whoami(client):
    return (await client.request("POST", REVIEWS, REVIEW))["status"]["userInfo"]


async def ours(path=None):
    async with Client(kubeconfig.load(path and str(path))) as client:
        return await whoami(client)


def kubectls(files):
    command = [program("kubectl"), "auth", "whoami", "-o=json"]
    done = subprocess.run(
        command, env=os.environ | {"KUBECONFIG": str(files)}, capture_output=True, text=True
    )
    return json.loads(done.stdout)["status"]["userInfo"] if done.stdout else done.stderr


def write(path, plane, user):
    config = yaml.safe_load(plane.token_kubeconfig())
    config["users"][0]["user"] = user
    path.write_text(yaml.safe_dump(config))
    return path


async def test_of_several_files_the_first_to_give_a_name_or_a_current_context_wins(
    cluster, tmp_path, monkeypatch
):
    whole = yaml.safe_load(cluster.plane.kubeconfig_for("loser"))
    name = whole["current-context"]
    first = {"current-context": name, "users": [{"name": name, "user": {"tokenFile": "token"}}]}
    (tmp_path / "first").mkdir()
    (tmp_path / "first" / "token").write_text(cluster.plane.token)
    files = {
        "empty": "",
        "first/config": json.dumps(first, indent="\t"),
        "second": yaml.safe_dump(whole | {"current-context": "other"}),
    }
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    listed = os.pathsep.join(str(tmp_path / file) for file in ("missing", *files))
    monkeypatch.setenv("KUBECONFIG", listed)
    assert await ours() == kubectls(listed)
    assert (await ours())["username"] == "token-admin"


async def test_a_user_is_impersonated_with_uid_groups_and_extras_in_every_kind_of_session(cluster, tmp_path):
    acting = {
        "as": "ann",
        "as-uid": "7",
        "as-groups": ["a", "b"],
        "as-user-extra": {"x.example/k": ["1", "2"]},
    }
    path = write(tmp_path / "config", cluster.plane, {"token": cluster.plane.token} | acting)
    expected = {
        "username": "ann",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"x.example/k": ["1", "2"]},
    }
    assert await ours(path) == kubectls(path) == expected
    credentials = kubeconfig.load(str(path))
    async with Client(credentials) as client, await client.session_for_library() as session:
        reply = await session.post(credentials.server + REVIEWS, json=REVIEW)
        assert (await reply.json())["status"]["userInfo"] == expected
    (tmp_path / "copy").write_text(json.dumps(credentials.kubeconfig()))
    assert kubectls(tmp_path / "copy") == expected


@pytest.mark.parametrize(
    ("acting", "said"),
    [
        ({"as-groups": ["a"]}, "names no user"),
        ({"as": "a", "as-groups": "b"}, "malformed"),
        ({"as": "a\nb"}, "malformed"),
    ],
)
def test_an_impersonation_that_cannot_be_sent_is_refused(cluster, tmp_path, acting, said):
    with pytest.raises(UserError, match=said):
        kubeconfig.load(str(write(tmp_path / "config", cluster.plane, acting)))


async def test_in_a_pod_the_service_account_is_used(cluster, tmp_path, monkeypatch):
    for name, data in (("token", cluster.plane.token.encode()), ("namespace", b"home"), ("ca.crt", b"")):
        (tmp_path / name).write_bytes(data)
    monkeypatch.setattr(kubeconfig, "_SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "missing"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.plane.port))
    with pytest.raises(UserError, match="service account: Cert file exists but empty"):
        kubeconfig.load()
    (tmp_path / "ca.crt").write_bytes(cluster.plane.authority.certificate)
    assert (await ours())["username"] == "token-admin"
    assert (kubeconfig.load().namespace, kubeconfig.load().token_file) == ("home", str(tmp_path / "token"))


def test_a_plugin_may_ask_at_the_terminal(fleet, tmp_path):
    api = "client.authentication.k8s.io/v1"
    script = "import json; print(json.dumps({'status': {'token': input()}}))"
    plugin = {
        "apiVersion": api,
        "command": sys.executable,
        "args": ["-c", script],
        "interactiveMode": "Always",
    }
    path = write(tmp_path / "config", fleet.management.plane, {"exec": plugin})
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as typing, open(terminal) as stdin:
        typing.write(fleet.management.plane.token.encode() + b"\n")
        command = [sys.executable, "-m", "reconciler", "cluster", "list", "--kubeconfig", path]
        done = subprocess.run(command, stdin=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_help_and_offline_commands_do_not_import_the_kubernetes_package(tmp_path):
    (tmp_path / "a.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
    for arguments in (["--help"], ["run", "--help"], ["render", tmp_path / "a.yaml"]):
        imported = run([sys.executable, "-X", "importtime", "-m", "reconciler", *arguments]).stderr.split()
        assert "click" in imported and "kubernetes" not in imported


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Issuer(WebServer):
    """An OIDC issuer that accepts each refresh token once."""

    def __init__(self, folder):
        self.key = rsa.generate_private_key(65537, 2048)
        self.renewals = 0
        super().__init__(folder, tls=True)
        (self.folder / "ca.crt").write_bytes(self.ca)

    def id_token(self, lifetime):
        claims = {"iss": self.origin, "aud": "cli", "sub": "ann", "exp": int(time.time()) + lifetime}
        signed = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
        return f"{signed}.{encoded(self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    def answer(self, request):
        status = 200
        if request.path == "/keys":
            modulus = self.key.public_key().public_numbers().n.to_bytes(256)
            body = {"keys": [{"kty": "RSA", "alg": "RS256", "n": encoded(modulus), "e": "AQAB"}]}
        elif request.path != "/token":
            body = {
                "issuer": self.origin,
                "jwks_uri": f"{self.origin}/keys",
                "token_endpoint": f"{self.origin}/token",
            }
        elif parse_qs(request.body.decode())["refresh_token"] == [f"refresh-{self.renewals}"]:
            self.renewals += 1
            body = {
                "access_token": "a",
                "id_token": self.id_token(3600),
                "refresh_token": f"refresh-{self.renewals}",
            }
        else:
            status, body = 400, {"error": "invalid_grant", "error_description": request.body.decode()}
        return Response(status, json.dumps(body).encode(), {"Content-Type": "application/json"})

    def user(self, **changes):
        """With an ID token that has expired. None removes a key."""
        config = {
            "idp-issuer-url": self.origin,
            "idp-certificate-authority": str(self.folder / "ca.crt"),
            "client-id": "cli",
            "id-token": self.id_token(-60),
            "refresh-token": f"refresh-{self.renewals}",
        } | {key.replace("_", "-"): value for key, value in changes.items()}
        return {"auth-provider": {"name": "oidc", "config": {k: v for k, v in config.items() if v}}}


@pytest.fixture
def issuer(tmp_path):
    with Issuer(tmp_path / "issuer") as issuer:
        yield issuer


async def test_an_oidc_token_is_renewed_once_and_shared_with_kubectl(shared, issuer, tmp_path):
    flags = [
        f"--oidc-issuer-url={issuer.origin}",
        "--oidc-client-id=cli",
        f"--oidc-ca-file={issuer.folder / 'ca.crt'}",
        "--oidc-username-prefix=-",
    ]
    plane = shared.sandbox.add(shared.unique("oidc"), controllers=False, apiserver_flags=flags)
    try:
        path = write(tmp_path / "config", plane, issuer.user(id_token=issuer.id_token(3600)))
        eventually(lambda: isinstance(kubectls(path), dict))
        assert (await ours(path))["username"] == "ann" and issuer.renewals == 0

        write(path, plane, issuer.user()).chmod(0o640)
        credentials = kubeconfig.load(str(path))
        path.write_text(path.read_text() + "preferences: {colors: true}\n")
        async with Client(credentials) as one, Client(credentials) as other:
            found = await asyncio.gather(whoami(one), whoami(other))
        assert [user["username"] for user in (*found, kubectls(path))] == ["ann"] * 3
        saved = yaml.safe_load(path.read_text())
        assert saved["users"][0]["user"]["auth-provider"]["config"]["refresh-token"] == "refresh-1"
        assert (issuer.renewals, saved["preferences"], path.stat().st_mode & 0o777) == (
            1,
            {"colors": True},
            0o640,
        )

        credentials = kubeconfig.load(str(write(path, plane, issuer.user())))
        assert kubectls(path)["username"] == "ann"
        async with Client(credentials) as client:
            assert (await whoami(client))["username"] == "ann" and issuer.renewals == 2

        authority = base64.b64encode(issuer.ca).decode()
        user = issuer.user(
            id_token=None, idp_certificate_authority=None, idp_certificate_authority_data=authority
        )
        assert (await ours(write(path, plane, user)))["username"] == "ann" and issuer.renewals == 3
    finally:
        plane.stop()


async def test_a_failed_renewal_names_the_issuer_quotes_no_token_and_leaves_the_file(
    cluster, issuer, tmp_path
):
    for changes, asked in (({"idp_certificate_authority": None}, False), ({"refresh_token": "spent"}, True)):
        path = write(tmp_path / "config", cluster.plane, issuer.user(**changes))
        before = path.read_text()
        with pytest.raises(Unreachable, match=f"cannot renew the OIDC token at {issuer.origin}") as caught:
            await ours(path)
        assert "spent" not in str(caught.value) and path.read_text() == before
        assert bool(issuer.requests) == asked
