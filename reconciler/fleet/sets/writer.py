"""Writes a set's status and metadata, and only when they would differ."""

from reconciler.api.encoding import Json
from reconciler.api.errors import Reason
from reconciler.api.sets import AddonSet, SetRef
from reconciler.fleet.rollout.history import History, StoredProblem
from reconciler.fleet.runtime.services import Services
from reconciler.fleet.status import conditions, set_status
from reconciler.kube.client import JSON_PATCH, MERGE_PATCH


class SetWriter:
    def __init__(self, ref: SetRef, services: Services) -> None:
        self.ref = ref
        self._services = services

    async def report_fault(self, addon_set: AddonSet, reason: Reason, message: str) -> None:
        history = History(problem=StoredProblem(reason=reason, message=message))
        status = set_status.summarise(addon_set, history, [], None, self.status)
        # The revisions stay, since a lost history is recovered from them.
        await self.report(
            addon_set, self.status | {key: status[key] for key in ("observedGeneration", "conditions")}
        )

    @property
    def status(self) -> Json:
        stored = self._services.cache.stored.get(self.ref)
        return stored.status if stored else {}

    async def report(self, addon_set: AddonSet, status: Json) -> None:
        before, stored = self.status, self._services.cache.stored
        if status == before:
            return
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": addon_set.uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        reply = await self._services.client.request(
            "PATCH", f"{self.ref.path}/status", patch, content_type=JSON_PATCH
        )
        self._services.listener.set_seen(reply)
        old, new = (conditions.find(each.get("conditions"), "Ready") for each in (before, status))
        moved = (old.get("reason"), before.get("revision")) != (new["reason"], status.get("revision"))
        if moved and new["reason"] not in (Reason.PROGRESSING, Reason.AWAITING_TURN) and self.ref in stored:
            calm = new["status"] == "True" or new["reason"] in (Reason.SUSPENDED, Reason.DELETING)
            self._services.events.emit(addon_set, new["reason"], new["message"], warning=not calm)

    async def patch_metadata(self, metadata: Json) -> None:
        stored = self._services.cache.stored.get(self.ref)
        if stored is None:
            return
        patch = {"metadata": metadata | {"resourceVersion": stored.version}}
        self._services.listener.set_seen(
            await self._services.client.request("PATCH", self.ref.path, patch, content_type=MERGE_PATCH)
        )
