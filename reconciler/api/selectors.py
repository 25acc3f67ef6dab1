"""Choosing clusters by label, and objects by identity."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from reconciler.api.base import Model, cel

_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = f"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?{_WORD}$"

LabelValue = Annotated[str, Field(max_length=63, pattern=f"^({_WORD})?$")]


class Requirement(Model):
    """A test of one label."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                "In and NotIn need values; Exists and DoesNotExist take none",
            )
        )
    )

    key: str = Field(max_length=317, pattern=_KEY)
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is tested."""
    values: list[LabelValue] = Field(default_factory=list, max_length=1000)
    """The values for In and NotIn."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class Selector(Model):
    """A label selector. It may not be empty, so that a mistake cannot select everything."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "(has(self.matchLabels) && size(self.matchLabels) > 0)"
                " || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
                "a selector must not be empty: give matchLabels or matchExpressions",
            ),
            (
                f"!has(self.matchLabels) || self.matchLabels.all(key, key.matches('{_KEY}'))",
                "each key of matchLabels must be a label name, such as env or example.com/ring",
            ),
        )
    )

    match_labels: dict[str, LabelValue] = Field(default_factory=dict, max_length=64)
    """Labels that must all be present, with these values."""
    match_expressions: list[Requirement] = Field(default_factory=list, max_length=64)
    """Tests that must all pass."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        for key, value in self.match_labels.items():
            if labels.get(key) != value:
                return False
        return all(requirement.matches(labels) for requirement in self.match_expressions)


class Target(Model):
    """The objects that a rule applies to. A key that is omitted, or is `*`, matches everything."""

    group: str | None = None
    """The API group, such as apps. The core group is the empty string."""
    kind: str | None = None
    """The kind, such as Deployment."""
    namespace: str | None = None
    """The object's namespace."""
    name: str | None = None
    """The object's name."""

    def matches(self, key: tuple[str, str, str, str]) -> bool:
        group, kind, namespace, name = key
        return (
            self.group in (None, "*", group)
            and self.kind in (None, "*", kind)
            and self.namespace in (None, "", "*", namespace)
            and self.name in (None, "", "*", name)
        )
