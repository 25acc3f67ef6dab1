"""Asks a Git server what a ref points to, over the smart HTTP protocol.

Polling this way is one small request and no process, and it follows the same rules for redirects, hosts and
rate limits as every other source. It also finds the address at which git itself then needs no redirect.
"""

import asyncio
import re
from dataclasses import dataclass

from yarl import URL

from reconciler.kube.client import USER_AGENT
from reconciler.sources.remote.hosts import host_of
from reconciler.sources.remote.memo import Cache
from reconciler.sources.remote.model import LARGEST_DOWNLOAD, Failure, Pin, shown
from reconciler.sources.remote.web import Site

COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NO_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|^[-+/]")
# At a URL without .git, GitHub and others answer only a client whose name begins with git/.
_VERSION_2 = {"Git-Protocol": "version=2", "Accept-Encoding": "gzip", "User-Agent": f"git/2.0 ({USER_AGENT})"}


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: URL
    at_home: bool
    """It was reached without leaving the origin that the credentials are for."""
    sha256: bool


def check_ref(ref: str) -> None:
    if _NO_REF.search(ref):
        raise Failure(f"its ref {shown(ref)!r} is no branch, tag or full commit hash. Correct it.")


class Refs:
    def __init__(self) -> None:
        self._endpoints: Cache[Endpoint] = Cache(4096)

    async def resolve(self, site: Site, ref: str) -> Pin:
        names = (
            [ref] if ref == "HEAD" or ref.startswith("refs/") else [f"refs/heads/{ref}", f"refs/tags/{ref}"]
        )
        lines = None
        if endpoint := self._endpoints.get(site.key):
            try:
                lines = await _list(site, endpoint, names)
            except Failure as failure:
                if failure.status == 429 or not 200 <= failure.status < 500:
                    raise
                self._endpoints.drop(site.key)  # It may have moved.
        if lines is None:
            endpoint, lines = await discover(site)
            if b"version 2" in lines[:2]:
                lines = await _list(site, endpoint, names)
                self._endpoints.put(site.key, endpoint)
        found = await asyncio.to_thread(_commits, lines, names)
        if len(set(found.values())) > 1:
            raise Failure(f"{shown(ref)} is both a branch and a tag. Write {shown(' or '.join(names))}.")
        if not found:
            short = re.fullmatch(r"[0-9a-f]{7,39}", ref)
            advice = "Give a commit's hash in full." if short else "Push it, or correct ref."
            raise Failure(f"{_named(site)} has no branch or tag {shown(ref)}. {advice}")
        return Pin(ref, next(iter(found.values())))


async def discover(site: Site) -> tuple[Endpoint, list[bytes]]:
    """Where the repository is, and what it advertises: its capabilities or, from an old server, its refs."""
    url = site.url.with_path(f"{site.url.path.rstrip('/')}/info/refs").with_query(service="git-upload-pack")
    reply = await site.request(
        "GET", url, limit=LARGEST_DOWNLOAD, authorization=site.authorization(url), headers=_VERSION_2
    )
    if reply.status != 200:
        raise site.refusal(
            reply, shown(site.url.path), "Check the URL, and secretRef if the repository is private."
        )
    smart = reply.headers.get("content-type", "").startswith("application/x-git-upload-pack-advertisement")
    lines = await asyncio.to_thread(_packets, reply.body) if smart else None
    if lines is None or not reply.url.path.endswith("/info/refs"):
        raise _no_git(site, reply.status)
    home = reply.url.with_path(reply.url.path.removesuffix("/info/refs"))
    return Endpoint(home, reply.at_home, b"object-format=sha256" in lines), lines


async def _list(site: Site, endpoint: Endpoint, names: list[str]) -> list[bytes]:
    def packets(*lines: str) -> bytes:
        return b"".join(b"%04x%b\n" % (len(line.encode()) + 5, line.encode()) for line in lines)

    command = packets("command=ls-refs", *(["object-format=sha256"] if endpoint.sha256 else []))
    reply = await site.request(
        "POST",
        endpoint.url / "git-upload-pack",
        limit=LARGEST_DOWNLOAD,
        authorization=site.authorization(endpoint.url) if endpoint.at_home else "",
        headers={
            **_VERSION_2,
            "Content-Type": "application/x-git-upload-pack-request",
            "Accept": "application/x-git-upload-pack-result",
        },
        body=command + b"0001" + packets("peel", *(f"ref-prefix {name}" for name in names)) + b"0000",
    )
    if reply.status != 200:
        raise site.refusal(reply, shown(site.url.path))
    if (lines := await asyncio.to_thread(_packets, reply.body)) is None:
        raise _no_git(site, reply.status)
    return lines


def _packets(data: bytes) -> list[bytes] | None:
    """The lines of a whole reply in pkt-line form."""
    lines, at, size = [], 0, -1
    while at < len(data):
        if not re.fullmatch(rb"[0-9a-fA-F]{4}", data[at : at + 4]):
            return None
        size = int(data[at : at + 4], 16)
        if size > 4:
            lines.append(data[at + 4 : at + size].rstrip(b"\n"))
        at += max(size, 4)
    return lines if at == len(data) and 0 <= size < 4 else None


def _commits(lines: list[bytes], names: list[str]) -> dict[str, str]:
    """An annotated tag stands for its commit, which version 2 gives beside it and version 0 after it."""
    found = {}
    for line in lines:
        commit, *rest = line.partition(b"\0")[0].decode(errors="replace").split(" ")
        if rest and (name := rest[0].removesuffix("^{}")) in names:
            commit = next((word[7:] for word in rest if word.startswith("peeled:")), commit)
            if COMMIT.fullmatch(commit):
                found[name] = commit
    return found


def _named(site: Site) -> str:
    return host_of(site.url) + shown(site.url.path)


def _no_git(site: Site, status: int) -> Failure:
    return Failure(
        f"{_named(site)} does not answer as a Git server does. Give the URL that `git clone` takes.",
        status=status,
    )
