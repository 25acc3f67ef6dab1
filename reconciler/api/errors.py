"""The reasons that appear in status, and the error that carries one to a person."""

from enum import StrEnum


class Reason(StrEnum):
    APPLIED = "Applied"
    SOURCE_NOT_FOUND = "SourceNotFound"
    WRONG_SECRET_TYPE = "WrongSecretType"
    INVALID_MANIFEST = "InvalidManifest"
    FETCH_FAILED = "FetchFailed"
    RENDER_FAILED = "RenderFailed"
    INVALID_KUBECONFIG = "InvalidKubeconfig"
    UNREACHABLE = "Unreachable"
    APPLY_FAILED = "ApplyFailed"
    IMMUTABLE_FIELD = "ImmutableField"
    OWNERSHIP_CONFLICT = "OwnershipConflict"
    PRUNE_BLOCKED = "PruneBlocked"
    DRIFTED = "Drifted"
    DEPENDENCY_NOT_READY = "DependencyNotReady"
    UNHEALTHY = "Unhealthy"
    HOOK_FAILED = "HookFailed"
    ROLLOUT_HALTED = "RolloutHalted"
    ROLLED_BACK = "RolledBack"
    INVALID_SPEC = "InvalidSpec"
    PROGRESSING = "Progressing"
    AWAITING_TURN = "AwaitingTurn"
    NO_KUBECONFIG = "NoKubeconfig"
    PAUSED = "Paused"
    SUSPENDED = "Suspended"
    DELETING = "Deleting"
    REMOVAL_HELD = "RemovalHeld"
    ROLLING_BACK = "RollingBack"
    MANAGED_ELSEWHERE = "ManagedElsewhere"
    DUPLICATE_CLUSTER = "DuplicateCluster"
    CHECK_FAILED = "CheckFailed"
    CHANGE_NOT_APPLIED = "ChangeNotApplied"


class UserError(Exception):
    """A failure whose text is meant for a person: what, why and what to do. Never holds a secret value."""


class Problem(UserError):
    """A failure that status reports under one of the API's reasons."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message
