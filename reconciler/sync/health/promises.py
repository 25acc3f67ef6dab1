"""Tells a custom resource that has not reported yet from one whose kind never reports.

A CRD promises a report through its printer columns. But a CRD can be a megabyte, on each of thousands of
clusters. So an object is read as a Table, which brings its kind's columns in the same request. Those lack
their JSONPaths, and serve as the key under which the answer from the CRD is cached. A set's clusters then
share one read of the CRD, and a kind with no columns needs none. Sets share nothing, so that one tenant's
cluster cannot answer for another's.
"""

import asyncio
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from enum import Enum, auto

import orjson

from reconciler.api.encoding import Json, canonical, dig, digest
from reconciler.kube.client import Client
from reconciler.kube.discovery import CRDS, Api
from reconciler.kube.errors import ApiError, Unreachable
from reconciler.sources.remote.memo import Cache
from reconciler.sync.health.rules import HEALTHY, Health, HealthState, main_condition

_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"
_CONDITION = re.compile(r"""\.status\.conditions\[\?\(\s*@\.type\s*==\s*\\?["'](Ready|Available)\\?["']""")
_NAMES = ("ready", "available")
_PATIENCE = 2.0


class Promise(Enum):
    NOTHING = auto()
    STATUS = auto()
    """A column named Ready or Available shows some other field of the status."""
    CONDITION = auto()
    """A column shows the Ready or Available condition."""


_known: Cache[Promise] = Cache(8192)
_reading: dict[Hashable, asyncio.Event] = {}


def promise_of(crd: Json, version: str) -> Promise:
    columns = [
        column
        for served in dig(crd, "spec", "versions") or ()
        if served["name"] == version
        for column in served.get("additionalPrinterColumns") or ()
    ]
    if any(_CONDITION.match(column["jsonPath"]) for column in columns):
        return Promise.CONDITION
    named = any(c["name"].lower() in _NAMES and c["jsonPath"].startswith(".status.") for c in columns)
    return Promise.STATUS if named else Promise.NOTHING


async def get_with_columns(client: Client, path: str) -> tuple[Json | None, list[Json]]:
    """The object or None, and those of its kind's columns that could show a status."""
    try:
        reply = orjson.loads(
            await client.send("GET", path, {"includeObject": "Object"}, accept=_TABLE, timeout=30)
        )
    except ApiError as error:
        if error.code == 404:
            return None, []
        raise
    except orjson.JSONDecodeError:
        raise Unreachable(
            f"{client.credentials.server} does not answer as a Kubernetes API server does"
        ) from None
    if (dig(reply, "apiVersion"), dig(reply, "kind")) != ("meta.k8s.io/v1", "Table"):
        return reply, []
    columns = [
        c for c in reply.get("columnDefinitions") or () if c.get("format") != "name" and c["type"] != "date"
    ]
    live = dig(next(iter(reply.get("rows") or ()), None), "object")
    # An aggregated API may leave the object out of its table.
    whole = live and live.get("kind") != "PartialObjectMetadata"
    return (live if whole else await client.get(path)), columns


async def _promise(client: Client, scope: Hashable, api: Api, columns: Sequence[Json]) -> Promise:
    key = (scope, api, digest(canonical(columns)))
    if other := _reading.get(key):
        with suppress(TimeoutError):  # A slow cluster must not hold up the others.
            await asyncio.wait_for(other.wait(), _PATIENCE)
    if known := _known.get(key):
        return known
    group, _, version = api.api_version.partition("/")
    by_name = Promise.STATUS if any(c["name"].lower() in _NAMES for c in columns) else Promise.NOTHING
    done = _reading[key] = asyncio.Event()
    try:
        crd = await client.get(CRDS.path(name=f"{api.plural}.{group}"))
        _known.put(key, promise := promise_of(crd, version) if crd else by_name)
    except ApiError as error:
        if error.code != 403:
            raise
        return by_name
    finally:
        done.set()
        if _reading.get(key) is done:
            del _reading[key]
    return promise


async def assess(client: Client, scope: Hashable, api: Api, columns: Sequence[Json], live: Json) -> Health:
    """The health of an object whose status shows nothing wrong. `scope` names the set."""
    if main_condition(live):
        return HEALTHY
    promise = await _promise(client, scope, api, columns)
    if promise == Promise.NOTHING or (promise == Promise.STATUS and live.get("status")):
        return HEALTHY
    lacks = "Ready or Available condition" if live.get("status") else "status"
    return Health(HealthState.PROGRESSING, f"it has no {lacks} yet, though its kind reports one")
