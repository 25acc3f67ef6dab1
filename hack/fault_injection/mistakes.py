"""Each kind of operator's mistake. One begins and ends with its team's addon Ready on every cluster."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from hack.fault_injection.addon import DATABASE, HOOK, WORKLOAD
from hack.fault_injection.rig import CANARY, NAMESPACE, patiently
from hack.fault_injection.team import Team, awaits_approval, ready
from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.api.errors import Reason
from reconciler.api.sets import ADDON_SET, SetRef
from reconciler.sandbox import seed
from tests.harness.cluster import Cluster


def _truncate_source(team: Team) -> None:
    """The operator approves the stage without looking, so only the limit stands in the way."""
    whole = team.addon
    team.publish("a truncated source", whole.truncated(team.number(), team.rng))
    team.approve(team.wait_for_status("a rollout", lambda status: status.get("rollout")))
    status = team.wait_for_reason(Reason.REMOVAL_HELD)
    team.linger()
    if team.rng.random() < 0.25:
        team.give_turns()
        team.approve_removal(status)
        team.settle()
        team.edit(WORKLOAD)
    else:
        team.publish("the source is mended", whole, also=team.addon.state)
    team.settle()


def _mistype_selector(team: Team) -> None:
    gone = team.addon.uninstalled
    step = team.begin("a mistyped selector", gone, staged=True, uninstalls=True)
    team.select("yse")
    team.wait_for_reason(Reason.REMOVAL_HELD)
    team.linger()

    def uninstalled() -> bool:
        """An approval names the clusters that had reported by then, so it may be asked for again."""
        if dig(status := team.status(), "removal", "id"):
            step.turns.setdefault(team.canary, time.time())
            if status["removal"]["state"] == "AwaitingApproval":
                team.give_turns()
            team.approve_removal(status)
        return team.holds(gone, team.everywhere)

    if meant := team.rng.random() < 0.25:
        team.wait("the uninstall", uninstalled)
    team.begin("the selector is mended", team.addon.state, team.everywhere if meant else ())
    team.select("yes")
    team.settle()


def _slip_labels(team: Team) -> None:
    """Within the limit a cluster loses the addon, and gets it back with its label."""
    slipped = team.rng.sample(team.everywhere, team.rng.randint(1, len(team.everywhere)))
    gone = team.addon.uninstalled
    team.begin("lost labels", gone, slipped, also=team.addon.state, uninstalls=True)
    team.label(slipped, None)
    team.wait(
        "RemovalHeld or the uninstall",
        lambda: ready(team.status()).get("reason") == Reason.REMOVAL_HELD or team.holds(gone, slipped),
    )
    team.linger()
    team.label(slipped, "yes")
    team.settle()


def _rename_set(team: Team) -> None:
    old, team.set_name = team.set_name, f"{team.name}-as-{team.number()}"
    team.begin_staged("a renamed set", forgets=True)
    both: list[Callable[[], None]] = [team.create_set, lambda: team.delete(ADDON_SET, old)]
    team.rng.shuffle(both)
    with team.rig.locks[team.home]:  # A restart of the server would part them by more than pruneDelay.
        for action in both:
            action()
    team.settle()
    team.wait("the old set to go", lambda: not team.get(ADDON_SET, old))


def _register_twice(team: Team) -> None:
    cluster, alias = team.rng.choice(team.rig.clusters), f"{team.name}-alias-{team.number()}"
    team.begin(f"a second name for {cluster.name}", team.addon.state)
    labels = {team.name: "yes", **(CANARY if team.rng.random() < 0.5 else {})}
    patiently(lambda: team.home.apply(seed.cluster_secret(alias, cluster.kubeconfig_text, labels)))
    team.wait(
        Reason.DUPLICATE_CLUSTER,
        lambda: any(team.entry(n).get("reason") == Reason.DUPLICATE_CLUSTER for n in (alias, cluster.name)),
    )
    team.label([alias], None)
    team.linger()
    team.delete("Secret", f"{alias}-kubeconfig")
    team.settle()


def _stored_secrets(team: Team, *labels: str) -> list[Json]:
    ref = SetRef(ADDON_SET, NAMESPACE, team.set_name)

    def read() -> list[Json]:
        return [secret for label in labels for secret in team.home.list("Secret", labels={label: ref.id})]

    return patiently(read)


def _back_up(team: Team) -> list[Json]:
    """As a backup tool restores them: the set last, and with no status, UID or owner."""
    found = _stored_secrets(team, names.REVISION_LABEL, names.HISTORY_LABEL)
    found += [team.get("ConfigMap", team.name), team.get(ADDON_SET, team.set_name)]
    kept = ("name", "labels", "annotations", "finalizers")
    return [
        {key: value for key, value in obj.items() if key != "status"}
        | {"metadata": {key: value for key, value in obj["metadata"].items() if key in kept}}
        for obj in found
    ]


def _restore(team: Team, backup: list[Json]) -> None:
    patiently(lambda: [team.home.apply(obj) for obj in backup])


def _delete_secrets(team: Team, *labels: str) -> None:
    for secret in _stored_secrets(team, *labels):
        team.delete("Secret", secret["metadata"]["name"])


@contextmanager
def _controller_down(team: Team) -> Iterator[None]:
    """A controller that runs would write again from memory what is lost."""
    with ExitStack() as stack:
        for replica in team.rig.replicas:
            stack.enter_context(team.rig.locks[replica])
        for replica in team.rig.replicas:
            team.rig.revive(replica)
            replica.kill()
            stack.callback(replica.launch)
        yield


def _restore_backup(team: Team) -> None:
    backup, older = _back_up(team), team.addon
    team.edit()
    team.settle()
    team.addon = older
    team.begin_staged("a restored backup", forgets=True)
    with _controller_down(team):
        team.patch(ADDON_SET, team.set_name, {"metadata": {"finalizers": None}})
        team.delete(ADDON_SET, team.set_name)
        _delete_secrets(team, names.REVISION_LABEL, names.HISTORY_LABEL)
        _restore(team, backup)
    team.wait_for_status("a request for a new approval", awaits_approval)
    team.give_turns()
    team.command("rollout", "approve", team.set_name)
    team.settle()


@contextmanager
def _working_on(team: Team, management: Cluster) -> Iterator[None]:
    before, team.home = team.home, management
    try:
        yield
    finally:
        team.home = before


def _second_management(team: Team) -> None:
    """The second wins. The first is edited in vain, and takes the set back. The second's set is deleted."""
    second, backup, copied = team.rig.second_management(), _back_up(team), team.rng.random() < 0.5
    with _working_on(team, second):
        team.begin_staged(f"a second management cluster, {'with' if copied else 'without'} the history")
        team.label(team.everywhere, "yes")
        if copied:
            _restore(team, backup)
        else:
            team.write_source()
            team.create_set()
        team.settle()
    before, edited = team.addon.state, team.addon.edited(team.number(), team.rng, WORKLOAD)
    if not copied:  # The ledger is of another line, so a dropped object would be released, and stay.
        edited = replace(edited, objects={**team.addon.objects, WORKLOAD: edited.objects[WORKLOAD]})
    step = team.publish("an edit", edited)
    step.what, step.goal, step.turns = f"{step.what} on the displaced management cluster", before, {}
    team.wait_for_reason(Reason.MANAGED_ELSEWHERE)
    team.wait(
        "every cluster to stand down", lambda: all(team.entry(c).get("displaced") for c in team.everywhere)
    )
    team.linger()
    team.begin_staged("the first management cluster takes the set back", forgets=True)
    team.annotate(names.TAKE_OVER, str(team.number()))
    team.settle()
    with _working_on(team, second):
        team.begin("the set is deleted on the displaced management cluster", team.addon.state)
        team.delete(ADDON_SET, team.set_name)
        team.wait("the set to go", lambda: not team.get(ADDON_SET, team.set_name))
        _delete_secrets(team, names.REVISION_LABEL, names.HISTORY_LABEL)
    team.settle()


def _await_rollback(team: Team) -> None:
    team.wait_for_reason(Reason.ROLLED_BACK)
    team.steps[-1].rolled_back = time.time()
    team.wait("every cluster to be Ready on the good revision", lambda: team.at_rest(team.steps[-1].goal))


def _go_wrong(team: Team, *, undo: bool) -> Callable[[], None]:
    """Roll out a revision that fails, or that is undone. Returns what mends the sources."""
    good, part = team.addon, team.rng.choice((team.some_part(), team.some_part(), HOOK))
    bad = good.edited(team.number(), team.rng, part, broken=not undo)
    if undo:
        revision = team.wait_for_status("a revision", lambda status: status.get("revision"))["revision"]
        team.publish("an edit", bad)
        team.settle()
        team.begin("an undo", good.state, team.everywhere)
        team.annotate(names.ROLLOUT_UNDO, f"{revision}@{team.number()}")
    else:
        step = team.publish(f"a broken {part}", bad, also=bad.state)
        step.goal = good.state
        team.approve(team.wait_for_status("a rollout", lambda status: status.get("rollout")))
    _await_rollback(team)

    def mend() -> None:
        fixed = good.edited(team.number(), team.rng, DATABASE if part == DATABASE else WORKLOAD)
        team.publish("the source is mended", team.rng.choice((good, fixed)))
        team.settle()

    return mend


def _break_revision(team: Team) -> None:
    _go_wrong(team, undo=team.rng.random() < 0.25)()


def _lose_history(team: Team) -> None:
    """While a stage awaits approval, or after an undo."""
    if team.rng.random() < 0.5:
        finish = _go_wrong(team, undo=True)
        team.begin("lost history after an undo", team.steps[-1].goal, forgets=True)
    else:
        finish = team.settle
        team.edit()
        team.wait_for_status("the canary to pass", awaits_approval)
        team.begin_staged("lost history during a rollout", forgets=True)
    with _controller_down(team):
        _delete_secrets(team, names.HISTORY_LABEL)
    team.wait("a new history", lambda: _stored_secrets(team, names.HISTORY_LABEL))
    team.linger()
    finish()


class Mistake(NamedTuple):
    weight: float
    make: Callable[[Team], None]


# Those that stop the controller, or start another, hold up every team, and so are rare.
KINDS = {
    "truncated source": Mistake(4, _truncate_source),
    "mistyped selector": Mistake(4, _mistype_selector),
    "lost cluster labels": Mistake(4, _slip_labels),
    "renamed set": Mistake(4, _rename_set),
    "cluster registered twice": Mistake(3, _register_twice),
    "second management cluster": Mistake(1.5, _second_management),
    "restored backup": Mistake(1.5, _restore_backup),
    "lost history": Mistake(1.5, _lose_history),
    "broken revision": Mistake(4, _break_revision),
}
