"""JSON Lines, or JSON lists of objects, as flat records of text."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from t2t.errors import UserError
from t2t.io.lines import MAX_DOCUMENT_CHARACTERS, read_lines, read_start

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_DOCUMENT_START = re.compile(r"\s*(\[|\{\s*[\r\n])")  # A list, or an object over several lines.
_VALUE_START = re.compile(r"[^\s\ufeff]")  # Files that were joined keep their byte order marks.
# Numbers stay as they are written. Tabs that were pasted into a string are accepted.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
)


class ListCell(str):
    """Stands for a value that is a list, which can be neither a text nor a label."""


def read_records(path: str, encoding: str | None = None) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each object with its line, or with its number if the file is not JSON Lines.

    `{"a": {"b": 1}}` gives `{"a.b": "1"}`. Null and NaN are empty, and a list is a `ListCell`.
    """
    for number, value in _values(path, encoding):
        if not isinstance(value, dict):
            raise UserError(
                f'{path}, record {number}: expected an object, such as {{"text": "..."}}, but '
                f"found {value!r:.60}."
            )
        yield number, _flat(value)


def read_documents(path: str, encoding: str | None = None) -> Iterator[Any]:
    """Reads a whole file, and yields its one value or several in a row. Numbers become text."""
    return _parse("\n".join(read_lines(path, encoding, MAX_DOCUMENT_CHARACTERS)), path, 1)


def valid_text(text: str) -> str:
    """Cutting a text in the middle of an emoji leaves half of its escape."""
    return _LONE_SURROGATE.sub("\ufffd", text)


def _values(path: str, encoding: str | None) -> Iterator[tuple[int, Any]]:
    if _DOCUMENT_START.match(read_start(path, encoding)):
        lists = (one if isinstance(one, list) else [one] for one in read_documents(path, encoding))
        return enumerate(itertools.chain.from_iterable(lists), start=1)
    lines = enumerate(read_lines(path, encoding), start=1)
    return ((number, value) for number, line in lines for value in _parse(line, path, number))


def _parse(text: str, path: str, line: int) -> Iterator[Any]:
    position = 0
    try:
        while start := _VALUE_START.search(text, position):
            value, position = _DECODER.raw_decode(text, start.start())
            yield value
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {line + error.lineno - 1}, column {error.colno}, is not valid JSON: "
            f"{error.msg}."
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
