"""The latent of bits in the world model of SimPLe (Kaiser et al., 2020)."""

import math

import tensorflow as tf
from keras import ops

from t2t.hparams import HParams
from t2t.layers.convolution import Convolution
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.noise import Noise
from t2t.layers.precision import full
from t2t.modalities.initializer import initializer_of
from t2t.models.next_frame.bit_prior import BitPrior
from t2t.models.next_frame.injection import Injection, Shape
from t2t.models.next_frame.lesson import Lesson, linear_rise
from t2t.models.next_frame.strided import Encoder, PixelEmbedding
from t2t.tensors import Tensor

_JITTER = 0.2
_POOLING_HEADS = 4


class DiscreteLatent(Layer):
    """In training the bits describe the true frame, and a prior learns them. Else it draws them.

    With `full_latent_tower` each place of the map has bits of its own, and no prior: a fair coin
    draws them.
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
            self.summary, self.prior = _Summary(seen[-1], hparams), BitPrior(shape, hparams)
            self.bits_shape, width = (count,), self.summary.width
        self.scores = Linear(width, count, initializer, name="scores")
        kind = "multi_additive" if hparams.complex_addn else "additive"
        self.bits = Injection(kind, count, shape, initializer, name="bits")

    def inject(
        self, x: Tensor, action: Tensor | None, noise: Noise, lesson: Lesson | None
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the map, and in training any loss of the prior, [batch]."""
        if lesson is None:
            if self.prior is None:
                return self.bits(x, _signs(noise.uniform(self.bits_shape) - 0.5)), None
            return self.bits(x, self.prior.sample(x, noise)), None

        scores, loss = self._posterior(lesson.frames, action), None
        bits = self._discretized(scores, lesson.step, noise)
        warmup = self.hparams.latent_rnn_warmup_steps
        if self.prior is not None:
            loss = self.prior.loss(x, _signs(scores))
            # The decoder gets used to bits of the prior, which are all that prediction has.
            if most := self.hparams.latent_rnn_max_sampling:
                is_drawn = noise.uniform(self.bits_shape) < most * linear_rise(lesson.step, warmup)
                bits = ops.where(is_drawn, self.prior.sample(x, noise), bits)
        # Some clips go without, or the bits would tell what the action should.
        share = self.hparams.latent_use_max_probability * linear_rise(lesson.step, warmup / 2)
        return ops.where(noise.uniform((1, 1, 1)) < share, self.bits(x, bits), x), loss

    def _posterior(self, frames: list[Tensor], action: Tensor | None) -> Tensor:
        x = self.embedding(ops.concatenate(frames, axis=-1))
        if action is not None:
            x = self.action(x, action)
        return full(self.scores(self.tower(x)[-1] if self.prior is None else self.summary(x)))

    def _discretized(self, scores: Tensor, step: Tensor, noise: Noise) -> Tensor:
        """Noisy signs with the gradient of tanh. Early in training, most stay real numbers."""
        # A normal, cut at two deviations, by the inverse of its distribution function.
        spread = math.erf(math.sqrt(2)) * (2 * noise.uniform(self.bits_shape) - 1)
        soft = ops.tanh(scores + _JITTER * math.sqrt(2) * ops.erfinv(spread))
        hard = soft + ops.stop_gradient(_signs(soft) - soft)
        hard *= _signs(noise.uniform(self.bits_shape) - self.hparams.bottleneck_noise)
        share = linear_rise(step, self.hparams.discretize_warmup_steps)
        return ops.where(noise.uniform(self.bits_shape) < share, hard, soft)


def _signs(x: Tensor) -> Tensor:
    return ops.where(x > 0, 1.0, -1.0)


class _Summary(Layer):
    """One vector for a large map: two convolutions with a stride of 4, each of them pooled."""

    def __init__(self, channels: int, hparams: HParams) -> None:
        super().__init__(name="summary")
        first = hparams.get("posterior_filters", 128)
        widths, initializer = [channels, first, 4 * first], initializer_of(hparams)
        self.width = 2 * sum(widths[1:])
        self.convolutions = [
            Convolution(
                (widths[n], widths[n + 1]),
                8,
                initializer,
                stride=4,
                use_bias=True,
                name=f"conv_{n}",
            )
            for n in range(2)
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
        # Keras's softmax would warn of a small frame, whose map has one place.
        shares = tf.nn.softmax(self.scores(x), axis=1)  # [batch, places, heads]
        shares = ops.concatenate([shares, ops.ones_like(shares[..., :1])], axis=-1)
        means = ops.einsum("bpc,bph->bch", x, shares / (height * width))
        return self.result(ops.reshape(means, (-1, channels * (_POOLING_HEADS + 1))))
