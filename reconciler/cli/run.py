"""`addonset run`: the controller."""

import gc
import os
import re
import resource
import sys
from contextlib import suppress

import click
import uvloop

from reconciler.api import names
from reconciler.api.spec import RemovalLimit
from reconciler.cli.options import context_option, given, kubeconfig_option
from reconciler.fleet.runtime.services import Options
from reconciler.kube import kubeconfig as kubeconfigs


def _address(_: click.Context, __: click.Parameter, value: str | None) -> tuple[str, int] | None:
    if value is None:
        return None
    host, colon, port = value.rpartition(":")
    if not (colon and host and port.isdecimal() and int(port) < 65536):
        raise click.BadParameter("give HOST:PORT, such as 127.0.0.1:8080")
    return host.strip("[]"), int(port)


def _removal_limit(_: click.Context, __: click.Parameter, value: str | None) -> RemovalLimit | None:
    if value is None:
        return None
    parts = [
        re.fullmatch(r"(clusters|objects)=(\d{1,9}|100%|\d{1,2}%)", part.strip(), re.ASCII)
        for part in value.split(",")
    ]
    given = {part[1]: part[2] if part[2].endswith("%") else int(part[2]) for part in parts if part}
    if len(given) != len(parts):
        raise click.BadParameter("give numbers or percentages, such as clusters=25%,objects=50%")
    return RemovalLimit.model_validate(given)


def _tune_process() -> None:
    # While a thread parses a large addon, the event loop waits this long for each turn.
    sys.setswitchinterval(0.0002)
    # Passes leave few cycles, and at the default thresholds the collector walks the whole fleet for them.
    gc.freeze()
    gc.set_threshold(10_000, 10, 10)
    # Each cluster takes a connection or more.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@click.command()
@kubeconfig_option
@context_option
@click.option(
    "-n",
    "--watch-namespace",
    "--namespace",
    "namespaces",
    metavar="NAME",
    multiple=True,
    help="Serve only this namespace, and no GlobalAddonSets. May be repeated. By default, all.",
)
@click.option("-A", "--all-namespaces", is_flag=True, expose_value=False, hidden=True)
@click.option(
    "--controller-namespace",
    metavar="NAME",
    default=lambda: os.environ.get("POD_NAMESPACE", names.CONTROLLER_NAMESPACE),
    help=f"Where Leases and the revisions of GlobalAddonSets go. By default, {names.CONTROLLER_NAMESPACE}.",
)
@click.option(
    "--listen", metavar="HOST:PORT", callback=_address, help="Serve /metrics, /healthz and /readyz."
)
@click.option(
    "--allow-exec",
    metavar="COMMAND",
    multiple=True,
    help="Let cluster kubeconfigs run this credential plugin.",
)
@click.option(
    "--allow-source-host",
    metavar="PATTERN",
    multiple=True,
    help="Let sources name only these hosts, such as *.example.com. By default, any.",
)
@click.option("--argocd-clusters", is_flag=True, help="Also serve the cluster Secrets of Argo CD.")
@click.option(
    "--removal-limit",
    metavar="clusters=N,objects=N",
    callback=_removal_limit,
    help="The removalLimit of sets that give none, as numbers or percentages.",
)
@click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning"]), default="info", show_default=True
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def run(
    kubeconfig: str | None,
    context: str | None,
    namespaces: tuple[str, ...],
    controller_namespace: str,
    listen: tuple[str, int] | None,
    allow_exec: tuple[str, ...],
    allow_source_host: tuple[str, ...],
    argocd_clusters: bool,
    removal_limit: RemovalLimit | None,
    log_level: str,
    log_format: str,
) -> None:
    """Run the controller. Several that serve the same namespaces share the clusters safely."""
    from reconciler.controller import logs, operator  # kopf is slow to import, and --help needs none of it

    logs.configure(log_level, log_format)
    _tune_process()
    credentials = kubeconfigs.load(given("kubeconfig", kubeconfig), given("context", context))
    watched = tuple(sorted({*namespaces, *filter(None, [given("namespace", None)])}))
    options = Options(
        controller_namespace, watched, allow_exec, allow_source_host, argocd_clusters, removal_limit
    )
    uvloop.run(operator.run(credentials, options, listen))
