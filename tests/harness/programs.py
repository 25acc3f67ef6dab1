"""Programs that tests run, and the rule for when one cannot be had."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from reconciler.api.errors import UserError
from reconciler.sandbox import programs

ROOT = Path(__file__).resolve().parents[2]


def unavailable(reason):
    """Skips the test, which `skips.py` makes a failure under ADDONSET_TEST_NO_SKIP=1."""
    pytest.skip(reason)


def program(name):
    """A pinned program, installed if need be, or any other from PATH."""
    if name not in programs.PINS:
        return Path(shutil.which(name) or unavailable(f"{name} is not on PATH"))
    try:
        return programs.program(name)
    except UserError as error:
        unavailable(str(error))


def run(command, *, env=None, input=None, check=True, timeout=120, cwd=None):
    __tracebackhide__ = True
    command = [str(word) for word in command]
    done = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        input=input or "",
        capture_output=True,
        text=True,
        timeout=timeout,
        cwd=cwd,
    )
    if check and done.returncode != 0:
        raise AssertionError(
            f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done
