import asyncio

import click
from click.testing import CliRunner

from reconciler.cli.options import connected


def run(cluster, command):
    arguments = ["--kubeconfig", str(cluster.kubeconfig)]
    CliRunner().invoke(click.command()(connected(command)), arguments, catch_exceptions=False)


def test_a_command_that_hangs_up_during_a_tls_handshake_prints_no_traceback(cluster, caplog):
    async def hang_up(management):
        # A watch that ends at once does this. The delays spread the hang-ups over the whole handshake.
        for delay in range(100):
            requests = [asyncio.create_task(management.client.get("/version")) for _ in range(8)]
            await asyncio.wait(requests, timeout=delay / 5000, return_when=asyncio.FIRST_COMPLETED)
            for request in requests:
                request.cancel()
            await asyncio.wait(requests)

    run(cluster, hang_up)
    assert "Traceback" not in caplog.text


def test_any_other_error_in_the_background_is_still_printed(cluster, caplog):
    def fail():
        raise RuntimeError("unforeseen")

    async def command(_):
        asyncio.get_running_loop().call_soon(fail)
        await asyncio.sleep(0)

    run(cluster, command)
    assert "RuntimeError: unforeseen" in caplog.text
