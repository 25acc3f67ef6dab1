"""NO_PROXY as Go reads it, so that a setting that works for helm works here. Python's own rules differ."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

_NETWORK = re.compile(r"[^/]+/[0-9]+")
_WITH_PORT = re.compile(r"(?:\[([^\]]*)\]|([^:]*)):([^:]*)")


def is_exempt(url: URL, no_proxy: str) -> bool:
    """Loopback always is. An entry that cannot be read matches nothing, and no name is resolved."""
    host = (url.raw_host or "").lower()
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    entries = filter(None, map(str.strip, no_proxy.lower().split(",")))
    return any(_covers(entry, address or host, str(url.port)) for entry in entries)


def _covers(entry: str, host: str | IPv4Address | IPv6Address, port: str) -> bool:
    if entry == "*":
        return True
    if _NETWORK.fullmatch(entry):
        with suppress(ValueError):
            return not isinstance(host, str) and host in ip_network(entry, strict=False)
    if split := _WITH_PORT.fullmatch(entry):
        if split[3] not in ("", port):
            return False
        entry = split[1] or split[2]
    if not isinstance(host, str):
        return host == _address(entry)
    if not entry:
        return False
    below_only = entry.startswith((".", "*."))
    domain = entry.partition(".")[2] if below_only else entry
    with suppress(UnicodeError):
        domain = domain.encode("idna").decode()
    return host.endswith(f".{domain}") or (host == domain and not below_only)


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
