"""Sums up the bindings of a set's clusters for its status, whose size is fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.api.sets import AddonSet
from reconciler.api.status import Phase, RemovalStatus, RolloutStatus
from reconciler.api.wording import counted, some
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.history import History, RolloutState
from reconciler.fleet.rollout.stages import Decision
from reconciler.fleet.rollout.transitions import is_paused
from reconciler.fleet.status import up_to_date
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.fleet.status.conditions import clipped, condition
from reconciler.fleet.status.reports import OUT_OF_REACH, Report

_NAMED = 3


class ConditionValue(NamedTuple):
    holds: bool
    reason: str
    message: str = ""
    stalled: bool = False
    stalled_reason: str = ""


def _name(addon_set: AddonSet, cluster: Cluster) -> str:
    return cluster.name if addon_set.ref.namespace else cluster.id


def _about(addon_set: AddonSet, reports: Sequence[Report], total: int, what: str) -> ConditionValue:
    """The cause on the first of these clusters, and the names of a few more."""
    ordered = sorted(reports, key=lambda report: (bool((report[1] or {}).get("retrying")), report[0].key))
    (cluster, entry), others = ordered[0], [_name(addon_set, other) for other, _ in ordered[1 : _NAMED + 1]]
    entry = entry or {}
    also = f" Also: {', '.join(others)}{', …' if len(reports) > _NAMED + 1 else ''}." if others else ""
    cause = f" {_name(addon_set, cluster)}: {entry['message']}" if entry.get("message") else ""
    stalled = (
        entry.get("phase") == Phase.FAILED
        and (not entry.get("retrying") or entry["reason"] == Reason.INVALID_KUBECONFIG)
        and entry["reason"] != Reason.UNREACHABLE
    )
    message = f"{what} on {len(reports)} of {counted(total, 'cluster')}.{cause}{also if cause else ''}"
    return ConditionValue(False, entry.get("reason", Reason.PROGRESSING), message, stalled)


def _shortfall(addon_set: AddonSet, lacking: Sequence[Report], total: int, pending: str) -> ConditionValue:
    for phase, what in (
        (Phase.FAILED, "Failed"),
        (Phase.DRIFTED, "Drifted"),
        (Phase.PROGRESSING, "Not ready yet"),
        (Phase.WAITING, "Waiting"),
    ):
        if found := [report for report in lacking if report[1] and report[1]["phase"] == phase]:
            verdict = _about(addon_set, found, total, what)
            return verdict._replace(message=f"{verdict.message} {pending}".strip())
    return ConditionValue(
        False, Reason.PROGRESSING, pending or f"Not yet on {len(lacking)} of {counted(total, 'cluster')}."
    )


def _obstacle(addon_set: AddonSet, history: History) -> ConditionValue | None:
    """What keeps the fleet from the newest sources, whatever the clusters say."""
    progress = history.rollout
    if history.problem:
        return ConditionValue(False, history.problem.reason, history.problem.message, stalled=True)
    if progress and progress.state == RolloutState.HALTED:
        undo, resume = (addon_set.ref.command(f"rollout {word}") for word in ("undo", "resume"))
        back = f" go back ({undo})," if history.good else ""
        advice = f"The rollout is halted. Edit the sources,{back} or try again ({resume})."
        return ConditionValue(False, Reason.ROLLOUT_HALTED, f"{progress.message} {advice}", stalled=True)
    return None


def _was_rejected(history: History) -> bool:
    return history.rollout is not None and history.rollout.state == RolloutState.ROLLED_BACK


def _success(addon_set: AddonSet, history: History, ready: Sequence[Report], total: int) -> ConditionValue:
    message = f"Revision {history.target} is on {counted(total, 'cluster')}."
    if addon_set.spec.once and up_to_date.lacking(addon_set, history, ready).never:
        message = f"The set is on {counted(total, 'cluster')}, and ApplyOnce has not applied its later edits."
    message = message if total else "No cluster is served by this set."
    noted = sorted((r for r in ready if r[1] and r[1].get("message")), key=lambda report: report[0].key)
    reason = Reason.APPLIED
    if noted and (entry := noted[0][1]):
        message += f" {_name(addon_set, noted[0][0])}: {entry['message']}"
        reason = Reason.PRUNE_BLOCKED if entry["reason"] == Reason.PRUNE_BLOCKED else reason
    if history.rolling_back and not _was_rejected(history):
        return ConditionValue(
            True, Reason.ROLLED_BACK, f"{message} It is held there by an undo until the next edit."
        )
    return ConditionValue(True, reason, message)


def _rollout_status(addon_set: AddonSet, decision: Decision, *, returning: bool) -> Json:
    paused = decision.progress.state == RolloutState.PROGRESSING and is_paused(addon_set)
    return RolloutStatus(
        revision=decision.progress.revision,
        state="Paused" if paused else "RollingBack" if returning else decision.progress.state.value,
        message=f"The rollout is paused. To go on: {addon_set.ref.command('rollout resume')}"
        if paused
        else clipped(decision.message),
        stages=decision.stages,
        failed_clusters=decision.progress.failed[:10] or None,
    ).wire()


@dataclass
class _Tally:
    """The clusters that are not skipped, by how they stand to the target revision."""

    applied: list[Report] = field(default_factory=list)
    unapplied: list[Report] = field(default_factory=list)
    ready: list[Report] = field(default_factory=list)
    unready: list[Report] = field(default_factory=list)
    failed: int = 0
    pruning: bool = False
    duplicates: list[Report] = field(default_factory=list)
    not_back: list[Report] = field(default_factory=list)
    """After a rollback: those that got the rejected revision, and are not healthy on the earlier one."""

    @property
    def returning(self) -> bool:
        """Whether a rollback is still getting anywhere."""
        return any(not entry or entry["phase"] != Phase.FAILED for _, entry in self.not_back)

    @property
    def total(self) -> int:
        return len(self.ready) + len(self.unready)


def _explains_delay(entry: BindingEntry) -> bool:
    """What an entry says about an earlier revision counts only where it says why that one is still there."""
    return entry["phase"] == Phase.WAITING or entry["reason"] in OUT_OF_REACH or not entry.get("revision")


def _tally(addon_set: AddonSet, history: History, reports: Sequence[Report]) -> _Tally:
    tally, token, target = _Tally(), history.token, history.target
    touched = set(history.rollout.admitted) if history.rollout and _was_rejected(history) else set()
    for cluster, entry in reports:
        if cluster.skipped:
            if cluster.id in touched and (entry or {}).get("revision") != target:
                tally.not_back.append(
                    (cluster, {"phase": Phase.FAILED, "reason": Reason.PAUSED, "message": "It is paused."})
                )
            continue
        if entry and entry["reason"] == Reason.DUPLICATE_CLUSTER:
            tally.duplicates.append((cluster, entry))
            continue
        fresh = entry if entry and (entry.get("observed") == token or addon_set.suspended) else None
        current = (
            fresh
            if fresh and target and fresh.get("revision") == target and not fresh.get("awaitsRefresh")
            else None
        )
        report = (cluster, current or (fresh if fresh and _explains_delay(fresh) else None))
        (tally.applied if current and current.get("applied") else tally.unapplied).append(report)
        (tally.ready if current and current["phase"] == Phase.READY else tally.unready).append(report)
        tally.pruning |= bool(current and current.get("pruning"))
        back = fresh and fresh.get("revision") == target and fresh["phase"] in (Phase.READY, Phase.DRIFTED)
        if not back and (
            cluster.id in touched or (touched and (entry or {}).get("revision") == history.latest)
        ):
            tally.not_back.append(report)
        tally.failed += bool(fresh and fresh["phase"] == Phase.FAILED)
    return tally


def _rollback(
    addon_set: AddonSet, history: History, tally: _Tally, success: ConditionValue
) -> ConditionValue:
    """It says "rolled back" only once every cluster is back, and otherwise names those that are not."""
    cause = history.rollout.message if history.rollout else ""
    advice = f"Edit the sources, or try again ({addon_set.ref.command('rollout resume')})."
    rest = _shortfall(addon_set, tally.unready, tally.total, "") if tally.unready else success
    if not tally.not_back:
        message = f"{cause} It was rolled back to {history.target}. {advice} {rest.message}"
        return ConditionValue(False, Reason.ROLLED_BACK, message, stalled=True)
    names = some([_name(addon_set, cluster) for cluster, _ in tally.not_back])
    detail = _shortfall(addon_set, tally.not_back, tally.total, "").message
    message = f"{cause} Not back on revision {history.target} yet: {names}. {detail} {advice}"
    ended = Reason.ROLLING_BACK if tally.returning else Reason.ROLLED_BACK
    return ConditionValue(False, Reason.ROLLING_BACK, message, stalled=True, stalled_reason=ended)


def _verdicts(
    addon_set: AddonSet, history: History, tally: _Tally, rollout: Json | None, removal: RemovalStatus | None
) -> tuple[ConditionValue, ConditionValue]:
    """Whether the set is applied, and whether it is Ready."""
    success = _success(addon_set, history, tally.ready, tally.total)
    for cluster, entry in tally.duplicates[:1]:
        message = f"{success.message} {_name(addon_set, cluster)}: {(entry or {})['message']}"
        success = success._replace(reason=Reason.DUPLICATE_CLUSTER, message=message)
    if removal and removal.state == "Held":
        held = ConditionValue(False, Reason.REMOVAL_HELD, removal.message, stalled=True)
        return held, held
    if obstacle := _obstacle(addon_set, history) or (
        _rollback(addon_set, history, tally, success) if _was_rejected(history) else None
    ):
        return obstacle, obstacle
    pending = rollout["message"] if rollout and rollout["state"] in ("Progressing", "Paused") else ""
    applied = success if history.rolling_back else success._replace(reason=Reason.APPLIED)
    if tally.unapplied:
        applied = _shortfall(addon_set, tally.unapplied, tally.total, pending)
    if tally.unready:
        return applied, _shortfall(addon_set, tally.unready, tally.total, pending)
    if removal:
        return applied, ConditionValue(False, Reason.AWAITING_TURN, removal.message)
    soaking = rollout and any(stage["state"] == "Soaking" for stage in rollout["stages"])
    unfinished = soaking or (pending and tally.pruning)
    return applied, ConditionValue(False, Reason.PROGRESSING, pending) if unfinished else success


def _up_to_date(
    addon_set: AddonSet, history: History, reports: Sequence[Report], applied: ConditionValue
) -> ConditionValue:
    behind, never = up_to_date.lacking(addon_set, history, reports)
    if never:
        message = (
            "The sources have changed since they were applied on"
            f" {some([_name(addon_set, c) for c in never])}, and"
            " ApplyOnce never applies a change. To upgrade, set strategy: UpgradeOnChange."
        )
        return ConditionValue(False, Reason.CHANGE_NOT_APPLIED, message)
    if history.problem:
        return ConditionValue(False, history.problem.reason, history.problem.message)
    if not behind:
        return ConditionValue(True, Reason.APPLIED)
    message = (
        f"The newest revision, {history.latest}, is not on {some([_name(addon_set, c) for c in behind])}."
    )
    if applied.reason != Reason.APPLIED:
        return ConditionValue(False, applied.reason, message)
    return ConditionValue(False, Reason.PAUSED if behind[0].paused else Reason.NO_KUBECONFIG, message)


def _conditions(
    addon_set: AddonSet, applied: ConditionValue, ready: ConditionValue, newest: ConditionValue, before: Json
) -> list[Json]:
    if addon_set.suspended or addon_set.deleted_at:
        reason = Reason.DELETING if addon_set.deleted_at else Reason.SUSPENDED
        ready = ConditionValue(
            ready.holds and not addon_set.deleted_at,
            reason,
            f"The set is {reason.lower()}. {'' if ready.holds else ready.message}".strip(),
        )
    working = not (ready.holds or ready.stalled or addon_set.suspended or ready.reason == Reason.DRIFTED)
    old = before.get("conditions") or []
    conditions = [
        condition(old, "ResourcesApplied", *applied[:3]),
        condition(old, "Ready", *ready[:3]),
        condition(old, "Reconciling", working, ready.reason, ready.message if working else ""),
        condition(
            old,
            "Stalled",
            ready.stalled,
            ready.stalled_reason or ready.reason,
            ready.message if ready.stalled else "",
        ),
        condition(old, "UpToDate", *newest[:3]),
    ]
    return [item | {"observedGeneration": addon_set.generation} for item in conditions]


def summarise(
    addon_set: AddonSet,
    history: History,
    reports: Sequence[Report],
    decision: Decision | None,
    before: Json,
    removal: RemovalStatus | None = None,
) -> Json:
    """The part of the status that comes from the history and the bindings."""
    tally = _tally(addon_set, history, reports)
    rollout = _rollout_status(addon_set, decision, returning=tally.returning) if decision else None
    applied, ready = _verdicts(addon_set, history, tally, rollout, removal)
    status = {
        "observedGeneration": addon_set.generation,
        "observed": history.token,
        "revision": history.target or None,
        "revisionNumber": target.number if (target := history.kept(history.target)) else None,
        "latestRevision": history.latest or None,
        "epoch": history.epoch or None,
        "lastGoodRevision": history.good or None,
        "clusters": {
            "matched": len(reports),
            "applied": len(tally.applied),
            "ready": len(tally.ready),
            "failed": tally.failed,
            "skipped": len(reports) - tally.total,
        },
        "rollout": rollout,
        "removal": removal and removal.wire(),
        "conditions": _conditions(
            addon_set, applied, ready, _up_to_date(addon_set, history, reports, applied), before
        ),
    }
    return {key: value for key, value in status.items() if value is not None}
