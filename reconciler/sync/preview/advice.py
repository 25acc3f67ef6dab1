"""Settings worth making, each with its reason and the part of a spec to paste."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.wording import some
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.apply import volumes
from reconciler.sync.apply.recreate import Replacement
from reconciler.sync.fields.diff import Difference, other_managers
from reconciler.sync.fields.ignore import apply_ignore_rules
from reconciler.sync.fields.managed import entries, installers, is_ours, owned_by
from reconciler.sync.fields.paths import as_jq, dotted, owns
from reconciler.sync.plan.desired import Desired

_REPLICAS = ("spec", "replicas")


class Advice(NamedTuple):
    reason: str
    spec: Json


def _rule(key: ObjectKey, **rest: object) -> Json:
    return (
        {"group": key.group, "kind": key.kind, "name": key.name}
        | ({"namespace": key.namespace} if key.namespace else {})
        | rest
    )


def for_autoscaler(desired: Desired, live: Json | None, autoscalers: Iterable[Json]) -> Iterator[Advice]:
    key, body = desired.key, desired.body()
    if dig(body, *_REPLICAS) is None:
        return
    scaled = copy.deepcopy(live or body)
    scaled.setdefault("spec", {})["replicas"] = -1
    if (
        dig(apply_ignore_rules(body, scaled, desired.rules, desired.manager, replacing=True), *_REPLICAS)
        == -1
    ):
        return
    for autoscaler in autoscalers:
        target = dig(autoscaler, "spec", "scaleTargetRef") or {}
        if (target.get("kind"), target.get("name")) == (key.kind, key.name):
            yield Advice(
                f"HorizontalPodAutoscaler {autoscaler['metadata']['name']} owns the replicas of {key},"
                " and each upgrade or repair would reset them to the manifest's.",
                {"ignoreDifferences": [_rule(key, jsonPointers=["/spec/replicas"])]},
            )
            return


def for_other_writers(
    desired: Desired, live: Json, found: Sequence[Difference], scaled: bool
) -> Iterator[Advice]:
    """Fields that a controller has taken from us. A person's edit with kubectl is plain drift."""
    ours = owned_by(entry for entry in entries(live["metadata"]) if is_ours(entry, desired.manager)) or None
    before_us = {entry["manager"] for entry in installers(live["metadata"])}
    by_manager: dict[str, list[Difference]] = {}
    for difference in found:
        if not (owns(ours, difference.path) or (scaled and difference.path == _REPLICAS)):
            for manager in other_managers(live, difference.path, desired.manager):
                if not manager.startswith(("kubectl", names.FIELD_MANAGER)) and manager not in before_us:
                    by_manager.setdefault(manager, []).append(difference)
    for manager, differences in by_manager.items():
        yield Advice(
            f"{manager} writes {some([dotted(d.path) for d in differences])} of {desired.key},"
            " and applying the manifest would overwrite that.",
            {
                "ignoreDifferences": [
                    _rule(desired.key, jqPathExpressions=[as_jq(d.path) for d in differences])
                ]
            },
        )


def for_left_behind(keys: Sequence[ObjectKey]) -> Iterator[Advice]:
    if keys:
        reason = f"{some(keys)} left the sources, and will stay on the cluster with nothing looking after it."
        yield Advice(reason, {"prune": True})


def for_unapplied_edits(sources: Sequence[str]) -> Iterator[Advice]:
    if sources:
        reason = f"{some(sources)} has changed since it was applied, and ApplyOnce never applies it again."
        yield Advice(reason, {"strategy": "UpgradeOnChange"})


def for_recreation(desired: Desired, replacement: Replacement) -> Iterator[Advice]:
    cascade, (safe, risk) = replacement.cascade, replacement.safest
    has_pods = desired.key.group_kind in kinds.WORKLOADS or desired.key.group_kind == kinds.JOB
    if has_pods and cascade != safe and not risk:
        effect = (
            "leaves its old pods behind for good"
            if cascade == "Orphan"
            else "stops pods that could keep running"
        )
        yield Advice(
            f"Recreating {desired.key} with cascade {cascade} {effect}. Put this rule first.",
            {"recreate": [_rule(desired.key, cascade=safe)]},
        )


def _risk(key: ObjectKey, live: Json) -> str:
    if key.group_kind in kinds.PROTECTED:
        return "all that it holds goes with it"
    if key.group_kind == kinds.STATEFUL_SET:
        return (
            "its claims are deleted with it"
            if volumes.deletes_claims(live)
            else "its pods stop, and its claims stay behind"
        )
    if key.group_kind == kinds.SERVICE and dig(live, "spec", "type") == "LoadBalancer":
        return "its external address is given up"
    if key.group_kind == ("apps", "DaemonSet"):
        return "its pod on every node stops at once"
    if kinds.is_custom(key) and live["metadata"].get("finalizers"):
        return "its finalizers may remove what it stands for"
    return ""


def for_deletion(key: ObjectKey, live: Json, setting: Json) -> Iterator[Advice]:
    """`setting` is what would keep every object."""
    if risk := _risk(key, live):
        keep = f'To keep only this object, annotate the live one {names.PRUNE}: "false".'
        yield Advice(f"Deleting {key} is risky: {risk}. {keep}", setting)


def for_mass_deletion(deleted: int, of: int) -> Iterator[Advice]:
    if deleted >= 3 and deleted * 2 > of:
        reason = (
            f"{deleted} of the set's {of} objects would be deleted, which is risky. Is a source cut short?"
        )
        yield Advice(reason, {"prune": False})
