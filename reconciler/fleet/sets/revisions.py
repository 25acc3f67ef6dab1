"""Holds a set's kept revisions in memory, and writes one again at once if its Secret is deleted.

Without that Secret there would be nothing to roll back to after the next restart.
"""

import logging
from collections.abc import Callable

from reconciler.api.errors import Problem
from reconciler.api.sets import AddonSet
from reconciler.fleet.rollout.history import History
from reconciler.fleet.runtime.loop import ReconcileLoop
from reconciler.sources.revision import Revision
from reconciler.sources.store import RevisionStore

log = logging.getLogger(__name__)


class RevisionKeeper:
    def __init__(self, name: str, store: RevisionStore, owner: Callable[[], AddonSet | None]) -> None:
        """`owner` gives the set, while this replica may write for it."""
        self.loop = ReconcileLoop(f"Keeping the revisions of {name}", self._check)
        self._store = store
        self._owner = owner
        self._copies: dict[str, Revision | None] = {}
        self._unchecked: set[str] = set()

    def follow(self, history: History, newest: Revision | None) -> None:
        kept = [record.id for record in history.revisions]
        if newest and newest.id in kept:
            self._copies[newest.id] = newest
        self._unchecked.update(revision for revision in kept if revision not in self._copies)
        self._copies = {revision: self._copies.get(revision) for revision in kept}
        if self._unchecked:
            self.loop.wake()

    def secret_deleted(self, name: str) -> None:
        self._unchecked.update(revision for revision in self._copies if revision in name)
        if self._unchecked:
            self.loop.wake()

    async def _restore(self, revision: str, owner: AddonSet) -> None:
        try:
            stored = await self._store.read(revision)
        except Problem:
            if copy := self._copies.get(revision):
                log.warning("The Secret of revision %s of %s is gone; writing it again.", revision, owner.ref)
                await self._store.save(copy, owner)
        else:
            if revision in self._copies:
                self._copies[revision] = self._copies[revision] or stored

    async def _check(self) -> None:
        while self._unchecked and (owner := self._owner()):
            revision = self._unchecked.pop()
            try:
                await self._restore(revision, owner)
            except BaseException:
                self._unchecked.add(revision)
                raise
