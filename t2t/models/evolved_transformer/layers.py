"""The networks within the Evolved Transformer's blocks. Each returns its output and its cache."""

from keras import ops

from t2t.hparams import HParams
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear, project
from t2t.layers.precision import full
from t2t.layers.sequence_convolution import SeparableConvolution, masked
from t2t.layers.transformer_stack import Processing
from t2t.modalities.initializer import initializer_of
from t2t.models.transformer_parts import build_processing
from t2t.tensors import Features, Tensor


class GatedLinearUnit(Layer):
    def __init__(self, hparams: HParams) -> None:
        super().__init__(name="network")
        sizes = hparams.hidden_size, hparams.hidden_size, initializer_of(hparams)
        self.values = Linear(*sizes, name="values")
        self.gates = Linear(*sizes, name="gates")

    def call(self, x: Tensor, training: bool = False) -> tuple[Tensor, Features]:
        return self.values(x) * ops.sigmoid(self.gates(x)), {}


class DenseLayers(Layer):
    """The encoder's use ReLU. The decoder's use swish, and normalise between the two."""

    def __init__(self, hparams: HParams, causal: bool) -> None:
        super().__init__(name="network")
        width, initializer = hparams.hidden_size, initializer_of(hparams)
        self.activation = ops.silu if causal else ops.relu
        self.hidden = Linear(width, 4 * width, initializer, name="hidden")
        self.dropout = Dropout(hparams.layer_prepostprocess_dropout)
        self.middle = _middle(hparams, 4 * width) if causal else None
        self.merge = Linear(4 * width, width, initializer, name="output")

    def call(self, x: Tensor, training: bool = False) -> tuple[Tensor, Features]:
        x = self.dropout(self.activation(self.hidden(x)), training=training)
        if self.middle is not None:
            x = self.middle(x, training=training)
        return self.merge(x), {}


class EncoderBranches(Layer):
    """A wide dense layer beside a narrow convolution, and a separable convolution of their sum."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(name="network")
        width, initializer = hparams.hidden_size, initializer_of(hparams)
        self.left = Linear(width, 4 * width, initializer, name="left")
        self.right = _ThreeTaps(hparams)
        self.dropout = Dropout(hparams.layer_prepostprocess_dropout)
        self.middle = _middle(hparams, 4 * width)
        self.merge = SeparableConvolution(
            (4 * width, width // 2), (9,), initializer, causal=False, name="output"
        )

    def call(self, x: Tensor, present: Tensor, training: bool = False) -> tuple[Tensor, Features]:
        x = masked(x, present)
        left, right = (
            self.dropout(ops.relu(branch(x)), training=training)
            for branch in (self.left, self.right)
        )
        y = self.middle(left + _widened(right, left), training=training)
        return _widened(self.merge(masked(y, present))[0], x), {}


class DecoderBranches(Layer):
    """Two separable convolutions side by side, and a third of their sum."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(name="network")
        width, initializer = hparams.hidden_size, initializer_of(hparams)

        def convolution(widths: tuple[int, int], size: int, name: str) -> SeparableConvolution:
            return SeparableConvolution(widths, (size,), initializer, causal=True, name=name)

        self.left = convolution((width, 2 * width), 11, "left")
        self.right = convolution((width, width // 2), 7, "right")
        self.dropout = Dropout(hparams.layer_prepostprocess_dropout)
        self.middle = _middle(hparams, 2 * width)
        self.merge = convolution((2 * width, width), 7, "output")

    def empty_cache(self, rows: Tensor) -> Features:
        return {one.name: one.empty_cache(rows) for one in (self.left, self.right, self.merge)}

    def call(
        self, x: Tensor, present: Tensor, cache: Features | None, training: bool = False
    ) -> tuple[Tensor, Features]:
        x, old, new = masked(x, present), cache or {}, {}
        left, new["left"] = self.left(x, old.get("left"))
        right, new["right"] = self.right(x, old.get("right"))
        left, right = (self.dropout(one, training=training) for one in (ops.relu(left), right))
        y = self.middle(left + _widened(right, left), training=training)
        y, new["output"] = self.merge(masked(y, present), old.get("output"))
        return y, new if cache else {}


class _ThreeTaps(Layer):
    """An ordinary convolution of each position and its neighbours, to half the width."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(name="right")
        shape = 3, hparams.hidden_size, hparams.hidden_size // 2
        self.kernel = self.add_weight(shape, initializer_of(hparams), name="kernel")
        self.bias = self.add_weight(shape[2:], "zeros", autocast=False, name="bias")

    def call(self, x: Tensor) -> Tensor:
        padded = ops.pad(x, [(0, 0), (1, 1), (0, 0)])
        windows = ops.concatenate([padded[:, :-2], x, padded[:, 2:]], axis=-1)
        y = project(windows, ops.reshape(self.kernel, (-1, self.kernel.shape[-1])))
        return ops.cast(full(y) + self.bias, self.compute_dtype)


def _middle(hparams: HParams, width: int) -> Processing:
    wider = hparams.replace(hidden_size=width)
    return build_processing(wider, hparams.layer_preprocess_sequence, "middle")


def _widened(x: Tensor, like: Tensor) -> Tensor:
    return ops.pad(x, [(0, 0), (0, 0), (0, like.shape[-1] - x.shape[-1])])
