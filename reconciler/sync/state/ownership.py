"""Which of a cluster's other sets holds an object, or is about to."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Reason
from reconciler.api.sets import SetRef
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.ledger.store import LedgerStore
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.errors import ObjectError, RetryPolicy


class Claimant(NamedTuple):
    ref: SetRef
    unknown: str = ""
    """Why it cannot be told whether the set wants the object. Empty if it is known to."""


class Peers(Protocol):
    """What only the management cluster knows about the other sets."""

    def exists(self, ref: SetRef) -> bool:
        """False only for a set that is known to be gone."""

    def is_restricted(self, ref: SetRef) -> bool:
        """Whether the set acts as a serviceAccount, and so may list what it has no right to."""

    async def pending_owner(self, key: ObjectKey, others: Sequence[Ledger]) -> Claimant | None:
        """Given the other sets' ledgers: a set that wants this object, or may, and has not listed it yet."""


class Ownership:
    """Lives for one pass, and reads the other ledgers only if it has to."""

    def __init__(self, ledger: Ledger, store: LedgerStore, peers: Peers) -> None:
        self._ledger = ledger
        self._store = store
        self._peers = peers
        self._others: list[Ledger] | None = None

    async def other_ledgers(self, *, fresh: bool = False) -> list[Ledger]:
        """One that a deleted set had to leave behind holds nothing, and is left out."""
        store = self._store
        if fresh:
            await store.refresh()
        if fresh or self._others is None:
            self._others = [
                other
                for other in store.others(self._ledger.ref)
                if other.management_uid != store.management_uid or self._peers.exists(other.ref)
            ]
        return self._others

    @property
    def unreadable(self) -> list[str]:
        """The ledgers that `other_ledgers` could not read."""
        return self._store.unreadable(self._ledger.ref)

    async def holder(self, key: ObjectKey) -> SetRef | None:
        """Another set that really has the object. To list one is not to have it."""
        for other in await self.other_ledgers():
            theirs = other.objects.get(key)
            found = theirs and theirs.foreign and not self._peers.is_restricted(other.ref)
            if theirs and not theirs.dropped and (theirs.uid or found):
                return other.ref
        return None

    async def pending_owner(self, key: ObjectKey) -> Claimant | None:
        others = await self.other_ledgers()
        for other in others:
            if (theirs := other.objects.get(key)) and not (theirs.dropped or other.leaving_since):
                return Claimant(other.ref)
        return await self._peers.pending_owner(key, others)

    async def check_unclaimed(self, desired: Desired, live: Json | None = None) -> None:
        """Raise if another set holds this object. The live label settles a race between two."""
        key, label = desired.key, dig(live, "metadata", "labels", names.OWNER_LABEL)
        entry = self._ledger.objects.get(key)
        if key.group_kind == kinds.NAMESPACE or (
            entry and entry.uid and (live is None or label == desired.owner)
        ):
            return
        for other in await self.other_ledgers(fresh=label not in (None, desired.owner)):
            theirs = other.objects.get(key)
            free = other.leaving_since or not theirs or theirs.dropped or theirs.foreign
            if theirs and not free and (theirs.uid or label == other.ref.id):
                raise ObjectError(
                    Reason.OWNERSHIP_CONFLICT,
                    f"{key} belongs to {other.ref}. Take it out of one of the two sets;"
                    " if it leaves that one, this one adopts it.",
                    RetryPolicy.LATER,
                )
