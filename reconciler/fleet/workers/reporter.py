"""Keeps what one set last had to say about one cluster, logs its changes, and tells the worker."""

import logging

from reconciler.api.errors import Reason
from reconciler.api.sets import SetRef
from reconciler.api.status import Phase
from reconciler.fleet.status.binding_entry import BindingEntry, entry_for
from reconciler.fleet.workers.request import Host, Request
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.state.results import Event, Outcome

log = logging.getLogger(__name__)

_LEVELS = {Phase.FAILED: logging.WARNING, Phase.PROGRESSING: logging.DEBUG}


class Reporter:
    __slots__ = ("_host", "_ledger_changed", "_ref", "confirmed", "entry", "inputs")

    def __init__(self, ref: SetRef, host: Host, entry: BindingEntry | None) -> None:
        self.entry: BindingEntry = entry or {}
        self.confirmed = False
        """Whether the entry comes from a pass on this connection, and not from the binding."""
        self.inputs: str | None = None
        """The hash of the cluster's own values, as they were last read."""
        self._ref = ref
        self._host = host
        self._ledger_changed = False

    def report(
        self,
        request: Request,
        revision: str,
        outcome: Outcome,
        ledger: Ledger | None,
        more: BindingEntry | None = None,
    ) -> None:
        before, cluster = self.entry, self._host.cluster.id
        entry = entry_for(request.addon_set, request.assignment, revision, outcome, ledger, self.inputs)
        if revision and "images" in before:  # Until a pass has read them again.
            entry["images"] = before["images"]
        self.entry, self.confirmed = entry | (more or {}), True
        if any(before.get(key) != entry.get(key) for key in ("phase", "reason", "revision")):
            said = f"{outcome.phase} ({outcome.reason}) {outcome.message}".strip()
            extra = {"set": str(self._ref), "cluster": cluster, "revision": revision}
            level = _LEVELS.get(outcome.phase, logging.INFO)
            log.log(level, "%s on cluster %s: %s", self._ref, cluster, said, extra=extra)
        self._host.reported(self._ref, ledger_changed=self._ledger_changed)
        self._ledger_changed = False

    def saved(self, request: Request, ledger: Ledger) -> None:
        self._ledger_changed = True
        # In a crowd the outcome follows as soon as there is time, and a report would only take some.
        begun = self.entry.get("revision") != ledger.revision and not ledger.leaving_since
        if begun and not self._host.services.throttle.saturated:
            self.report(
                request, ledger.revision, Outcome(Phase.PROGRESSING, Reason.PROGRESSING, "Applying."), ledger
            )

    def emit(self, request: Request, event: Event) -> None:
        events, cluster = self._host.services.events, self._host.cluster.name
        events.emit(request.addon_set, event.reason, event.message, warning=event.warning, cluster=cluster)
