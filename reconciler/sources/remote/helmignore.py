"""Which files a chart's .helmignore leaves out. Its rules are Helm's own, and not those of .gitignore."""

import posixpath
from fnmatch import fnmatchcase

from reconciler.sources.remote.model import Failure

_ALWAYS = "templates/.?*"


class IgnoreRules:
    def __init__(self, text: bytes) -> None:
        lines = map(str.strip, text.decode("utf-8-sig", errors="replace").splitlines())
        self._rules = [*(line for line in lines if line and not line.startswith("#")), _ALWAYS]
        if any("**" in rule for rule in self._rules):
            raise Failure("its .helmignore uses **, which Helm does not support. Write the folders out.")

    def ignores(self, path: str, *, folder: bool) -> bool:
        """In Helm, a rule with ! leaves out all that it does not match, and brings nothing back."""
        return any(
            _matches(rule.removeprefix("!"), path, folder) != rule.startswith("!") for rule in self._rules
        )


def _matches(rule: str, path: str, folder: bool) -> bool:
    if rule.endswith("/") and not folder:
        return False
    rule = rule.removesuffix("/")
    names = path.split("/") if "/" in rule else [posixpath.basename(path)]
    patterns = rule.removeprefix("/").split("/")
    return len(names) == len(patterns) and all(map(fnmatchcase, names, map(_as_fnmatch, patterns)))


def _as_fnmatch(pattern: str) -> str:
    """Go escapes with a backslash, and negates a class with ^."""
    parts, characters = [], iter(pattern)
    for character in characters:
        if character == "\\":
            escaped = next(characters, "")
            parts.append(f"[{escaped}]" if escaped in ("*", "?", "[") else escaped)
        else:
            parts.append("!" if character == "^" and parts[-1:] == ["["] else character)
    return "".join(parts)
