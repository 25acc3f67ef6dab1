"""`addonset rollout`: shows and steers a rollout."""

import sys
from typing import Any

import click

from reconciler.api.encoding import Json
from reconciler.api.sets import AddonSet, SetRef
from reconciler.cli.live import Frame, follow
from reconciler.cli.options import Management, connected, output_option
from reconciler.cli.output import change_lines, print_data, show, table, text
from reconciler.operations import read, wait
from reconciler.operations import rollout as operation
from reconciler.operations.rollout import Resumed
from reconciler.sources.local import live_lookup

_STYLES = {
    "Passed": "green",
    "Complete": "green",
    "Pending": "dim",
    "Blocked": "red",
    "Halted": "red",
    "RolledBack": "red",
    "RollingBack": "red",
    "Stalled": "red",
}
_BAR = 20
_RESUMED = {
    Resumed.UNPAUSED: "Ended the pause of {ref}.",
    Resumed.UNPAUSED_BUT_STOPPED: (
        "Ended the pause of {ref}. Its revision is still stopped: resume once more to try that again."
    ),
    Resumed.RETRIED: "Resumed {ref}: its newest revision is tried again.",
    Resumed.TAKEN_BACK: "{ref} takes its clusters back from the other management cluster.",
    Resumed.NOTHING: "The rollout of {ref} is neither paused nor stopped.",
}

set_argument = click.argument("name", metavar="SET")


@click.group()
def rollout() -> None:
    """Show and steer the rollout of a set's revisions."""


async def _set(management: Management, name: str) -> tuple[AddonSet, Json]:
    obj = await read.require_set(management.client, management.namespace, name)
    return AddonSet.of(obj), obj.get("status") or {}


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
        progress = operation.progress_of(now)
        ended = watch and progress["state"] in ("Complete", "Stalled", *operation.STOPPED)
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
    rows = await operation.history(management.client, ref)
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
    ref = (await _set(management, name))[0].ref
    before, after, edits = await operation.diff(management.client, ref, old, new)
    if output:
        print_data({"from": before, "to": after, "changes": [edit.wire() for edit in edits]}, output)
        return
    labels = {"create": "added", "change": "changed", "prune": "removed"}
    lines = [line for e in edits for line in change_lines(e.action, e.what, "", e.fields, labels[e.action])]
    show(text(f"Revision {before} → {after}", "bold"), *(lines or [text("No object differs.")]))


@rollout.command()
@set_argument
@click.option("--stage", help="The stage to approve. By default, the next that needs it.")
@click.option("--revision", help="Refuse unless this is the revision being rolled out.")
@click.option("--removal", is_flag=True, help="Allow the removal that is held now, and no later one.")
@connected
async def approve(
    management: Management, name: str, stage: str | None, revision: str | None, removal: bool
) -> None:
    """Let a stage begin, for the revision that is being rolled out and no other."""
    addon_set, now = await _set(management, name)
    if removal and (stage or revision):
        raise click.UsageError("--removal takes neither --stage nor --revision.")
    if removal or (not (stage or revision) and operation.only_an_uninstall_waits(now)):
        held = await operation.approve_removal(management.client, addon_set, now)
        show(text(f"Approved this removal of {addon_set.ref}, and no later one:"), text(held, "dim"))
        return
    stage, current = await operation.approve(management.client, addon_set, now, stage, revision, name)
    click.echo(f"Approved stage {stage} of {addon_set.ref} for revision {current}.")


@rollout.command()
@set_argument
@connected
async def pause(management: Management, name: str) -> None:
    """Give no further cluster its turn. Drift repair and rollback go on."""
    ref = (await _set(management, name))[0].ref
    await operation.pause(management.client, ref)
    click.echo(f"Paused the rollout of {ref}.")


@rollout.command()
@set_argument
@connected
async def resume(management: Management, name: str) -> None:
    """End a pause; or else try a stopped revision again; or else take back clusters managed elsewhere."""
    addon_set, now = await _set(management, name)
    click.echo(_RESUMED[await operation.resume(management.client, addon_set, now)].format(ref=addon_set.ref))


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
    kept = await operation.undo(management.client, addon_set, to)
    click.echo(
        f"{addon_set.ref} goes back to revision {kept.id} (number {kept.number}), until the next edit."
    )
