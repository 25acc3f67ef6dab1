"""Runs the controller's own pass with the dry-run writer, and lists what it did."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.api.wording import counted
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sources.redact import Redactor
from reconciler.sync.execute.run import execute, server_warnings, start
from reconciler.sync.execute.steps import run_steps
from reconciler.sync.execute.uninstall import survey, uninstall
from reconciler.sync.fields.masking import shown
from reconciler.sync.ledger.model import HookId, HookState
from reconciler.sync.plan.desired import Desired
from reconciler.sync.plan.plan import Apply, Hooks, Plan, Step, hook_label
from reconciler.sync.preview import advice
from reconciler.sync.preview.advice import Advice
from reconciler.sync.preview.changes import Action, Change, Preview
from reconciler.sync.preview.field_advice import advice_on_fields
from reconciler.sync.preview.writer import DryRunWriter, Write
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import PruneAction

_ACTIONS = {
    PruneAction.DELETE: Action.PRUNE,
    PruneAction.FORGET: Action.RELEASE,
    PruneAction.RELEASE: Action.RELEASE,
    PruneAction.KEEP: Action.KEEP,
    PruneAction.HAND_OVER: Action.KEEP,
    PruneAction.POSTPONE: Action.KEEP,
}


class _Listing:
    """Turns the journal of a dry run into changes, with every secret masked."""

    def __init__(self, ctx: Context, earlier: Redactor, was_secret: Collection[ObjectKey] = ()) -> None:
        self.writer = DryRunWriter(ctx)
        self.changes: list[Change] = []
        self.advice: list[Advice] = []
        self._ctx = ctx
        self._redactor = ctx.redactor.joined(earlier)
        self._was_secret = was_secret
        self._listed: set[ObjectKey | HookId] = set()

    def _refusal(self, key: ObjectKey) -> Change | None:
        if (retry := self._ctx.memory.retries.get(key)) is None:
            return None
        if isinstance(retry.fix, dict):
            self.advice.append(Advice(retry.message, retry.fix))
        return Change(Action.REFUSE, key, note=retry.message.removeprefix(f"{key}: "), reason=retry.reason)

    def _write(self, desired: Desired, write: Write) -> Change | None:
        key = desired.key
        if write.result is None:
            action = Action.CHANGE if write.exists else Action.CREATE
            return Change(action, key, note="not validated, since its CRD comes first")
        live, found, replacement = write.result
        if live is None:
            return Change(Action.CREATE, key, note="it is missing" if write.repair else "")
        fields = shown(found, self._redactor, sensitive=desired.item.sensitive or key in self._was_secret)
        if replacement:
            self.advice += advice.for_recreation(desired, replacement)
            note, (safest, risk) = f"cascade {replacement.cascade}", replacement.safest
            if replacement.expansions:
                note += f", after growing {counted(len(replacement.expansions), 'claim')}"
            if risk and (replacement.cascade == safest or replacement.cascade != "Orphan"):
                note += f"; {risk}"
            return Change(Action.RECREATE, key, note=note, fields=fields)
        note = "adopted" if write.adopted else "it has drifted" if write.repair else ""
        return Change(Action.CHANGE, key, note=note, fields=fields) if found else None

    def _hook(self, hook: HookId) -> Change | None:
        result = self._ctx.ledger.hook_result(hook)
        if result.state == HookState.FAILED:
            return Change(Action.REFUSE, hook.key, note=result.message, reason=Reason.HOOK_FAILED)
        return Change(Action.HOOK, hook.key) if hook in self.writer.hooks else self._refusal(hook.key)

    def _of_step(self, step: Step, waves: bool) -> Iterator[Change]:
        for desired in step.objects:
            subject = HookId(step.phase, desired.key) if isinstance(step, Hooks) else desired.key
            if subject in self._listed:
                continue
            self._listed.add(subject)
            if isinstance(subject, HookId):
                change, label = self._hook(subject), hook_label(subject.phase)
            else:
                write = self.writer.writes.get(subject)
                change = self._write(desired, write) if write else self._refusal(subject)
                label = f"wave {step.wave}" if waves and isinstance(step, Apply) else ""
            if change:
                yield replace(change, step=label)

    def add_steps(self, steps: Sequence[Step], *, waves: bool = False, held: str = "") -> None:
        for change in (change for step in steps for change in self._of_step(step, waves)):
            hold = held and change.action != Action.REFUSE
            self.changes.append(replace(change, action=Action.HOLD, note=held) if hold else change)

    async def add_held_steps(self, *, enforce: bool, waves: bool) -> None:
        """What the pass would go on to do, were it not stopped."""
        journal = self._ctx.journal
        refused = next((change.key for change in self.changes if change.action == Action.REFUSE), None)
        while steps := journal.held:
            journal.held, journal.steps = (), []
            await run_steps(self._ctx, self.writer, steps, enforce=enforce)
            self.add_steps(journal.steps, waves=waves, held=f"not until {refused} is applied")

    async def add_removals(self, setting: Json) -> int:
        """Gives the number of deletions. `setting` is what would keep every object."""
        ctx, deleted = self._ctx, 0
        for key, decision in ctx.journal.removals.items():
            if decision.action == PruneAction.DELETE and key not in ctx.memory.retries:
                deleted += 1
                live = await ctx.access.admin.get(decision.path)
                self.advice += advice.for_deletion(key, live or {"metadata": {}}, setting)
        for key in (*ctx.journal.removals, *(k for k in ctx.memory.retries if k not in ctx.journal.removals)):
            found, retry = ctx.journal.removals.get(key), ctx.memory.retries.get(key)
            if retry and retry.reason == Reason.PRUNE_BLOCKED:
                note = "it" + retry.message.removeprefix(str(key))
                self.changes.append(Change(Action.REFUSE, key, note=note, reason=retry.reason))
            elif found and (found.action == PruneAction.DELETE or found.why):
                self.changes.append(Change(_ACTIONS[found.action], key, note=found.why))
        return deleted

    def result(self, warnings: Sequence[str] = ()) -> Preview:
        # A secret variable may be part of a name or of a list's key, and so of a rule to paste.
        content, scrub = self._ctx.content, self._redactor.scrub
        variables = content.rendering.redactor if content else Redactor()
        return Preview(
            [
                replace(c, key=c.key._replace(name=variables.scrub(c.key.name)), note=scrub(c.note))
                for c in self.changes
            ],
            [Advice(scrub(item.reason), variables.scrub_within(item.spec)) for item in self.advice],
            list(warnings),
        )


def _unapplied_edits(ctx: Context) -> list[str]:
    assert ctx.content
    applied, sources = ctx.ledger.sources, (source.info for source in ctx.content.rendering.revision.sources)
    return [str(s) for s in sources if s.hash and str(s) in applied and applied[str(s)][0] != s.hash]


def _not_pruned(ctx: Context, plan: Plan) -> Iterator[Change]:
    for key in ctx.journal.released:
        yield Change(Action.RELEASE, key, note="it stays on the cluster, and leaves the set")
    for key in plan.dropped:
        if key in ctx.ledger.objects and key not in ctx.journal.removals and key not in ctx.memory.retries:
            note = f"nothing is pruned, because {plan.prune_blocked or 'of the refusals above'}"
            yield Change(Action.KEEP, key, note=note)


async def preview(ctx: Context, earlier: Redactor | None, secret_sources: Collection[str] = ()) -> Preview:
    """What a pass would do.

    `earlier` knows the secrets that the cluster has, which are the old side of a diff, and `secret_sources`
    names the sources that were Secrets then. If `earlier` is None, every old value is masked.
    """
    assert ctx.content
    entries, warnings = ctx.ledger.objects, list(ctx.content.rendering.warnings)
    was_secret = {key for key, entry in entries.items() if earlier is None or entry.source in secret_sources}
    listing, known = _Listing(ctx, earlier or Redactor(), was_secret), len(entries)
    if earlier is None:
        warnings.append("Where the secrets that a cluster got are unknown, all is masked.")
    if ctx.once:
        listing.advice += advice.for_unapplied_edits(_unapplied_edits(ctx))

    plan = start(ctx)
    enforce = not ctx.ledger.is_applied(ctx.ledger.revision, plan.run)
    waves = len({step.wave for step in plan.steps if isinstance(step, Apply)}) > 1
    await execute(ctx, listing.writer, plan)
    listing.add_steps(ctx.journal.steps, waves=waves)
    await listing.add_held_steps(enforce=enforce, waves=waves)

    warnings += [
        ctx.redactor.scrub(warning) for warning in server_warnings(ctx.ledger, listing.writer.writes)
    ]
    listing.changes += _not_pruned(ctx, plan)
    if not ctx.once:
        listing.advice += await advice_on_fields(ctx, listing.writer.writes)
        listing.advice += advice.for_left_behind(ctx.journal.released)
    deleted = await listing.add_removals({"prune": False})
    listing.advice += advice.for_mass_deletion(deleted, known)
    return listing.result(warnings)


async def preview_uninstall(ctx: Context) -> Preview:
    """What uninstalling the set from a cluster that no longer matches would do."""
    listing = _Listing(ctx, Redactor())
    await uninstall(ctx, listing.writer, (await survey(ctx)).handed_over)
    hooks = [step for step in ctx.journal.steps if isinstance(step, Hooks)]
    listing.add_steps([step for step in hooks if step.phase == HookPhase.PRE_DELETE])
    await listing.add_removals({"onUnmatch": "Orphan"})
    listing.add_steps(hooks)
    return listing.result()


def preview_orphaning(keys: Sequence[ObjectKey], redactor: Redactor) -> Preview:
    note = "the cluster no longer matches; it stays there"
    return Preview(
        [Change(Action.RELEASE, key._replace(name=redactor.scrub(key.name)), note=note) for key in keys]
    )
