"""The teams of a run, which make its mistakes side by side."""

import random
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from queue import SimpleQueue

from hack.fault_injection import mistake_checks, mistakes
from hack.fault_injection.checks import Write
from hack.fault_injection.rig import Rig
from hack.fault_injection.team import Stuck, Team

_TEAMS = 5


class Teams:
    """A team that gets stuck is a violation. It is left as it is, and a new team takes its place."""

    def __init__(self, rig: Rig, say: Callable[[str], None]) -> None:
        self.finished: Counter[str] = Counter()
        self._rig, self._say = rig, say
        self._every: list[Team] = []
        self._stuck: list[str] = []
        self._numbers = count(1)
        self._idle: SimpleQueue[Team] = SimpleQueue()

    def install(self, most: int) -> None:
        """Before the first fault, so that the first mistakes meet the first faults."""
        with ThreadPoolExecutor(_TEAMS) as pool:
            list(
                pool.map(lambda team: self._run(team, None), [self._new() for _ in range(min(most, _TEAMS))])
            )

    def start(self, kinds: Sequence[str], rng: random.Random) -> list[Future[None]]:
        def make(kind: str, own: random.Random) -> None:
            team = self._idle.get()
            team.rng = own
            self._run(team, kind)

        pool = ThreadPoolExecutor(_TEAMS)
        futures = [pool.submit(make, kind, random.Random(rng.getrandbits(64))) for kind in kinds]
        pool.shutdown(wait=False)
        return futures

    def _new(self) -> Team:
        number = next(self._numbers)
        return Team(self._rig, f"team-{number}", random.Random(number), lookup=number % 2 == 0)

    def _run(self, team: Team, kind: str | None) -> None:
        fit = False
        try:
            if not team.steps:
                self._every.append(team)
                team.install()
            if kind:
                mistakes.KINDS[kind].make(team)
                self.finished[kind] += 1
            fit = True
        except Stuck as stuck:
            self._stuck.append(f"{team.name}: {stuck}")
            self._say(self._stuck[-1])
        finally:
            self._idle.put(team if fit else self._new())

    def violations(self, writes: Mapping[str, Sequence[Write]]) -> list[str]:
        found = list(self._stuck)
        for team in self._every:
            own = {name: [w for w in each if w.namespace == team.name] for name, each in writes.items()}
            journal = mistake_checks.Journal(team.canary, team.steps, own)
            found += (f"{team.name}: {text}" for text in mistake_checks.violations(journal))
            if not all(any(write.password for write in each) for each in own.values()):
                found.append(f"{team.name}: an audit log shows no password, so it proves nothing")
        return found

    def diary(self) -> str:
        """Every step, with its time as in the audit logs."""
        steps = sorted((step.began, team.name, step.what) for team in self._every for step in team.steps)
        return "".join(
            f"{time.strftime('%H:%M:%S', time.gmtime(began))}.{int(began % 1 * 1000):03} {name}: {what}\n"
            for began, name, what in steps
        )
