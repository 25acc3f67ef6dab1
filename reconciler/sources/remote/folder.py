"""Which files of a folder are manifests.

Files are passed over by name only, never by content: a damaged manifest must be an error further on, and
not an object that seems to have left the source.
"""

import asyncio
import posixpath
import re

from reconciler.sources.remote import kustomize
from reconciler.sources.remote.model import LARGEST_UNPACKED, MIB, MOST_FILES, Failure, Files, shown
from reconciler.sources.remote.tree import Tree, inside

_MANIFEST = re.compile(r".+\.(ya?ml|json)", re.IGNORECASE | re.DOTALL)
_TOOLING = re.compile(
    r"(package(-lock)?|renovate|tsconfig|.+\.schema)\.json"
    r"|(mkdocs|(docker-)?compose|Taskfile|codecov|azure-pipelines|bitbucket-pipelines|artifacthub-(repo|pkg))\.ya?ml"
)


async def manifests(tree: Tree, path: str) -> Files:
    """The manifest files under `path`. A folder with a kustomization stands for its built output."""
    plain, built = await asyncio.to_thread(_choose, tree, path)
    content = await tree.read(set(plain.values()))
    files = {name: content[real] for name, real in plain.items()}
    size = sum(map(len, files.values()))
    for name, real in built.items():
        if size <= LARGEST_UNPACKED:
            files[name] = await kustomize.build(tree, real)
            size += len(files[name])
    if size > LARGEST_UNPACKED:
        raise Failure(
            f"its manifests are larger than the limit of {LARGEST_UNPACKED // MIB} MiB. Narrow path."
        )
    if not files:
        raise Failure(f"{_named(path)} holds no .yaml, .yml or .json file. Correct path.")
    return dict(sorted(files.items()))


def _named(path: str) -> str:
    return f"the folder {shown(path)}" if inside(path.lstrip("/")) else "its top folder"


def _choose(tree: Tree, path: str) -> tuple[dict[str, str], dict[str, str]]:
    """The files to read and the folders to build, each under the name that it is given."""
    if (wanted := inside(path.lstrip("/"))) is None:
        raise Failure(f"its path {shown(path)} leads outside the source. Correct it.")
    if (top := tree.real(wanted)) is None:
        there = ", ".join(sorted(name for name in tree.folders[""] if not name.startswith("."))[:10])
        raise Failure(f"it has no folder {shown(path)}. Correct path; its top folder holds: {shown(there)}.")
    if top in tree.files:
        if posixpath.basename(top) not in kustomize.NAMES:
            return {posixpath.basename(wanted): top}, {}
        top = posixpath.dirname(top)
    plain, built, seen = {}, {}, set()
    ahead = [("", top)]
    while ahead:
        prefix, folder = ahead.pop()
        if folder in seen:
            continue
        seen.add(folder)
        names = tree.folders[folder]
        if names.intersection(kustomize.NAMES):
            built[f"{prefix}kustomization.yaml"] = folder
            continue
        if "Chart.yaml" in names:
            raise Failure(
                f"{_named(folder)} is a Helm chart. Use kind HelmChart with chart.path, or narrow path."
            )
        for name in sorted(names):
            if name.startswith(".") or _TOOLING.fullmatch(name):
                continue
            place = posixpath.join(folder, name)
            real = tree.real(place)
            if real is None and (_MANIFEST.fullmatch(name) or _may_be_folder(name)):
                raise Failure(f"the link {shown(place)} leads outside the source, or to nothing. Remove it.")
            if real in tree.folders:
                ahead.append((f"{prefix}{name}/", real))
            elif real and _MANIFEST.fullmatch(name):
                plain[prefix + name] = real
    if len(plain) > MOST_FILES:
        raise Failure(f"it holds more than the limit of {MOST_FILES:,} manifest files. Narrow path.")
    return plain, built


def _may_be_folder(name: str) -> bool:
    return "." not in name and not name.isupper()
