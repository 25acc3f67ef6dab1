"""`addonset wait`: for scripts that must not go on before the fleet has an edit."""

import asyncio
import re
import time

import click

from reconciler.api.base import DURATION_PATTERN, seconds
from reconciler.api.errors import UserError
from reconciler.api.sets import SetRef
from reconciler.api.wording import counted
from reconciler.cli.files import warn
from reconciler.cli.options import Management, argocd_option, connected
from reconciler.cli.terminal import printable
from reconciler.kube.errors import ApiError, Unreachable
from reconciler.operations import read
from reconciler.operations.wait import pending
from reconciler.sources.local import live_lookup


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
    type=click.Choice(["ready", "applied"], case_sensitive=False),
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
    client, began = management.client, time.monotonic()
    ref = SetRef.of(await read.require_set(client, management.namespace, name))
    said, lack = "", "the management cluster does not answer"
    while True:
        asked = time.monotonic()
        try:
            async with asyncio.timeout(max(began + timeout - asked, 5)):
                obj = await read.require_set(client, management.namespace, f"{ref.kind}/{ref.name}")
                cache = await read.load_cache(client, ref.namespace, obj, exact=True, argocd=argocd)
                lack = await pending(
                    cache,
                    live_lookup(client),
                    healthy=goal == "ready",
                    allow_unreachable=allow_unreachable,
                )
        except Unreachable as error:
            lack = str(error)
        except ApiError as error:
            if error.code < 500 and error.code != 429:
                raise
            lack = str(error)
        except TimeoutError:
            pass
        now = time.monotonic()
        if not lack:
            counts = obj["status"]["clusters"]
            if not counts["matched"]:
                warn("No cluster matches the set's clusterSelector. See: addonset cluster list")
            skipped = f" ({counts['skipped']} skipped)" if counts["skipped"] else ""
            click.echo(
                f"{ref} is {goal} on {counted(counts[goal], 'cluster')} of {counts['matched']}{skipped}."
            )
            return
        if now - began >= timeout:
            raise UserError(f"{ref} is not {goal} after {timeout:g}s: {lack}")
        if lack != said and now - began > 2:
            click.echo(f"Waiting: {printable(said := lack)}", err=True)
        await asyncio.sleep(
            min(max((now - began) / 10, 0.1, 3 * (now - asked)), 5, max(began + timeout - now, 0))
        )
