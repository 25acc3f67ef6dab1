"""What the controller reports: on a set, a summary of fixed size; on a binding, one cluster in full."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from reconciler.api.base import Model


class Phase(StrEnum):
    WAITING = "Waiting"
    PROGRESSING = "Progressing"
    READY = "Ready"
    DRIFTED = "Drifted"
    FAILED = "Failed"


class Condition(Model):
    """One aspect of the state, in the form that Kubernetes uses everywhere."""

    type: str
    """The name of the condition, such as Ready."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """The cause, as one word for programs to read."""
    message: str = ""
    """The cause and the fix, for people to read."""
    last_transition_time: str = Field(json_schema_extra={"format": "date-time"})
    """When status last changed."""
    observed_generation: int | None = None
    """The generation of the spec that this condition describes."""


class SourceStatus(Model):
    """A source as the controller last read it."""

    kind: str
    """The kind of source."""
    name: str
    """The source's name."""
    hash: str | None = None
    """The hash of the source's content. It is absent while the source cannot be read."""
    version: str | None = None
    """The version, tag or ref that the source resolved to."""
    digest: str | None = None
    """The digest or commit that the source resolved to."""


class ClusterCounts(Model):
    """The number of matched clusters in each state."""

    matched: int = 0
    """Clusters that the selector matches."""
    applied: int = 0
    """Clusters on which the current revision is applied."""
    ready: int = 0
    """Clusters on which the current revision is applied and healthy."""
    failed: int = 0
    """Clusters that have failed or are unreachable."""
    skipped: int = 0
    """Clusters that are paused or have no kubeconfig yet."""


class StageStatus(Model):
    """One stage of a rollout."""

    name: str
    """The stage's name."""
    state: Literal["Pending", "AwaitingApproval", "Progressing", "Soaking", "Blocked", "Passed"]
    """The state of the stage."""
    clusters: int = 0
    """The number of clusters in the stage."""
    upgrading: int = 0
    """Clusters that are being upgraded, and count towards maxConcurrent."""
    ready: int = 0
    """Clusters that are Ready on the revision."""
    failed: int = 0
    """Clusters that have failed on the revision."""
    skipped: int = 0
    """Clusters that are paused or unreachable. They are upgraded later."""


class RolloutStatus(Model):
    """The progress of the newest revision through the stages."""

    revision: str
    """The revision being rolled out."""
    state: Literal["Progressing", "Paused", "Halted", "RolledBack", "Complete", "RollingBack"]
    """The state of the rollout. RollingBack lasts until every cluster is back, or has failed to go back."""
    message: str = ""
    """What the rollout is waiting for, or why it stopped."""
    stages: list[StageStatus] = Field(default_factory=list)
    """The progress of each stage."""
    failed_clusters: list[str] | None = None
    """The first ten of the clusters whose failure stopped the rollout, as namespace/name."""


class RemovalStatus(Model):
    """A removal that is due, and has not happened."""

    state: Literal["Held", "AwaitingApproval", "Waiting"]
    """Held is past the removal limit. AwaitingApproval has reached a stage that needs approval."""
    id: str = ""
    """Names exactly this removal. An approval counts only for the removal that it names."""
    message: str
    """The clusters, the objects, and how to go on."""


class SetStatus(Model):
    """The state of the set across the fleet."""

    observed_generation: int | None = None
    """The generation of the spec that this status describes."""
    observed_inputs: str | None = None
    """A hash of the ConfigMaps, Secrets and request annotations that this status describes."""
    observed: str | None = None
    """A binding's entry for this set is up to date if its own observed field has this value."""
    revision: str | None = None
    """The revision that the clusters should have."""
    revision_number: int | None = None
    """That revision's number, as `addonset rollout history` shows it."""
    latest_revision: str | None = None
    """The revision that the sources amount to. It differs from revision after a rollback or an undo."""
    epoch: int | None = None
    """Rises with each change of the revision. It serves to recover a history that is lost."""
    last_good_revision: str | None = None
    """The newest revision that was Ready on the fleet."""
    resources: list[SourceStatus] = Field(default_factory=list)
    """Each source's observed hash, and its version or digest."""
    clusters: ClusterCounts = Field(default_factory=ClusterCounts)
    rollout: RolloutStatus | None = None
    removal: RemovalStatus | None = None
    warnings: list[str] = Field(default_factory=list)
    """Problems that did not stop the revision, such as a patch that matches nothing."""
    conditions: list[Condition] = Field(default_factory=list)
    """The conditions ResourcesApplied, Ready, Reconciling, Stalled and UpToDate."""


class AppliedResource(Model):
    """A source, as one cluster has it."""

    kind: str
    """The kind of source."""
    name: str
    """The source's name."""
    hash: str | None = None
    """The hash of the content that was applied, or is being applied."""
    applied: bool = False
    """Whether every object of the source has been applied."""
    last_applied_time: str | None = Field(None, json_schema_extra={"format": "date-time"})
    """When this content was applied."""
    version: str | None = None
    """The version, tag or ref of the source that was last applied whole on this cluster."""


class SetEntry(Model):
    """One set on this cluster."""

    name: str
    """The set's name."""
    kind: Literal["GlobalAddonSet"] | None = None
    """The set's kind. It is present only for a GlobalAddonSet."""
    revision: str | None = None
    """The revision that this cluster has, or is being upgraded to."""
    runs: str | None = None
    """Under ApplyOnce: the earlier revision that this cluster really runs, if that is still kept."""
    revision_number: int | None = None
    """The number of the revision that this cluster runs."""
    phase: Phase
    """The state of the set on this cluster."""
    reason: str
    """The cause, as one word for programs to read."""
    message: str = ""
    """Names the object, the cause, and the fix where one is known."""
    applied: bool = False
    """Whether every object of the revision has been applied."""
    retrying: bool | None = None
    """True while the controller retries a transient failure, for up to the set's timeout. A rollout does not
    count the cluster as failed during that time."""
    observed: str | None = None
    """A hash of the set's generation and request annotations that this entry describes."""
    inputs: str | None = None
    """A hash of the cluster's own variables, values and patches that this entry describes."""
    no_pods: bool | None = None
    """True if the set has workloads, but none of them runs a pod on this cluster. Ready then does not show
    that the revision works."""
    images: list[str] | None = None
    """The images of the set's workloads, as they were last seen on this cluster."""
    not_applied: bool | None = None
    """True if ApplyOnce has left an object as it was, although its manifest has changed."""
    checking: bool | None = None
    """True while the cluster is healthy, and the rollout's checks have not passed."""
    pruning: bool | None = None
    """True while deletions are due, or health has not been checked since. The cluster's turn is not over."""
    awaits_refresh: bool | None = None
    """True while a hard refresh waits for this cluster's turn."""
    unrecorded: bool | None = None
    """True if objects were updated while the ledger could not be written. All are then applied again."""
    epoch: int | None = None
    """Present if the cluster is ahead of the set's history, as after a restore from an older backup."""
    leaving: Literal["Selector", "Labels", "Deletion"] | None = None
    """Why the set is to be uninstalled from this cluster."""
    handing_over: bool | None = None
    """True while that uninstall waits for another set to take its workloads."""
    removable: bool | None = None
    """True once that uninstall waits for nothing but its turn and the removal limit."""
    remaining: str | None = None
    """Some of the objects that the uninstall has yet to delete."""
    displaced: str | None = None
    """Present once another management cluster has taken the set over on this cluster."""
    taking_back: bool | None = None
    """True while a request to take the set back waits for this cluster's turn."""
    duplicate_of: str | None = None
    """The other name under which this cluster is registered, and gets the set."""
    resources: list[AppliedResource] = Field(default_factory=list)
    """The state of each source on this cluster."""


class BindingStatus(Model):
    """The state of every set on one cluster. The controller can rebuild it from that cluster's ledgers."""

    conditions: list[Condition] = Field(default_factory=list)
    """The conditions Reachable and Ready."""
    sets: list[SetEntry] = Field(default_factory=list)
    """Each set on this cluster."""
