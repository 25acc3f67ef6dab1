"""The dashboard's routes. All are GETs, and none changes anything.

A page of another site must not read them through the user's browser, so the Host header is checked, which
defeats DNS rebinding, and cross-site requests for data are refused.
"""

from dataclasses import replace
from importlib.resources import files

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from reconciler.api.errors import UserError
from reconciler.api.sets import SetRef
from reconciler.dashboard.mirror import Mirror
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.status import conditions
from reconciler.manifests.documents import dump_yaml
from reconciler.operations import read
from reconciler.operations.plan import plan_fleet
from reconciler.operations.revision_diff import compare
from reconciler.sources.local import live_lookup

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


def _json(data: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(data), status=status, content_type="application/json")


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    host = request.headers.get("Host", "")
    name, _, port = host.rpartition(":")
    foreign = request.path.startswith("/api/") and request.headers.get("Sec-Fetch-Site", "none") not in (
        "none",
        "same-origin",
    )
    if foreign or not (host in _LOOPBACK or (name in _LOOPBACK and port.isdecimal())):
        return web.Response(
            status=403, text="The dashboard answers only to its own page, at 127.0.0.1 or localhost.\n"
        )
    try:
        response = await handler(request)
    except UserError as error:
        response = _json({"error": str(error)}, 400)
    response.headers.update(_HEADERS)
    return response


class _Routes:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._static = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    async def page(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if name not in self._static:
            raise web.HTTPNotFound
        return web.Response(
            body=self._static[name], content_type=_TYPES[name.rpartition(".")[2]], charset="utf-8"
        )

    async def grid(self, request: web.Request) -> web.Response:
        tag, data = self._mirror.grid()
        if request.headers.get("If-None-Match") == tag:
            return web.Response(status=304, headers={"ETag": tag})
        return web.Response(body=data, content_type="application/json", headers={"ETag": tag})

    def _chosen(self, request: web.Request) -> tuple[SetRef, Cluster]:
        """Only names that the mirror knows ever reach a request to the API server."""
        cache, query = self._mirror.cache, request.query
        ref = next((ref for ref in cache.sets if "/".join(ref) == query.get("set")), None)
        namespace, _, name = query.get("cluster", "").partition("/")
        cluster = cache.clusters.get((namespace, name))
        if ref is None or cluster is None:
            raise UserError("That set or cluster no longer exists.")
        return ref, cluster

    async def cell(self, request: web.Request) -> web.Response:
        ref, cluster = self._chosen(request)
        cache = self._mirror.cache
        status = cache.stored[ref].status
        current = {"revision": status.get("revision"), "resources": status.get("resources", [])}
        if (stalled := conditions.find(status.get("conditions"), "Stalled")).get("status") == "True":
            current["stalled"] = stalled["message"]
        return _json({"entry": read.cell(cache, cluster, ref), "current": current})

    async def diff(self, request: web.Request) -> web.Response:
        """From the cluster's revision to the newest; or, where it has that, from the one before."""
        ref, cluster = self._chosen(request)
        stored = await read.load_history(self._mirror.client, ref)
        kept = [revision.id for revision in stored.history.revisions] if stored else []
        has = (self._mirror.cache.entry(cluster.key, ref) or {}).get("revision")
        if not stored or len(kept) < 2:
            return _json({"changes": []})
        old = has if has in kept[:-1] else kept[-2]
        edits = compare(await stored.revisions.open(old), await stored.revisions.open(kept[-1]))
        return _json({"from": old, "to": kept[-1], "changes": [edit.wire() for edit in edits]})

    async def advice(self, request: web.Request) -> web.Response:
        """What `addonset plan` recommends, for this cluster alone."""
        ref, cluster = self._chosen(request)
        client, one = self._mirror.client, replace(self._mirror.cache, clusters={cluster.key: cluster})
        obj = await read.require_set(client, ref.namespace, f"{ref.kind}/{ref.name}")
        result = await plan_fleet(client, obj, one, live_lookup(client), ())
        if error := next((group.error for group in result.groups if group.error), None):
            raise error
        return _json(
            [{"reason": item.reason, "yaml": dump_yaml([{"spec": item.spec}])} for item in result.advice]
        )


def application(mirror: Mirror) -> web.Application:
    routes, app = _Routes(mirror), web.Application(middlewares=[_guard])
    for name in ("grid", "cell", "diff", "advice"):
        app.router.add_get(f"/api/{name}", getattr(routes, name))
    app.router.add_get("/{name:[a-z.]*}", routes.page)
    return app
