"""All that adapts kopf, which watches the sets and handles signals. No other module imports it.

Only event handlers are used, so kopf stores nothing on any object. Its session, settings and log are
adjusted here so that a management cluster in trouble does not end the process.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, cast

import aiohttp
import kopf
import orjson

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import UserError
from reconciler.api.sets import SetRef
from reconciler.kube.client import Client
from reconciler.kube.errors import Unreachable

log = logging.getLogger(__name__)

_LIST_AGAIN = b'{"type":"ERROR","object":{"kind":"Status","code":410}}\n'
_PAUSE = 1.0


class _Events:
    """Stands in for the body of a watch. It gives whole events only, so one that is cut short is dropped."""

    def __init__(self, content: aiohttp.StreamReader, status: int) -> None:
        self._content = content
        self._status = status

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        if self._status != 200:
            yield await _list_again(self._status)
            return
        rest = b""
        async for chunk in self._content.iter_chunked(size):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                if b'"ERROR"' in line and (event := orjson.loads(line))["type"] == "ERROR":
                    yield await _list_again(dig(event, "object", "code"))
                    return
                yield line + b"\n"


async def _list_again(code: object) -> bytes:
    if code != 410:
        log.warning("The watch of the sets ended with error %s. They are listed again.", code)
        await asyncio.sleep(_PAUSE)  # A server in trouble must not get ten lists a second.
    return _LIST_AGAIN


class _Session:
    """Turns what would end the process into what kopf outlives.

    A client whose watch fails should list again. kopf does so for an ERROR event with the code 410 alone: any
    other code ends it, as does a 410 that comes as the HTTP status, and after a 504 for a version that the
    server does not have it asks for that version for ever. So each of these reaches kopf as that one event.
    """

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    async def request(self, method: str, url: str, **options: Any) -> aiohttp.ClientResponse:
        try:
            response = await self._session.request(method, url, **options)
        except Unreachable as error:  # The credentials could not be renewed, which may well pass.
            raise aiohttp.ClientConnectionError(str(error)) from None
        if response.url.query.get("watch") == "true" and response.status in (200, 410, 504):
            response.content = cast(aiohttp.StreamReader, _Events(response.content, response.status))
            response.status = 200
        return response


def _registry(
    client: Client, kinds: Sequence[str], seen: Callable[[Json], None], gone: Callable[[SetRef, str], None]
) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        session = cast(aiohttp.ClientSession, _Session(await client.session_for_library()))
        return kopf.AiohttpSession(server=client.credentials.server, aiohttp_session=session)

    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        obj: Any = event["object"]
        if event["type"] == "DELETED":
            gone(SetRef.of(obj), obj["metadata"]["uid"])
        else:
            seen(obj)

    for kind in kinds:
        kopf.on.event(names.GROUP, names.VERSION, f"{kind.lower()}s", id=kind, registry=registry)(on_event)
    return registry


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.server_timeout = 50
    settings.watching.client_timeout = 60
    settings.watching.connect_timeout = 10
    settings.networking.error_backoffs = _Forever()
    settings.queueing.exit_timeout = 0.5
    return settings


class _Forever:
    """kopf ends the process when its retries run out. An outage of the management cluster must not."""

    def __iter__(self) -> "_Forever":
        return self

    def __next__(self) -> float:
        return 1.0


async def watch_sets(
    client: Client,
    kinds: Sequence[str],
    namespaces: Sequence[str],
    stop: asyncio.Event,
    *,
    seen: Callable[[Json], None],
    gone: Callable[[SetRef, str], None],
) -> None:
    """Report each change to a set, until SIGTERM, Ctrl-C or `stop`. `gone` is also given the set's UID."""
    tasks = await kopf.spawn_tasks(
        registry=_registry(client, kinds, seen, gone),
        settings=_settings(),
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
        stop_flag=stop,
    )
    # kopf.operator() would also wait for and cancel every other task, the fleet's among them.
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    await asyncio.wait(pending, timeout=5)
    for task in done:
        if not task.cancelled() and (error := task.exception()):
            if getattr(error, "status", None) == 404:
                raise UserError("The sets' CRD has been deleted. Run: kubectl apply --server-side -f crds/")
            raise error


async def end_leftovers() -> None:
    """A watcher of kopf's can swallow one cancellation, and asyncio would then wait for it for ever."""
    for _ in range(20):
        if not (left := asyncio.all_tasks() - {asyncio.current_task()}):
            return
        for task in left:
            task.cancel()
        await asyncio.wait(left, timeout=0.1)


def is_noise(record: logging.LogRecord) -> bool:
    """Whether asyncio logged this for what kopf left behind as it stopped."""
    error, message = record.exc_info[1] if record.exc_info else None, record.getMessage()
    # Stopped during its discovery, kopf abandons those requests, which then fail on its closed session.
    if (
        message.startswith("Task exception was never retrieved")
        and "kopf/_cogs/clients/scanning.py" in message
    ):
        return True
    # kopf 1.45 trips an assertion of its own when it is stopped while it opens a watch.
    return isinstance(error, AssertionError) and "request_cancel_callback" in message


def quieten(*, debug: bool) -> None:
    """kopf logs each retry of its watch as an error. The informers say once that the server is away."""
    logging.getLogger("kopf").setLevel(logging.WARNING if debug else logging.CRITICAL)
