"""Asks Prometheus's query API, under the rules of remote sources for hosts, redirects and credentials.

The query is sent as a POST, so that no variable reaches a URL or follows a redirect to another origin.
Nothing is raised: whatever goes wrong is an Inconclusive measurement.
"""

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from reconciler.api.errors import UserError
from reconciler.api.spec import Check
from reconciler.fleet.checks.judge import Measurement, inconclusive, judge
from reconciler.fleet.checks.promql import expand
from reconciler.sources.remote.hosts import Hosts, host_of, parse_url
from reconciler.sources.remote.model import MIB, Access, json_map
from reconciler.sources.remote.web import Reply, Site, Web

DEADLINE = 15
LARGEST_REPLY = MIB
_HEADERS = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
_POSITION = re.compile(r"\b([0-9]{1,5}):([0-9]{1,5}): parse error")


def _refusal(site: Site, reply: Reply) -> str:
    """The server's own words are left out: they quote the query, and so perhaps a secret variable."""
    host, body = host_of(reply.url), json_map(reply.body)
    if body.get("errorType") == "bad_data":
        found = _POSITION.search(str(body.get("error")))
        where = f" at line {found[1]}, column {found[2]}" if found else ""
        return f"{host} cannot parse the query{where}. Correct it."
    if body.get("errorType") in ("execution", "timeout", "canceled"):
        return f"{host} could not run the query ({body['errorType']}). Run it there to see why."
    if 300 <= reply.status < 400:
        return f"{host} redirects to another host, and a query is not sent on. Name that host in the URL."
    if reply.status < 300:
        return f"{host} does not answer as Prometheus does. Check the URL."
    if reply.status == 429:
        return f"{host} limits the rate of queries. Raise the check's interval."
    return str(site.refusal(reply, "the query", "Check the URL, which must not end in /api/v1/query."))


class Prometheus:
    """One for the whole controller. `allowed_hosts` holds the patterns of --allow-source-host."""

    def __init__(self, allowed_hosts: Sequence[str] = (), *, deadline: float = DEADLINE) -> None:
        self._web = Web(Hosts(allowed_hosts))
        self._deadline = deadline

    async def measure(
        self,
        check: Check,
        variables: Mapping[str, Any],
        secret: Mapping[str, bytes] | None = None,
        certs: Mapping[str, bytes] | None = None,
    ) -> Measurement:
        """`secret` and `certs` are the decoded data of secretRef and certSecretRef."""
        source = check.prometheus
        try:
            base = parse_url(source.url)
            site = Site(self._web, base, Access(secret or {}, certs or {}), insecure=source.insecure)
            form = {"query": expand(source.query, variables), "timeout": f"{self._deadline:g}"}
            async with asyncio.timeout(self._deadline):
                reply = await site.request(
                    "POST",
                    base.with_path(
                        f"{base.raw_path.rstrip('/')}/api/v1/query", encoded=True, keep_query=True
                    ),
                    limit=LARGEST_REPLY,
                    authorization=site.authorization(base),
                    headers=_HEADERS,
                    body=urlencode(form).encode(),
                )
        except TimeoutError:
            why = f"{host_of(base)} did not answer in {self._deadline:g}s. Check it, or simplify the query."
            return inconclusive(check, why)
        except UserError as error:
            return inconclusive(check, str(error).replace("Publish less at once", "Aggregate, as max() does"))
        if reply.status == 200 and (body := json_map(reply.body)).get("status") == "success":
            return judge(check, body)
        return inconclusive(check, _refusal(site, reply))

    async def close(self) -> None:
        await self._web.close()
