"""A suspended set changes nothing, but still says whether what it has on a cluster is healthy."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from reconciler.api.errors import Problem, Reason
from reconciler.api.status import Phase
from reconciler.api.wording import some
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.fleet.workers.passes import Passes
from reconciler.fleet.workers.reporter import Reporter
from reconciler.fleet.workers.request import Host, Request
from reconciler.sync.health.expressions import HealthRules
from reconciler.sync.health.observe import observe
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.plan.options import Options
from reconciler.sync.state.connection import Access
from reconciler.sync.state.results import Outcome


def _is_watched(entry: BindingEntry, ledger: Ledger) -> bool:
    """Only where the last pass came to its end. Any other report says more than health would."""
    ended = ledger.finished == ledger.run and ledger.is_applied(entry.get("revision", ""), ledger.run)
    return ended and (entry.get("phase") == Phase.READY or entry.get("reason") == Reason.SUSPENDED)


async def _health(access: Access, options: Options, ledger: Ledger, variables: Mapping[str, Any]) -> Outcome:
    """Without a rendering nothing knows which texts are secret, so only objects are named."""
    keys = [key for key, entry in ledger.objects.items() if not (entry.hook or entry.dropped)]
    rules = HealthRules(options.health_exprs, variables)
    report = await observe(access, ledger, keys, options.health_checks, rules=rules, fresh=True)
    if not report.unhealthy:
        return Outcome(Phase.READY, Reason.APPLIED, applied=True, no_pods=report.no_pods)
    states = [f"{o.key} {'does not exist' if o.missing else 'is not healthy'}" for o in report.unhealthy]
    message = f"{some(states)}. Nothing is done about it while the set is suspended."
    return Outcome(Phase.PROGRESSING, Reason.SUSPENDED, message, applied=True)


async def look(request: Request, host: Host, reporter: Reporter, passes: Passes) -> float | None:
    """Gives the time until the next look."""
    addon_set, ledger = request.addon_set, request.connection.ledgers.open(request.addon_set.ref).ledger
    if not _is_watched(reporter.entry, ledger):
        return None
    options = Options.of(addon_set.ref, addon_set.spec)
    with suppress(Problem):
        renderer, values = await passes.renderings.inputs(host.cluster, ledger.revision)
        outcome = await _health(
            request.connection.access(options.user), options, ledger, renderer.variables(values)
        )
        if outcome.phase != Phase.READY or reporter.entry["phase"] != Phase.READY:
            reporter.inputs = reporter.entry.get("inputs")
            outcome = replace(outcome, message=renderer.redactor(values).scrub(outcome.message))
            reporter.report(request, ledger.revision, outcome, ledger)
    return host.services.tuning.health_interval
