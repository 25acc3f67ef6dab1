"""The entries of `spec.resources`: where a set's manifests come from."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from reconciler.api.base import Duration, Model, Name, cel
from reconciler.api.selectors import Selector

_DIGEST = r"^sha256:[0-9a-f]{64}$"
_NO_CREDENTIALS = ("!self.url.matches('^[a-z]+://[^/]*@')", "put credentials in secretRef, not in the URL")
_NO_PLAIN_HTTP = ("!self.url.startsWith('http://') || self.insecure", "an http:// URL needs insecure: true")


class SecretName(Model):
    """A Secret in the namespace of the set's sources. It must opt in, as a source Secret does."""

    name: Name
    """The Secret's name."""


class Verify(Model):
    """The content is applied only if one of these keys has signed it with cosign."""

    model_config = ConfigDict(
        json_schema_extra=cel(("has(self.publicKey) || has(self.secretRef)", "give publicKey or secretRef"))
    )

    public_key: str | None = Field(None, max_length=8192)
    """A public key in PEM form, as in cosign.pub."""
    secret_ref: SecretName | None = None
    """A Secret with a public key in each entry whose name ends in .pub."""


class Remote(Model):
    """What every source outside the management cluster has."""

    secret_ref: SecretName | None = None
    """A Secret with credentials: .dockerconfigjson, username and password, or bearerToken. If it has a
    ca.crt, that authority is trusted too."""
    cert_secret_ref: SecretName | None = None
    """A Secret whose ca.crt is a private certificate authority to trust."""
    insecure: bool = False
    """Use plain HTTP. This never turns off certificate verification."""


class ValuesFrom(Model):
    """Chart values held in a ConfigMap or Secret."""

    kind: Literal["ConfigMap", "Secret"]
    """The kind of the object."""
    name: str = Field(min_length=1, max_length=253)
    """The object's name. It may contain ${CLUSTER_NAME}, ${CLUSTER_NAMESPACE}, and variables that have
    value or fromCluster."""
    key: str = "values.yaml"
    """The key that holds the values, as YAML."""
    optional: bool = False
    """Continue without these values if the object or the key is missing."""


class When(Model):
    """The clusters that an override applies to."""

    cluster_selector: Selector
    """Apply the override only on the clusters that match this selector."""


class Override(Model):
    """Chart values for some clusters. An edit of them goes through the rollout's stages."""

    when: When
    values: dict[str, Any] = Field(default_factory=dict)
    """Values for these clusters. They override those of this entry's valuesFrom. Variables are replaced in
    them."""
    values_from: list[ValuesFrom] = Field(default_factory=list, max_length=32)
    """Values from ConfigMaps and Secrets. Later entries override earlier ones."""


class Chart(Remote):
    """A Helm chart: in an OCI registry, an HTTP chart repository, or a folder of Git or of an artifact."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            _NO_CREDENTIALS,
            _NO_PLAIN_HTTP,
            ("!has(self.verify) || self.url.startsWith('oci://')", "verify needs an oci:// URL"),
            (
                "!has(self.ref) || (has(self.path) && !self.url.startsWith('oci://'))",
                "ref needs path, and the URL of a Git repository",
            ),
            (
                "!has(self.path) || self.url.startsWith('oci://')"
                " || !(has(self.version) || has(self.digest))",
                "a chart in a Git repository is chosen by ref, not by version or digest",
            ),
        )
    )

    url: str = Field(max_length=1024, pattern=r"^(oci|https?)://\S+$")
    """oci://HOST/PATH/CHART, or the URL of a chart repository. With path, the URL of a Git repository or of
    an OCI artifact."""
    path: str | None = Field(None, min_length=1, max_length=1024)
    """The chart's folder in the Git repository or OCI artifact at url. Write a dot for the top folder."""
    ref: str | None = Field(None, min_length=1, max_length=256)
    """For a chart in a Git repository: a branch, a tag or a full commit hash. Defaults to HEAD."""
    name: str | None = Field(None, max_length=253)
    """The chart's name in an HTTP repository. Defaults to the resource's name, or else the last part of the
    URL."""
    version: str | None = Field(None, max_length=256)
    """An exact version, a semver range, any OCI tag, or a digest. Defaults to the newest release."""
    digest: str | None = Field(None, pattern=_DIGEST)
    """The chart's digest. It overrides version."""
    values: dict[str, Any] = Field(default_factory=dict)
    """Values for the chart. They override those of valuesFrom. Variables are replaced in them."""
    values_from: list[ValuesFrom] = Field(default_factory=list, max_length=32)
    """Values from ConfigMaps and Secrets. Later entries override earlier ones."""
    overrides: list[Override] = Field(default_factory=list, max_length=32)
    """Values for the clusters with certain labels. Every entry that matches applies, in order, after
    values."""
    verify: Verify | None = None


class Artifact(Remote):
    """Manifests in an OCI artifact, as `flux push artifact` and `oras push` publish them."""

    model_config = ConfigDict(json_schema_extra=cel(_NO_CREDENTIALS))

    url: str = Field(max_length=1024, pattern=r"^oci://\S+$")
    """The artifact's repository, as oci://HOST/PATH."""
    tag: str | None = Field(None, max_length=128)
    """The artifact's tag. Defaults to latest."""
    digest: str | None = Field(None, pattern=_DIGEST)
    """The artifact's digest. It overrides tag."""
    path: str = Field("", max_length=1024)
    """The folder or file to read. A folder with a kustomization.yaml is built with kustomize."""
    verify: Verify | None = None


class Git(Remote):
    """A folder of a Git repository."""

    model_config = ConfigDict(json_schema_extra=cel(_NO_CREDENTIALS, _NO_PLAIN_HTTP))

    url: str = Field(max_length=1024, pattern=r"^https?://\S+$")
    """The repository's HTTPS URL."""
    ref: str = Field("HEAD", min_length=1, max_length=256)
    """A branch, a tag, a full commit hash, or HEAD."""
    path: str = Field("", max_length=1024)
    """The folder or file to read. A folder with a kustomization.yaml is built with kustomize."""


class Refresh(Model):
    """When the controller checks whether a tag, a version range or a branch has moved."""

    policy: Literal["IfNotPresent", "Always"] = "IfNotPresent"
    """IfNotPresent keeps the first digest until you run `addonset refresh`. Always checks for a new digest at
    each interval."""
    interval: Duration = "1m"
    """How often the policy Always checks for a new digest."""
    hard: bool = False
    """Also render the chart again at each interval. Use this for a chart whose lookup results change."""


class Resource(Model):
    """One source of manifests."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            ("(self.kind == 'HelmChart') == has(self.chart)", "kind HelmChart, and no other, needs chart"),
            (
                "(self.kind == 'OCIArtifact') == has(self.artifact)",
                "kind OCIArtifact, and no other, needs artifact",
            ),
            (
                "(self.kind == 'GitRepository') == has(self.git)",
                "kind GitRepository, and no other, needs git",
            ),
            (
                "!has(self.refresh) || !(self.kind in ['ConfigMap', 'Secret'])",
                "a ConfigMap or Secret is watched and needs no refresh",
            ),
            (
                "self.kind != 'HelmChart' || size(self.name) <= 53",
                "a chart's name is its release name, which Helm limits to 53 characters",
            ),
        )
    )

    kind: Literal["ConfigMap", "Secret", "HelmChart", "OCIArtifact", "GitRepository"]
    """The kind of source."""
    name: Name
    """The name of the ConfigMap or Secret. For a chart, this is the release name. For other sources, it only
    identifies the source in status."""
    chart: Chart | None = None
    artifact: Artifact | None = None
    git: Git | None = None
    refresh: Refresh | None = None

    @property
    def remote(self) -> Chart | Artifact | Git | None:
        return self.chart or self.artifact or self.git

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"
