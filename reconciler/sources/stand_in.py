"""Values that take the place of secret ones, so that a second rendering shows what depends on them.

A stand-in has the type and shape of its secret, so that a chart takes the same branches. It differs in every
character and in length, so that no slice or measure of it equals the secret's. Booleans, nulls, empty strings
and the keys of maps stay: they switch features on and off, and are masked nowhere.
"""

import string
from typing import Any

# No digit becomes 0, and most become smaller, so that a port stays a port.
_DIGITS = str.maketrans(string.digits, "1212345678")
_LOWER = string.ascii_lowercase[11:] + string.ascii_lowercase[:11]
_OTHER = _DIGITS | str.maketrans(string.ascii_letters, _LOWER + _LOWER.upper())


def stand_in(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: stand_in(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(stand_in, value))
    if isinstance(value, str):
        return _text(value)
    if value is None or isinstance(value, bool):
        return value
    mantissa, marker, exponent = repr(value).partition("e")
    return type(value)(mantissa.translate(_DIGITS) + marker + exponent)


def _text(text: str) -> str:
    """Punctuation becomes a letter, which is safe wherever a template prints it. White space stays."""
    if not (body := text.rstrip()):
        return text
    changed = "".join(char if char.isspace() else chr(_OTHER.get(ord(char), ord("x"))) for char in body)
    return changed + changed[-1] + text[len(body) :]
