"""The product of a dense layer, and its gradient in the form that XLA computes fastest on a CPU."""

import contextlib
import contextvars
from collections.abc import Iterator

from keras import ops

from t2t import backend
from t2t.tensors import Tensor

_MIN_ROWS, _MIN_WIDTH = 512, 128  # Smaller products do not repay a transposition.
_TILE = 8
_is_for_cpu = contextvars.ContextVar("is_for_cpu", default=False)


@contextlib.contextmanager
def compiled_for_cpu(is_so: bool = True) -> Iterator[None]:
    """There, a product that transposes its left side takes half as long again as any other."""
    token = _is_for_cpu.set(is_so)
    try:
        yield
    finally:
        _is_for_cpu.reset(token)


def product(rows: Tensor, kernel: Tensor) -> Tensor:
    """[rows, in] times [in, out]."""
    if not _transposes_first(rows.shape[0], *kernel.shape):
        return ops.matmul(rows, kernel)
    inputs = rows, ops.convert_to_tensor(kernel)
    constants = tuple(map(ops.stop_gradient, inputs))

    def backward(saved: tuple[Tensor, Tensor], upstream: Tensor) -> tuple[Tensor, Tensor]:
        rows, kernel = saved
        return backend.matmul(upstream, kernel, transpose_b=True), over_rows(rows, upstream)

    return backend.with_gradient([ops.matmul(*constants)], inputs, constants, backward)[0]


def over_rows(left: Tensor, right: Tensor) -> Tensor:
    """Returns `left.T @ right`, which is a kernel's gradient."""
    if not _transposes_first(*left.shape, right.shape[1]):
        return backend.matmul(left, right, transpose_a=True)
    if left.shape[1] > right.shape[1]:
        return _transposed(over_rows(right, left))
    return backend.matmul(_transposed(left), right)


def _transposes_first(rows: int | None, *widths: int) -> bool:
    if not _is_for_cpu.get() or (rows or _MIN_ROWS) < _MIN_ROWS:
        return False
    return all(one >= _MIN_WIDTH and one % _TILE == 0 for one in widths)


def _transposed(x: Tensor) -> Tensor:
    """In three axes, since XLA would fold a plain transposition into the product again."""
    width = x.shape[1]
    tiles = ops.reshape(x, (-1, width // _TILE, _TILE))
    return ops.reshape(ops.transpose(tiles, (1, 2, 0)), (width, -1))
