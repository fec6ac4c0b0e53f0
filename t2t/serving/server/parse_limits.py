"""Counts the parts of a request before it is parsed.

Two bytes of JSON or protobuf can become a hundred in memory, and the parsers hold the GIL until
they are done. A limit on bytes alone would therefore not protect the server.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from t2t.serving.protocol import RequestError
from t2t.serving.server.backend import Signature
from t2t.serving.server.options import Limits

_MAX_NESTING = 32
_MAX_TERMS = 100_000

_PARTS_PER_INSTANCE, _PARTS_PER_REQUEST = 16, 256
_BYTES_PER_LIST = 12  # A pixel, "[127,98,255],", takes about as many.
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # 1 and -1.
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.


@dataclasses.dataclass(frozen=True)
class ParseLimits:
    """How many of each kind of part a request may hold."""

    parts: int  # Strings and objects in JSON, and fields in protobuf.
    lists: int
    numbers: int

    @classmethod
    def of(cls, signatures: Iterable[Signature], limits: Limits) -> Self:
        """Only a model that takes arrays, such as one of video, needs many lists and numbers."""
        parts = _PARTS_PER_INSTANCE * limits.max_instances + _PARTS_PER_REQUEST
        specs = [spec for signature in signatures for spec in signature.inputs.values()]
        if all(spec.shape and len(spec.shape) == 1 for spec in specs):
            return cls(parts, parts, parts)
        return cls(parts, limits.max_body_bytes // _BYTES_PER_LIST, limits.max_body_bytes)


def check_json(content: bytes, limits: ParseLimits) -> None:
    """Takes UTF-8, and leaves malformed JSON for the parser to report."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    terms = _MAX_TERMS * (b'"glossary"' in content)
    _check(unescaped.count(b'"') // 2, limits.parts + 2 * terms, "strings")
    outside_strings = b"".join(unescaped.split(b'"')[::2])
    brackets = outside_strings.translate(None, _NOT_BRACKETS)
    steps = np.frombuffer(brackets[: 2 * (limits.lists + limits.parts)].translate(_STEPS), "int8")
    if len(steps) > _MAX_NESTING and steps.cumsum(dtype="int32").max() > _MAX_NESTING:
        raise RequestError(f"The JSON is nested more than {_MAX_NESTING} levels deep.")
    _check(brackets.count(b"{"), limits.parts, "objects")
    _check(brackets.count(b"["), limits.lists, "lists")
    _check(outside_strings.count(b","), limits.parts + limits.numbers + terms, "values")


def check_protobuf(content: bytes, descriptor: Any, limits: ParseLimits) -> None:
    """Walks the wire format. Each byte of packed numbers counts as one."""
    fields = numbers = 0
    pending = [(memoryview(content), descriptor, 1)]
    while pending:
        rest, message, depth = pending.pop()
        _check(depth, _MAX_NESTING, "levels of messages")
        while rest:
            fields += 1
            _check(fields, limits.parts, "fields")
            tag, rest = _varint(rest)
            if tag & 7 not in (_VARINT, _DELIMITED):
                rest = rest[_FIXED_SIZES.get(tag & 7, 0) :]
                continue
            size, rest = _varint(rest)
            if tag & 7 == _VARINT:
                continue
            field = message.fields_by_number.get(tag >> 3 & 0x1FFFFFFF)
            if field and field.message_type:
                pending.append((rest[:size], field.message_type, depth + 1))
            elif field and field.type not in (field.TYPE_STRING, field.TYPE_BYTES):
                numbers += len(rest[:size])
                _check(numbers, limits.numbers, "bytes of numbers")
            rest = rest[size:]


def _varint(data: memoryview) -> tuple[int, memoryview]:
    value = 0
    for at, byte in enumerate(data[:10]):
        value |= (byte & 0x7F) << 7 * at
        if byte < 0x80:
            return value, data[at + 1 :]
    return 0, data[:0]  # The parser stops here too.


def _check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise RequestError(
            f"The request holds more than {limit:,} {what}, the limit for this model."
        )
