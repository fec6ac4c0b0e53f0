"""Filterbanks as a model's input."""

import keras
from keras import ops

from t2t.data_generators import filterbanks
from t2t.hparams import HParams
from t2t.layers.layer import Layer
from t2t.layers.normalization import LayerNorm
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality
from t2t.tensors import Tensor

FRAMES_PER_VECTOR = 4
_ADDED_FRAMES = 8


class SpeechModality(Modality):
    """Two strided convolutions keep one position in four, and a third spans all frequencies."""

    def __init__(self, hparams: HParams, *, name: str) -> None:
        super().__init__(name=name)
        (bins, channels), filters = filterbanks.frame_shape(hparams), hparams.audio_conv_filters
        shapes = [
            (3, 3, channels, filters),
            (3, 3, filters, filters),
            (3, _subsampled(bins), filters, hparams.hidden_size),
        ]
        self.blocks = [
            _ConvBlock(shape, initializer_of(hparams), 2 if n < 2 else 1, name=f"conv_{n}")
            for n, shape in enumerate(shapes)
        ]
        self.zero_frames = hparams.num_zeropad_frames
        self.max_frames = hparams.max_input_seq_length

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        """[batch, frames, bins, channels] to [batch, about frames / 4, hidden_size]."""
        x = _padded(ops.cast(feature, self.compute_dtype), _ADDED_FRAMES)
        x = self.blocks[1](self.blocks[0](x))
        present = ops.cast(self._present(feature, ops.shape(x)[1]), x.dtype)[..., None]
        return self.blocks[2](_padded(x * present[..., None], 2))[:, :, 0] * present

    def _present(self, feature: Tensor, width: Tensor) -> Tensor:
        """Which positions a recording would have alone, [batch, width].

        The norms' biases turn padding into vectors, which Tensor2Tensor let a model attend to. Here
        only the frames of zeros that belong to each recording do.
        """
        numbers = ops.arange(1, ops.shape(feature)[1] + 1, dtype="int32")
        heard = ops.max(ops.where(ops.any(feature != 0, axis=(2, 3)), numbers, 0), axis=1)
        frames = heard + self.zero_frames
        if self.max_frames:
            frames = ops.minimum(frames, ops.maximum(heard, self.max_frames))
        return ops.arange(width, dtype="int32") < _subsampled(frames + _ADDED_FRAMES)[:, None]


class _ConvBlock(Layer):
    def __init__(
        self, shape: tuple[int, ...], initializer: keras.Initializer, stride: int, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.stride = stride
        self.kernel = self.add_weight(shape, initializer, name="kernel")
        self.norm = LayerNorm(shape[-1])

    def call(self, x: Tensor) -> Tensor:
        return ops.relu(self.norm(ops.conv(x, self.kernel, self.stride, "valid")))


def _subsampled(size: Tensor) -> Tensor:
    """The size of an axis after both strided convolutions."""
    return ((size - 1) // 2 - 1) // 2


def _padded(x: Tensor, frames: int) -> Tensor:
    return ops.pad(x, [(0, 0), (0, frames), (0, 0), (0, 0)])
