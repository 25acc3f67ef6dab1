"""The ledgers of one cluster: read, cached compressed, and written by compare-and-swap."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.sets import SetRef
from reconciler.kube import blobs
from reconciler.kube.client import Client
from reconciler.kube.discovery import NAMESPACES, SECRETS
from reconciler.kube.errors import ApiError, KubeError, Unreachable
from reconciler.sync.ledger.model import Ledger

log = logging.getLogger(__name__)

_TYPE = f"{names.GROUP}/ledger"
_NAMESPACE = names.LEDGER_NAMESPACE
_RUNS = re.compile(r"(?P<run>\w+\.[0-9]{1,9});(?P<finished>\w+\.[0-9]{1,9})?;(?P<installed>.*)")


class StaleLedger(KubeError):
    """Someone else changed or removed the ledger. Read it again, and start over."""


class LedgerError(KubeError):
    """The ledger cannot be written, so nothing else may be."""


class RecoveryHint(NamedTuple):
    """What the metadata of its Secret tells of a ledger that is lost."""

    types: list[tuple[str, str]]
    """The apiVersion and kind of everything in it."""
    since: str


def _trace_in(metadata: Json) -> RecoveryHint | None:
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


class _Stored(NamedTuple):
    version: str
    data: bytes
    """Compressed. Empty if the Secret holds nothing that can be used."""
    ref: SetRef | None = None
    cluster: str = ""
    refusal: str = ""
    damaged: bool = False
    trace: RecoveryHint | None = None
    unreadable: str = ""
    """The Secret's name, if its set may hold anything at all."""
    runs: str = ""
    """What the metadata still says of the hooks of a ledger that is lost."""


def _name(ref: SetRef) -> str:
    return f"addonset-ledger-{ref.slug}"


class LedgerStore:
    def __init__(self, client: Client, cluster: str, home: str) -> None:
        self._client = client
        self.cluster = cluster
        self.home = home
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
            named = {id_: _name(stored.ref) for id_, stored in before.items() if stored.ref}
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
            return
        version, data = secret["metadata"]["resourceVersion"], blobs.content(secret)
        try:
            ledger = Ledger.decode(blobs.decompress(data))
        except blobs.NewerFormat as newer:
            self._stored[id_] = _Stored(
                version, b"", refusal=f"Secret {_NAMESPACE}/{name}: {newer}", unreadable=str(name)
            )
        except blobs.Damaged as damage:
            copy = self._stored.get(id_, _Stored("", b""))
            trace = None if copy.data else _trace_in(secret["metadata"])
            loss = "" if copy.data or trace else " What has left the sources by now is not pruned."
            log.warning(
                "The ledger %s on cluster %s is damaged (%s); rebuilding it.%s",
                name,
                self.cluster,
                damage,
                loss,
            )
            self._stored[id_] = copy._replace(
                version=version,
                damaged=True,
                trace=trace,
                unreadable="" if copy.data else str(name),
                runs=dig(secret, "metadata", "annotations", names.LEDGER_HOOKS) or "",
            )
        else:
            # One restored from another cluster's backup lists objects that are not this cluster's.
            usable = ledger.cluster_uid == self.cluster_uid and ledger.ref.id == id_
            unlabelled = dig(secret, "metadata", "labels", names.LEDGER_LABEL) != id_
            whole = _Stored(version, data, ledger.ref, ledger.cluster, damaged=unlabelled)
            self._stored[id_] = whole if usable else _Stored(version, b"")

    def open(self, ref: SetRef) -> "LedgerHandle":
        stored = self._stored.get(ref.id, _Stored("", b""))
        if stored.refusal:
            raise LedgerError(stored.refusal)
        data = blobs.decompress(stored.data) if stored.data else b""
        ledger = Ledger.decode(data) if data else Ledger(ref, self.cluster, self.cluster_uid, self.home)
        if stored.version and not data:
            ledger.exhaustive = False
            if runs := _RUNS.fullmatch(stored.runs):
                ledger.run, ledger.finished = runs["run"], runs["finished"] or ""
                ledger.installed = list(filter(None, runs["installed"].split(",")))
        book = LedgerHandle(self, ledger, stored.version, b"" if stored.damaged else data, stored.damaged)
        book.trace = stored.trace
        return book

    def others(self, ref: SetRef) -> Iterator[Ledger]:
        for stored in list(self._stored.values()):
            if stored.data and stored.ref != ref:
                yield Ledger.decode(blobs.decompress(stored.data))

    def unreadable(self, ref: SetRef) -> list[str]:
        """The Secrets that `others` has to leave out."""
        found = (stored.unreadable for id_, stored in self._stored.items() if id_ != ref.id)
        return sorted(f"Secret {_NAMESPACE}/{name}" for name in found if name)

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
        self._stored[ref.id] = _Stored(written, packed, ref, ledger.cluster)
        return written

    async def delete(self, ref: SetRef) -> None:
        await blobs.sweep(self._client, _NAMESPACE, {names.RENDERING_LABEL: ref.id})
        await self._client.delete(SECRETS.path(_NAMESPACE, _name(ref)))
        self._stored.pop(ref.id, None)


class LedgerHandle:
    """One ledger during one pass. Saving writes only if something changed."""

    def __init__(self, store: LedgerStore, ledger: Ledger, version: str, saved: bytes, damaged: bool) -> None:
        self.ledger = ledger
        self.damaged = damaged
        self.trace: RecoveryHint | None = None
        """Set while the ledger is lost, and its objects can be found again."""
        self._store = store
        self._version = version
        self._saved = saved
        self._lock = asyncio.Lock()
        self.on_save: Callable[[], None] | None = None

    @property
    def exists(self) -> bool:
        return bool(self._version)

    async def save(self) -> None:
        async with self._lock:
            data = self.ledger.encode()
            if data != self._saved:
                self._version = await self._store.write(self.ledger, data, self._version)
                self._saved = data
                if self.on_save:
                    self.on_save()
