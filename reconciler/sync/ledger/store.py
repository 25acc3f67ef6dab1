"""The ledgers of one cluster: read, cached compressed, and written by compare-and-swap."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.sets import SetRef
from reconciler.kube import blobs
from reconciler.kube.client import Client
from reconciler.kube.discovery import NAMESPACES, SECRETS
from reconciler.kube.errors import ApiError, KubeError, Unreachable
from reconciler.sync.ledger.encoding import decode, encode
from reconciler.sync.ledger.model import Ledger

log = logging.getLogger(__name__)

_TYPE = f"{names.GROUP}/ledger"
_NAMESPACE = names.LEDGER_NAMESPACE
_RUNS = re.compile(r"(?P<run>\w+\.[0-9]{1,9});(?P<finished>\w+\.[0-9]{1,9})?;(?P<installed>.*)")


class StaleLedger(KubeError):
    """Someone else changed or removed the ledger. Read it again, and start over."""


class LedgerError(KubeError):
    """The ledger cannot be written, so nothing may be created."""


class RecoveryHint(NamedTuple):
    """What the metadata of its Secret tells of a ledger that is lost."""

    types: list[tuple[str, str]]
    """The apiVersion and kind of everything in it."""
    since: str


def _recovery_hint(metadata: Json) -> RecoveryHint | None:
    if (listed := dig(metadata, "annotations", names.LEDGER_KINDS)) is None:
        return None
    parts = (word.rpartition("/") for word in listed.split(","))
    return RecoveryHint(
        [(version, kind) for version, _, kind in parts if version], metadata["creationTimestamp"]
    )


def _annotations(ledger: Ledger) -> Json:
    annotations = {names.OWNER_LABEL: str(ledger.ref)}
    if ledger.run:
        annotations[names.LEDGER_HOOKS] = f"{ledger.run};{ledger.finished};{','.join(ledger.installed)}"
    if ledger.exhaustive:
        types = {(entry.api_version, key.kind) for key, entry in ledger.objects.items()}
        annotations[names.LEDGER_KINDS] = ",".join(map("/".join, sorted(types)))
    return annotations


class LedgerState(Enum):
    ABSENT = auto()
    WHOLE = auto()
    DAMAGED = auto()  # Its Secret was spoilt or lost its label, and the copy in memory is written again.
    LOST = auto()  # Its Secret was spoilt, and there is no copy. Its set may hold anything at all.
    FOREIGN = auto()  # It was restored from another cluster's backup, and lists that cluster's objects.
    NEWER = auto()  # A later release wrote it.


class _Stored(NamedTuple):
    state: LedgerState = LedgerState.ABSENT
    name: str = ""
    version: str = ""
    data: bytes = b""
    """Compressed. Empty unless the state is WHOLE or DAMAGED."""
    ref: SetRef | None = None
    cluster: str = ""
    refusal: str = ""
    hint: RecoveryHint | None = None
    runs: str = ""
    """What the metadata still says of the hooks of a ledger that is lost."""


def _name(ref: SetRef) -> str:
    return f"addonset-ledger-{ref.slug}"


class LedgerStore:
    def __init__(self, client: Client, cluster: str, management_uid: str) -> None:
        self._client = client
        self.cluster = cluster
        self.management_uid = management_uid
        self._stored: dict[str, _Stored] = {}
        self._refreshing = asyncio.Lock()
        self.cluster_uid = ""

    @property
    def sets(self) -> set[SetRef]:
        """The sets that came here under this cluster's name. One cluster may be registered under two."""
        return {
            stored.ref for stored in self._stored.values() if stored.ref and stored.cluster == self.cluster
        }

    async def refresh(self) -> set[str]:
        """Catch up with what others did, a rebuild of the cluster included. Gives the ids that changed."""
        async with self._refreshing:
            before = dict(self._stored)
            # This is also the sign that the cluster is alive, so it must not wait behind a slow apply.
            items = await self._client.aside().list(
                SECRETS.path(_NAMESPACE), names.LEDGER_LABEL, metadata=True
            )
            listed = {item["metadata"]["labels"][names.LEDGER_LABEL]: item["metadata"] for item in items}
            changed = {
                id_
                for id_ in listed.keys() | before.keys()
                if self._stored.get(id_) is before.get(id_)  # Not written by us meanwhile.
                and (id_ in before and before[id_].version)
                != (id_ in listed and listed[id_]["resourceVersion"])
            }
            if (changed or not self.cluster_uid) and await self._identify():
                changed = listed.keys() | before.keys()
            # One that has left the list may only have lost its label, so it is asked for by name.
            named = {id_: stored.name for id_, stored in before.items() if stored.ref}
            named |= {id_: metadata["name"] for id_, metadata in listed.items()}
            await asyncio.gather(*(self._load(id_, named.get(id_)) for id_ in changed))
            return changed

    async def _identify(self) -> bool:
        """Whether this is another cluster than before."""
        namespace = await self._client.get(NAMESPACES.path(name=_NAMESPACE), metadata=True)
        if namespace is None:
            raise Unreachable(f"its API server has no {_NAMESPACE} namespace yet")
        if self.cluster_uid == namespace["metadata"]["uid"]:
            return False
        self.cluster_uid = namespace["metadata"]["uid"]
        self._stored.clear()
        return True

    async def _load(self, id_: str, name: str | None) -> None:
        secret = await self._client.get(SECRETS.path(_NAMESPACE, name)) if name else None
        if secret is None:
            self._stored.pop(id_, None)
        else:
            self._stored[id_] = self._read(id_, secret)

    def _read(self, id_: str, secret: Json) -> _Stored:
        metadata, data = secret["metadata"], blobs.content(secret)
        name, version = metadata["name"], metadata["resourceVersion"]
        try:
            ledger = decode(blobs.decompress(data))
        except blobs.NewerFormat as newer:
            return _Stored(LedgerState.NEWER, name, version, refusal=f"Secret {_NAMESPACE}/{name}: {newer}")
        except blobs.Damaged as damage:
            copy, hint = self._stored.get(id_, _Stored()), _recovery_hint(metadata)
            loss = "" if copy.data or hint else " What has left the sources by now is not pruned."
            log.warning(
                "The ledger %s on cluster %s is damaged (%s); rebuilding it.%s",
                name,
                self.cluster,
                damage,
                loss,
            )
            if copy.data:
                return copy._replace(state=LedgerState.DAMAGED, version=version)
            runs = dig(metadata, "annotations", names.LEDGER_HOOKS) or ""
            return _Stored(LedgerState.LOST, name, version, hint=hint, runs=runs)
        if ledger.cluster_uid != self.cluster_uid or ledger.ref.id != id_:
            return _Stored(LedgerState.FOREIGN, name, version)
        labelled = dig(metadata, "labels", names.LEDGER_LABEL) == id_
        state = LedgerState.WHOLE if labelled else LedgerState.DAMAGED
        return _Stored(state, name, version, data, ledger.ref, ledger.cluster)

    def open(self, ref: SetRef, on_save: Callable[[Ledger], None] | None = None) -> "LedgerHandle":
        stored = self._stored.get(ref.id, _Stored())
        if stored.state == LedgerState.NEWER:
            raise LedgerError(stored.refusal)
        if stored.data:
            data = blobs.decompress(stored.data)
            return LedgerHandle(self, decode(data), stored, data, on_save)
        absent = stored.state == LedgerState.ABSENT
        ledger = Ledger(ref, self.cluster, self.cluster_uid, self.management_uid, exhaustive=absent)
        if runs := _RUNS.fullmatch(stored.runs):
            ledger.recall_run(runs["run"], runs["finished"] or "")
            ledger.mark_installed(filter(None, runs["installed"].split(",")))
        return LedgerHandle(self, ledger, stored, b"", on_save)

    def others(self, ref: SetRef) -> Iterator[Ledger]:
        for stored in list(self._stored.values()):
            if stored.data and stored.ref != ref:
                yield decode(blobs.decompress(stored.data))

    def unreadable(self, ref: SetRef) -> list[str]:
        """The Secrets that `others` has to leave out."""
        return sorted(
            f"Secret {_NAMESPACE}/{stored.name}"
            for id_, stored in self._stored.items()
            if id_ != ref.id and stored.state in (LedgerState.LOST, LedgerState.NEWER)
        )

    async def write(self, ledger: Ledger, data: bytes, version: str) -> str:
        ref, packed = ledger.ref, blobs.compress(data)
        metadata = {
            "name": _name(ref),
            "labels": {names.LEDGER_LABEL: ref.id},
            "annotations": _annotations(ledger),
            "resourceVersion": version,
        }
        method, name = ("PUT", _name(ref)) if version else ("POST", "")
        body = blobs.secret(_TYPE, metadata, packed)
        try:
            reply = await self._client.request(method, SECRETS.path(_NAMESPACE, name), body, metadata=True)
        except ApiError as error:
            if error.code in (404, 409):
                await self._identify()
                await self._load(ref.id, _name(ref))
                raise StaleLedger("the ledger changed") from None
            raise LedgerError(f"Cannot write the ledger, Secret {_NAMESPACE}/{_name(ref)}: {error}") from None
        written: str = reply["metadata"]["resourceVersion"]
        self._stored[ref.id] = _Stored(LedgerState.WHOLE, _name(ref), written, packed, ref, ledger.cluster)
        return written

    def has(self, set_id: str) -> bool:
        return set_id in self._stored

    def version(self, ref: SetRef) -> str:
        return self._stored.get(ref.id, _Stored()).version

    async def delete(self, ref: SetRef, version: str, *, keep_charts: bool) -> None:
        """`keep_charts` leaves what the charts generated, for whichever set gets their releases next."""
        if not keep_charts:
            for label in (names.RENDERING_LABEL, names.RELEASE_LABEL):
                await blobs.sweep(self._client, _NAMESPACE, {label: ref.id})
        try:
            await self._client.delete(SECRETS.path(_NAMESPACE, _name(ref)), resourceVersion=version)
        except ApiError as error:
            if error.code != 409:
                raise
            await self._load(ref.id, _name(ref))
            raise StaleLedger("the ledger changed") from None
        self._stored.pop(ref.id, None)


class DryRunLedgerStore(LedgerStore):
    """Reads a cluster's ledgers, and changes none."""

    async def write(self, ledger: Ledger, data: bytes, version: str) -> str:
        return version

    async def delete(self, ref: SetRef, version: str, *, keep_charts: bool) -> None:
        pass


class LedgerHandle:
    """One ledger during one pass. Saving writes only if something changed."""

    def __init__(
        self,
        store: LedgerStore,
        ledger: Ledger,
        stored: _Stored,
        data: bytes,
        on_save: Callable[[Ledger], None] | None,
    ) -> None:
        self.store = store
        self.ledger = ledger
        self.state = stored.state
        """As it was found."""
        self.hint = stored.hint
        """Set if the ledger is lost, and its objects can be found again."""
        self._version = stored.version
        self._saved = data if stored.state == LedgerState.WHOLE else b""
        self._lock = asyncio.Lock()
        self._on_save = on_save

    @property
    def exists(self) -> bool:
        return bool(self._version)

    def start_over(self) -> None:
        """Put an empty ledger in the place of another line's. Nothing is stored until the next save."""
        self.ledger = self.ledger.successor()

    async def confirm(self) -> None:
        """Before a write that no save precedes: raise if someone else has taken the ledger meanwhile."""
        async with self._lock:
            await self.store.refresh()
            if self.store.version(self.ledger.ref) != self._version:
                raise StaleLedger("the ledger changed")

    async def delete(self, *, keep_charts: bool) -> None:
        await self.confirm()
        await self.store.delete(self.ledger.ref, self._version, keep_charts=keep_charts)

    async def save(self) -> None:
        async with self._lock:
            data = encode(self.ledger)
            if data != self._saved:
                self._version = await self.store.write(self.ledger, data, self._version)
                self._saved = data
                if self._on_save:
                    self._on_save(self.ledger)
