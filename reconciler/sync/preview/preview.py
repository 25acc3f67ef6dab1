"""What a pass would do to one cluster. It follows the controller's own plan, and writes nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.api.wording import counted
from reconciler.kube.discovery import Api
from reconciler.kube.errors import ApiError
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.manifests.paths import PathError
from reconciler.sources.redact import Redactor
from reconciler.sources.render import Rendering
from reconciler.sync import kinds
from reconciler.sync.apply.batch import as_setback
from reconciler.sync.apply.object_client import ObjectClient
from reconciler.sync.execute import hooks, prune
from reconciler.sync.execute.run import begin, is_pruned, prepare
from reconciler.sync.fields.masking import shown
from reconciler.sync.plan.desired import Desired, declared_kinds
from reconciler.sync.plan.plan import Apply, Hooks, Plan, hooks_of, needs_write
from reconciler.sync.preview import advice
from reconciler.sync.preview.advice import Advice
from reconciler.sync.preview.changes import Change, Preview
from reconciler.sync.preview.dry_run import DryRunResult, differences_from_manifest, rehearse
from reconciler.sync.state.between_passes import Seen
from reconciler.sync.state.context import Context, each
from reconciler.sync.state.errors import ObjectError, denied_by_policy

_AUTOSCALERS = Api("autoscaling/v2", "horizontalpodautoscalers", True)


class _Previewer:
    def __init__(self, ctx: Context, earlier: Redactor | None) -> None:
        self.ctx = ctx
        self.result = Preview()
        self.redactor = ctx.redactor.joined(earlier or Redactor())
        self.was_secret = {
            key
            for key, entry in ctx.ledger.objects.items()
            if earlier is None or entry.source.startswith("Secret ")
        }
        self._autoscalers: dict[str, list[Json]] = {}

    def add(self, change: Change) -> None:
        rendering, key = self.ctx.rendering, change.key
        key = key._replace(name=rendering.redactor.scrub(key.name)) if rendering else key
        self.result.changes.append(replace(change, key=key, note=self.redactor.scrub(change.note)))

    async def _autoscaled(self, want: Desired, live: Json | None) -> bool:
        ctx, namespace = self.ctx, want.key.namespace
        if not namespace or not (want.key.group_kind in kinds.WORKLOADS or kinds.is_custom(want.key)):
            return False
        if namespace not in self._autoscalers:
            own = [
                w.body()
                for k, w in ctx.wanted.items()
                if (k.kind, k.namespace) == ("HorizontalPodAutoscaler", namespace)
            ]
            with suppress(ApiError):
                own += await ctx.connection.client.list(_AUTOSCALERS.path(namespace))
            self._autoscalers[namespace] = own
        found = [] if ctx.once else list(advice.for_autoscaler(want, live, self._autoscalers[namespace]))
        self.result.advice += found
        return bool(found)

    def _waits_for_plan(self, handle: ObjectClient, error: ApiError) -> bool:
        """Whether the dry run may have failed only for want of something that this plan does first."""
        changes, crd = self.result.changes, f"{handle.api.plural}.{handle.want.key.group}"
        if error.code in (403, 404):
            return any(c.action == "create" and f'"{c.key.name}" not found' in error.message for c in changes)
        by_schema = "typed patch object" in error.message or (
            error.code == 422 and not denied_by_policy(error)
        )
        return by_schema and any(
            (c.action, c.key.group_kind, c.key.name) == ("change", kinds.CRD, crd) for c in changes
        )

    def _left_alone(self, want: Desired, live: Json | None, changed: bool) -> bool:
        """Whether the controller would not even compare it."""
        entry = self.ctx.ledger.objects.get(want.key)
        if self.ctx.once:
            return bool(live) or not changed
        if changed or not entry:
            return False
        if live is None:
            return entry.expires
        return Seen.of(live["metadata"], want.manager)[:2] == (entry.uid, entry.fields)

    async def _rehearse(self, handle: ObjectClient, live: Json | None) -> DryRunResult:
        try:
            return await rehearse(self.ctx, handle)
        except ApiError as error:
            if not self._waits_for_plan(handle, error):
                raise
        return DryRunResult(live, differences_from_manifest(self.ctx, handle, live) if live else [])

    def _refusal(self, want: Desired, error: ObjectError | ApiError | PathError) -> Change:
        setback = as_setback(self.ctx, want, error)
        if isinstance(setback.fix, dict):
            self.result.advice.append(Advice(setback.message, setback.fix))
        note = setback.message.removeprefix(f"{want.key}: ")
        return Change("refuse", want.key, note=note, reason=setback.reason)

    def _write(self, want: Desired, rehearsal: DryRunResult, changed: bool) -> Change | None:
        key, (live, found, replacement) = want.key, rehearsal
        if live is None:
            return Change("create", key, note="" if changed else "it is missing")
        fields = shown(found, self.redactor, sensitive=want.item.sensitive or key in self.was_secret)
        if replacement:
            self.result.advice += advice.for_recreation(want, replacement)
            note, (safest, risk) = f"cascade {replacement.cascade}", replacement.safest
            if replacement.expansions:
                note += f", after growing {counted(len(replacement.expansions), 'claim')}"
            if risk and (replacement.cascade == safest or replacement.cascade != "Orphan"):
                note += f"; {risk}"
            return Change("recreate", key, note=note, fields=fields)
        entry = self.ctx.ledger.objects.get(key)
        adopted = not entry or entry.uid != live["metadata"]["uid"]
        note = "adopted" if adopted else "" if changed else "it has drifted"
        return Change("change", key, note=note, fields=fields) if found else None

    async def look(self, want: Desired, enforce: bool) -> Change | None:
        ctx, key = self.ctx, want.key
        entry = ctx.ledger.objects.get(key)
        changed = needs_write(want, entry, ctx.once)
        try:
            assert ctx.rendering
            declared = key.group_kind in declared_kinds(ctx.rendering)
            if declared and not await ctx.connection.discovery.find(want.api_version, key.kind):
                new_version = entry and entry.uid and entry.api_version != want.api_version
                note = "not validated, since its CRD comes first"
                return Change("change" if new_version else "create", key, note=note)
            handle = ObjectClient(ctx.client, await ctx.api_of(want), want)
            live = await handle.get()
            scaled = await self._autoscaled(want, live)
            if self._left_alone(want, live, changed):
                return None
            rehearsal = await self._rehearse(handle, live)
        except (ObjectError, ApiError, PathError) as error:
            refusal = self._refusal(want, error)
            return refusal if changed or enforce else None
        if rehearsal.live:
            self.result.advice += advice.for_other_writers(
                want, rehearsal.live, rehearsal.differences, scaled
            )
        return self._write(want, rehearsal, changed) if changed or enforce else None

    async def _objects(self, step: Apply, label: str, enforce: bool) -> set[str]:
        """Gives the sources of those that are refused."""
        refused = set()
        for tier in sorted({kinds.tier(want.key) for want in step.objects}):
            members = [want for want in step.objects if kinds.tier(want.key) == tier]
            changes = await each(members, partial(self.look, enforce=enforce))
            for want, change in zip(members, changes, strict=True):
                if change:
                    self.add(replace(change, step=label))
                    refused |= {want.source} if change.action == "refuse" else set()
        return refused

    def _hook(self, phase: HookPhase, want: Desired) -> None:
        result = hooks.result_of(self.ctx, phase, want)
        label = hooks.title(phase, want).rpartition(" hook ")[0] + " hook"
        if result.state == "Failed":
            self.add(Change("refuse", want.key, label, result.message, reason=Reason.HOOK_FAILED))
        elif result.state == "Pending":
            self.add(Change("hook", want.key, label))

    def _hold(self, since: int, why: str) -> None:
        changes = self.result.changes
        changes[since:] = [
            c if c.action == "refuse" else replace(c, action="hold", note=why) for c in changes[since:]
        ]

    async def steps(self, todo: Plan, enforce: bool) -> bool:
        """Whether the plan gets to its end."""
        changes, stopped = self.result.changes, ""
        waves = len({step.wave for step in todo.steps if isinstance(step, Apply)}) > 1
        # Helm's post hooks, straight after the wave that stops, wait only for their own source.
        stuck: set[str] = set()
        for step in (*todo.steps, *todo.when_healthy):
            before = len(changes)
            if not (isinstance(step, Hooks) and step.phase == HookPhase.POST_APPLY):
                stuck = set()
            if isinstance(step, Apply):
                sources = await self._objects(step, f"wave {step.wave}" if waves else "", enforce)
                if stopped:
                    self._hold(before, stopped)
                else:
                    stuck = sources
            elif isinstance(step, Hooks):
                for want in step.objects:
                    since = len(changes)
                    self._hook(step.phase, want)
                    if stopped and (not stuck or want.source in stuck):
                        self._hold(since, stopped)
            if not stopped and (refused := next((c for c in changes[before:] if c.action == "refuse"), None)):
                stopped = f"not until {refused.key} is applied"
        return not stopped

    async def removals(self, keys: Sequence[ObjectKey], staying: Sequence[ObjectKey], setting: Json) -> int:
        deleted = 0
        for key in keys:
            try:
                fate = await prune.fate_of(self.ctx, key, staying)
                if fate.action == "delete":
                    await self.ctx.client.request("DELETE", fate.path, params={"dryRun": "All"})
                    self.result.advice += advice.for_deletion(
                        key, await self.ctx.connection.client.get(fate.path) or {"metadata": {}}, setting
                    )
            except ApiError as error:
                self.add(
                    Change(
                        "refuse",
                        key,
                        note=f"it cannot be deleted: {error.message}",
                        reason=Reason.PRUNE_BLOCKED,
                    )
                )
                continue
            deleted += fate.action == "delete"
            if fate.action == "delete" or fate.why:
                self.add(Change("prune" if fate.action == "delete" else fate.action, key, note=fate.why))
        return deleted


def _scrubbed(previewer: _Previewer) -> Preview:
    result = previewer.result
    # A secret variable may be part of a name or of a list's key, and so of a rule to paste.
    variables = previewer.ctx.rendering.redactor if previewer.ctx.rendering else Redactor()
    result.advice = [
        Advice(previewer.redactor.scrub(item.reason), variables.scrub_within(item.spec))
        for item in result.advice
    ]
    return result


async def preview(ctx: Context, rendering: Rendering, earlier: Redactor | None) -> Preview:
    """`earlier` knows the secrets that the cluster has, the old side of a diff. If None, all is masked."""
    todo = await prepare(ctx, rendering)
    previewer, known = _Previewer(ctx, earlier), len(ctx.ledger.objects)
    previewer.result.warnings = list(rendering.warnings)
    if earlier is None:
        previewer.result.warnings.append("Where the secrets that a cluster got are unknown, all is masked.")
    repairs = ctx.policy.spec.drift.policy == "Repair"
    enforce = not ctx.once and (repairs or ctx.ledger.applied != f"{rendering.revision.id} {todo.run}")
    entries = ctx.ledger.objects
    released = [
        key for key in todo.dropped if not is_pruned(ctx, key) and entries[key].uid and not entries[key].hook
    ]
    if ctx.once:
        applied, sources = ctx.ledger.sources, (source.info for source in rendering.revision.sources)
        edited = [str(s) for s in sources if s.hash and str(s) in applied and applied[str(s)][0] != s.hash]
        previewer.result.advice += advice.for_unapplied_edits(edited)
    begin(ctx, rendering, todo)
    complete = await previewer.steps(todo, enforce)
    for key in released:
        previewer.add(Change("release", key, note="it stays on the cluster, and leaves the set"))
    previewer.result.advice += advice.for_left_behind([] if ctx.once else released)
    pruned = [key for key in todo.dropped if key in entries]
    if todo.prune_blocked or not complete:
        for key in pruned:
            previewer.add(
                Change(
                    "keep",
                    key,
                    note=f"nothing is pruned, because {todo.prune_blocked or 'of the refusals above'}",
                )
            )
    else:
        deleted = await previewer.removals(pruned, list(ctx.wanted), {"prune": False})
        previewer.result.advice += advice.for_mass_deletion(deleted, known)
    return _scrubbed(previewer)


async def preview_leaving(ctx: Context) -> Preview:
    """What becomes of the set's objects on a cluster that no longer matches."""
    previewer, keys = _Previewer(ctx, Redactor()), list(reversed(ctx.ledger.objects))
    if ctx.ledger.cluster != ctx.connection.ledgers.cluster:
        return previewer.result  # The set came here under another name of this cluster.
    if ctx.policy.spec.on_unmatch == "Orphan":
        for key in keys:
            previewer.add(Change("release", key, note="the cluster no longer matches; it stays there"))
        return previewer.result
    for want in hooks_of(HookPhase.PRE_DELETE, ctx.wanted.values(), ctx.ledger):
        previewer.add(Change("hook", want.key, "PreDelete hook"))
    await previewer.removals(keys, (), {"onUnmatch": "Orphan"})
    return _scrubbed(previewer)
