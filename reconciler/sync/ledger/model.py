"""The ledger: what one set has put on one cluster. It lives in that cluster.

An entry loses its hash before its object is written and gets it back afterwards, so after a crash the ledger
names every object that may be ours, and every one that must be sent again.
"""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal, Self

import orjson

from reconciler.api.encoding import Json
from reconciler.api.sets import SetRef
from reconciler.kube.blobs import Damaged, check_format
from reconciler.manifests.model import ObjectKey

FORMAT = 1


@dataclass(slots=True)
class LedgerEntry:
    api_version: str
    source: str
    uid: str = ""
    """Empty until the object is known to be ours."""
    hash: str = ""
    fields: str = ""
    """The fingerprint of our managedFields entry after our last write."""
    created: str = ""
    """The revision that created the object, unless it was adopted."""
    dropped: float = 0
    """When it left the sources. It is then free for another set, and waits to be pruned."""
    hook: bool = False
    foreign: bool = False
    """ApplyOnce found it there and left it. It is listed only so that its health counts."""
    expires: bool = False
    """A Job that deletes itself when it has finished."""
    replacing: Json | None = None
    """From before a deletion until the replacement exists: the old object, if a rule ignores part of it."""
    note: str = ""


@dataclass(slots=True)
class HookResult:
    run: str
    state: Literal["Pending", "Succeeded", "Failed"] = "Pending"
    tries: int = 0
    message: str = ""
    cleaned: bool = False


@dataclass(slots=True)
class Ledger:
    ref: SetRef
    cluster: str = ""
    """The cluster's namespace and name on the management cluster."""
    cluster_uid: str = ""
    home: str = ""
    """The UID of the management cluster's kube-system."""
    revision: str = ""
    """The revision that was last begun here."""
    run: str = ""
    """The digest of what the cluster gets, a dot, and how many times that has changed."""
    applied: str = ""
    """The revision and run whose objects have all been applied."""
    finished: str = ""
    """The run whose hooks have all ended."""
    requests: dict[str, str] = field(default_factory=dict)
    """The last hard refresh and retry that were acted on."""
    sources: dict[str, list[str]] = field(default_factory=dict)
    """The hash and time at which each source was last applied whole."""
    installed: list[str] = field(default_factory=list)
    """The sources whose install hooks are behind them."""
    proven: list[str] = field(default_factory=list)
    """The saved chart renderings with which the set was last Ready here."""
    exhaustive: bool = True
    """No object has left it that is still there with the set's label."""
    objects: dict[ObjectKey, LedgerEntry] = field(default_factory=dict)
    """In the order of creation."""
    hooks: dict[str, HookResult] = field(default_factory=dict)

    def encode(self) -> bytes:
        stored: Json = {"format": FORMAT, "set": tuple(self.ref)} | _stored(self, _LEDGER_KEYS)
        stored["hooks"] = {name: _stored(result, _HOOK_KEYS) for name, result in self.hooks.items()}
        stored["objects"] = [(*key, _sparse(entry)) for key, entry in self.objects.items()]
        return orjson.dumps(stored)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            stored = orjson.loads(data)
            check_format(stored.get("format"), FORMAT, "The ledger")
            stored.setdefault("exhaustive", False)
            return cls(
                SetRef(*stored["set"]),
                **{name: stored[key] for key, name in _LEDGER_KEYS.items()},
                objects={
                    ObjectKey(*row[:4]): LedgerEntry(**_named(row[4], _ENTRY_KEYS))
                    for row in stored["objects"]
                },
                hooks={name: HookResult(**_named(r, _HOOK_KEYS)) for name, r in stored["hooks"].items()},
            )
        except (ValueError, KeyError, TypeError, AttributeError, IndexError):
            raise Damaged("it is malformed") from None


# Each stored key, and the attribute that holds it. The keys are the format: they never follow a rename.
_LEDGER_KEYS = {
    "cluster": "cluster", "cluster_uid": "cluster_uid", "home": "home", "revision": "revision", "run": "run",
    "applied": "applied", "finished": "finished", "requests": "requests", "sources": "sources",
    "installed": "installed", "proven": "proven", "exhaustive": "exhaustive",
}  # fmt: skip
_ENTRY_KEYS = {
    "api_version": "api_version", "source": "source", "uid": "uid", "hash": "hash", "fields": "fields",
    "created": "created", "dropped": "dropped", "hook": "hook", "foreign": "foreign", "expires": "expires",
    "replacing": "replacing", "note": "note",
}  # fmt: skip
_HOOK_KEYS = {"run": "run", "state": "state", "tries": "tries", "message": "message", "cleaned": "cleaned"}
_entry_values = attrgetter(*_ENTRY_KEYS.values())


def _stored(record: object, keys: dict[str, str]) -> Json:
    return {key: getattr(record, name) for key, name in keys.items()}


def _named(stored: Json, keys: dict[str, str]) -> Json:
    return {keys[key]: value for key, value in stored.items()}


def _sparse(entry: LedgerEntry) -> dict[str, Any]:
    values = zip(_ENTRY_KEYS, _entry_values(entry), strict=True)
    return {key: value for key, value in values if value or key == "source" or value == {}}
