"""Which values an hparam of each type takes."""

import numbers
from types import NoneType
from typing import Any

from t2t.errors import UserError

DESCRIPTIONS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
}


def type_of(value: object) -> tuple[type, bool]:
    """Returns the type of a value, or of a list's items, and whether it is a list."""
    if isinstance(value, list | tuple):
        return (type_of(value[0])[0] if value else NoneType), True
    # NumPy's scalars count as the plain types.
    plain = (kind for kind in DESCRIPTIONS if _fits(kind, value))
    return next(plain, type(value)), False


def cast(name: str, kind: type, value: Any) -> Any:
    if not _fits(kind, value):
        raise mismatch(name, kind, value)
    return kind(value) if kind in DESCRIPTIONS else value


def mismatch(name: str, kind: type, value: object) -> UserError:
    rule = DESCRIPTIONS.get(kind, f"a {kind.__name__}")
    return UserError(f"The hparam {name} must be {rule}, not {value!r:.60}.")


def _fits(kind: type, value: object) -> bool:
    if kind is NoneType:
        return True
    if isinstance(value, bool):
        return kind is bool
    wider = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    return isinstance(value, wider) or (kind not in DESCRIPTIONS and callable(value))
