"""`addonset uninstall`: removes the controller, and leaves every addon running."""

import click

from reconciler.api.wording import counted
from reconciler.cli.install import print_step
from reconciler.cli.options import Management, connected, given
from reconciler.operations import install as operation


@click.command()
@click.option("--crds", "with_crds", is_flag=True, help="Also delete the API, with every set and history.")
@connected
async def uninstall(management: Management, with_crds: bool) -> None:
    """Remove the controller. The addons keep running, whatever a set's deletionPolicy."""
    asked = given("namespace", click.get_current_context().params["namespace"])
    sets = await operation.uninstall(management.client, asked, print_step, with_crds=with_crds)
    kept = "" if with_crds else f" So do the API and {counted(sets, 'set')}, which --crds deletes."
    click.echo(f"Uninstalled. The addons, the sources and the controller's namespace stay.{kept}")
