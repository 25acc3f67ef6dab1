"""Charts in an HTTP repository. A chart's digest is that of its archive.

The index's word for it counts, unless the set gives a digest: vendors replace archives and forget the index.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from yarl import URL

from reconciler.sources.remote import oci
from reconciler.sources.remote.hosts import host_of, parse_url
from reconciler.sources.remote.index import Entry, Index, parse_index
from reconciler.sources.remote.memo import Cache, Flights
from reconciler.sources.remote.model import DIGEST, LARGEST_DOWNLOAD, Failure, Pin, sha256, shown
from reconciler.sources.remote.registry import Grants, Repository, split_reference
from reconciler.sources.remote.versions import parse_range
from reconciler.sources.remote.web import Site

_MOST_SEARCHED = 10


@dataclass(frozen=True, slots=True)
class _Listing:
    url: URL
    charts: Index
    conditions: dict[str, str]
    """The headers that ask whether it has changed."""
    of_parent: bool
    """The resource's URL ends in the chart's name, and the index lies one folder up."""


class ChartRepositories:
    def __init__(self, grants: Grants) -> None:
        self._grants = grants
        self._listings: Cache[_Listing] = Cache(200_000)
        self._parsing: Flights[Index | None] = Flights()

    async def resolve(self, site: Site, name: str | None, release: str, version: str, near: str = "") -> Pin:
        """If `version` is a digest that the index does not list, `near` is the version or range to search."""
        listing = await self._ask(site, named=name is not None)
        name, entries = _entries(site, listing, name, release)
        if DIGEST.fullmatch(version):
            entry = _pinned(entries, Pin("", version))
            entry = entry or await self._search(site, listing, name, entries, Pin(near, version))
            return Pin(entry.version, version)
        entry = await asyncio.to_thread(_choose, name, entries, version)
        return Pin(entry.version, entry.digest or sha256(await self._archive(site, listing, entry)))

    async def download(
        self, site: Site, name: str | None, release: str, pin: Pin, *, fresh: bool, by_user: bool = False
    ) -> bytes:
        """A digest that was given `by_user` need not be the one in the index."""
        listing = None if fresh else self._listings.get((site.key, name is not None))
        if listing is None or not _pinned(_entries(site, listing, name, release)[1], pin, by_user):
            listing = await self._ask(site, named=name is not None, conditional=not fresh)
        name, entries = _entries(site, listing, name, release)
        what = shown(f"{name} {pin.version}")
        if not (entry := _pinned(entries, pin, by_user)):
            raise Failure(f"the index no longer lists {what} as {pin.digest}. Run `addonset refresh`.")
        archive = await self._archive(site, listing, entry)
        if (actual := await asyncio.to_thread(sha256, archive)) != pin.digest:
            raise Failure(
                f"the archive of {what} does not match its digest {pin.digest}. It was replaced, or the "
                f"index is stale. If you trust it, set chart.version to {shown(entry.version)} and "
                f"chart.digest to {actual}. If the repository is yours, run `helm repo index` again."
            )
        return archive

    async def _search(
        self, site: Site, listing: _Listing, name: str, entries: list[Entry], wanted: Pin
    ) -> Entry:
        """The entry whose archive has this digest, whatever the index says of it."""
        candidates = await asyncio.to_thread(_newest, name, entries, wanted.version)
        actual = ""
        for entry in candidates:
            try:
                actual = await asyncio.to_thread(sha256, await self._archive(site, listing, entry))
            except Failure as failure:
                if failure.status != 404 or len(candidates) == 1:
                    raise
            if actual == wanted.digest:
                return entry
        unlisted = f"the index lists no version of {shown(name)} with the digest {wanted.digest}"
        if len(candidates) == 1:
            version = shown(candidates[0].version)
            raise Failure(
                f"{unlisted}, and the archive of {version} has {actual}. Correct digest or version."
            )
        raise Failure(
            f"{unlisted}, and none of the {len(candidates)} newest archives has it. "
            "Correct it, or give the exact version beside it."
        )

    async def _archive(self, site: Site, listing: _Listing, entry: Entry) -> bytes:
        if entry.url.startswith("oci://"):
            url, tag, digest = split_reference(entry.url, insecure=site.url.scheme == "http")
            repository = Repository(site.neighbour(url, "the chart's host"), self._grants)
            digest = (
                digest or (await oci.resolve_tag(repository, (tag or entry.version).replace("+", "_"))).digest
            )
            return await oci.chart_archive(repository, digest)
        url = parse_url(entry.url, listing.url, "the chart's address in the index")
        if site.url.query_string and "://" not in entry.url and not entry.url.startswith("//"):
            url = url.update_query(site.url.query)
        site.check(url, "the chart's host")
        reply = await site.request("GET", url, limit=LARGEST_DOWNLOAD, authorization=site.authorization(url))
        if reply.status != 200:
            raise site.refusal(reply, shown(url.path), "The index lists it: publish it again.")
        return reply.body

    async def _ask(self, site: Site, *, named: bool, conditional: bool = True) -> _Listing:
        known = self._listings.get((site.key, named)) if conditional else None
        path = site.url.path.removesuffix("/index.yaml").rstrip("/")
        try:
            listing = await self._read(site, path, known, of_parent=bool(known and known.of_parent))
        except Failure as failure:
            if failure.status != 404 or named or not path or (known and not known.of_parent):
                raise
            try:
                listing = await self._read(site, path, None, of_parent=not known)
            except Failure:
                raise failure from None
        self._listings.put((site.key, named), listing, 10 + sum(map(len, listing.charts.values())))
        return listing

    async def _read(self, site: Site, path: str, known: _Listing | None, *, of_parent: bool) -> _Listing:
        folder = path.rpartition("/")[0] if of_parent else path
        url = site.url.with_path(f"{folder}/index.yaml", keep_query=True)
        headers = {"Accept-Encoding": "gzip", **(known.conditions if known else {})}
        reply = await site.request(
            "GET", url, limit=LARGEST_DOWNLOAD, authorization=site.authorization(url), headers=headers
        )
        if reply.status == 304 and known:
            return known
        advice = "Give the URL that `helm repo add` takes, or an oci:// URL for a registry."
        if reply.status != 200:
            raise site.refusal(reply, shown(url.path), advice)
        charts = await self._parsing.join(reply.body, lambda: asyncio.to_thread(parse_index, reply.body))
        if charts is None:
            raise Failure(f"{host_of(url)}{shown(url.path)} is not a chart repository's index. {advice}")
        conditions = {}
        if tag := reply.headers.get("etag"):
            conditions["If-None-Match"] = tag
        elif (modified := reply.headers.get("last-modified")) and modified != reply.headers.get("date"):
            # A date counts whole seconds, so one from this very second would hide a second change within it.
            conditions["If-Modified-Since"] = modified
        return _Listing(url, charts, conditions, of_parent)


def _entries(site: Site, listing: _Listing, name: str | None, release: str) -> tuple[str, list[Entry]]:
    last = site.url.path.removesuffix("/index.yaml").rstrip("/").rpartition("/")[2]
    candidates = [name] if name else [last] if listing.of_parent else [release, last]
    for candidate in candidates:
        if candidate in listing.charts:
            return candidate, listing.charts[candidate]
    known = shown(", ".join(sorted(listing.charts))) or "none"
    raise Failure(f"the repository has no chart {shown(candidates[0])}. Set chart.name to one of: {known}.")


def _choose(name: str, entries: list[Entry], version: str) -> Entry:
    by_version = {entry.version: entry for entry in reversed(entries)}
    if version in by_version:
        return by_version[version]
    if not (wanted := parse_range(version or "*")):
        raise Failure(f"{shown(name)} has no version {shown(version)!r}, and that is no range. Correct it.")
    if not (chosen := wanted.newest(by_version)):
        raise Failure(
            f"{shown(name)} has no version that matches {shown(version or '*')}. Publish one, or correct "
            "the version; a range takes pre-releases only if it names one, as >=1.0.0-0 does."
        )
    return by_version[chosen]


def _newest(name: str, entries: list[Entry], version: str) -> list[Entry]:
    """The few newest entries that match, at least one."""
    found = [_choose(name, entries, version)]
    with suppress(Failure):
        while found[0].version != version and len(found) < _MOST_SEARCHED:
            entries = [entry for entry in entries if entry.version != found[-1].version]
            found.append(_choose(name, entries, version))
    return found


def _pinned(entries: list[Entry], pin: Pin, by_user: bool = False) -> Entry | None:
    exact = [entry for entry in entries if entry.digest == pin.digest]
    unknown = [entry for entry in entries if (by_user or not entry.digest) and entry.version == pin.version]
    return next(iter(exact + unknown), None)
