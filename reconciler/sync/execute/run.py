"""One pass of one set over one cluster: carry the plan as far as it goes now, and say where that is.

This is the only walk of a plan. The controller and `addonset plan` differ in the Writer that they give it.
"""

import time
from collections.abc import Iterable
from dataclasses import replace

from reconciler.api.status import Phase
from reconciler.manifests.model import ObjectKey
from reconciler.sources.render import Rendering
from reconciler.sync.execute.rollback import roll_back
from reconciler.sync.execute.settling import settle, side_steps
from reconciler.sync.execute.writer import Writer
from reconciler.sync.execute.writing import restore_if_asked, write_objects
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.plan.begin import begin, credit_survivors
from reconciler.sync.plan.plan import Plan
from reconciler.sync.plan.plan import plan as make_plan
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Outcome, sooner


def server_warnings(ledger: Ledger, keys: Iterable[ObjectKey]) -> list[str]:
    warned = ((key, ledger.objects[key].warning) for key in keys if key in ledger.objects)
    return [f"The API server warns about {key}: {text.rstrip('.')}." for key, text in warned if text]


def _without_repeat(warning: str, message: str) -> str:
    """The refusal of a pod gives the same cause that its workload was warned of."""
    head, _, cause = warning.rpartition(": ")
    return f"{head}." if ": " in head and cause.rstrip(".") in message else warning


def _with_notes(outcome: Outcome, ctx: Context, rendering: Rendering) -> Outcome:
    notes = [outcome.message, *(entry.note for entry in ctx.ledger.objects.values() if entry.note)]
    # A patch that misses its target may be the very reason for a wait or a failure.
    warnings = [*rendering.unmatched_patches, *(rendering.warnings if outcome.phase == Phase.READY else ())]
    unsaid = [_without_repeat(text, outcome.message) for text in server_warnings(ctx.ledger, ctx.objects)]
    notes += [*list(dict.fromkeys(warnings))[:3], *unsaid[:2]]
    return replace(outcome, message=rendering.redactor.scrub(" ".join(filter(None, notes))))


def start(ctx: Context) -> Plan:
    """Make the plan, and bring the ledger and the memory in line with it. Nothing is sent."""
    assert ctx.content
    ledger, rendering = ctx.ledger, ctx.content.rendering
    credit_survivors(ledger, rendering.revision.id, ctx.options.undone)
    plan = make_plan(rendering, ctx.content.desired_set, ledger, going_back=ctx.options.going_back)
    ctx.journal.released = begin(ledger, rendering.revision, ctx.objects, plan, ctx.options, time.time())
    ctx.memory.turn_to(ledger.revision, ledger.run, ctx.options.token)
    return plan


async def execute(ctx: Context, writer: Writer, plan: Plan) -> Outcome:
    """Raises Unreachable, StaleLedger or LedgerError. The ledger then still lists all that may be ours."""
    assert ctx.content
    rendering = ctx.content.rendering
    await restore_if_asked(ctx)
    if plan.rollback:
        outcome = await roll_back(ctx, writer, ctx.content, plan)
    else:
        outcome = await write_objects(ctx, writer, rendering.revision, plan) or await settle(
            ctx, writer, ctx.content, plan
        )
    if outcome.phase == Phase.FAILED and not outcome.retrying and plan.when_failed:
        cleanup = await side_steps(ctx, writer, plan.when_failed)
        outcome = replace(outcome, again=sooner(outcome.again, 1.0 if cleanup and cleanup.again else None))
    await writer.record_releases()
    await ctx.save_ledger()
    return _with_notes(outcome, ctx, rendering)
