"""Everything that one pass of one set over one cluster works with, and what it reports."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from reconciler.api import names
from reconciler.api.base import seconds
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Reason
from reconciler.api.sets import SetRef
from reconciler.api.spec import SetSpec
from reconciler.api.status import Phase
from reconciler.kube.client import Client
from reconciler.kube.discovery import Api, Discovery
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.sources.redact import Redactor
from reconciler.sources.render import Rendering
from reconciler.sync import kinds
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.ledger.store import LedgerHandle, LedgerStore
from reconciler.sync.plan.desired import Desired, DesiredSet, declared_kinds
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.errors import ObjectError, RetryPolicy

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 16
_ESTABLISH_WAIT = 5.0


@dataclass(frozen=True, slots=True)
class Connection:
    client: Client
    discovery: Discovery
    ledgers: LedgerStore


@dataclass(frozen=True, slots=True)
class Policy:
    """What steers a pass besides its revision."""

    ref: SetRef
    spec: SetSpec
    token: str = ""
    """Changes with the spec and with each request. What has failed is then tried again at once."""
    hard_refresh: str = ""
    retry: str = ""
    rolling_back: bool = False
    """The cluster is going back to an earlier revision."""
    undone: frozenset[str] = frozenset()
    """Revisions that were rolled back. What they created is removed, with or without prune."""
    exists: Callable[[SetRef], bool] = lambda ref: True
    """False only for a set that is known to be gone from this management cluster."""
    refresh: str = ""
    """The last plain refresh, at which the charts with `hard: true` are rendered again."""
    heir: Callable[[ObjectKey, Sequence[Ledger]], Awaitable[SetRef | None]] | None = None
    """Given the other sets' ledgers: a set that wants this object, and has not got as far as to list it."""
    give_way: Callable[[], Awaitable[None]] | None = None
    """Awaited between writing and checking, so that the clusters that have yet to be written go first."""

    @property
    def timeout(self) -> float:
        return seconds(self.spec.timeout)


@dataclass(frozen=True, slots=True)
class Outcome:
    phase: Phase
    reason: Reason
    message: str = ""
    applied: bool = False
    retrying: bool = False
    no_pods: bool = False
    again: float | None = None
    """Seconds until another pass is needed, if nothing else happens."""
    monitored: bool = False
    """Something here has health, which is worth a look now and then."""


class Event(NamedTuple):
    """Something done that a person would want an Event for."""

    reason: str
    message: str
    warning: bool = False


@dataclass(slots=True)
class Context:
    connection: Connection
    policy: Policy
    book: LedgerHandle
    memory: Memory
    rendering: Rendering | None = None
    layout: DesiredSet | None = None
    charts: list[str] = field(default_factory=list)
    """The names under which the rendering's charts are saved."""
    events: list[Event] = field(default_factory=list)
    client: Client = field(init=False)
    """Acts as the set's serviceAccount. The connection's own client keeps the ledger and reads metadata."""
    unreadable: Sequence[str] = ()
    """The ledgers that `rivals` could not read."""
    _rivals: list[Ledger] | None = None

    def __post_init__(self) -> None:
        account = self.policy.spec.service_account
        self.client = (
            self.connection.client.impersonating(account.user) if account else self.connection.client
        )

    @property
    def ledger(self) -> Ledger:
        return self.book.ledger

    @property
    def once(self) -> bool:
        return bool(self.rendering and self.rendering.revision.shape.once)

    @property
    def wanted(self) -> Mapping[ObjectKey, Desired]:
        return self.layout.objects if self.layout else {}

    @property
    def redactor(self) -> Redactor:
        return self.layout.redactor if self.layout else Redactor()

    async def rivals(self, *, fresh: bool = False) -> list[Ledger]:
        """The ledgers of the other sets. One that a deleted set had to leave behind holds nothing."""
        ledgers = self.connection.ledgers
        if fresh:
            await ledgers.refresh()
        if fresh or self._rivals is None:
            others, self.unreadable = ledgers.others(self.policy.ref), ledgers.unreadable(self.policy.ref)
            self._rivals = [
                other for other in others if other.home != ledgers.home or self.policy.exists(other.ref)
            ]
        return self._rivals

    async def check_unclaimed(self, want: Desired, live: Json | None = None) -> None:
        """Raise if another set holds this object. The live label settles a race between two."""
        label = dig(live, "metadata", "labels", names.OWNER_LABEL)
        entry = self.ledger.objects.get(want.key)
        if want.key.group_kind == kinds.NAMESPACE or (
            entry and entry.uid and (live is None or label == want.owner)
        ):
            return
        for rival in await self.rivals(fresh=label not in (None, want.owner)):
            theirs = rival.objects.get(want.key)
            if theirs and not (theirs.dropped or theirs.foreign) and (theirs.uid or label == rival.ref.id):
                raise ObjectError(
                    Reason.OWNERSHIP_CONFLICT,
                    f"{want.key} belongs to {rival.ref}. Take it out of one of the two sets;"
                    " if it leaves that one, this one adopts it.",
                    RetryPolicy.LATER,
                )

    async def api_of(self, want: Desired) -> Api:
        """Where the object's kind is served. A CRD of the set is given a moment to be established."""
        key, discovery = want.key, self.connection.discovery
        deadline, pause = time.monotonic() + _ESTABLISH_WAIT, 0.02
        try:
            while not (api := await discovery.find(want.api_version, key.kind)):
                coming = self.rendering and key.group_kind in declared_kinds(self.rendering)
                if not coming or key in self.memory.retries or time.monotonic() > deadline:
                    raise ObjectError(
                        Reason.APPLY_FAILED,
                        f"{key}: the cluster does not serve {key.kind} at {want.api_version}."
                        " Add its CRD to this set or to one in dependsOn, or correct the apiVersion.",
                        RetryPolicy.SOON,
                    )
                await asyncio.sleep(pause := min(pause * 1.5, 0.3))
        except ApiError as error:
            message = f"{key}: the API {want.api_version} is not available (HTTP {error.code})."
            raise ObjectError(Reason.APPLY_FAILED, message, RetryPolicy.SOON) from None
        if api.namespaced != bool(key.namespace):
            raise ObjectError(Reason.PROGRESSING, f"{key}: its kind has just been found.", RetryPolicy.WAIT)
        return api

    async def locate(self, key: ObjectKey, api_version: str = "") -> Api | None:
        """Where an object that we hold no manifest of is served, at any version. None if its kind is gone."""
        discovery = self.connection.discovery
        api = await discovery.find(api_version, key.kind) if api_version else None
        return api or await discovery.find_any(key.group, key.kind)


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
