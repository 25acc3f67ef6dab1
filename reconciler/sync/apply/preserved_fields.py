"""What a replacement takes from the object that it replaces, and who owns it afterwards.

It takes the ignored values. A workload also takes the replicas and pod annotations that others set and its
manifest does not: without them, recreating it would stop or restart the pods that were to keep running.
"""

from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.spec import IgnoreRule
from reconciler.sync import kinds
from reconciler.sync.fields.diff import other_managers
from reconciler.sync.fields.ignore import apply_ignore_rules, managers_of
from reconciler.sync.fields.managed import entries
from reconciler.sync.plan.desired import Desired

_NOTES = ("f:spec", "f:template", "f:metadata", "f:annotations")
# A write to /scale gives replicas no owner if it had none, and a replacement needs one besides us.
_SCALER = {
    "manager": f"{names.FIELD_MANAGER}-inherited",
    "operation": "Update",
    "fieldsType": "FieldsV1",
    "fieldsV1": {"f:spec": {"f:replicas": {}}},
}


def _carried(desired: Desired, old: Json) -> list[Json]:
    """Other managers' entries, cut down to the fields that keep a workload's pods as they are."""
    if desired.key.group_kind not in kinds.WORKLOADS:
        return []
    spec, carried = desired.body().get("spec"), []
    written = dig(spec, "template", "metadata", "annotations") or {}
    owners = entries(old["metadata"])
    if dig(old, "spec", "replicas") not in (None, 1) and not other_managers(
        old, ("spec", "replicas"), desired.manager
    ):
        owners = [*owners, _SCALER | {"apiVersion": old["apiVersion"]}]
    for entry in owners:
        fields, kept = entry.get("fieldsV1"), dict[str, Json]()
        if dig(fields, "f:spec", "f:replicas") is not None and dig(spec, "replicas") is None:
            kept["f:replicas"] = {}
        if notes := [key for key in dig(fields, *_NOTES) or () if key != "." and key[2:] not in written]:
            kept["f:template"] = {"f:metadata": {"f:annotations": {key: {} for key in notes}}}
        if kept and entry.get("manager") not in {desired.manager, *managers_of(desired.rules)}:
            carried.append(entry | {"fieldsV1": {"f:spec": kept}})
    return carried


def needs_the_old(desired: Desired, old: Json) -> bool:
    return bool(desired.rules or _carried(desired, old))


def body(desired: Desired, old: Json) -> Json:
    pointers = []
    for entry in _carried(desired, old):
        fields = entry["fieldsV1"]
        pointers += ["/spec/replicas"] if "f:replicas" in fields["f:spec"] else []
        keys = (key[2:].replace("~", "~0").replace("/", "~1") for key in dig(fields, *_NOTES) or ())
        pointers += [f"/spec/template/metadata/annotations/{key}" for key in keys]
    rules = [*desired.rules, *([IgnoreRule.model_construct(json_pointers=pointers)] if pointers else [])]
    return apply_ignore_rules(desired.body(), old, rules, desired.manager, replacing=True)


def missing_owners(desired: Desired, old: Json | None, live: Json) -> list[Json]:
    """The entries that a replacement still lacks. Without them, our next apply would reset what it took."""
    if not old or old["metadata"]["uid"] == live["metadata"]["uid"]:
        return []

    def who(entry: Json) -> tuple[object, ...]:
        return entry.get("manager"), entry.get("operation"), entry.get("subresource")

    ignored, present = managers_of(desired.rules), set(map(who, entries(live["metadata"])))
    owners = [e for e in entries(old["metadata"]) if e.get("manager") in ignored] + _carried(desired, old)
    return [entry for entry in owners if who(entry) not in present and entry.get("subresource") != "status"]
