"""Health by rules in CEL: a set's `healthCheckExprs`, and the built-in ones in `built_in.yaml`.

A rule means what it means in Flux. It is matched by group and kind, whatever the version. An object whose
status.observedGeneration differs from its generation is in progress. Then the first true expression of
inProgress, failed and current decides. An expression with an error decides nothing, so the wait goes on.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Problem, Reason
from reconciler.api.spec import HealthCheckExpr
from reconciler.manifests.model import ObjectKey
from reconciler.sync import kinds
from reconciler.sync.health import cel, isolation, rules
from reconciler.sync.health.rules import Health, HealthState
from reconciler.sync.health.summary import summary


def _expressions(rule: HealthCheckExpr) -> dict[str, str]:
    """By field, in the order of evaluation."""
    given = {"inProgress": rule.in_progress, "failed": rule.failed, "current": rule.current}
    return {field: source for field, source in given.items() if source}


def validate(exprs: Iterable[HealthCheckExpr]) -> None:
    """Raise a Problem for an expression that cannot be parsed, or a second rule for one kind."""
    seen: dict[tuple[str, str], int] = {}
    for index, rule in enumerate(exprs):
        where = f"spec.healthCheckExprs[{index}]"
        if (first := seen.setdefault(rule.group_kind, index)) != index:
            message = f"{where} has the same group and kind as entry {first}. Remove one of them."
            raise Problem(Reason.INVALID_SPEC, message)
        for field, source in _expressions(rule).items():
            if error := cel.syntax_error(source):
                raise Problem(Reason.INVALID_SPEC, f"{where}.{field} is not valid CEL: {error}. Correct it.")


@cache
def built_in() -> Mapping[tuple[str, str], HealthCheckExpr]:
    listed = yaml.safe_load(files(__package__).joinpath("built_in.yaml").read_text())
    return {rule.group_kind: rule for rule in map(HealthCheckExpr.model_validate, listed)}


def _is_unseen(obj: Json) -> bool:
    observed, generation = dig(obj, "status", "observedGeneration"), dig(obj, "metadata", "generation")
    return isinstance(observed, int) and isinstance(generation, int) and observed != generation


def _health(fields: list[str], result: cel.Result, whose: str, obj: Json) -> Health:
    field = "" if result.position is None else fields[result.position]
    if field == "current" and not result.error:
        return rules.HEALTHY
    if result.error == "there is no status" and "status" not in obj:
        return Health(HealthState.PROGRESSING, "it has no status yet")
    detail = f" ({said})" if (said := summary(obj)) else ""
    if result.error:
        what = f"{field} in {whose}" if field else whose
        return Health(HealthState.PROGRESSING, f"{what} cannot be evaluated: {result.error}{detail}")
    if field == "failed":
        return Health(HealthState.FAILED, f"it has failed by {whose}{detail}")
    state = "in progress" if field else "not yet healthy"
    return Health(HealthState.PROGRESSING, f"it is {state} by {whose}{detail}", 1)


class HealthRules:
    """How one set judges objects on one cluster. It is cheap to make: programs are cached by their text."""

    __slots__ = ("_own", "_variables")

    def __init__(
        self, exprs: Iterable[HealthCheckExpr] = (), variables: Mapping[str, Any] | None = None
    ) -> None:
        self._own = {rule.group_kind: (index, rule) for index, rule in enumerate(exprs)}
        self._variables = dict(variables or {})

    def _find(self, key: ObjectKey) -> tuple[int | None, HealthCheckExpr | None]:
        """The rule, with its index if it is the set's own."""
        if own := self._own.get(key.group_kind) or self._own.get((key.group, "")):
            return own
        return None, built_in().get(key.group_kind) if kinds.is_custom(key) else None

    def covers(self, key: ObjectKey) -> bool:
        """Whether a rule in CEL judges this kind."""
        return self._find(key)[1] is not None

    def has_health(self, key: ObjectKey) -> bool:
        return rules.has_health(key) or self.covers(key)

    async def assess(self, key: ObjectKey, obj: Json) -> Health:
        index, rule = self._find(key)
        if rule is None or obj["metadata"].get("deletionTimestamp"):
            return rules.assess(key, obj)
        if _is_unseen(obj):
            return Health(HealthState.PROGRESSING, "its controller has not seen the change yet")
        expressions, data = _expressions(rule), {**obj, "vars": self._variables}
        sources = tuple(expressions.values())
        if index is None:
            return _health(list(expressions), cel.first_true(sources, data), "the built-in rule", obj)
        result = await isolation.first_true(sources, data)
        health = _health(list(expressions), result, f"healthCheckExprs[{index}]", obj)
        return _with_pods(health, obj) if key.group_kind in kinds.WORKLOADS else health


def _with_pods(health: Health, obj: Json) -> Health:
    """Whatever a rule makes of a workload, its pods still count, and a roll that moves is progress."""
    pods = dig(obj, "status", "numberAvailable") or dig(obj, "status", "availableReplicas") or 0
    if health.state == HealthState.HEALTHY:
        return health._replace(pods=pods)
    updated = dig(obj, "status", "updatedNumberScheduled") or dig(obj, "status", "updatedReplicas") or 0
    return health._replace(score=updated + pods)


DEFAULT_RULES = HealthRules()
"""Those of a set that has no rules and no variables."""
