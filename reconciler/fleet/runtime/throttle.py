"""Starts work only as fast as the event loop keeps up with it.

An edit wakes thousands of clusters at once. Started together they would make each turn of the loop take
seconds, and the Lease would run out. A limit on how many run would let clusters that hang use it up, so the
measure is the loop's own lag, to which a hanging cluster adds nothing.

Most of a pass is checking. That gives way to passes that have yet to write, so an edit is live early.
"""

import asyncio
import time
from collections import deque
from collections.abc import Hashable

_BURST = 64.0
_TICK = 0.002
_PER_TICK = 4
_TOLERABLE_LAG = 0.02
_PATIENT_SHARE = 32
"""Of so many turns, one goes to work that can wait, so that it never starves."""

_Lines = dict[Hashable, deque[asyncio.Future[None]]]


class Throttle:
    def __init__(self) -> None:
        self._urgent: _Lines = {}
        self._patient: _Lines = {}
        self._turns = 0
        self._free, self._free_at = _BURST, time.monotonic()

    @property
    def saturated(self) -> bool:
        return bool(self._urgent or self._patient)

    async def admit(self, line: Hashable, *, urgent: bool = True) -> None:
        """Lines take turns, so that one set's thousand clusters do not hold up another's ten."""
        loop, now = asyncio.get_running_loop(), time.monotonic()
        if not self.saturated:
            self._free, self._free_at = min(_BURST, self._free + (now - self._free_at) * _BURST), now
            if self._free >= 1:
                self._free -= 1
                return
            loop.call_later(_TICK, self._tick, now + _TICK)
        turn = loop.create_future()
        (self._urgent if urgent else self._patient).setdefault(line, deque()).append(turn)
        await turn

    def _tick(self, due: float) -> None:
        now = time.monotonic()
        room = _PER_TICK if now - due < _TOLERABLE_LAG else 1
        while room and self.saturated:
            self._turns += 1
            first = self._urgent if self._turns % _PATIENT_SHARE else self._patient
            lines = first or self._urgent or self._patient
            line = next(iter(lines))
            waiting = lines.pop(line)
            if not (turn := waiting.popleft()).done():
                turn.set_result(None)
                room -= 1
            if waiting:
                lines[line] = waiting
        if self.saturated:
            asyncio.get_running_loop().call_later(_TICK, self._tick, now + _TICK)
