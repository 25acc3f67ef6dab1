"""What must hold of a cluster after a run: pure functions of its live objects and its audit log."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hack.fault_injection.sources import EDIT
from reconciler.api.encoding import Json, dig


class Write(NamedTuple):
    """One that the API server accepted from the controller."""

    time: float
    verb: str
    """create, update or delete, by what it did."""
    resource: str
    name: str
    edit: int = 0
    owner: str = ""
    namespace: str = ""
    """For a Namespace, its name."""
    password: str = ""

    @property
    def hook(self) -> bool:
        return self.resource == "jobs"


@dataclass(frozen=True)
class Record:
    wanted: Mapping[str, Json]
    dropped: Mapping[str, float]
    live: Mapping[str, Json]
    writes: Sequence[Write]


def _within(wanted: Any, live: Any) -> bool:
    """The server adds defaults, but no item to a list and no key to `data`."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(
            value == live.get(key) if key == "data" else _within(value, live.get(key))
            for key, value in wanted.items()
        )
    if isinstance(wanted, list) and isinstance(live, list):
        return len(wanted) == len(live) and all(map(_within, wanted, live))
    return bool(wanted == live)


def differences(record: Record) -> Iterator[str]:
    for name, manifest in record.wanted.items():
        if (live := record.live.get(name)) is None:
            yield f"{name} is missing"
        elif not _within(manifest, live):
            has, wants = (dig(obj, "metadata", "annotations", EDIT) for obj in (live, manifest))
            yield f"{name} differs from its manifest: it has edit {has}, and should have {wants}"
        elif manifest["kind"] == "Job" and not dig(live, "status", "succeeded"):
            yield f"{name} has not completed"


def leftovers(record: Record) -> Iterator[str]:
    for name in sorted(record.live.keys() - record.wanted.keys()):
        yield f"{name} was not pruned"


def wrongful_deletions(record: Record) -> Iterator[str]:
    for write in record.writes:
        wanted = write.time < record.dropped.get(write.name, float("inf"))
        if write.verb == "delete" and not write.hook and wanted:
            yield f"{write.name} was deleted while it was wanted"


def repeated_hooks(record: Record) -> Iterator[str]:
    runs = Counter((w.name, w.edit) for w in record.writes if (w.verb, w.resource) == ("create", "jobs"))
    for (name, edit), count in runs.items():
        if count > 1:
            yield f"{name} ran {count} times for edit {edit}"


def regressions(record: Record) -> Iterator[str]:
    """What a replica that acts on old news does, even if it is put right later."""
    newest: dict[tuple[str, str], int] = {}
    for write in record.writes:
        if write.edit:
            before = newest.get((write.name, write.owner), 0)
            if write.edit < before:
                yield f"{write.name} was taken back from edit {before} to {write.edit}"
            newest[write.name, write.owner] = write.edit


def unsettled(record: Record) -> list[str]:
    """What time may still put right."""
    return [*differences(record), *leftovers(record)]


def violations(record: Record) -> list[str]:
    return [*unsettled(record), *wrongful_deletions(record), *repeated_hooks(record), *regressions(record)]
