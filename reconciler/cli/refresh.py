"""`addonset refresh`: ask the sources again, now."""

import secrets

import click

from reconciler.api import names
from reconciler.api.base import timestamp
from reconciler.api.sets import SetRef
from reconciler.cli.options import Management, connected
from reconciler.operations import read


def request_token() -> str:
    """A request annotation acts once for each value, so each request needs a new one."""
    return f"{timestamp()}-{secrets.token_hex(3)}"


@click.command()
@click.argument("name", metavar="SET")
@click.option(
    "--hard", is_flag=True, help="Also download and render again, apply every object, and retry failed hooks."
)
@connected
async def refresh(management: Management, name: str, hard: bool) -> None:
    """Resolve the set's tags, ranges and branches again."""
    ref = SetRef.of(await read.require_set(management.client, management.namespace, name))
    await read.annotate(
        management.client, ref, {names.HARD_REFRESH if hard else names.REFRESH: request_token()}
    )
    click.echo(
        f"Asked for a {'hard ' if hard else ''}refresh of {ref}. To see it arrive: addonset wait {name}"
    )
