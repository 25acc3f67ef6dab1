"""Results as Markdown tables, and as one plot."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hack.benchmarks.large import POLL
from reconciler.api.encoding import Json

_CONTENDERS = {"addonset": "AddonSet", "floor": "Floor", "kubectl": "kubectl", "helm": "Helm"}
_JOBS = {"install": "First install", "upgrade": "Release upgrade", "edit": "One-image edit"}


def _table(*rows: Iterable[object]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * (lines[0].count("|") - 1) + "|", *lines[1:]])


def _real(real: Json) -> Iterator[str]:
    times = real["seconds"]
    names = [name for name in _CONTENDERS if name in times]
    ratios = [pair for pair in (("addonset", "floor"), ("kubectl", "addonset")) if set(pair) <= set(names)]
    yield f"{real['clusters']} real API servers, {real['addon']}; kubectl ran {real['parallelism']} at once."
    yield _table(
        [
            "Until live",
            *(_CONTENDERS[name] for name in names),
            *(f"{_CONTENDERS[a]} ÷ {_CONTENDERS[b]}" for a, b in ratios),
        ],
        *(
            [
                title,
                *(f"{times[name][job]:.2f} s" for name in names),
                *(f"{times[a][job] / times[b][job]:.2f}" for a, b in ratios),
            ]
            for job, title in _JOBS.items()
        ),
    )
    if repair := times.get("addonset", {}).get("repair"):
        yield f"With `drift: Repair`, a deleted workload was back within {repair:.2f} s on each cluster."


def _studies(large: Json) -> Iterator[tuple[str, str]]:
    for name, title in (
        ("idle", "Idle, drift off"),
        ("watching", "Idle, `Repair` by watches"),
        ("polling", f"Idle, `Repair` polled every {POLL}"),
    ):
        if found := large.get(name):
            yield (
                title,
                f"{found['cpu_percent']:.1f}% of a core, {found['memory']:.0f} MiB,"
                f" {found['writes']} writes but Leases",
            )
    if found := large.get("restart"):
        yield (
            "Restart with nothing changed",
            f"{found['writes']} writes but Leases; at rest after {found['seconds']:.0f} s",
        )
    if found := large.get("hanging"):
        ratio = found["others"] / found["usual"]
        yield (
            "A tenth of the clusters hang",
            f"The others are live in {ratio:.2f}× the time ({found['others']:.2f} s)",
        )
    if found := large.get("big_addon"):
        yield (
            "A 5 MB addon is parsed and stored",
            f"Another set's edit takes {found['during']:.2f} s at worst, against {found['usual']:.2f} s;"
            f" Lease renewals, due every 2 s, are {found['lease_gap']:.2f} s apart at worst",
        )
    if found := large.get("growth"):
        steps = " → ".join(f"{found[step]:.0f}" for step in ("before", "edits", "clusters", "secrets"))
        yield (
            "Memory over 200 edits for ten of the clusters, then 500 clusters come and gone,"
            " then 5,000 unrelated Secrets",
            f"{steps} MiB",
        )


def _large(large: Json) -> Iterator[str]:
    yield _table(
        [
            "Simulated clusters",
            "Edit live",
            "Edit reported Ready",
            "CPU a cluster",
            "Management writes a cluster",
            "Memory",
        ],
        *(
            [
                f"{s['clusters']:,}",
                f"{s['live']:.2f} s",
                f"{s['ready']:.1f} s",
                f"{s['cpu_ms']:.1f} ms",
                f"{s['writes']:.2f}",
                f"{s['memory']:.0f} MiB",
            ]
            for s in large["sizes"]
        ),
    )
    if studies := list(_studies(large)):
        yield _table([f"At {large['study_at']:,} simulated clusters", "Result"], *studies)


def tables(results: Json) -> str:
    parts = [
        *(_real(results["real"]) if "real" in results else ()),
        *(_large(results["large"]) if "large" in results else ()),
    ]
    return "\n\n".join(parts) + "\n"


def plot(results: Json, path: Path) -> None:
    from matplotlib.figure import Figure

    real, sizes = results.get("real"), results.get("large", {}).get("sizes")
    panels = (3 if real else 0) + (2 if sizes else 0)
    figure = Figure(figsize=(2.7 * panels, 2.9), layout="constrained")
    axes = list(figure.subplots(1, panels))
    for job, title in _JOBS.items() if real else ():
        ax, names = axes.pop(0), [name for name in _CONTENDERS if name in results["real"]["seconds"]]
        times = [results["real"]["seconds"][name][job] for name in names]
        colours = ["#1f6feb" if name == "addonset" else "#9aa4b2" for name in names]
        ax.bar_label(
            ax.bar([_CONTENDERS[name] for name in names], times, color=colours), fmt="%.2f", fontsize=8
        )
        ax.set_title(f"{title}\n{results['real']['clusters']} real API servers, seconds", fontsize=9)
    for key, title in (("live", "Edit live, seconds"), ("memory", "Memory, MiB")) if sizes else ():
        ax = axes.pop(0)
        ax.plot([size["clusters"] for size in sizes], [size[key] for size in sizes], "o-", color="#1f6feb")
        ax.set_title(f"{title}\nby simulated clusters", fontsize=9)
        ax.set_ylim(bottom=0)
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8)
    figure.savefig(path, dpi=110)
