"""ResNet (He et al., 2016)."""

import dataclasses
import functools

import keras
from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers.convolution import Convolution
from t2t.layers.layer import Layer
from t2t.layers.normalization import BatchNorm
from t2t.models.image_classifier import ImageClassifier
from t2t.tensors import Features, Tensor

_norm = functools.partial(BatchNorm, momentum=0.9, epsilon=1e-5)


@registry.register_model
class Resnet(ImageClassifier):
    """With `is_cifar` it has three stages, and its stem keeps the image's size."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        if hparams.is_cifar:  # The learning rates of these hparams sets assume the plain loss.
            hparams = hparams.replace(label_smoothing=0.0)
            task = dataclasses.replace(task, loss_multiplier=1.0)
        super().__init__(hparams, task)
        width = hparams.filter_sizes[0]
        widths = task.shapes["inputs"][2], width
        self.stem = _ConvNorm(widths, 7, 1 if hparams.is_cifar else 2, name="stem")
        self.blocks: list[Layer] = []
        for stage, (inner, outer) in enumerate(self._stage_widths):
            count = hparams.layer_sizes[stage]
            for number in range(count):
                # A stage's first block has a projection, which halves the image from the second
                # stage on. The other blocks have an identity shortcut, written as stride 0.
                stride = 0 if number else 2 if stage else 1
                name = f"stage_{stage}_block_{number}"
                if hparams.block_fn == "bottleneck":
                    is_last = 0 < number == count - 1
                    block: Layer = _BottleneckBlock((width, inner, outer), stride, is_last, name)
                else:
                    block = _BasicBlock((width, outer), stride, name)
                self.blocks.append(block)
                width = outer

    @property
    def output_width(self) -> int:
        return self._stage_widths[-1][1]

    def body(self, features: Features, training: bool) -> Tensor:
        x = ops.relu(self.stem(features["inputs"], training=training))
        if not self.hparams.is_cifar:
            x = ops.max_pool(x, 3, 2, "same")
        for block in self.blocks:
            x = block(x, training=training)
        return ops.reshape(x, (-1, x.shape[1] * x.shape[2], self.output_width))

    @property
    def _stage_widths(self) -> list[tuple[int, int]]:
        """For each stage, the width inside its blocks and the width of their output."""
        hparams = self.hparams
        widths = hparams.filter_sizes[1 : 4 if hparams.is_cifar else 5]
        ratios = hparams.bottleneck_ratios if hparams.block_fn == "bottleneck" else [1] * 4
        return [(width, width * ratio) for width, ratio in zip(widths, ratios, strict=False)]


def _convolution(widths: tuple[int, int], size: int, stride: int, name: str) -> Convolution:
    initializer = keras.initializers.LecunNormal()
    return Convolution(widths, size, initializer, stride=stride, centred=True, name=name)


class _ConvNorm(Layer):
    """A convolution and then batch norm."""

    def __init__(
        self, widths: tuple[int, int], size: int, stride: int, *, scale: str = "ones", name: str
    ) -> None:
        super().__init__(name=name)
        self.convolution = _convolution(widths, size, stride, "conv")
        self.norm = _norm(widths[1], scale=scale, name="norm")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.norm(self.convolution(x), training=training)


class _BasicBlock(Layer):
    """Two convolutions, each after batch norm and ReLU. Stride 0 is an identity shortcut."""

    def __init__(self, widths: tuple[int, int], stride: int, name: str) -> None:
        super().__init__(name=name)
        self.norm = _norm(widths[0], name="norm")
        self.shortcut = _ConvNorm(widths, 1, stride, name="shortcut") if stride else None
        self.first = _ConvNorm(widths, 3, stride or 1, name="first")
        self.second = _convolution((widths[1], widths[1]), 3, 1, "second")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        active = ops.relu(self.norm(x, training=training))
        shortcut = x if self.shortcut is None else self.shortcut(active, training=training)
        return shortcut + self.second(ops.relu(self.first(active, training=training)))


class _BottleneckBlock(Layer):
    """Narrows, convolves and widens. The last block of a stage starts as the identity."""

    def __init__(self, widths: tuple[int, int, int], stride: int, is_last: bool, name: str) -> None:
        super().__init__(name=name)
        before, inner, after = widths
        self.shortcut = _ConvNorm((before, after), 1, stride, name="shortcut") if stride else None
        self.first = _ConvNorm((before, inner), 1, 1, name="first")
        self.second = _ConvNorm((inner, inner), 3, stride or 1, name="second")
        scale = "zeros" if is_last else "ones"
        self.third = _ConvNorm((inner, after), 1, 1, scale=scale, name="third")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        shortcut = x if self.shortcut is None else self.shortcut(x, training=training)
        for layer in (self.first, self.second):
            x = ops.relu(layer(x, training=training))
        return ops.relu(shortcut + self.third(x, training=training))
