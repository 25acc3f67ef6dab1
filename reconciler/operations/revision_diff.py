"""The difference between two kept revisions, as their authors wrote them, with secret values masked."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from reconciler.api.encoding import Json
from reconciler.manifests.model import Manifest, ObjectKey
from reconciler.sources.redact import Redactor
from reconciler.sources.render import Renderer
from reconciler.sources.values import ClusterValues
from reconciler.sync.fields.diff import walk
from reconciler.sync.fields.masking import FieldChange, shown


class Edit(NamedTuple):
    action: Literal["create", "change", "prune"]
    what: str
    fields: list[FieldChange]

    def wire(self) -> Json:
        return {"action": self.action, "what": self.what, "fields": [field.wire() for field in self.fields]}


def _settings(renderer: Renderer) -> Json:
    """What shapes the objects besides the manifests. A chart shows as its version, values and overrides."""
    revision = renderer.revision
    settings = revision.shape.wire()
    settings["strategy"] = "ApplyOnce" if settings.pop("once") else "UpgradeOnChange"
    settings["values of variables"] = settings.pop("shared")
    for source in revision.sources:
        if source.info.digest:
            settings[str(source.info)] = {"version": source.info.version, "digest": source.info.digest}
        if source.info.chart:
            settings[str(source.info)]["values"] = renderer.release(
                source, ClusterValues(), upgrade=False
            ).values
            for number, override in enumerate(source.info.chart.overrides):
                settings[f"{source.info}, override {number}"] = {
                    "when": override.when.model_dump(by_alias=True, exclude_defaults=True),
                    "values": renderer.override_values(source, number),
                }
    return settings


def _objects(
    old: dict[ObjectKey, Manifest], new: dict[ObjectKey, Manifest], redactor: Redactor
) -> Iterator[Edit]:
    for key in sorted(old | new):
        before, after = old.get(key), new.get(key)
        if before is None or after is None:
            yield Edit("prune" if before else "create", str(key), [])
        elif before.hash != after.hash:
            sensitive = before.sensitive or after.sensitive
            yield Edit(
                "change", str(key), shown(walk(before.load(), after.load()), redactor, sensitive=sensitive)
            )


def compare(old: Renderer, new: Renderer) -> list[Edit]:
    redactor = old.redactor(ClusterValues()).joined(new.redactor(ClusterValues()))
    settings = shown(walk(_settings(old), _settings(new)), redactor, sensitive=False)
    before, after = (
        {manifest.key: manifest for manifest in each.revision.parse().manifests} for each in (old, new)
    )
    return [*([Edit("change", "The set", settings)] if settings else []), *_objects(before, after, redactor)]
