"""What one cluster would get from a set, worked out from files alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.errors import Problem, Reason, UserError
from reconciler.api.sets import AddonSet
from reconciler.api.wording import some
from reconciler.fleet.clusters.model import Cluster
from reconciler.manifests.model import ObjectKey
from reconciler.manifests.pack import IncompletePack, pack
from reconciler.manifests.read import Entry, read
from reconciler.operations.file_lookup import FileLookup, as_cluster
from reconciler.sources.helm import Helm
from reconciler.sources.remote import Fetcher
from reconciler.sources.render import Rendering
from reconciler.sources.snapshot import snapshot
from reconciler.sources.values import named_for
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.plan.desired import lay_out
from reconciler.sync.plan.plan import Apply, Hooks, plan


class Rendered(NamedTuple):
    objects: list[Json]
    warnings: Sequence[str]


def choose_cluster(documents: Iterable[object], path: str, namespace: str) -> Cluster:
    found = [cluster for d in documents if isinstance(d, dict) and (cluster := as_cluster(d, namespace))]
    if len(found) != 1:
        raise UserError(
            f"{path} must hold one Cluster, or one Secret labelled addonset.dev/cluster; it has {len(found)}."
        )
    return found[0]


def example_cluster(namespace: str) -> Cluster:
    return Cluster(namespace, "example", {}, False, False, ("", "", "", ""))


def choose_set(files: FileLookup, name: str | None, namespace: str) -> AddonSet:
    found = [obj for obj in files.sets if name in (None, obj["metadata"]["name"])]
    if len(found) != 1:
        held = some([obj["metadata"]["name"] for obj in files.sets]) or "none"
        raise UserError(f"The files must hold one set, or --name must choose one. They hold: {held}.")
    scope = {} if found[0]["kind"] != "AddonSet" else {"namespace": namespace}
    return AddonSet.of(found[0] | {"metadata": scope | found[0]["metadata"]}, strict=True)


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        yield value["name"]
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _names_in(part)


async def absent_source(addon_set: AddonSet, files: FileLookup) -> str | None:
    """The name of the one local source that the files lack, if it is a ConfigMap."""
    sources = [r for r in addon_set.spec.resources if not r.remote]
    absent = [r for r in sources if not await files(r.kind, addon_set.source_namespace, r.name)]
    return absent[0].name if len(absent) == 1 and absent[0].kind == "ConfigMap" else None


def pack_source(
    source: str, entries: Mapping[str, Entry], addon_set: AddonSet, cluster: Cluster
) -> list[Json]:
    """The ConfigMaps of that source, made of the files that hold nothing that the set names."""
    spec = addon_set.spec.wire()
    named = {named_for(name, cluster) for name in _names_in([spec["resources"], spec.get("variables")])}

    def is_input(key: ObjectKey) -> bool:
        return key.group == names.GROUP or (key.kind in ("ConfigMap", "Secret") and key.name in named)

    manifests = {
        name: entry.data
        for name, entry in entries.items()
        if not any(is_input(manifest.key) for manifest in read([entry]).manifests)
    }
    return pack(source, None, manifests) if manifests else []


def _in_order(rendering: Rendering, addon_set: AddonSet) -> list[Json]:
    """As a first install takes them; then the hooks that it does not run."""
    desired_set = lay_out(rendering, addon_set.ref, (), {})
    planned = plan(rendering, desired_set, Ledger(addon_set.ref))
    steps = (step for step in (*planned.steps, *planned.when_healthy) if isinstance(step, Apply | Hooks))
    objects = []
    for key in dict.fromkeys(
        [*(desired.key for step in steps for desired in step.objects), *desired_set.objects]
    ):
        obj = desired_set.objects[key].item.manifest.load()
        obj["metadata"] |= {"namespace": key.namespace} if key.namespace else {}
        objects.append(obj)
    return objects


def _needs_another_file(problem: Problem, addon_set: AddonSet, files: FileLookup) -> bool:
    """Whether an object is absent that the set cannot do without. For a variable, that is RenderFailed."""
    if isinstance(problem, IncompletePack) or problem.reason not in (
        Reason.SOURCE_NOT_FOUND,
        Reason.RENDER_FAILED,
    ):
        return False
    spec = addon_set.spec
    optional = {
        (e.kind, e.name) for r in spec.resources if r.chart for e in r.chart.values_from if e.optional
    }
    for variable in spec.variables or ():
        if variable.default is not None and (reference := variable.from_secret or variable.from_config_map):
            optional.add(("Secret" if variable.from_secret else "ConfigMap", reference.name))
    return bool(files.absent() - (optional - {(r.kind, r.name) for r in spec.resources}))


async def render_for(addon_set: AddonSet, cluster: Cluster, files: FileLookup) -> Rendered:
    fetcher = Fetcher()
    try:
        taken = await snapshot(addon_set, files, fetcher, {}, None)
    finally:
        await fetcher.close()
    if taken.problem or not (renderer := taken.renderer):
        lacking = taken.problem and _needs_another_file(taken.problem, addon_set, files)
        hint = " Here, give the file that holds it." if lacking else ""
        raise UserError(f"{taken.problem}{hint}")
    values, helm = await renderer.values_for(cluster, files), Helm()
    releases = (renderer.release(source, values, upgrade=False) for source in renderer.revision.charts)
    rendering = await renderer.render(
        values, {release.name: await helm.render(release, None) for release in releases}
    )
    return Rendered(_in_order(rendering, addon_set), rendering.warnings)
