"""Lists a set's objects again after its ledger was destroyed, so that what has left the sources is pruned.

A label alone proves nothing: labels spread, and a released object keeps ours. So this is done only where the
ledger's Secret still says that nothing was ever released, and only for objects that we ourselves applied
since that Secret was made.
"""

from collections.abc import Mapping

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.manifests.model import ObjectKey
from reconciler.sync.concurrency import each
from reconciler.sync.fields import managed
from reconciler.sync.ledger.model import Ledger, LedgerEntry
from reconciler.sync.ledger.store import RecoveryHint
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.connection import Access


def _applied_by_us(metadata: Json, since: str) -> bool:
    """A copy of our object may have been given our record of the apply, which is then older than itself."""
    ours = (e for e in managed.entries(metadata) if managed.is_ours(e, names.FIELD_MANAGER))
    return str(next(ours, {}).get("time", "")) >= max(since, metadata["creationTimestamp"])


async def rebuild_ledger(
    access: Access, ledger: Ledger, hint: RecoveryHint, objects: Mapping[ObjectKey, Desired]
) -> None:
    async def find(type_: tuple[str, str]) -> list[tuple[str, ObjectKey, LedgerEntry]]:
        api_version, kind = type_
        anywhere = ObjectKey(api_version.rpartition("/")[0], kind, "", "")
        if (api := await access.locate(anywhere, api_version)) is None:
            return []
        selector = f"{names.OWNER_LABEL}={ledger.ref.id}"
        listed = await access.admin.list(api.path(), selector, metadata=True)
        return [
            (
                metadata["creationTimestamp"],
                anywhere._replace(namespace=metadata.get("namespace") or "", name=metadata["name"]),
                LedgerEntry(api.api_version, "", uid=metadata["uid"]),
            )
            for metadata in (item["metadata"] for item in listed)
            if _applied_by_us(metadata, hint.since)
        ]

    found = [row for rows in await each(hint.types, find) for row in rows]
    hooks = {key for key, desired in objects.items() if desired.directives.hook}  # Known by their own marks.
    ledger.recall_objects(row[1:] for row in sorted(found, key=lambda row: row[:2]) if row[1] not in hooks)
