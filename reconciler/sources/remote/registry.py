"""One repository of an OCI registry: the pull side of the distribution API, and its token flow."""

import asyncio
import re
import time
from dataclasses import dataclass, field
from urllib.parse import urlencode
from urllib.request import parse_http_list

from yarl import URL

from reconciler.api.encoding import Json
from reconciler.sources.remote.hosts import DOCKER_HUB, DOCKER_HUB_NAMES, host_of, parse_url, same_origin
from reconciler.sources.remote.memo import Cache, Flights
from reconciler.sources.remote.model import (
    DIGEST,
    LARGEST_DOWNLOAD,
    MIB,
    Failure,
    as_maps,
    json_map,
    sha256,
    shown,
)
from reconciler.sources.remote.web import Reply, Site

TAG = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}")
_NAME = re.compile(r"[a-z0-9]+(?:(?:[._/]|__|-+)[a-z0-9]+)*")
_MANIFESTS = ", ".join(
    (
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
    )
)
_LARGEST_MANIFEST = 4 * MIB
_TAGS_IN_A_PAGE = 1000
_MOST_PAGES = 1000
_MOST_LISTED = 32 * MIB


def split_reference(text: str, *, insecure: bool) -> tuple[URL, str, str]:
    """The repository's URL, and the tag and digest that `oci://HOST/PATH:TAG@DIGEST` may carry."""
    host, _, path = text.removeprefix("oci://").rstrip("/").partition("/")
    path, _, digest = path.partition("@")
    path, _, tag = path.partition(":")
    if not _NAME.fullmatch(path) or re.search(r"[?#\\]", host) or (digest and not DIGEST.fullmatch(digest)):
        raise Failure("its URL names no repository. Write oci://HOST/PATH, with the path in lower case.")
    url = parse_url(f"{'http' if insecure else 'https'}://{host}/{path}")
    return url.with_host(DOCKER_HUB).with_port(None) if host_of(url) in DOCKER_HUB_NAMES else url, tag, digest


@dataclass(frozen=True, slots=True)
class _Grant:
    authorization: str = field(repr=False)
    expires: float
    challenge: str


class Grants:
    """Tokens by repository and credentials, each with the challenge that renews it."""

    def __init__(self) -> None:
        self.known: Cache[_Grant] = Cache(4096)
        self.asking: Flights[_Grant] = Flights()


class Repository:
    def __init__(self, site: Site, grants: Grants) -> None:
        self.site = site
        self.name = site.url.path.lstrip("/")
        self._grants = grants

    async def digest_of(self, tag: str) -> str:
        """By HEAD, which registries do not count as a pull. The digest header is optional, though."""
        url = self._url(f"manifests/{tag}")
        reply = await self._request("HEAD", url)
        digest = reply.headers.get("docker-content-digest", "")
        if reply.status == 200 and DIGEST.fullmatch(digest):
            return digest
        if reply.status in (200, 405, 501):
            reply = await self._request("GET", url)
        if reply.status != 200:
            raise self.site.refusal(reply, f"{self.name}:{tag}", "Push that tag, or correct it or the URL.")
        return sha256(reply.body)

    async def tags(self) -> list[str]:
        url = self._url("tags/list").with_query(n=_TAGS_IN_A_PAGE)
        pages = await self._pages(url, f"the tags of {self.name}")
        lists = (page["tags"] for page in pages if isinstance(page.get("tags"), list))
        return [tag for tags in lists for tag in tags if isinstance(tag, str) and TAG.fullmatch(tag)]

    async def manifest(self, reference: object) -> Json:
        """By digest, and then checked against it, or by tag."""
        if not isinstance(reference, str) or not (DIGEST.fullmatch(reference) or TAG.fullmatch(reference)):
            raise Failure(f"{self.name} refers to a manifest by no SHA-256 digest. Push it again.")
        by_digest = ":" in reference
        what = f"{self.name}{'@' if by_digest else ':'}{reference}"
        reply = await self._request("GET", self._url(f"manifests/{reference}"))
        if reply.status != 200:
            raise self.site.refusal(reply, what, "Push it again, or run `addonset refresh` if its tag moved.")
        if by_digest and sha256(reply.body) != reference:
            raise self._corrupt(what)
        if not (manifest := json_map(reply.body)):
            raise Failure(f"{what} is not an OCI manifest. Check that the URL names a registry.")
        return manifest

    async def blob(self, descriptor: Json, limit: int = LARGEST_DOWNLOAD) -> bytes:
        """A descriptor's `urls` are never followed: they could name any host."""
        digest, size = descriptor.get("digest"), descriptor.get("size")
        if not (isinstance(digest, str) and DIGEST.fullmatch(digest) and isinstance(size, int)):
            raise Failure(f"{self.name} has a layer without a size or a SHA-256 digest. Push it again.")
        what = f"the layer {digest} of {self.name}"
        if size > limit:
            raise Failure(f"{what} is larger than the limit of {limit // MIB} MiB. Publish less at once.")
        reply = await self._request("GET", self._url(f"blobs/{digest}"), limit=max(size, 1), blob=True)
        if reply.status != 200:
            raise self.site.refusal(reply, what, "Push it again.")
        if await asyncio.to_thread(sha256, reply.body) != digest:
            raise self._corrupt(what)
        return reply.body

    async def referrers(self, digest: str) -> list[Json]:
        """From the referrers API, or from the tag that clients keep in its place where there is none."""
        try:
            pages = await self._pages(self._url(f"referrers/{digest}"), f"the signatures of {self.name}")
        except Failure as failure:
            if failure.status not in (400, 401, 403, 404, 405, 406, 501):
                raise
            pages = []
        listed = [entry for page in pages for entry in as_maps(page.get("manifests"))]
        return listed or as_maps((await self.manifest_if_any(digest.replace(":", "-"))).get("manifests"))

    async def manifest_if_any(self, reference: object) -> Json:
        try:
            return await self.manifest(reference)
        except Failure as failure:
            if failure.status != 404:
                raise
            return {}

    def _url(self, path: str) -> URL:
        return self.site.url.with_path(f"/v2/{self.name}/{path}")

    def _corrupt(self, what: str) -> Failure:
        return Failure(
            f"what {host_of(self.site.url)} sent for {what} does not match its digest. Push it again."
        )

    async def _pages(self, url: URL, what: str) -> list[Json]:
        pages: list[Json] = []
        size = 0
        while len(pages) < _MOST_PAGES and size <= _MOST_LISTED:
            reply = await self._request(
                "GET", url, limit=_MOST_LISTED, accept=f"application/json, {_MANIFESTS}"
            )
            if reply.status != 200:
                raise self.site.refusal(reply, what, "Check the URL: it must end in the chart's name.")
            pages.append(json_map(reply.body))
            size += len(reply.body)
            if reply.next_page:
                url = parse_url(reply.next_page, reply.url, f"the next page of {what}")
            elif (last := _last_of_full(pages[-1])) and last != url.query.get("last"):
                url = self._url("tags/list").with_query(n=_TAGS_IN_A_PAGE, last=last)
            else:
                return pages
        raise Failure(f"{what} are too many to list. Name an exact version.")

    async def _request(
        self,
        method: str,
        url: URL,
        *,
        limit: int = _LARGEST_MANIFEST,
        accept: str = _MANIFESTS,
        blob: bool = False,
    ) -> Reply:
        own = same_origin(url, self.site.url)

        async def send(grant: _Grant | None) -> Reply:
            return await self.site.request(
                method,
                url,
                limit=limit,
                authorization=grant.authorization if grant and own else "",
                headers={"Accept": "*/*" if blob else accept},
                to_storage=blob,
            )

        grant = self._grants.known.get(self.site.key)
        if grant and grant.expires <= time.monotonic():
            grant = await self._renew(grant.challenge)
        reply = await send(grant)
        # A challenge from a host that we were sent on to must not steer where the credentials go.
        if reply.status == 401 and own and reply.at_home:
            renewed = self._grants.known.get(self.site.key)
            if renewed is None or renewed is grant:
                renewed = await self._renew(reply.headers.get("www-authenticate", ""))
            if renewed.authorization != (grant.authorization if grant else ""):
                reply = await send(renewed)
        return reply

    async def _renew(self, challenge: str) -> _Grant:
        async def ask() -> _Grant:
            self._grants.known.drop(self.site.key)
            grant = await self._answer(challenge)
            self._grants.known.put(self.site.key, grant)
            return grant

        return await self._grants.asking.join(self.site.key, ask)

    async def _answer(self, challenge: str) -> _Grant:
        login, began = self.site.login, time.monotonic()
        asked = _bearer_parameters(challenge)
        if "realm" not in asked or login.authorization.startswith("Bearer "):
            return _Grant(login.authorization, float("inf"), challenge)
        realm = parse_url(asked["realm"], role="the registry's token service")
        self.site.check(realm, "the registry's token service")
        # Behind a mirror's prefix, the registry knows the repository by another name than the URL's.
        scopes = list(dict.fromkeys([*asked.get("scope", "").split(), f"repository:{self.name}:pull"]))
        query = {"service": asked["service"]} if "service" in asked else {}
        if login.refresh_token:
            query |= {
                "scope": " ".join(scopes),
                "grant_type": "refresh_token",
                "refresh_token": login.refresh_token,
                "client_id": "addonset",
            }
            form = {"Content-Type": "application/x-www-form-urlencoded"}
            reply = await self.site.request(
                "POST", realm, limit=MIB, headers=form, body=urlencode(query).encode()
            )
        else:
            url = realm.update_query({**query, "scope": scopes})
            reply = await self.site.request("GET", url, limit=MIB, authorization=login.authorization)
        if reply.status != 200:
            refusal = self.site.refusal(reply, f"a token to pull {self.name}", login.advice)
            # Without its status, so that it is never taken for the absence of what was asked for.
            raise Failure(str(refusal), retry_after=refusal.retry_after)
        answer = json_map(reply.body)
        token = answer.get("token") or answer.get("access_token")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise Failure(f"{host_of(realm)} gave no token to pull {shown(self.name)}. {login.advice}")
        lifetime = answer["expires_in"] if isinstance(answer.get("expires_in"), int | float) else 60
        return _Grant(f"Bearer {token}", began + lifetime * 0.9, challenge)


def _last_of_full(page: Json) -> str:
    """The Link header is optional: without it, a full page of tags is the only sign that more may follow."""
    tags = page.get("tags")
    return str(tags[-1]) if isinstance(tags, list) and len(tags) == _TAGS_IN_A_PAGE else ""


def _bearer_parameters(header: str) -> dict[str, str]:
    """The parameters of the Bearer challenge, which may stand among others."""
    scheme, parameters = "", {}
    for item in parse_http_list(header):
        if match := re.fullmatch(r"(?:([\w-]+)\s+)?([\w-]+)\s*=\s*(.*)", item):
            scheme = (match[1] or scheme).lower()
            if scheme == "bearer":
                parameters[match[2].lower()] = match[3].strip('"')
    return parameters
