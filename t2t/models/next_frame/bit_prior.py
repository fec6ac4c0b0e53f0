"""An LSTM that predicts the bits of a discrete latent, a byte at a time."""

import math

import numpy as np
from keras import ops

from t2t.hparams import HParams
from t2t.layers.conv_lstm import LSTMState, next_state
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.noise import Noise
from t2t.layers.precision import full
from t2t.modalities import cross_entropy
from t2t.modalities.initializer import initializer_of
from t2t.models.next_frame.heads import gumbel
from t2t.models.next_frame.injection import Shape
from t2t.tensors import Tensor

_PLACE_VALUES = 2 ** np.arange(8, dtype="int32")  # The lowest bit comes first.
_BYTES = 256
_DROPOUT = 0.1


class BitPrior(Layer):
    """Starts from a map of `shape`. Bits are float32 [batch, bottleneck_bits], each -1 or 1."""

    def __init__(self, shape: Shape, hparams: HParams) -> None:
        super().__init__(name="prior")
        self.length = hparams.bottleneck_bits // 8
        self.temperature = hparams.latent_predictor_temperature
        width, initializer = hparams.latent_predictor_state_size, initializer_of(hparams)
        self.starts = [
            Linear(math.prod(shape), width, initializer, name=name)
            for name in ("first_input", "first_cell", "first_hidden")
        ]
        self.gates = Linear(2 * width, 4 * width, initializer, name="gates")
        self.embedding = Linear(_BYTES, width, initializer, name="embedding")
        self.logits = Linear(width, _BYTES, initializer, name="logits")
        self.dropout = Dropout(_DROPOUT)

    def loss(self, source: Tensor, bits: Tensor) -> Tensor:
        """For training: the mean cross-entropy of a byte, given the true ones before, [batch]."""
        ones = ops.cast(ops.reshape(bits, (-1, self.length, 8)) > 0, "int32")
        targets = ops.sum(ones * _PLACE_VALUES, axis=-1)
        read = self.dropout(self.embedding(ops.one_hot(targets, _BYTES)), training=True)
        first, state = self._start(source)
        outputs = []
        for x in [first, *ops.unstack(read, axis=1)[:-1]]:
            state = self._step(x, state)
            outputs.append(state.hidden)
        logits = full(self.logits(self.dropout(ops.stack(outputs, axis=1), training=True)))
        return ops.mean(cross_entropy.from_logits(logits, targets, 0.0), axis=1)

    def sample(self, source: Tensor, noise: Noise) -> Tensor:
        x, state = self._start(source)
        shakes = self.temperature * gumbel(noise, (self.length, _BYTES))
        chosen = []
        for shake in ops.unstack(shakes, axis=1):
            state = self._step(x, state)
            chosen.append(ops.argmax(full(self.logits(state.hidden)) + shake, axis=-1))
            x = self.embedding(ops.one_hot(chosen[-1], _BYTES))
        ones = ops.stack(chosen, axis=1)[..., None] // _PLACE_VALUES % 2
        return ops.reshape(2 * ops.cast(ones, "float32") - 1, (-1, 8 * self.length))

    def _start(self, source: Tensor) -> tuple[Tensor, LSTMState]:
        flat = ops.reshape(source, (-1, math.prod(source.shape[1:])))
        first, cell, hidden = (start(flat) for start in self.starts)
        return first, LSTMState(cell, hidden)

    def _step(self, x: Tensor, state: LSTMState) -> LSTMState:
        return next_state(self.gates(ops.concatenate([x, state.hidden], axis=-1)), state.cell)
