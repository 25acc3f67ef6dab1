"""`addonset install`: the API, the roles and the controller's Deployment, by server-side apply."""

import shlex

import click

from reconciler.api import names
from reconciler.api.errors import UserError
from reconciler.cli.files import warn
from reconciler.cli.options import Management, context_option, given, kubeconfig_option, with_management
from reconciler.cli.run import run
from reconciler.controller import deployment
from reconciler.controller.deployment import LOCAL_IMAGE, Settings
from reconciler.manifests.documents import dump_yaml
from reconciler.operations import install as operation

_SET_HERE = ("kubeconfig", "context", "namespaces", "controller_namespace", "listen")
_NO_IMAGE = (
    f"No image of addonset is published, so this names {LOCAL_IMAGE}, which the nodes must have already."
    " Build the Dockerfile, push it to your registry, and give --image."
)


def print_step(title: str, done: str) -> None:
    click.echo(f"{title} {done}")


def _check(settings: Settings) -> None:
    operation.check_settings(settings)
    # A slip in these would otherwise show only as a pod that keeps crashing.
    parsed = run.make_context("addonset run", list(settings.flags))
    if any(parsed.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE for name in _SET_HERE):
        raise UserError("install sets the controller's connection, namespaces and port: leave out that flag.")


@with_management
async def _install(management: Management, settings: Settings, everywhere: bool, rescale: bool) -> None:
    settings, replaced = await operation.continue_from_installed(
        management.client, settings, everywhere, rescale
    )
    if replaced:
        warn(f"The flags of run were `{shlex.join(replaced)}`. Those that you gave replace them all.")
    await operation.install(management.client, settings, print_step)
    click.echo(
        f"Installed, for {', '.join(settings.watched) or 'all namespaces'}. To see it start:"
        f" kubectl -n {settings.namespace} rollout status deployment/{deployment.NAME}"
    )


@click.command()
@click.argument("flags", metavar="[-- FLAGS OF RUN]", nargs=-1)
@click.option("--image", metavar="IMAGE", help="Your build of the Dockerfile. None is published.")
@click.option(
    "--replicas", type=click.IntRange(0, 100), help=f"By default {Settings().replicas}, or as many as now."
)
@click.option(
    "--watch-namespace",
    "watched",
    metavar="NAME",
    multiple=True,
    help="Serve this namespace only, with rights in no other. May be repeated.",
)
@click.option(
    "-A", "--all-namespaces", is_flag=True, help="Serve all again, after an install with --watch-namespace."
)
@click.option("--export", is_flag=True, help="Print the YAML, and contact no cluster.")
@kubeconfig_option
@context_option
@click.option(
    "-n", "--namespace", metavar="NAME", help=f"Where it runs. By default, {names.CONTROLLER_NAMESPACE}."
)
def install(
    flags: tuple[str, ...],
    image: str | None,
    replicas: int | None,
    watched: tuple[str, ...],
    all_namespaces: bool,
    export: bool,
    namespace: str | None,
    **connection: str | None,
) -> None:
    """Install the controller in the management cluster, or upgrade it."""
    if watched and all_namespaces:
        raise click.UsageError("Give --watch-namespace or --all-namespaces, not both.")
    namespace = given("namespace", namespace) or names.CONTROLLER_NAMESPACE
    chosen = LOCAL_IMAGE if image is None else image
    count = Settings().replicas if replicas is None else replicas
    settings = Settings(namespace, chosen, count, tuple(sorted(set(watched))), flags)
    _check(settings)
    if export:
        click.echo(dump_yaml(deployment.objects(settings)), nl=False)
    else:
        _install(
            settings=settings,
            everywhere=all_namespaces,
            rescale=replicas is not None,
            namespace=namespace,
            **connection,
        )
    if image is None:
        warn(_NO_IMAGE)
