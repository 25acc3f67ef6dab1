"""Finds text that was probably meant as a variable, and that stays text.

Addons are full of shell scripts, so an unknown name alone is no sign. A reference is reported only if it is
close to a name that the set has, and the object does not define it for a script of its own.
"""

import base64
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import takewhile
from operator import eq
from typing import Any

from reconciler.manifests.kinds import group_kind

BUILT_IN = ("CLUSTER_NAME", "CLUSTER_NAMESPACE")

_REFERENCE = re.compile(r"(?<!\$)\$\{([^${}\n]{1,253})\}")
_NAME = re.compile(r"\s*(\w*)(.*)")
_OPERATOR = re.compile(r"[-:=?+#%/^,]")
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export |local |readonly )?(\w+)=(.*)", re.MULTILINE)
_TEMPLATE = re.compile(r"\{\{[^{}]{0,200}?(?<!\w)\.(?:Cluster|ControlPlane|InfraCluster)\b")
_OF_THE_SHELL = frozenset(
    ("HOME", "HOSTNAME", "IFS", "LANG", "PATH", "PWD", "RANDOM", "SHELL", "TMPDIR", "USER")
)
_SHORTEST_WITH_TYPO = 6


def near_misses(value: Any, declared: Collection[str] | None, *, sensitive: bool = False) -> list[str]:
    """A warning for each. `declared` is None if the set has no `variables`."""
    texts = list(_texts(value))
    if isinstance(value, dict) and group_kind(value) == ("", "Secret"):
        texts += ((text, False) for text in _decoded(value.get("data")))
        sensitive = True
    environment = set(_environment(value))
    found = []
    for text, in_command in texts:
        if "${" not in text:
            continue
        own = {name for name, given in _ASSIGNMENT.findall(text) if f"${{{name}" not in given}
        own |= environment if in_command else set()
        found += [
            _explain(inner, declared, own, sensitive) for inner in dict.fromkeys(_REFERENCE.findall(text))
        ]
    return list(dict.fromkeys(filter(None, found)))


def cluster_templates(values: Any) -> list[str]:
    """A warning if chart values read the cluster as the template of a HelmChartProxy does."""
    if not any(_TEMPLATE.search(text) for text, _ in _texts(values)):
        return []
    return [
        "a template such as {{ .Cluster.metadata.name }} stays text, because values are not a Go template. "
        "Declare a variable with fromCluster in spec.variables, and write ${NAME}."
    ]


def _explain(
    inner: str, declared: Collection[str] | None, own: Collection[str], sensitive: bool
) -> str | None:
    parts = _NAME.match(inner)
    assert parts
    name, rest = parts.groups()
    if name in own:
        return None
    if declared is None:
        if name not in BUILT_IN:
            return None
        return f"${{{name}}} stays text, because the set has no variables. Add `variables: []` to its spec."
    names = [*declared, *BUILT_IN]
    if inner in names or (inner in _OF_THE_SHELL):
        return None
    if meant := next((known for known in names if _alike(inner, known)), None):
        written = "a reference" if sensitive else f"${{{inner}}}"
        return f"{written} stays text, because no variable has that name. Did you mean ${{{meant}}}?"
    if name in names and _OPERATOR.match(rest):
        written = (
            f"a reference to {name}"
            if sensitive
            else f"${{{name}{rest[:2] if rest[0] == ':' else rest[0]}…}}"
        )
        return (
            f"{written} stays text, because a shell's operators are not supported. "
            f"Write ${{{name}}}, and give any default in spec.variables."
        )
    return None


def _alike(written: str, name: str) -> bool:
    """Equal but for case and separators or, in a long name, for one letter or two swapped ones."""
    one, other = (re.sub(r"[\s_.-]", "", text).upper() for text in (written, name))
    if one == other:
        return True
    if not (one.isalnum() and len(other) >= _SHORTEST_WITH_TYPO):
        return False
    for _ in range(2):  # What they share at the start, and then at the end.
        shared = len(list(takewhile(bool, map(eq, one, other))))
        one, other = one[shared:][::-1], other[shared:][::-1]
    slip = max(len(one), len(other)) == 1 or (len(one) == 2 and one == other[::-1])
    return slip and (one + other).isalpha()


def _texts(node: Any, in_command: bool = False) -> Iterator[tuple[str, bool]]:
    """Every string and key, and whether it is part of a container's command."""
    if isinstance(node, str):
        yield node, in_command
    elif isinstance(node, list):
        for item in node:
            yield from _texts(item, in_command)
    elif isinstance(node, dict):
        for key, member in node.items():
            yield key, False
            yield from _texts(member, key in ("args", "command"))


def _environment(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(env := node.get("env"), list):
        yield from (str(entry.get("name")) for entry in env if isinstance(entry, dict))
    for member in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _environment(member)


def _decoded(data: Any) -> Iterator[str]:
    for encoded in data.values() if isinstance(data, dict) else ():
        with suppress(ValueError, TypeError):
            yield base64.b64decode(encoded, validate=True).decode(errors="replace")
