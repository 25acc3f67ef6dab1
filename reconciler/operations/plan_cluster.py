"""`addonset plan` for one cluster: the controller's pass as a dry run, and what the gate says to it."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.sets import AddonSet
from reconciler.fleet.clusters.model import Cluster, credentials_in
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.rollout.choice import cause_of_leaving, options_for, refresh_for, revision_for
from reconciler.fleet.rollout.gate import HardRefresh, Standing, Timing, Upgrade, Wait, decide
from reconciler.fleet.rollout.identity import Claim, claim_on
from reconciler.fleet.rollout.removals import Cause
from reconciler.fleet.runtime.handover import Sets
from reconciler.fleet.runtime.setup import Inputs, set_up_pass
from reconciler.kube.client import Client
from reconciler.kube.discovery import Discovery
from reconciler.kube.errors import Unreachable
from reconciler.sources.local import Lookup
from reconciler.sources.redact import Redactor
from reconciler.sources.render import Renderer
from reconciler.sync.ledger.store import DryRunLedgerStore, LedgerHandle
from reconciler.sync.plan.options import Hold, Shrink
from reconciler.sync.preview.changes import Action, Change, Preview
from reconciler.sync.preview.preview import preview, preview_orphaning, preview_uninstall
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.connection import Connection
from reconciler.sync.state.context import Context

_PROBE_DEADLINE = 10


class ClusterPlan(NamedTuple):
    preview: Preview
    shrink: Shrink | None = None
    hold: Hold | None = None
    own_values: bool = False
    """The cluster's own values change."""
    leaving: Cause | None = None
    """Set for an uninstall, whose timing depends on the whole fleet."""


def timed(changes: Sequence[Change], timing: Timing, *, prunes_held: bool = False) -> list[Change]:
    return [
        change
        if change.action == Action.KEEP
        else replace(change, timing=Timing.HELD if prunes_held and change.action == Action.PRUNE else timing)
        for change in changes
    ]


@dataclass(frozen=True, slots=True)
class ClusterPlanner:
    addon_set: AddonSet
    assignment: Assignment
    """The history as it will be once the controller has read these sources."""
    at_its_turn: Assignment
    """The same, with every cluster admitted."""
    renderer: Renderer
    sets: Sets
    lookup: Lookup
    """With the files that stand in for live objects."""
    allow_exec: Collection[str]

    async def _earlier(self, cluster: Cluster, revision: str) -> Inputs | None:
        """What the cluster has now."""
        with suppress(Problem):
            if revision:
                renderer = await self.sets.store(self.addon_set.ref).open(revision)
                return Inputs(renderer, await renderer.values_for(cluster, self.sets.lookup))
        return None

    async def _context(
        self, connection: Connection, cluster: Cluster, handle: LedgerHandle, inputs: Inputs | None
    ) -> Context:
        addon_set, rollout, ledger = self.addon_set, self.at_its_turn, handle.ledger
        standing, uid = Standing(cluster.id, ledger.revision), self.sets.cache.management_uid
        refresh, _ = refresh_for(rollout, standing, ledger, hard_charts=addon_set.spec.has_hard_charts)
        options = replace(
            options_for(addon_set, rollout, standing, rollout.history.target, refresh, uid), look_ahead=True
        )
        return await set_up_pass(
            self.sets, cluster, connection, handle, options, Memory(), inputs, save=False
        )

    def _timing(self, standing: Standing, changes: Sequence[Change], *, refreshing: bool) -> Timing:
        choice = revision_for(self.assignment, standing)
        adopts = choice.create_only and any(
            change.action not in (Action.CREATE, Action.HOOK) for change in changes
        )
        if choice.revision == self.assignment.history.target and not (adopts or refreshing):
            return Timing.IMMEDIATE
        verdict = decide(HardRefresh() if refreshing else Upgrade(), self.assignment, standing)
        return verdict.timing if isinstance(verdict, Wait) else Timing.IMMEDIATE

    async def _serve(self, connection: Connection, cluster: Cluster, handle: LedgerHandle) -> ClusterPlan:
        ledger, said = handle.ledger, self.sets.cache.entry(cluster.key, self.addon_set.ref) or {}
        standing, earlier = (
            Standing(cluster.id, ledger.revision, ledger.epoch),
            await self._earlier(cluster, ledger.revision),
        )
        secrets, secret_sources, own_values = None if ledger.revision else Redactor(), set(), False
        if earlier:
            renderer, values = earlier
            secrets = renderer.redactor(values)
            if secrets and said.get("inputs") != values.hash:
                secrets = None  # It still has values that the management cluster no longer holds.
            secret_sources = {str(s.info) for s in renderer.revision.sources if s.info.kind == "Secret"}
            with suppress(Problem):
                own_values = (await renderer.values_for(cluster, self.lookup)).hash != said.get("inputs")
        _, refreshing = refresh_for(
            self.assignment, standing, ledger, hard_charts=self.addon_set.spec.has_hard_charts
        )
        ctx = await self._context(
            connection,
            cluster,
            handle,
            Inputs(self.renderer, await self.renderer.values_for(cluster, self.lookup)),
        )
        found = await preview(ctx, secrets, secret_sources)
        timing, hold = self._timing(standing, found.changes, refreshing=refreshing), ctx.journal.hold
        found.changes = timed(found.changes, timing, prunes_held=hold is not None)
        hold = hold and hold._replace(message=ctx.redactor.scrub(hold.message))
        return ClusterPlan(found, ctx.journal.shrink, hold, own_values and bool(found.changes))

    async def _leave(self, connection: Connection, cluster: Cluster, handle: LedgerHandle) -> ClusterPlan:
        ledger, earlier = handle.ledger, await self._earlier(cluster, handle.ledger.revision)
        if self.addon_set.spec.on_unmatch == "Orphan":
            found = preview_orphaning(
                list(reversed(ledger.objects)), earlier[0].redactor(earlier[1]) if earlier else Redactor()
            )
            return ClusterPlan(replace(found, changes=timed(found.changes, Timing.IMMEDIATE)))
        try:
            ctx = await self._context(connection, cluster, handle, earlier)
        except Problem:
            ctx = await self._context(connection, cluster, handle, None)
        return ClusterPlan(await preview_uninstall(ctx), leaving=cause_of_leaving(self.addon_set, ledger))

    async def _plan(self, client: Client, cluster: Cluster) -> ClusterPlan | str:
        cache, addon_set = self.sets.cache, self.addon_set
        ledgers = DryRunLedgerStore(client, cluster.id, cache.management_uid)
        try:
            async with asyncio.timeout(_PROBE_DEADLINE):
                await ledgers.refresh()
        except TimeoutError:
            raise Unreachable(f"cannot reach {client.credentials.server}: no answer in time") from None
        connection, handle = Connection(client, Discovery(client), ledgers), ledgers.open(addon_set.ref)
        said = cache.entry(cluster.key, addon_set.ref) or {}
        claim = claim_on(
            handle.ledger,
            addon_set.uid,
            self.assignment.history,
            said.get("displaced"),
            asked="takingBack" in said,
        )
        if claim == Claim.DISPLACED or "duplicateOf" in said:
            return (
                f"the same cluster as {said['duplicateOf']}" if "duplicateOf" in said else "managed elsewhere"
            )
        if cache.matches(addon_set, cluster):
            if claim == Claim.OTHER_LINE:
                handle.start_over()
            return await self._serve(connection, cluster, handle)
        ours = claim == Claim.OURS and handle.ledger.cluster == cluster.id
        ours = ours and not cache.wanted_under_another_name(addon_set, cluster)
        return await self._leave(connection, cluster, handle) if ours else ClusterPlan(Preview())

    async def plan(self, cluster: Cluster) -> ClusterPlan | Problem | str:
        """A text says why the cluster is skipped."""
        secret = (
            None if cluster.skipped else await self.lookup("Secret", cluster.namespace, cluster.secret_name)
        )
        if secret is None:
            return "paused" if cluster.paused else "no kubeconfig yet"
        try:
            async with Client(credentials_in(secret, self.allow_exec)) as client:
                return await self._plan(client, cluster)
        except Problem as problem:
            unusable = problem.reason == Reason.INVALID_KUBECONFIG
            return (
                Problem(problem.reason, f"Its kubeconfig cannot be used: {problem}.") if unusable else problem
            )
        except UserError as error:
            return Problem(
                Reason.UNREACHABLE if isinstance(error, Unreachable) else Reason.APPLY_FAILED, str(error)
            )
