"""Requests to one API server, over a small pool of connections.

Bodies go out as prepared bytes and come back as plain dicts. Callers that need only metadata say so, which
makes a reply a fiftieth of the size.
"""

import asyncio
import copy
import random
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import orjson
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from reconciler.api.encoding import Json
from reconciler.kube.credentials import Authenticator, Credentials, Impersonation
from reconciler.kube.errors import ApiError, Unreachable

JSON = "application/json"
APPLY = "application/apply-patch+yaml"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"

USER_AGENT = f"addonset/{version('addonset')}"

_METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
_METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_PAGE = 500
_ATTEMPTS = 6
_LONGEST_RETRY_AFTER = 60
_CONNECT_DEADLINE = 10
_KEEP_ALIVE = 80  # The server drops an idle connection after 90 s.
_LARGEST_REPLY = 256 << 20
_BROKEN = (aiohttp.ClientError, OSError, TimeoutError, EOFError)

Params = Mapping[str, str]


def _connector(
    credentials: Credentials, **settings: Any
) -> tuple[aiohttp.TCPConnector, str | None, tuple[type[Exception], ...]]:
    """A connector, the HTTP proxy to use with it, and the errors that mean a broken connection."""
    if not (credentials.proxy or "").startswith("socks5"):
        return aiohttp.TCPConnector(**settings), credentials.proxy, _BROKEN
    import aiohttp_socks as socks

    errors = (socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError)
    return socks.ProxyConnector.from_url(str(credentials.proxy), **settings), None, _BROKEN + errors


def _asks_for_patience(response: aiohttp.ClientResponse) -> bool:
    return response.status == 429 or (response.status >= 500 and "Retry-After" in response.headers)


class _Guarded(aiohttp.BytesPayload):
    """Asks the guard again as the body goes out: connecting, or a stopped process, can take any time."""

    def __init__(self, data: bytes, guard: Callable[[], None]) -> None:
        super().__init__(data)
        self._guard = guard

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        self._guard()
        await super().write_with_length(writer, content_length)


class _Pool:
    """What a client shares with its impersonating copies."""

    def __init__(self, credentials: Credentials, width: int) -> None:
        self.auth = Authenticator(credentials)
        self.width = width
        self.slots = asyncio.Semaphore(width)
        self.closed = False
        self._credentials = credentials
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self.session(watch=False)

    def session(self, *, watch: bool) -> aiohttp.ClientSession:
        """Watches have connections of their own: one that has carried a list keeps buffers of that size."""
        if watch not in self._sessions:
            connector, self.proxy, self.broken = _connector(
                self._credentials, limit=0, keepalive_timeout=_KEEP_ALIVE
            )
            self._sessions[watch] = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("Accept-Encoding",),
            )
        return self._sessions[watch]

    async def close(self) -> None:
        self.closed = True
        for session in self._sessions.values():
            await session.close()


class Client:
    """`guard` is called just before each write is sent, and stops it by raising."""

    def __init__(
        self, credentials: Credentials, *, width: int = 8, guard: Callable[[], None] | None = None
    ) -> None:
        self.credentials = credentials
        self.user: str | None = None
        self._guard = guard
        self._slots: asyncio.Semaphore | None = None
        self._warned: Callable[[str], None] | None = None
        self._pool = _Pool(credentials, width)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._pool.close()

    async def session_for_library(self) -> aiohttp.ClientSession:
        """A session of its own with these credentials, for a library that makes its own requests."""
        auth = self._pool.auth

        async def authenticate(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            if auth.stale:
                await auth.renew()
            if request.session.closed:  # Meanwhile, for another's 401. aiohttp checked before we were called.
                raise RuntimeError("Session is closed")
            if auth.token:
                request.headers["Authorization"] = f"Bearer {auth.token}"
            request.headers.extend(self._impersonation())
            request.server_hostname = self.credentials.server_name
            response = await send(request)
            if response.status == 401 and auth.renewable:
                auth.expire()  # Or the library would try the same token until it is next read.
            return response

        if auth.stale:
            await auth.renew()
        connector, proxy, _ = _connector(self.credentials, ssl=auth.tls)
        headers = {"User-Agent": USER_AGENT}
        return aiohttp.ClientSession(
            connector=connector, proxy=proxy, headers=headers, middlewares=[authenticate]
        )

    def resize(self, width: int) -> None:
        """Change how many requests run at once, and so how many connections are kept."""
        if width != self._pool.width:
            self._pool.width, self._pool.slots = width, asyncio.Semaphore(width)

    def impersonating(self, user: str | None) -> Self:
        other = copy.copy(self)
        other.user = user
        return other

    def warning_to(self, warned: Callable[[str], None]) -> Self:
        """A copy that passes on the text of each Warning header of a request that succeeds."""
        other = copy.copy(self)
        other._warned = warned
        return other

    def aside(self) -> Self:
        """A copy whose requests do not queue behind the others, for those that say whether we are alive."""
        other = copy.copy(self)
        other._slots = asyncio.Semaphore(1)
        return other

    async def get(self, path: str, *, metadata: bool = False, timeout: float = 30) -> Json | None:
        """The object, or None if there is none."""
        try:
            return await self.request("GET", path, metadata=metadata, timeout=timeout)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def delete(self, path: str, *, cascade: str = "Background", **preconditions: str) -> bool:
        """True if the object is gone, and False if it waits for finalizers or a grace period."""
        options: Json = {"propagationPolicy": cascade, "preconditions": preconditions}
        try:
            reply = await self.request("DELETE", path, options)
        except ApiError as error:
            if error.code == 404:
                return True
            raise
        return not (reply.get("metadata") or {}).get("deletionTimestamp")

    async def pages(
        self, path: str, params: Params | None = None, *, metadata: bool = False
    ) -> AsyncIterator[Json]:
        query = {**(params or {}), "limit": str(_PAGE)}
        while True:
            page = self._parse(
                await self.send("GET", path, query, accept=_METADATA_LIST if metadata else JSON)
            )
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def list(self, path: str, selector: str = "", *, metadata: bool = False) -> list[Json]:
        """Every item, from however many pages."""
        params = {"labelSelector": selector} if selector else None
        attempts = 3
        while True:
            try:
                pages = self.pages(path, params, metadata=metadata)
                return [item async for page in pages for item in page.get("items") or ()]
            except ApiError as error:
                attempts -= 1
                if error.code != 410 or not attempts:  # 410: the snapshot expired between two pages
                    raise

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Params | None = None,
        content_type: str = JSON,
        metadata: bool = False,
        timeout: float = 65,
    ) -> Json:
        data = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        accept = _METADATA if metadata else JSON
        return self._parse(await self.send(method, path, params, data, content_type, accept, timeout))

    async def send(
        self,
        method: str,
        path: str,
        params: Params | None = None,
        data: bytes | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = 65,
    ) -> bytes:
        """Send one request. It is repeated if the server asks, or credentials or connection were stale."""
        pool = self._pool
        headers = {"Accept": accept} if data is None else {"Accept": accept, "Content-Type": content_type}
        for attempt in range(_ATTEMPTS):
            if pool.auth.stale:
                await pool.auth.renew()
            try:
                async with self._slots or pool.slots:
                    if self._guard and method != "GET":
                        self._guard()
                    async with self._open(method, path, params, headers, data, timeout) as response:
                        reply = await self._read(response)
            except pool.broken as error:
                stale = isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError)
                if stale and not attempt and not isinstance(error, aiohttp.ClientConnectorError):
                    continue
                raise self._unreachable(error) from None
            if response.status < 300:
                if self._warned:
                    for text in _WARNING.findall(", ".join(response.headers.getall("Warning", ()))):
                        self._warned(re.sub(r"\\(.)", r"\1", text))
                return reply
            if response.status == 401 and pool.auth.renewable and not attempt:
                pool.auth.expire()
            elif _asks_for_patience(response) and attempt < _ATTEMPTS - 1:
                asked = response.headers.get("Retry-After", "")
                delay = min(int(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 1
                await asyncio.sleep(delay + random.random() / 5)
            else:
                break
        raise self._refusal(response.status, reply)

    async def watch(
        self, path: str, params: Params, *, metadata: bool = False, seconds: int = 60
    ) -> AsyncGenerator[Json]:
        """Events until the server ends the watch, which it is asked to so that a dead peer is noticed."""
        if self._pool.auth.stale:
            await self._pool.auth.renew()
        query = {**params, "watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        headers = {"Accept": _METADATA if metadata else JSON}
        try:
            async with self._open("GET", path, query, headers, None, seconds + 10) as response:
                if response.status >= 300:
                    if response.status == 401 and self._pool.auth.renewable:
                        self._pool.auth.expire()
                    raise self._refusal(response.status, await self._read(response))
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    del chunk
                    while lines:
                        event = self._parse(lines.pop(0))
                        if event["type"] == "ERROR":
                            raise ApiError(event["object"].get("code", 500), orjson.dumps(event["object"]))
                        yield event
        except self._pool.broken as error:
            raise self._unreachable(error) from None

    def _open(
        self,
        method: str,
        path: str,
        params: Params | None,
        headers: dict[str, str],
        data: bytes | None,
        timeout: float,
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        pool = self._pool
        if pool.closed:
            raise Unreachable(f"the connection to {self.credentials.server} was closed")
        headers["User-Agent"] = USER_AGENT
        if pool.auth.token:
            headers["Authorization"] = f"Bearer {pool.auth.token}"
        url = self.credentials.server + path + (f"?{urlencode(params)}" if params else "")
        return pool.session(watch=bool(params and "watch" in params)).request(
            method,
            URL(url, encoded=True),
            data=_Guarded(data, self._guard) if data and self._guard else data,
            headers=[*headers.items(), *self._impersonation()],
            ssl=pool.auth.tls,
            server_hostname=self.credentials.server_name,
            proxy=pool.proxy,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=_CONNECT_DEADLINE),
        )

    def _impersonation(self) -> Sequence[tuple[str, str]]:
        acting_as = Impersonation(self.user) if self.user else self.credentials.impersonation
        return acting_as.headers() if acting_as else ()

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        chunks, size = [], 0
        while chunk := await response.content.readany():
            chunks.append(chunk)
            size += len(chunk)
            if size > _LARGEST_REPLY:
                raise Unreachable(
                    f"{self.credentials.server} sent a reply of over {_LARGEST_REPLY >> 20} MiB"
                )
        return b"".join(chunks)

    def _parse(self, reply: bytes) -> Json:
        try:
            parsed = orjson.loads(reply)
        except orjson.JSONDecodeError:
            parsed = None
        if not isinstance(parsed, dict):
            raise Unreachable(f"{self.credentials.server} does not answer as a Kubernetes API server does")
        return parsed

    def _refusal(self, code: int, reply: bytes) -> ApiError | Unreachable:
        if code == 401:
            return Unreachable(f"{self.credentials.server} refused the credentials (401); have they expired?")
        error = ApiError(code, reply)
        if code == 403 and not self.user and (acting_as := self.credentials.impersonation):
            error.args = (f"{error} (the kubeconfig impersonates another user, {acting_as.user})",)
        return error

    def _unreachable(self, error: Exception) -> Unreachable:
        """The text holds no port of ours, object address or proxy password, so it is stable and safe."""
        if isinstance(error, TimeoutError):
            cause = "no answer in time"
        elif isinstance(error, aiohttp.ClientConnectorCertificateError):
            detail = getattr(error.certificate_error, "verify_message", "")
            cause = f"its certificate is not trusted ({detail})"
        elif isinstance(error, aiohttp.ClientHttpProxyError):
            cause = f"the proxy answered {error.status}"
        elif isinstance(error, aiohttp.ClientProxyConnectionError):
            cause = "the proxy cannot be reached"
        elif isinstance(error, aiohttp.ClientConnectorDNSError):
            cause = "its name does not resolve"
        elif isinstance(error, aiohttp.ClientSSLError):
            cause = "the TLS handshake failed"
        elif isinstance(error, aiohttp.ClientConnectorError):
            cause = "the connection was refused"
        else:
            cause = "the connection broke"
        return Unreachable(f"cannot reach {self.credentials.server}: {cause}")
