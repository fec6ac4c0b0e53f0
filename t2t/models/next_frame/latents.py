"""The latent variables of the stochastic models: Gaussian, or bits with an LSTM prior."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from keras import ops

from t2t.hparams import HParams
from t2t.layers.conv_lstm import LSTMState, next_state
from t2t.layers.convolution import Convolution
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.noise import Noise
from t2t.layers.normalization import GlobalLayerNorm
from t2t.layers.precision import full
from t2t.modalities import cross_entropy
from t2t.modalities.initializer import initializer_of
from t2t.models.next_frame.layers import Encoder, Injection, PixelEmbedding, Shape, pad_to_even
from t2t.models.next_frame.schedules import kl_weight, linear_warmup
from t2t.tensors import Tensor

_ADDED_CHANNELS = 128
_NOISE_STDDEV = 0.2
_POOLING_HEADS = 4
_PLACE_VALUES = 2 ** np.arange(8, dtype="int32")  # The lowest bit comes first.
_BYTES = 256
_DROPOUT = 0.1


class PosteriorInput(NamedTuple):
    """What only training knows when it predicts a frame."""

    step: Tensor  # The global step, as float32.
    frames: list[Tensor]  # Those that the network reads, followed by the target frame.


class GaussianLatent(Layer):
    """SV2P's latent (Babaeizadeh et al., 2018), concatenated to each position of the bottleneck.

    In training a tower of convolutions, which sees the true frame, gives its mean and variance.
    In prediction, and in the first stage of training, it is a standard normal.
    """

    def __init__(self, shape: Shape, frame_shape: Shape, frames: int, hparams: HParams) -> None:
        """`frames` is the number of frames in a `PosteriorInput`."""
        super().__init__(name="latent")
        self.hparams, initializer = hparams, initializer_of(hparams)
        self.result_shape = (*shape[:2], shape[-1] + _ADDED_CHANNELS)
        self.frames = min(hparams.latent_num_frames or frames, frames)

        def convolution(widths: tuple[int, int], stride: int, name: str) -> Convolution:
            return Convolution(widths, 3, initializer, stride=stride, use_bias=True, name=name)

        plan = [(8, 2), (16, 1)] if hparams.small_mode else [(32, 2), (64, 2), (64, 1)]
        width, reduction = self.frames * frame_shape[-1], 2
        self.convolutions, self.norms = [], []
        for number, (after, stride) in enumerate(plan):
            after = 1 if hparams.tiny_mode else after
            self.convolutions.append(convolution((width, after), stride, f"conv_{number}"))
            self.norms.append(GlobalLayerNorm(after, name=f"norm_{number}"))
            width, reduction = after, reduction * stride
        self.mean = convolution((width, hparams.latent_channels), 2, "mean")
        self.log_variance = convolution((width, hparams.latent_channels), 2, "log_variance")
        positions = math.prod(-(-side // reduction) for side in frame_shape[:2])
        self.size = positions * hparams.latent_channels
        self.projection = Linear(self.size, _ADDED_CHANNELS, initializer, name="projection")

    def inject(
        self, x: Tensor, action: Tensor | None, noise: Noise, truth: PosteriorInput | None
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the new bottleneck, and in training the weighted KL term, [batch]."""
        draw, loss = noise.normal((self.size,)), None
        if truth is not None:
            is_on = ops.cast(truth.step >= self.hparams.num_iterations_1st_stage, "float32")
            mean, log_variance = (is_on * one for one in self._posterior(truth.frames))
            draw = mean + ops.exp(log_variance / 2) * draw
            if self.hparams.stochastic_model:
                loss = kl_weight(self.hparams, truth.step, noise) * self._kl(mean, log_variance)
        tiled = ops.tile(self.projection(draw)[:, None, None], (1, *x.shape[1:3], 1))
        return ops.concatenate([x, tiled], axis=-1), loss

    def _posterior(self, frames: list[Tensor]) -> list[Tensor]:
        x = pad_to_even(ops.concatenate(frames[: self.frames], axis=-1))
        for convolve, norm in zip(self.convolutions, self.norms, strict=True):
            x = norm(ops.relu(convolve(x)))
        # Despite its name, `latent_std_min` is the minimum log-variance.
        log_variance = full(ops.relu(self.log_variance(x))) + self.hparams.latent_std_min
        return [ops.reshape(one, (-1, self.size)) for one in (full(self.mean(x)), log_variance)]

    def _kl(self, mean: Tensor, log_variance: Tensor) -> Tensor:
        nats = ops.sum(ops.square(mean) + ops.exp(log_variance) - log_variance - 1, axis=1) / 2
        if capacity := self.hparams.information_capacity:  # Burgess et al. (2018), for the mean.
            return (nats - capacity) * ops.sign(ops.mean(nats) - capacity)
        return nats


class DiscreteLatent(Layer):
    """SimPLe's latent (Kaiser et al., 2020): bits that describe the target frame in training.

    A prior learns to predict them, and samples them in prediction. With `full_latent_tower`, each
    position of the bottleneck has its own bits, which are sampled uniformly instead.
    """

    def __init__(
        self, shape: Shape, frame_shape: Shape, action_size: int, hparams: HParams
    ) -> None:
        super().__init__(name="latent")
        self.hparams, self.result_shape = hparams, shape
        initializer, count = initializer_of(hparams), hparams.bottleneck_bits
        self.embedding = PixelEmbedding(2 * frame_shape[-1], hparams, name="embedding")
        seen = (*frame_shape[:2], hparams.hidden_size)
        if action_size:
            kind = hparams.action_injection
            self.action = Injection(kind, action_size, seen, initializer, name="action")
            seen = self.action.result_shape
        self.bits_shape: tuple[int, ...]
        if hparams.full_latent_tower:
            self.tower, self.prior = Encoder(seen, hparams, 0.0, name="tower"), None
            self.bits_shape, width = (*shape[:2], count), self.tower.shapes[-1][-1]
        else:
            self.summary = _PosteriorEncoder(seen[-1], hparams)
            self.prior = BitPrior(shape, hparams)
            self.bits_shape, width = (count,), self.summary.width
        self.scores = Linear(width, count, initializer, name="scores")
        kind = "multi_additive" if hparams.complex_addn else "additive"
        self.bits = Injection(kind, count, shape, initializer, name="bits")

    def inject(
        self, x: Tensor, action: Tensor | None, noise: Noise, truth: PosteriorInput | None
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the new bottleneck, and in training any loss of the prior, [batch]."""
        if truth is None:
            if self.prior is None:
                return self.bits(x, _signs(noise.uniform(self.bits_shape) - 0.5)), None
            return self.bits(x, self.prior.sample(x, noise)), None

        scores, loss = self._posterior(truth.frames, action), None
        bits = self._discretized(scores, truth.step, noise)
        warmup = self.hparams.latent_rnn_warmup_steps
        if self.prior is not None:
            loss = self.prior.loss(x, _signs(scores))
            # The decoder gets used to bits of the prior, which are all that prediction has.
            if max_rate := self.hparams.latent_rnn_max_sampling:
                rate = max_rate * linear_warmup(truth.step, warmup)
                is_sampled = noise.uniform(self.bits_shape) < rate
                bits = ops.where(is_sampled, self.prior.sample(x, noise), bits)
        # Some clips get no bits, or the network would rely on them and ignore the action.
        share = self.hparams.latent_use_max_probability * linear_warmup(truth.step, warmup / 2)
        return ops.where(noise.uniform((1, 1, 1)) < share, self.bits(x, bits), x), loss

    def _posterior(self, frames: list[Tensor], action: Tensor | None) -> Tensor:
        x = self.embedding(ops.concatenate(frames, axis=-1))
        if action is not None:
            x = self.action(x, action)
        return full(self.scores(self.tower(x)[-1] if self.prior is None else self.summary(x)))

    def _discretized(self, scores: Tensor, step: Tensor, noise: Noise) -> Tensor:
        """Noisy signs with the gradient of tanh. Early in training, most stay real numbers."""
        # A normal truncated at two standard deviations, by its inverse CDF.
        spread = math.erf(math.sqrt(2)) * (2 * noise.uniform(self.bits_shape) - 1)
        soft = ops.tanh(scores + _NOISE_STDDEV * math.sqrt(2) * ops.erfinv(spread))
        hard = soft + ops.stop_gradient(_signs(soft) - soft)
        hard *= _signs(noise.uniform(self.bits_shape) - self.hparams.bottleneck_noise)
        share = linear_warmup(step, self.hparams.discretize_warmup_steps)
        return ops.where(noise.uniform(self.bits_shape) < share, hard, soft)


def _signs(x: Tensor) -> Tensor:
    return ops.where(x > 0, 1.0, -1.0)


class _PosteriorEncoder(Layer):
    """Reduces a frame to one vector: two convolutions with a stride of 4, each of them pooled."""

    def __init__(self, channels: int, hparams: HParams) -> None:
        super().__init__(name="summary")
        first = hparams.get("posterior_filters", 128)
        widths, initializer = [channels, first, 4 * first], initializer_of(hparams)
        self.width = 2 * sum(widths[1:])
        self.convolutions = [
            Convolution(pair, 8, initializer, stride=4, use_bias=True, name=f"conv_{n}")
            for n, pair in enumerate(itertools.pairwise(widths))
        ]
        self.poolings = [
            _AttentionPooling(widths[n + 1], hparams, name=f"pooling_{n}") for n in range(2)
        ]

    def call(self, x: Tensor) -> Tensor:
        fine = self.convolutions[0](x)
        coarse = self.convolutions[1](ops.relu(fine))
        return ops.concatenate([self.poolings[0](fine), self.poolings[1](coarse)], axis=-1)


class _AttentionPooling(Layer):
    """Projects the mean of a map, and the means under several heads of attention."""

    def __init__(self, width: int, hparams: HParams, *, name: str) -> None:
        super().__init__(name=name)
        initializer = initializer_of(hparams)
        self.scores = Linear(width, _POOLING_HEADS, initializer, use_bias=False, name="scores")
        self.result = Linear((_POOLING_HEADS + 1) * width, 2 * width, initializer, name="result")

    def call(self, x: Tensor) -> Tensor:
        _, height, width, channels = x.shape
        x = ops.reshape(x, (-1, height * width, channels))
        scores = self.scores(x)  # [batch, positions, heads]
        # Keras's softmax would warn of a small frame, whose map has one position.
        weights = ops.softmax(scores, axis=1) if height * width > 1 else ops.ones_like(scores)
        weights = ops.concatenate([weights, ops.ones_like(weights[..., :1])], axis=-1)
        means = ops.einsum("bpc,bph->bch", x, weights / (height * width))
        return self.result(ops.reshape(means, (-1, channels * (_POOLING_HEADS + 1))))


class BitPrior(Layer):
    """An LSTM that predicts the bits one byte at a time, from a feature map of `shape`.

    Bits are float32 [batch, bottleneck_bits], each -1 or 1.
    """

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
        gumbels = self.temperature * noise.gumbel((self.length, _BYTES))
        chosen = []
        for gumbel in ops.unstack(gumbels, axis=1):
            state = self._step(x, state)
            chosen.append(ops.argmax(full(self.logits(state.hidden)) + gumbel, axis=-1))
            x = self.embedding(ops.one_hot(chosen[-1], _BYTES))
        ones = ops.stack(chosen, axis=1)[..., None] // _PLACE_VALUES % 2
        return ops.reshape(2 * ops.cast(ones, "float32") - 1, (-1, 8 * self.length))

    def _start(self, source: Tensor) -> tuple[Tensor, LSTMState]:
        flat = ops.reshape(source, (-1, math.prod(source.shape[1:])))
        first, cell, hidden = (start(flat) for start in self.starts)
        return first, LSTMState(cell, hidden)

    def _step(self, x: Tensor, state: LSTMState) -> LSTMState:
        return next_state(self.gates(ops.concatenate([x, state.hidden], axis=-1)), state.cell)
