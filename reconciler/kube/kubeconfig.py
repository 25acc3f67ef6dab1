"""Reads kubeconfigs: the caller's own, which is trusted, and those in Secrets, which are not.

A Secret must neither run programs nor read the controller's files, and no error quotes its content.
"""

import base64
import binascii
import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson
import yaml
from yarl import URL

from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.kube.credentials import EXEC_EXTENSION, Credentials, Exec, Impersonation
from reconciler.kube.oidc import OidcProvider

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_ISSUER_CA = "idp-certificate-authority"
# With these, a Secret could make an allowed program run other code.
_LOADER_VARIABLES = re.compile(
    r"(LD_|DYLD_|PYTHON|NODE_|PERL|RUBY|JAVA_|BASH_|GCONV_).*|PATH|ENV|HOME|SHELLOPTS"
)


def _invalid(message: str) -> Problem:
    return Problem(Reason.INVALID_KUBECONFIG, message)


def _text(section: Json, key: str) -> str:
    value = section.get(key) or ""
    if not isinstance(value, str):
        raise _invalid(f"its {key} is not a string")
    return value


def _is_true(section: Json, key: str) -> bool:
    return str(section.get(key)).lower() == "true"


def _anchored(body: Json, folder: Path) -> Json:
    """Paths count from the kubeconfig's folder. A command without a slash is no path: it is found on PATH."""
    body = body | {key: str(folder / body[key]) for key in _FILE_KEYS if body.get(key)}
    if isinstance(ca := dig(body, "auth-provider", "config", _ISSUER_CA), str) and ca:
        provider = body["auth-provider"]
        body["auth-provider"] = provider | {"config": provider["config"] | {_ISSUER_CA: str(folder / ca)}}
    if isinstance(command := dig(body, "exec", "command"), str) and os.sep in command:
        body["exec"] = body["exec"] | {"command": os.path.normpath(folder / command)}
    return body


def _exec_config(data: bytes, cluster: str) -> bytes:
    """The cluster's extension for its plugin. It is read apart, to keep its numbers and booleans."""
    try:
        try:
            document = orjson.loads(data)
        except orjson.JSONDecodeError:
            document = yaml.safe_load(data)
        named = (item for item in document["clusters"] if str(dig(item, "name")) == cluster)
        extensions = dig(next(named, None), "cluster", "extensions") or ()
        configs = (item.get("extension") for item in extensions if item["name"] == EXEC_EXTENSION)
        return orjson.dumps(next(configs, None))
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError):
        raise _invalid("its cluster's extensions are malformed") from None


def _parse(data: bytes) -> Json:
    """The current context, and those clusters, users and contexts that are well formed."""
    try:
        document: Any = orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            # The base loader leaves every scalar a string, so that a name such as `no` stays one.
            document = yaml.load(data, yaml.BaseLoader) or {}
        except (yaml.YAMLError, RecursionError):
            raise _invalid("it is neither YAML nor JSON") from None
    if not isinstance(document, dict):
        raise _invalid("it is not a kubeconfig (was it base64-encoded twice?)")
    parsed: Json = {"current-context": _text(document, "current-context")}
    for section, inner in _SECTIONS.items():
        items = document.get(section)
        parsed[section] = [
            {"name": _text(item, "name"), inner: {k: v for k, v in body.items() if v not in ("null", "~")}}
            for item in (items if isinstance(items, list) else ())
            if isinstance(body := dig(item, inner), dict)
        ]
    return parsed


class Kubeconfig:
    """Clusters, users and contexts by name. As in kubectl, the first file to define a name wins."""

    def __init__(self) -> None:
        self.current = ""
        self._named: dict[str, dict[str, Json]] = {section: {} for section in _SECTIONS}
        self._defined_in: dict[str, bytes] = {}
        self._user_files: dict[str, Path | None] = {}

    @property
    def contexts(self) -> list[str]:
        return list(self._named["contexts"])

    def add(self, data: bytes, folder: Path | None = None) -> None:
        document = _parse(data)
        self.current = self.current or document["current-context"]
        for section in _SECTIONS:
            for item in document[section]:
                self._define(section, item, data, folder)

    def _define(
        self, section: str, item: Json, data: bytes, folder: Path | None, file: Path | None = None
    ) -> None:
        name, body = item["name"], item[_SECTIONS[section]]
        self._named[section].setdefault(name, _anchored(body, folder) if folder else body)
        if section == "clusters":
            self._defined_in.setdefault(name, data)
        elif section == "users":
            self._user_files.setdefault(name, file)

    def _context(self, context: str | None) -> Json:
        name = context or self.current or (self.contexts[0] if len(self.contexts) == 1 else "")
        if name not in self.contexts:
            raise _invalid(f"it has no context {name!r}" if name else "it has no current-context")
        return self._named["contexts"][name]

    def server(self, context: str | None = None) -> str:
        """Reads no file and vets no user, so it is safe for any kubeconfig."""
        cluster = self._named["clusters"].get(_text(self._context(context), "cluster")) or {}
        server = _text(cluster, "server")
        return _url(server if "://" in server else f"https://{server}", "server", ("https", "http"))

    def credentials(
        self, context: str | None = None, *, trusted: bool, allow_exec: Collection[str] = ()
    ) -> Credentials:
        chosen = self._context(context)
        cluster = self._named["clusters"].get(_text(chosen, "cluster")) or {}
        user = self._named["users"].get(_text(chosen, "user")) or {}
        if not trusted:
            _vet(cluster | user, allow_exec)
        token = _text(user, "token").strip() or dig(user, "auth-provider", "config", "id-token")
        if token and not (token.isascii() and token.isprintable()):
            raise _invalid("its token holds characters that no token has")
        found = Credentials(
            server=self.server(context),
            ca=_material(cluster, "certificate-authority"),
            insecure=_is_true(cluster, "insecure-skip-tls-verify"),
            server_name=_text(cluster, "tls-server-name") or None,
            proxy=_url(proxy, "proxy-url", ("http", "https", "socks5"))
            if (proxy := _text(cluster, "proxy-url"))
            else None,
            token=token or None,
            token_file=_text(user, "tokenFile") or None,
            certificate=_material(user, "client-certificate"),
            key=_material(user, "client-key"),
            namespace=_text(chosen, "namespace") or None,
            impersonation=_impersonation(user) if trusted else None,
        )
        if found.server.startswith("http://"):  # As in kubectl, no credential goes out in the clear.
            return Credentials(
                found.server, proxy=found.proxy, namespace=found.namespace, impersonation=found.impersonation
            )
        settings = dig(user, "auth-provider", "config")
        if (
            dig(user, "auth-provider", "name") == "oidc"
            and dig(settings, "refresh-token")
            and not user.get("token")
        ):
            name = _text(chosen, "user")
            given = {key: _text(settings, key) for key, value in settings.items() if value}
            return replace(found, oidc=OidcProvider(given, name, self._user_files[name]))
        # As in kubectl, and so in helm, credentials that are given outright win over a plugin.
        if not user.get("exec") or found.token or found.token_file or (found.certificate and found.key):
            return found
        plugin, name = _plugin(user["exec"]), _text(chosen, "cluster")
        if trusted and user["exec"].get("interactiveMode") != "Never":
            plugin = replace(plugin, interactive=True)
        if _is_true(user["exec"], "provideClusterInfo"):
            plugin = replace(plugin, wants_cluster=True, config=_exec_config(self._defined_in[name], name))
        return replace(found, exec=plugin)


def _url(text: str, key: str, schemes: tuple[str, ...]) -> str:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in schemes or not url.host or (key == "server" and (url.user or url.query_string)):
        raise _invalid(f"its {key} is not a plain {' or '.join(schemes)} URL")
    return str(url).rstrip("/")


def _material(section: Json, key: str) -> bytes:
    if data := _text(section, f"{key}-data"):
        try:
            return base64.b64decode(data)
        except (binascii.Error, ValueError):
            raise _invalid(f"its {key}-data is not base64") from None
    if path := _text(section, key):
        try:
            return Path(path).read_bytes()
        except OSError as error:
            raise _invalid(f"its {key} {path} cannot be read: {error.strerror}") from None
    return b""


def _plugin(section: Any) -> Exec:
    try:
        args, env = (value if isinstance(value := section.get(k), list) else [] for k in ("args", "env"))
        variables = tuple((str(item["name"]), str(item["value"])) for item in env)
        return Exec(_text(section, "apiVersion"), _text(section, "command"), tuple(map(str, args)), variables)
    except (AttributeError, KeyError, TypeError):
        raise _invalid("its exec section is malformed") from None


def _impersonation(user: Json) -> Impersonation | None:
    def texts(values: Any) -> tuple[str, ...]:
        if not isinstance(values, list) or not all(isinstance(v, str) and v.isprintable() for v in values):
            raise _invalid(
                "its as, as-uid, as-groups or as-user-extra is malformed. Give names, or lists of them"
            )
        return tuple(values)

    if not any(user.get(key) for key in ("as", "as-uid", "as-groups", "as-user-extra")):
        return None
    name, uid = texts([user.get("as") or "", user.get("as-uid") or ""])
    if not name:
        raise _invalid("it has as-uid, as-groups or as-user-extra, but names no user. Add `as`")
    if not isinstance(extra := user.get("as-user-extra") or {}, dict):
        raise _invalid("its as-user-extra is not a map of lists")
    groups = texts(user.get("as-groups") or [])
    return Impersonation(name, uid, groups, tuple((key, texts(values)) for key, values in extra.items()))


def _vet(settings: Json, allow_exec: Collection[str]) -> None:
    for key in _FILE_KEYS:
        if settings.get(key):
            raise _invalid(f"its {key} names a file. Embed it: kubectl config view --minify --flatten")
    if settings.get("auth-provider"):
        raise _invalid("it uses an auth-provider. Give it a token or a client certificate")
    if settings.get("as"):
        raise _invalid("it impersonates another user. Use the set's serviceAccount for that")
    if settings.get("exec"):
        plugin = _plugin(settings["exec"])
        if plugin.command not in allow_exec:
            raise _invalid(
                "it runs a program (exec). Give it a token or a client certificate,"
                " or start the controller with --allow-exec and that command"
            )
        if any(_LOADER_VARIABLES.fullmatch(name) for name, _ in plugin.env):
            raise _invalid("its exec section sets a variable that changes which code runs, such as PATH")


def from_secret(data: bytes, allow_exec: Collection[str] = ()) -> Credentials:
    """Raises a Problem whose text is a clause, for the caller to put the Secret's name before."""
    config = Kubeconfig()
    config.add(data)
    return config.credentials(trusted=False, allow_exec=allow_exec)


def read_files(path: str | None = None) -> Kubeconfig:
    """The file given, else those in $KUBECONFIG merged, else ~/.kube/config."""
    from reconciler.kube.kubernetes_adapter import MergedFiles

    listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    files = [Path(path)] if path else [Path(p) for p in listed.split(os.pathsep) if p and Path(p).is_file()]
    contents: dict[Path, bytes] = {}

    def parse(file: Path) -> Json:
        try:
            contents[file] = file.read_bytes()
            return _parse(contents[file])
        except OSError as error:
            raise UserError(f"Cannot read the kubeconfig {file}: {error.strerror}.") from None
        except Problem as problem:
            raise UserError(f"Cannot use the kubeconfig {file}: {problem}.") from None

    merged, config = MergedFiles(files, parse), Kubeconfig()
    config.current = merged.current
    for section, item, file in merged.entries():
        config._define(section, item, contents[file], file.absolute().parent, file.absolute())
    return config


def load(path: str | None = None, context: str | None = None) -> Credentials:
    """The caller's own credentials, found as kubectl finds them."""
    config = read_files(path)
    if config.contexts or path or context:
        try:
            return config.credentials(context, trusted=True)
        except Problem as problem:
            raise UserError(f"Cannot use the kubeconfig: {problem}.") from None
    token, ca = _SERVICE_ACCOUNT / "token", _SERVICE_ACCOUNT / "ca.crt"
    if not os.environ.get("KUBERNETES_SERVICE_HOST") or not token.exists():
        raise UserError("No kubeconfig found. Pass --kubeconfig, or set KUBECONFIG.")
    from reconciler.kube.kubernetes_adapter import in_cluster

    return Credentials(
        server=str(URL(in_cluster(token, ca))),
        ca=ca.read_bytes(),
        token_file=str(token),
        namespace=(_SERVICE_ACCOUNT / "namespace").read_text().strip(),
    )
