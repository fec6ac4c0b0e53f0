"""Weights for TensorFlow 1 code, which asks for them by name each time that it runs."""

import collections
import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import keras

from t2t.layers.layer import Layer


class VariableStore(Layer):
    def __init__(self) -> None:
        super().__init__(name="variables")

    def get(self, path: str, shape: Sequence[int], initializer: Any, **options: Any) -> Any:
        name = path.replace("/", ".")  # Keras keeps the slash for the names of layers.
        found = next((one for one in self.weights if one.name == name), None)
        if found is None:
            found = self.add_weight(shape, initializer, autocast=False, name=name, **options)
        return keras.ops.convert_to_tensor(found)


@dataclasses.dataclass(frozen=True)
class Scope:
    store: VariableStore
    name: str
    # How often each default name, such as `dense`, has been given out in this run of the code.
    uses: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


current: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)


@contextlib.contextmanager
def entered(scope: Scope) -> Iterator[Scope]:
    token = current.set(scope)
    try:
        yield scope
    finally:
        current.reset(token)
