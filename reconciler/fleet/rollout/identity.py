"""Whose a ledger is. A name is not an identity: another set, or another management cluster, may share it."""

from enum import Enum, auto

from reconciler.api import names
from reconciler.fleet.rollout.history import History
from reconciler.sync.ledger.model import Ledger


class Claim(Enum):
    OURS = auto()
    OTHER_LINE = auto()  # It is adopted: what the set wants is taken over, and the rest is released.
    DISPLACED = auto()  # Another management cluster has taken it from this one.


def take_over_request(history: History) -> str:
    """What a binding keeps while the set stands down. A new request ends that."""
    return history.handled.get(names.TAKE_OVER) or "-"


def claim_on(
    ledger: Ledger, uid: str, history: History, displaced: str | None, *, asked: bool = False
) -> Claim:
    """`uid` is the set's, and `displaced` the request that was current when the set stood down.

    `asked` says that a later request has been seen, and not carried out yet.
    """
    if ledger.writer == uid:
        return Claim.OURS
    asked = asked or displaced not in (None, take_over_request(history))
    # It lasts even if the other one has removed its ledger since.
    if (displaced or uid in ledger.former) and not asked:
        return Claim.DISPLACED
    if ledger.line:
        return Claim.OURS if ledger.line == history.line else Claim.OTHER_LINE
    # Format 1 has no line. A set keeps every revision that a cluster has, so an unknown one is another's.
    return Claim.OURS if not ledger.revision or history.kept(ledger.revision) else Claim.OTHER_LINE
