"""One run of `helm template`.

The output goes to a folder, not to a pipe. That keeps each template's path, and it leaves helm no manifest
to check against the cluster: it would refuse a chart that brings a CRD together with an object of that
kind, and would fetch every object only to see who owns it.
"""

import asyncio
import os
from pathlib import Path

from reconciler.api.encoding import Json, canonical
from reconciler.manifests.documents import dump_yaml
from reconciler.sources.helm.chart import Traits
from reconciler.sources.helm.complaints import explain
from reconciler.sources.helm.model import Release, Served, Target
from reconciler.sources.remote import programs
from reconciler.sources.remote.model import LARGEST_DOWNLOAD, MIB, Failure, Files

LARGEST_RENDERING = LARGEST_DOWNLOAD


async def is_helm_3(program: str, deadline: float) -> bool:
    async with programs.scratch() as home:
        done = await programs.run((program, "version", "--short"), home, deadline=deadline, largest=MIB)
    if done.code:
        raise Failure(f"{program} does not run. Install Helm 3.17 or later.")
    return done.output.startswith(b"v3.")


async def template(
    program: str,
    release: Release,
    target: Target | None,
    traits: Traits,
    *,
    helm_3: bool,
    deadline: float,
    served: Served | None = None,
) -> Files:
    """`served` describes a cluster to a run that has no target."""
    command = [program, "template", "--include-crds", "--values=values.yaml", "--output-dir=out"]
    command.append(f"--namespace={release.namespace}")
    if release.upgrade:
        command.append("--is-upgrade")
    if traits.remote_schema:
        command.append("--skip-schema-validation")
    if target:
        command += ["--dry-run=server", "--take-ownership", "--disable-openapi-validation"]
        if helm_3:
            command.append(
                "--validate"
            )  # Without it, Helm 3 asks the cluster for lookups but not for its APIs.
        if target.user:
            command.append(f"--kube-as-user={target.user}")
    elif served:
        command.append(f"--kube-version={served.version.get('gitVersion')}")
        command += [f"--api-versions={api}" for api in served.apis]
    command += ["--", release.name, "./chart.tgz"]
    async with programs.scratch() as home:
        await asyncio.to_thread(_prepare, home, release, target)
        env = {"KUBECONFIG": str(home / "kubeconfig")}
        done = await programs.run(command, home, env=env, deadline=deadline, largest=LARGEST_RENDERING)
        if not done.code:
            return await asyncio.to_thread(_collect, home / "out")
    if "file too large" in done.complaint:
        raise _too_large()
    complaint = done.complaint.replace(f"{home}/", "") or f"it ended with code {done.code}"
    looks_up = target is not None and "lookup" in traits.unsteady_with(release.values)
    raise Failure(await asyncio.to_thread(explain, complaint, release, target, looks_up=looks_up))


def _prepare(home: Path, release: Release, target: Target | None) -> None:
    programs.write_private(home / "chart.tgz", release.archive)
    programs.write_private(home / "values.yaml", dump_yaml([release.values]).encode())
    config: Json = target.credentials.kubeconfig() if target else {"apiVersion": "v1", "kind": "Config"}
    if target and (plugin := target.credentials.exec):
        # A credential plugin needs the environment that it has under the controller; helm does not get it.
        env = os.environ | dict(plugin.env)
        config["users"][0]["user"]["exec"]["env"] = [
            {"name": name, "value": value} for name, value in env.items() if name and value.isprintable()
        ]
    programs.write_private(home / "kubeconfig", canonical(config))


def _collect(out: Path) -> Files:
    paths = [path for path in out.rglob("*") if path.is_file()]
    if sum(path.stat().st_size for path in paths) > LARGEST_RENDERING:
        raise _too_large()
    return dict(sorted(("/".join(path.relative_to(out).parts[1:]), path.read_bytes()) for path in paths))


def _too_large() -> Failure:
    return Failure(f"it renders to more than the limit of {LARGEST_RENDERING // MIB} MiB. Split the chart.")
