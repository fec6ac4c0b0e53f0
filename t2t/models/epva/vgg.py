"""The convolutions of VGG (Simonyan and Zisserman, 2015), as an encoder of images."""

from collections.abc import Sequence

import keras
from keras import ops

from t2t.layers.convolution import Convolution
from t2t.layers.dropout import Dropout
from t2t.layers.initializer import NamedInitializer
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.tensors import Tensor


class VggStage(Layer):
    """`count` convolutions with ReLUs, and then the largest of each two by two pixels."""

    def __init__(
        self, widths: tuple[int, int], count: int, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.convolutions = [
            Convolution(
                (widths[number > 0], widths[1]),
                3,
                initializer,
                use_bias=True,
                name=f"conv_{number}",
            )
            for number in range(count)
        ]

    def call(self, x: Tensor) -> Tensor:
        for convolve in self.convolutions[:-1]:
            x = ops.relu(convolve(x))
        # The last ReLU gives the same after the pooling, on a quarter of the pixels.
        return ops.relu(ops.max_pool(self.convolutions[-1](x), 2, 2, "same"))


class VggEncoder(Layer):
    """Turns [batch, *shape] into [batch, code_size]. `stages` holds each one's width and count."""

    def __init__(
        self,
        shape: Sequence[int],
        stages: Sequence[tuple[int, int]],
        code_size: int,
        dropout: float,
        *,
        name: str,
    ) -> None:
        super().__init__(name=name)
        height, width, channels = shape
        glorot = NamedInitializer("xavier")
        self.stages = []
        for number, (filters, count) in enumerate(stages):
            self.stages.append(VggStage((channels, filters), count, glorot, name=f"stage_{number}"))
            height, width, channels = -(-height // 2), -(-width // 2), filters
        self.flat_size = height * width * channels
        self.dropout = Dropout(dropout)
        near_zero = keras.initializers.TruncatedNormal(stddev=1e-4)
        self.to_code = Linear(self.flat_size, code_size, near_zero, name="code")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        for stage in self.stages:
            x = stage(x)
        return self.to_code(self.dropout(ops.reshape(x, (-1, self.flat_size)), training=training))
