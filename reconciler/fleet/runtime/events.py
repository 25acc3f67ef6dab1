"""Kubernetes Events on sets. They are sent in the background, and a large fleet cannot flood the server."""

import asyncio
import logging
import secrets
import time

from reconciler.api import names
from reconciler.api.base import timestamp
from reconciler.api.encoding import Json
from reconciler.api.sets import AddonSet, SetRef
from reconciler.kube.client import Client
from reconciler.kube.discovery import EVENTS
from reconciler.kube.errors import KubeError

log = logging.getLogger(__name__)

_BURST = 25.0
_PER_SECOND = 0.5
_LONGEST_MESSAGE = 1000


class EventRecorder:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._queue: asyncio.Queue[Json] = asyncio.Queue(1000)
        self._allowance: dict[SetRef, tuple[float, float]] = {}

    def emit(
        self, addon_set: AddonSet, reason: str, message: str, *, warning: bool = False, cluster: str = ""
    ) -> None:
        """Log it, and record it unless it is about one cluster and the set has had too many of those."""
        ref = addon_set.ref
        message = f"Cluster {cluster}: {message}" if cluster else message
        extra = {"set": str(ref), "cluster": cluster, "reason": str(reason)}
        log.log(logging.WARNING if warning else logging.INFO, "%s: %s", ref, message, extra=extra)
        if self._queue.full() or (cluster and not self._allows(ref)):
            return
        now = timestamp()
        self._queue.put_nowait(
            {
                "metadata": {
                    "name": f"{ref.slug}.{secrets.token_hex(6)}",
                    "namespace": ref.namespace or "default",
                },
                "involvedObject": addon_set.owner_reference() | {"namespace": ref.namespace},
                "type": "Warning" if warning else "Normal",
                "reason": str(reason),
                "message": message[:_LONGEST_MESSAGE],
                "source": {"component": names.FIELD_MANAGER},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
        )

    def _allows(self, ref: SetRef) -> bool:
        now = time.monotonic()
        left, then = self._allowance.get(ref, (_BURST, now))
        left = min(_BURST, left + (now - then) * _PER_SECOND)
        self._allowance[ref] = (left - (left >= 1), now)
        return left >= 1

    def forget(self, ref: SetRef) -> None:
        self._allowance.pop(ref, None)

    async def run(self) -> None:
        while True:
            event = await self._queue.get()
            try:
                await self._client.request(
                    "POST", EVENTS.path(event["metadata"]["namespace"]), event, metadata=True
                )
            except KubeError as error:
                log.debug("An Event was not recorded: %s", error)
