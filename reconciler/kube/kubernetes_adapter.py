"""All that adapts the official `kubernetes` package, which is slow to import and so imported on demand.

The package merges the caller's kubeconfig files, finds a pod's service account, and renews OIDC tokens. Where
it departs from kubectl, this module corrects it. It never sees a kubeconfig that came from a Secret.

It does not run credential plugins for us: it gives them no deadline, and goes on without credentials when
one fails. Nor does it load keys, which it would copy to temporary files.
"""

import base64
import ssl
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import certifi
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.incluster_config import InClusterConfigLoader
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader, KubeConfigMerger

from reconciler.api.encoding import Json
from reconciler.api.errors import UserError
from reconciler.kube.errors import Unreachable

_SECTIONS = ("clusters", "users", "contexts")
_EXPIRED_TOKEN = "." + base64.urlsafe_b64encode(b'{"exp":0}').decode() + "."


class MergedFiles(KubeConfigMerger):
    """The package's merge, over files that `parse` reads.

    The package's own reading refuses an empty file and JSON with tabs, quotes the file in its errors, and
    takes the last file's current-context where kubectl takes the first.
    """

    def __init__(self, files: Sequence[Path], parse: Callable[[Path], Json]) -> None:
        super().__init__("")  # type: ignore[no-untyped-call]
        self.current = ""
        self.config_merged = ConfigNode("kubeconfig", {section: [] for section in _SECTIONS})
        for file in files:
            document = parse(file)
            self.current = self.current or document["current-context"]
            for section in _SECTIONS:
                self._merge(section, document[section], file)  # type: ignore[no-untyped-call]

    def entries(self) -> Iterator[tuple[str, Json, Path]]:
        """Each cluster, user and context: its section, itself, and the file that defines it."""
        for section in _SECTIONS:
            for node in self.config.value[section]:
                yield section, node.value, node.path


def in_cluster(token: Path, ca: Path) -> str:
    """The address of the API server of the pod that we run in."""
    configuration = Configuration()
    try:
        InClusterConfigLoader(str(token), str(ca), try_refresh_token=False).load_and_set(configuration)
    except (ConfigException, OSError) as error:
        raise UserError(
            f"Cannot use the pod's service account: {error} Pass --kubeconfig, or set KUBECONFIG."
        ) from None
    return str(configuration.host)


def refresh_oidc(settings: Json) -> Json:
    """The new `id-token` and `refresh-token` for the settings of an `oidc` auth-provider."""
    # The package renews only a token that has expired, and wants a secret even of a public client.
    settings = {"client-secret": ""} | settings | {"id-token": _EXPIRED_TOKEN}
    if not (settings.get("idp-certificate-authority-data") or settings.get("idp-certificate-authority")):
        # Given no authority, the package would verify nothing. kubectl uses the system's.
        settings["idp-certificate-authority"] = ssl.get_default_verify_paths().cafile or certifi.where()
    config = {
        "current-context": "oidc",
        "contexts": [{"name": "oidc", "context": {"cluster": "oidc", "user": "oidc"}}],
        "clusters": [{"name": "oidc", "cluster": {}}],
        "users": [{"name": "oidc", "user": {"auth-provider": {"name": "oidc", "config": settings}}}],
    }
    cause = "it gave no new token"
    try:
        KubeConfigLoader(config).load_and_set(Configuration())
    except Exception as error:  # Four libraries raise here, and their texts can quote a token.
        cause = type(error).__name__
    else:
        if settings["id-token"] != _EXPIRED_TOKEN:
            return {key: settings[key] for key in ("id-token", "refresh-token")}
    raise Unreachable(
        f"cannot renew the OIDC token at {settings.get('idp-issuer-url')} ({cause})."
        " Check the issuer and its certificate authority, or log in again"
    )
