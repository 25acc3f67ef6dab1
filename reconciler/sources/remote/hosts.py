"""Which hosts sources may name, and through which proxy they are reached."""

import os
import re
from collections.abc import Sequence

from yarl import URL

from reconciler.api.errors import UserError
from reconciler.sources.remote.model import Failure, shown
from reconciler.sources.remote.no_proxy import is_exempt

DOCKER_HUB = "registry-1.docker.io"
"""The host of Docker Hub's API."""
DOCKER_HUB_NAMES = (DOCKER_HUB, "docker.io", "index.docker.io")

_PATTERN = re.compile(r"(\*|(?:\*\.)?[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?")


class Hosts:
    """A pattern is a host or `*.domain`, with a port or for every port. With none, all hosts are allowed."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._rules: list[tuple[str, int | None]] = []
        for pattern in patterns:
            if not (match := _PATTERN.fullmatch(pattern.strip().lower())):
                raise UserError(
                    f"--allow-source-host {pattern!r} is not a host. "
                    "Give one such as registry.example, registry.example:5000 or '*.example.com'."
                )
            self._rules.append((match[1].strip("[]").rstrip("."), int(match[2]) if match[2] else None))

    def check(self, url: URL, role: str = "the host") -> None:
        host = (url.raw_host or "").lower().rstrip(".")
        if self._rules and not any(
            port in (None, url.port) and (host.endswith(name[1:]) if name.startswith("*") else host == name)
            for name, port in self._rules
        ):
            raise Failure(
                f"{role} {host_of(url)} is not allowed. "
                f"Use another, or start the controller with --allow-source-host {host_of(url)}."
            )


def host_of(url: URL) -> str:
    return shown(url.host_port_subcomponent or "")


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.raw_host, one.port) == (other.scheme, other.raw_host, other.port)


def parse_url(text: str, base: URL | None = None, role: str = "its URL") -> URL:
    """An HTTP URL without credentials. What a server sent stays byte for byte, since it may be signed."""
    try:
        url = URL(text)
        if base is not None:
            url = base.join(url)
            if "?" in text and re.fullmatch(r"[!-~]+", text):
                exact = URL(text, encoded=True)
                path = exact.raw_path if exact.raw_path.startswith("/") else url.raw_path
                url = URL(f"{url.origin()}{path}?{exact.raw_query_string}", encoded=True)
        if url.scheme in ("http", "https") and url.host and url.port:
            return url.with_user(None).with_fragment(None)
    except ValueError:
        pass
    raise Failure(f"{role} is not a valid HTTP or HTTPS address. Correct it.")


def proxy_for(url: URL) -> str | None:
    """From HTTPS_PROXY, HTTP_PROXY and NO_PROXY, by the rules of Go programs such as helm."""
    proxy = _setting(f"{url.scheme}_proxy")
    if not proxy or is_exempt(url, _setting("no_proxy")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _setting(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")
