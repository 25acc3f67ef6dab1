"""`addonset render --set`: what one cluster would get, from files alone."""

from collections.abc import Iterator, Sequence

from reconciler.api import names
from reconciler.api.encoding import Json
from reconciler.api.errors import UserError
from reconciler.api.sets import AddonSet
from reconciler.api.wording import some
from reconciler.cli.files import load_files, warn
from reconciler.cli.standins import StandIns, as_cluster
from reconciler.fleet.clusters.model import Cluster
from reconciler.manifests.documents import load_yaml
from reconciler.manifests.model import ObjectKey
from reconciler.manifests.pack import pack
from reconciler.manifests.read import Entry, read
from reconciler.sources.helm import Helm
from reconciler.sources.remote import Fetcher
from reconciler.sources.render import Rendering
from reconciler.sources.snapshot import snapshot
from reconciler.sources.values import named_for
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.plan.desired import lay_out
from reconciler.sync.plan.plan import Apply, Hooks, plan


def _cluster(path: str, namespace: str) -> Cluster:
    """Read whole, since a variable may point into its status."""
    documents = [d for file in load_files([path]) for d in load_yaml(file.data, file.path, sensitive=True)]
    found = [cluster for d in documents if isinstance(d, dict) and (cluster := as_cluster(d, namespace))]
    if len(found) != 1:
        raise UserError(
            f"{path} must hold one Cluster, or one Secret labelled addonset.dev/cluster; it has {len(found)}."
        )
    return found[0]


def _the_set(files: StandIns, name: str | None, namespace: str) -> AddonSet:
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


async def _fill_source(
    addon_set: AddonSet, cluster: Cluster, files: StandIns, arguments: Sequence[str]
) -> None:
    """Files that hold nothing that the set names stand for the one ConfigMap source that is not given."""
    sources = [r for r in addon_set.spec.resources if not r.remote]
    absent = [r for r in sources if not await files(r.kind, addon_set.source_namespace, r.name)]
    if len(absent) != 1 or absent[0].kind != "ConfigMap":
        return
    spec = addon_set.spec.wire()
    named = {named_for(name, cluster) for name in _names_in([spec["resources"], spec.get("variables")])}

    def is_input(key: ObjectKey) -> bool:
        return key.group == names.GROUP or (key.kind in ("ConfigMap", "Secret") and key.name in named)

    manifests = {
        file.name: file.data
        for file in load_files([argument for argument in arguments if argument != "-"])
        if not any(is_input(manifest.key) for manifest in read([Entry("", file.path, file.data)]).manifests)
    }
    files.objects += pack(absent[0].name, None, manifests) if manifests else []


def _in_order(rendering: Rendering, addon_set: AddonSet) -> list[Json]:
    """As a first install takes them; then the hooks that it does not run."""
    layout = lay_out(rendering, addon_set.ref, (), {})
    todo = plan(rendering, layout, Ledger(addon_set.ref))
    steps = (step for step in (*todo.steps, *todo.when_healthy) if isinstance(step, Apply | Hooks))
    objects = []
    for key in dict.fromkeys([*(want.key for step in steps for want in step.objects), *layout.objects]):
        obj = layout.objects[key].item.manifest.load()
        obj["metadata"] |= {"namespace": key.namespace} if key.namespace else {}
        objects.append(obj)
    return objects


async def render_for(
    set_file: str, cluster_file: str | None, arguments: Sequence[str], name: str | None, namespace: str
) -> list[Json]:
    files = StandIns([set_file, *([cluster_file] if cluster_file else []), *arguments])
    addon_set = _the_set(files, name, namespace)
    home = addon_set.ref.namespace or namespace
    cluster = (
        _cluster(cluster_file, home)
        if cluster_file
        else Cluster(home, "example", {}, False, False, ("", "", "", ""))
    )
    if cluster_file and not addon_set.spec.cluster_selector.matches(cluster.labels):
        warn(f"The set's clusterSelector does not match cluster {cluster.name}.")
    await _fill_source(addon_set, cluster, files, arguments)
    fetcher = Fetcher()
    try:
        taken = await snapshot(addon_set, files, fetcher, {}, None)
    finally:
        await fetcher.close()
    if taken.problem or not (renderer := taken.renderer):
        hint = (
            " Here, give the file that holds it."
            if taken.problem and "does not exist" in taken.problem.message
            else ""
        )
        raise UserError(f"{taken.problem}{hint}")
    values, helm = await renderer.values_for(cluster, files), Helm()
    releases = (renderer.release(source, values, upgrade=False) for source in renderer.revision.charts)
    rendering = await renderer.render(
        values, {release.name: await helm.render(release, None) for release in releases}
    )
    for warning in rendering.warnings:
        warn(warning)
    return _in_order(rendering, addon_set)
