"""`addonset refresh`: ask the sources again, now."""

import click

from reconciler.api.sets import AddonSet
from reconciler.cli.options import Management, connected
from reconciler.operations import read, rollout


@click.command()
@click.argument("name", metavar="SET")
@click.option(
    "--hard", is_flag=True, help="Also download and render again, apply every object, and retry failed hooks."
)
@click.option(
    "--restore",
    metavar="KIND/NAMESPACE/NAME",
    help="Only create this object again, on the clusters that have lost it.",
)
@connected
async def refresh(management: Management, name: str, hard: bool, restore: str | None) -> None:
    """Resolve the set's tags, ranges and branches again."""
    if hard and restore:
        raise click.UsageError("Give --hard or --restore, not both.")
    addon_set = AddonSet.of(await read.require_set(management.client, management.namespace, name))
    ref = addon_set.ref
    if restore:
        await rollout.restore(management.client, addon_set, restore)
        click.echo(f"Asked {ref} to restore {restore} wherever it is missing.")
        return
    await rollout.refresh(management.client, ref, hard=hard)
    click.echo(
        f"Asked for a {'hard ' if hard else ''}refresh of {ref}. To see it arrive: addonset wait {name}"
    )
