"""`addonset ui`: the dashboard."""

import socket

import click
from aiohttp import web

from reconciler.api.errors import UserError
from reconciler.cli.options import Management, all_namespaces_option, connected
from reconciler.dashboard.mirror import Mirror
from reconciler.dashboard.server import application
from reconciler.operations import read


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8420, show_default=True, help="0 picks a free one."
)
@all_namespaces_option
@connected
async def ui(management: Management, port: int, all_namespaces: bool) -> None:
    """Serve a read-only dashboard on 127.0.0.1, with your own rights, until Ctrl-C."""
    client, namespace = management.client, "" if all_namespaces else management.namespace
    mirror = Mirror(client, namespace, await read.load_cache(client, namespace))
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise UserError(f"Cannot listen on 127.0.0.1:{port}. Choose another --port.") from None
    runner = web.AppRunner(application(mirror), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        click.echo(f"The dashboard is at http://127.0.0.1:{listener.getsockname()[1]}/")
        await mirror.run()
    finally:
        await runner.cleanup()
