"""The parts that one pass of one set over one cluster works with.

Only the code that orders a pass takes all of them. What it calls takes the parts that it needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reconciler.manifests.model import ObjectKey
from reconciler.sources.redact import Redactor
from reconciler.sources.render import Rendering
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.ledger.store import LedgerHandle
from reconciler.sync.plan.desired import Desired, DesiredSet, declared_kinds
from reconciler.sync.plan.options import Options
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.connection import Access
from reconciler.sync.state.object_client import ObjectClient
from reconciler.sync.state.ownership import Ownership
from reconciler.sync.state.results import Journal

_ESTABLISH_WAIT = 5.0


@dataclass(frozen=True, slots=True)
class Content:
    """A revision as one cluster gets it."""

    rendering: Rendering
    desired_set: DesiredSet
    charts: Sequence[str] = ()
    """The names under which its charts are saved."""
    variables: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Context:
    access: Access
    options: Options
    ledger_handle: LedgerHandle
    ownership: Ownership
    memory: Memory
    journal: Journal
    content: Content | None
    """None only in an uninstall whose revision can no longer be rendered."""

    @property
    def ledger(self) -> Ledger:
        return self.ledger_handle.ledger

    async def save_ledger(self) -> None:
        await self.ledger_handle.save()

    @property
    def once(self) -> bool:
        return bool(self.content and self.content.rendering.revision.shape.once)

    @property
    def objects(self) -> Mapping[ObjectKey, Desired]:
        return self.content.desired_set.objects if self.content else {}

    @property
    def redactor(self) -> Redactor:
        return self.content.desired_set.redactor if self.content else Redactor()

    def declares(self, key: ObjectKey) -> bool:
        """Whether one of the set's own CRDs declares this object's kind."""
        return bool(self.content and key.group_kind in declared_kinds(self.content.rendering))

    async def awaits_crd(self, desired: Desired) -> bool:
        return not await self.access.served(desired) and self.declares(desired.key)

    async def object_client(self, desired: Desired) -> ObjectClient:
        """A CRD of the set is given a moment to be established."""
        patient = desired.key not in self.memory.retries and await self.awaits_crd(desired)
        api = await self.access.api_of(desired, _ESTABLISH_WAIT if patient else 0)
        return ObjectClient(
            self.access.client, api, desired, self.journal.warnings.setdefault(desired.key, [])
        )
