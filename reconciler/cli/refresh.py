"""`addonset refresh`: ask the sources again, now."""

import click

from reconciler.api.sets import SetRef
from reconciler.cli.options import Management, connected
from reconciler.operations import read, rollout


@click.command()
@click.argument("name", metavar="SET")
@click.option(
    "--hard", is_flag=True, help="Also download and render again, apply every object, and retry failed hooks."
)
@connected
async def refresh(management: Management, name: str, hard: bool) -> None:
    """Resolve the set's tags, ranges and branches again."""
    ref = SetRef.of(await read.require_set(management.client, management.namespace, name))
    await rollout.refresh(management.client, ref, hard=hard)
    click.echo(
        f"Asked for a {'hard ' if hard else ''}refresh of {ref}. To see it arrive: addonset wait {name}"
    )
