"""`addonset plan`: what would change on every cluster, and which settings are worth making."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import click
from rich.text import Text

from reconciler.api.encoding import Json
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.sets import GLOBAL_SET, AddonSet, SetRef, api_path
from reconciler.api.wording import counted, some
from reconciler.cli.files import warn
from reconciler.cli.options import (
    Management,
    argocd_option,
    connection_options,
    output_option,
    with_management,
)
from reconciler.cli.output import change_lines, print_data, show, text
from reconciler.cli.standins import StandIns
from reconciler.cli.terminal import printable
from reconciler.fleet.status.reports import OUT_OF_REACH
from reconciler.kube.errors import ApiError
from reconciler.manifests.documents import dump_yaml
from reconciler.operations import read
from reconciler.operations.plan import FleetPlan, Group, plan_fleet
from reconciler.sources.local import live_lookup

NO_CHANGE, CHANGES, ERROR = 0, 1, 2


async def _the_set(management: Management, name: str, files: StandIns) -> Json:
    client = management.client
    for ref in read.candidates(management.namespace, name):
        if obj := files.take_set(ref):
            namespace = "" if ref.kind == GLOBAL_SET else obj["metadata"].get("namespace", ref.namespace)
            obj = obj | {"metadata": obj["metadata"] | {"namespace": namespace}}
            try:
                params = {"dryRun": "All", "fieldValidation": "Strict"}
                await client.request("POST", api_path(ref.kind, namespace), obj, params=params)
            except ApiError as error:
                if error.code in (400, 422):  # Without the right to create one, it is checked only here.
                    raise UserError(f"The set in the files is not valid: {error}") from None
            return obj
    return await read.require_set(client, management.namespace, name)


def _unused(ref: SetRef, files: StandIns) -> str:
    return printable(
        f"{ref} does not use {some(files.unused())}."
        " Check the names and namespaces; for manifests, pipe in `addonset pack`."
    )


def _names(group: Group, ref: SetRef) -> list[str]:
    return [cluster.name if ref.namespace else cluster.id for cluster in group.clusters]


def _data(ref: SetRef, result: FleetPlan) -> Json:
    groups = []
    for group in result.groups:
        error = (
            {"error": {"reason": group.error.reason, "message": group.error.message}} if group.error else {}
        )
        skipped = {"skipped": group.skipped} if group.skipped else {}
        groups.append(
            {"clusters": _names(group, ref), "changes": [c.wire() for c in group.changes], **error, **skipped}
        )
    advice = [item._asdict() for item in result.advice]
    return {
        "set": ref._asdict(),
        "revision": result.revision,
        "groups": groups,
        "advice": advice,
        "notes": result.notes,
    }


def _group_lines(ref: SetRef, group: Group) -> Iterator[Text]:
    head = text(f"{counted(len(group.clusters), 'cluster')} ({some(_names(group, ref), 8)}): ", "bold")
    if group.error:
        yield head + text(f"{group.error.reason}: {group.error}", "red")
        return
    tally = ", ".join(
        f"{number} {action}" for action, number in Counter(c.action for c in group.changes).items()
    )
    timings = list(dict.fromkeys(change.timing for change in group.changes if change.timing))
    yield head + text(f"skipped, {group.skipped}" if group.skipped else tally or "no changes")
    step = ""
    for change in group.changes:
        if change.step != step and (
            label := change.step or ("then" if change.action in ("prune", "release", "keep") else "objects")
        ):
            yield text(f" {label}:", "dim")
        step = change.step
        note = f"{change.reason}: {change.note}" if change.reason else change.note
        note = "; ".join(filter(None, [note, change.timing if len(timings) > 1 else ""]))
        yield from change_lines(change.action, change.key, note, change.fields)
    if len(timings) == 1:
        yield text(f"  All of this is {timings[0]}.", "cyan")


def _lines(ref: SetRef, result: FleetPlan) -> Iterator[Text]:
    yield text(f"{ref}, revision {result.revision}", "bold")
    yield from (text(note, "yellow") for note in result.notes)
    for group in result.groups:
        yield Text()
        yield from _group_lines(ref, group)
    for item in result.advice:
        yield Text()
        yield text("Advice: ", "bold cyan") + text(item.reason)
        yield from (text(f"  {line}", "cyan") for line in dump_yaml([{"spec": item.spec}]).splitlines())


def _exit_code(result: FleetPlan, allow_unreachable: bool, fail_on_refusal: bool) -> int:
    errors = [group.error for group in result.groups if group.error]
    actions = {change.action for group in result.groups for change in group.changes}
    if any(not (allow_unreachable and error.reason in OUT_OF_REACH) for error in errors):
        return ERROR
    if fail_on_refusal and "refuse" in actions:
        return ERROR
    return CHANGES if actions - {"keep"} else NO_CHANGE


@with_management
async def _plan(
    management: Management,
    name: str,
    filenames: tuple[str, ...],
    output: str | None,
    allow_unreachable: bool,
    fail_on_refusal: bool,
    refresh: bool,
    allow_exec: tuple[str, ...],
    argocd: bool,
) -> int:
    client = management.client
    files = StandIns(filenames, live_lookup(client))
    if filenames and not files.objects:
        raise UserError("The files hold no objects. Did the command that writes them fail?")
    obj = await _the_set(management, name, files)
    ref = AddonSet.of(obj, strict="uid" not in obj["metadata"]).ref
    cache = await read.load_cache(client, ref.namespace, exact=True, argocd=argocd)
    if ref.kind == GLOBAL_SET:
        cache.namespaces = (await read.load_cache(client, "", obj, exact=True)).namespaces
    for cluster in files.clusters(ref.namespace or management.namespace):
        live = cache.clusters.get(cluster.key)
        cache.clusters[cluster.key] = (
            replace(cluster, has_kubeconfig=live.has_kubeconfig) if live else cluster
        )
    try:
        result = await plan_fleet(client, obj, cache, files, allow_exec, refresh=refresh)
    except Problem as problem:
        if files.unused() and problem.reason == Reason.SOURCE_NOT_FOUND:
            warn(_unused(ref, files))
        raise
    if filenames and len(files.unused()) == len(files.objects):
        raise UserError(_unused(ref, files))  # "No changes" would let the edit through a gate unseen.
    if files.unused():
        warn(_unused(ref, files))
    if output:
        print_data(_data(ref, result), output)
    else:
        show(*_lines(ref, result))
    return _exit_code(result, allow_unreachable, fail_on_refusal)


@click.command()
@click.argument("name", metavar="SET")
@click.option(
    "-f",
    "--filename",
    "filenames",
    metavar="FILE",
    multiple=True,
    help="Sets, sources and clusters to use in place of the live ones.",
)
@click.argument("more", metavar="", nargs=-1)
@click.option("--refresh", is_flag=True, help="Resolve tags and branches anew, as addonset refresh would.")
@click.option("--allow-unreachable", is_flag=True, help="A cluster that cannot be reached is no error.")
@click.option("--fail-on-refusal", is_flag=True, help="Exit with 2 if a cluster would refuse an object.")
@click.option(
    "--allow-exec",
    metavar="COMMAND",
    multiple=True,
    help="Let cluster kubeconfigs run this credential plugin.",
)
@argocd_option
@output_option
@connection_options
def plan(filenames: tuple[str, ...], more: tuple[str, ...], **options: object) -> None:
    """Show what would change on every cluster, and recommend settings. Writes nothing.

    Exits with 0 if nothing would change, 1 if something would, and 2 on an error.
    """
    if more and not filenames:
        raise click.UsageError("Files follow -f.")
    try:
        sys.exit(_plan(filenames=filenames + more, **options))
    except UserError as error:
        click.echo(f"error: {printable(str(error))}", err=True)
        sys.exit(ERROR)
    except Exception as error:  # Python would exit with 1, which a gate reads as a plan.
        click.echo(f"error: no plan could be made: {type(error).__name__}: {printable(str(error))}", err=True)
        sys.exit(ERROR)
