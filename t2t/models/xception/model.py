"""Xception (Chollet, 2017), with Tensor2Tensor's flows and its layer norm."""

from collections.abc import Sequence

from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers.convolution import Convolution
from t2t.layers.dropout import Dropout
from t2t.layers.initializer import NamedInitializer
from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.layers.normalization import LayerNorm
from t2t.models.image_classifier import ImageClassifier
from t2t.tensors import Features, Tensor

_MAX_SMALL_HEIGHT = 200
_GLOROT = NamedInitializer("xavier")


@registry.register_model
class Xception(ImageClassifier):
    """The entry flow shrinks a large image 16 times. A small one gets one convolution."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        (height, _, channels), width = task.shapes["inputs"], hparams.hidden_size
        if height > _MAX_SMALL_HEIGHT:
            self.entry = _EntryFlow(channels, width, name="entry")
        else:
            stride = hparams.get("init_stride", 1)
            self.entry = _conv_block((channels, width), 3, stride, first_relu=False, name="entry")
        size = hparams.kernel_height, hparams.kernel_width
        self.middle = [
            _MiddleBlock(width, size, hparams.dropout, name=f"layer_{number}")
            for number in range(hparams.num_hidden_layers)
        ]
        self.exit = _ExitFlow(width, self.output_width, name="exit")

    @property
    def output_width(self) -> int:
        return int(2.5 * self.hparams.hidden_size)

    def body(self, features: Features, training: bool) -> Tensor:
        x = self.entry(features["inputs"])
        for block in self.middle:
            x = block(x, training=training)
        x = self.exit(x)
        return ops.reshape(x, (-1, x.shape[1] * x.shape[2], self.output_width))


class SeparableConvolution(Layer):
    """A depthwise convolution, and then a pointwise one."""

    def __init__(self, widths: tuple[int, int], size: tuple[int, int], *, name: str) -> None:
        super().__init__(name=name)
        self.depthwise = self.add_weight((*size, widths[0], 1), _GLOROT, name="depthwise")
        self.pointwise = self.add_weight((1, 1, *widths), _GLOROT, name="kernel")

    def call(self, x: Tensor) -> Tensor:
        return project(ops.depthwise_conv(x, self.depthwise, padding="same"), self.pointwise[0, 0])


class _ConvBlock(Layer):
    """A sequence of convolutions, each after a ReLU and before a layer norm."""

    def __init__(
        self, convolutions: list[Layer], widths: Sequence[int], first_relu: bool, name: str
    ) -> None:
        super().__init__(name=name)
        self.first_relu = first_relu
        self.convolutions = convolutions
        self.norms = [LayerNorm(width, name=f"norm_{n}") for n, width in enumerate(widths[1:])]

    def call(self, x: Tensor) -> Tensor:
        for number, (convolve, norm) in enumerate(zip(self.convolutions, self.norms, strict=True)):
            x = norm(convolve(ops.relu(x) if number or self.first_relu else x))
        return x


def _conv_block(
    widths: tuple[int, int], size: int, stride: int, *, first_relu: bool = True, name: str
) -> _ConvBlock:
    convolution = Convolution(widths, size, _GLOROT, stride=stride, name="conv_0")
    return _ConvBlock([convolution], widths, first_relu, name)


def _separable_block(
    widths: Sequence[int], size: tuple[int, int] = (3, 3), *, first_relu: bool = True, name: str
) -> _ConvBlock:
    convolutions: list[Layer] = [
        SeparableConvolution((widths[n], widths[n + 1]), size, name=f"conv_{n}")
        for n in range(len(widths) - 1)
    ]
    return _ConvBlock(convolutions, widths, first_relu, name)


class _DownsamplingBlock(Layer):
    """Two separable convolutions and max pooling, with a strided convolution as the shortcut."""

    def __init__(
        self, widths: Sequence[int], shortcut_size: int, *, shortcut_relu: bool = True, name: str
    ) -> None:
        super().__init__(name=name)
        self.main = _separable_block(widths, name="main")
        self.shortcut = _conv_block(
            (widths[0], widths[-1]), shortcut_size, 2, first_relu=shortcut_relu, name="shortcut"
        )

    def call(self, x: Tensor) -> Tensor:
        return ops.max_pool(self.main(x), 3, 2, "same") + self.shortcut(x)


class _EntryFlow(Layer):
    def __init__(self, channels: int, width: int, *, name: str) -> None:
        super().__init__(name=name)
        widths = [64, min(128, width), min(256, width), width]
        self.blocks = [
            _conv_block((channels, 32), 3, 2, first_relu=False, name="stem_0"),
            _conv_block((32, 64), 3, 1, name="stem_1"),
            *(
                _DownsamplingBlock(
                    [widths[n], *[widths[n + 1]] * 2], 1, shortcut_relu=not n, name=f"block_{n}"
                )
                for n in range(3)
            ),
        ]

    def call(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x)
        return x


class _MiddleBlock(Layer):
    def __init__(self, width: int, size: tuple[int, int], dropout: float, *, name: str) -> None:
        super().__init__(name=name)
        self.main = _separable_block([width] * 4, size, name="main")
        self.norm = LayerNorm(width)
        self.dropout = Dropout(dropout)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.dropout(self.norm(x + self.main(x)), training=training)


class _ExitFlow(Layer):
    def __init__(self, width: int, output_width: int, *, name: str) -> None:
        super().__init__(name=name)
        wider = int(1.25 * width)
        self.block = _DownsamplingBlock([width, width, wider], 3, name="block")
        self.top = _separable_block([wider, 2 * width, output_width], first_relu=False, name="top")

    def call(self, x: Tensor) -> Tensor:
        return ops.relu(self.top(self.block(x)))
