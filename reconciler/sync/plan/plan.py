"""Decides what one cluster needs. It sends nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey
from reconciler.sources.render import Rendering
from reconciler.sync import kinds
from reconciler.sync.ledger.model import Ledger, LedgerEntry
from reconciler.sync.plan.desired import Desired, DesiredSet


class Apply(NamedTuple):
    wave: int
    objects: Sequence[Desired]


class Await(NamedTuple):
    """Nothing later starts until these are healthy."""

    wave: int
    objects: Sequence[Desired]


class Hooks(NamedTuple):
    """These start together, and nothing later starts until they have succeeded."""

    phase: HookPhase
    objects: Sequence[Desired]


class CleanUp(NamedTuple):
    """A phase is over, so its hooks can go: until now a later hook may have needed an earlier one."""

    phase: HookPhase
    objects: Sequence[Desired]


Step = Apply | Await | Hooks | CleanUp


@dataclass(frozen=True, slots=True)
class Plan:
    run: str
    steps: Sequence[Step]
    when_healthy: Sequence[Step]
    when_failed: Sequence[Step]
    dropped: Sequence[ObjectKey]
    """What the ledger lists and the manifests no longer do, in the order of deletion."""
    prune_blocked: str
    """Why nothing may be pruned, if that is so."""
    rollback: bool = False
    """All objects go first, in one step, and nothing waits for the hooks that follow."""
    after_rollback: Sequence[Step] = ()


def next_run(ledger: Ledger, digest: str) -> str:
    """Counted, so that going back to earlier content runs the hooks again."""
    current, _, count = ledger.run.partition(".")
    return ledger.run if current == digest else f"{digest}.{int(count or 0) + 1}"


def run_of(rendering: Rendering, ledger: Ledger) -> str:
    """Under ApplyOnce an edit in the middle of the one install must not start its hooks over."""
    return (ledger.run or "once.1") if rendering.revision.shape.once else next_run(ledger, rendering.digest)


def needs_write(desired: Desired, entry: LedgerEntry | None, once: bool) -> bool:
    if entry is None or entry.dropped:
        return True
    return not (entry.uid or entry.foreign) if once else entry.hash != desired.hash


def runs_to_completion(desired: Desired) -> bool:
    """Such a hook is made anew for each run. Any other, a ServiceAccount say, is applied in place."""
    return desired.key.group_kind in (kinds.JOB, kinds.POD) or kinds.is_custom(desired.key)


def hook_label(phase: HookPhase) -> str:
    """The kind of hook, as its author would name it."""
    return "Helm post hook" if phase == HookPhase.POST_APPLY else f"{phase} hook"


def hooks_of(phase: HookPhase, objects: Iterable[Desired], ledger: Ledger) -> list[Desired]:
    def triggered(desired: Desired) -> bool:
        event = "upgrade" if desired.source in ledger.installed else "install"
        return any(t.phase == phase and t.only in (None, event) for t in desired.directives.triggers)

    return [desired for desired in objects if triggered(desired)]


def _hook_order(desired: Desired) -> tuple[int, int, int, str]:
    alone = desired.directives.helm and runs_to_completion(desired)  # Helm runs them one at a time, by name.
    return (
        desired.directives.wave,
        desired.directives.weight,
        desired.tier,
        desired.key.name if alone else "",
    )


def hook_steps(phase: HookPhase, hooks: Sequence[Desired], *, clean_up: bool = True) -> list[Step]:
    groups = groupby(sorted(hooks, key=_hook_order), key=_hook_order)
    steps: list[Step] = [Hooks(phase, list(group)) for _, group in groups]
    return [*steps, CleanUp(phase, hooks)] if hooks and clean_up else steps


def _groundwork(objects: Sequence[Desired], early: Sequence[Desired]) -> list[Desired]:
    """The Namespaces that early hooks live in, and the CRDs that they or a chart's hooks may use."""
    namespaces, groups = {hook.key.namespace for hook in early}, {hook.key.group for hook in early}

    def needed(desired: Desired) -> bool:
        if desired.key.group_kind == kinds.CRD:
            return desired.key.name.partition(".")[2] in groups or "crds/" in desired.item.manifest.origin.key
        return desired.key.group_kind == kinds.NAMESPACE and desired.key.name in namespaces

    return [desired for desired in objects if early and needed(desired)]


def _steps(
    objects: Sequence[Desired], hooks: Sequence[Desired], ledger: Ledger, settled: Sequence[Desired]
) -> Iterator[Step]:
    """`settled` is what ApplyOnce has behind it: never written again, but later waves still wait for it."""
    early, during, after = (
        hooks_of(phase, hooks, ledger) for phase in (HookPhase.PRE_SYNC, HookPhase.SYNC, HookPhase.POST_APPLY)
    )
    if groundwork := _groundwork(objects, early):
        yield Apply(0, groundwork)
        objects = [desired for desired in objects if desired not in groundwork]
    yield from hook_steps(HookPhase.PRE_SYNC, early)

    # Helm's post hooks follow the last wave of their own source, before anything waits for its health.
    last_wave: dict[str, int] = {}
    for desired in (*objects, *settled, *after):
        last_wave[desired.source] = max(
            desired.directives.wave, last_wave.get(desired.source, desired.directives.wave)
        )
    busy = {desired.directives.wave for desired in (*objects, *during)} | {last_wave[h.source] for h in after}
    waves = sorted(busy | {w.directives.wave for w in settled if busy and w.directives.wave < max(busy)})
    for wave in waves:
        members = [desired for desired in objects if desired.directives.wave == wave]
        yield Apply(wave, members)
        yield from hook_steps(
            HookPhase.SYNC, [h for h in during if h.directives.wave == wave], clean_up=False
        )
        yield from hook_steps(HookPhase.POST_APPLY, [h for h in after if last_wave[h.source] == wave])
        if wave != waves[-1]:
            yield Await(
                wave, [*members, *(desired for desired in settled if desired.directives.wave == wave)]
            )
    if during:
        yield CleanUp(HookPhase.SYNC, during)


def _pruning_order(ledger: Ledger) -> list[ObjectKey]:
    """By waves, newest first; but what needs pods, such as a custom resource, goes before any operator."""

    def place(key: ObjectKey) -> tuple[int, int]:
        return ledger.objects[key].wave, max(kinds.tier(key), kinds.WORKLOAD_TIER)

    return sorted(ledger.objects, key=place)[::-1]


def deletion_order(ledger: Ledger) -> list[ObjectKey]:
    """For an uninstall: the reverse of waves and kinds, so that a finalizer still finds its operator."""
    return sorted(ledger.objects, key=lambda key: (ledger.objects[key].wave, kinds.tier(key)))[::-1]


def _rollback_hooks(hooks: Sequence[Desired], ledger: Ledger) -> Iterator[Step]:
    """Helm's rollback hooks take the place of its upgrade hooks. All others run as for any change."""
    others = [hook for hook in hooks if not hook.directives.helm]
    for phase in (HookPhase.PRE_SYNC, HookPhase.SYNC, HookPhase.POST_APPLY):
        helm = [hook for hook in hooks if phase in hook.directives.on_rollback]
        yield from hook_steps(phase, [*helm, *hooks_of(phase, others, ledger)])


def _dropped(rendering: Rendering, desired_set: DesiredSet, ledger: Ledger) -> list[ObjectKey]:
    revision = rendering.revision
    listed = {str(source.info) for source in revision.sources}
    held = listed if revision.shape.once else set(revision.missing)
    # Without its kind being served, an object's namespace is a guess, which must not cost it its life.
    guessed = {
        (key.group, key.kind, key.name)
        for key in desired_set.objects
        if key.group_kind in desired_set.unserved
    }
    return [
        key
        for key in _pruning_order(ledger)
        if key not in desired_set.objects
        and ledger.objects[key].source not in held
        and (key.group, key.kind, key.name) not in guessed
    ]


def _prune_blocked(rendering: Rendering, ledger: Ledger, dropped: Sequence[ObjectKey]) -> str:
    if rendering.revision.missing:
        return f"{rendering.revision.missing[0]} is missing"
    empty = {str(source.info) for source in rendering.revision.sources}
    empty -= {item.manifest.origin.source for item in rendering.items}
    losers = {ledger.objects[key].source for key in dropped}
    # An object that was found again after the loss of its ledger may have come from any source.
    emptied = min(empty if "" in losers else empty & losers, default=None)
    return f"{emptied} yields no objects; if that is meant, take it out of spec.resources" if emptied else ""


def plan(rendering: Rendering, desired_set: DesiredSet, ledger: Ledger, *, going_back: bool = False) -> Plan:
    once = rendering.revision.shape.once
    run = run_of(rendering, ledger)
    wanted = desired_set.objects.values()
    objects = [
        desired
        for desired in wanted
        if not (desired.directives.hook or (once and desired.source in ledger.sources))
    ]
    hooks = [
        desired
        for desired in wanted
        if desired.directives.hook and not (once and desired.source in ledger.installed)
    ]
    dropped = _dropped(rendering, desired_set, ledger)
    blocked = _prune_blocked(rendering, ledger, dropped) if dropped else ""
    rollback = not once and (going_back or ledger.rollback == run)
    if ledger.finished == run and not once:
        return Plan(run, [Apply(0, objects)], (), (), dropped, blocked, rollback)
    healthy, failed = (
        hook_steps(p, hooks_of(p, hooks, ledger)) for p in (HookPhase.POST_SYNC, HookPhase.SYNC_FAIL)
    )
    if rollback:
        after = list(_rollback_hooks(hooks, ledger))
        return Plan(run, [Apply(0, objects)], healthy, (), dropped, blocked, rollback, after)
    settled = [
        desired
        for desired in wanted
        if once
        and not desired.directives.hook
        and desired.source in ledger.sources
        and desired.key in ledger.objects
    ]
    return Plan(run, list(_steps(objects, hooks, ledger, settled)), healthy, failed, dropped, blocked)
