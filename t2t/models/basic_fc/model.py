"""A network of dense layers, as a baseline."""

import math

from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers.dropout import Dropout
from t2t.layers.linear import Linear
from t2t.models.image_classifier import ImageClassifier
from t2t.tensors import Features, Tensor


@registry.register_model
class BasicFcRelu(ImageClassifier):
    suits_xla_on_cpu = True  # Unlike the other classifiers, it has no convolution.

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.dropout = Dropout(hparams.dropout)
        self.hidden = [
            Linear(width, hparams.hidden_size, self.initializer, name=f"layer_{number}")
            for number, width in enumerate(self._widths[:-1])
        ]

    @property
    def output_width(self) -> int:
        return self._widths[-1]

    def body(self, features: Features, training: bool) -> Tensor:
        x = ops.reshape(features["inputs"], (-1, 1, self._widths[0]))
        for layer in self.hidden:
            x = ops.relu(self.dropout(layer(x), training=training))
        return x

    @property
    def _widths(self) -> list[int]:
        hidden = [self.hparams.hidden_size] * self.hparams.num_hidden_layers
        return [math.prod(self.task.shapes["inputs"]), *hidden]
