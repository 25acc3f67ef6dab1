"""Lists a set's objects again after its ledger was destroyed, so that what has left the sources is pruned.

A label alone proves nothing: labels spread, and a released object keeps ours. So this is done only where the
ledger's Secret still says that nothing was ever released, and only for objects that we ourselves applied
since that Secret was made.
"""

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.manifests.model import ObjectKey
from reconciler.sync.fields import managed
from reconciler.sync.ledger.model import LedgerEntry
from reconciler.sync.state.context import Context, each


def _applied_by_us(metadata: Json, since: str) -> bool:
    """A copy of our object may have been given our record of the apply, which is then older than itself."""
    ours = (e for e in managed.entries(metadata) if managed.is_ours(e, names.FIELD_MANAGER))
    return str(next(ours, {}).get("time", "")) >= max(since, metadata["creationTimestamp"])


async def salvage(ctx: Context) -> None:
    trace = ctx.book.trace
    if trace is None or ctx.once:
        return

    async def find(type_: tuple[str, str]) -> list[tuple[str, ObjectKey, LedgerEntry]]:
        api_version, kind = type_
        anywhere = ObjectKey(api_version.rpartition("/")[0], kind, "", "")
        if (api := await ctx.locate(anywhere, api_version)) is None:
            return []
        selector = f"{names.OWNER_LABEL}={ctx.policy.ref.id}"
        listed = await ctx.connection.client.list(api.path(), selector, metadata=True)
        return [
            (
                metadata["creationTimestamp"],
                anywhere._replace(namespace=metadata.get("namespace") or "", name=metadata["name"]),
                LedgerEntry(api.api_version, "", uid=metadata["uid"]),
            )
            for metadata in (item["metadata"] for item in listed)
            if _applied_by_us(metadata, trace.since)
        ]

    found = [row for rows in await each(trace.types, find) for row in rows]
    for _, key, entry in sorted(found, key=lambda row: row[:2]):
        if not ((want := ctx.wanted.get(key)) and want.directives.hook):  # A hook is known by its own marks.
            ctx.ledger.objects.setdefault(key, entry)
    ctx.book.trace, ctx.ledger.exhaustive = None, True
