"""What health alone does not show: workloads that an upgrade left without pods, and objects that are gone."""

import time

from reconciler.api import names
from reconciler.api.encoding import dig
from reconciler.api.errors import Reason
from reconciler.api.status import Phase
from reconciler.api.wording import some
from reconciler.kube.discovery import Api
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.sources.redact import MASK
from reconciler.sync import kinds
from reconciler.sync.execute.drift import list_seen
from reconciler.sync.execute.waiting import restore_name
from reconciler.sync.health.observe import HealthReport, ObjectHealth, images_of
from reconciler.sync.health.rules import Health, HealthState, has_health
from reconciler.sync.plan.desired import Desired
from reconciler.sync.state.context import Context
from reconciler.sync.state.results import Outcome

_NODES = Api("v1", "nodes", False)
_MOST_IMAGES = 50
_NO_PODS = Health(
    HealthState.FAILED,
    f'it had pods and has none since the edit; if meant, annotate it {names.ALLOW_NO_PODS}: "true"',
)


async def _has_nodes(ctx: Context) -> bool:
    try:
        return bool((await ctx.access.admin.request("GET", _NODES.path(), params={"limit": "1"}))["items"])
    except ApiError:
        return True


def _empty_successors(ctx: Context, report: HealthReport) -> set[ObjectKey]:
    """The new workloads, if none has pods and one of their kind that had some is about to be pruned."""
    entries = ctx.ledger.objects
    if not (going := {key.group_kind for key, entry in entries.items() if entry.dropped and entry.had_pods}):
        return set()
    newest = [key for key, entry in reversed(entries.items()) if not entry.hook][: ctx.ledger.added]
    successors = [found for found in report.objects if found.key in newest and found.key.group_kind in going]
    empty = all(found.health.state == HealthState.HEALTHY and not found.health.pods for found in successors)
    return {found.key for found in successors} if empty else set()


async def _lost_by_upgrade(ctx: Context, desired: Desired, *, successor: bool) -> bool:
    """And not by an autoscaler, or along with the nodes."""
    entry = ctx.ledger.objects[desired.key]
    if (entry.had_pods in ("", entry.hash) and not successor) or ctx.options.rolling_back:
        return False
    body, key = desired.body(), desired.key
    if key.kind != "DaemonSet" and dig(body, "spec", "replicas") != 0:
        return False
    api = ctx.access.discovery.known(desired.api_version, key.kind)
    live = await ctx.access.admin.get(api.path(key.namespace, key.name), metadata=True) if api else None
    allowed = str(dig(live, "metadata", "annotations", names.ALLOW_NO_PODS)).lower() == "true"
    return not allowed and await _has_nodes(ctx)


async def with_lost_pods(ctx: Context, report: HealthReport) -> HealthReport:
    """A workload that wants no pods is healthy, unless it had some before its last change."""
    objects, successors = list[ObjectHealth](), _empty_successors(ctx, report)
    for found in report.objects:
        desired, health = ctx.objects.get(found.key), found.health
        ours = desired and found.key.group_kind in kinds.WORKLOADS and found.key in ctx.ledger.objects
        if desired and ours and health.state == HealthState.HEALTHY:
            if not health.pods and await _lost_by_upgrade(ctx, desired, successor=found.key in successors):
                health = _NO_PODS
            else:
                ctx.ledger.note_pods(found.key, running=bool(health.pods))
                ctx.journal.running.update([found.key] if health.pods else [])
        elif not ours and found.key.group_kind in kinds.WORKLOADS and health.state == HealthState.HEALTHY:
            ctx.journal.checked[found.key] = bool(health.pods)
        objects.append(found if health is found.health else found._replace(health=health))
    return HealthReport(objects)


def images_in(ctx: Context, report: HealthReport) -> list[str] | None:
    """Only today's secrets can be scrubbed, so an image that an earlier rendering may have set is not read.

    None keeps the images that were last seen.
    """
    shown = set[str]()
    for found in report.objects:
        if found.images and (desired := ctx.objects.get(found.key)):
            if (entry := ctx.ledger.objects.get(found.key)) and entry.hash not in ("", desired.hash):
                return None
            known = images_of(found.key, desired.body()) if ctx.redactor else found.images
            shown.update(
                ctx.redactor.scrub(image) if image in known and not desired.item.sensitive else MASK
                for image in found.images
            )
    return sorted(shown)[:_MOST_IMAGES]


async def _missing(ctx: Context, objects: list[Desired]) -> list[ObjectKey]:
    """An object that the list does not show may only have lost its label."""
    seen, missing = await list_seen(ctx.access, objects), []
    for desired in (desired for desired in objects if seen[desired.key] is None):
        key, api = desired.key, ctx.access.discovery.known(desired.api_version, desired.key.kind)
        if api and not await ctx.access.admin.get(api.path(key.namespace, key.name), metadata=True):
            missing.append(key)
    return missing


async def lost_objects(ctx: Context) -> Outcome | None:
    """Where drift is ignored, look now and then whether the objects that have no health still exist."""
    memory, entries, now = ctx.memory, ctx.ledger.objects, time.monotonic()
    if ctx.options.drift.policy != "Ignore":
        return None
    due = memory.census_at is not None and now >= memory.census_at
    if due or memory.census_at is None:
        memory.census_at = now + ctx.options.census_interval
    keys = [key for key in ctx.objects if not has_health(key)] if due else memory.lost
    ours = [
        ctx.objects[k]
        for k in keys
        if k in ctx.objects and k in entries and entries[k].uid and not entries[k].hook
    ]
    memory.lost = await _missing(ctx, ours) if ours else []
    if not memory.lost:
        return None
    if ctx.once:  # Deleting one is a way to use ApplyOnce, and nothing would bring it back.
        return Outcome(
            Phase.READY, Reason.APPLIED, f"{some(memory.lost)} was deleted, and ApplyOnce leaves it so."
        )
    restore = ctx.options.ref.command("refresh", f"--restore {restore_name(memory.lost[0])}")
    return Outcome(
        Phase.DRIFTED, Reason.DRIFTED, f"{some(memory.lost)} was deleted (to restore it: {restore})."
    )
