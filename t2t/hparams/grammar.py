"""Reads hparams that are written as `a=1,b=[2,3]`."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from types import NoneType
from typing import Any

from t2t.errors import UserError
from t2t.hparams.value_types import DESCRIPTIONS, mismatch

_ASSIGNMENT = re.compile(
    r"\s*+(?P<name>[A-Za-z][\w.]*+)(?:\[\s*+(?P<index>[0-9]{1,9})\s*+\])?\s*+=\s*+"
    r"(?:\[(?P<items>[^\]]*+)\]\s*+|(?P<single>[^,\[]*+))(?:,\s*+|\Z)"
)
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}


def parse_assignments(text: str, types: Mapping[str, type] | None = None) -> dict[str, Any]:
    """Reads `a=1,b=[2,3],c[0]=x` as `{"a": 1, "b": [2, 3], "c": {0: "x"}}`.

    `types` gives the type of a key's value, or of its items. Any other key takes the type that
    its value spells: None, a boolean, a whole number, a number, or else text.
    """
    values: dict[str, Any] = {}
    for clause in _clauses(text):
        name, kind = clause["name"], (types or {}).get(clause["name"], NoneType)
        holder: dict[Any, Any] = values
        slot: str | int = name
        if clause["index"] is not None:
            holder, slot = values.setdefault(name, {}), int(clause["index"])
        if not isinstance(holder, dict) or slot in holder:
            raise UserError(f"The hparam {name} is given twice. Give it once.")
        if clause["items"] is None:
            holder[slot] = _read(name, kind, clause["single"])
        elif clause["index"] is None:
            items = clause["items"].replace(",", " ").split()
            holder[slot] = [_read(name, kind, item) for item in items]
        else:
            raise UserError(f"The hparam {name}[{slot}] takes one value, not a list.")
    return values


def merge_assignments(earlier: str, later: str) -> str:
    """Joins two texts such as `a=1,b=2`. Where both set a key, the later one counts."""
    new = list(_clauses(later))
    replaced = {(clause["name"], clause["index"]) for clause in new}
    kept = [
        clause
        for clause in _clauses(earlier)
        if not replaced & {(clause["name"], None), (clause["name"], clause["index"])}
    ]
    return ",".join(re.sub(r",\s*$", "", clause[0]) for clause in [*kept, *new])


def _clauses(text: str) -> Iterator[re.Match[str]]:
    position = 0 if text.strip() else len(text)
    while position < len(text):
        clause = _ASSIGNMENT.match(text, position)
        if clause is None:
            raise UserError(
                f"Cannot read the hparams from {text[position : position + 60]!r} on. "
                "Write them as a=1,b=[2,3],c=text."
            )
        position = clause.end()
        yield clause


def _read(name: str, kind: type, text: str) -> Any:
    if kind is NoneType:
        return _spelled(text)
    if kind is bool and text.strip() in _BOOLEANS:
        return _BOOLEANS[text.strip()]
    if kind not in DESCRIPTIONS:
        raise UserError(f"The hparam {name} holds a {kind.__name__}, which only code can set.")
    try:
        return bool(int(text)) if kind is bool else kind(text)
    except ValueError:
        raise mismatch(name, kind, text) from None


def _spelled(text: str) -> Any:
    words = {**_BOOLEANS, "None": None}
    if text.strip() in words:
        return words[text.strip()]
    if any(character.isdigit() for character in text):  # Keeps "nan" and "inf" as words.
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(text)
    return text
