"""Decides whose turn it is. A pure function of the stages, the stored progress and what clusters report.

One decision has three steps: stop if too many have failed; move past each stage that has proved the revision;
and give the turns that maxConcurrent leaves free to clusters that are behind.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, StrEnum, auto
from itertools import count
from typing import NamedTuple

from reconciler.api.base import seconds, timestamp
from reconciler.api.spec import Rollout, Stage
from reconciler.api.status import StageStatus
from reconciler.api.wording import some
from reconciler.fleet.rollout.history import Progress, RolloutState


class StageState(StrEnum):
    PENDING = "Pending"
    AWAITING_APPROVAL = "AwaitingApproval"
    PROGRESSING = "Progressing"
    SOAKING = "Soaking"
    BLOCKED = "Blocked"
    PASSED = "Passed"


class State(Enum):
    UNKNOWN = auto()  # It has not reported yet.
    BEHIND = auto()
    SKIPPED = auto()  # Paused or unreachable: it catches up later.
    WORKING = auto()
    CUT_OFF = auto()  # It got the revision and stopped answering, for less than the set's timeout so far.
    READY = auto()
    UNPROVEN = auto()  # Ready, but none of the set's workloads runs a pod there.
    FAILED = auto()


_HEALTHY = (State.READY, State.UNPROVEN)
_UNSETTLED = (State.UNKNOWN, State.BEHIND, State.WORKING, State.CUT_OFF)


class ClusterState(NamedTuple):
    name: str
    stage: int
    state: State
    message: str = ""
    touched: bool = False
    """Whether it has got the revision, whatever has become of it since."""
    adopting: bool = False
    """It has no revision, and waits for its turn because some of the objects exist there."""


class Inputs(NamedTuple):
    now: float
    approved: Collection[str] = ()
    """The stages that someone has approved for this revision."""
    paused: bool = False
    first: bool = False
    """No revision has been good yet."""
    approve_command: str = ""
    can_roll_back: bool = True
    proven: bool = False
    """The revision is good, and goes through the stages again. A stage that has it needs no approval."""
    trusted_from: float = 0
    """Until then the reports may date from before a restart or a takeover, and no soak ends on them."""
    heard_at: float = math.inf
    """Every other replica has shown life since then. The reports of a dead one say Ready for ever."""


class Decision(NamedTuple):
    progress: Progress
    stages: list[StageStatus]
    message: str = ""
    again: float | None = None


class _Wait(NamedTuple):
    """Why the first stage that has not passed is still there."""

    state: StageState
    message: str = ""
    again: float | None = None


_Groups = Sequence[tuple[Stage, Sequence[ClusterState]]]


def stages_of(policy: Rollout) -> list[Stage]:
    """The stages, with a last one for the clusters that match none."""
    if any(stage.cluster_selector is None for stage in policy.stages):
        return policy.stages
    taken = {stage.name for stage in policy.stages}
    names = (f"rest-{number}" if number > 1 else "rest" for number in count(1))
    return [*policy.stages, Stage(name=next(name for name in names if name not in taken))]


def stage_index(stages: Sequence[Stage], labels: Mapping[str, str]) -> int:
    return next(
        i
        for i, stage in enumerate(stages)
        if not stage.cluster_selector or stage.cluster_selector.matches(labels)
    )


def amount(value: int | str | None, of: int, default: int) -> int:
    """A number, or a percentage rounded down."""
    if value is None:
        return default
    return value if isinstance(value, int) else of * int(value.rstrip("%")) // 100


def all_healthy(clusters: Sequence[ClusterState]) -> bool:
    """Whether every cluster that is not skipped is Ready, and there is one."""
    states = {cluster.state for cluster in clusters} - {State.SKIPPED}
    return bool(states) and states.issubset(_HEALTHY)


def _only_creates(progress: Progress, clusters: Sequence[ClusterState], inputs: Inputs) -> bool:
    """A first install for which no cluster waits, or has waited, for a turn: there is nothing to protect."""
    waiting = progress.admitted or any(cluster.state == State.BEHIND for cluster in clusters)
    return inputs.first and progress.state == RolloutState.PROGRESSING and not waiting


def _stop_if_failing(
    policy: Rollout, progress: Progress, clusters: Sequence[ClusterState], can_roll_back: bool
) -> Progress:
    failed = [cluster for cluster in clusters if cluster.state == State.FAILED]
    if progress.state != RolloutState.PROGRESSING or len(failed) <= amount(
        policy.max_failures, len(clusters), 0
    ):
        return progress
    first, more = min(failed), f" and {len(failed) - 1} more" if len(failed) > 1 else ""
    touched = {cluster.name for cluster in clusters if cluster.touched}
    return progress.replace(
        state=RolloutState.ROLLED_BACK
        if policy.on_failure == "Rollback" and can_roll_back
        else RolloutState.HALTED,
        admitted=[name for name in progress.admitted if name in touched],
        soak_since=None,
        failed=sorted(cluster.name for cluster in failed),
        message=f"Revision {progress.revision} failed on cluster {first.name}{more}: {first.message}",
    )


def _blocker(stage: Stage, group: Sequence[ClusterState], proven: bool) -> str:
    """Why a stage whose clusters have all settled still shows nothing about the revision."""
    states = {cluster.state for cluster in group}
    if State.READY in states or (proven and not group):
        return ""
    if not group:
        return f"No cluster belongs to stage {stage.name}. Label one, or remove the stage."
    if State.UNPROVEN in states:
        return f"No cluster of stage {stage.name} runs a pod of the set's workloads, so it proves nothing."
    return f"No cluster of stage {stage.name} could be upgraded: each is paused, unreachable or failed."


def _soak(stage: Stage, since: float, inputs: Inputs) -> _Wait | None:
    soak = seconds(stage.soak)
    end = max(since + soak, inputs.trusted_from)
    if not soak or min(inputs.now, inputs.heard_at) >= end:
        return None
    left = end - inputs.now if end > inputs.now else 0.5
    return _Wait(
        StageState.SOAKING, f"Stage {stage.name} must stay healthy until {timestamp(since + soak)}.", left
    )


def _try_to_pass(
    stage: Stage, group: Sequence[ClusterState], progress: Progress, inputs: Inputs, proven: bool
) -> tuple[Progress, _Wait | None]:
    since, progress = progress.soak_since, progress.replace(soak_since=None)
    settled = inputs.proven and all(cluster.state in _HEALTHY for cluster in group)
    if stage.approval and group and not settled and stage.name not in progress.approved:
        if stage.name not in inputs.approved:
            message = f"Stage {stage.name} waits for: {inputs.approve_command}"
            return progress, _Wait(StageState.AWAITING_APPROVAL, message)
        progress = progress.replace(approved=[*progress.approved, stage.name])
    if busy := sum(cluster.state in _UNSETTLED for cluster in group):
        message = f"Stage {stage.name}: {busy} of {len(group)} clusters are not Ready yet."
        message += next(
            (f" {c.name}: {c.message}" for c in group if c.state == State.WORKING and c.message), ""
        )
        return progress, _Wait(StageState.PROGRESSING, message)
    if message := _blocker(stage, group, proven):
        return progress, _Wait(StageState.BLOCKED, message)
    since = inputs.now if since is None else since
    if group and (soaking := _soak(stage, since, inputs)):
        return progress.replace(soak_since=since), soaking
    return progress.replace(passed=[*progress.passed, stage.name]), None


def _advance(groups: _Groups, progress: Progress, inputs: Inputs) -> tuple[Progress, _Wait]:
    """Pass as many stages as can be passed now."""
    if progress.state != RolloutState.PROGRESSING:
        return progress, _Wait(StageState.BLOCKED, progress.message)
    if inputs.paused:  # A soak starts over after a pause.
        return progress.replace(soak_since=None), _Wait(StageState.PROGRESSING)
    if cut_off := [
        cluster.name for _, group in groups for cluster in group if cluster.state == State.CUT_OFF
    ]:
        message = f"The rollout waits for {some(cut_off)}, which got the revision and does not answer."
        return progress.replace(soak_since=None), _Wait(StageState.BLOCKED, message)
    for index, (stage, group) in enumerate(groups):
        if stage.name not in progress.passed:
            progress, wait = _try_to_pass(stage, group, progress, inputs, proven=index > 0)
            if wait:
                return progress, wait
    return progress.replace(state=RolloutState.COMPLETE), _Wait(StageState.PASSED)


def _stage_states(groups: _Groups, progress: Progress, current: StageState) -> list[StageState]:
    states: list[StageState] = []
    for stage, _ in groups:
        if progress.state == RolloutState.COMPLETE or stage.name in progress.passed:
            states.append(StageState.PASSED)
        else:
            states.append(current)
            current = StageState.PENDING
    return states


def _still_admitted(progress: Progress, clusters: Sequence[ClusterState]) -> set[str]:
    """One that is skipped before it got the revision takes a new turn when it returns."""

    def keeps_its_turn(cluster: ClusterState) -> bool:
        if progress.state == RolloutState.COMPLETE:
            return cluster.state not in (State.SKIPPED, *_HEALTHY)
        return cluster.state != State.SKIPPED or cluster.touched

    return set(progress.admitted) & {cluster.name for cluster in clusters if keeps_its_turn(cluster)}


def _upgrading(group: Sequence[ClusterState], admitted: Collection[str]) -> int:
    """One that still has the revision from an earlier try counts too, though it was given no turn."""
    return sum(m.state == State.WORKING or (m.state in _UNSETTLED and m.name in admitted) for m in group)


def _next_turns(stage: Stage, group: Sequence[ClusterState], admitted: Collection[str]) -> list[str]:
    limit = max(1, amount(stage.max_concurrent, len(group), len(group)))
    waiting = sorted(m.name for m in group if m.state == State.BEHIND and m.name not in admitted)
    return waiting[: max(limit - _upgrading(group, admitted), 0)]


def _status(
    stage: Stage,
    state: StageState,
    group: Sequence[ClusterState],
    admitted: set[str],
    failed: Collection[str] = (),
) -> StageStatus:
    counts = Counter(cluster.state for cluster in group)
    return StageStatus(
        name=stage.name,
        state=state.value,
        clusters=len(group),
        upgrading=_upgrading(group, admitted),
        ready=counts[State.READY] + counts[State.UNPROVEN],
        failed=sum(cluster.state == State.FAILED or cluster.name in failed for cluster in group),
        skipped=counts[State.SKIPPED],
    )


def _install_at_once(groups: _Groups, progress: Progress, clusters: Sequence[ClusterState]) -> Decision:
    done = all_healthy(clusters)
    statuses = [
        _status(stage, StageState.PASSED if done else StageState.PROGRESSING, group, set())
        for stage, group in groups
    ]
    if done:
        return Decision(progress.replace(state=RolloutState.COMPLETE), statuses)
    return Decision(progress, statuses, "Installing on every cluster at once: it only creates objects.")


def decide(policy: Rollout, progress: Progress, clusters: Sequence[ClusterState], inputs: Inputs) -> Decision:
    groups = [(stage, list[ClusterState]()) for stage in stages_of(policy)]
    for cluster in clusters:
        groups[cluster.stage][1].append(cluster)
    if _only_creates(progress, clusters, inputs):
        return _install_at_once(groups, progress, clusters)

    progress = _stop_if_failing(policy, progress, clusters, inputs.can_roll_back)
    progress, wait = _advance(groups, progress, inputs)
    moving = progress.state in (RolloutState.PROGRESSING, RolloutState.COMPLETE) and not inputs.paused
    moving &= progress.state == RolloutState.COMPLETE or all(c.state != State.CUT_OFF for c in clusters)
    admitted, statuses = _still_admitted(progress, clusters), []
    for (stage, group), state in zip(groups, _stage_states(groups, progress, wait.state), strict=True):
        if moving and state in (StageState.PASSED, StageState.PROGRESSING):
            admitted.update(_next_turns(stage, group, admitted))
        rejected = progress.state == RolloutState.ROLLED_BACK
        statuses.append(
            _status(
                stage, state, group, set() if rejected else admitted, set(progress.failed) if rejected else ()
            )
        )
    return Decision(progress.replace(admitted=sorted(admitted)), statuses, wait.message, wait.again)
