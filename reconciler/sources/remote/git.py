"""Fetches one commit with the real git, into a bare repository that lasts for one download.

Nothing is checked out, so no filter, hook, submodule or link of the repository's ever runs or is followed.
git checks every object against its hash. Its settings, the credentials among them, go in its environment.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

from reconciler.sources.remote import folder, programs
from reconciler.sources.remote.hosts import host_of, proxy_for
from reconciler.sources.remote.model import LARGEST_UNPACKED, MIB, MOST_FILES, Failure, Files, Pin, shown
from reconciler.sources.remote.refs import Endpoint, discover
from reconciler.sources.remote.tree import Tree
from reconciler.sources.remote.web import Site

LARGEST_PACK = 256 * MIB
_DEADLINE = 240


async def download(
    site: Site,
    ref: str,
    pin: Pin,
    path: str,
    read: Callable[[Tree, str], Awaitable[Files]] = folder.manifests,
) -> Files:
    program = programs.find("git")
    endpoint, advertised = await discover(site)
    async with programs.scratch() as home:
        clone = _Clone(program, home, await asyncio.to_thread(_environment, site, endpoint, home))
        await clone.must(
            "init", "--bare", "--template=", *(["--object-format=sha256"] * (len(pin.digest) == 64))
        )
        fetch = (
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--no-recurse-submodules",
            "--",
            str(endpoint.url),
        )
        done = await clone.run(*fetch, pin.digest)
        if done.code and b"version 2" not in advertised[:2] and ref != pin.digest:
            # An old server gives only what a ref names. The commit is still what is read below.
            await clone.run(*fetch, ref)
        if (await clone.run("cat-file", "-e", f"{pin.digest}^{{commit}}")).code:
            raise Failure(_cause(done.complaint, host_of(endpoint.url), pin.digest))
        return await read(await clone.tree(pin.digest), path)


def _cause(complaint: str, host: str, commit: str) -> str:
    """git's own text is not passed on: it holds timings, and whatever the server chose to say."""
    if "signal 25" in complaint or "too large" in complaint or "invalid index-pack output" in complaint:
        return (
            f"commit {commit} arrived incomplete, or is larger than the limit of {LARGEST_PACK // MIB} MiB. "
            "If it is that large, publish the folder as an OCI artifact."
        )
    if not complaint or any(sign in complaint for sign in ("not our ref", "unadvertised", "find remote ref")):
        return f"{host} does not have the commit {commit}. Correct ref, or run `addonset refresh`."
    return f"git cannot fetch the commit {commit} from {host}. Check that it allows shallow fetches."


def _environment(site: Site, endpoint: Endpoint, home: Path) -> dict[str, str]:
    settings = {
        "protocol.allow": "never",
        f"protocol.{endpoint.url.scheme}.allow": "always",
        "protocol.version": "2",
        "http.followRedirects": "false",
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": "30",
        "http.proxy": proxy_for(endpoint.url) or "",
        "fetch.unpackLimit": "1",  # One pack file, so that the limit on a file's size bounds the download.
        "gc.auto": "0",
        "maintenance.auto": "false",
    }
    system = ssl.get_default_verify_paths().cafile
    if (
        authorities := site.trust.ca
        + b"\n" * bool(site.trust.ca)
        + (Path(system).read_bytes() if system else b"")
    ):
        settings["http.sslCAInfo"] = programs.write_private(home / "ca.crt", authorities)
    if endpoint.at_home:
        if site.login.authorization:
            settings["http.extraHeader"] = f"Authorization: {site.login.authorization}"
        if site.trust.certificate:
            settings["http.sslCert"] = programs.write_private(home / "tls.crt", site.trust.certificate)
            settings["http.sslKey"] = programs.write_private(home / "tls.key", site.trust.key)
    env = {"GIT_DIR": str(home / "clone"), "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env | {"GIT_CONFIG_COUNT": str(len(settings))}


class _Clone:
    def __init__(self, program: str, home: Path, env: dict[str, str]) -> None:
        self._program = program
        self._home = home
        self._env = env
        self._blobs: dict[str, tuple[bytes, int]] = {}

    async def run(self, *arguments: str, stdin: Path | None = None) -> programs.Outcome:
        command = (self._program, *arguments)
        return await programs.run(
            command, self._home, env=self._env, stdin=stdin, deadline=_DEADLINE, largest=LARGEST_PACK
        )

    async def must(self, *arguments: str, stdin: Path | None = None) -> bytes:
        done = await self.run(*arguments, stdin=stdin)
        if done.code:
            raise Failure(f"git {arguments[0]} failed: {shown(done.complaint.replace(str(self._home), ''))}")
        return done.output

    async def tree(self, commit: str) -> Tree:
        listing = await self.must("ls-tree", "-r", "-l", "-z", "--full-tree", commit)
        links = await self.read(await asyncio.to_thread(self._note, listing))
        targets = {path: target.decode(errors="replace") for path, target in links.items()}
        return await asyncio.to_thread(Tree, self._blobs.keys() - links.keys(), targets, self.read)

    def _note(self, listing: bytes) -> list[str]:
        """Record each file's blob and size, and give the links."""
        if listing.count(b"\0") > MOST_FILES:
            raise Failure(
                f"it holds more than the limit of {MOST_FILES:,} files. Publish the folder as an artifact."
            )
        links = []
        for line in listing.split(b"\0")[:-1]:
            facts, _, name = line.partition(b"\t")
            mode, kind, blob, size = facts.split()
            if kind == b"blob":
                path = name.decode(errors="replace")
                self._blobs[path] = blob, int(size)
                if mode == b"120000":
                    links.append(path)
        return links

    async def read(self, paths: Collection[str]) -> Files:
        blobs = {path: self._blobs[path] for path in paths}
        if sum(size for _, size in blobs.values()) > LARGEST_UNPACKED:
            raise Failure(
                f"its files are larger than the limit of {LARGEST_UNPACKED // MIB} MiB. Narrow path."
            )
        if not blobs:
            return {}
        wanted = self._home / "wanted"
        await asyncio.to_thread(wanted.write_bytes, b"".join(blob + b"\n" for blob, _ in blobs.values()))
        output = await self.must("cat-file", "--batch", stdin=wanted)
        files, at = {}, 0
        for path, (_, size) in blobs.items():
            at = output.index(b"\n", at) + 1
            files[path] = output[at : at + size]
            at += size + 1
        return files
