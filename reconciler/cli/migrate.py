"""`addonset migrate`: from ClusterResourceSets to sets, without touching a pod."""

from collections.abc import AsyncIterator, Iterator

import click
from rich.text import Text

from reconciler.api import names
from reconciler.api.errors import UserError
from reconciler.api.sets import ADDON_SET
from reconciler.api.wording import counted, some
from reconciler.cli.options import Management, all_namespaces_option, connected
from reconciler.cli.output import change_lines, show, text
from reconciler.kube.client import Client
from reconciler.kube.discovery import Discovery
from reconciler.manifests.documents import dump_yaml
from reconciler.operations.migrate import apply as steps
from reconciler.operations.migrate.cluster_resource_set import KIND, ClusterResourceSet, find_old_sets
from reconciler.operations.migrate.preflight import MigrateOptions, Preflight, preflight


def _intentions(found: Preflight) -> Iterator[str]:
    old = found.old
    if old.pause is None:
        yield "Would pause it."
    yield from (f"Would free {source.what} from its ownership." for source in found.sources if source.owned)
    if found.existing:
        yield f"{old.ref} exists. To delete the old one: addonset migrate --finish"
        return
    strategy, clusters = old.converted()["spec"]["strategy"], counted(found.applied, "cluster")
    if strategy == "ApplyOnce":
        yield f"Would carry over what was applied on {clusters}."
    else:
        yield f"Would adopt its objects on {clusters}."
    if found.further:
        yield f"Would install on {some(found.further, 8)}, where the old set has applied nothing."
    yield f"Would create {old.ref}, with strategy {strategy}."


def _findings(found: Preflight) -> Iterator[Text]:
    for group in found.changes:
        yield text(f"  On {some([cluster.name for cluster in group.clusters], 8)}:")
        for change in group.changes:
            yield from change_lines(change.action, change.key, change.note, change.fields)
    yield from (text(f"  Note: {note}", "yellow") for note in found.notes)


async def _migrate(
    client: Client, old: ClusterResourceSet, options: MigrateOptions, apply: bool
) -> AsyncIterator[str]:
    found = await preflight(client, old, options)
    if findings := list(_findings(found)):
        show(*findings)
    if found.obstacles:
        raise UserError(" ".join(found.obstacles))
    if apply:
        async for step in steps.take_over(client, found, options):
            yield step
    else:
        for intention in _intentions(found):
            yield intention


@click.command()
@click.argument("wanted", metavar="[NAME]...", nargs=-1)
@click.option("--apply", is_flag=True, help="Pause the old sets, free their sources and create the new ones.")
@click.option("--export", is_flag=True, help="Print the new sets, and change nothing.")
@click.option("--finish", is_flag=True, help="Delete the old sets whose successors are applied.")
@click.option("--allow-changes", is_flag=True, help="Go on though the new set would change live objects.")
@click.option("--allow-unreachable", is_flag=True, help="Go on without clusters that cannot be reached.")
@click.option(
    "--allow-exec",
    metavar="COMMAND",
    multiple=True,
    help="Let cluster kubeconfigs run this credential plugin.",
)
@all_namespaces_option
@connected
async def migrate(
    management: Management,
    wanted: tuple[str, ...],
    apply: bool,
    export: bool,
    finish: bool,
    allow_changes: bool,
    allow_unreachable: bool,
    allow_exec: tuple[str, ...],
    all_namespaces: bool,
) -> None:
    """Convert ClusterResourceSets, all or those named. Without a flag, it only shows the plan."""
    if export and (apply or finish):
        raise click.UsageError("--export changes nothing, so it goes with neither --apply nor --finish.")
    if apply and finish:
        raise click.UsageError("Give --apply first, look at `addonset status`, and then give --finish.")
    client, options = management.client, MigrateOptions(allow_changes, allow_unreachable, allow_exec)
    where = "any namespace" if all_namespaces else f"namespace {management.namespace}"
    olds = await find_old_sets(client, "" if all_namespaces else management.namespace, wanted)
    if absent := sorted(set(wanted) - {old.ref.name for old in olds}):
        raise UserError(f"There is no {KIND} {some(absent)} in {where}.")
    if not olds:
        click.echo(f"There are no {KIND}s in {where}.", err=export)
        return
    if export:
        click.echo(dump_yaml(old.converted() for old in olds), nl=False)
        return
    if not await Discovery(client).find(names.API_VERSION, ADDON_SET):
        raise UserError("This cluster does not serve AddonSets yet. Run: addonset install")
    stopped = []
    for old in olds:
        show(text(f"{KIND} {old.ref.namespace}/{old.ref.name}", "bold"))
        work = steps.finish(client, old, options) if finish else _migrate(client, old, options, apply)
        try:
            async for line in work:
                show(text(f"  {line}"))
        except UserError as error:
            show(text(f"  Stopped: {error}", "red"))
            stopped.append(old.ref.name)
    if stopped:
        raise UserError(f"{some(stopped)} cannot go on, for the reason shown. Mend that, and run this again.")
    if not (apply or finish):
        click.echo("Nothing was changed. To do this, add --apply.")
    elif not finish:
        click.echo("Once `addonset status` looks right: addonset migrate --finish")
