"""The block of the Universal Transformer, and the signals that each step adds to its input."""

from typing import Any

import keras
from keras import ops

from t2t import backend
from t2t.hparams import HParams
from t2t.layers.dropout import Dropout, random_bits
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.positions import SinusoidalPositions
from t2t.layers.precision import full
from t2t.layers.sequence_convolution import SeparableConvolution, masked
from t2t.layers.transformer_stack import Residual, TransformerBlock
from t2t.modalities.initializer import initializer_of
from t2t.models.transformer_parts import build_processing, build_residual, build_sublayers
from t2t.tensors import Features, Tensor


def build_block(
    hparams: HParams, causal: bool, has_memory: bool, name: str, has_feed_forward: bool = True
) -> TransformerBlock:
    self_attention, cross_attention, feed_forward = build_sublayers(hparams, causal, has_memory)
    if not has_feed_forward:
        pre, post = (build_processing(hparams, "none", part) for part in ("pre", "post"))
        feed_forward = Residual(_Identity(name="network"), pre, post, name="feed_forward")
    elif hparams.transformer_ffn_type == "sepconv":
        feed_forward = build_residual(
            hparams, SeparableFeedForward(hparams, causal), "feed_forward"
        )
    if "v2" not in hparams.self_attention_type:  # As in Tensor2Tensor, these kinds stay soft.
        self_attention.inner.hard_k = hparams.hard_attention_k
    if cross_attention is not None:
        cross_attention.inner.hard_k = hparams.hard_attention_k
    return TransformerBlock(self_attention, cross_attention, feed_forward, name=name)


class _Identity(Layer):
    def empty_cache(self, rows: Tensor) -> Features:
        return {}

    def call(self, x: Tensor, **_: Any) -> tuple[Tensor, Features]:
        return x, {}


class SeparableFeedForward(Layer):
    """Separable convolutions of 3 and of 5 positions, around a ReLU."""

    def __init__(self, hparams: HParams, causal: bool) -> None:
        super().__init__(name="network")
        widths, initializer = (hparams.hidden_size, hparams.filter_size), initializer_of(hparams)
        self.first = SeparableConvolution(widths, (3, 1), initializer, causal=causal, name="conv_1")
        self.dropout = Dropout(hparams.relu_dropout)
        self.second = SeparableConvolution(
            widths[::-1], (5, 1), initializer, causal=causal, name="conv_2"
        )

    def empty_cache(self, rows: Tensor) -> Features:
        return {"first": self.first.empty_cache(rows), "second": self.second.empty_cache(rows)}

    def call(
        self, x: Tensor, present: Tensor, cache: Features | None, training: bool = False, **_: Any
    ) -> tuple[Tensor, Features]:
        old, new = cache or {}, {}
        x, new["first"] = self.first(masked(x, present), old.get("first"))
        x = self.dropout(ops.relu(x), training=training)
        x, new["second"] = self.second(masked(x, present), old.get("second"))
        return x, new if cache else {}


class SimpleRecurrentUnit(Layer):
    """Two layers of Lei et al. (2018), from left to right. The cache has their last states."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(name="sru", autocast=False)
        self.width = width = hparams.hidden_size
        self.linears = [
            Linear(width, 3 * width, initializer_of(hparams), name=f"layer_{n}") for n in range(2)
        ]

    def empty_cache(self, rows: Tensor) -> list[Tensor]:
        return [ops.zeros((rows, self.width), "float32") for _ in self.linears]

    def call(self, x: Tensor, cache: list[Tensor] | None) -> tuple[Tensor, list[Tensor]]:
        starts, ends = cache or self.empty_cache(ops.shape(x)[0]), []
        x = ops.swapaxes(x, 0, 1)
        for linear, start in zip(self.linears, starts, strict=True):
            candidate, forget, reset = ops.split(full(linear(x)), 3, axis=-1)
            forget, reset = ops.sigmoid(forget), ops.sigmoid(reset)
            terms = forget, (1 - forget) * candidate
            cells = backend.unroll(lambda cell, term: term[0] * cell + term[1], start, terms)
            x = reset * cells + (1 - reset) * x
            ends.append(cells[-1])
        return ops.swapaxes(x, 0, 1), ends


class Signals(Layer):
    """Tells each vector its position, and the number of the step."""

    def __init__(self, hparams: HParams, steps: int) -> None:
        super().__init__(name="signals", autocast=False)
        self.steps, self.start = steps, hparams.position_start_index
        self.seeds = keras.random.SeedGenerator(name="seeds") if self.start == "random" else None
        self.concatenates = hparams.add_or_concat_timing_signal == "concat"
        growth, width = (2 if self.concatenates else 1), hparams.hidden_size
        self.positions = self.step_sinusoids = self.step_table = self.projection = None
        if hparams.add_position_timing_signal:
            self.positions = SinusoidalPositions(width)
            width *= growth
        if hparams.add_step_timing_signal:
            if hparams.step_timing_signal_type == "sinusoid":
                self.step_sinusoids = SinusoidalPositions(width, name="steps")
            else:
                self.step_table = add_depth_table(self, steps, width, "steps")
            width *= growth
        if width > hparams.hidden_size:
            sizes = width, hparams.hidden_size, initializer_of(hparams)
            self.projection = Linear(*sizes, use_bias=False, name="projection")
        self.sru = SimpleRecurrentUnit(hparams) if hparams.add_sru else None

    def call(
        self,
        x: Tensor,
        *,
        step: int,
        positions: Tensor,
        lengths: Tensor,
        cache: list[Tensor] | None,
        training: bool = False,
    ) -> tuple[Tensor, list[Tensor]]:
        """`lengths` are what `position_start_index=step` takes a share of."""
        x, signals = full(x), []
        if self.start == "step":
            positions += lengths * step // self.steps
        elif self.seeds is not None and training:
            draw = ops.cast(ops.right_shift(random_bits([1], self.seeds.next()), 8), "int32")
            positions += draw % ops.shape(x)[1]
        if self.positions is not None:
            signals.append(self.positions(positions))
        if self.step_sinusoids is not None:
            signals.append(self.step_sinusoids(ops.array([step])))
        if self.step_table is not None:
            signals.append(depth_vectors(self.step_table)[step])
        for signal in signals:
            x = ops.concatenate([x, signal + 0 * x], -1) if self.concatenates else x + signal
        if self.projection is not None:
            x = full(self.projection(x))
        x, cache = (x, []) if self.sru is None else self.sru(x, cache)
        return x, cache


def add_depth_table(owner: Layer, steps: int, width: int, name: str) -> keras.Variable:
    initializer = keras.initializers.RandomNormal(stddev=width**-0.5)
    return owner.add_weight((steps, 1, 1, width), initializer, autocast=False, name=name)


def depth_vectors(table: keras.Variable) -> Tensor:
    """Scales a table as embeddings are scaled."""
    return table * table.shape[-1] ** 0.5
