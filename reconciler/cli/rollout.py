"""`addonset rollout`: shows and steers a rollout. It writes annotations on the set, and never its spec."""

import sys
from typing import Any

import click

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.errors import UserError
from reconciler.api.sets import AddonSet, SetRef
from reconciler.cli.live import Frame, follow
from reconciler.cli.options import Management, connected, output_option
from reconciler.cli.output import change_lines, print_data, show, table, text
from reconciler.cli.refresh import request_token
from reconciler.fleet.rollout.transitions import approved_stages, find_revision, is_paused, undo_target
from reconciler.fleet.status import conditions
from reconciler.operations import read, wait
from reconciler.operations.revision_diff import compare
from reconciler.sources.local import live_lookup

_STOPPED = ("Halted", "RolledBack")
_STYLES = {
    "Passed": "green",
    "Complete": "green",
    "Pending": "dim",
    "Blocked": "red",
    "Halted": "red",
    "RolledBack": "red",
    "Stalled": "red",
}
_BAR = 20

set_argument = click.argument("name", metavar="SET")


@click.group()
def rollout() -> None:
    """Show and steer the rollout of a set's revisions."""


async def _set(management: Management, name: str) -> tuple[AddonSet, Json]:
    obj = await read.require_set(management.client, management.namespace, name)
    return AddonSet.of(obj), obj.get("status") or {}


async def _stored(management: Management, ref: SetRef) -> read.Stored:
    stored = await read.load_history(management.client, ref)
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


def _progress(status: Json) -> Json:
    """The rollout's status; for a set without stages, the whole fleet as one."""
    progress = dict(status.get("rollout") or _as_one_stage(status))
    stalled = conditions.find(status.get("conditions"), "Stalled")
    # An edit that cannot be read cuts no revision, and must not pass for the last one's success.
    if stalled.get("status") == "True" and (progress["state"] == "Complete" or not status.get("rollout")):
        progress |= {"state": "Stalled", "message": stalled["message"]}
    return progress


def _draw(ref: SetRef, progress: Json) -> list[Any]:
    stages = table("STAGE", "STATE", "", "READY", "UPGRADING", "FAILED", "SKIPPED")
    for stage in progress["stages"]:
        filled = _BAR * stage["ready"] // max(stage["clusters"], 1)
        stages.add_row(
            text(stage["name"]),
            text(stage["state"], _STYLES.get(stage["state"], "cyan")),
            text("█" * filled, "green") + text("░" * (_BAR - filled), "dim"),
            text(f"{stage['ready']}/{stage['clusters']}"),
            *(text(stage[key]) for key in ("upgrading", "failed", "skipped")),
        )
    head = text(f"{ref}, revision {progress['revision']}: ", "bold") + text(
        progress["state"], _STYLES.get(progress["state"], "cyan")
    )
    return [head, stages, *([text(progress["message"])] if progress.get("message") else [])]


@rollout.command()
@set_argument
@click.option(
    "-w", "--watch", is_flag=True, help="Follow it until it ends. Exits with 1 unless it is complete."
)
@output_option
@connected
async def status(management: Management, name: str, watch: bool, output: str | None) -> None:
    """Show how far the newest revision has got, stage by stage."""

    async def frame() -> Frame:
        addon_set, now = await _set(management, name)
        progress = _progress(now)
        ended = watch and progress["state"] in ("Complete", "Stalled", *_STOPPED)
        if ended and not await wait.caught_up(addon_set, now, live_lookup(management.client)):
            why = "The set is suspended." if addon_set.suspended else "The controller has not read it yet."
            waiting = {"state": "Pending", "message": f"There is a newer edit. {why}"}
            return waiting, [text(waiting["message"])], False
        return progress, _draw(addon_set.ref, progress), ended

    ref = (await _set(management, name))[0].ref
    last = await follow(management.client, ref.namespace, frame, output, watch)
    if watch and last["state"] != "Complete":
        sys.exit(1)


def _described(resource: Json) -> str:
    """With the start of its digest, since a tag or a branch keeps its name when it moves."""
    digest = resource.get("digest", "").rpartition(":")[2][:12]
    return " ".join(filter(None, [resource["kind"], resource["name"], resource.get("version"), digest]))


@rollout.command()
@set_argument
@output_option
@connected
async def history(management: Management, name: str, output: str | None) -> None:
    """List the kept revisions."""
    ref = (await _set(management, name))[0].ref
    kept = (await _stored(management, ref)).history
    cache = await read.load_cache(management.client, ref.namespace)
    used = [entry.get("revision") for _, entry in cache.entries_of(ref)]
    rows: list[Json] = [
        k.wire() | {"clusters": used.count(k.id), "current": k.id == kept.target} for k in kept.revisions
    ]
    if output:
        print_data(rows, output)
        return
    listing, before = table("NUMBER", "REVISION", "CUT", "OUTCOME", "CLUSTERS", "CHANGED"), list[Json]()
    for row in rows:
        changed = [_described(resource) for resource in row["resources"] if resource not in before]
        outcome = ", ".join(filter(None, [row["outcome"], "current" if row["current"] else ""]))
        cells = (
            row["number"],
            row["id"],
            row["time"],
            outcome or "-",
            row["clusters"],
            ", ".join(changed) or "the spec",
        )
        listing.add_row(*(text(cell, "bold" if row["current"] else "") for cell in cells))
        before = row["resources"]
    show(listing)


@rollout.command()
@set_argument
@click.argument("old", metavar="[FROM]", required=False)
@click.argument("new", metavar="[TO]", required=False)
@output_option
@connected
async def diff(
    management: Management, name: str, old: str | None, new: str | None, output: str | None
) -> None:
    """Compare two kept revisions, given by number or name. By default, the newest and the one before."""
    stored = await _stored(management, (await _set(management, name))[0].ref)
    kept = stored.history.revisions
    after = find_revision(stored.history, new) if new else kept[-1]
    before = find_revision(stored.history, old) if old else kept[max(len(kept) - 2, 0)]
    edits = compare(await stored.revisions.open(before.id), await stored.revisions.open(after.id))
    if output:
        print_data({"from": before.id, "to": after.id, "changes": [edit.wire() for edit in edits]}, output)
        return
    labels = {"create": "added", "change": "changed", "prune": "removed"}
    lines = [line for e in edits for line in change_lines(e.action, e.what, "", e.fields, labels[e.action])]
    show(text(f"Revision {before.id} → {after.id}", "bold"), *(lines or [text("No object differs.")]))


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


@rollout.command()
@set_argument
@click.option("--stage", help="The stage to approve. By default, the next that needs it.")
@click.option("--revision", help="Refuse unless this is the revision being rolled out.")
@connected
async def approve(management: Management, name: str, stage: str | None, revision: str | None) -> None:
    """Let a stage begin, for the revision that is being rolled out and no other."""
    addon_set, now = await _set(management, name)
    progress, ref = now.get("rollout") or {}, addon_set.ref
    if progress.get("state") not in ("Progressing", "Paused"):
        raise UserError(f"No rollout of {ref} is under way. See: addonset rollout status {name}")
    if revision and not progress["revision"].startswith(revision):
        raise UserError(
            f"The revision being rolled out is {progress['revision']}, not {revision}. Nothing was approved."
        )
    current, approved = progress["revision"], approved_stages(addon_set, progress["revision"])
    stage = _stage_to_approve(addon_set, progress, approved, stage)
    value = ",".join(f"{current}/{each}" for each in dict.fromkeys([*approved, stage]))
    await read.annotate(management.client, ref, {names.ROLLOUT_APPROVE: value})
    click.echo(f"Approved stage {stage} of {ref} for revision {current}.")


@rollout.command()
@set_argument
@connected
async def pause(management: Management, name: str) -> None:
    """Give no further cluster its turn. Drift repair and rollback go on."""
    ref = (await _set(management, name))[0].ref
    await read.annotate(management.client, ref, {names.ROLLOUT_PAUSE: "true"})
    click.echo(f"Paused the rollout of {ref}.")


async def _is_undone(management: Management, ref: SetRef, status: Json) -> bool:
    """Status says so once the undo is applied, and reading it needs no right to Secrets."""
    if conditions.find(status.get("conditions"), "ResourcesApplied").get("reason") == "RolledBack":
        return True
    stored = await read.load_history(management.client, ref)
    return stored is not None and stored.history.rolling_back


@rollout.command()
@set_argument
@connected
async def resume(management: Management, name: str) -> None:
    """End a pause; or else try a revision that was halted, rolled back or undone again."""
    addon_set, now = await _set(management, name)
    ref, stopped = addon_set.ref, _progress(now)["state"] in _STOPPED
    if is_paused(addon_set):
        await read.annotate(management.client, ref, {names.ROLLOUT_PAUSE: None})
        again = " Its revision is still stopped: resume once more to try that again." if stopped else ""
        click.echo(f"Ended the pause of {ref}.{again}")
    elif stopped or await _is_undone(management, ref, now):
        await read.annotate(management.client, ref, {names.ROLLOUT_RESUME: request_token()})
        click.echo(f"Resumed {ref}: its newest revision is tried again.")
    else:
        click.echo(f"The rollout of {ref} is neither paused nor stopped.")


@rollout.command()
@set_argument
@click.option(
    "--to",
    "--to-revision",
    "to",
    default="previous",
    metavar="REVISION",
    help="A number or a name. By default, the last good one.",
)
@connected
async def undo(management: Management, name: str, to: str) -> None:
    """Return every cluster to an earlier revision at once, and hold it there until the next edit."""
    addon_set, _ = await _set(management, name)
    kept = undo_target((await _stored(management, addon_set.ref)).history, addon_set, to)
    await read.annotate(
        management.client, addon_set.ref, {names.ROLLOUT_UNDO: f"{kept.id}@{request_token()}"}
    )
    click.echo(
        f"{addon_set.ref} goes back to revision {kept.id} (number {kept.number}), until the next edit."
    )
