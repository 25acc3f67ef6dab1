"""The options that commands share with kubectl, and the connection that they make."""

import asyncio
import functools
import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

import click
import uvloop

from reconciler.api.errors import UserError
from reconciler.kube import kubeconfig
from reconciler.kube.client import Client

T = TypeVar("T")

kubeconfig_option = click.option(
    "--kubeconfig", metavar="FILE", help="The kubeconfig of the management cluster."
)
context_option = click.option("--context", metavar="NAME", help="The context to use in it.")
namespace_option = click.option(
    "-n", "--namespace", metavar="NAME", help="The namespace; by default, the context's."
)
all_namespaces_option = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
argocd_option = click.option(
    "--argocd-clusters", "argocd", is_flag=True, help="See Argo CD's clusters before any has a binding."
)
output_option = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data instead of text."
)


def given(name: str, value: str | None) -> str | None:
    """An option of the command, or else the same one from before the command's name."""
    return value or (click.get_current_context().find_root().obj or {}).get(name)


@dataclass(frozen=True, slots=True)
class Management:
    client: Client
    namespace: str
    kubeconfig: str | None = None


def connection_options(command: Callable[..., T]) -> Callable[..., T]:
    return kubeconfig_option(context_option(namespace_option(command)))


def _report_background_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop calls it fatal when TLS data arrives as we hang up. The request has had its own error."""
    in_tls = isinstance(context.get("protocol"), uvloop.loop.SSLProtocol)  # type: ignore[attr-defined]
    if not (in_tls and isinstance(context.get("exception"), RuntimeError)):
        loop.default_exception_handler(context)


def with_management(command: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., T]:
    """Run an async command, with the connection options turned into a Management as its first argument."""

    @functools.wraps(command)
    def run(**options: Any) -> T:
        path, context, namespace = (
            given(name, options.pop(name)) for name in ("kubeconfig", "context", "namespace")
        )
        credentials = kubeconfig.load(path, context)
        namespace = namespace or credentials.namespace or "default"
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", namespace):
            raise UserError(f"{namespace!r} is not the name of a namespace.")

        async def main() -> T:
            asyncio.get_running_loop().set_exception_handler(_report_background_error)
            async with Client(credentials, width=16) as client:
                return await command(Management(client, namespace, path), **options)

        return uvloop.run(main())

    return run


def connected(command: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., T]:
    return connection_options(with_management(command))
