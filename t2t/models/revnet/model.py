"""RevNet (Gomez et al., 2017): a ResNet whose backward pass rebuilds the activations."""

import functools
import itertools

from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.convolution import Convolution
from t2t.layers.layer import Layer
from t2t.layers.normalization import BatchNorm
from t2t.layers.precision import full
from t2t.layers.recomputation import Branch
from t2t.layers.reversible import reversible
from t2t.modalities.initializer import initializer_of
from t2t.models.image_classifier import ImageClassifier
from t2t.tensors import Features, Tensor

_BOTTLENECK_RATIO = 4
_norm = functools.partial(BatchNorm, momentum=0.99, epsilon=1e-3)


@registry.register_model
class Revnet(ImageClassifier):
    """Splits the channels in two. Each block computes `x1 += f(x2)` and `x2 += g(x1)`."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        *sides, channels = task.shapes["inputs"]
        if hparams.init_maxpool and min(sides) <= 2 * hparams.init_stride:
            raise UserError(f"Images of {min(sides)} pixels are too small for init_maxpool.")
        width = hparams.num_channels_init_block
        size, stride = hparams.init_kernel_size, hparams.init_stride
        self.stem = _convolution((channels, width), size, hparams, stride, "stem")
        self.stem_norm = _norm(width, name="stem_norm")
        widths = [width // 2, *self._half_widths]
        self.stages = [
            _ReversibleStage(pair, number, hparams)
            for number, pair in enumerate(itertools.pairwise(widths))
        ]
        self.final_norm = _norm(self.output_width, name="final_norm")

    @property
    def output_width(self) -> int:
        return 2 * self._half_widths[-1]

    def body(self, features: Features, training: bool) -> Tensor:
        x = ops.relu(self.stem_norm(self.stem(features["inputs"]), training=training))
        if self.hparams.init_maxpool:
            x = ops.max_pool(x, 3, self.hparams.init_stride, "valid")
        x1, x2 = ops.split(x, 2, axis=-1)
        for stage in self.stages:
            x1, x2 = stage(x1, x2, training=training)
        x = ops.relu(self.final_norm(ops.concatenate([x1, x2], axis=-1), training=training))
        return ops.reshape(x, (-1, x.shape[1] * x.shape[2], self.output_width))

    @property
    def _half_widths(self) -> list[int]:
        hparams = self.hparams
        ratio = _BOTTLENECK_RATIO if hparams.bottleneck else 1
        return [
            ratio * width for width in hparams.num_channels[: len(hparams.num_layers_per_block)]
        ]


def _convolution(
    widths: tuple[int, int], size: int, hparams: HParams, stride: int, name: str
) -> Layer:
    initializer = initializer_of(hparams)
    return Convolution(widths, size, initializer, stride=stride, use_bias=True, name=name)


class _ResidualFunction(Layer):
    """Batch norm, ReLU and a convolution: twice, or three times around a bottleneck."""

    def __init__(
        self,
        widths: tuple[int, int],
        hparams: HParams,
        name: str,
        stride: int = 1,
        first_norm: bool = True,
    ) -> None:
        super().__init__(name=name)
        before, after = widths
        inner = after // _BOTTLENECK_RATIO
        plan = [(1, inner), (3, inner), (1, after)] if hparams.bottleneck else [(3, after)] * 2
        self.first_norm = first_norm
        self.norms, self.convolutions = [], []
        for n, (size, output) in enumerate(plan):
            if n or first_norm:
                self.norms.append(_norm(before, name=f"norm_{n}"))
            self.convolutions.append(
                _convolution((before, output), size, hparams, stride, f"conv_{n}")
            )
            before, stride = output, 1

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        norms = iter(self.norms)
        for number, convolve in enumerate(self.convolutions):
            if number or self.first_norm:
                x = ops.relu(next(norms)(x, training=training))
            x = convolve(x)
        return x


class _PaddingShortcut(Layer):
    """A shortcut without weights: average pooling, and zeros for the new channels."""

    def __init__(self, widths: tuple[int, int], *, stride: int, name: str) -> None:
        super().__init__(name=name)
        self.added, self.stride = widths[1] - widths[0], stride

    def call(self, x: Tensor) -> Tensor:
        if self.stride > 1:
            x = ops.average_pool(x, self.stride, self.stride, "same")
        return ops.pad(x, [(0, 0)] * 3 + [(self.added // 2, self.added - self.added // 2)])


class _ReversibleStage(Layer):
    """One downsampling block, which is not invertible, and then reversible blocks."""

    def __init__(self, widths: tuple[int, int], number: int, hparams: HParams) -> None:
        super().__init__(name=f"stage_{number}", autocast=False)
        stride, kept = hparams.strides[number], (widths[1], widths[1])
        self.shortcuts = [
            _convolution(widths, 1, hparams, stride, name)
            if hparams.bottleneck
            else _PaddingShortcut(widths, stride=stride, name=name)
            for name in ("f_shortcut", "g_shortcut")
        ]
        self.f = _ResidualFunction(widths, hparams, "f", stride, hparams.first_batch_norm[number])
        self.g = _ResidualFunction(kept, hparams, "g")
        self.branches = [
            _ResidualFunction(kept, hparams, f"block_{block}_{half}")
            for block in range(hparams.num_layers_per_block[number])
            for half in "fg"
        ]

    def call(self, x1: Tensor, x2: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        x1 = full(self.shortcuts[0](x1)) + full(self.f(x2, training=training))
        x2 = full(self.shortcuts[1](x2)) + full(self.g(x1, training=training))
        if training and self.branches:
            return self._without_activations(x1, x2)
        return self._with_activations(x1, x2, training)

    def _with_activations(self, x1: Tensor, x2: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        for branch in self.branches:
            x1, x2 = x2, x1 + full(branch(x2, training=training))
        return x1, x2

    def _without_activations(self, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
        def replayed(layer: Layer) -> Branch:
            return Branch(lambda x, _: layer(x, training=True), [layer])

        branches = list(map(replayed, self.branches))
        return reversible(list(zip(branches[::2], branches[1::2], strict=True)), x1, x2)
