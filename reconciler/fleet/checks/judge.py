"""Whether a query's result is within a check's bounds. Only numbers that are there can pass.

No text of the server's is quoted. A label or a warning may repeat a secret variable of the query.
"""

import math
from dataclasses import dataclass
from typing import Any

from reconciler.api.encoding import Json, dig
from reconciler.api.spec import Check


@dataclass(frozen=True, slots=True)
class Within:
    value: float
    """Of several series, the one nearest to a bound."""


@dataclass(frozen=True, slots=True)
class Breach:
    value: float
    """Of several series, the one furthest out of bounds."""
    message: str


@dataclass(frozen=True, slots=True)
class Inconclusive:
    why: str


Measurement = Within | Breach | Inconclusive


def inconclusive(check: Check, why: str) -> Inconclusive:
    return Inconclusive(f"Check {check.name} has no result: {why}")


def _number(sample: Any) -> float:
    """A sample is a time and a value as text. Anything else, such as a histogram, is NaN."""
    match sample:
        case [_, str(text)]:
            try:
                return float(text)
            except ValueError:
                pass
    return math.nan


def _shown(value: float) -> str:
    """In full, since a rounded value could seem to be within its bound."""
    return repr(float(value)).removesuffix(".0")


def _margin(check: Check, value: float) -> float:
    """The distance to the nearest bound. It is negative outside them."""
    above = math.inf if check.min is None else value - check.min
    return min(above, math.inf if check.max is None else check.max - value)


def _breach(check: Check, value: float, breaches: int, series: int) -> Breach:
    if check.max is not None and value > check.max:
        bound = f"above its max of {_shown(check.max)}"
    else:
        bound = f"below its min of {_shown(check.min or 0)}"
    share = f" ({breaches} of {series} series out of bounds)" if series > 1 else ""
    return Breach(value, f"Check {check.name} measured {_shown(value)}, {bound}{share}.")


def judge(check: Check, reply: Json) -> Measurement:
    """`reply` is the body of a successful instant query."""
    if check.min is None and check.max is None:
        return inconclusive(check, "it has no bounds. Give min, max or both.")
    match dig(reply, "data", "resultType"), dig(reply, "data", "result"):
        case "scalar", sample:
            values = [_number(sample)]
        case "vector", list(series):
            values = [_number(dig(one, "value")) for one in series]
        case "matrix", _:
            return inconclusive(check, "the query gives a range of values. Reduce it, as max_over_time does.")
        case _:
            return inconclusive(check, "the query does not give a number. Correct the query.")
    if not values:
        return inconclusive(
            check, "the query finds no data. Check its labels, and that the cluster is scraped."
        )
    numbers = sorted((value for value in values if not math.isnan(value)), key=lambda v: _margin(check, v))
    if breaches := sum(_margin(check, value) < 0 for value in numbers):
        return _breach(check, numbers[0], breaches, len(values))
    if not all(map(math.isfinite, values)):
        return inconclusive(check, "a value is not a finite number. Check the query for a division by zero.")
    # Thanos and remote read warn of a store that did not answer. Some releases put mere hints there too.
    warnings = reply.get("warnings") or []
    if not (isinstance(warnings, list) and all(str(text).startswith("PromQL info") for text in warnings)):
        return inconclusive(
            check, "the server warns that data may be missing. Run the query there to see why."
        )
    return Within(numbers[0])
