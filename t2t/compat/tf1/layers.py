"""`tf.get_variable`, `tf.variable_scope` and three of `tf.layers`, where t2t keeps their weights.

That is within a modality function, and within the old `body` of a model that a notebook calls.
"""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from t2t.compat.missing import missing
from t2t.compat.tf1.namespace import KERAS_ADVICE, tensorflow

_tf = tensorflow(prefers_v1=True)


def _scope() -> Any:
    variables = sys.modules.get("t2t.modalities.variables")  # Importing it would load Keras.
    return variables and variables.current.get()


def _within_store(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        known = function if _scope() else missing(f"tf.{function.__name__} here", KERAS_ADVICE)
        return known(*args, **kwargs)

    return checked


@_within_store
@contextlib.contextmanager
def variable_scope(
    name_or_scope: str | None,
    default_name: str | None = None,
    values: Any = None,
    reuse: Any = None,
) -> Iterator[Any]:
    """A variable of the same name is always reused."""
    from t2t.modalities import variables

    outer = _scope()
    name = f"{outer.name}/{name_or_scope or default_name}"
    if not name_or_scope:
        outer.uses[name] += 1
        name += f"_{outer.uses[name] - 1}" if outer.uses[name] > 1 else ""
    with variables.entered(dataclasses.replace(outer, name=name)) as scope:
        yield scope


@_within_store
def get_variable(
    name: str, shape: Any = None, dtype: Any = None, initializer: Any = None, trainable: bool = True
) -> Any:
    def initial(shape: Any, dtype: Any) -> Any:
        if initializer is None or callable(initializer):
            make = initializer or _tf.glorot_uniform_initializer
            return (make() if isinstance(make, type) else make)(shape, dtype=dtype)
        return _tf.cast(initializer, dtype)

    shape = tuple(_tf.TensorShape(np.shape(initializer) if shape is None else shape).as_list())
    scope, dtype = _scope(), _tf.as_dtype(dtype or "float32").name
    return scope.store.get(f"{scope.name}/{name}", shape, initial, dtype=dtype, trainable=trainable)


@_within_store
def dense(inputs: Any, units: int, activation: Any = None, **options: Any) -> Any:
    multiply = functools.partial(_tf.tensordot, inputs, axes=1)
    return _affine("dense", multiply, [inputs.shape[-1], units], activation, **options)


@_within_store
def conv2d(
    inputs: Any,
    filters: int,
    kernel_size: Any,
    strides: Any = 1,
    padding: str = "valid",
    **options: Any,
) -> Any:
    def convolve(kernel: Any) -> Any:
        return _tf.nn.conv2d(inputs, kernel, np.broadcast_to(strides, 2).tolist(), padding.upper())

    shape = [*np.broadcast_to(kernel_size, 2).tolist(), inputs.shape[-1], filters]
    return _affine("conv2d", convolve, shape, **options)


@_within_store
def dropout(inputs: Any, rate: float = 0.5, training: bool = False) -> Any:
    return _tf.nn.dropout(inputs, rate=rate) if training else inputs


def _affine(
    kind: str,
    apply: Callable[[Any], Any],
    shape: list[int],
    activation: Any = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    name: str | None = None,
    reuse: Any = None,
) -> Any:
    with variable_scope(name, kind):
        x = apply(get_variable("kernel", shape, initializer=kernel_initializer))
        if use_bias:
            x += get_variable("bias", shape[-1:], initializer=_tf.zeros_initializer)
    return activation(x) if activation else x
