"""Runs the requests of one pass side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 16


async def each(items: Iterable[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    """Work on several items at once. After a failure, what has started ends before it is raised.

    A cancelled write could still land, after the write of a later pass.
    """
    pending: Sequence[T] = list(items)
    if len(pending) <= 1:
        return [await work(item) for item in pending]
    queue, results = iter(enumerate(pending)), dict[int, R]()
    errors: list[Exception] = []

    async def lane() -> None:
        for index, item in queue:
            if errors:
                return
            try:
                results[index] = await work(item)
            except Exception as error:
                errors.append(error)

    await asyncio.gather(*(lane() for _ in range(min(_AT_ONCE, len(pending)))))
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(pending))]
