"""Evaluates users' expressions in a child process, so that none can stall the controller.

The CEL library bounds the steps of loops, but not what a step costs: a string that is doubled forty times
takes forty steps. It cannot be interrupted either. A process can be given limits, and can be lost.

A rule that was slow in the last minute goes to a second process, where it holds up only other slow rules.
Each process starts when it is first needed, and ends with the controller, when its input closes.
"""

import asyncio
import atexit
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import orjson

from reconciler.sync.health import cel
from reconciler.sync.health.cel import Result

Sources = tuple[str, ...]

_SLOW_SECONDS = 0.03
_SLOW_QUEUE_SECONDS = 1.0
_SLOW_FOR_SECONDS = 60


class _Child:
    """Only its own thread talks to the process."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "cel")
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def ask(self, request: bytes) -> tuple[Result, float]:
        """The result, and the CPU time that it took."""
        if not (self._process and self._process.poll() is None) and not self._start():
            return Result(None, "the controller cannot start the process that evaluates CEL"), 0
        assert self._process and self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            position, error, seconds = orjson.loads(self._process.stdout.readline())
        except (OSError, orjson.JSONDecodeError):
            position, error, seconds = None, cel.TOO_COSTLY, 0
        if error == cel.TOO_COSTLY:
            self._stop()
            return Result(None, error), cel.CPU_SECONDS
        return Result(position, error), seconds

    def _start(self) -> bool:
        self._stop()
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", cel.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # The library's last words may quote a value.
                start_new_session=True,
            )
        except OSError:
            return False
        return bool(self._process.stdout and self._process.stdout.readline())

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


_quick, _slow = _Child(), _Child()
_slow_until: dict[Sources, float] = {}


def _is_slow(sources: Sources) -> bool:
    return _slow_until.get(sources, 0) > time.monotonic()


def _ask(child: _Child, sources: Sources, request: bytes) -> Result:
    result, seconds = child.ask(request)
    if seconds > _SLOW_SECONDS:
        for other in _slow_until.copy():
            if not _is_slow(other):
                _slow_until.pop(other, None)
        _slow_until[sources] = time.monotonic() + _SLOW_FOR_SECONDS
    return result


def _ask_quick(sources: Sources, request: bytes) -> Result | None:
    """None if the rule is slow, which may have shown while this request was queued."""
    return None if _is_slow(sources) else _ask(_quick, sources, request)


def _ask_slow(sources: Sources, request: bytes, deadline: float) -> Result:
    return _ask(_slow, sources, request) if time.monotonic() < deadline else Result(None, cel.TOO_COSTLY)


async def first_true(sources: Sources, data: Mapping[str, Any]) -> Result:
    """As `cel.first_true`. An error has no position if it ended the process."""
    try:
        request = orjson.dumps([sources, data], option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:
        return Result(None, "the object is nested too deeply")
    run = asyncio.get_running_loop().run_in_executor
    if result := await run(_quick.thread, _ask_quick, sources, request):
        return result
    return await run(_slow.thread, _ask_slow, sources, request, time.monotonic() + _SLOW_QUEUE_SECONDS)
