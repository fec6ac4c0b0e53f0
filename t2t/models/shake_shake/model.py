"""Shake-Shake (Gastaldi, 2017)."""

import functools

import keras
from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers.convolution import Convolution
from t2t.layers.dropout import Dropout, random_bits
from t2t.layers.layer import Layer
from t2t.layers.normalization import BatchNorm
from t2t.layers.precision import full
from t2t.modalities.initializer import initializer_of
from t2t.models.image_classifier import ImageClassifier
from t2t.tensors import Features, Tensor

_STEM_WIDTH = 16

_norm = functools.partial(BatchNorm, momentum=0.99, epsilon=1e-3)


@registry.register_model
class ShakeShake(ImageClassifier):
    """Three stages. The second and the third halve the image and double the width."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        width = _STEM_WIDTH
        self.stem = _convolution(hparams, (task.shapes["inputs"][2], width), 3, 1, "stem_conv")
        self.stem_norm = _norm(width, name="stem_bn")
        self.blocks: list[_Block] = []
        for stage in (1, 2, 3):
            for number in range((hparams.num_hidden_layers - 2) // 6):
                widths = width, hparams.hidden_size * 2 ** (stage - 1)
                stride = 2 if stage > 1 and number == 0 else 1
                self.blocks.append(_Block(hparams, widths, stride, f"stage_{stage}_block_{number}"))
                width = widths[1]

    @property
    def output_width(self) -> int:
        return 4 * self.hparams.hidden_size

    def body(self, features: Features, training: bool) -> Tensor:
        x = self.stem_norm(self.stem(features["inputs"]), training=training)
        for block in self.blocks:
            x = block(x, training=training)
        return ops.reshape(ops.relu(x), (-1, x.shape[1] * x.shape[2], self.output_width))


class Shake(Layer):
    """Scales the branches by shares that sum to 1.

    Training draws them for each image, and draws others for the backward pass.
    """

    def __init__(self, *, name: str = "shake") -> None:
        super().__init__(name=name)
        self.seeds = keras.random.SeedGenerator(name="seeds")

    def call(self, branches: list[Tensor], training: bool = False) -> list[Tensor]:
        if not training:
            return [x / len(branches) for x in branches]
        bits = random_bits((len(branches), 2, ops.shape(branches[0])[0]), self.seeds.next())
        draws = full(ops.right_shift(bits, 9)) + 0.5
        shares = (draws / ops.sum(draws, axis=0))[..., None, None, None]
        shaken = []
        for number, x in enumerate(branches):
            forward, backward = ops.unstack(ops.cast(shares[number], x.dtype), 2)
            value = ops.stop_gradient(x)
            shaken.append(value * forward + (x - value) * backward)
        return shaken


class _Block(Layer):
    def __init__(self, hparams: HParams, widths: tuple[int, int], stride: int, name: str) -> None:
        super().__init__(name=name)
        count, width = hparams.shake_shake_num_branches, widths[1]
        self.branches = [
            _TwoConvolutions(hparams, widths, stride, f"branch_{n}") for n in range(count)
        ]
        self.shake = Shake()
        self.dropout = Dropout(hparams.layer_prepostprocess_dropout)
        self.projects, self.concatenates = widths[0] != width, bool(hparams.shake_shake_concat)
        if self.projects:
            halves = widths[0], width // 2
            self.paths = [_convolution(hparams, halves, 1, stride, f"path{n}_conv") for n in (1, 2)]
            self.path_norm = _norm(width, name="final_path_bn")
        if self.concatenates:
            self.merge = _convolution(hparams, ((count + 1) * width, width), 1, 1, "concat_1x1")
            self.merge_norm = _norm(width, name="concat_bn")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        active = ops.relu(x)
        branches = [branch(active, training=training) for branch in self.branches]
        shaken = self.shake(branches, training=training)
        parts = [self._shortcut(x, training), *(self.dropout(y, training=training) for y in shaken)]
        if not self.concatenates:
            return functools.reduce(ops.add, parts)
        return self.merge_norm(self.merge(ops.relu(ops.concatenate(parts, -1))), training=training)

    def _shortcut(self, x: Tensor, training: bool) -> Tensor:
        """The second path starts one pixel further, on pixels that a stride would skip."""
        if not self.projects:
            return x
        shifted = ops.pad(x[:, 1:, 1:], [(0, 0), (0, 1), (0, 1), (0, 0)])
        halves = [self.paths[0](x), self.paths[1](shifted)]
        return self.path_norm(ops.concatenate(halves, axis=-1), training=training)


class _TwoConvolutions(Layer):
    def __init__(self, hparams: HParams, widths: tuple[int, int], stride: int, name: str) -> None:
        super().__init__(name=name)
        width = widths[1]
        self.first = _convolution(hparams, widths, 3, stride, "conv1")
        self.second = _convolution(hparams, (width, width), 3, 1, "conv2")
        self.first_norm, self.second_norm = _norm(width, name="bn1"), _norm(width, name="bn2")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        x = ops.relu(self.first_norm(self.first(x), training=training))
        return self.second_norm(self.second(x), training=training)


def _convolution(
    hparams: HParams, widths: tuple[int, int], size: int, stride: int, name: str
) -> Convolution:
    initializer = initializer_of(hparams)
    return Convolution(widths, size, initializer, stride=stride, use_bias=True, name=name)
