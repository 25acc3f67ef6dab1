"""Replicas find each other through Leases, one each. Whoever has a Lease is a member.

A replica stops writing 10 s after it last renewed its Lease. Peers delete a Lease that they have seen
unchanged for 15 s, by their own clocks, and only if it is still unchanged.

What a replica loses, it stops at once. What it gains, it takes up only after it has caught up with the
management cluster: the last owner may have acted on news that is still on its way here, and to act on less
would undo that.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from reconciler.api import names
from reconciler.api.base import unix_time
from reconciler.api.encoding import Json, dig, digest
from reconciler.api.errors import UserError
from reconciler.controller.deployment import LABELS
from reconciler.controller.sharding import Claim, Members
from reconciler.kube.client import Client
from reconciler.kube.discovery import LEASES, NAMESPACES
from reconciler.kube.errors import ApiError, KubeError
from reconciler.kube.informer import Informer, Key, newer

log = logging.getLogger(__name__)

RENEW_EVERY = 2.0
WRITE_DEADLINE = 10.0
DURATION = 15

_GROUP_LABEL = f"{names.GROUP}/replicas"
_MEMBERS = f"{names.GROUP}/members"
_SCOPE = f"{names.GROUP}/namespaces"
_LONG_DEAD = 600.0
_REQUEST_DEADLINE = 4.0
_CATCH_UP_DEADLINE = 5.0

Step = Callable[[], Awaitable[None]]


class Fenced(KubeError):
    """This replica has not renewed its Lease in time, so another may be serving its clusters."""


def _members_in(lease: Json) -> Members:
    return tuple(filter(None, (dig(lease, "metadata", "annotations", _MEMBERS) or "").split(",")))


def _holder(lease: Json) -> str:
    return str(dig(lease, "spec", "holderIdentity") or lease["metadata"]["name"])


class Leases:
    def __init__(self, client: Client, namespace: str, scope: Sequence[str], me: str) -> None:
        """`scope` is the namespaces that are served, or empty for all. Peers are those with the same."""
        group = digest(*sorted(scope))
        self._scope = scope
        self._client = client
        self._namespace = namespace
        self._selector = f"{_GROUP_LABEL}={group}"
        self._labels = {_GROUP_LABEL: group}
        self._me = me
        self._name = f"addonset-{me}"
        self._claims = [Claim(me)]
        """The one that was last caught up with, and all since. Only what each of them gives is ours."""
        self._claimed = asyncio.Event()
        self._resharing = asyncio.Lock()
        self._published: Members = ()
        self._version = self._uid = self._highest = ""
        self._valid_until = 0.0
        self._unchanged_since: dict[str, tuple[str, float]] = {}
        self._heard: dict[Key, Members | None] = {}
        self._news = asyncio.Event()
        self.changed_at = 0.0
        """When the shares last changed."""
        self.heard_at = 0.0
        """Every peer has been seen to renew its Lease since then."""

    @property
    def valid(self) -> bool:
        return time.monotonic() < self._valid_until

    @property
    def leading(self) -> bool:
        return all(claim.leading for claim in self._claims)

    @property
    def alone(self) -> bool:
        return not self._claims[-1].peers

    def owns(self, cluster: str) -> bool:
        return all(claim.owns(cluster) for claim in self._claims)

    def guard(self) -> None:
        if not self.valid:
            raise Fenced("this replica's Lease has run out")

    async def run(self, reshare: Step, catch_up: Step) -> None:
        """`reshare` runs after each change of what is ours, and returns once what we lost has ended."""
        tasks = [asyncio.create_task(work) for work in (self._keep(reshare), self._gain(reshare, catch_up))]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _gain(self, reshare: Step, catch_up: Step) -> None:
        """Apart from the renewals, since catching up with a large fleet takes seconds."""
        patience = _CATCH_UP_DEADLINE
        while await self._claimed.wait():
            self._claimed.clear()
            newest = len(self._claims) - 1
            try:
                if self._claims[newest].lists:
                    await asyncio.wait_for(catch_up(), patience)
            except (KubeError, TimeoutError) as error:
                # A dead connection is given up on soon, and a slow server is given ever longer.
                patience *= 2 if isinstance(error, TimeoutError) else 1
                self._claimed.set()
                await asyncio.sleep(0.5)
                continue
            patience = _CATCH_UP_DEADLINE
            async with self._resharing:
                await self._go_by(self._claims[newest:], reshare)

    async def _keep(self, reshare: Step) -> None:
        informer = Informer(
            self._client, LEASES.path(self._namespace), self._hear, selector=self._selector, metadata=True
        )
        listening, failing = asyncio.create_task(informer.run()), False
        try:
            while True:
                self._news.clear()
                try:
                    await self._round(reshare)
                    failing = False
                except (KubeError, TimeoutError) as error:
                    if isinstance(error, ApiError) and error.code == 403 and not self._valid_until:
                        raise UserError(f"The controller lacks a permission: {error}") from None
                    if not failing:
                        log.warning(
                            "Cannot renew the Lease %s/%s: %s",
                            self._namespace,
                            self._name,
                            str(error) or "no answer in time",
                        )
                    failing = True
                    if not self.valid:
                        self._unchanged_since.clear()  # Peers may be cut off just as we are.
                    await self._expire(reshare)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), 0.5 if failing else RENEW_EVERY)
        finally:
            listening.cancel()

    def _hear(self, key: Key, lease: Json | None) -> None:
        members = _members_in(lease) if lease else None
        if self._heard.get(key) != members and (key[1] != self._name or lease is None):
            self._news.set()
        self._heard[key] = members
        if lease is None:
            del self._heard[key]

    async def _go_by(self, claims: list[Claim], reshare: Step) -> None:
        was_leading, self._claims = self.leading, claims
        if self.leading != was_leading:
            log.info("This replica, %s, %s.", self._me, "leads" if self.leading else "no longer leads")
        await reshare()

    async def _adopt(self, claim: Claim, reshare: Step) -> None:
        if claim != self._claims[-1]:
            self.changed_at = time.time()
            async with self._resharing:
                await self._go_by([*self._claims, claim], reshare)
            self._claimed.set()

    async def _expire(self, reshare: Step) -> None:
        """What was decided before the Lease ran out may be stale, so all work starts afresh."""
        if not self.valid:
            await self._adopt(Claim(self._me), reshare)

    async def _round(self, reshare: Step) -> None:
        await self._expire(reshare)
        while True:
            began = await self._renew()
            await self._expire(reshare)  # Work from before a lapse must end while it is still fenced.
            self._valid_until = began + WRITE_DEADLINE
            leases = await self._living()
            members = tuple(map(_holder, leases))
            peers = {_holder(lease): _members_in(lease) for lease in leases if _holder(lease) != self._me}
            if members == self._published:
                await self._adopt(Claim(self._me, (members,), peers), reshare)
                renewals = (at for name, (_, at) in self._unchanged_since.items() if name != self._name)
                self.heard_at = min(renewals, default=math.inf) + time.time() - time.monotonic()
                return
            lists = self._claims[-1].lists
            await self._adopt(Claim(self._me, (*lists, members) if lists else (), peers), reshare)
            self._published = members

    async def _renew(self) -> float:
        """Gives the time from which the renewal counts."""
        began, path = time.monotonic(), LEASES.path(self._namespace, self._name)
        if not self._version:
            found = await self._client.get(path, metadata=True, timeout=_REQUEST_DEADLINE)
            self._version, self._uid = (
                dig(found, "metadata", key) or "" for key in ("resourceVersion", "uid")
            )
        version, self._version = self._version, ""
        if not version:
            self._valid_until = min(self._valid_until, began)
        body = {
            "metadata": {
                "name": self._name,
                "labels": self._labels,
                "annotations": {_MEMBERS: ",".join(self._published), _SCOPE: ",".join(self._scope)},
                "resourceVersion": version,
                # Without it the server would make a deleted Lease anew, even one that we have handed back.
                "uid": self._uid,
            },
            "spec": {
                "holderIdentity": self._me,
                "leaseDurationSeconds": DURATION,
                "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            },
        }
        method, target = ("PUT", path) if version else ("POST", LEASES.path(self._namespace))
        try:
            async with asyncio.timeout(_REQUEST_DEADLINE):
                reply = await self._client.request(method, target, body, metadata=True)
        except ApiError as error:
            if error.code != 404 or error.details.get("kind") != "namespaces":
                raise
            with suppress(ApiError):  # By these labels a later `install` knows that it may restrict it.
                home = {"metadata": {"name": self._namespace, "labels": LABELS}}
                await self._client.request("POST", NAMESPACES.path(), home)
            if not await self._client.get(NAMESPACES.path(name=self._namespace), metadata=True):
                raise UserError(
                    f"The namespace {self._namespace}, for the controller's Leases, does not exist."
                ) from None
            return await self._renew()
        self._version, self._uid = reply["metadata"]["resourceVersion"], reply["metadata"]["uid"]
        self._notice_restore(self._version)
        return began

    def _notice_restore(self, version: str) -> None:
        """All that this process knows is ordered by versions, so after a rewind it would ignore any news."""
        highest, self._highest = self._highest, version
        if highest.isdecimal() and version.isdecimal() and newer(highest, version):
            raise UserError(
                "The management cluster's versions have gone back, as after a restore of etcd."
                " Start the controller again."
            )

    async def _living(self) -> list[Json]:
        async with asyncio.timeout(_REQUEST_DEADLINE):
            leases = await self._client.list(LEASES.path(self._namespace), self._selector)
        now, living, seen = time.monotonic(), [], {}
        for lease in sorted(
            leases, key=lambda lease: (lease["metadata"]["creationTimestamp"], _holder(lease))
        ):
            name, version = lease["metadata"]["name"], lease["metadata"]["resourceVersion"]
            before = self._unchanged_since.get(name)
            seen[name] = before if before and before[0] == version else (version, now)
            renewed = dig(lease, "spec", "renewTime")
            # A first sight says nothing of age, so a long-dead Lease is told by its time, with room for skew.
            long_dead = not before and renewed and time.time() - unix_time(renewed) > _LONG_DEAD
            if name != self._name and (long_dead or now - seen[name][1] >= DURATION):
                log.warning(
                    "Replica %s has not renewed its Lease; its clusters are taken over.", _holder(lease)
                )
                async with asyncio.timeout(_REQUEST_DEADLINE):
                    await self._client.delete(LEASES.path(self._namespace, name), resourceVersion=version)
            else:
                living.append(lease)
                if name != self._name and (left := DURATION - (now - seen[name][1])) < RENEW_EVERY:
                    asyncio.get_running_loop().call_later(left, self._news.set)
        self._unchanged_since = seen
        return living

    async def warn_of_overlap(self) -> None:
        """Not a refusal: while a Deployment changes its namespaces, its old and new pods overlap."""
        with suppress(KubeError):
            for lease in await self._client.list(LEASES.path(self._namespace), _GROUP_LABEL):
                theirs = set(filter(None, (dig(lease, "metadata", "annotations", _SCOPE) or "").split(",")))
                renewed, ours = dig(lease, "spec", "renewTime"), set(self._scope)
                alive = renewed and time.time() - unix_time(renewed) < DURATION
                if alive and theirs != ours and (theirs & ours or not (theirs and ours)):
                    log.warning(
                        "Replica %s serves %s, so its work overlaps with ours and is not shared."
                        " Give both the same --watch-namespace, or stop one.",
                        _holder(lease),
                        ", ".join(sorted(theirs)) or "all namespaces",
                    )

    async def leave(self) -> None:
        """Hand everything over at once. Call it only when all work has stopped."""
        self._valid_until = 0.0
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_REQUEST_DEADLINE):
                await self._client.delete(LEASES.path(self._namespace, self._name))
