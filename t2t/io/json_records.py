"""JSON Lines, or one JSON list of objects, as flat records of text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from t2t.errors import UserError
from t2t.io.lines import MAX_DOCUMENT_CHARACTERS, read_lines, read_start

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class ListCell(str):
    """Stands for a value that is a list, which can be neither a text nor a label."""


def read_records(path: str, encoding: str | None = None) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each object with its line, or with its number if the file is one list.

    `{"a": {"b": 1}}` gives `{"a.b": "1"}`. Null and NaN are empty, and a list is a `ListCell`.
    """
    for number, value in _values(path, encoding):
        if not isinstance(value, dict):
            raise UserError(
                f'{path}, record {number}: expected an object, such as {{"text": "..."}}, but '
                f"found {value!r:.60}."
            )
        yield number, _flat(value)


def valid_text(text: str) -> str:
    """Cutting a text in the middle of an emoji leaves half of its escape."""
    return _LONE_SURROGATE.sub("\ufffd", text)


def _values(path: str, encoding: str | None) -> Iterator[tuple[int, Any]]:
    if read_start(path, encoding).lstrip().startswith("["):
        text = "\n".join(read_lines(path, encoding, MAX_DOCUMENT_CHARACTERS))
        yield from enumerate(_parse(text, path, 1), start=1)
        return
    for number, line in enumerate(read_lines(path, encoding), start=1):
        # Files that were joined keep their byte order marks.
        if (line := line.removeprefix("\ufeff")).strip():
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
            f"{error.msg}. Give one object per line, or one list of objects."
        ) from error
    except RecursionError as error:
        raise UserError(f"{path}, line {line}, is nested too deeply.") from error


def _flat(record: dict[str, Any]) -> dict[str, str]:
    flat: dict[str, str] = {}
    pending = [("", record)]
    for prefix, fields in pending:
        for key, value in fields.items():
            if isinstance(value, dict):
                pending.append((f"{prefix}{key}.", value))
            elif isinstance(value, list):
                flat[prefix + key] = ListCell("[...]")
            else:
                text = json.dumps(value) if isinstance(value, bool) else value or ""
                flat[prefix + key] = valid_text(text).strip()
    return flat
