"""Recognises what people name as a source by mistake, so that the error can say what it is.

No message quotes the content, which is often a key or a password.
"""

import re
from typing import Any

_PEM = re.compile(rb"^-----BEGIN [A-Z0-9 ]+-----", re.MULTILINE)
_SOPS_TEXT = re.compile(rb"^(sops_)?mac *= *ENC\[", re.MULTILINE)
_BY_KEY = {
    "tls.crt": "the certificate of a TLS Secret",
    "tls.key": "the key of a TLS Secret",
    ".dockerconfigjson": "a registry's credentials",
    ".dockercfg": "a registry's credentials",
    "ssh-privatekey": "an SSH key",
    "username": "a login",
    "password": "a login",
    "token": "a token",
}
ENCRYPTED = (
    "this is encrypted with SOPS, and AddonSet does not decrypt. Put the output of `sops decrypt` in a "
    "Secret on the management cluster, and name that Secret instead."
)


def is_encrypted(value: Any) -> bool:
    """Whether a document has the block that SOPS adds to what it encrypts."""
    block = value.get("sops") if isinstance(value, dict) else None
    return isinstance(block, dict) and ("mac" in block or {"version", "lastmodified"} <= block.keys())


def what_instead(source: str, key: str, data: bytes) -> str | None:
    """For a value that is no manifest: what it is and what to do, if that can be told."""
    if _SOPS_TEXT.search(data):
        return ENCRYPTED
    if b"apiVersion" in data:
        return None
    what = _BY_KEY.get(key) or ("a certificate or key in PEM form" if _PEM.search(data) else None)
    if what is None:
        return None
    kind, _, name = source.partition(" ")
    if kind not in ("Secret", "ConfigMap"):
        return f"this is {what}, not a manifest. Write it into the manifest of a Secret, or remove it."
    return (
        f"this is {what}, not a manifest. A source holds manifests, and is not copied itself. To put "
        f"{source} on the clusters, store its manifest as a key of another {kind}, and name that one. "
        f"`kubectl get {kind.lower()} {name} -o yaml` prints the manifest; set its namespace."
    )
