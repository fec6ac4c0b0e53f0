"""The `tf.train.Example` message, on protobuf alone. Importing TensorFlow would take seconds."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from t2t.errors import UserError
from t2t.io.tfrecord import DamagedRecordError

_Field = descriptor_pb2.FieldDescriptorProto


def _define_example() -> Any:
    """Defines the message in a private pool, where it cannot clash with TensorFlow's own."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    for number, kind in enumerate(["Bytes", "Float", "Int64"], start=1):
        file.message_type.add(name=f"{kind}List").field.add(
            name="value", number=1, type=f"TYPE_{kind.upper()}", label=_Field.LABEL_REPEATED
        )
        feature.field.add(
            name=f"{kind.lower()}_list", number=number, type_name=f".{kind}List", oneof_index=0
        )
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type=_Field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name=".Feature")
    features.field.add(
        name="feature", number=1, type_name=".Features.FeatureEntry", label=_Field.LABEL_REPEATED
    )
    file.message_type.add(name="Example").field.add(
        name="features", number=1, type_name=".Features"
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


Example = _define_example()


def to_example(dictionary: Mapping[str, Iterable[Any]]) -> Any:
    """Returns the `Example` of features that are each a list of integers, floats or strings."""
    example = Example()
    features = example.features.feature
    for name, values in dictionary.items():
        try:
            if type(values) is list and values and type(values[0]) is int:
                features[name].int64_list.value.extend(values)
            else:
                _fill(features[name], values)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"Cannot store the feature {name!r}, which is {values!r:.80}: {error}. A feature "
                "is a list of one or more integers, floats or strings, all of one kind."
            ) from error
    return example


def serialize(dictionary: Mapping[str, Iterable[Any]]) -> bytes:
    """Returns the bytes of an `Example`, the same for the same features."""
    return to_example(dictionary).SerializeToString(deterministic=True)


def parse(record: bytes) -> dict[str, list[Any]]:
    """Returns the features of a serialized `Example`, sorted by name."""
    features = _features(record)
    parsed = {}
    for name in sorted(features):
        kind = features[name].WhichOneof("kind")
        parsed[name] = getattr(features[name], kind).value[:] if kind else []
    return parsed


def parse_id_lists(
    records: Sequence[bytes], lengths: Mapping[str, int | None]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Returns the int32 ids of each feature in all records, and how many each record has.

    `lengths` names the features, with the length that each must have, or None if any will do.
    """
    maps, parsed = list(map(_features, records)), {}
    for name, length in lengths.items():
        # Turning each id into a Python integer would take longer than all the rest of the pipeline.
        lists = [features[name].int64_list.SerializeToString() for features in maps]
        numbers, ends = _varints(b"".join(lists))
        bounds = np.searchsorted(ends, np.cumsum([0, *map(len, lists)]))
        counts = np.maximum(np.diff(bounds) - 2, 0)
        for empty in np.flatnonzero(counts == 0).tolist():
            if maps[empty][name].WhichOneof("kind") not in (None, "int64_list"):
                raise DamagedRecordError(f"The feature {name!r} of a record is not integers.")
        if length and (counts != length).any():
            raise DamagedRecordError(f"The feature {name!r} of a record is not of length {length}.")
        headers = bounds[:-1][counts > 0]  # A list that is not empty starts with a tag and a size.
        parsed[name] = np.delete(numbers, np.concatenate([headers, headers + 1])), counts
    return parsed


def parse_floats(record: bytes, name: str) -> np.ndarray:
    """Returns a feature as float32, without making a Python float of each value."""
    floats = _features(record)[name].float_list
    packed = floats.SerializeToString()  # A tag and a size, and then the values.
    return np.frombuffer(packed, "<f4", offset=len(packed) - 4 * len(floats.value))


def _features(record: bytes) -> Any:
    try:
        return Example.FromString(record).features.feature
    except message.DecodeError as error:
        raise DamagedRecordError(f"A record is not a tf.train.Example: {error}.") from error


def _varints(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Returns the low 32 bits of each number, and where its last byte is.

    A number has 7 bits per byte, the lowest first. All its bytes but the last have the top bit set.
    """
    octets = np.frombuffer(data, "uint8")
    ends = np.flatnonzero(octets < 128)
    numbers = octets[ends].astype("int32")
    longer, back = np.flatnonzero(octets[ends - 1] >= 128), 1
    while len(longer):
        numbers[longer] = numbers[longer] << 7 | octets[ends[longer] - back] & 127
        back += 1
        longer = longer[octets[ends[longer] - back] >= 128]
    return numbers, ends


def _fill(feature: Any, values: Iterable[Any]) -> None:
    if isinstance(values, str):
        raise TypeError("text must be encoded, or put in a list")
    items = list(values)
    if not items:
        raise ValueError("it is empty")
    if isinstance(items[0], numbers.Integral):
        feature.int64_list.value.extend(
            [int(item) if isinstance(item, bool) else item for item in items]
        )
    elif isinstance(items[0], numbers.Real):
        feature.float_list.value.extend(items)
    else:
        feature.bytes_list.value.extend(
            [item.encode() if isinstance(item, str) else item for item in items]
        )
