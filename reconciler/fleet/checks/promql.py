"""Replaces `${NAME}` in PromQL, so that a value is always one string or number and never more query.

As in manifests, only declared names are replaced, which leaves the `${1}` of label_replace alone.
"""

import re
from collections.abc import Mapping
from typing import Any

from reconciler.api.encoding import canonical
from reconciler.api.errors import UserError

_REFERENCE = r"\$(?P<literal>\$?)\{(?P<name>\w+)\}"
_STRING = r""""(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|`[^`]*`?"""
_TOKEN = re.compile(rf"#[^\r\n]*|(?P<string>{_STRING})|{_REFERENCE}", re.DOTALL)
_IN_QUOTES = re.compile(rf"\\.|{_REFERENCE}", re.DOTALL)
_IN_BACKTICKS = re.compile(_REFERENCE)
_NUMBER_OR_DURATION = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?|([0-9]+(ms|[smhdwy]))+")


def _escaped(text: str, quote: str) -> str:
    return "".join(
        f"\\{char}" if char in (quote, "\\") else char if " " <= char <= "~" else f"\\U{ord(char):08x}"
        for char in text
    )


def expand(query: str, variables: Mapping[str, Any]) -> str:
    def replace(found: re.Match[str], quote: str) -> str:
        if (name := found["name"]) not in variables:
            return found[0]
        if found["literal"]:
            return found[0][1:]
        text = value if isinstance(value := variables[name], str) else canonical(value).decode()
        if quote == "`":
            if "`" in text:
                raise UserError(f"variable {name} has a backtick. Put it between double quotes in the query.")
            return text
        if quote:
            return _escaped(text, quote)
        return text if _NUMBER_OR_DURATION.fullmatch(text) else '"' + _escaped(text, '"') + '"'

    def token(found: re.Match[str]) -> str:
        if not (string := found["string"]):
            return replace(found, "")
        pattern = _IN_BACKTICKS if string[0] == "`" else _IN_QUOTES
        return pattern.sub(lambda inner: replace(inner, string[0]), string)

    return _TOKEN.sub(token, query)
