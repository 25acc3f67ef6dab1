"""What workers and set reconcilers shard, and how their pace follows the size of the fleet."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.sets import GLOBAL_SET, SetRef
from reconciler.fleet.runtime.cache import Binding, Cache
from reconciler.fleet.runtime.events import EventRecorder
from reconciler.fleet.runtime.source_cache import SourceCache
from reconciler.fleet.runtime.throttle import Throttle
from reconciler.kube.client import Client
from reconciler.kube.informer import Key
from reconciler.sources.helm import Helm
from reconciler.sources.remote import Fetcher
from reconciler.sources.store import RevisionStore

_CONNECTIONS = 1500
_WIDEST = 8


@dataclass(frozen=True, slots=True)
class Options:
    controller_namespace: str = names.CONTROLLER_NAMESPACE
    namespaces: tuple[str, ...] = ()
    """Those to serve. Empty for all of them, and for GlobalAddonSets too."""
    allow_exec: tuple[str, ...] = ()
    source_hosts: tuple[str, ...] = ()
    argocd_clusters: bool = False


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


@dataclass
class Services:
    client: Client
    options: Options
    shard: Shard
    events: EventRecorder
    sources: SourceCache
    fetcher: Fetcher
    helm: Helm = field(default_factory=Helm)
    throttle: Throttle = field(default_factory=Throttle)
    cache: Cache = field(default_factory=Cache)
    management_uid: str = ""
    stores: dict[SetRef, RevisionStore] = field(default_factory=dict)
    slots: int = 0
    """How many pairs of a set and a cluster this replica serves."""
    note_set: Callable[[Json], None] = lambda obj: None
    """Takes the server's reply to a write on a set, so that nobody waits for the watch to bring it."""
    note_binding: Callable[[Key, Binding | None], object] = lambda key, binding: None
    note_released: Callable[[Key, SetRef | None], None] = lambda key, ref: None
    """A set has left a cluster; or, with None, the cluster's worker has nothing more to do."""
    observe_pass: Callable[[str, float], None] = lambda phase, seconds: None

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

    @property
    def width(self) -> int:
        """Requests at once to one cluster. Each needs a connection, and those are capped across the fleet."""
        return max(1, min(_WIDEST, _CONNECTIONS // max(1, len(self.cache.clusters))))

    @property
    def heartbeat(self) -> float:
        return max(5.0, len(self.cache.clusters) / 15)

    @property
    def health_interval(self) -> float:
        """How often a set that is Ready is looked at again."""
        return max(10.0, self.slots / 5)

    @property
    def summing_up(self) -> float:
        """How long a set's reports are gathered. Each sum reads the whole fleet, and a crowd brings more."""
        return max(0.02, len(self.cache.clusters) / 2500) * (10 if self.throttle.saturated else 1)

    @property
    def slack(self) -> float:
        """1 in a small fleet. In a large one, polls and interim reports are this much further apart."""
        return max(1.0, len(self.cache.clusters) / 100)
