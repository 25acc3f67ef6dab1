"""`addonset wait`: for scripts that must not go on before the fleet has an edit."""

import re

import click

from reconciler.api.base import DURATION_PATTERN, seconds
from reconciler.api.sets import SetRef
from reconciler.api.wording import counted
from reconciler.cli.files import warn
from reconciler.cli.options import Management, argocd_option, connected
from reconciler.cli.terminal import printable
from reconciler.operations import read
from reconciler.operations.wait import wait_for


def _duration(_: click.Context, __: click.Parameter, value: str) -> float:
    if value.isdecimal():
        return float(value)
    if not re.fullmatch(DURATION_PATTERN, value):
        raise click.BadParameter("give a duration such as 90s or 10m")
    return seconds(value)


@click.command()
@click.argument("name", metavar="SET")
@click.option(
    "--for",
    "goal",
    type=click.Choice(["ready", "applied", "up-to-date"], case_sensitive=False),
    default="ready",
    show_default=True,
)
@click.option(
    "--timeout",
    metavar="DURATION",
    default="10m",
    show_default=True,
    callback=_duration,
    help="0 checks once.",
)
@click.option("--allow-unreachable", is_flag=True, help="Do not wait for clusters that cannot be reached.")
@argocd_option
@connected
async def wait(
    management: Management, name: str, goal: str, timeout: float, allow_unreachable: bool, argocd: bool
) -> None:
    """Wait until the set and its sources, as they are now, are Ready on the clusters that match now."""
    obj = await wait_for(
        management.client,
        management.namespace,
        name,
        lambda lack: click.echo(f"Waiting: {printable(lack)}", err=True),
        goal=goal,
        timeout=timeout,
        allow_unreachable=allow_unreachable,
        argocd=argocd,
    )
    ref, counts = SetRef.of(obj), obj["status"]["clusters"]
    if not counts["matched"]:
        warn("No cluster matches the set's clusterSelector. See: addonset cluster list")
    if stale := read.not_applied(obj["status"]):
        warn(stale)
    skipped = f" ({counts['skipped']} skipped)" if counts["skipped"] else ""
    click.echo(
        f"{ref} is {goal} on"
        f" {counted(counts['applied' if goal == 'applied' else 'ready'], 'cluster')} of"
        f" {counts['matched']}{skipped}."
    )
