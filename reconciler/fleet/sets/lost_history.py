"""Starts the history of a set that has none. An undo or a halt is taken from its status, if it has one."""

from contextlib import suppress

from reconciler.api.base import timestamp
from reconciler.api.encoding import Json
from reconciler.api.errors import Problem
from reconciler.api.sets import AddonSet
from reconciler.fleet.rollout.history import History, Progress, RevisionOutcome, RevisionRecord, RolloutState
from reconciler.fleet.rollout.transitions import fresh_history
from reconciler.sources.store import RevisionStore


async def first_history(addon_set: AddonSet, status: Json, store: RevisionStore) -> History:
    rollout, target = status.get("rollout") or {}, status.get("revision", "")
    good, latest = (
        status.get("lastGoodRevision", ""),
        status.get("latestRevision") or rollout.get("revision") or target,
    )
    halted, rejected = rollout.get("state") == "Halted", rollout.get("state") in ("RolledBack", "RollingBack")
    outcomes = {
        latest: RevisionOutcome.ROLLED_BACK if rejected else RevisionOutcome.UNDONE,
        target: RevisionOutcome.HALTED if halted else RevisionOutcome.NONE,
        good: RevisionOutcome.GOOD,
    }
    records: list[RevisionRecord] = []
    for name in filter(None, dict.fromkeys([good, target, latest])):
        record = RevisionRecord(id=name, number=len(records) + 1, time=timestamp(), outcome=outcomes[name])
        with suppress(Problem):
            revision = await store.read(name)
            sources = [source.info.status() for source in revision.sources]
            records.append(record.model_copy(update={"resources": sources, "once": revision.shape.once}))
            continue
        if name == target:
            return fresh_history(addon_set)
        records += [record] if name == latest else []
    state = RolloutState.HALTED if halted else RolloutState.ROLLED_BACK
    return fresh_history(addon_set).replace(
        epoch=status.get("epoch", 0),
        revisions=records,
        latest=latest,
        target=target,
        good=good if any(record.id == good for record in records) else "",
        undone=[latest] if rejected else [],
        rollout=Progress(revision=rollout["revision"], state=state, message=rollout.get("message", ""))
        if halted or rejected
        else None,
    )
