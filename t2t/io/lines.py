"""Reads text files as people save them: any line ending, a byte order mark, compression."""

import codecs
import contextlib
import functools
import io
import itertools
import sys
from collections.abc import Iterator
from typing import IO, Any

from t2t.errors import UserError
from t2t.io import compression, files

MAX_LINE_CHARACTERS = 1 << 26
MAX_DOCUMENT_CHARACTERS = 1 << 28  # Programs write a whole JSON or XML document as one line.

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# CR ends the lines of a file that has no LF in this many characters.
_LOOKAHEAD = 1 << 22

# Undecodable bytes become a lone surrogate, which no valid text holds, so that the line is known.
_UNDECODABLE = "\udcff"
codecs.register_error("t2t.mark", lambda error: (_UNDECODABLE, error.end))


def read_lines(
    path: files.PathLike, encoding: str | None = None, limit: int = MAX_LINE_CHARACTERS
) -> Iterator[str]:
    """Yields the lines of a file, or of standard input for "-", without their ends.

    LF and CRLF end a line, and so does CR in a file without LF. Nothing else does. A byte order
    mark decides the encoding; without one it is `encoding`, or UTF-8. A line of more than `limit`
    characters is an error.
    """
    name = "standard input" if path == "-" else str(path)
    try:
        with _open_text(path, encoding) as text:
            for number, line in enumerate(_split(text, limit), start=1):
                if len(line) > limit:
                    raise UserError(
                        f"{name}, line {number}, is longer than the limit of {limit:,} characters."
                    )
                if _UNDECODABLE in line:
                    raise _encoding_error(name, number, f"is not valid {text.encoding}", "latin-1")
                if "\0" in line and not encoding and line.count("\0") * 3 > len(line):
                    raise _encoding_error(name, number, "is full of zero bytes", "utf-16-le")
                yield line
    except UnicodeError as error:
        raise UserError(f"Cannot read {name} as {encoding}: {error}.") from error


def read_start(path: files.PathLike, encoding: str | None = None) -> str:
    """Returns a file's first characters, to tell its format by. They need not be valid."""
    try:
        with _open_text(path, encoding or "latin-1") as text:
            return text.read(1024).removeprefix("\ufeff")
    except UnicodeError as error:
        raise UserError(f"Cannot read {path} as {encoding}: {error}.") from error


def read_aligned_lines(
    *paths: files.PathLike, encoding: str | None = None
) -> Iterator[tuple[str, ...]]:
    """Yields the nth lines of all files together. Files of unequal length are an error.

    Blank lines past the end of the shortest file do not count, if the files' last common lines
    agree in being blank or not.
    """
    rows = itertools.zip_longest(*(read_lines(path, encoding) for path in paths))
    last: tuple[str, ...] = ()
    for aligned, row in enumerate(rows):
        if None not in row:
            yield (last := row)
            continue
        counts = [aligned] * len(paths)
        is_harmless = len({not line.strip() for line in last}) < 2
        for rest in itertools.chain([row], rows):
            counts = [count + (line is not None) for count, line in zip(counts, rest, strict=True)]
            is_harmless = is_harmless and not any(line and line.strip() for line in rest)
        if not is_harmless:
            sizes = (f"{path} has {count}" for path, count in zip(paths, counts, strict=True))
            raise UserError(f"The files differ in their number of lines: {', and '.join(sizes)}.")


def unpacked_size(path: files.PathLike) -> int:
    """Returns a file's size in bytes, after decompression if it is compressed."""
    with _open_text(path, None) as text:
        return text.seek(0, io.SEEK_END)


def is_text(path: files.PathLike, encoding: str | None = None) -> bool:
    """Whether a file starts without zero bytes, as text does and an image does not."""
    try:
        return "\0" not in read_start(path, encoding)
    except compression.SeveralFilesError:
        return False


def _encoding_error(name: str, line: int, defect: str, likely: str) -> UserError:
    return UserError(
        f"{name}, line {line}, {defect}. Name its encoding where the command takes one "
        f"(--encoding={likely}), or convert the file (iconv -f {likely.replace('-le', 'le')} "
        "-t utf-8)."
    )


@contextlib.contextmanager
def _open_text(path: files.PathLike, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    with contextlib.ExitStack() as stack:
        stream: Any
        if path != "-":
            stream = stack.enter_context(files.open_binary(path))
        elif hasattr(getattr(sys.stdin, "buffer", None), "peek"):
            stream = sys.stdin.buffer
        else:  # A notebook or a test has replaced standard input.
            stream = io.BufferedReader(io.BytesIO(sys.stdin.read().encode()))
            encoding = None
        stream = stack.enter_context(compression.unpacked(stream, str(path)))
        head = stream.peek(4)
        marked = next((codec for mark, codec in _BYTE_ORDER_MARKS if head.startswith(mark)), None)
        try:
            text = io.TextIOWrapper(stream, marked or encoding or "utf-8", "t2t.mark", newline="\n")
        except LookupError as error:
            raise UserError(
                f"Unknown encoding {encoding!r}. Common ones are utf-8, latin-1 and cp1252."
            ) from error
        try:
            yield text
        finally:
            if not text.closed:
                text.detach()  # Or the wrapper would close standard input.


def _split(text: IO[str], limit: int) -> Iterator[str]:
    """Yields no more of a line than it takes to see that it is over `limit`."""
    first = text.readline(_LOOKAHEAD).removeprefix("\ufeff")
    if not first.endswith("\n"):
        if "\r" in first[:-1]:
            return _split_at_carriage_returns(first, text, limit)
        first += text.readline(limit + 2)
    rest = iter(functools.partial(text.readline, limit + 2), "")
    lines = itertools.chain([first], rest) if first else []
    return map(str.rstrip, lines, itertools.repeat("\r\n"))


def _split_at_carriage_returns(chunk: str, text: IO[str], limit: int) -> Iterator[str]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    pending = ""
    while chunk and len(pending) <= limit:
        following = text.read(_LOOKAHEAD)
        *lines, pending = (pending + newlines.decode(chunk, final=not following)).split("\n")
        yield from lines
        chunk = following
    if pending:
        yield pending
