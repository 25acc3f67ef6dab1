"""A step that is run whenever it is woken, never twice at once, and that costs no task while it rests."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from reconciler.kube.errors import KubeError

log = logging.getLogger(__name__)

_LONGEST_BACKOFF = 15.0


class ReconcileLoop:
    """`step` gives the seconds until it should run again, or None. A failure is retried with backoff."""

    __slots__ = ("_began", "_dirty", "_due", "_failures", "_name", "_step", "_task", "_timer")

    def __init__(self, name: str, step: Callable[[], Awaitable[float | None]]) -> None:
        self._name = name
        self._step: Callable[[], Awaitable[float | None]] | None = step
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._began = 0.0
        self._dirty = False
        self._failures = 0

    @property
    def busy(self) -> bool:
        return self._task is not None

    @property
    def busy_for(self) -> float:
        """How long the present run has taken."""
        return time.monotonic() - self._began if self._task else 0

    @property
    def is_open(self) -> bool:
        return self._step is not None

    @property
    def failures(self) -> int:
        return self._failures

    def wake(self, after: float = 0) -> None:
        """Run within `after` seconds. Several calls before then make one run."""
        if self._step is None:
            return
        loop = asyncio.get_running_loop()
        if after <= 0:
            self._dirty = True
            self._began = self._began if self._task else time.monotonic()
            self._task = self._task or loop.create_task(self._run(), name=self._name)
        elif self._timer is None or loop.time() + after < self._due:
            self._cancel_timer()
            self._timer, self._due = loop.call_later(after, self._ring), loop.time() + after

    def _ring(self) -> None:
        self._timer = None
        self.wake()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    async def _run(self) -> None:
        try:
            while self._dirty and self._step:
                self._dirty, self._began = False, time.monotonic()
                self._cancel_timer()
                try:
                    again = await self._step()
                    self._failures = 0
                except Exception as error:
                    if not isinstance(error, KubeError):
                        log.exception("%s failed unexpectedly", self._name)
                    else:
                        level = logging.WARNING if self._failures == 3 else logging.DEBUG
                        log.log(level, "%s: %s", self._name, error)
                    again = min(0.1 * 2.0 ** min(self._failures, 10), _LONGEST_BACKOFF)
                    self._failures += 1
                    await asyncio.sleep(0.05)
                if again is not None:
                    self.wake(max(again, 0.01))
        finally:
            self._task = None

    def close(self) -> None:
        """Let a run that is under way end, and start no other."""
        self._step = None
        self._cancel_timer()

    async def stop(self, grace: float = 0) -> None:
        """End it. A run that is under way gets `grace` seconds, so that no write of it is left in flight."""
        self.close()
        if task := self._task:
            if grace:
                await asyncio.wait([task], timeout=grace)
            task.cancel()
            await asyncio.wait([task])
