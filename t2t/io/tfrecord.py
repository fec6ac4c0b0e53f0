"""The TFRecord container, without TensorFlow.

A record is its length (8 bytes), that length's checksum (4), the data, and the data's checksum (4).
"""

import functools
import os
import struct
from collections.abc import Iterable, Iterator

import google_crc32c

from t2t.errors import UserError
from t2t.io import files

_HEADER_SIZE = 12
_CHECKSUM_SIZE = 4
_pack_checksum = struct.Struct("<I").pack


class DamagedRecordError(UserError):
    """Stored data is not what datagen wrote."""


def frame(record: bytes) -> bytes:
    """Returns `record` with its header and checksum."""
    return _header(len(record)) + record + checksum(record)


def write_records(records: Iterable[bytes], path: files.PathLike) -> int:
    """Writes a whole file, or none of it, and returns the number of records."""
    count = 0
    with files.atomic_write(path) as file:
        for record in records:
            file.write(frame(record))
            count += 1
    return count


def read_records(path: files.PathLike) -> Iterator[bytes]:
    """Yields the records of a file, each checked against its checksums."""
    with files.open_binary(path) as file:
        size, number = files.size(path), 0
        while header := file.read(_HEADER_SIZE):
            number += 1
            length = int.from_bytes(header[:8], "little")
            is_valid = length <= size and header == _header(length)
            record = file.read(length) if is_valid else b""
            if not is_valid or file.read(_CHECKSUM_SIZE) != checksum(record):
                raise DamagedRecordError(
                    f"{path} is damaged, cut short or not a TFRecord file: record {number:,} "
                    "fails its checksum."
                )
            yield record


def count_records(path: files.PathLike) -> int:
    """Counts by the lengths alone, without checking the data."""
    count = 0
    with files.open_binary(path) as file:
        while header := file.read(_HEADER_SIZE):
            length = int.from_bytes(header[:8], "little")
            if header != _header(length):
                raise UserError(f"{path} is damaged or is not a TFRecord file.")
            file.seek(length + _CHECKSUM_SIZE, os.SEEK_CUR)
            count += 1
    return count


@functools.lru_cache(maxsize=4096)
def _header(length: int) -> bytes:
    packed = length.to_bytes(8, "little")
    return packed + checksum(packed)


def checksum(data: bytes) -> bytes:
    """The format's masked CRC-32C: rotated right by 15 bits, plus a constant."""
    crc = google_crc32c.value(data)
    return _pack_checksum(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
