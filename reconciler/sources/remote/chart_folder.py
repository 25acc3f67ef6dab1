"""Packs a chart that lies in a folder of a commit or an artifact.

The archive depends on the chart's files alone, byte for byte. A commit that changes something else therefore
makes no revision, runs no hook, and generates no new password. `helm package` would stamp it with the time.

Dependencies come from the same commit or artifact, and are never downloaded: nothing would pin them.
"""

import asyncio
import io
import posixpath
import struct
import tarfile
import zlib

from reconciler.api.encoding import Json
from reconciler.api.errors import Problem
from reconciler.manifests.documents import load_yaml
from reconciler.sources.remote.archives import Unpacker
from reconciler.sources.remote.helmignore import IgnoreRules
from reconciler.sources.remote.model import (
    LARGEST_DOWNLOAD,
    MIB,
    MOST_FILES,
    Failure,
    Files,
    as_map,
    as_maps,
    shown,
)
from reconciler.sources.remote.tree import Tree, inside
from reconciler.sources.remote.versions import parse_range

_MOST_CHARTS = 200
_BLOCK = 0xFFFF


async def chart(tree: Tree, path: str) -> Files:
    """The chart at `path`, as `chart.tgz`. The path may also name an archive."""
    if (wanted := inside(path.lstrip("/"))) is None:
        raise Failure(f"its path {shown(path)} leads outside the source. Correct it.")
    top = tree.real(wanted)
    if top in tree.files and wanted.endswith((".tgz", ".tar.gz")):
        return {"chart.tgz": (await tree.read([top]))[top]}
    if top is None or not _is_chart(tree, top):
        found = (posixpath.dirname(file) or "." for file in tree.files if f"/{file}".endswith("/Chart.yaml"))
        charts = shown(", ".join(sorted(found, key=lambda name: (name.count("/"), name))[:10]))
        advice = f"Set path to one of: {charts}." if charts else "The source holds no chart at all."
        raise Failure(f"it has no Chart.yaml in {shown(path)}. {advice}")
    files = await _Packer(tree).files(top, ())
    return {"chart.tgz": await asyncio.to_thread(_archive, files)}


def _is_chart(tree: Tree, folder: str) -> bool:
    return tree.real(f"{folder}/Chart.yaml") in tree.files


class _Packer:
    """One budget covers the chart and its dependencies, however often links and paths repeat them."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._charts = self._entries = self._size = 0
        self._unpacker = Unpacker()

    async def files(self, top: str, parents: tuple[str, ...]) -> Files:
        self._charts += 1
        if top in parents or self._charts > _MOST_CHARTS:
            raise Failure(
                f"the chart in {shown(top or '.')} depends on itself, or is one of more than {_MOST_CHARTS} "
                "dependencies. Correct the dependencies in Chart.yaml."
            )
        tree, listed = self._tree, self._tree.real(f"{top}/.helmignore")
        rules = IgnoreRules((await tree.read([listed]))[listed] if listed in tree.files else b"")
        chosen = await asyncio.to_thread(self._choose, top, rules)
        content = await tree.read(set(chosen.values()))
        files = {name: content[real] for name, real in chosen.items()}
        self._size += sum(map(len, files.values()))
        if self._size > LARGEST_DOWNLOAD:
            raise Failure(
                f"the chart is larger than the limit of {LARGEST_DOWNLOAD // MIB} MiB. "
                "List what it does not need in .helmignore."
            )
        for number, dependency in enumerate(await asyncio.to_thread(self._unvendored, top, files)):
            packed = await self._sibling(top, dependency, parents)
            files |= {f"charts/local-dependency-{number}/{name}": data for name, data in packed.items()}
        return files

    def _choose(self, top: str, rules: IgnoreRules) -> dict[str, str]:
        """Each file's path in the chart, and in the tree."""
        chosen, tree = {}, self._tree
        ahead: list[tuple[str, tuple[str, ...]]] = [("", (top,))]
        while ahead:
            prefix, trail = ahead.pop()
            for name in sorted(tree.folders[trail[-1]]):
                place = posixpath.join(trail[-1], name)
                real = tree.real(place)
                if rules.ignores(prefix + name, folder=real in tree.folders):
                    continue
                self._entries += 1
                if self._entries > MOST_FILES:
                    raise Failure(f"the chart has more than the limit of {MOST_FILES:,} files. Remove some.")
                if real is None or real in trail:
                    raise Failure(
                        f"the link {shown(place)} leads outside the source, to nothing, or in a circle. "
                        "Remove it, or list it in .helmignore."
                    )
                if real in tree.folders:
                    ahead.append((f"{prefix}{name}/", (*trail, real)))
                else:
                    chosen[prefix + name] = real
        return chosen

    def _unvendored(self, top: str, files: Files) -> list[Json]:
        """The dependencies that charts/ lacks. One that is listed under several aliases counts once."""
        if "Chart.yaml" not in files:
            raise Failure(f"the .helmignore in {shown(top or '.')} leaves out Chart.yaml. Correct it.")
        declared = _document(files, "Chart.yaml", top) | _document(files, "requirements.yaml", top)
        wanted = {str(each.get("name")): each for each in as_maps(declared.get("dependencies"))}
        vendored = dict(files)
        for name, data in files.items() if wanted else ():
            if posixpath.dirname(name) == "charts" and name.endswith(".tgz"):
                self._unpacker.files.clear()
                self._unpacker.add_archive(data)
                vendored |= {
                    f"{name}/{path.partition('/')[2]}": each for path, each in self._unpacker.files.items()
                }
        for name in vendored:
            if name.split("/")[::2] == ["charts", "Chart.yaml"] and name.count("/") == 2:
                wanted.pop(str(_document(vendored, name, top).get("name")), None)
        return list(wanted.values())

    async def _sibling(self, top: str, dependency: Json, parents: tuple[str, ...]) -> Files:
        """A dependency with a file:// address, as `helm dependency build` would copy it in."""
        name, address = str(dependency.get("name")), str(dependency.get("repository") or "")
        about = f"the dependency {shown(name)} of the chart in {shown(top or '.')}"
        if not address.startswith("file://"):
            raise Failure(
                f"{about} is not in its charts/ folder, and dependencies are not downloaded. "
                "Run `helm dependency build`, and commit or publish charts/ too."
            )
        relative = address.removeprefix("file://")
        folder = None if relative.startswith("/") else self._tree.real(f"{top}/{relative}")
        if folder is None or not _is_chart(self._tree, folder):
            raise Failure(f"{about} is at {shown(address)}, where the source has no chart. Correct it.")
        files = await self.files(folder, (*parents, top))
        found = await asyncio.to_thread(_document, files, "Chart.yaml", folder)
        version, asked = str(found.get("version")), str(dependency.get("version") or "")
        allowed = parse_range(asked)
        if found.get("name") != name or (allowed and not allowed.newest([version])):
            is_ = shown(f"{found.get('name')} {version}")
            raise Failure(f"{about} is {is_}, and not {shown(f'{name} {asked}')}. Correct Chart.yaml.")
        return files


def _document(files: Files, name: str, top: str) -> Json:
    try:
        return as_map(next(iter(load_yaml(files.get(name, b""), shown(posixpath.join(top, name)))), None))
    except Problem as problem:
        raise Failure(str(problem)) from None


def _archive(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(f"chart/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return _stored_gzip(buffer.getvalue())


def _stored_gzip(data: bytes) -> bytes:
    """Without compression, whose output differs between builds of zlib. A stored revision is compressed."""
    parts = [b"\x1f\x8b\x08\0\0\0\0\0\0\xff"]
    for start in range(0, len(data), _BLOCK):
        block = data[start : start + _BLOCK]
        parts += [struct.pack("<?HH", start + _BLOCK >= len(data), len(block), len(block) ^ _BLOCK), block]
    return b"".join([*parts, struct.pack("<II", zlib.crc32(data), len(data))])
