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
def building_with(dtype_policy: keras.DTypePolicy) -> Iterator[None]:
    """Gives the policy to each layer that this thread makes, unless it names a dtype."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(dtype_policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def with_weights_as(dtype: str, function: Callable[[], Any]) -> Any:
    """Runs `function`, and casts the weights that it reads, as Keras does only inside a `call`."""
    return _autocast_scope(dtype)(function=function)


class _AutocastScope(keras.Layer):
    def call(self, function: Callable[[], Any]) -> Any:
        return function()


@functools.cache
def _autocast_scope(dtype: str) -> _AutocastScope:
    scope = _AutocastScope(dtype=policy(dtype), name="cast_weights")
    scope.built = True
    return scope
