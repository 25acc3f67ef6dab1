"""What commands print: data for programs, and tables and diffs for people. Others' text is never markup."""

import difflib
import sys
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import click
import orjson
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reconciler.cli.terminal import printable
from reconciler.manifests.documents import dump_yaml
from reconciler.sync.fields.masking import FieldChange
from reconciler.sync.fields.paths import ABSENT

PHASE_STYLES = {
    "Ready": "green",
    "Progressing": "cyan",
    "Drifted": "yellow",
    "Failed": "red",
    "Waiting": "dim",
    "Skipped": "dim",
}
_MARKS = {
    "create": ("+", "green"),
    "change": ("~", "yellow"),
    "recreate": ("±", "magenta"),
    "hook": ("▸", "cyan"),
    "prune": ("-", "red"),
    "refuse": ("✗", "bold red"),
}
_LONGEST_VALUE = 300
_CONTEXT = 40


def console() -> Console:
    """In a pipe nothing is wrapped or cut, so that grep finds it."""
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 10_000)


def text(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style=style)


def table(*columns: str) -> Table:
    result = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        result.add_column(text(column), overflow="fold")
    return result


def show(*renderables: Any) -> None:
    """Print without the padding that rich leaves at the ends of lines."""
    out = console()
    with out.capture() as captured:
        for renderable in renderables:
            out.print(renderable, soft_wrap=isinstance(renderable, Text))
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), color=out.is_terminal)


def print_data(data: Any, output: str) -> None:
    plain = orjson.dumps(data, option=orjson.OPT_INDENT_2)
    click.echo(plain if output == "json" else dump_yaml([orjson.loads(plain)]).rstrip("\n").encode())


def _value(value: Any) -> str:
    written = (
        value if isinstance(value, str) and value.strip() == value != "" else orjson.dumps(value).decode()
    )
    return (
        written
        if len(written) <= _LONGEST_VALUE
        else f"{written[:_LONGEST_VALUE]}… ({len(written)} characters)"
    )


def _field_lines(field: FieldChange, indent: str) -> Iterator[Text]:
    path, old, new = field
    if isinstance(old, str) and isinstance(new, str) and "\n" in old + new:
        yield text(f"{indent}{path}:")
        for line in list(difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=2))[2:]:
            yield text(
                f"{indent}  {line[:_LONGEST_VALUE]}", {"+": "green", "-": "red", "@": "dim"}.get(line[0], "")
            )
    elif old is ABSENT or new is ABSENT:
        sign, value, style = ("+", new, "green") if old is ABSENT else ("-", old, "red")
        yield text(f"{indent}{sign} {path}: {_value(value)}".replace("\n", "\\n"), style)
    else:
        if isinstance(old, str) and isinstance(new, str):
            alike = sum(takewhile(bool, map(str.__eq__, old, new)))
            if alike > _LONGEST_VALUE - _CONTEXT:
                old, new = (f"…{side[alike - _CONTEXT :]}" for side in (old, new))
        yield Text.assemble(
            text(f"{indent}{path}: "), text(_value(old), "red"), " → ", text(_value(new), "green")
        )


def change_lines(
    action: str, what: object, note: str, fields: Sequence[FieldChange], label: str = ""
) -> Iterator[Text]:
    mark, style = _MARKS.get(action, ("·", "dim"))
    yield Text.assemble(
        text(f"  {mark} {label or action:<8} ", style),
        text(what),
        text(f"  ({note})" if note else "", "dim" if action != "refuse" else ""),
    )
    for field in fields:
        yield from _field_lines(field, " " * 6)
