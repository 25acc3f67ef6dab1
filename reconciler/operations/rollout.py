"""Reads a set's rollout and history, and makes requests of the controller.

A request is an annotation on the set, and never a change of its spec.
"""

import re
import secrets
from enum import Enum, auto

from reconciler.api import names
from reconciler.api.base import timestamp
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Reason, UserError
from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.rollout.history import RevisionRecord
from reconciler.fleet.rollout.transitions import approved_stages, find_revision, is_paused, undo_target
from reconciler.fleet.status import conditions
from reconciler.kube.client import Client
from reconciler.operations import read
from reconciler.operations.revision_diff import Edit, compare

STOPPED = ("Halted", "RolledBack")


class Resumed(Enum):
    UNPAUSED = auto()
    UNPAUSED_BUT_STOPPED = auto()
    RETRIED = auto()
    TAKEN_BACK = auto()
    NOTHING = auto()


def _request_token() -> str:
    """A request annotation acts once for each value, so each request needs a new one."""
    return f"{timestamp()}-{secrets.token_hex(3)}"


async def _stored(client: Client, ref: SetRef) -> read.Stored:
    stored = await read.load_history(client, ref)
    if stored is None or not stored.history.revisions:
        raise UserError(f"{ref} has no revision yet. See: addonset status {ref.name}")
    return stored


def _as_one_stage(status: Json) -> Json:
    ready, counts = conditions.find(status.get("conditions"), "Ready"), status.get("clusters") or {}
    done = ready.get("status") == "True"
    stage = {key: counts.get(key, 0) for key in ("ready", "failed", "skipped")} | {
        "clusters": counts.get("matched", 0)
    }
    stage["upgrading"] = stage["clusters"] - stage["ready"] - stage["failed"] - stage["skipped"]
    return {
        "revision": status.get("revision", "-"),
        "state": "Complete" if done else "Progressing",
        "message": ready.get("message", "The controller has not seen the set yet."),
        "stages": [{"name": "all", "state": "Passed" if done else "Progressing", **stage}],
    }


def progress_of(status: Json) -> Json:
    """The rollout's status; for a set without stages, the whole fleet as one."""
    progress = dict(status.get("rollout") or _as_one_stage(status))
    stalled = conditions.find(status.get("conditions"), "Stalled")
    # An edit that cannot be read cuts no revision, and must not pass for the last one's success.
    held = stalled.get("reason") == Reason.REMOVAL_HELD
    if stalled.get("status") == "True" and (
        held or progress["state"] == "Complete" or not status.get("rollout")
    ):
        progress |= {"state": "Stalled", "message": stalled["message"]}
    return progress


async def history(client: Client, ref: SetRef) -> list[Json]:
    """The kept revisions, oldest first, each with the number of clusters that have it."""
    kept = (await _stored(client, ref)).history
    cache = await read.load_cache(client, ref.namespace)
    used = [entry.get("revision") for _, entry in cache.entries_of(ref)]
    return [k.wire() | {"clusters": used.count(k.id), "current": k.id == kept.target} for k in kept.revisions]


async def diff(client: Client, ref: SetRef, old: str | None, new: str | None) -> tuple[str, str, list[Edit]]:
    """The names of both revisions, and what differs. By default, the newest and the one before."""
    stored = await _stored(client, ref)
    kept = stored.history.revisions
    after = find_revision(stored.history, new) if new else kept[-1]
    before = find_revision(stored.history, old) if old else kept[max(len(kept) - 2, 0)]
    edits = compare(await stored.revisions.open(before.id), await stored.revisions.open(after.id))
    return before.id, after.id, edits


def _stage_to_approve(addon_set: AddonSet, progress: Json, approved: list[str], wanted: str | None) -> str:
    gated = {s.name for s in addon_set.spec.rollout.stages if s.approval} if addon_set.spec.rollout else set()
    waiting: list[str] = [
        s["name"] for s in progress["stages"] if s["name"] in gated and s["state"] != "Passed"
    ]
    if wanted:
        if wanted not in waiting:
            others = f" These need one: {', '.join(waiting)}." if waiting else ""
            raise UserError(f"Stage {wanted} waits for no approval.{others}")
        return wanted
    if unapproved := [name for name in waiting if name not in approved]:
        return unapproved[0]
    raise UserError(f"No stage of {addon_set.ref} waits for approval.")


async def approve(
    client: Client, addon_set: AddonSet, status: Json, stage: str | None, revision: str | None, name: str
) -> tuple[str, str]:
    """Gives the stage and the revision that were approved. `name` is the set as the caller wrote it."""
    progress, ref = status.get("rollout") or {}, addon_set.ref
    if progress.get("state") not in ("Progressing", "Paused"):
        held = f" To allow the removal that is held: {ref.command('rollout approve', '--removal')}"
        see = f" See: addonset rollout status {name}"
        raise UserError(f"No rollout of {ref} is under way.{held if dig(status, 'removal', 'id') else see}")
    if revision and not progress["revision"].startswith(revision):
        raise UserError(
            f"The revision being rolled out is {progress['revision']}, not {revision}. Nothing was approved."
        )
    current, approved = progress["revision"], approved_stages(addon_set, progress["revision"])
    stage = _stage_to_approve(addon_set, progress, approved, stage)
    value = ",".join(f"{current}/{each}" for each in dict.fromkeys([*approved, stage]))
    await read.annotate(client, ref, {names.ROLLOUT_APPROVE: value})
    return stage, current


async def approve_removal(client: Client, addon_set: AddonSet, status: Json) -> str:
    """Gives the removal that was approved, in the words of the set's status."""
    removal, ref = status.get("removal") or {}, addon_set.ref
    if not removal.get("id") or status.get("observedGeneration") != addon_set.generation:
        raise UserError(f"No removal of {ref} is held. See: {ref.command('status')}")
    await read.annotate(client, ref, {names.REMOVAL_APPROVE: f"{removal['id']}@{_request_token()}"})
    return str(removal["message"])


def only_an_uninstall_waits(status: Json) -> bool:
    """Then a plain approval is for the stage that the uninstall has reached."""
    under_way = dig(status, "rollout", "state") in ("Progressing", "Paused")
    return dig(status, "removal", "state") == "AwaitingApproval" and not under_way


async def pause(client: Client, ref: SetRef) -> None:
    await read.annotate(client, ref, {names.ROLLOUT_PAUSE: "true"})


async def _is_undone(client: Client, ref: SetRef, status: Json) -> bool:
    """Status says so once the undo is applied, and reading it needs no right to Secrets."""
    if conditions.find(status.get("conditions"), "ResourcesApplied").get("reason") == Reason.ROLLED_BACK:
        return True
    stored = await read.load_history(client, ref)
    return stored is not None and stored.history.rolling_back


async def resume(client: Client, addon_set: AddonSet, status: Json) -> Resumed:
    """End a pause; or else try a revision that was halted, rolled back or undone again."""
    ref, stopped = addon_set.ref, progress_of(status)["state"] in (*STOPPED, "RollingBack")
    if is_paused(addon_set):
        await read.annotate(client, ref, {names.ROLLOUT_PAUSE: None})
        return Resumed.UNPAUSED_BUT_STOPPED if stopped else Resumed.UNPAUSED
    if stopped or await _is_undone(client, ref, status):
        await read.annotate(client, ref, {names.ROLLOUT_RESUME: _request_token()})
        return Resumed.RETRIED
    cache = await read.load_cache(client, ref.namespace)
    if any("displaced" in entry for _, entry in cache.entries_of(ref)):
        await read.annotate(client, ref, {names.TAKE_OVER: _request_token()})
        return Resumed.TAKEN_BACK
    return Resumed.NOTHING


async def undo(client: Client, addon_set: AddonSet, to: str) -> RevisionRecord:
    kept = undo_target((await _stored(client, addon_set.ref)).history, addon_set, to)
    await read.annotate(client, addon_set.ref, {names.ROLLOUT_UNDO: f"{kept.id}@{_request_token()}"})
    return kept


async def refresh(client: Client, ref: SetRef, *, hard: bool) -> None:
    await read.annotate(client, ref, {names.HARD_REFRESH if hard else names.REFRESH: _request_token()})


async def restore(client: Client, addon_set: AddonSet, wanted: str) -> None:
    """`wanted` is KIND/NAMESPACE/NAME, or KIND/NAME for an object without a namespace."""
    if not re.fullmatch(r"[A-Za-z0-9]+(/[^/@\s]+){1,2}", wanted):
        raise UserError(
            f"{wanted!r} names no object. Give KIND/NAMESPACE/NAME, or KIND/NAME if it has no namespace."
        )
    if addon_set.spec.once:
        raise UserError(f"{addon_set.ref} has strategy ApplyOnce, which never creates an object again.")
    await read.annotate(client, addon_set.ref, {names.RESTORE: f"{wanted}@{_request_token()}"})
