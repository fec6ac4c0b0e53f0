"""What happens around each part of a Transformer block."""

from collections.abc import Sequence
from typing import Any

import keras

from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.layer_norm import LayerNorm
from t2t.tensors import Features, Tensor


class Processing(Layer):
    """Runs steps spelled as letters: `n` normalise, `d` drop out, `a` add the residual."""

    def __init__(
        self,
        steps: str,
        width: int,
        epsilon: float,
        dropout_rate: float,
        dropout_shared_axes: Sequence[int] = (),
        *,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.steps = steps
        if "n" in steps:
            self.norm = LayerNorm(width, epsilon)
        if "d" in steps:
            self.dropout = Dropout(dropout_rate, dropout_shared_axes)

    def call(self, x: Tensor, residual: Tensor | None = None, training: bool = False) -> Tensor:
        for step in self.steps:
            if step == "n":
                x = self.norm(x)
            elif step == "d":
                x = self.dropout(x, training=training)
            else:
                x = x + residual
        return x


class Residual(Layer):
    """Wraps a layer, which returns its output and its cache, in two `Processing` layers."""

    def __init__(self, inner: keras.Layer, pre: Processing, post: Processing, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.inner = inner
        self.pre = pre
        self.post = post

    def call(self, x: Tensor, training: bool = False, **arguments: Any) -> tuple[Tensor, Features]:
        y, cache = self.inner(self.pre(x, training=training), training=training, **arguments)
        return self.post(y, residual=x, training=training), cache
