"""Which replica serves which cluster, and which leads: a pure function of what the Leases say.

Each replica publishes the list of members that it goes by, and stops what it has lost before it does. A
replica takes a cluster only when its own list gives it that cluster and no peer's list gives it to that peer.
So two never serve one cluster, however late one hears of a change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import xxhash

Members = tuple[str, ...]
"""Oldest first. The oldest leads."""


def owner(members: Sequence[str], cluster: str) -> str:
    """Rendezvous hashing: when a member comes or goes, only its own share moves."""
    return max(
        members, key=lambda member: xxhash.xxh3_64_intdigest(f"{member} {cluster}".encode()), default=""
    )


@dataclass(frozen=True, slots=True)
class Claim:
    me: str
    lists: tuple[Members, ...] = ()
    """Ours. While a new one is being published there are two, and only what both give us is ours."""
    peers: Mapping[str, Members] = field(default_factory=dict)

    def owns(self, cluster: str) -> bool:
        if not self.lists or any(owner(members, cluster) != self.me for members in self.lists):
            return False
        return all(owner(members, cluster) != peer for peer, members in self.peers.items())

    @property
    def leading(self) -> bool:
        if not self.lists or any(members[:1] != (self.me,) for members in self.lists):
            return False
        return all(members[:1] != (peer,) for peer, members in self.peers.items())
