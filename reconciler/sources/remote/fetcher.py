"""The one door to remote sources: it shares requests between sets, caches, and gives every try a deadline.

Every key holds the credentials' identity, so a set is never given what only another's could fetch.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from reconciler.api.encoding import Json
from reconciler.api.errors import Problem, Reason
from reconciler.api.resources import Artifact, Chart, Git, Resource
from reconciler.sources.remote import chart_folder, cosign, folder, git, oci
from reconciler.sources.remote.charts import ChartRepositories
from reconciler.sources.remote.hosts import Hosts, host_of, parse_url
from reconciler.sources.remote.memo import Cache, Flights, Recent, weight_of
from reconciler.sources.remote.model import DIGEST, MIB, Access, Failure, Files, Pin, shown
from reconciler.sources.remote.refs import COMMIT, Refs, check_ref
from reconciler.sources.remote.registry import Grants, Repository, split_reference
from reconciler.sources.remote.web import Site, Web

T = TypeVar("T")
Remote = Chart | Artifact | Git

RESOLVE_DEADLINE = 60
DOWNLOAD_DEADLINE = 300
CACHE_SIZE = 64 * MIB
_DOWNLOADS = 8
_DOWNLOADS_PER_HOST = 2


class Fetcher:
    """`allowed_hosts` holds patterns such as `*.example.com` or `host:5000`. Empty allows all."""

    def __init__(self, allowed_hosts: Sequence[str] = ()) -> None:
        self._web = Web(Hosts(allowed_hosts))
        self._grants = Grants()
        self._charts = ChartRepositories(self._grants)
        self._refs = Refs()
        self._pins: Recent[Pin] = Recent(16384)
        self._content: Cache[Files] = Cache(CACHE_SIZE)
        self._downloads: Flights[Files] = Flights()
        self._rate_limited: Cache[tuple[float, str]] = Cache(1024)
        self._slots = asyncio.Semaphore(_DOWNLOADS)
        self._host_slots: Cache[asyncio.Semaphore] = Cache(1024)

    async def resolve(self, resource: Resource, access: Access, *, max_age: float) -> Pin:
        """What the resource's tag, range or ref means, as of at most `max_age` seconds ago."""
        with _about(resource):
            remote, site = self._open(resource, access)
            wanted = _wanted(remote)
            near = ""
            ask: Callable[[], Awaitable[Pin]]
            if isinstance(remote, Git):
                if COMMIT.fullmatch(wanted.lower()):
                    return Pin(wanted.lower(), wanted.lower())
                ask = partial(self._refs.resolve, site, wanted)
            elif isinstance(remote, Chart) and not remote.url.startswith("oci://"):
                near = DIGEST.sub("", remote.version or "").strip().removesuffix("@")
                ask = partial(self._charts.resolve, site, remote.name, resource.name, wanted, near)
            elif DIGEST.fullmatch(wanted):
                return Pin("", wanted)
            else:
                resolve = oci.resolve_chart if resource.chart else oci.resolve_tag
                ask = partial(resolve, Repository(site, self._grants), wanted)
            key = (_subject(resource, site), wanted, near)
            return await self._pins.get(key, max_age, lambda: _within(RESOLVE_DEADLINE, site, ask))

    async def download(self, resource: Resource, access: Access, pin: Pin, *, fresh: bool = False) -> Files:
        """The content with this digest: a chart's archive, or manifests by path. `fresh` passes the cache."""
        with _about(resource):
            remote, site = self._open(resource, access)
            if not (COMMIT if isinstance(remote, Git) else DIGEST).fullmatch(pin.digest):
                raise Failure(
                    f"{shown(pin.digest)!r} is no digest of this kind of source. Run `addonset refresh`."
                )
            if not isinstance(remote, Git) and remote.verify:
                if not remote.url.startswith("oci://"):
                    raise Failure(
                        "only a chart in a registry can be verified. Use an oci:// URL, or drop verify."
                    )
                keys = cosign.keys_of(remote.verify, access)
                check = partial(cosign.check, Repository(site, self._grants), pin.digest, keys)
                with self._politely(site, fresh):
                    await _within(RESOLVE_DEADLINE, site, check)
            key = (_subject(resource, site), pin.digest, "" if isinstance(remote, Chart) else remote.path)
            if fresh or (files := self._content.get(key)) is None:
                work = partial(self._fetch, resource, remote, site, pin, fresh)
                with self._politely(site, fresh):
                    files = await self._downloads.join((key, fresh), lambda: self._in_turn(site, work))
                self._content.put(key, files, weight_of(files))
            return dict(files)

    async def close(self) -> None:
        await self._pins.close()
        await self._downloads.close()
        await self._web.close()

    def _open(self, resource: Resource, access: Access) -> tuple[Remote, Site]:
        if (remote := resource.remote) is None:
            raise Failure("it names no chart, artifact or git. Add the one that its kind needs.")
        if isinstance(remote, Chart):
            remote = _holder(remote)
        if isinstance(remote, Git):
            check_ref(remote.ref)
        if remote.url.startswith("oci://"):
            url = split_reference(remote.url, insecure=remote.insecure)[0]
        else:
            url = parse_url(remote.url)
        return remote, Site(self._web, url, access, insecure=remote.insecure)

    @contextmanager
    def _politely(self, site: Site, fresh: bool) -> Iterator[None]:
        """Registries limit downloads apart from the requests that resolve, and say for how long."""
        until, message = self._rate_limited.get(site.key) or (0, "")
        if not fresh and time.monotonic() < until:
            raise Failure(message)
        try:
            yield
        except Failure as failure:
            if failure.retry_after:
                self._rate_limited.put(site.key, (time.monotonic() + failure.retry_after, str(failure)))
            raise
        self._rate_limited.drop(site.key)

    async def _in_turn(self, site: Site, work: Callable[[], Awaitable[Files]]) -> Files:
        """Downloads are few at a time, for memory's sake, and a host that hangs cannot take every turn."""
        host_slots = self._host_slots.get(host_of(site.url)) or asyncio.Semaphore(_DOWNLOADS_PER_HOST)
        self._host_slots.put(host_of(site.url), host_slots)
        async with host_slots, self._slots:
            return await _within(DOWNLOAD_DEADLINE, site, work)

    async def _fetch(self, resource: Resource, remote: Remote, site: Site, pin: Pin, fresh: bool) -> Files:
        name, read = resource.name, chart_folder.chart if resource.chart else folder.manifests
        if isinstance(remote, Git):
            return await git.download(site, remote.ref, pin, remote.path, read)
        if isinstance(remote, Artifact):
            tree = await oci.artifact_tree(Repository(site, self._grants), pin.digest)
            return await read(tree, remote.path)
        if remote.url.startswith("oci://"):
            return {"chart.tgz": await oci.chart_archive(Repository(site, self._grants), pin.digest)}
        by_user = _wanted(remote) == pin.digest
        archive = await self._charts.download(site, remote.name, name, pin, fresh=fresh, by_user=by_user)
        return {"chart.tgz": archive}


def _holder(chart: Chart) -> Remote:
    """The Git repository or artifact that a chart with a path lies in. Any other chart is its own."""
    in_registry = chart.url.startswith("oci://")
    if chart.ref and (in_registry or not chart.path):
        raise Failure("ref is for a chart in a Git repository. Give its HTTPS URL and path, or use version.")
    if not chart.path:
        return chart
    shared: Json = {"url": chart.url, "insecure": chart.insecure, "path": chart.path}
    if in_registry:
        # Not validated, since a range of versions may be longer than a tag.
        return Artifact.model_construct(
            None, **shared, tag=chart.version, digest=chart.digest, verify=chart.verify
        )
    if chart.version or chart.digest or chart.verify:
        raise Failure("a chart in a Git repository takes no version, digest or verify. Choose it with ref.")
    return Git.model_validate(shared | {"ref": chart.ref or "HEAD"})


def _wanted(remote: Remote) -> str:
    """The digest, tag, range or ref that the resource asks for, in a field or at the end of its URL."""
    if isinstance(remote, Git):
        return remote.ref
    given = ((remote.version if isinstance(remote, Chart) else remote.tag) or "").strip()
    tag = digest = ""
    if remote.url.startswith("oci://"):
        _, tag, digest = split_reference(remote.url, insecure=remote.insecure)
    if (tag and given and tag != given) or (digest and remote.digest and digest != remote.digest):
        raise Failure(
            "its URL ends in one tag or digest, and its fields name another. Remove it from the URL."
        )
    wanted = remote.digest or digest or given or tag or ("latest" if isinstance(remote, Artifact) else "")
    label, _, pinned = wanted.rpartition("@")
    return pinned if label and DIGEST.fullmatch(pinned) else wanted


def _subject(resource: Resource, site: Site) -> Hashable:
    chart = resource.chart
    if chart and chart.path:
        return resource.kind, site.key, True
    in_index = chart and not chart.url.startswith("oci://") and (chart.name or (resource.name,))
    return resource.kind, site.key, in_index


async def _within(deadline: float, site: Site, work: Callable[[], Awaitable[T]]) -> T:
    try:
        async with asyncio.timeout(deadline):
            return await work()
    except TimeoutError:
        raise Failure(f"{host_of(site.url)} took more than {deadline:g} s. It will be asked again.") from None


@contextmanager
def _about(resource: Resource) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Problem(Reason.FETCH_FAILED, f"{resource}: {failure}") from None
