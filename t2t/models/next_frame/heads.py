"""The heads that predict pixels and rewards from the decoder's output, and their losses."""

import keras
from keras import ops

from t2t.hparams import HParams
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear, project
from t2t.layers.noise import Noise
from t2t.layers.precision import full
from t2t.modalities import cross_entropy
from t2t.modalities.initializer import initializer_of
from t2t.modalities.symbol import SymbolTable
from t2t.tensors import Tensor

_LEVELS = 256
_MAX_LEVEL = 255.0
_GUMBEL_SCALE = 0.2
_REWARD_WIDTH = 128


def _rounded(pixels: Tensor) -> Tensor:
    """Rounds, with a straight-through gradient."""
    return pixels + ops.stop_gradient(ops.round(pixels) - pixels)


class SoftmaxPixels(Layer):
    """Scores the 256 levels of each channel of each pixel."""

    def __init__(self, width: int, channels: int, hparams: HParams) -> None:
        super().__init__(name="pixels")
        self.channels = channels
        self.cutoff, self.smoothing = hparams.video_modality_loss_cutoff, hparams.label_smoothing
        self.temperature = hparams.pixel_sampling_temperature
        self.logits = Linear(width, channels * _LEVELS, initializer_of(hparams), name="logits")

    def loss(self, vectors: Tensor, latest: Tensor, target: Tensor, training: bool) -> Tensor:
        """Returns the mean over a frame, [batch]."""
        # With the bias as one more column, the text models' fused loss applies.
        vectors = full(ops.concatenate([vectors, ops.ones_like(vectors[..., :1])], axis=-1))
        table = ops.concatenate([full(self.logits.kernel), full(self.logits.bias)[None]])
        tables = ops.split(ops.transpose(table), self.channels)
        levels, smoothing = ops.cast(target, "int32"), self.smoothing if training else 0.0
        losses = [
            cross_entropy.from_vectors(vectors, table, levels[..., channel], smoothing)
            for channel, table in enumerate(tables)
        ]
        return ops.mean(ops.relu(ops.stack(losses, axis=1) - self.cutoff), axis=(1, 2, 3))

    def frame(self, vectors: Tensor, latest: Tensor, noise: Noise | None = None) -> Tensor:
        """Returns the likeliest level or, with a temperature, the mean. Training adds `noise`."""
        shape = (*vectors.shape[1:3], self.channels, _LEVELS)
        logits = ops.reshape(full(self.logits(vectors)), (-1, *shape))
        if not self.temperature:
            return ops.cast(ops.argmax(logits, axis=-1), "float32")
        if noise is not None:
            logits += _GUMBEL_SCALE * noise.gumbel(shape)
        probs = ops.softmax(logits / self.temperature)
        return _rounded(ops.sum(probs * ops.arange(_LEVELS, dtype="float32"), axis=-1))


class RegressedPixels(Layer):
    """Predicts by how much each pixel differs from the latest frame's."""

    def __init__(self, width: int, channels: int, hparams: HParams) -> None:
        super().__init__(name="pixels")
        self.power = 1 if hparams.video_loss.startswith("l1") else 2
        is_raw = hparams.video_loss.endswith("raw")
        self.unit = _MAX_LEVEL if is_raw else 1.0
        self.cutoff = 0.0 if is_raw else hparams.video_modality_loss_cutoff
        self.l1_weight = hparams.get("video_l1_weight", 0.0)
        # So small that training starts near the baseline, which repeats the latest frame.
        initializer = keras.initializers.RandomNormal(stddev=0.01 * width**-0.5)
        self.change = Linear(width, channels, initializer, name="change")

    def loss(self, vectors: Tensor, latest: Tensor, target: Tensor, training: bool) -> Tensor:
        """Returns the mean over a frame, [batch]."""
        error = self._levels(vectors, latest) - target
        # Darker than black is shown as black, so it is no error there. Likewise for white.
        error = ops.where(target <= 0, ops.maximum(error, 0.0), error)
        error = ops.where(target >= _MAX_LEVEL, ops.minimum(error, 0.0), error) / self.unit
        size = ops.abs(error) if self.power == 1 else ops.square(error)
        losses = ops.relu(size - self.cutoff**self.power)
        if self.l1_weight:
            losses += self.l1_weight * ops.abs(error)
        return ops.mean(losses, axis=(1, 2, 3))

    def frame(self, vectors: Tensor, latest: Tensor, noise: Noise | None = None) -> Tensor:
        return _rounded(ops.clip(self._levels(vectors, latest), 0.0, _MAX_LEVEL))

    def _levels(self, vectors: Tensor, latest: Tensor) -> Tensor:
        return latest + _MAX_LEVEL / 2 * full(self.change(vectors))


class RewardHead(Layer):
    """Scores the classes of reward from the mean of the bottleneck and of the decoder's output."""

    def __init__(self, width: int, classes: int, hparams: HParams) -> None:
        super().__init__(name="reward")
        self.cutoff, self.smoothing = hparams.video_modality_loss_cutoff, hparams.label_smoothing
        if hparams.get("video_loss", "softmax") != "softmax":
            self.cutoff = 0.0  # That cut-off counts levels of a pixel, not nats.
        self.hidden = Linear(width, _REWARD_WIDTH, initializer_of(hparams), name="hidden")
        self.softmax = SymbolTable(classes, _REWARD_WIDTH, name="softmax")

    def call(self, bottleneck: Tensor, decoded: Tensor) -> Tensor:
        means = [ops.mean(full(one), axis=(1, 2)) for one in (bottleneck, decoded)]
        hidden = ops.relu(self.hidden(ops.concatenate(means, axis=-1)))
        return project(full(hidden), ops.transpose(self.softmax.table))

    def loss(self, logits: Tensor, target: Tensor, training: bool) -> Tensor:
        smoothing = self.smoothing if training else 0.0
        return ops.relu(cross_entropy.from_logits(logits, target, smoothing) - self.cutoff)
