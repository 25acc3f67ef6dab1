"""Renders a revision's charts for one cluster, and keeps the result beside the ledger.

A chart may generate passwords or look things up, so it is rendered again only when its inputs change, and
drift is repaired from the saved result. The one before is kept too, for a rollback. What depends on secret
values is saved with each result, so that it can be masked on both sides of a diff without running helm.
"""

import asyncio
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from reconciler.api import names
from reconciler.api.encoding import Json, canonical, dig, digest
from reconciler.api.errors import Problem
from reconciler.kube import blobs
from reconciler.kube.client import Client
from reconciler.kube.discovery import SECRETS
from reconciler.kube.errors import ApiError
from reconciler.sources.chart_output import ChartOutput
from reconciler.sources.dependence import Derived
from reconciler.sources.helm import Helm, Release, Target, capabilities
from reconciler.sources.render import Renderer, Rendering
from reconciler.sources.revision import Source
from reconciler.sources.values import ClusterValues
from reconciler.sync.execute.release_record import ReleaseRecord, rendering_prefix
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.plan.options import Options
from reconciler.sync.state.connection import Access

_TYPE = f"{names.GROUP}/rendering"
_NAMESPACE = names.LEDGER_NAMESPACE
_HAS_SECRETS = f"{names.GROUP}/has-secrets"
_FIRST_PART = re.compile(r"addonset-chart-\w+-\w+")
_ONE_PART = 512 * 1024
_KEPT = 3


async def _released_by_helm(client: Client, release: str, namespace: str) -> bool:
    selector = f"owner=helm,name={release},status in (deployed,superseded)"
    return bool(await client.list(SECRETS.path(namespace), selector, metadata=True))


async def _saved(client: Client, name: str) -> ChartOutput | None:
    try:
        data = await blobs.read(client, _NAMESPACE, name)
        what = f"The rendering in Secret {_NAMESPACE}/{name}"
        return None if data is None else ChartOutput.decode(data, what)
    except (blobs.Damaged, ValueError):
        return None


async def _listed(client: Client, ledger: Ledger) -> list[Json]:
    """The metadata of the set's saved renderings and their further parts, oldest first."""
    selector = f"{names.RENDERING_LABEL}={ledger.ref.id}"
    items = await client.list(SECRETS.path(_NAMESPACE), selector, metadata=True)
    found = (item["metadata"] for item in items)
    return sorted(found, key=lambda each: (each["creationTimestamp"], each["resourceVersion"].zfill(20)))


async def _write(client: Client, ledger: Ledger, name: str, output: ChartOutput) -> None:
    metadata = {
        "labels": {names.RENDERING_LABEL: ledger.ref.id},
        "annotations": {_HAS_SECRETS: "true" if output.derived else "false"},
    }
    await blobs.write(client, _NAMESPACE, name, _TYPE, metadata, output.encode())


async def _save(client: Client, ledger: Ledger, prefix: str, name: str, output: ChartOutput) -> None:
    await _write(client, ledger, name, output)
    found = [each["name"] for each in await _listed(client, ledger) if each["name"].startswith(prefix)]
    # The newest few, and the one that this cluster was last Ready with however many failed after it.
    keep = (name, *[other for other in found if len(other) == len(name)][-_KEPT:], *ledger.proven)
    for stale in (other for other in found if not other.startswith(keep)):
        await client.delete(SECRETS.path(_NAMESPACE, stale))


async def _update(client: Client, ledger: Ledger, name: str, output: ChartOutput) -> None:
    """Save what was learnt about files that are saved already. If that fails, it is learnt again."""
    # A write of several parts may be cut short, and would then lose the chart's generated passwords.
    if len(await asyncio.to_thread(blobs.compress, output.encode())) <= _ONE_PART:
        with suppress(ApiError):
            await _write(client, ledger, name, output)


def _name_under(owner: str, salt: str, user: str, release: Release) -> tuple[str, str]:
    prefix = rendering_prefix(owner, release.name)
    return prefix, prefix + digest(release.digest, release.namespace, canonical(release.values), salt, user)


def _name(options: Options, release: Release) -> tuple[str, str]:
    return _name_under(options.ref.id, options.salt(release.name), options.user or "", release)


@dataclass(frozen=True, slots=True)
class ChartCache:
    """One set's saved charts on one cluster."""

    helm: Helm
    access: Access
    options: Options
    ledger: Ledger
    rendered_at: dict[str, float]
    """When helm last ran for each chart. It is kept from pass to pass."""
    save: bool = True
    inherited: Mapping[str, ReleaseRecord] = field(default_factory=dict)
    """The releases that come from another set, or from an earlier life of this one."""

    async def _target(self) -> Target:
        client = self.access.admin
        return Target(client.credentials, self.options.user, await capabilities(client))

    async def _release(self, renderer: Renderer, source: Source, values: ClusterValues) -> Release:
        ledger, chart, client = self.ledger, source.info.name, self.access.admin
        namespace = renderer.revision.shape.target_namespace
        if str(source.info) not in ledger.installed and await _released_by_helm(client, chart, namespace):
            ledger.mark_installed([str(source.info)])
        return renderer.release(source, values, upgrade=str(source.info) in ledger.installed)

    async def _output(self, release: Release) -> ChartOutput:
        ledger, chart, client = self.ledger, release.name, self.access.admin
        prefix, name = _name(self.options, release)
        saved, now = await _saved(client, name), time.monotonic()
        if record := self.inherited.get(chart):
            theirs = await _saved(client, _name_under(record.owner, record.salt, record.user, release)[1])
            if theirs and not (saved and saved.files == theirs.files):
                saved = theirs
                if self.save:
                    await _save(client, ledger, prefix, name, theirs)
        interval = self.options.hard_charts.get(chart)
        if saved is None or (interval and now - self.rendered_at.setdefault(chart, now) >= interval):
            target = await self._target()
            files = await self.helm.render(release, target)
            self.rendered_at[chart] = time.monotonic()
            if saved is None or files != saved.files:
                output = await ChartOutput(files).learnt(self.helm, release, target)
                if self.save:
                    await _save(client, ledger, prefix, name, output)
                return output
        if not saved.is_learnt_for(release):
            saved = await saved.learnt(self.helm, release, await self._target())
            if self.save:
                await _update(client, ledger, name, saved)
        return saved

    async def _earlier_secrets(self, current: Collection[str], releases: Sequence[Release]) -> Derived:
        """What is secret in the set's other renderings. The cluster may still have it, for a diff to show."""
        client, proven, found = self.access.admin, self.ledger.proven, Derived()
        listed = await _listed(client, self.ledger) if current or proven else []
        heads = [each for each in listed if _FIRST_PART.fullmatch(each["name"])]
        last_ready = next((index for index, each in enumerate(heads) if each["name"] in proven), 0)
        for index, each in enumerate(heads):
            name, says = each["name"], dig(each, "annotations", _HAS_SECRETS)
            # One of format 1 does not say. It counts until the cluster has been Ready with a later one.
            if name in current or says == "false" or (says is None and index < last_ready):
                continue
            if output := await _saved(client, name):
                release = next((r for r in releases if name.startswith(_name(self.options, r)[0])), None)
                found |= await output.secrets(release)
        return replace(found, objects=frozenset())

    async def render(self, renderer: Renderer, values: ClusterValues) -> tuple[Rendering, list[str]]:
        """What this cluster gets of the revision, and the names under which its charts are saved."""
        try:
            releases = [await self._release(renderer, source, values) for source in renderer.revision.charts]
            outputs = {release.name: await self._output(release) for release in releases}
            saved_as = [_name(self.options, release)[1] for release in releases]
            derived = await self._earlier_secrets(saved_as, releases)
            for release in releases:
                derived |= await outputs[release.name].secrets(release)
            files = {chart: output.files for chart, output in outputs.items()}
            return await renderer.render(values, files, derived), saved_as
        except Problem as problem:
            raise Problem(problem.reason, renderer.redactor(values).scrub(problem.message)) from None
