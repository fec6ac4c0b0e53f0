"""The feed-forward sublayer of a Transformer block."""

import functools
from collections.abc import Callable

import keras
from keras import ops

from t2t.backend import write_slot
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.tensors import Features, Tensor


class FeedForward(Layer):
    """Two dense layers around an activation. With `kernel_size` above 1, the first convolves.

    If `is_gated`, a third layer's output multiplies the activation's (Shazeer, 2020).
    """

    def __init__(
        self,
        width: int,
        filter_width: int,
        initializer: keras.Initializer,
        dropout: Dropout,
        *,
        activation: Callable[[Tensor], Tensor] = ops.relu,
        use_bias: bool = True,
        is_gated: bool = False,
        kernel_size: int = 1,
        causal: bool = False,
        skips_padding: bool = False,
        name: str = "network",
    ) -> None:
        super().__init__(name=name)
        self.width = width
        self.activation = activation
        self.skips_padding = skips_padding
        # Tensor2Tensor's first tap reads the position itself, not the farthest one to the left.
        # Its checkpoints were trained that way.
        leftmost = -(kernel_size - 1) if causal else -(kernel_size // 2)
        self.offsets = (0, *range(leftmost + 1, leftmost + kernel_size))
        widen = functools.partial(Linear, width, filter_width, initializer)
        self.taps = [
            widen(use_bias=use_bias and tap == 0, name=f"hidden_{tap}")
            for tap in range(kernel_size)
        ]
        self.gated = widen(use_bias=use_bias, name="gated") if is_gated else None
        self.dropout = dropout
        self.merge = Linear(filter_width, width, initializer, use_bias=use_bias, name="output")

    def empty_cache(self, rows: Tensor) -> Features:
        if len(self.taps) == 1:
            return {}
        return {"inputs": ops.zeros((rows, 0, self.width), self.compute_dtype)}

    def call(
        self,
        x: Tensor,
        present: Tensor = None,
        cache: Features | None = None,
        index: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Features]:
        """`present`, [batch, length], is false for padding, which a convolution must not see."""
        if len(self.taps) == 1:
            hidden, cache = self.taps[0](x), {}
        else:
            if present is not None:
                x = x * ops.cast(present, x.dtype)[..., None]
            cache = {"inputs": x if cache is None else write_slot(cache["inputs"], x, index)}
            hidden = self._convolve(cache["inputs"], ops.shape(x)[1], index)
        hidden = self.activation(hidden)
        if self.gated is not None:
            hidden *= self.gated(x)
        y = self.merge(self.dropout(hidden, training=training))
        if self.skips_padding:
            y = ops.where(present[..., None], y, ops.zeros((), y.dtype))
        return y, cache

    def _convolve(self, x: Tensor, length: Tensor, index: Tensor | None) -> Tensor:
        margin = len(self.taps)
        padded = ops.pad(x, [(0, 0), (margin, margin), (0, 0)])
        positions = ops.arange(length) + margin + (0 if index is None else index)
        terms = [
            tap(ops.take(padded, positions + offset, axis=1))
            for tap, offset in zip(self.taps, self.offsets, strict=True)
        ]
        return sum(terms[1:], terms[0]) * len(terms) ** -0.5
