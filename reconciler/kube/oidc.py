"""The `oidc` auth-provider of the caller's kubeconfig: an ID token that is renewed when it expires.

Many issuers accept a refresh token once. So, as in kubectl, new tokens are saved to the kubeconfig. The file
is also read again before a renewal, since another program may have renewed them already.
"""

import asyncio
import base64
import logging
import os
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import yaml

from reconciler.api.encoding import Json
from reconciler.kube.errors import Unreachable

log = logging.getLogger(__name__)

_TOKENS = ("id-token", "refresh-token")
_MARGIN = 10
_DEADLINE = 30


def expiry(token: str) -> float:
    """When to stop using this JWT. One that cannot be read has expired."""
    try:
        claims = orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims["exp"]) - _MARGIN
    except (IndexError, KeyError, TypeError, ValueError):
        return 0.0


class OidcProvider:
    """Every client with the same credentials shares one, so that a refresh token is spent only once."""

    def __init__(self, settings: Json, user: str, file: Path | None) -> None:
        self._settings = dict(settings)
        self._user = user
        self._file = file
        self._saved = {key: settings.get(key) for key in _TOKENS}
        self._renewal: Future[str] | None = None

    async def token(self) -> str:
        if self._is_valid():
            return str(self._settings["id-token"])
        if not self._renewal or self._renewal.done():
            self._renewal = Future()
            self._renewal.set_running_or_notify_cancel()
            # The package sets no timeout, and a silent issuer must not keep the process from ending.
            threading.Thread(target=self._renew_into, args=[self._renewal], daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._renewal), _DEADLINE)
        except TimeoutError:
            self._renewal = None
            raise Unreachable("cannot renew the OIDC token: the issuer gave no answer in time") from None

    def _is_valid(self) -> bool:
        return time.time() < expiry(self._settings.get("id-token") or "")

    def _renew_into(self, result: Future[str]) -> None:
        try:
            result.set_result(self._renew())
        except Exception as error:
            result.set_exception(error)

    def _renew(self) -> str:
        from reconciler.kube import kubernetes_adapter

        with suppress(OSError, LookupError, yaml.YAMLError):
            config = self._read()[1]
            stored = {key.value: value.value for key, value in config.value if key.value in _TOKENS}
            if any(self._saved[key] != value for key, value in stored.items()):
                self._settings |= stored
                self._saved |= stored
        if not self._is_valid():
            tokens = kubernetes_adapter.refresh_oidc(self._settings)
            self._settings |= tokens
            try:
                self._save(tokens)
            except (OSError, LookupError, yaml.YAMLError):
                log.warning(
                    "The renewed OIDC token cannot be saved to %s. You may have to log in again.", self._file
                )
        return str(self._settings["id-token"])

    def _read(self) -> tuple[Any, yaml.Node]:
        """The file and the provider's settings in it, as nodes, which keep every value as it was written."""
        document = yaml.compose(self._file.read_bytes() if self._file else b"", yaml.CSafeLoader)
        for item in _child(document, "users").value:
            if _child(item, "name").value == self._user:
                return document, _child(_child(_child(item, "user"), "auth-provider"), "config")
        raise LookupError(self._user)

    def _save(self, tokens: Json) -> None:
        """The package would write the file in place, from what it read at the start, and lose later edits."""
        if not self._file:
            return
        document, config = self._read()
        config.value = [pair for pair in config.value if pair[0].value not in tokens]
        config.value += [(_string(key), _string(value)) for key, value in tokens.items()]
        target = self._file.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(yaml.serialize(document, encoding="utf-8", allow_unicode=True))
            before = target.stat()
            draft.chmod(before.st_mode)
            os.chown(draft, before.st_uid, before.st_gid)
            draft.replace(target)
        self._saved = tokens


def _child(node: yaml.Node | None, name: str) -> yaml.Node:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    child: yaml.Node = {str(key.value): value for key, value in pairs}[name]
    return child


def _string(text: str) -> yaml.Node:
    return yaml.ScalarNode("tag:yaml.org,2002:str", text)
