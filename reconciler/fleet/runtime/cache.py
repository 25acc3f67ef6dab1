"""What this process knows of the management cluster. Events only change it, and wake whoever cares."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from reconciler.api.encoding import Json
from reconciler.api.sets import ADDON_SET, GLOBAL_SET, AddonSet, SetRef
from reconciler.fleet.clusters.model import Cluster
from reconciler.fleet.rollout.assignment import Assignment
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.kube.informer import Key


def entry_ref(entry: BindingEntry, namespace: str) -> SetRef:
    kind = entry.get("kind") or ADDON_SET
    return SetRef(kind, "" if kind == GLOBAL_SET else namespace, entry["name"])


class Binding(NamedTuple):
    version: str
    owner: str
    conditions: list[Json]
    entries: Mapping[SetRef, BindingEntry]

    @classmethod
    def of(cls, obj: Json) -> Self:
        metadata, status = obj["metadata"], obj.get("status") or {}
        owner = next((owner["uid"] for owner in metadata.get("ownerReferences") or ()), "")
        entries = {entry_ref(entry, metadata["namespace"]): entry for entry in status.get("sets") or ()}
        return cls(metadata["resourceVersion"], owner, status.get("conditions") or [], entries)


class StoredSet(NamedTuple):
    version: str
    status: Json


@dataclass
class Cache:
    sets: dict[SetRef, AddonSet] = field(default_factory=dict)
    stored: dict[SetRef, StoredSet] = field(default_factory=dict)
    assignments: dict[SetRef, Assignment] = field(default_factory=dict)
    clusters: dict[Key, Cluster] = field(default_factory=dict)
    bindings: dict[Key, Binding] = field(default_factory=dict)
    namespaces: dict[str, Mapping[str, str]] = field(default_factory=dict)
    """The labels of each namespace, for GlobalAddonSets."""
    management_uid: str = ""
    """The UID of the management cluster's kube-system, if it may be read."""

    def matches(self, addon_set: AddonSet, cluster: Cluster) -> bool:
        visible = addon_set.sees(cluster.namespace, self.namespaces.get(cluster.namespace, {}))
        return visible and addon_set.spec.cluster_selector.matches(cluster.labels)

    def matched(self, addon_set: AddonSet) -> list[Cluster]:
        return [cluster for cluster in self.clusters.values() if self.matches(addon_set, cluster)]

    def sets_for(self, cluster: Cluster) -> Iterator[SetRef]:
        return (ref for ref, addon_set in self.sets.items() if self.matches(addon_set, cluster))

    def entry(self, key: Key, ref: SetRef) -> BindingEntry | None:
        binding = self.bindings.get(key)
        return binding.entries.get(ref) if binding else None

    def entries_of(self, ref: SetRef) -> Iterator[tuple[Key, BindingEntry]]:
        return (
            (key, binding.entries[ref]) for key, binding in self.bindings.items() if ref in binding.entries
        )

    def wanted_under_another_name(self, addon_set: AddonSet, cluster: Cluster) -> bool:
        names = (
            key for key, entry in self.entries_of(addon_set.ref) if entry.get("duplicateOf") == cluster.id
        )
        return any(key in self.clusters and self.matches(addon_set, self.clusters[key]) for key in names)
