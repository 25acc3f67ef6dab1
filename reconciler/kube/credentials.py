"""How to reach one API server and prove who we are."""

import asyncio
import base64
import os
import ssl
import tempfile
import time
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import orjson

from reconciler.api.base import unix_time
from reconciler.api.encoding import Json
from reconciler.api.errors import Problem, Reason
from reconciler.kube.errors import Unreachable
from reconciler.kube.oidc import OidcProvider, expiry

_TOKEN_FILE_LIFETIME = 60
_EXEC_DEADLINE = 120

EXEC_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True, slots=True)
class Exec:
    """A credential plugin."""

    api_version: str
    command: str
    args: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    wants_cluster: bool = False
    config: bytes = b"null"
    """The cluster's extension for the plugin, as JSON."""
    interactive: bool = False
    """Whether it may ask questions at the terminal, if there is one."""


@dataclass(frozen=True, slots=True)
class Impersonation:
    """Whom a kubeconfig acts as: its `as`, `as-uid`, `as-groups` and `as-user-extra`."""

    user: str
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def headers(self) -> list[tuple[str, str]]:
        return [
            ("Impersonate-User", self.user),
            *([("Impersonate-Uid", self.uid)] if self.uid else []),
            *(("Impersonate-Group", group) for group in self.groups),
            *(
                (f"Impersonate-Extra-{quote(key, safe='')}", value)
                for key, values in self.extra
                for value in values
            ),
        ]

    def kubeconfig(self) -> Json:
        extra = {key: list(values) for key, values in self.extra}
        return {"as": self.user, "as-uid": self.uid, "as-groups": list(self.groups), "as-user-extra": extra}


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    ca: bytes = field(default=b"", repr=False)
    insecure: bool = False
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: str | None = None
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)
    exec: Exec | None = field(default=None, repr=False)
    namespace: str | None = field(default=None, compare=False)
    impersonation: Impersonation | None = None
    oidc: OidcProvider | None = field(default=None, repr=False, compare=False)

    def cluster(self) -> Json:
        """The server as a kubeconfig describes it, and as a credential plugin is told of it."""
        cluster = {
            "server": self.server,
            "certificate-authority-data": _encoded(self.ca),
            "insecure-skip-tls-verify": self.insecure,
            "tls-server-name": self.server_name,
            "proxy-url": self.proxy,
        }
        return {key: value for key, value in cluster.items() if value}

    def kubeconfig(self) -> Json:
        """The same as a self-contained kubeconfig, with nothing in it but what was vetted."""
        cluster = self.cluster()
        if self.exec and (config := orjson.loads(self.exec.config)) is not None:
            cluster["extensions"] = [{"name": EXEC_EXTENSION, "extension": config}]
        user = {
            "token": self.token,
            "tokenFile": self.token_file,
            "client-certificate-data": _encoded(self.certificate),
            "client-key-data": _encoded(self.key),
            "exec": self.exec
            and {
                "apiVersion": self.exec.api_version,
                "command": self.exec.command,
                "args": list(self.exec.args),
                "env": [{"name": name, "value": value} for name, value in self.exec.env],
                "interactiveMode": "Never",
                "provideClusterInfo": self.exec.wants_cluster,
            },
            **(self.impersonation.kubeconfig() if self.impersonation else {}),
        }
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "cluster",
            "contexts": [{"name": "cluster", "context": {"cluster": "cluster", "user": "user"}}],
            "clusters": [{"name": "cluster", "cluster": cluster}],
            "users": [{"name": "user", "user": {k: v for k, v in user.items() if v}}],
        }


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


@contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """The ssl module loads keys from paths only. Where it can, the key stays off the disk."""
    if hasattr(os, "memfd_create"):
        with open(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(data)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(data)
            yield file.name


def tls_context(credentials: Credentials, certificate: bytes = b"", key: bytes = b"") -> ssl.SSLContext:
    """The system's roots, which are slow to load and large, are used only where there is no CA."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if credentials.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif credentials.ca:
            context.load_verify_locations(cadata=credentials.ca.decode("ascii", "ignore"))
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts an intermediate as a root
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise Problem(Reason.INVALID_KUBECONFIG, "its certificate authority is not PEM") from None
    if certificate := certificate or credentials.certificate:
        try:
            with _as_file(certificate + b"\n" + (key or credentials.key)) as path:
                context.load_cert_chain(path, password="")
        except ssl.SSLError:
            message = "its client certificate and key are not a matching, unencrypted PEM pair"
            raise Problem(Reason.INVALID_KUBECONFIG, message) from None
    return context


class Authenticator:
    """The current token and TLS context, renewed where they come from a file, a plugin or an issuer."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._lock = asyncio.Lock()
        self.renewable = bool(credentials.token_file or credentials.exec or credentials.oidc)
        self._expires = 0.0 if self.renewable else float("inf")
        self.token = credentials.token
        self.tls = tls_context(credentials)

    @property
    def stale(self) -> bool:
        return time.time() >= self._expires

    def expire(self) -> None:
        self._expires = 0.0

    async def renew(self) -> None:
        async with self._lock:
            if not self.stale:
                return
            if provider := self._credentials.oidc:
                self.token = await provider.token()
                self._expires = expiry(self.token)
            elif self._credentials.exec:
                await self._run(self._credentials.exec)
            elif path := self._credentials.token_file:
                await self._read(path)

    async def _read(self, path: str) -> None:
        """A file that is being replaced may be missing or empty. The last token serves meanwhile."""
        try:
            token, fault = (await asyncio.to_thread(Path(path).read_text)).strip(), "it is empty"
        except OSError as error:
            token, fault = "", str(error.strerror)
        if token:
            self.token, self._expires = token, time.time() + _TOKEN_FILE_LIFETIME
        elif not self.token:
            raise Unreachable(f"cannot read the token in {path}: {fault}")

    async def _run(self, plugin: Exec) -> None:
        interactive = plugin.interactive and os.isatty(0)
        spec: Json = {"interactive": interactive}
        if plugin.wants_cluster:
            spec["cluster"] = self._credentials.cluster() | {"config": orjson.loads(plugin.config)}
        request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
        env = os.environ | dict(plugin.env) | {"KUBERNETES_EXEC_INFO": orjson.dumps(request).decode()}
        what = f"the credential plugin {plugin.command}"
        try:
            process = await asyncio.create_subprocess_exec(
                plugin.command, *plugin.args, env=env, stdin=None if interactive else DEVNULL, stdout=PIPE
            )
        except OSError as error:
            raise Unreachable(f"cannot run {what}: {error.strerror}") from None
        try:
            output, _ = await asyncio.wait_for(process.communicate(), _EXEC_DEADLINE)
            status = orjson.loads(output)["status"]
            token, certificate, key = (
                status.get(name) or "" for name in ("token", "clientCertificateData", "clientKeyData")
            )
            if process.returncode or not (token or certificate) or bool(certificate) != bool(key):
                raise ValueError
            until = status.get("expirationTimestamp")
            expires = unix_time(until) - 10 if until else float("inf")
        except (TimeoutError, ValueError, KeyError, TypeError, AttributeError):
            raise Unreachable(f"{what} gave no credentials (exit code {process.returncode})") from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if certificate:
            try:
                self.tls = tls_context(self._credentials, certificate.encode(), key.encode())
            except Problem as problem:
                raise Unreachable(f"{what} gave no credentials: {problem}") from None
        self.token, self._expires = token or None, expires
