"""Reads TensorFlow's checkpoints and a SavedModel's variables, without TensorFlow.

`PREFIX.index` is a LevelDB table from each tensor's name to its type, shape and checksum, and to
its place in one of the files `PREFIX.data-00000-of-00002` and so on.
"""

import glob
import io
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from t2t.errors import UserError
from t2t.io import files
from t2t.io.tfrecord import checksum

_FOOTER_SIZE = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_STRING = 7
_DTYPES: dict[int, Any] = {  # By TensorFlow's DataType.
    1: "<f4",
    2: "<f8",
    3: "<i4",
    4: "u1",
    5: "<i2",
    6: "i1",
    8: "<c8",
    9: "<i8",
    10: "?",
    14: "bfloat16",
    17: "<u2",
    18: "<c16",
    19: "<f2",
    22: "<u4",
    23: "<u8",
}
# The fields of BundleHeaderProto and BundleEntryProto that are read. A list is a repeated message.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "Header": {"num_shards": (1, "INT32"), "endianness": (2, "INT32")},
    "Entry": {
        "dtype": (1, "INT32"),
        "shape": (2, "Shape"),
        "shard_id": (3, "INT32"),
        "offset": (4, "UINT64"),
        "size": (5, "UINT64"),
        "crc32c": (6, "FIXED32"),
        "slices": (7, ["Slice"]),
    },
    "Shape": {"dim": (2, ["Dim"])},
    "Dim": {"size": (1, "INT64")},
    "Slice": {"extent": (1, ["Extent"])},
    "Extent": {"start": (1, "INT64"), "length": (2, "INT64")},
}


class DamagedBundle(UserError):
    """A file is missing, or is not as it was written. The message names the symptom."""


def read(prefix: str, is_wanted: Callable[[str], bool] = lambda _: True) -> dict[str, np.ndarray]:
    """Returns the wanted tensors in the order of their names, with their checksums verified."""
    folder, stem = os.path.split(prefix)
    local = os.path.join(files.local_copy(folder, f"{glob.escape(stem)}.*"), stem)
    try:
        bundle = _Bundle(local)
        # The empty key holds the header, and keys that start with a zero hold slices.
        names = [key.decode() for key in bundle.entries if key[:1] not in (b"", b"\0")]
        return {name: bundle.tensor(name) for name in names if is_wanted(name)}
    except (UserError, ValueError, LookupError, message.DecodeError) as error:
        raise DamagedBundle(str(error)) from error


class _Bundle:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.entries = dict(_table(files.read_bytes(f"{prefix}.index")))
        self._header = _CLASSES["Header"].FromString(self.entries[b""])
        if self._header.endianness:
            raise ValueError("it was written on a big-endian machine")

    def tensor(self, name: str) -> np.ndarray:
        entry = _CLASSES["Entry"].FromString(self.entries[name.encode()])
        if _DTYPES.get(entry.dtype) == "bfloat16":
            import ml_dtypes  # noqa: F401  It gives NumPy that type, and is slow to import.
        if not entry.slices:
            return self._stored(name, entry)
        # A partitioned variable.
        whole = np.zeros([dim.size for dim in entry.shape.dim], _DTYPES[entry.dtype])
        filled = 0
        for one in entry.slices:
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in one.extent]
            part = _CLASSES["Entry"].FromString(self.entries[_slice_key(name, extents)])
            place = tuple(slice(start, start + n if n >= 0 else None) for start, n in extents)
            whole[place] = self._stored(name, part)
            filled += whole[place].size
        if filled != whole.size:
            raise ValueError(f"a slice of {name} is missing")
        return whole

    def _stored(self, name: str, entry: Any) -> np.ndarray:
        if entry.dtype != _STRING and entry.dtype not in _DTYPES:
            raise ValueError(f"{name} has TensorFlow's type {entry.dtype}, which t2t does not read")
        path = f"{self._prefix}.data-{entry.shard_id:05}-of-{self._header.num_shards:05}"
        with files.open_binary(path) as file:
            if entry.offset + entry.size > file.seek(0, os.SEEK_END):
                raise ValueError(f"{os.path.basename(path)} is too short")
            file.seek(entry.offset)
            data = file.read(entry.size)
        shape = [dim.size for dim in entry.shape.dim]
        if entry.dtype == _STRING:
            stream = io.BytesIO(data)
            lengths = [_varint(stream) for _ in range(math.prod(shape))]
            # The checksum covers the lengths as 32-bit numbers, and all that follows them.
            data = np.array(lengths, "<u4").tobytes() + data[stream.tell() :]
        if checksum(data) != entry.crc32c.to_bytes(4, "little"):
            raise ValueError(f"the checksum of {name} does not match")
        if entry.dtype == _STRING:
            stream.read(4)  # A checksum of the lengths alone.
            return np.array([stream.read(length) for length in lengths], object).reshape(shape)
        return np.frombuffer(data, _DTYPES[entry.dtype]).reshape(shape).copy()


def _table(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields the keys and values of a LevelDB table, whose last block lists the others."""
    if len(content) < _FOOTER_SIZE or not content.endswith(_MAGIC):
        raise ValueError("the index is cut short, or is no index")
    footer = io.BytesIO(content[-_FOOTER_SIZE:])
    *_, offset, size = (_varint(footer) for _ in range(4))
    for _, handle in _block(content, offset, size):
        stream = io.BytesIO(handle)
        yield from _block(content, _varint(stream), _varint(stream))


def _block(content: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    end = offset + size  # A byte that names the compression follows, and then a checksum.
    if checksum(content[offset : end + 1]) != content[end + 1 : end + 5]:
        raise ValueError("a checksum of the index does not match")
    if content[end]:
        raise ValueError("the index is compressed, which TensorFlow never does")
    restarts = int.from_bytes(content[end - 4 : end], "little")  # They only serve to seek.
    entries = content[offset : end - 4 * (restarts + 1)]
    stream, key = io.BytesIO(entries), b""
    while stream.tell() < len(entries):
        shared, own, value_size = (_varint(stream) for _ in range(3))
        key = key[:shared] + stream.read(own)
        yield key, stream.read(value_size)


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 35, 7):
        [byte] = stream.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80 and value < 2**32:
            return value
    raise ValueError("a length is out of range")


def _slice_key(name: str, extents: list[tuple[int, int]]) -> bytes:
    """Spells a name, a rank, and each axis's start and length, in TensorFlow's ordered code."""
    key = b"\0" + name.encode() + b"\0\1" + (bytes([1, len(extents)]) if extents else b"\0")
    for number in (number for extent in extents for number in extent):
        size = max(number, ~number).bit_length() // 7 + 1
        leading_ones = (2**size - 1) << 7 * size
        key += ((number % 256**size) ^ leading_ones).to_bytes(size, "big")
    return key


def _define_messages() -> dict[str, Any]:
    """Defines them in a private pool, where they cannot clash with TensorFlow's own."""
    file = descriptor_pb2.FileDescriptorProto(name="bundle.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        defined = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            label = "LABEL_REPEATED" if isinstance(kind, list) else "LABEL_OPTIONAL"
            kind = kind[0] if isinstance(kind, list) else kind
            typed = {"type_name": f".{kind}"} if kind in _MESSAGES else {"type": f"TYPE_{kind}"}
            defined.field.add(name=field, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        for name in _MESSAGES
    }


_CLASSES = _define_messages()
