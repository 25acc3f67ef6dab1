"""What a binding still tells of a ledger that is lost: enough to keep finished hooks from running again."""

from reconciler.api.status import Phase
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.sources.render import Rendering
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.plan.plan import run_of


def recall_installs(ledger: Ledger, entry: BindingEntry) -> None:
    """Before rendering, since a chart asks whether it is installed."""
    if not ledger.run:
        resources = entry.get("resources", ())
        ledger.mark_installed(f"{r['kind']} {r['name']}" for r in resources if r.get("lastAppliedTime"))


def recall_run(ledger: Ledger, entry: BindingEntry, rendering: Rendering, inputs: str | None) -> None:
    said = (entry.get("revision"), entry.get("phase"), entry.get("inputs"))
    if not ledger.run and said == (rendering.revision.id, Phase.READY, inputs):
        run = run_of(rendering, ledger)
        ledger.recall_run(run, finished=run)
