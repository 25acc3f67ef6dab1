"""The `addonset` command. Each subcommand is imported only when it is run, which keeps start-up short."""

import importlib
import os
import sys

import click

from reconciler.api.errors import UserError
from reconciler.cli.terminal import printable

COMMANDS = (
    "cluster",
    "completion",
    "demo",
    "install",
    "migrate",
    "pack",
    "plan",
    "refresh",
    "render",
    "rollout",
    "run",
    "sandbox",
    "status",
    "ui",
    "uninstall",
    "versions",
    "wait",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"reconciler.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="addonset")
@click.option("--kubeconfig", metavar="FILE", help="The kubeconfig of the management cluster.")
@click.option("--context", metavar="NAME", help="The context to use in it.")
@click.option("-n", "--namespace", metavar="NAME", help="The namespace of the sets and clusters.")
@click.pass_context
def addonset(ctx: click.Context, /, **given: str | None) -> None:
    """Put the same addons on many Kubernetes clusters, and upgrade them safely."""
    # As in kubectl, these may stand before the subcommand too.
    ctx.obj = given


def main() -> None:
    try:
        addonset(prog_name="addonset")
    except UserError as error:
        click.echo(f"error: {printable(str(error))}", err=True)
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
