"""The operations that built-in hooks need, for NumPy's arrays and for TensorFlow's tensors.

Training gives the hooks arrays. A user's override, `Problem.dataset` and exports give them tensors.
"""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np

from t2t.errors import UserError
from t2t.tensors import Features


def of(*values: Any) -> SimpleNamespace:
    """Returns the operations, under NumPy's names. Only tensors make it import TensorFlow.

    Two more return several examples, as a list or as a `tf.data.Dataset`: `rows(features)` has one
    per row, and `map_range(stop, step, make)` has `make(start)` for each start.
    """
    return _NUMPY if all(isinstance(one, np.ndarray) for one in values) else _tensorflow()


def _rows(features: Features) -> list[Features]:
    if len(counts := {len(one) for one in features.values()}) > 1:
        raise UserError(
            f"Cannot read the data. The sides of an example give {min(counts)} and {max(counts)} "
            "pieces, but split_to_length needs as many of each."
        )
    return [dict(zip(features, row, strict=True)) for row in zip(*features.values(), strict=True)]


_NUMPY = SimpleNamespace(
    arange=np.arange,
    argmax=np.argmax,
    concatenate=np.concatenate,
    maximum=np.maximum,
    minimum=np.minimum,
    reshape=np.reshape,
    size=np.size,
    take=np.take,
    tile=np.tile,
    where=np.where,
    as_int32=lambda x: np.asarray(x, "int32"),
    append=lambda x, value, count=1: np.concatenate([x, np.full(count, value, x.dtype)]),
    rows=_rows,
    map_range=lambda stop, step, make: [make(start) for start in range(0, stop, step)],
)


@functools.cache
def _tensorflow() -> SimpleNamespace:
    import tensorflow as tf

    def map_range(stop: Any, step: int, make: Any) -> Any:
        return tf.data.Dataset.range(0, tf.cast(stop, tf.int64), step).map(make)

    return SimpleNamespace(
        arange=tf.range,
        argmax=functools.partial(tf.argmax, output_type=tf.int32),
        concatenate=tf.concat,
        maximum=tf.maximum,
        minimum=tf.minimum,
        reshape=tf.reshape,
        size=tf.size,
        take=tf.gather,
        tile=tf.tile,
        where=tf.where,
        as_int32=functools.partial(tf.cast, dtype=tf.int32),
        append=lambda x, value, count=1: tf.pad(x, [[0, count]], constant_values=value),
        rows=tf.data.Dataset.from_tensor_slices,
        map_range=map_range,
    )
