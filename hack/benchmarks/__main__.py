from functools import partial
from pathlib import Path

import click
import orjson
import uvloop

from hack.benchmarks import addons, large, real, report
from reconciler.api.encoding import Json

_STUDIES = ("idle", "hanging", "big_addon", "growth", "restart", "polling", "watching")
_CONTENDERS = ("floor", "addonset", "kubectl", "helm")


@click.command()
@click.argument("parts", type=click.Choice(["real", "large", "report"]), nargs=-1)
@click.option(
    "--addon",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with two releases. By default, a generated addon.",
)
@click.option("--clusters", default=20, show_default=True, help="Real API servers.")
@click.option("--contender", "contenders", type=click.Choice(_CONTENDERS), multiple=True, default=_CONTENDERS)
@click.option("--edits", default=3, show_default=True, help="One-image edits, of which the median counts.")
@click.option(
    "--size",
    "sizes",
    type=int,
    multiple=True,
    default=(100, 1000, 5000),
    show_default=True,
    help="Simulated clusters.",
)
@click.option("--study-at", default=1000, show_default=True, help="The size at which the studies are made.")
@click.option("--study", "studies", type=click.Choice(_STUDIES), multiple=True, default=_STUDIES)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="bench-results", show_default=True
)
def main(
    parts: tuple[str, ...],
    addon: Path | None,
    clusters: int,
    contenders: tuple[str, ...],
    edits: int,
    sizes: tuple[int, ...],
    study_at: int,
    studies: tuple[str, ...],
    out: Path,
) -> None:
    """Run the real fleet, the large fleet, or both; `report` only redraws. Keep the machine quiet."""
    parts, stored = parts or ("real", "large"), out / "results.json"
    out.mkdir(parents=True, exist_ok=True)
    results = orjson.loads(stored.read_bytes()) if stored.exists() else {}

    def keep(part: str, found: Json) -> None:
        results[part] = found
        stored.write_bytes(orjson.dumps(results))

    if "real" in parts:
        chosen = addons.from_folder(addon) if addon else addons.generated()
        keep("real", uvloop.run(real.run(chosen, clusters, contenders, edits)))
    if "large" in parts:
        uvloop.run(large.run(sizes, study_at, studies, partial(keep, "large")))
    (out / "tables.md").write_text(tables := report.tables(results))
    report.plot(results, out / "performance.png")
    click.echo(tables)


main(prog_name="hack/bench")
