"""What one pass of a set over a cluster is given, and the worker as that pass sees it."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.fleet.workers.duplicates import DuplicateCheck
from reconciler.sync.state.connection import Connection


class Host(Protocol):
    cluster: Cluster
    services: Services
    duplicates: DuplicateCheck

    @property
    def connection(self) -> Connection | None: ...
    def turn(self) -> AbstractAsyncContextManager[None]: ...
    def recheck_connection(self) -> None: ...
    def settled_entry(self, ref: SetRef) -> BindingEntry | None: ...
    def dependants_leaving(self, ref: SetRef) -> list[SetRef]: ...
    def reported(self, ref: SetRef, *, ledger_changed: bool = False) -> None: ...
    def release(self, ref: SetRef) -> None: ...


@dataclass(frozen=True, slots=True)
class Request:
    """Fixed when the pass starts."""

    addon_set: AddonSet
    assignment: Assignment
    connection: Connection
