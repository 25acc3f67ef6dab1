"""Reads credentials and certificates out of a resource's Secrets. No error quotes their values."""

import base64
import codecs
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from yarl import URL

from reconciler.api.encoding import Json
from reconciler.sources.remote.hosts import DOCKER_HUB_NAMES, host_of
from reconciler.sources.remote.model import Access, Failure, as_map, json_map

_KNOWN = ("username", "password", "bearerToken", ".dockerconfigjson", ".dockercfg", "ca.crt", "tls.crt")


@dataclass(frozen=True, slots=True)
class Login:
    authorization: str = field(default="", repr=False)
    """The value of the Authorization header."""
    refresh_token: str = field(default="", repr=False)
    """What Docker calls an identity token: only a registry's token service takes it."""
    advice: str = "Check the credentials in the Secret that secretRef names, and what they may read."
    """What to do when the server refuses."""


@dataclass(frozen=True, slots=True)
class Trust:
    ca: bytes = field(default=b"", repr=False)
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)


def trust_of(access: Access) -> Trust:
    authorities = [data["ca.crt"] for data in (access.certs, access.secret) if data.get("ca.crt")]
    pair = access.certs if "tls.key" in access.certs else access.secret
    if access.certs and not access.certs.get("ca.crt") and "tls.key" not in access.certs:
        raise Failure("the Secret that certSecretRef names has no ca.crt. Put the authority there, as PEM.")
    ca = b"\n".join(authority.removeprefix(codecs.BOM_UTF8) for authority in authorities)
    return Trust(ca, pair.get("tls.crt", b""), pair.get("tls.key", b""))


def login_for(access: Access, url: URL) -> Login:
    secret = access.secret
    if secret and not any(key in secret for key in _KNOWN):
        raise Failure(
            "the Secret that secretRef names holds no credentials. "
            "Give it .dockerconfigjson, or username and password, or bearerToken."
        )
    if ".dockerconfigjson" in secret or ".dockercfg" in secret:
        return _from_docker(secret.get(".dockerconfigjson") or secret.get(".dockercfg", b""), url)
    if "bearerToken" in secret:
        return _bearer(secret["bearerToken"].decode(errors="replace"))
    if "username" in secret or "password" in secret:
        # A value made with `echo` or --from-file ends in a line break that was never meant.
        user, password = (secret.get(key, b"").rstrip(b"\r\n") for key in ("username", "password"))
        return _basic(user + b":" + password)
    return Login(advice="Check the URL; if the source is private, name its credentials in secretRef.")


def _basic(pair: bytes) -> Login:
    return Login(f"Basic {base64.b64encode(pair).decode()}")


def _bearer(token: str) -> Login:
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise Failure("the token in the Secret that secretRef names is not one word of ASCII. Correct it.")
    return Login(f"Bearer {token.strip()}")


def _from_docker(data: bytes, url: URL) -> Login:
    config = json_map(data.removeprefix(codecs.BOM_UTF8))
    broken = Failure(
        "the .dockerconfigjson of the Secret that secretRef names cannot be read. "
        "Make it again with `kubectl create secret docker-registry`."
    )
    if not config:
        raise broken
    entry = _entry(as_map(config.get("auths", config)), url)
    if entry.get("identitytoken"):
        return Login(refresh_token=str(entry["identitytoken"]))
    if entry.get("registrytoken"):
        return _bearer(str(entry["registrytoken"]))
    if entry.get("auth"):
        try:
            return _basic(base64.b64decode(f"{entry['auth']}==").rstrip(b"\r\n"))
        except ValueError:
            raise broken from None
    if entry.get("username") or entry.get("password"):
        return _basic(f"{entry.get('username', '')}:{entry.get('password', '')}".encode())
    return Login(advice=f"The Secret that secretRef names has no credentials for {host_of(url)}: add them.")


def _entry(auths: Json, url: URL) -> Json:
    """As the kubelet chooses: `*` stands for one label, a path narrows an entry, and the narrowest wins.

    An entry for one name of Docker Hub serves them all.
    """
    labels = host_of(url).split(".")
    matches = []
    for key in auths:
        host, _, path = re.sub(r"^https?://", "", key).rstrip("/").partition("/")
        path = re.sub(r"^v[12](/|$)", "", path)
        wanted = host.lower().removesuffix(":443" if url.scheme == "https" else ":80").split(".")
        named = len(wanted) == len(labels) and all(
            a == b or fnmatchcase(a, b) for a, b in zip(labels, wanted, strict=True)
        )
        aliased = host_of(url) in DOCKER_HUB_NAMES and ".".join(wanted) in DOCKER_HUB_NAMES
        if (named or aliased) and (not path or f"{url.path}/".startswith(f"/{path}/")):
            matches.append((len(path), named, "*" not in host, key))
    return as_map(auths[max(matches)[-1]]) if matches else {}
