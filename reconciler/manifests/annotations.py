"""What a manifest's annotations ask for: hooks, waves, recreation and pruning.

Ours come first, then Argo CD's, then Helm's, so a patch can overrule a vendor without removing anything.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple, cast

from reconciler.api import names
from reconciler.api.errors import Problem, Reason
from reconciler.api.spec import Cascade
from reconciler.manifests.model import Manifest

_ARGO = "argocd.argoproj.io"
_MARKS = (names.GROUP.encode(), _ARGO.encode(), b"helm.sh/")


class HookPhase(StrEnum):
    PRE_SYNC = "PreSync"
    SYNC = "Sync"
    POST_APPLY = "PostApply"  # Helm's post hooks: after the objects are applied, whatever their health
    POST_SYNC = "PostSync"
    SYNC_FAIL = "SyncFail"
    PRE_DELETE = "PreDelete"
    POST_DELETE = "PostDelete"


class Trigger(NamedTuple):
    phase: HookPhase
    only: Literal["install", "upgrade"] | None = None


_HOOKS: dict[str, Trigger | None] = {
    **{phase.lower(): Trigger(phase) for phase in HookPhase if phase != HookPhase.POST_APPLY},
    "skip": None,
}
_HELM_HOOKS = {
    "pre-install": Trigger(HookPhase.PRE_SYNC, "install"),
    "pre-upgrade": Trigger(HookPhase.PRE_SYNC, "upgrade"),
    "post-install": Trigger(HookPhase.POST_APPLY, "install"),
    "post-upgrade": Trigger(HookPhase.POST_APPLY, "upgrade"),
    "pre-delete": Trigger(HookPhase.PRE_DELETE),
    "post-delete": Trigger(HookPhase.POST_DELETE),
}
_HELM_ROLLBACK = {"pre-rollback": HookPhase.PRE_SYNC, "post-rollback": HookPhase.POST_APPLY}
_DELETE_POLICIES = ("BeforeHookCreation", "HookSucceeded", "HookFailed")
_CASCADES = ("Orphan", "Background", "Foreground")


@dataclass(frozen=True, slots=True)
class Directives:
    hook: bool = False
    """A hook without triggers, such as Skip or one of Helm's tests, is never applied."""
    triggers: tuple[Trigger, ...] = ()
    helm: bool = False
    wave: int = 0
    weight: int = 0
    delete_policies: frozenset[str] = frozenset()
    recreate: Cascade | None = None
    on_rollback: tuple[HookPhase, ...] = ()
    """The phases of Helm's pre-rollback and post-rollback."""


PLAIN = Directives()
_ARGO_KEEPS = frozenset({"prune=false", "prune=confirm", "delete=false", "delete=confirm"})


def _words(text: str | None) -> list[str]:
    return [word.strip().lower() for word in (text or "").split(",") if word.strip()]


def prune_wish(annotations: Mapping[str, str]) -> bool | None:
    """True to let even a protected kind go, False to keep the object, None where it does not say."""
    if names.PRUNE in annotations:
        return annotations[names.PRUNE].strip().lower() == "true"
    options = _words(annotations.get(f"{_ARGO}/sync-options"))
    kept = "keep" in _words(annotations.get("helm.sh/resource-policy"))
    return False if kept or _ARGO_KEEPS.intersection(options) else None


class _Reader:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.annotations: Mapping[str, str] = manifest.load()["metadata"].get("annotations") or {}

    def first(self, *keys: str) -> str | None:
        return next((key for key in keys if key in self.annotations), None)

    def refuse(self, key: str, expected: str) -> Problem:
        where = f"{self.manifest.origin}: {self.manifest.key}"
        return Problem(Reason.INVALID_MANIFEST, f"{where}: the annotation {key} must be {expected}.")

    def number(self, *keys: str) -> int:
        key = self.first(*keys)
        try:
            return int(self.annotations[key]) if key else 0
        except ValueError:
            raise self.refuse(str(key), 'a whole number in quotes, such as "1"') from None

    def weight(self) -> int:
        """Helm reads anything but a sign and digits as 0, a number with a space around it too."""
        text = str(self.annotations.get("helm.sh/hook-weight", ""))
        return int(text) if re.fullmatch(r"[+-]?[0-9]{1,19}", text) else 0

    def triggers(self, key: str) -> tuple[Trigger, ...]:
        words = _words(self.annotations[key])
        if key == "helm.sh/hook":
            return tuple(_HELM_HOOKS[word] for word in words if word in _HELM_HOOKS)
        if not words or not set(words) <= _HOOKS.keys():
            raise self.refuse(key, "PreSync, Sync, PostSync, SyncFail, PreDelete, PostDelete or Skip")
        return () if "skip" in words else tuple(trigger for word in words if (trigger := _HOOKS[word]))

    def delete_policies(self) -> frozenset[str]:
        key = self.first(
            names.HOOK_DELETE_POLICY, f"{_ARGO}/hook-delete-policy", "helm.sh/hook-delete-policy"
        )
        words = {word.replace("-", "") for word in _words(self.annotations.get(key or ""))}
        policies = frozenset(policy for policy in _DELETE_POLICIES if policy.lower() in words)
        if len(policies) < len(words) and key == names.HOOK_DELETE_POLICY:
            raise self.refuse(key, "BeforeHookCreation, HookSucceeded or HookFailed")
        return policies

    def recreate(self) -> Cascade | None:
        if names.RECREATE in self.annotations:
            key, word = names.RECREATE, self.annotations[names.RECREATE].strip().title()
            if word == "False":
                return None
        else:
            key = f"{_ARGO}/sync-options"
            options = dict(word.partition("=")[::2] for word in _words(self.annotations.get(key)))
            if options.get("replace") != "true":
                return None
            word = options.get("cascade", "").title()
        if word in ("", "True"):
            return "Orphan"
        if word not in _CASCADES:
            raise self.refuse(key, "a cascade: Orphan, Background or Foreground")
        return cast(Cascade, word)


def directives(manifest: Manifest) -> Directives:
    if not any(mark in manifest.body for mark in _MARKS):
        return PLAIN
    reader = _Reader(manifest)
    if reader.annotations.get(names.PRUNE, "true").strip().lower() not in ("true", "false"):
        raise reader.refuse(names.PRUNE, '"true" or "false"')
    key = reader.first(names.HOOK, f"{_ARGO}/hook", "helm.sh/hook")
    if key == "helm.sh/hook" and _words(reader.annotations[key]) == ["crd-install"]:
        key = None  # Helm 2's way to ship a CRD, which is an ordinary object here.
    helm_hooks = _words(reader.annotations[key]) if key == "helm.sh/hook" else []
    return Directives(
        hook=key is not None,
        triggers=reader.triggers(key) if key else (),
        helm=key == "helm.sh/hook",
        wave=reader.number(names.WAVE, f"{_ARGO}/sync-wave"),
        weight=reader.weight(),
        delete_policies=reader.delete_policies(),
        recreate=reader.recreate(),
        on_rollback=tuple(_HELM_ROLLBACK[word] for word in helm_hooks if word in _HELM_ROLLBACK),
    )
