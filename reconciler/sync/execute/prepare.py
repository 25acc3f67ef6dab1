"""Gathers what a pass needs to know from the cluster, before anything is decided or written."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from reconciler.api.encoding import dig
from reconciler.manifests.model import ObjectKey
from reconciler.sources.render import Rendering
from reconciler.sync import kinds
from reconciler.sync.concurrency import each
from reconciler.sync.execute.recover_ledger import rebuild_ledger
from reconciler.sync.ledger.store import LedgerHandle
from reconciler.sync.plan.desired import Desired, resolve_scopes
from reconciler.sync.plan.options import Options
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.connection import Access
from reconciler.sync.state.context import Content, Context
from reconciler.sync.state.ownership import Ownership, Peers
from reconciler.sync.state.results import Journal


async def prepare(
    access: Access,
    options: Options,
    handle: LedgerHandle,
    peers: Peers,
    memory: Memory,
    rendering: Rendering | None,
    charts: Sequence[str] = (),
    variables: Mapping[str, Any] | None = None,
) -> Context:
    content = None
    if rendering:
        desired_set = await resolve_scopes(
            rendering, options.ref, options.ignore_differences, access.discovery
        )
        content = Content(rendering, desired_set, charts, variables or {})
    ctx = Context(
        access, options, handle, Ownership(handle.ledger, handle.store, peers), memory, Journal(), content
    )
    if handle.hint and not ctx.once:
        await rebuild_ledger(access, handle.ledger, handle.hint, ctx.objects)
    return ctx


async def first_existing(access: Access, objects: Iterable[Desired]) -> ObjectKey | None:
    """An object that a first install would change instead of create."""

    async def existing(desired: Desired) -> ObjectKey | None:
        key, api = desired.key, access.discovery.known(desired.api_version, desired.key.kind)
        live = await access.admin.get(api.path(key.namespace, key.name), metadata=True) if api else None
        if not live or key.group_kind != kinds.NAMESPACE:
            return key if live else None
        marks = desired.item.manifest.load()["metadata"]
        differs = any(
            dig(live, "metadata", field, name) != value
            for field in ("labels", "annotations")
            for name, value in (marks.get(field) or {}).items()
        )
        return key if differs else None

    return next(filter(None, await each(objects, existing)), None)


async def give_up_adopted(ctx: Context) -> None:
    """The set was about to leave this cluster, and is back. What other sets took meanwhile is theirs."""
    for key in ctx.ledger.objects:
        if key.group_kind != kinds.NAMESPACE and await ctx.ownership.holder(key):
            ctx.ledger.mark_taken(key)
