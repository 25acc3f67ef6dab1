"""`hack/chaos`: the command line and the report."""

import random
import time
from pathlib import Path

import click

from hack.fault_injection import faults, mistakes, takeover
from hack.fault_injection.rig import Rig
from hack.fault_injection.run import Result, Run
from reconciler.sandbox.local import Sandbox


def _report(result: Result) -> None:
    click.echo("\n| Fault | Injected | Met something |\n|---|---|---|")
    for kind in (*faults.KINDS, *mistakes.KINDS):
        click.echo(f"| {kind} | {result.injected[kind]} | {result.met[kind]} |")
    click.echo(f"| All | {result.injected.total()} | {result.met.total()} |\n")
    for title, counts in (("Edits", result.edits), ("Audited", result.writes)):
        click.echo(f"{title}: {', '.join(f'{what} {count}' for what, count in sorted(counts.items()))}")
    click.echo("\n".join(result.violations) or "Every check held.")


@click.command()
@click.option("--seed", type=int, help="By default, a new one.")
@click.option("--faults", "count", type=click.IntRange(1), default=100, show_default=True)
@click.option(
    "--mistakes",
    "of_operators",
    type=click.IntRange(0),
    help="How many of the faults are operators' mistakes. By default, a fifth.",
)
@click.option(
    "--batch", type=click.IntRange(1), default=100, show_default=True, help="Faults between checks."
)
@click.option("--clusters", type=click.IntRange(2, 8), default=3, show_default=True)
@click.option(
    "--takeover", "rounds", type=click.IntRange(1), help="Instead, time so many takeovers of each kind."
)
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder in which all logs stay.")
def main(
    seed: int | None,
    count: int,
    of_operators: int | None,
    batch: int,
    clusters: int,
    rounds: int | None,
    keep: Path | None,
) -> None:
    """Inject faults into a local fleet while its sources are edited, and check that nothing is lost."""
    of_operators = count // 5 if of_operators is None else of_operators
    if of_operators > count:
        raise click.BadParameter(f"It is more than --faults, which is {count}.", param_hint="--mistakes")
    if keep and keep.exists():
        raise click.BadParameter(f"{keep} exists. Name a new folder.", param_hint="--keep")
    if keep:
        keep.mkdir(parents=True)
    seed, began = random.randrange(10**6) if seed is None else seed, time.monotonic()
    with Sandbox(keep and keep.resolve()) as sandbox:
        rig = Rig(sandbox, clusters)
        try:
            if rounds:
                for name, times in takeover.measure(rig, rounds).items():
                    click.echo(f"Served again after {name}: {', '.join(f'{t:.1f}' for t in times)} s")
                return
            click.echo(f"Seed {seed}")
            result = Run(rig, seed, click.echo).go(count, batch, of_operators)
        finally:
            rig.close()
    _report(result)
    click.echo(f"It took {time.monotonic() - began:.0f} s.")
    raise SystemExit(bool(result.violations))


main(prog_name="hack/chaos")
