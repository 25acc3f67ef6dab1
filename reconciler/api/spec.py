"""The spec of a set: what users write."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from reconciler.api.base import Duration, Model, Name, Namespace, cel
from reconciler.api.resources import Remote, Resource
from reconciler.api.selectors import Selector, Target

Cascade = Literal["Orphan", "Background", "Foreground"]
Pointer = Annotated[str, Field(max_length=1024, pattern=r"^/")]
Expression = Annotated[str, Field(min_length=1, max_length=4096)]


class Drift(Model):
    """What to do when a live object no longer equals its manifest."""

    policy: Literal["Ignore", "Report", "Repair"] = "Ignore"
    """Ignore leaves drift until the next upgrade. Report shows it in status. Repair restores the object."""
    interval: Duration | None = None
    """Poll at this interval instead of watching. Polling keeps no watch connections open."""


class IgnoreRule(Target):
    """Fields that keep their live value, both when comparing and when writing."""

    json_pointers: list[Pointer] = Field(default_factory=list, max_length=100)
    """Fields as JSON Pointers, such as /spec/replicas."""
    jq_path_expressions: list[Expression] = Field(default_factory=list, max_length=100)
    """Fields as jq paths, such as .spec.template.spec.containers[].image."""
    managed_fields_managers: list[str] = Field(default_factory=list, max_length=100)
    """Field managers. Every field that one of them owns is ignored."""


class RecreateRule(Target):
    """Objects that are deleted and created again when an immutable field changes."""

    cascade: Cascade = "Orphan"
    """What happens to dependants, such as pods. Orphan keeps them running. Background deletes them while the
    new object is created. Foreground deletes them first."""


class KeyRef(Model):
    """One key of a ConfigMap or Secret."""

    name: str = Field(min_length=1, max_length=253)
    """The object's name. It may contain ${CLUSTER_NAME} and ${CLUSTER_NAMESPACE}."""
    key: str = Field(min_length=1, max_length=253)
    """The key that holds the value."""

    @property
    def per_cluster(self) -> bool:
        return "${" in self.name


_ORIGINS = ("value", "fromCluster", "fromConfigMap", "fromSecret")


class Variable(Model):
    """A value for ${NAME}, from exactly one of value, fromCluster, fromConfigMap and fromSecret."""

    # CEL cannot see a field of any type, so oneOf covers `value`.
    model_config = ConfigDict(json_schema_extra={"oneOf": [{"required": [origin]} for origin in _ORIGINS]})

    name: str = Field(max_length=128, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The NAME in ${NAME}. Only declared names are replaced. Write $${NAME} for a literal ${NAME}."""
    value: Any = None
    """A literal value."""
    from_cluster: Pointer | None = None
    """A JSON Pointer into the Cluster object, or into the metadata of a cluster's Secret."""
    from_config_map: KeyRef | None = None
    """One key of a ConfigMap."""
    from_secret: KeyRef | None = None
    """One key of a Secret, which must have opted in."""
    default: Any = None
    """The value to use if the field, object or key is missing."""
    type: Literal["string", "integer", "boolean", "json"] = "string"
    """The type of a field whose whole value is ${NAME}."""


class Patch(Model):
    """A change to the manifests, made before hooks and waves are read."""

    target: Target
    cluster_selector: Selector | None = None
    """Apply the patch only on the clusters that match this selector."""
    patch: str = Field(min_length=1, max_length=262144)
    """A strategic merge patch, or a JSON Patch list, as YAML or JSON."""


class Dependency(Model):
    """Another set that must be on a cluster before this one is applied there."""

    name: Name
    """The set's name."""
    kind: Literal["AddonSet", "GlobalAddonSet"] | None = None
    """The set's kind. Defaults to the kind of the set that depends on it."""
    for_: Literal["Ready", "Applied"] = Field("Ready", alias="for")
    """Ready waits until the set is healthy. Applied waits only until its objects are applied."""
    optional: bool = False
    """Wait for the set only on the clusters that its own selector matches."""


class HealthCheck(Model):
    """An object outside the set that must be healthy too, such as one that its operator makes."""

    group: str = Field("", max_length=253, pattern=r"^[-a-z0-9.]*$")
    """The API group. Empty for the core group."""
    kind: str = Field(min_length=1, max_length=63)
    """The object's kind."""
    namespace: Namespace | None = None
    """The object's namespace. Defaults to targetNamespace."""
    name: str = Field(min_length=1, max_length=253)
    """The object's name."""


class HealthCheckExpr(Model):
    """How to tell the health of a kind, in CEL. The object's top-level fields are variables, and the set's
    variables are vars.NAME. The first of inProgress, failed and current that is true decides."""

    api_version: str = Field(max_length=317, pattern=r"^([a-z0-9][-a-z0-9.]*/[a-z0-9]+|v[0-9][a-z0-9]*)$")
    """The group and version, such as ceph.rook.io/v1. The rule covers every version of the group."""
    kind: str = Field("", max_length=63)
    """The kind. Without it, the rule covers each kind of the group that has no rule of its own here."""
    current: Expression
    """True when the object is healthy."""
    in_progress: str = Field("", max_length=4096)
    """True while the object is still changing."""
    failed: str = Field("", max_length=4096)
    """True when the object has failed, so that waiting for the timeout is of no use."""

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.api_version.rpartition("/")[0], self.kind


class ServiceAccount(Model):
    """The ServiceAccount that the controller impersonates on each workload cluster."""

    namespace: Namespace
    """The ServiceAccount's namespace."""
    name: Name
    """The ServiceAccount's name."""

    @property
    def user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.name}"


def _amount(least: int) -> Any:
    return Field(None, json_schema_extra={"minimum": least, "pattern": f"^(100|[1-9][0-9]|[{least}-9])%$"})


class Stage(Model):
    """Clusters that are upgraded before those of later stages."""

    name: Namespace
    """The stage's name."""
    cluster_selector: Selector | None = None
    """Selects the stage's clusters. A cluster belongs to the first stage that matches it. A stage without a
    selector matches every cluster."""
    max_concurrent: int | str | None = _amount(1)
    """How many of the stage's clusters are upgraded at once, as a number or a percentage. Defaults to all."""
    soak: Duration = "0s"
    """How long the stage must stay healthy before the next begins."""
    approval: bool = False
    """The stage begins only after `addonset rollout approve`."""


class PrometheusQuery(Remote):
    """An instant query to Prometheus, or to a server with the same API."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            ("!self.url.matches('^[a-z]+://[^/]*@')", "put credentials in secretRef, not in the URL"),
            ("!self.url.startsWith('http://') || self.insecure", "an http:// URL needs insecure: true"),
        )
    )

    url: str = Field(max_length=1024, pattern=r"^https?://\S+$")
    """The server's URL, without /api/v1/query."""
    query: Expression
    """The query, in PromQL. ${CLUSTER_NAME}, ${CLUSTER_NAMESPACE} and the set's variables are replaced."""


class Check(Model):
    """A measurement that must stay within bounds for each upgraded cluster, until its stage has passed."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            ("has(self.min) || has(self.max)", "give min, max or both"),
            ("!has(self.min) || !has(self.max) || self.min <= self.max", "min must not be above max"),
            ("duration(self.interval) > duration('0s')", "interval must be longer than 0s"),
        )
    )

    name: Namespace
    """The check's name."""
    prometheus: PrometheusQuery
    min: float | None = None
    """The lowest value that passes."""
    max: float | None = None
    """The highest value that passes."""
    interval: Duration = "30s"
    """How often the query is asked for each cluster. In a soak, it is at most a tenth of the soak."""
    failure_limit: int = Field(0, ge=0)
    """How many measurements of a cluster may be out of bounds. One more fails the cluster."""


class Rollout(Model):
    """Upgrades the fleet stage by stage. Without it, every cluster is upgraded at once."""

    stages: list[Stage] = Field(
        default_factory=list,
        max_length=32,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """The stages, in order. Clusters that match none form a last stage."""
    max_failures: int | str | None = _amount(0)
    """How many clusters may fail, as a number or a percentage. One more failure stops the rollout. Defaults
    to 0."""
    on_failure: Literal["Halt", "Rollback"] = "Halt"
    """Halt stops the rollout. Rollback also returns the upgraded clusters to the last good revision."""
    checks: list[Check] = Field(
        default_factory=list,
        max_length=32,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Queries that each upgraded cluster must pass. A query with no answer holds the stage."""


class RemovalLimit(Model):
    """How much may be deleted without `addonset rollout approve --removal`.

    A key that is left out comes from the controller's --removal-limit. If that gives none either, it has its
    default in a set with a rollout, and in an empty removalLimit."""

    clusters: int | str | None = _amount(0)
    """How many clusters the set may be uninstalled from within an hour, as a number or as a percentage of
    the clusters that had it. Defaults to 25%."""
    objects: int | str | None = _amount(0)
    """How far one revision may shrink the set on a cluster: deleted objects minus created ones, as a number
    or a percentage. Up to three always pass, unless no workload would be left. Defaults to 50%."""


_UPGRADE = "ApplyOnce never changes what it has applied: set strategy: UpgradeOnChange to use"
_SPEC_RULES = cel(
    ("self.strategy != 'ApplyOnce' || !self.prune", f"{_UPGRADE} prune"),
    (
        "self.strategy != 'ApplyOnce' || !has(self.drift) || self.drift.policy != 'Repair'",
        f"{_UPGRADE} drift.policy: Repair",
    ),
    ("self.strategy != 'ApplyOnce' || !has(self.rollout)", f"{_UPGRADE} rollout"),
)


class SetSpec(Model):
    """Which clusters get which addons, and how."""

    model_config = ConfigDict(json_schema_extra=_SPEC_RULES)

    cluster_selector: Selector
    """The clusters that get this set, by their labels."""
    strategy: Literal["ApplyOnce", "UpgradeOnChange", "Reconcile"] = "ApplyOnce"
    """ApplyOnce creates what is missing, once, and ignores later edits. UpgradeOnChange applies every edit of
    the sources. Reconcile is an alias of UpgradeOnChange."""
    resources: list[Resource] = Field(default_factory=list, max_length=100)
    """The sources of the manifests."""
    target_namespace: Namespace = "default"
    """The namespace for objects whose manifests give none. It is also the release namespace of charts."""
    suspend: bool = False
    """While this is true, the set changes nothing on any cluster."""

    prune: bool = False
    """Delete objects that have been removed from the sources."""
    prune_delay: Duration = "10s"
    """How long pruning and uninstalling wait, so that an object can move between sets in two edits."""
    deletion_policy: Literal["Orphan", "Delete"] = "Orphan"
    """What happens to the objects when the set is deleted."""
    on_unmatch: Literal["Orphan", "Delete"] = "Orphan"
    """What happens to the objects when a cluster stops matching."""
    removal_limit: RemovalLimit | None = None
    drift: Drift = Field(default_factory=Drift)
    ignore_differences: list[IgnoreRule] = Field(default_factory=list, max_length=100)
    """Fields that keep their live value. The rules have the same shape as Argo CD's."""
    immutable_changes: Literal["Fail", "Auto"] = "Fail"
    """What happens when an immutable field changes. Fail reports an error. Auto recreates the object if that
    is safe."""
    recreate: list[RecreateRule] = Field(default_factory=list, max_length=100)
    """Objects to recreate when an immutable field changes. These rules override immutableChanges."""

    variables: list[Variable] | None = Field(
        None,
        max_length=200,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Values for ${NAME}. If this field is present, CLUSTER_NAME and CLUSTER_NAMESPACE are also defined."""
    patches: list[Patch] = Field(default_factory=list, max_length=100)
    """Changes to the manifests, applied in order."""
    depends_on: list[Dependency] = Field(default_factory=list, max_length=100)
    """Sets that must be on each cluster before this one is applied there."""
    health_checks: list[HealthCheck] = Field(default_factory=list, max_length=100)
    """Objects outside the set that must be healthy before it is Ready."""
    health_check_exprs: list[HealthCheckExpr] = Field(default_factory=list, max_length=100)
    """Rules for the health of kinds, in the same shape as Flux's. They override the built-in rules."""
    restart_on_change: bool = False
    """Restart a workload's pods when it uses a ConfigMap or Secret of this set, and that object's data
    changes. A workload from a remote source also restarts when the source's digest changes."""
    service_account: ServiceAccount | None = None
    timeout: Duration = "10m"
    """How long the set waits for health, a hook or a deletion while there is no progress."""

    rollout: Rollout | None = None

    @property
    def once(self) -> bool:
        return self.strategy == "ApplyOnce"

    @property
    def has_hard_charts(self) -> bool:
        """Whether a plain refresh renders some chart again."""
        return any(r.chart and r.refresh and r.refresh.hard for r in self.resources)


class GlobalSetSpec(SetSpec):
    """Which clusters, in which namespaces, get which addons, and how."""

    namespace_selector: Selector
    """Selects, by label, the namespaces whose clusters this set can reach."""
    source_namespace: Namespace
    """The namespace of the ConfigMaps and Secrets that this set names."""
