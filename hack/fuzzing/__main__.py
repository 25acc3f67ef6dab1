"""`hack/fuzz`. Each target gets a process, since libFuzzer ends the one that it runs in."""

import gc
import subprocess
import sys
import tempfile
from pathlib import Path
from types import FunctionType

import click

from hack.fuzzing.targets import TARGETS

_LONGEST_INPUT = 8192


def _fuzz(name: str, seconds: int, scratch: Path, findings: Path) -> None:
    import atheris

    target, corpus, words = TARGETS[name], scratch / "corpus", scratch / "words"
    for function in gc.get_objects():
        if type(function) is FunctionType and (function.__module__ or "").startswith(target.modules):
            atheris.instrument_func(function)
    corpus.mkdir()
    for number, seed in enumerate(target.seeds):
        (corpus / str(number)).write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in target.words.split())
    words.write_text("".join(f'"{word}"\n' for word in escaped))
    flags = {
        "max_total_time": seconds,
        "max_len": _LONGEST_INPUT,
        "timeout": 10,
        "dict": words,
        "artifact_prefix": findings / f"{name}-",
    }
    atheris.Setup(["fuzz", str(corpus), *(f"-{key}={value}" for key, value in flags.items())], target.run)
    atheris.Fuzz()


@click.command()
@click.argument("names", nargs=-1)
@click.option("--seconds", type=click.IntRange(1), default=25, show_default=True, help="For each target.")
@click.option("--findings", type=Path, default="fuzz-findings", show_default=True, help="For failing inputs.")
@click.option("--scratch", type=Path, hidden=True)
def main(names: tuple[str, ...], seconds: int, findings: Path, scratch: Path | None) -> None:
    """Fuzz these targets, or all, one at a time."""
    if scratch:
        _fuzz(names[0], seconds, scratch, findings)
    if unknown := set(names) - TARGETS.keys():
        raise click.UsageError(f"There is no target {min(unknown)}. Choose from: {', '.join(TARGETS)}.")
    findings.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in names or TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            options = [f"--seconds={seconds}", f"--findings={findings}", f"--scratch={folder}"]
            command = [sys.executable, "-m", "hack.fuzzing", name, *options]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        output = done.stdout.decode(errors="replace")
        start = max(output.find(" === Uncaught"), output.find("ALARM:"), 0)
        runs = next((line for line in output.splitlines() if line.startswith("Done ")), "")
        click.echo(f"{name}: FAILED\n{output[start:]}" if done.returncode else f"{name}: {runs}")
        failed |= bool(done.returncode)
    raise SystemExit(failed)


main(prog_name="hack/fuzz")
