"""Convolutions of several widths over a text, each followed by max pooling."""

import keras
from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.layers.precision import full
from t2t.modalities.build import build_modalities
from t2t.modalities.modality import Modality
from t2t.models.model import Model
from t2t.tensors import Features, Tensor


@registry.register_model
class TextCNN(Model):
    """Classifies a text by the strongest response of each filter to any of its n-grams."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        if not (task.has_inputs and task.is_classification):
            raise UserError("text_cnn gives labels to texts, so it needs a classification problem.")
        super().__init__(hparams, task)
        self.convolutions = [
            MaxPooledConv(size, hparams.hidden_size, hparams.num_filters, name=f"conv_{size}")
            for size in hparams.filter_sizes
        ]
        self.dropout = Dropout(hparams.output_dropout)

    def make_modalities(self) -> dict[str, Modality]:
        """The classifier reads one value per filter, and not `hidden_size` values."""
        width = self.hparams.num_filters * len(self.hparams.filter_sizes)
        return build_modalities(self.task, self.hparams, pooled_width=width)

    def body(self, features: Features, training: bool) -> Tensor:
        # Tensor2Tensor pooled over the padding too, so its results depended on the batch.
        is_token = (features["inputs_raw"] != 0) | self.repeats_original_scores
        ends = ops.arange(1, ops.shape(is_token)[1] + 1)
        lengths = ops.max(ops.where(is_token, ends, 0), axis=1)
        pooled = [convolution(features["inputs"], lengths) for convolution in self.convolutions]
        return self.dropout(ops.concatenate(pooled, axis=-1), training=training)


class MaxPooledConv(Layer):
    """A convolution with ReLU over each `size` tokens, and the maximum over those windows."""

    def __init__(self, size: int, width: int, filters: int, *, name: str) -> None:
        super().__init__(name=name)
        self.size = size
        # The shape is that of a 2D convolution over [length, width], with one input channel.
        weights = keras.initializers.TruncatedNormal(stddev=0.1)
        self.kernel = self.add_weight((size, width, 1, filters), weights, name="kernel")
        offsets = keras.initializers.Constant(0.1)
        self.bias = self.add_weight((filters,), offsets, autocast=False, name="bias")

    def call(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Maps [batch, length, width], with zeros after `lengths`, to [batch, 1, filters]."""
        length = ops.shape(x)[1]
        x = ops.pad(x, [(0, 0), (0, self.size - 1), (0, 0)])
        # On a CPU, XLA's matrix product is much faster than its convolution.
        windows = ops.concatenate([x[:, i : i + length] for i in range(self.size)], axis=-1)
        kernel = ops.reshape(self.kernel, (-1, self.kernel.shape[-1]))
        responses = ops.relu(full(project(windows, kernel)) + self.bias)
        # A window must end within the text. A text that is shorter than a window has just one.
        is_inside = ops.arange(length) <= ops.maximum(lengths - self.size, 0)[:, None]
        pooled = ops.max(ops.where(is_inside[..., None], responses, 0.0), axis=1, keepdims=True)
        return ops.cast(pooled, self.compute_dtype)
