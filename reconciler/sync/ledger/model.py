"""The ledger: what one set has put on one cluster. It lives in that cluster.

An entry loses its hash before its object is written and gets it back afterwards, so after a crash the ledger
names every object that may be ours, and every one that must be sent again.

Entries and hook results are immutable. A ledger changes only through its own methods.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from reconciler.api.encoding import Json
from reconciler.api.sets import SetRef
from reconciler.manifests.annotations import HookPhase
from reconciler.manifests.model import ObjectKey

_FORMER_WRITERS = 8

DELETE_PHASES = (HookPhase.PRE_DELETE, HookPhase.POST_DELETE)


class LedgerEntry(NamedTuple):
    api_version: str
    source: str
    uid: str = ""
    """Empty until the object is known to be ours."""
    hash: str = ""
    fields: str = ""
    """The fingerprint of our managedFields entry after our last write."""
    created: str = ""
    """The revision that created the object, unless it was adopted."""
    dropped: float = 0
    """When it left the sources. It is then free for another set, and waits to be pruned."""
    hook: bool = False
    foreign: bool = False
    """ApplyOnce found it there and left it. It is listed only so that its health counts."""
    expires: bool = False
    """A Job that deletes itself when it has finished."""
    replacing: Json | None = None
    """From before a deletion until the replacement exists: the old object, if a rule ignores part of it."""
    note: str = ""
    wave: int = 0
    inherited: str = ""
    """The label of the set from which a chart's release came to this one, with this object."""
    abandoned: bool = False
    """A hook that had not ended when its revision was rolled back."""
    had_pods: str = ""
    """The hash of the manifest with which the workload was last seen to run pods."""
    warning: str = ""
    """What the API server warned of when it was last written."""


class Identity(NamedTuple):
    """Who is writing a ledger."""

    cluster: str = ""
    """The cluster's namespace and name on the management cluster."""
    management_uid: str = ""
    line: str = ""
    """Kept in the set's history. It survives a move and a restore, and is new in a set made afresh."""
    writer: str = ""
    """The set's UID, which differs on every management cluster."""


class Refresh(NamedTuple):
    """The requests at which a cluster's charts were last rendered anew."""

    hard: str = ""
    plain: str = ""
    epoch: int = 0


class HookState(StrEnum):
    PENDING = "Pending"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class HookId(NamedTuple):
    phase: HookPhase
    key: ObjectKey

    @property
    def name(self) -> str:
        return " ".join((self.phase, *self.key))


class HookResult(NamedTuple):
    run: str
    state: HookState = HookState.PENDING
    tries: int = 0
    message: str = ""
    cleaned: bool = False

    def retried(self) -> "HookResult":
        return self._replace(state=HookState.PENDING, tries=self.tries + 1, cleaned=False)


@dataclass(slots=True)
class Ledger:
    ref: SetRef
    cluster: str = ""
    """The cluster's namespace and name on the management cluster."""
    cluster_uid: str = ""
    management_uid: str = ""
    """The UID of the management cluster's kube-system."""
    revision: str = ""
    """The revision that was last begun here."""
    run: str = ""
    """The digest of what the cluster gets, a dot, and how many times that has changed."""
    applied: str = ""
    """The revision and run whose objects have all been applied, with a space between them."""
    finished: str = ""
    """The run whose hooks have all ended."""
    requests: dict[str, str] = field(default_factory=dict)
    """The last hard refresh and retry that were acted on."""
    sources: dict[str, list[str]] = field(default_factory=dict)
    """The hash and time at which each source was last applied whole."""
    installed: list[str] = field(default_factory=list)
    """The sources whose install hooks are behind them."""
    proven: list[str] = field(default_factory=list)
    """The saved chart renderings with which the set was last Ready here."""
    exhaustive: bool = True
    """No object has left it that is still there with the set's label."""
    objects: dict[ObjectKey, LedgerEntry] = field(default_factory=dict)
    """In the order of creation."""
    hooks: dict[str, HookResult] = field(default_factory=dict)
    """By the names of their HookIds."""

    line: str = ""
    """Empty in a ledger that was written in format 1."""
    writer: str = ""
    former: list[str] = field(default_factory=list)
    """The writers from which it was taken."""
    epoch: int = 0
    """The history's epoch when the revision was begun."""
    plain_refresh: str | None = None
    """The last plain refresh that was acted on. Format 1 did not keep it."""
    refresh_epoch: int = 0
    restored: str = ""
    """The last request to restore an object that was acted on."""
    selector: str = ""
    """The digest of the set's selectors when they last matched this cluster."""
    leaving_since: float = 0
    """When the set was found to be due for an uninstall. Its objects are then free for other sets."""
    rollback: str = ""
    """The last run that was a rollback."""
    added: int = 0
    """How many objects have joined the set since it last had nothing to prune."""
    versions: dict[str, str] = field(default_factory=dict)
    """The version of each remote source that was last applied whole."""
    releases: dict[str, str] = field(default_factory=dict)
    """For each chart's source, the digest of its release record."""

    # The set as a whole

    @property
    def applied_revision(self) -> str:
        return self.applied.partition(" ")[0]

    def is_applied(self, revision: str, run: str) -> bool:
        return self.applied == f"{revision} {run}"

    def claim(self, identity: Identity) -> None:
        if self.writer not in ("", identity.writer):
            earlier = (writer for writer in self.former if writer not in (self.writer, identity.writer))
            self.former = [*earlier, self.writer][-_FORMER_WRITERS:]
        self.cluster, self.management_uid, self.line, self.writer = identity

    def successor(self) -> "Ledger":
        """An empty ledger for another line of the set. All that this one lists is released."""
        return Ledger(
            self.ref, cluster_uid=self.cluster_uid, writer=self.writer, former=self.former, exhaustive=False
        )

    def mark_leaving(self, now: float) -> None:
        self.leaving_since = self.leaving_since or now

    def mark_matched(self, selector: str) -> None:
        self.selector, self.leaving_since = selector, 0

    def mark_rollback(self, run: str) -> None:
        """Before `begin`: this run is a rollback, and the last one's running hooks are given up."""
        self.rollback = run
        for key, entry in self.objects.items():
            results = (self.hooks.get(HookId(phase, key).name) for phase in HookPhase) if entry.hook else ()
            if run != self.run and any(result and result.state == HookState.PENDING for result in results):
                self.objects[key] = entry._replace(abandoned=True)

    def refresh(self, plain_if_unknown: str) -> Refresh:
        plain = plain_if_unknown if self.plain_refresh is None else self.plain_refresh
        return Refresh(self.requests.get("hard", ""), plain, self.refresh_epoch)

    def note_restore(self, request: str) -> None:
        self.restored = request

    def begin(self, revision: str, run: str, epoch: int) -> None:
        """Start or go on with a run. The hooks of any other run are forgotten."""
        if self.revision != revision:
            self.epoch = epoch
        self.revision, self.run = revision, run
        self.hooks = {
            name: result
            for name, result in self.hooks.items()
            if result.run == run and not name.startswith(DELETE_PHASES)
        }

    def note_requests(self, refresh: Refresh, retry: str) -> None:
        self.requests = {name: value for name, value in (("hard", refresh.hard), ("retry", retry)) if value}
        self.plain_refresh, self.refresh_epoch = refresh.plain, refresh.epoch

    def mark_applied(self) -> None:
        self.applied = f"{self.revision} {self.run}"

    def mark_finished(self) -> None:
        self.finished = self.run
        self.mark_installed(self.sources)

    def mark_proven(self, charts: Iterable[str]) -> None:
        self.proven = list(charts)

    def mark_uninstalling(self) -> None:
        """If the cluster matches again before the uninstall is over, all of the set must come back."""
        self.applied, self.finished, self.sources = "", "", {}

    def recall_run(self, run: str, finished: str) -> None:
        """After the ledger was lost: what is still known of its hooks."""
        self.run, self.finished = run, finished

    def recall_objects(self, found: Iterable[tuple[ObjectKey, LedgerEntry]]) -> None:
        """After the ledger was lost: every object that is still on the cluster."""
        for key, entry in found:
            self.objects.setdefault(key, entry)
        self.exhaustive = True

    # Sources

    def keep_sources(self, listed: Collection[str]) -> None:
        self.sources = {name: applied for name, applied in self.sources.items() if name in listed}
        self.installed = [name for name in self.installed if name in listed]
        self.versions = {name: version for name, version in self.versions.items() if name in listed}
        self.releases = {name: record for name, record in self.releases.items() if name in listed}

    def note_version(self, source: str, version: str) -> None:
        self.versions[source] = version

    def note_release(self, source: str, digest: str) -> None:
        self.releases[source] = digest

    def record_source(self, name: str, hash_: str, time: str) -> None:
        self.sources[name] = [hash_, time]

    def mark_installed(self, sources: Iterable[str]) -> None:
        self.installed += [name for name in sources if name not in self.installed]

    # Objects

    def mark_pending(self, key: ObjectKey, api_version: str, source: str, *, hook: bool, wave: int) -> None:
        """The object is about to be written. The ledger must be saved before it is."""
        self.added += not hook and key not in self.objects
        entry = self.objects.get(key) or LedgerEntry(api_version, source)
        created = entry.created if entry.uid else entry.created or self.revision
        self.objects[key] = entry._replace(
            hash="", foreign=False, hook=hook, created=created, wave=wave, abandoned=False
        )

    def record_write(
        self, key: ObjectKey, api_version: str, uid: str, hash_: str, fields: str, expires: bool, note: str
    ) -> None:
        self.objects[key] = self.objects[key]._replace(
            api_version=api_version,
            uid=uid,
            hash=hash_,
            fields=fields,
            expires=expires,
            note=note,
            replacing=None,
        )

    def mark_replacing(self, key: ObjectKey, old: Json) -> None:
        self.objects[key] = self.objects[key]._replace(replacing=old)

    def mark_foreign(self, key: ObjectKey, api_version: str, source: str) -> None:
        self.objects[key] = (self.objects.get(key) or LedgerEntry(api_version, source))._replace(foreign=True)

    def mark_created_by(self, key: ObjectKey, revision: str) -> None:
        """With no revision, the object was there before."""
        self.objects[key] = self.objects[key]._replace(created=revision)

    def mark_stale(self, key: ObjectKey) -> None:
        """Have the object sent again."""
        self.objects[key] = self.objects[key]._replace(hash="")

    def mark_wanted(self, key: ObjectKey, source: str, *, hook: bool, wave: int) -> None:
        """The object is in the manifests, where it may have moved or come back."""
        entry = self.objects[key]
        if entry.dropped:  # Another set may have taken it meanwhile.
            entry = entry._replace(dropped=0, uid="", hash="", inherited="")
        if (entry.source, entry.hook, entry.wave) != (source, hook, wave):
            entry = entry._replace(
                source=source, hook=hook, wave=wave, hash=entry.hash if entry.hook == hook else ""
            )
        self.objects[key] = entry

    def note_pods(self, key: ObjectKey, *, running: bool) -> None:
        entry = self.objects[key]
        if entry.had_pods != (had_pods := entry.hash if running else ""):
            self.objects[key] = entry._replace(had_pods=had_pods)

    def note_warning(self, key: ObjectKey, warning: str) -> None:
        if self.objects[key].warning != warning:
            self.objects[key] = self.objects[key]._replace(warning=warning)

    def mark_taken(self, key: ObjectKey) -> None:
        """Another set has adopted the object while this one was about to leave."""
        self.objects[key] = self.objects[key]._replace(uid="", hash="")

    def inherit(self, key: ObjectKey, entry: LedgerEntry) -> None:
        self.objects.setdefault(key, entry)

    def reset_added(self) -> None:
        self.added = 0

    def mark_dropped(self, key: ObjectKey, now: float) -> None:
        if not self.objects[key].dropped:
            self.objects[key] = self.objects[key]._replace(dropped=now)

    def forget(self, key: ObjectKey) -> None:
        """The object is gone, or is another's."""
        del self.objects[key]

    def release(self, key: ObjectKey) -> None:
        """The object stays on the cluster, with the set's label, and leaves the set."""
        del self.objects[key]
        self.exhaustive = False

    # Hooks

    def hook_result(self, hook: HookId) -> HookResult:
        result = self.hooks.get(hook.name)
        return result if result and result.run == self.run else HookResult(self.run)

    def end_hook(self, hook: HookId, state: HookState, message: str = "") -> None:
        self.hooks[hook.name] = self.hook_result(hook)._replace(state=state, message=message)

    def start_hook(self, hook: HookId) -> None:
        self.hooks[hook.name] = self.hook_result(hook)

    def retry_hook(self, hook: HookId) -> None:
        self.hooks[hook.name] = self.hooks[hook.name].retried()

    def retry_failed_hooks(self) -> None:
        self.hooks = {
            name: r.retried() if r.state == HookState.FAILED else r for name, r in self.hooks.items()
        }

    def mark_cleaned(self, hook: HookId) -> None:
        self.hooks[hook.name] = self.hook_result(hook)._replace(cleaned=True)
