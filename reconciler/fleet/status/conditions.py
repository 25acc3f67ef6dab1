"""Conditions whose timestamps move only when their status does, so that no change means no write."""

from collections.abc import Sequence

from reconciler.api.base import timestamp
from reconciler.api.encoding import Json

_LONGEST_MESSAGE = 2000


def clipped(message: str) -> str:
    return message if len(message) <= _LONGEST_MESSAGE else message[: _LONGEST_MESSAGE - 1] + "…"


def condition(before: Sequence[Json], type_: str, holds: bool | None, reason: str, message: str = "") -> Json:
    status = "Unknown" if holds is None else str(holds)
    same = next((old for old in before if old["type"] == type_ and old["status"] == status), None)
    return {
        "type": type_,
        "status": status,
        "reason": str(reason),
        "message": clipped(message),
        "lastTransitionTime": same["lastTransitionTime"] if same else timestamp(),
    }


def find(conditions: Sequence[Json] | None, type_: str) -> Json:
    return next((found for found in conditions or () if found["type"] == type_), {})
