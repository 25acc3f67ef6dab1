"""A ledger as it is stored. The keys here are the format: they never follow a rename of an attribute."""

from operator import attrgetter

import orjson

from reconciler.api.encoding import Json
from reconciler.api.sets import SetRef
from reconciler.kube.blobs import Damaged, check_format
from reconciler.manifests.model import ObjectKey
from reconciler.sync.ledger.model import HookResult, HookState, Ledger, LedgerEntry

FORMAT = 2

# Each stored key, and the attribute that holds it.
_LEDGER_KEYS = {
    "cluster": "cluster", "cluster_uid": "cluster_uid", "home": "management_uid", "revision": "revision",
    "run": "run", "applied": "applied", "finished": "finished", "requests": "requests", "sources": "sources",
    "installed": "installed", "proven": "proven", "exhaustive": "exhaustive",
}  # fmt: skip
# Format 2 only adds keys. A ledger of format 1 opens with their defaults, and is saved in format 2.
_FORMAT_2_KEYS = {
    "line": "line", "writer": "writer", "former": "former", "epoch": "epoch",
    "plain_refresh": "plain_refresh", "refresh_epoch": "refresh_epoch", "restored": "restored",
    "selector": "selector", "leaving_since": "leaving_since", "rollback": "rollback", "added": "added",
    "releases": "releases", "versions": "versions",
}  # fmt: skip
_ENTRY_KEYS = {
    "api_version": "api_version", "source": "source", "uid": "uid", "hash": "hash", "fields": "fields",
    "created": "created", "dropped": "dropped", "hook": "hook", "foreign": "foreign", "expires": "expires",
    "replacing": "replacing", "note": "note", "wave": "wave", "inherited": "inherited",
    "abandoned": "abandoned", "had_pods": "had_pods", "warning": "warning",
}  # fmt: skip
_HOOK_KEYS = {"run": "run", "state": "state", "tries": "tries", "message": "message", "cleaned": "cleaned"}
_entry_values = attrgetter(*_ENTRY_KEYS.values())


def _stored(record: object, keys: dict[str, str]) -> Json:
    return {key: getattr(record, name) for key, name in keys.items()}


def _named(stored: Json, keys: dict[str, str]) -> Json:
    return {keys[key]: value for key, value in stored.items()}


def _sparse(entry: LedgerEntry) -> Json:
    values = zip(_ENTRY_KEYS, _entry_values(entry), strict=True)
    return {key: value for key, value in values if value or key == "source" or value == {}}


def _hook(stored: Json) -> HookResult:
    return HookResult(**_named(stored | {"state": HookState(stored["state"])}, _HOOK_KEYS))


def encode(ledger: Ledger) -> bytes:
    stored: Json = {"format": FORMAT, "set": tuple(ledger.ref)} | _stored(
        ledger, _LEDGER_KEYS | _FORMAT_2_KEYS
    )
    stored["hooks"] = {name: _stored(result, _HOOK_KEYS) for name, result in ledger.hooks.items()}
    stored["objects"] = [(*key, _sparse(entry)) for key, entry in ledger.objects.items()]
    return orjson.dumps(stored)


def decode(data: bytes) -> Ledger:
    try:
        stored = orjson.loads(data)
        check_format(stored.get("format"), FORMAT, "The ledger")
        stored.setdefault("exhaustive", False)
        keys = _LEDGER_KEYS if stored["format"] < 2 else _LEDGER_KEYS | _FORMAT_2_KEYS
        return Ledger(
            SetRef(*stored["set"]),
            **{name: stored[key] for key, name in keys.items()},
            objects={
                ObjectKey(*row[:4]): LedgerEntry(**_named(row[4], _ENTRY_KEYS)) for row in stored["objects"]
            },
            hooks={name: _hook(result) for name, result in stored["hooks"].items()},
        )
    except (ValueError, KeyError, TypeError, AttributeError, IndexError):
        raise Damaged("it is malformed") from None
