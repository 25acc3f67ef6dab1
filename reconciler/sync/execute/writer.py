"""All that a pass does to a cluster goes through a Writer.

The controller's writer sends the requests. That of `addonset plan` only dry-runs them. Every decision is made
above this interface, so the two cannot disagree.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from reconciler.api.encoding import Json
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sync.health.observe import HealthReport, ObjectHealth
from reconciler.sync.plan.desired import Desired


class Writer(Protocol):
    async def apply(self, desired: Desired, *, new: bool) -> None:
        """Write an object whose manifest has changed. `new` says that this pass made its ledger entry."""

    async def repair(self, desired: Desired) -> None:
        """Put back an object that differs from an unchanged manifest."""

    async def applied(self) -> None:
        """A step's objects have been written, and checking follows."""

    async def run_hook(self, phase: HookPhase, desired: Desired) -> ObjectHealth | None:
        """Start a hook, or look at it. Gives its health while it runs, and then records its result."""

    async def clean_up(self, desired: Desired, *, delete: bool) -> None:
        """Delete a hook that has ended, or else give back its time to live."""

    async def observe(self, keys: Iterable[ObjectKey], extra: Iterable[ObjectKey] = ()) -> HealthReport:
        """The health that the pass has to wait for."""

    async def record_releases(self) -> None:
        """Leave on the cluster what another set needs to go on with this one's charts."""

    async def users_of(self, keys: Collection[ObjectKey]) -> Mapping[ObjectKey, str]:
        """Those of the objects about to be pruned that a running pod still uses, each with such a pod."""

    async def delete(self, key: ObjectKey, path: str, live: Json) -> bool:
        """Delete exactly this version of an object. True if it is gone at once."""
