"""Variables in the names of the ConfigMaps and Secrets that a set reads.

A `value` is known from the spec, so a name that uses only those is a fixed name, and its object is part of
the revision. A name that uses `fromCluster` is one cluster's own. Anything else is refused, because an
optional entry or a default would hide that the name can match nothing.
"""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from reconciler.api.errors import Problem, Reason
from reconciler.api.resources import Chart, Override, Resource, ValuesFrom
from reconciler.api.spec import SetSpec, Variable
from reconciler.manifests.near_misses import BUILT_IN
from reconciler.manifests.variables import convert

_Holder = TypeVar("_Holder", Chart, Override)
_REFERENCE = re.compile(r"\$\{(\w+)\}")
_NAME_PART = re.compile(r"[-a-z0-9.]{0,253}")
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def _filled(name: str, values: Mapping[str, object]) -> str:
    """A value that cannot be part of a name is left out, so that it never reaches a request's path."""

    def replacement(reference: re.Match[str]) -> str:
        if reference[1] in BUILT_IN or reference[1] not in values:
            return reference[0]
        text = convert(reference[1], values[reference[1]], "string")
        return text if _NAME_PART.fullmatch(text) else reference[0]

    return _REFERENCE.sub(replacement, name)


def with_literals(entry: ValuesFrom, variables: Sequence[Variable] | None) -> ValuesFrom:
    literals = {variable.name: variable.value for variable in variables or () if variable.value is not None}
    name = _filled(entry.name, literals)
    return entry if name == entry.name else entry.model_copy(update={"name": name or entry.name})


def resources_of(spec: SetSpec) -> list[Resource]:
    """The set's resources, with the variables that have a `value` replaced in valuesFrom names."""

    def named(holder: _Holder) -> _Holder:
        entries = [with_literals(entry, spec.variables) for entry in holder.values_from]
        return holder.model_copy(update={"values_from": entries})

    def whole(chart: Chart) -> Chart:
        return named(chart).model_copy(update={"overrides": [named(each) for each in chart.overrides]})

    return [r.model_copy(update={"chart": whole(r.chart)}) if r.chart else r for r in spec.resources]


def for_cluster(release: str, entry: ValuesFrom, values: Mapping[str, object]) -> ValuesFrom:
    """`values` are those of the cluster's fromCluster variables. The built-in names stay."""
    if not (used := [name for name in _REFERENCE.findall(entry.name) if name in values.keys() - BUILT_IN]):
        return entry
    name = _filled(entry.name, values)
    if not _NAME.fullmatch(_without(name, BUILT_IN)):
        raise Problem(
            Reason.RENDER_FAILED,
            f"HelmChart {release}, valuesFrom: with this cluster's {', '.join(used)}, {entry.name} is not an "
            "object's name. Give the variable a value of lower-case letters, digits, '-' and '.'.",
        )
    return entry.model_copy(update={"name": name})


def _without(name: str, variables: Sequence[str]) -> str:
    return _REFERENCE.sub(lambda reference: "x" if reference[1] in variables else reference[0], name)


def check_names(spec: SetSpec) -> None:
    """Refuse a name or key with a reference that nothing replaces."""
    variables = spec.variables or ()
    for variable in variables:
        reference = variable.from_secret or variable.from_config_map
        if reference and "${" in _without(reference.name, BUILT_IN) + reference.key:
            raise Problem(
                Reason.INVALID_SPEC,
                f"Variable {variable.name} reads {reference.name}, key {reference.key}. The name may use "
                "only ${CLUSTER_NAME} and ${CLUSTER_NAMESPACE}, and the key no variable. Correct it.",
            )
    known = [*BUILT_IN, *(variable.name for variable in variables if variable.from_cluster)]
    for resource in resources_of(spec):
        holders: list[Chart | Override] = (
            [resource.chart, *resource.chart.overrides] if resource.chart else []
        )
        for entry in (entry for holder in holders for entry in holder.values_from):
            if "${" in _without(entry.name, known) + entry.key:
                raise Problem(
                    Reason.INVALID_SPEC,
                    f"{resource}, valuesFrom {entry.name}, key {entry.key}: a variable cannot be replaced. "
                    "The name may use ${CLUSTER_NAME}, ${CLUSTER_NAMESPACE} and variables with fromCluster "
                    "or a lower-case value, and the key none. Correct it, or spec.variables.",
                )
