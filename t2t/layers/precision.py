"""Mixed precision: layers compute in a 16-bit type, on weights that stay float32."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

from t2t.tensors import Tensor


def policy(compute_dtype: str) -> keras.DTypePolicy:
    return keras.DTypePolicy("float32" if compute_dtype == "float32" else f"mixed_{compute_dtype}")


def full(x: Tensor) -> Tensor:
    """Returns `x` in float32, for sums and for what would overflow in 16 bits."""
    return ops.cast(x, "float32")


@contextlib.contextmanager
def building_with(chosen: keras.DTypePolicy) -> Iterator[None]:
    """Gives the policy to each layer that this thread makes, unless it names a dtype."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(chosen)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def with_weights_as(dtype: str, function: Callable[[], Any]) -> Any:
    """Runs `function`, and casts the weights that it reads, as Keras does only inside a `call`."""
    return _caller(dtype)(function=function)


class _Caller(keras.Layer):
    def call(self, function: Callable[[], Any]) -> Any:
        return function()


@functools.cache
def _caller(dtype: str) -> _Caller:
    caller = _Caller(dtype=policy(dtype), name="cast_weights")
    caller.built = True
    return caller
