"""What is rendered, and for which cluster."""

from dataclasses import dataclass, field

from reconciler.api.encoding import Json
from reconciler.kube.credentials import Credentials


@dataclass(frozen=True, slots=True)
class Release:
    name: str
    namespace: str
    archive: bytes = field(repr=False)
    digest: str
    values: Json = field(repr=False)
    upgrade: bool
    sensitive: bool
    """The values hold secrets, which no error may show."""
    stand_in: Json | None = field(default=None, repr=False)
    """The values with a stand-in for each secret, if that changes any."""


@dataclass(frozen=True, slots=True)
class Served:
    """What a chart's `.Capabilities` can see of a cluster."""

    version: Json
    apis: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Target:
    credentials: Credentials
    user: str | None
    """The user to impersonate."""
    capabilities: str
    """From `capabilities`: equal for clusters of one version that serve the same APIs."""
