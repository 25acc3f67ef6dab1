"""Why one object is not as it should be, and how soon to try it again."""

import re
import time
from dataclasses import dataclass, field
from enum import Enum

from reconciler.api.errors import Problem, Reason
from reconciler.kube.errors import ApiError
from reconciler.sources.redact import MASK, Redactor
from reconciler.sources.values import secret_texts
from reconciler.sync import kinds
from reconciler.sync.plan.desired import Desired

_LONGEST_MESSAGE = 600
_ECHO = re.compile(
    r'((?:Invalid|Unsupported|Duplicate) value: )(?:"(?:[^"\\]|\\.)*"|[-\w.]+(?=:))|(Value:)[^}]*'
)
_DUMP = re.compile(r"(Invalid value: )[\w.\[\]]*[{\[].{80,}[}\]](?=: )")


class RetryPolicy(Enum):
    WAIT = "Nothing is wrong yet: something takes its time."
    SOON = "It may pass by itself, as when a webhook is not serving yet."
    LATER = "A person or another set must act, perhaps without touching this set."
    NEVER = "The manifest is wrong."


class ObjectError(Problem):
    def __init__(self, reason: Reason, message: str, policy: RetryPolicy, fix: object = None) -> None:
        super().__init__(reason, message)
        self.policy = policy
        self.fix = fix
        """The part of a spec that would end it, where there is one."""


@dataclass(slots=True)
class Retry:
    """An ObjectError, remembered between passes. Messages are kept, and not exceptions with their frames."""

    reason: Reason
    message: str
    policy: RetryPolicy
    hash: str
    since: float = field(default_factory=time.monotonic)
    retry_at: float = 0.0
    fix: object = None

    def postpone(self) -> None:
        now = time.monotonic()
        age = now - self.since
        if self.policy in (RetryPolicy.WAIT, RetryPolicy.SOON):
            self.retry_at = now + min(max(age / 2, 0.25), 3 if age < 300 else 20)
        else:
            self.retry_at = now + (min(max(age / 2, 5), 60) if self.policy == RetryPolicy.LATER else 3600)


def denied_by_policy(error: ApiError) -> bool:
    return "denied the request" in error.message or "denied request" in error.message


def scrubbed(message: str, desired: Desired, redactor: Redactor) -> str:
    """Text from the cluster about one object, with no secret value of it left."""
    message = _DUMP.sub(r"\1…", message)
    if desired.item.sensitive:
        body = desired.body()
        values = [body["metadata"].get("annotations")]
        values += [value for key, value in body.items() if key not in ("apiVersion", "kind", "metadata")]
        redactor = redactor.plus(set(secret_texts(values)) - set(desired.key))
        message = _ECHO.sub(lambda match: (match[1] or match[2]) + MASK, message)
    message = " ".join(redactor.scrub(message).split())
    return message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + "…"


def refused(error: ApiError, desired: Desired, redactor: Redactor, user: str | None) -> ObjectError:
    """The server's refusal of a write, as an ObjectError."""
    text = scrubbed(error.message, desired, redactor).rstrip(".")
    # Server-side apply answers 500 to a manifest of the wrong types or with duplicate list keys.
    mistyped = "typed patch object" in error.message or "duplicate entries for key" in error.message
    wrong = mistyped or (error.code in (400, 413, 422) and not denied_by_policy(error))
    hint = ""
    if wrong:
        hint = f" Correct it at {desired.item.manifest.origin}."
    elif error.code == 404 and error.details.get("kind") == "namespaces":
        hint = " Create the namespace, or add it to the set."
    elif error.code == 403 and user and f'"{user}"' in error.message:
        hint = " Grant that to the set's serviceAccount."
    policy = RetryPolicy.NEVER if wrong else RetryPolicy.SOON
    if wrong and "already allocated" in error.message:  # Another Service holds its port or address, for now.
        policy, hint = RetryPolicy.LATER, f" Free it, or choose another at {desired.item.manifest.origin}."
    if wrong and kinds.is_custom(desired.key):  # Its CRD may be upgraded a moment later, or by another set.
        policy = RetryPolicy.SOON if "not declared in schema" in error.message else RetryPolicy.LATER
    return ObjectError(Reason.APPLY_FAILED, f"{desired.key}: {text}.{hint}", policy)
