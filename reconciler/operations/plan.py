"""`addonset plan` for a whole fleet: the revision that the sources would make, previewed on each cluster."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from reconciler.api import names
from reconciler.api.encoding import Json, canonical, dig
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.sets import AddonSet
from reconciler.fleet.clusters.model import Cluster, credentials_in
from reconciler.fleet.rollout.history import History
from reconciler.fleet.rollout.stages import stage_index, stages_of
from reconciler.fleet.runtime.cache import Cache
from reconciler.kube.client import Client
from reconciler.kube.discovery import NAMESPACES, Discovery
from reconciler.kube.errors import ApiError, Unreachable
from reconciler.operations import read
from reconciler.sources.helm import Helm
from reconciler.sources.local import Lookup, live_lookup
from reconciler.sources.redact import Redactor
from reconciler.sources.remote import Fetcher, Pin
from reconciler.sources.render import Renderer
from reconciler.sources.snapshot import Asking, snapshot
from reconciler.sync.execute import chart_cache
from reconciler.sync.execute.run import prepare
from reconciler.sync.ledger.store import LedgerStore
from reconciler.sync.preview.advice import Advice
from reconciler.sync.preview.changes import Change, Preview
from reconciler.sync.preview.preview import preview, preview_leaving
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.context import Connection, Context, Policy

_AT_ONCE = 32
_PROBE_DEADLINE = 10


@dataclass(slots=True)
class Group:
    """Clusters of equal outcome."""

    changes: Sequence[Change] = ()
    error: Problem | None = None
    skipped: str = ""
    clusters: list[Cluster] = field(default_factory=list)


@dataclass(slots=True)
class FleetPlan:
    revision: str = ""
    groups: list[Group] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Run:
    addon_set: AddonSet
    cache: Cache
    lookup: Lookup
    live: Lookup
    """Without the files that stand in."""
    stored: read.Stored | None
    renderer: Renderer
    home: str
    allow_exec: Collection[str]
    sets: Collection[object]
    helm: Helm = field(default_factory=Helm)

    async def _earlier(self, revision: str) -> Renderer | None:
        with suppress(Problem):
            return await self.stored.revisions.open(revision) if self.stored and revision else None
        return None

    async def _preview(self, client: Client, cluster: Cluster) -> Preview:
        history, ref = self.stored.history if self.stored else History(), self.addon_set.ref
        connection = Connection(client, Discovery(client), LedgerStore(client, cluster.id, self.home))
        try:
            async with asyncio.timeout(_PROBE_DEADLINE):
                await connection.ledgers.refresh()
        except TimeoutError:
            raise Unreachable(f"cannot reach {client.credentials.server}: no answer in time") from None
        held = history.rolling_back and self.renderer.revision.id == history.target
        policy = Policy(
            ref,
            self.addon_set.spec,
            hard_refresh=history.handled.get(names.HARD_REFRESH, ""),
            retry=history.handled.get(names.ROLLOUT_RESUME, ""),
            refresh=history.handled.get(names.REFRESH, ""),
            rolling_back=held,
            undone=frozenset(history.undone) - {self.renderer.revision.id},
            exists=lambda other: other in self.sets or other.namespace not in ("", cluster.namespace),
        )
        ctx = Context(connection, policy, connection.ledgers.open(ref), Memory())
        earlier = await self._earlier(ctx.ledger.revision)
        secrets = None if ctx.ledger.revision else Redactor()
        matches = self.cache.matches(self.addon_set, cluster)
        with suppress(Problem):
            if earlier:
                values = await earlier.values_for(cluster, self.live)
                secrets, entry = earlier.redactor(values), self.cache.entry(cluster.key, ref) or {}
                if secrets and entry.get("inputs") != values.hash:
                    secrets = None  # It still has values that the management cluster no longer holds.
                if not matches:
                    await prepare(ctx, await chart_cache.render(ctx, self.helm, earlier, values, save=False))
        if not matches:
            return await preview_leaving(ctx)
        values = await self.renderer.values_for(cluster, self.lookup)
        try:
            rendering = await chart_cache.render(ctx, self.helm, self.renderer, values, save=False)
        except Problem as problem:
            raise Problem(problem.reason, self.renderer.redactor(values).scrub(problem.message)) from None
        return await preview(ctx, rendering, secrets)

    async def cluster(self, cluster: Cluster) -> Preview | Problem | str:
        secret = (
            None if cluster.skipped else await self.lookup("Secret", cluster.namespace, cluster.secret_name)
        )
        if secret is None:
            return "paused" if cluster.paused else "no kubeconfig yet"
        try:
            async with Client(credentials_in(secret, self.allow_exec)) as client:
                return await self._preview(client, cluster)
        except Problem as problem:
            unusable = problem.reason == Reason.INVALID_KUBECONFIG
            return (
                Problem(problem.reason, f"Its kubeconfig cannot be used: {problem}.") if unusable else problem
            )
        except UserError as error:
            return Problem(
                Reason.UNREACHABLE if isinstance(error, Unreachable) else Reason.APPLY_FAILED, str(error)
            )


def _grouped(
    results: Mapping[int, Preview | Problem | str], clusters: Sequence[Cluster], fleet_plan: FleetPlan
) -> None:
    groups: dict[bytes, Group] = {}
    for index, cluster in enumerate(clusters):
        result = results[index]
        if isinstance(result, Preview):
            key, group = canonical([change.wire() for change in result.changes]), Group(result.changes)
            fleet_plan.advice += [item for item in result.advice if item not in fleet_plan.advice]
            fleet_plan.notes += [note for note in result.warnings if note not in fleet_plan.notes]
        else:
            key = canonical(str(result))
            group = Group(error=result) if isinstance(result, Problem) else Group(skipped=result)
        groups.setdefault(key, group).clusters.append(cluster)
    fleet_plan.groups = sorted(groups.values(), key=lambda group: -len(group.clusters))
    fleet_plan.advice = [
        item for index, item in enumerate(fleet_plan.advice) if item not in fleet_plan.advice[:index]
    ]


def _notes(addon_set: AddonSet, matched: Sequence[Cluster]) -> list[str]:
    spec, notes = addon_set.spec, []
    if not matched:
        notes.append("No cluster matches the set's clusterSelector.")
    if addon_set.deleted_at:
        notes.append("The set is being deleted: none of this happens.")
    if addon_set.suspended:
        notes.append("The set is suspended: none of this happens until it is resumed.")
    if spec.depends_on:
        notes.append(
            f"Each cluster first waits for {', '.join(dependency.name for dependency in spec.depends_on)}."
        )
    if spec.rollout:
        stages = stages_of(spec.rollout)
        sizes = [sum(stage_index(stages, c.labels) == index for c in matched) for index in range(len(stages))]
        order = " → ".join(f"{stage.name} ({size})" for stage, size in zip(stages, sizes, strict=True))
        notes.append(f"Changes to existing objects go by stages: {order}.")
    return notes


async def _renderer(
    addon_set: AddonSet, lookup: Lookup, stored: read.Stored | None, notes: list[str], asking: Asking
) -> Renderer:
    history, previous = stored.history if stored else History(), None
    with suppress(Problem):
        previous = await stored.revisions.open(history.latest) if stored and history.latest else None
    fetcher = Fetcher()
    try:
        taken = await snapshot(
            addon_set, lookup, fetcher, {k: Pin(*pin) for k, pin in history.pins.items()}, previous, asking
        )
    finally:
        await fetcher.close()
    if taken.problem or not taken.renderer:
        assert taken.problem
        raise UserError(f"{taken.problem.reason}: {taken.problem}")
    if stored and taken.renderer.revision.id == history.latest:
        if history.rolling_back:
            notes.append(f"The sources' revision was undone, so this is about revision {history.target}.")
            return await stored.revisions.open(history.target)
        if history.rollout and history.rollout.state == "Halted":
            notes.append("The rollout of this revision is halted: none of this happens until it is resumed.")
    return taken.renderer


async def plan_fleet(
    client: Client,
    obj: Json,
    cache: Cache,
    lookup: Lookup,
    allow_exec: Collection[str],
    *,
    refresh: bool = False,
) -> FleetPlan:
    """`obj` is the set, which need not exist, and `cache` holds the clusters that it may see."""
    addon_set = AddonSet.of(obj)
    stored, matched, home = await read.load_history(client, addon_set.ref), cache.matched(addon_set), ""
    result = FleetPlan(notes=_notes(addon_set, matched))
    renderer = await _renderer(addon_set, lookup, stored, result.notes, "now" if refresh else "as-due")
    result.revision = renderer.revision.id
    with suppress(ApiError):
        home = (
            dig(await client.get(NAMESPACES.path(name="kube-system"), metadata=True), "metadata", "uid") or ""
        )
    run = _Run(
        addon_set,
        cache,
        lookup,
        live_lookup(client),
        stored,
        renderer,
        home,
        allow_exec,
        set(cache.sets),
    )
    clusters = [
        c for c in cache.clusters.values() if cache.matches(addon_set, c) or cache.entry(c.key, addon_set.ref)
    ]
    slots = asyncio.Semaphore(_AT_ONCE)

    async def one(cluster: Cluster) -> Preview | Problem | str:
        async with slots:
            return await run.cluster(cluster)

    _grouped(dict(enumerate(await asyncio.gather(*map(one, clusters)))), clusters, result)
    return result
