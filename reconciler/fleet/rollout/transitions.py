"""How a set's history moves on: with new sources, with people's requests, and with what clusters report."""

import math
from collections.abc import Collection, Sequence

from reconciler.api import names
from reconciler.api.base import timestamp
from reconciler.api.encoding import digest
from reconciler.api.errors import Reason, UserError
from reconciler.api.sets import AddonSet
from reconciler.api.spec import GlobalSetSpec, Rollout
from reconciler.fleet.rollout.history import (
    History,
    Progress,
    RevisionOutcome,
    RevisionRecord,
    RolloutState,
    StoredProblem,
    generation_of,
)
from reconciler.fleet.rollout.stages import ClusterState, Decision, Inputs, State, all_healthy, decide
from reconciler.sources.snapshot import Snapshot

KEPT_REVISIONS = 10

_PASSED_ON = (names.RESTORE, names.TAKE_OVER)
_ONE_OFF = (
    names.REFRESH,
    names.HARD_REFRESH,
    names.ROLLOUT_RESUME,
    names.ROLLOUT_UNDO,
    names.REMOVAL_APPROVE,
    *_PASSED_ON,
)
_ALL_AT_ONCE = Rollout(max_failures="100%")


def fresh_history(addon_set: AddonSet) -> History:
    """Requests that a new set comes with were meant for another history."""
    handled = {key: value for key, value in addon_set.annotations.items() if key in _ONE_OFF}
    return History(line=addon_set.uid, handled=handled)


def is_paused(addon_set: AddonSet) -> bool:
    return addon_set.annotations.get(names.ROLLOUT_PAUSE, "false").lower() != "false"


def policy_of(addon_set: AddonSet, history: History) -> Rollout | None:
    """Without a rollout block a pause still holds clusters back, and a halt is still remembered."""
    stopped = history.rollout is not None and history.rollout.state in (
        RolloutState.HALTED,
        RolloutState.ROLLED_BACK,
    )
    return addon_set.spec.rollout or (_ALL_AT_ONCE if is_paused(addon_set) or stopped else None)


def selector_digest(addon_set: AddonSet) -> str:
    spec = addon_set.spec
    selectors = [
        spec.cluster_selector,
        *([spec.namespace_selector] if isinstance(spec, GlobalSetSpec) else []),
    ]
    return digest(*(selector.model_dump_json(exclude_defaults=True) for selector in selectors))[:8]


def _marked(history: History, revision: str, outcome: RevisionOutcome) -> History:
    revisions = [
        k.model_copy(update={"outcome": outcome}) if k.id == revision else k for k in history.revisions
    ]
    return history.replace(revisions=revisions)


def _started_over(history: History, addon_set: AddonSet) -> History:
    """Send the target through the stages again, with new approvals. A rollout that has stopped stays so."""
    history = history.replace(epoch=history.epoch + 1, restarts=history.restarts + 1)
    before, progress = history.rollout, Progress(revision=history.target)
    rejected = before and before.state == RolloutState.ROLLED_BACK
    if rejected or not history.target or policy_of(addon_set, history) is None:
        return history
    if before and before.state == RolloutState.HALTED:  # Only those that have failed go on.
        progress = before.replace(passed=[], approved=[], admitted=before.failed)
    approval = addon_set.annotations.get(names.ROLLOUT_APPROVE, "")
    return history.replace(rollout=progress, void_approval=approval, selector=selector_digest(addon_set))


def stage_adoptions(history: History, addon_set: AddonSet, clusters: Sequence[ClusterState]) -> History:
    """A wider selector brings clusters that no stage has vouched for, and that may run the addon already."""
    complete = history.rollout and history.rollout.state == RolloutState.COMPLETE
    widened = complete and history.selector not in ("", selector_digest(addon_set))
    if widened and any(cluster.adopting for cluster in clusters):
        return _started_over(history, addon_set)
    return history if history.selector else history.replace(selector=selector_digest(addon_set))


def catch_up(history: History, addon_set: AddonSet, newest_epoch: int) -> History:
    """A cluster that is ahead shows that this history came from a backup, and no longer proves anything."""
    if newest_epoch <= history.epoch:
        return history
    history = _started_over(history.replace(epoch=newest_epoch), addon_set)
    return history.replace(
        restored=history.epoch, rollout=history.rollout and history.rollout.replace(admitted=[])
    )


def _with_refreshes(history: History, addon_set: AddonSet) -> History:
    asked = {k: v for k, v in addon_set.annotations.items() if k in (names.REFRESH, names.HARD_REFRESH)}
    new = {key for key, value in asked.items() if history.handled.get(key) != value}
    if names.HARD_REFRESH in new or (new and addon_set.spec.has_hard_charts):
        history = _started_over(history, addon_set)
        history = history.replace(refreshed=history.epoch)
    return history.replace(handled=history.handled | asked)


def record_revision(
    history: History, addon_set: AddonSet, snapshot: Snapshot, failing: Collection[str] = ()
) -> History:
    """`addon_set` is the set as it was when the snapshot was taken, and `failing` names clusters."""
    pins = {key: (pin.version, pin.digest) for key, pin in snapshot.pins.items()}
    history = _with_refreshes(history, addon_set).replace(
        generation=generation_of(addon_set),
        problem=snapshot.problem
        and StoredProblem(reason=snapshot.problem.reason, message=snapshot.problem.message),
        # A set that cannot be read for a while must not forget what its tags resolved to.
        pins=pins if snapshot.renderer else history.pins | pins,
    )
    if snapshot.renderer is None or (revision := snapshot.renderer.revision.id) == history.latest:
        return history
    kept = RevisionRecord(
        id=revision,
        number=max((k.number for k in history.revisions), default=0) + 1,
        time=timestamp(),
        resources=snapshot.resources,
        outcome=RevisionOutcome.GOOD if revision == history.good else RevisionOutcome.NONE,
        once=addon_set.spec.once,
    )
    revisions = [*(k for k in history.revisions if k.id != revision), kept]
    # An edit while a rollback is under way must not cut that short.
    undone = [k.id for k in revisions[:-1] if k.id in history.undone]
    return history.aimed_at(revision).replace(
        revisions=revisions,
        latest=revision,
        undone=undone,
        rollout=None,
        excused=sorted(failing),
        reverted=revision == history.good,
        selector=selector_digest(addon_set),
    )


def find_revision(history: History, wanted: str) -> RevisionRecord:
    """A kept revision by its number or the start of its name; `previous` is the one to undo to."""
    if wanted in ("", "previous"):
        current = history.kept(history.target)
        earlier = [k for k in history.revisions if current and k.number < current.number]
        found = [k for k in earlier if k.outcome == RevisionOutcome.GOOD][-1:] or [
            k for k in earlier if not k.outcome
        ][-1:]
        if not found:
            raise UserError("There is no earlier revision to go back to.")
        return found[0]
    found = [k for k in history.revisions if str(k.number) == wanted]
    found = found or [k for k in history.revisions if len(wanted) >= 4 and k.id.startswith(wanted)]
    if len(found) != 1:
        raise UserError(f"No kept revision is called {wanted!r}. See: addonset rollout history")
    return found[0]


def undo_target(history: History, addon_set: AddonSet, wanted: str) -> RevisionRecord:
    """The revision that an undo goes to. Raises if it cannot."""
    if addon_set.spec.once:
        raise UserError(f"{addon_set.ref} has strategy ApplyOnce, which never changes what it has applied.")
    if wanted in ("", "previous") and history.rollout and history.rollout.state == RolloutState.ROLLED_BACK:
        # Whoever saw the canary fail means that revision, and not the good one on the rest of the fleet.
        raise UserError(
            f"Revision {history.latest} has been rolled back already, to {history.target}."
            " To go further back, name a revision, as with --to."
        )
    if wanted in ("", "previous") and history.reverted and not history.rolling_back:
        raise UserError(
            f"The last edit has already gone back to the good revision, {history.good}."
            " To go to another, name it, as with --to."
        )
    kept = find_revision(history, wanted)
    if kept.once:
        raise UserError(
            f"Revision {kept.id} was cut under ApplyOnce, which changes nothing that exists."
            " Put its manifests back in the sources instead."
        )
    return kept


def _rolled_back(history: History, to: RevisionRecord, outcome: RevisionOutcome) -> History:
    unproven = [k.id for k in history.revisions if k.number > to.number and k.outcome != RevisionOutcome.GOOD]
    earlier = [revision for revision in history.undone if revision not in (to.id, *unproven)]
    return (
        _marked(history, history.target, outcome)
        .aimed_at(to.id)
        .replace(undone=[*earlier, *unproven], refreshed=-1)
    )


def _undone(history: History, to: RevisionRecord) -> History:
    if to.id == history.latest:
        return _back_to_latest(history) if history.rolling_back else _resumed(history)
    if to.id == history.target:
        return history.replace(restored=0, epoch=history.epoch + 1) if history.restored else history
    # What was undone is no longer the place to roll back to, even if an edit comes before the undo is Ready.
    good = [k.id for k in history.revisions if k.number <= to.number and k.outcome == RevisionOutcome.GOOD]
    good = [revision for revision in good if revision != history.target]
    return _rolled_back(history, to, RevisionOutcome.UNDONE).replace(
        good=good[-1] if good else "", rollout=None, restored=0
    )


def _resumed(history: History) -> History:
    stopped = history.rollout
    if stopped and stopped.state == RolloutState.HALTED:
        going_on = stopped.replace(state=RolloutState.PROGRESSING, message="", failed=[])
        outcome = RevisionOutcome.GOOD if history.target == history.good else RevisionOutcome.NONE
        return _marked(history, history.target, outcome).replace(rollout=going_on)
    return _back_to_latest(history) if history.rolling_back else history


def _back_to_latest(history: History) -> History:
    undone = [revision for revision in history.undone if revision != history.latest]
    cleared = _marked(history, history.latest, RevisionOutcome.NONE)
    return cleared.aimed_at(history.latest).replace(undone=undone, rollout=None)


def take_request(history: History, addon_set: AddonSet, annotation: str) -> tuple[History, str | None]:
    """The annotation's value if it is new, and a history in which it no longer is."""
    value = addon_set.annotations.get(annotation)
    if value is None or value == history.handled.get(annotation):
        return history, None
    return history.replace(handled=history.handled | {annotation: value}), value


def apply_requests(history: History, addon_set: AddonSet) -> tuple[History, str]:
    """Act once on each new value of the undo and resume annotations. Also gives why one was refused."""
    refusal = ""
    if names.ROLLOUT_UNDO in history.handled.keys() - addon_set.annotations.keys():
        # Once it is removed, the same value may be given again.
        history = history.replace(
            handled={k: v for k, v in history.handled.items() if k != names.ROLLOUT_UNDO}
        )
    history, undo = take_request(history, addon_set, names.ROLLOUT_UNDO)
    if undo is not None:
        try:
            history = _undone(history, undo_target(history, addon_set, undo.partition("@")[0].strip()))
        except UserError as error:
            refusal = f"The annotation {names.ROLLOUT_UNDO} was ignored. {error}"
    for annotation in _PASSED_ON:
        history, _ = take_request(history, addon_set, annotation)
    if history.void_approval != addon_set.annotations.get(names.ROLLOUT_APPROVE):
        history = history.replace(void_approval="")
    history = history.replace(paused=is_paused(addon_set))
    history, resume = take_request(history, addon_set, names.ROLLOUT_RESUME)
    return history if resume is None else _resumed(history), refusal


def approved_stages(addon_set: AddonSet, revision: str) -> list[str]:
    """The annotation lists REVISION/STAGE, or REVISION alone for all its stages."""
    given = {word.strip() for word in addon_set.annotations.get(names.ROLLOUT_APPROVE, "").split(",")}
    stages = addon_set.spec.rollout.stages if addon_set.spec.rollout else ()
    return [s.name for s in stages if s.approval and given & {revision, f"{revision}/{s.name}"}]


def _good(history: History) -> History:
    """A revision that lacks a source is never good: going back to it would not restore that source."""
    kept = history.kept(history.target)
    if history.good == history.target or (kept and any(r.hash is None for r in kept.resources)):
        return history
    undone = history.undone if history.rolling_back else []
    return _marked(history, history.target, RevisionOutcome.GOOD).replace(good=history.target, undone=undone)


def _proves(clusters: Sequence[ClusterState], excused: Collection[str]) -> bool:
    """A cluster that was failing before says nothing about this revision, unless most of the fleet was."""
    others = [c for c in clusters if c.name not in excused or all_healthy([c])]
    served = sum(cluster.state != State.SKIPPED for cluster in others)
    return all_healthy(others) and served >= len(clusters) - len(others)


def _with_progress(history: History, before: Progress, after: Progress) -> History:
    history = history.replace(rollout=after)
    if after.state == RolloutState.COMPLETE:
        return _good(history)
    if after.state == before.state:
        return history
    if after.state == RolloutState.ROLLED_BACK and (good := history.kept(history.good)):
        return _rolled_back(history, good, RevisionOutcome.ROLLED_BACK)
    return (
        history
        if history.target == history.good
        else _marked(history, history.target, RevisionOutcome.HALTED)
    )


def advance(
    history: History,
    addon_set: AddonSet,
    clusters: Sequence[ClusterState],
    now: float,
    trusted_from: float,
    heard_at: float = math.inf,
) -> tuple[History, Decision | None]:
    """There is no decision where all clusters move at once: without stages, and after an undo."""
    policy, good = policy_of(addon_set, history), history.kept(history.good)
    if not history.target:
        return history, None
    if policy is None or (history.rolling_back and history.rollout is None):
        return (_good(history) if _proves(clusters, history.excused) else history).replace(rollout=None), None
    progress = history.rollout or Progress(
        revision=history.target,
        state=RolloutState.COMPLETE if history.target == history.good else RolloutState.PROGRESSING,
    )
    inputs = Inputs(
        now,
        approved=() if history.void_approval else approved_stages(addon_set, history.target),
        # With a broken spec no pass runs, and what the clusters last said proves nothing.
        paused=is_paused(addon_set)
        or bool(history.problem and history.problem.reason == Reason.INVALID_SPEC),
        approve_command=addon_set.ref.command("rollout approve"),
        first=good is None,
        proven=history.target == history.good,
        can_roll_back=good is not None
        and not good.once
        and good.id != history.target
        and not history.rolling_back,
        trusted_from=trusted_from,
        heard_at=heard_at,
    )
    decision = decide(policy, progress, clusters, inputs)
    return _with_progress(history, progress, decision.progress), decision


def trimmed(history: History, in_use: Collection[str | None]) -> History:
    needed = {history.latest, history.target, history.good, *in_use}
    older, newest = history.revisions[:-KEPT_REVISIONS], history.revisions[-KEPT_REVISIONS:]
    return history.replace(revisions=[*(kept for kept in older if kept.id in needed), *newest])
