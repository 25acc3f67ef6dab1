"""A chart in a folder of a Git repository or an artifact. The real helm is the oracle."""

import gzip
import random
from pathlib import Path

import pytest

from reconciler.sources.helm import Helm, Release
from reconciler.sources.helm.chart import unpack
from reconciler.sources.remote import Access, chart_folder
from reconciler.sources.remote.archives import Unpacker
from reconciler.sources.remote.model import Failure
from tests.harness import ApiError, eventually, to_yaml
from tests.harness.charts import package, tool, write_files
from tests.harness.gitserver import GitServer
from tests.sources.remote.asking import chart, failure, fetch
from tests.sources.remote.test_folder import tar

SHOWS = """apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }}}
data: {v: {{ .Values.v | quote }}, files: {{ .Files.Glob "files/*" | len | quote }}}
"""


def files_of(name, folder, *dependencies, extra=None):
    about = {"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": list(dependencies)}
    files = {"Chart.yaml": to_yaml(about), "values.yaml": f"v: {name}", "templates/all.yaml": SHOWS}
    return {f"{folder}/{path}".lstrip("/"): text for path, text in (files | (extra or {})).items()}


def needs(name, repository="https://charts.example", **fields):
    return {"name": name, "version": "1.x", "repository": repository, **fields}


async def packed(files, path):
    unpacker = Unpacker()
    unpacker.add_archive(tar(files))
    return (await chart_folder.chart(unpacker.tree(), path))["chart.tgz"]


async def rendered(archive):
    files = await Helm().render(Release("demo", "default", archive, "", {}, False, False), None)
    return sorted(line for text in files.values() for line in text.decode().splitlines() if ": {" in line)


async def test_a_folder_with_each_kind_of_dependency_renders_as_after_helm_dependency_build(tmp_path):
    archive = package(files_of("zipped", ""), tmp_path, name="zipped").read_bytes()
    local = [needs("common", "file://../common", alias=alias) for alias in ("one", "two")]
    extra = {".helmignore": "*.bak", "files/a": Path("../../../shared/a"), "files/b.bak": "b"}
    files = (
        files_of("web", "apps/web", needs("plain", ""), *local, extra=extra)
        | files_of("plain", "apps/web/charts/plain")
        | files_of("common", "apps/common", needs("zipped"), extra={"charts/zipped-1.0.0.tgz": archive})
        | {"shared/a": "a"}
    )
    ours = await rendered(await packed(files, "apps/web"))

    web = write_files(tmp_path / "checkout", files) / "apps/web"
    tool("helm", "dependency", "build", "--skip-refresh", web, home=tmp_path)
    assert ours == await rendered(package(web, tmp_path).read_bytes())
    assert {f"metadata: {{name: {name}}}" for name in ("web", "plain", "one", "two", "zipped")} < set(ours)
    assert 'data: {v: "web", files: "1"}' in ours


@pytest.mark.parametrize(
    "rules",
    [
        "\ufeff*.md\n# a.txt\n  docs/ \r\n/top.txt",
        "sub/*.txt\n/docs/deep\n?.md",
        "[^a-s].md\n\\[x\\].txt\n.*",
        "*.txt\n!*[^d]",
    ],
)
async def test_helmignore_leaves_out_what_helm_leaves_out(tmp_path, rules):
    names = (
        "a.txt top.txt a.md z.md [x].txt sub/top.txt sub/docs sub/in/a.txt docs/a docs/deep/a templates/.a"
    )
    files = files_of("web", "", extra=dict.fromkeys(names.split(), "x") | {".helmignore": rules})
    ours, theirs = await packed(files, "."), package(files, tmp_path, name="web").read_bytes()
    assert {path.partition("/")[2] for path in unpack(ours)} == {p.partition("/")[2] for p in unpack(theirs)}


async def test_the_archive_depends_only_on_the_charts_files():
    large = {"files/a": random.Random(1).randbytes(200_000)}
    archive = await packed(files_of("web", "a", extra=large), "a")
    moved = dict(reversed(files_of("web", "b/c", extra=large).items())) | {"README.md": "other"}
    assert await packed(moved, "/b/c/") == archive
    assert large["files/a"] in gzip.decompress(archive)
    assert await packed({"web-1.0.0.tgz": archive}, "web-1.0.0.tgz") == archive


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (files_of("web", "charts/web"), "no Chart.yaml in web. Set path to one of: charts/web"),
        (files_of("web", "web", needs("db")), "dependency db .* Run `helm dependency build`"),
        (files_of("web", "web", needs("db", "file://../../db")), "where the source has no chart"),
        (files_of("web", "web", needs("web", "file://.")), "depends on itself"),
        (
            files_of("web", "web", needs("db", "file://../db", version="2.x")) | files_of("db", "db"),
            "is db 1.0.0, and not db 2.x",
        ),
        (files_of("web", "web", extra={"files/a": Path("../../../a")}), "leads outside the source"),
        (files_of("web", "web", extra={"files/a": Path("..")}), "in a circle"),
        (files_of("web", "web", extra={".helmignore": "**/a"}), "Helm does not support"),
        (files_of("web", "web", extra={"Chart.yaml": "a: ["}), "web/Chart.yaml, line"),
    ],
)
async def test_a_folder_that_is_no_whole_chart_is_explained(files, said):
    with pytest.raises(Failure, match=said):
        await packed(files, "web")


async def test_a_chart_is_found_by_ref_in_git_and_by_tag_range_or_digest_in_an_artifact(
    server, registry, fetcher
):
    files = files_of("web", "charts/web") | files_of("db", "charts/db")
    web, db = [{"chart.tgz": await packed(files, f"charts/{name}")} for name in ("web", "db")]
    access, url = Access(certs={"ca.crt": server.ca}), server.url("addons")
    commit = server.commit("addons", files)
    server.commit("addons", {"charts/web/values.yaml": "v: later"})
    assert await fetch(fetcher, chart(url, path="charts/web", ref=commit), access) == web
    assert await fetch(fetcher, chart(url, path="charts/web"), access) != web
    assert await fetch(fetcher, chart(url, path="charts/db", ref="main"), access) == db
    assert "Choose it with ref" in await failure(fetcher, chart(url, path="charts/db", version="1"), access)

    digest, url = registry.push_flux("folders:1.2.0", files), registry.url("folders")
    registry.tag("folders", digest, "latest")
    for fields in ({}, {"version": "1.x"}, {"digest": digest}):
        assert await fetch(fetcher, chart(url, path="charts/web", **fields)) == web
    signed = chart(url, path="charts/web", verify={"publicKey": registry.public_key()})
    assert "sign" in await failure(fetcher, signed)


def test_only_a_commit_that_changes_the_chart_upgrades_it(fleet, cluster, tmp_path):
    key = "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: {{ randAlpha 16 }}}}"
    with GitServer(tmp_path / "git", tls=False) as server:
        server.commit("addons", files_of("web", "web", extra={"templates/key.yaml": key}))
        source = {
            "url": server.url("addons"),
            "insecure": True,
            "ref": "main",
            "path": "web",
            "values": {"v": "x"},
        }
        resource = {"kind": "HelmChart", "name": "web", "chart": source}
        with pytest.raises(ApiError, match="chosen by ref"):
            fleet.addonset("web", resources=[resource | {"chart": source | {"version": "1.0.0"}}])
        fleet.addonset("web", resources=[resource | {"refresh": {"policy": "Always", "interval": "1s"}}])
        fleet.ready("web")
        assert cluster.get("ConfigMap", "web")["data"] == {"v": "x", "files": "0"}
        before = fleet.entry(cluster, "web")["revision"], cluster.get("Secret", "key")["data"]

        commit = server.commit("addons", {"README.md": "unrelated"})
        eventually(lambda: fleet.status("web")["resources"][0]["version"] == f"main@{commit}")
        fleet.ready("web")
        assert (fleet.entry(cluster, "web")["revision"], cluster.get("Secret", "key")["data"]) == before

        server.commit("addons", {"web/files/a": "a"})
        eventually(lambda: cluster.get("ConfigMap", "web")["data"]["files"] == "1")
