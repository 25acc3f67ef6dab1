"""What a chart generated, and that it is installed, belong to its release name and namespace on the cluster.

They are kept in a Secret of their own, which outlives the set's ledger. A set that is new to the release
reads it, and goes on where the last one left off. It counts only while the release's objects are still there.
"""

from collections.abc import Mapping
from contextlib import suppress

import orjson
from pydantic import ValidationError

from reconciler.api import names
from reconciler.api.base import Model
from reconciler.api.encoding import digest
from reconciler.kube import blobs
from reconciler.kube.client import Client
from reconciler.kube.discovery import SECRETS
from reconciler.kube.errors import ApiError
from reconciler.manifests.model import ObjectKey
from reconciler.sources.render import Rendering
from reconciler.sources.revision import Revision, SourceInfo
from reconciler.sync import kinds
from reconciler.sync.ledger.model import Ledger, LedgerEntry
from reconciler.sync.ledger.store import LedgerStore
from reconciler.sync.plan.options import Options
from reconciler.sync.plan.plan import run_of
from reconciler.sync.state.connection import Access

FORMAT = 1

_TYPE = f"{names.GROUP}/release"
_NAMESPACE = names.LEDGER_NAMESPACE


class ReleaseRecord(Model):
    format: int = FORMAT
    owner: str
    """The id of the set that last applied the release. With the next two, it names the saved renderings."""
    salt: str
    user: str
    installed: bool
    finished: str
    """The digest of all that the set gave the cluster, if its hooks had ended."""
    objects: list[tuple[str, str, str, str, str, str, int]]
    """Each object's group, kind, namespace, name, apiVersion, UID and wave."""


def rendering_prefix(owner: str, release: str) -> str:
    return f"addonset-chart-{digest(owner, release)}-"


def _name(revision: Revision, chart: SourceInfo) -> str:
    return f"addonset-release-{digest(revision.shape.target_namespace, chart.name)}"


async def _read(client: Client, name: str) -> ReleaseRecord | None:
    with suppress(blobs.Damaged, ValueError, AttributeError, ValidationError):
        if data := await blobs.read(client, _NAMESPACE, name):
            stored = orjson.loads(data)
            blobs.check_format(stored.get("format"), FORMAT, f"Secret {_NAMESPACE}/{name}")
            return ReleaseRecord.model_validate(stored)
    return None


async def _is_live(access: Access, record: ReleaseRecord) -> bool:
    """By its workloads, if it has any. Protected objects outlive an uninstall, and prove nothing."""
    workloads = [row for row in record.objects if row[:2] in kinds.WORKLOADS]
    for *place, api_version, uid, _ in workloads or [
        r for r in record.objects if r[:2] not in kinds.PROTECTED
    ]:
        key = ObjectKey(*place)
        api = await access.locate(key, api_version)
        live = await access.admin.get(api.path(key.namespace, key.name), metadata=True) if api else None
        if live and live["metadata"]["uid"] == uid:
            return True
    return False


async def inherit(
    access: Access, options: Options, ledger: Ledger, revision: Revision, now: float
) -> dict[str, ReleaseRecord]:
    """Take on the releases that are new to this ledger and not to the cluster. Gives their records."""
    found = {}
    for chart in (source.info for source in revision.charts if str(source.info) not in ledger.releases):
        record = await _read(access.admin, _name(revision, chart))
        # A set that acts as a serviceAccount must not get at what was generated with other rights.
        if record is None or options.user not in (None, record.user) or not await _is_live(access, record):
            continue
        found[chart.name] = record
        ledger.mark_installed([str(chart)] if record.installed else [])
        # They come as dropped, and so only those that the chart no longer renders are pruned.
        for *place, api_version, uid, wave in (
            record.objects if options.prune and record.owner != ledger.ref.id else ()
        ):
            entry = LedgerEntry(
                api_version, str(chart), uid, "inherited", dropped=now, wave=wave, inherited=record.owner
            )
            ledger.inherit(ObjectKey(*place), entry)
    return found


def skip_finished_hooks(ledger: Ledger, rendering: Rendering, records: Mapping[str, ReleaseRecord]) -> None:
    """A set that gives the cluster exactly what it has is no upgrade."""
    if not ledger.run and any(record.finished == rendering.digest for record in records.values()):
        run = run_of(rendering, ledger)
        ledger.recall_run(run, finished=run)


async def _sweep_predecessor(client: Client, store: LedgerStore, name: str, release: str, owner: str) -> None:
    """The saved renderings of a set that has left the cluster were kept only for this handover."""
    earlier = await _read(client, name)
    if earlier and earlier.owner != owner and not store.has(earlier.owner):
        selector = f"{names.RENDERING_LABEL}={earlier.owner}"
        for item in await client.list(SECRETS.path(_NAMESPACE), selector, metadata=True):
            if item["metadata"]["name"].startswith(rendering_prefix(earlier.owner, release)):
                await client.delete(SECRETS.path(_NAMESPACE, item["metadata"]["name"]))


async def keep(
    client: Client, store: LedgerStore, options: Options, ledger: Ledger, rendering: Rendering
) -> None:
    """Write the record of each chart that is applied whole, if it has changed."""
    for chart in (source.info for source in rendering.revision.charts):
        source, name = str(chart), _name(rendering.revision, chart)
        if source not in ledger.sources or not ledger.is_applied(ledger.revision, ledger.run):
            continue
        record = ReleaseRecord(
            owner=ledger.ref.id,
            salt=options.salt(chart.name),
            user=options.user or "",
            installed=source in ledger.installed,
            finished=rendering.digest if ledger.finished == ledger.run else "",
            objects=[
                (*key, e.api_version, e.uid, e.wave)
                for key, e in ledger.objects.items()
                if e.source == source and e.uid and not (e.hook or e.dropped)
            ],
        )
        data = orjson.dumps(record.wire())
        if ledger.releases.get(source) != digest(name, data):
            first = source not in ledger.releases
            with suppress(ApiError):  # The next pass tries again.
                if first:
                    await _sweep_predecessor(client, store, name, chart.name, ledger.ref.id)
                labels = {"labels": {names.RELEASE_LABEL: ledger.ref.id}}
                await blobs.write(client, _NAMESPACE, name, _TYPE, labels, data)
                ledger.note_release(source, digest(name, data))
