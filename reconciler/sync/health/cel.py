"""Parses and evaluates CEL, with the extensions that Flux turns on.

The library is imported on first use, since most sets need none of it. Its errors quote values, which may be
secret or derived from a secret. So an error is described in our own words, with only those names that the
expression itself spells out.

Run as a program, this file is the child process of `isolation.py`. It imports nothing of the project.
"""

import re
import resource
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

if TYPE_CHECKING:
    from cel_expr_python import cel

CPU_SECONDS = 0.25
MEMORY = 128 << 20
TOO_COSTLY = "it needs too much time or memory"

_EXTENSIONS = "extensions: [{name: strings}, {name: optional}, {name: encoders}, {name: sets}]"
_POSITION = re.compile(r"<input>:([0-9]+):([0-9]+): (?:Syntax error: )?(.*)")
_NAMING = (
    (re.compile(r'(?:Key not found in map : |No value with name )"(.*)"'), "there is no {}"),
    (
        re.compile(r"No matching overloads found : (?:\(.*?\)\.)?(\w+)\("),
        "no function {} takes such arguments",
    ),
)
_PLAIN = {
    "Key not found": "a key is missing",
    "No matching overloads": "an operator got a value of the wrong type",
    "Iteration budget": "its loops take more than 10,000 steps",
    "regular expression": "a regular expression is not valid",
    "cannot convert": "a value cannot be converted",
    "index": "an index is out of range",
    "bad_alloc": TOO_COSTLY,
}


class Result(NamedTuple):
    position: int | None
    """Of the first expression that is true or has an error. None if all are false."""
    error: str = ""


@cache
def _environment() -> "cel.Env":
    from cel_expr_python import cel

    return cel.NewEnv(config=cel.NewEnvConfigFromYaml(_EXTENSIONS))


def _parse(source: str) -> "cel.Expression":
    """Types are not checked, because any top-level field of an object can be a variable."""
    return _environment().compile(source, disable_check=True)


_program = lru_cache(maxsize=128)(_parse)


@lru_cache(maxsize=4096)
def syntax_error(source: str) -> str:
    """Where and why the expression cannot be parsed. Empty if it can."""
    try:
        _parse(source)
    except RuntimeError as error:
        if found := _POSITION.search(str(error)):
            return f"line {found[1]}, column {found[2]}: {found[3][:200].rstrip('.')}"
        return "it is nested too deeply" if "recursion" in str(error) else "it cannot be parsed"
    return ""


def _described(error: str, source: str) -> str:
    for pattern, words in _NAMING:
        if (found := pattern.search(error)) and found[1] in re.findall(r"[A-Za-z_]\w*", source):
            return words.format(found[1])
    return next((words for sign, words in _PLAIN.items() if sign in error), "an operation failed")


def first_true(sources: Sequence[str], data: Mapping[str, Any]) -> Result:
    for position, source in enumerate(sources):
        try:
            value = _program(source).eval(data=data)
            type_ = value.type().name()
        except MemoryError:
            return Result(position, TOO_COSTLY)
        except (RuntimeError, ValueError, TypeError) as error:
            return Result(position, _described(str(error), source))
        if type_ == "ERROR":
            return Result(position, _described(str(value.value()), source))
        if type_ != "BOOL":
            return Result(position, "its result is not true or false")
        if value.value():
            return Result(position)
    return Result(None)


def _serve() -> None:
    """One JSON line in, one out. The kernel ends the process when a request has used up its CPU time."""
    _environment()
    for limit, amount in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, MEMORY)):
        with suppress(ValueError, OSError):  # The limit is already lower, or this system has none.
            resource.setrlimit(limit, (amount, amount))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    print(flush=True)
    for line in sys.stdin.buffer:
        sources, data = orjson.loads(line)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        result = first_true(sources, data)
        left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
        print(orjson.dumps([*result, CPU_SECONDS - left]).decode(), flush=True)


if __name__ == "__main__":
    _serve()
