"""`addonset plan` for a whole fleet: the revision that the sources would make, previewed on each cluster."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from reconciler.api.encoding import Json, canonical, dig
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.clusters.model import Cluster, credentials_in
from reconciler.fleet.rollout.assignment import Assignment, options_for
from reconciler.fleet.rollout.history import History, RolloutState
from reconciler.fleet.rollout.stages import stage_index, stages_of
from reconciler.fleet.rollout.transitions import record_revision
from reconciler.fleet.runtime.cache import Cache
from reconciler.fleet.runtime.handover import OtherSets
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
from reconciler.sources.store import RevisionStore
from reconciler.sources.values import ClusterValues
from reconciler.sync.execute.chart_cache import ChartCache
from reconciler.sync.execute.prepare import prepare
from reconciler.sync.ledger.store import DryRunLedgerStore
from reconciler.sync.preview.advice import Advice
from reconciler.sync.preview.changes import Change, Preview
from reconciler.sync.preview.preview import preview, preview_orphaning, preview_uninstall
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.connection import Connection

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
    assignment: Assignment
    """The history as it will be once the controller has read these sources."""
    renderer: Renderer
    cache: Cache
    stores: Mapping[SetRef, RevisionStore]
    lookup: Lookup
    live: Lookup
    """Without the files that stand in."""
    allow_exec: Collection[str]
    helm: Helm = field(default_factory=Helm)

    async def _earlier(self, cluster: Cluster, revision: str) -> tuple[Renderer, ClusterValues] | None:
        """What the cluster has now."""
        with suppress(Problem):
            if revision and (store := self.stores.get(self.addon_set.ref)):
                renderer = await store.open(revision)
                return renderer, await renderer.values_for(cluster, self.live)
        return None

    def _earlier_secrets(
        self, cluster: Cluster, renderer: Renderer, values: ClusterValues
    ) -> Redactor | None:
        """None if the cluster still has values that the management cluster no longer holds."""
        secrets, entry = renderer.redactor(values), self.cache.entry(cluster.key, self.addon_set.ref) or {}
        return None if secrets and entry.get("inputs") != values.hash else secrets

    async def _preview(self, client: Client, cluster: Cluster) -> Preview:
        cache, ref = self.cache, self.addon_set.ref
        ledgers = DryRunLedgerStore(client, cluster.id, cache.management_uid)
        try:
            async with asyncio.timeout(_PROBE_DEADLINE):
                await ledgers.refresh()
        except TimeoutError:
            raise Unreachable(f"cannot reach {client.credentials.server}: no answer in time") from None
        options = options_for(self.addon_set, self.assignment, cluster.id, cache.management_uid)
        options = replace(options, prune_delay=0)
        access, handle = (
            Connection(client, Discovery(client), ledgers).access(options.user),
            ledgers.open(ref),
        )
        ledger = handle.ledger
        charts = ChartCache(self.helm, access, options, ledger, {}, save=False)

        def exists(other: SetRef) -> bool:
            return other in cache.sets or other.namespace not in ("", cluster.namespace)

        peers = OtherSets(cache, cluster, ref, self.stores.__getitem__, exists)
        context = partial(prepare, access, options, handle, peers, Memory())
        earlier = await self._earlier(cluster, ledger.revision)
        if cache.matches(self.addon_set, cluster):
            secrets = (
                self._earlier_secrets(cluster, *earlier)
                if earlier
                else None
                if ledger.revision
                else Redactor()
            )
            infos = [source.info for source in earlier[0].revision.sources] if earlier else []
            rendered = await charts.render(
                self.renderer, await self.renderer.values_for(cluster, self.lookup)
            )
            return await preview(
                await context(*rendered), secrets, {str(i) for i in infos if i.kind == "Secret"}
            )
        if ledger.cluster != cluster.id:
            return Preview()  # The set came here under another name of this cluster.
        if self.addon_set.spec.on_unmatch == "Orphan":
            return preview_orphaning(
                list(reversed(ledger.objects)), earlier[0].redactor(earlier[1]) if earlier else Redactor()
            )
        rendering = None
        with suppress(Problem):
            rendering = (await charts.render(*earlier))[0] if earlier else None
        return await preview_uninstall(await context(rendering))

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


async def _read_sources(
    addon_set: AddonSet, lookup: Lookup, stored: read.Stored | None, notes: list[str], asking: Asking
) -> tuple[History, Renderer]:
    """The history once the controller has read these sources, and the revision that clusters then get."""
    before, previous = stored.history if stored else History(), None
    with suppress(Problem):
        previous = await stored.revisions.open(before.latest) if stored and before.latest else None
    fetcher = Fetcher()
    try:
        pins = {key: Pin(*pin) for key, pin in before.pins.items()}
        taken = await snapshot(addon_set, lookup, fetcher, pins, previous, asking)
    finally:
        await fetcher.close()
    if taken.problem or not taken.renderer:
        assert taken.problem
        raise Problem(taken.problem.reason, f"{taken.problem.reason}: {taken.problem}")
    history = record_revision(before, addon_set, taken)
    if stored and history.rolling_back:
        notes.append(f"The sources' revision was undone, so this is about revision {history.target}.")
        return history, await stored.revisions.open(history.target)
    if history.rollout and history.rollout.state == RolloutState.HALTED:
        notes.append("The rollout of this revision is halted: none of this happens until it is resumed.")
    return history, taken.renderer


async def _load_histories(client: Client, cache: Cache, ref: SetRef) -> dict[SetRef, read.Stored]:
    """That of this set, and those of the other sets as far as the caller may read them."""
    found = {ref: await read.load_history(client, ref)}
    for other in cache.sets.keys() - {ref}:
        with suppress(UserError):
            found[other] = await read.load_history(client, other)
    return {other: stored for other, stored in found.items() if stored}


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
    ref, result = addon_set.ref, FleetPlan(notes=_notes(addon_set, cache.matched(addon_set)))
    stored = await _load_histories(client, cache, ref)
    cache.assignments = {other: Assignment(each.history) for other, each in stored.items()}
    with suppress(ApiError):
        namespace = await client.get(NAMESPACES.path(name="kube-system"), metadata=True)
        cache.management_uid = dig(namespace, "metadata", "uid") or ""
    asking: Asking = "now" if refresh else "as-due"
    history, renderer = await _read_sources(addon_set, lookup, stored.get(ref), result.notes, asking)
    result.revision = renderer.revision.id
    stores = {other: each.revisions for other, each in stored.items()}
    # The plan is of each cluster's turn, whenever that comes.
    assignment = Assignment(history.replace(rollout=None))
    run = _Run(addon_set, assignment, renderer, cache, stores, lookup, live_lookup(client), allow_exec)
    clusters = [c for c in cache.clusters.values() if cache.matches(addon_set, c) or cache.entry(c.key, ref)]
    at_once = asyncio.Semaphore(_AT_ONCE)

    async def one(cluster: Cluster) -> Preview | Problem | str:
        async with at_once:
            return await run.cluster(cluster)

    _grouped(dict(enumerate(await asyncio.gather(*map(one, clusters)))), clusters, result)
    return result
