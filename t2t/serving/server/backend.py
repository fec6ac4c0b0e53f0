"""The server's interface to an export format: its signatures, and how to run them on a batch."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

SPARE_WORKERS = 1  # Takes short inputs while all of a backend's `workers` run long ones.

Tensors = dict[str, np.ndarray]  # Strings are `bytes` in arrays of objects.

_NUMPY_NAMES = {"DT_STRING": "object", "DT_FLOAT": "float32"}


@dataclasses.dataclass(frozen=True)
class TensorSpec:
    dtype: str  # TensorFlow's name, such as DT_INT32.
    shape: tuple[int, ...] | None  # -1 is any size, and None any rank.
    name: str = ""  # The tensor's name in its graph.

    @property
    def numpy_dtype(self) -> np.dtype:
        return np.dtype(_NUMPY_NAMES.get(self.dtype, self.dtype.removeprefix("DT_").lower()))

    def fits(self, shape: Sequence[int]) -> bool:
        if self.shape is None:
            return bool(shape)
        return len(shape) == len(self.shape) and all(
            wanted in (-1, size) for wanted, size in zip(self.shape, shape, strict=True)
        )


@dataclasses.dataclass(frozen=True)
class Signature:
    """The first axis of each tensor is the batch."""

    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]


class Backend(Protocol):
    signatures: dict[str, Signature]
    workers: int  # How many batches are worth running at once.

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        """Raises a `RequestError` if the inputs are at fault."""
        ...

    def close(self) -> None: ...


def pad_and_stack(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Stacks arrays of one rank, padded with zeros or empty strings to the largest sizes."""
    if len(rows) == 1:
        return rows[0][None].copy()
    shape = [max(sizes) for sizes in zip(*(row.shape for row in rows), strict=True)]
    dtype = rows[0].dtype
    batch = np.full((len(rows), *shape), b"" if dtype.hasobject else 0, dtype)
    for number, row in enumerate(rows):
        corner: Any = (number, *map(slice, row.shape), ...)
        batch[corner] = row
    return batch
