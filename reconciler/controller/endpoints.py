"""What `--listen` serves: /metrics, /healthz and /readyz."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from reconciler.api.errors import UserError
from reconciler.controller.leases import Leases
from reconciler.fleet.manager import Manager


@asynccontextmanager
async def serving(
    address: tuple[str, int], fleet: Manager, leases: Leases, registry: CollectorRegistry
) -> AsyncIterator[None]:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthz(_: web.Request) -> web.Response:
        stuck = fleet.stuck()
        return web.Response(text=f"{stuck or 'ok'}\n", status=500 if stuck else 200)

    async def readyz(_: web.Request) -> web.Response:
        ready = fleet.running and leases.valid
        return web.Response(
            text="ok\n" if ready else "this replica holds no Lease\n", status=200 if ready else 503
        )

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address).start()
        except OSError as error:
            raise UserError(f"Cannot listen on {address[0]}:{address[1]}: {error.strerror}.") from None
        yield
    finally:
        await runner.cleanup()
