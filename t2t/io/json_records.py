"""JSON Lines, or one JSON list of objects, as flat records of text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from t2t.errors import UserError
from t2t.io.lines import read_lines

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def read_records(path: str, encoding: str | None = None) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each object with its line, or with its number if the file is one list.

    `{"a": {"b": 1}}` gives `{"a.b": "1"}`. Null and NaN are empty, and lists are left out.
    """
    for number, value in _values(path, read_lines(path, encoding)):
        if not isinstance(value, dict):
            raise UserError(
                f'{path}, record {number}: expected an object, such as {{"text": "..."}}, but '
                f"found {value!r:.60}."
            )
        yield number, _flat(value)


def valid_text(text: str) -> str:
    """Cutting a text in the middle of an emoji leaves half of its escape."""
    return _LONE_SURROGATE.sub("\ufffd", text)


def _values(path: str, lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    is_first = True
    for number, line in enumerate(lines, start=1):
        if is_first and line.lstrip().startswith("["):
            yield from enumerate(_parse("\n".join([line, *lines]), path, number), start=1)
        elif line.strip():
            is_first = False
            yield number, _parse(line, path, number)


def _parse(text: str, path: str, line: int) -> Any:
    try:
        # Numbers stay as they are written. Tabs that were pasted into a string are accepted.
        return json.loads(
            text, parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
        )
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {line + error.lineno - 1}, column {error.colno}, is not valid JSON: "
            f"{error.msg}. Give an object a line, or one list of objects."
        ) from error
    except RecursionError as error:
        raise UserError(f"{path}, line {line}, is nested too deeply.") from error


def _flat(record: dict[str, Any]) -> dict[str, str]:
    flat = {}
    pending = [("", record)]
    for prefix, fields in pending:
        for key, value in fields.items():
            if isinstance(value, dict):
                pending.append((f"{prefix}{key}.", value))
            elif not isinstance(value, list):
                text = json.dumps(value) if isinstance(value, bool) else value or ""
                flat[prefix + key] = valid_text(text).strip()
    return flat
