"""What to say when a wait for health holds back a hook that the unhealthy object may need.

Nothing in a manifest says that a pod needs a Job, so the order is never changed unasked. The patch puts the
hook in the very wave that is waited for: in an earlier one it would run before the object exists, and in a
later one it would be held back again.
"""

from collections.abc import Sequence

from reconciler.api import names
from reconciler.manifests.annotations import HookPhase
from reconciler.sync import kinds
from reconciler.sync.plan.plan import Hooks, Step, hook_label


def hint(later: Sequence[Step], wave: int) -> str:
    """`later` is what follows the wait for an object of this wave."""
    pending = [
        (step.phase, desired)
        for step in later
        if isinstance(step, Hooks)
        for desired in step.objects
        if step.phase == HookPhase.POST_SYNC or desired.key.group_kind in (kinds.JOB, kinds.POD)
    ]
    if not pending:
        return ""
    phase, desired = min(
        pending, key=lambda hook: (hook[1].key.group_kind != kinds.JOB, hook[0] != HookPhase.POST_SYNC)
    )
    moved = "" if desired.directives.wave == wave else f', {names.WAVE}: "{wave}"'
    target = f"{{kind: {desired.key.kind}, name: {desired.key.name}}}"
    patch = f"metadata: {{annotations: {{{names.HOOK}: Sync{moved}}}}}"
    return (
        f" The {hook_label(phase)} {desired.key} runs only after that. If that needs the hook, "
        f"this is a deadlock; end it with spec.patches: [{{target: {target}, patch: '{patch}'}}]"
    )
