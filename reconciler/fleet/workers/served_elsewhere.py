"""When a set must leave a cluster alone: another management cluster serves it there, or another name does."""

from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.fleet.rollout.identity import take_over_request
from reconciler.fleet.status.binding_entry import BindingEntry
from reconciler.fleet.workers.request import Host, Request
from reconciler.sync.ledger.model import Ledger
from reconciler.sync.state.results import Outcome

_RECHECK = 2.0


def displaced(request: Request) -> tuple[Outcome, BindingEntry]:
    resume = request.addon_set.ref.command("rollout resume")
    message = (
        "Another management cluster has taken the set over on this cluster, so this one changes"
        " nothing there."
        f" Delete the set here, or take the cluster back ({resume})."
    )
    outcome = Outcome(Phase.FAILED, Reason.MANAGED_ELSEWHERE, message)
    return outcome, {"displaced": take_over_request(request.assignment.history)}


async def duplicate(request: Request, host: Host, ledger: Ledger) -> tuple[Outcome, BindingEntry] | None:
    """The name in the ledger serves the cluster, for as long as it is registered and matches the set."""
    if ledger.cluster in ("", host.cluster.id):
        return None
    cache, (namespace, _, name) = host.services.cache, ledger.cluster.partition("/")
    other = cache.clusters.get((namespace, name))
    if not (other and other.has_kubeconfig and cache.matches(request.addon_set, other)):
        return None
    same = await host.duplicates.same_cluster(request.connection, other)
    if same is False:
        return None
    found = "is the same cluster as" if same else "has the ledger of"
    message = (
        f"This cluster {found} {other.id}, which {'gets the set' if same else 'cannot be reached'}."
        " Correct the kubeconfig, or remove one of the two names."
    )
    outcome = Outcome(
        Phase.FAILED, Reason.DUPLICATE_CLUSTER, message, again=_RECHECK * host.services.tuning.slack
    )
    return outcome, {"duplicateOf": other.id}
