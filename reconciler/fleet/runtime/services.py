"""The clients and caches that workers and set reconcilers share."""

from dataclasses import dataclass
from typing import Protocol

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.sets import GLOBAL_SET, SetRef
from reconciler.api.spec import RemovalLimit
from reconciler.fleet.checks import Prometheus
from reconciler.fleet.runtime.cache import Binding, Cache
from reconciler.fleet.runtime.events import EventRecorder
from reconciler.fleet.runtime.handover import Sets
from reconciler.fleet.runtime.source_cache import SourceCache
from reconciler.fleet.runtime.throttle import Throttle
from reconciler.fleet.runtime.tuning import Tuning
from reconciler.kube.client import Client
from reconciler.kube.informer import Key
from reconciler.sources.helm import Helm
from reconciler.sources.local import live_lookup
from reconciler.sources.remote import Fetcher
from reconciler.sources.store import RevisionStore


@dataclass(frozen=True, slots=True)
class Options:
    controller_namespace: str = names.CONTROLLER_NAMESPACE
    namespaces: tuple[str, ...] = ()
    """Those to serve. Empty for all of them, and for GlobalAddonSets too."""
    allow_exec: tuple[str, ...] = ()
    source_hosts: tuple[str, ...] = ()
    argocd_clusters: bool = False
    removal_limit: RemovalLimit | None = None
    """For the sets that give none."""


class Shard(Protocol):
    """This replica's part of the work."""

    @property
    def leading(self) -> bool: ...
    @property
    def alone(self) -> bool: ...
    @property
    def changed_at(self) -> float: ...
    @property
    def heard_at(self) -> float: ...
    def owns(self, cluster: str) -> bool: ...
    def guard(self) -> None: ...


class Listener(Protocol):
    """Hears what a worker or a set's reconciler has done, so that nobody waits for a watch to bring it."""

    def set_seen(self, obj: Json) -> None: ...
    def binding_written(self, key: Key, binding: Binding | None) -> object: ...
    def set_released(self, key: Key, ref: SetRef) -> None: ...
    def worker_idle(self, key: Key) -> None: ...
    def pass_ended(self, phase: str, seconds: float) -> None: ...


class Services:
    def __init__(self, client: Client, options: Options, shard: Shard, listener: Listener) -> None:
        self.client = client
        self.options = options
        self.shard = shard
        self.listener = listener
        self.events = EventRecorder(client)
        self.sources = SourceCache(client)
        self.fetcher = Fetcher(options.source_hosts)
        self.helm = Helm()
        self.prometheus = Prometheus(options.source_hosts)
        self.throttle = Throttle()
        self.cache = Cache()
        self.tuning = Tuning(self.cache, self.throttle)
        self.stores: dict[SetRef, RevisionStore] = {}
        self.sets = Sets(self.cache, self.store, live_lookup(client), self.helm, self.exists)

    def namespace_of(self, ref: SetRef) -> str:
        """Where a set's history and revisions are kept."""
        return ref.namespace or self.options.controller_namespace

    def store(self, ref: SetRef) -> RevisionStore:
        if ref not in self.stores:
            self.stores[ref] = RevisionStore(self.client, ref, self.namespace_of(ref))
        return self.stores[ref]

    def exists(self, ref: SetRef) -> bool:
        """A set outside what this process watches may well exist."""
        watched = self.options.namespaces
        unseen = bool(watched) and (ref.kind == GLOBAL_SET or ref.namespace not in watched)
        return unseen or ref in self.cache.stored
