"""A dense layer over the last axis."""

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.precision import full
from t2t.layers.products import product
from t2t.tensors import Tensor


def project(x: Tensor, kernel: Tensor) -> Tensor:
    """[..., in] times [in, out], as a 2-D matmul. A batched one has a far slower gradient."""
    flat = product(ops.reshape(x, (-1, kernel.shape[0])), kernel)
    return ops.reshape(flat, (*ops.shape(x)[:-1], kernel.shape[1]))


class LowRankAdapter(Layer):
    """LoRA (Hu et al., 2022): what it adds to a kernel is `scale * down @ up`, at first zero."""

    def __init__(self, input_width: int, output_width: int, rank: int, scale: float) -> None:
        super().__init__(name="lora")
        limit = input_width**-0.5
        uniform = keras.initializers.RandomUniform(-limit, limit)
        self.down = self.add_weight((input_width, rank), uniform, name="down")
        self.up = self.add_weight((rank, output_width), "zeros", name="up")
        # A weight, so that a checkpoint can be merged without its hparams.
        constant = keras.initializers.Constant(scale)
        self.scale = self.add_weight((), constant, trainable=False, name="scale")

    def call(self, x: Tensor) -> Tensor:
        return project(project(x, self.down) * self.scale, self.up)


class Linear(Layer):
    def __init__(
        self,
        input_width: int,
        output_width: int,
        initializer: keras.Initializer,
        *,
        use_bias: bool = True,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.kernel = self.add_weight((input_width, output_width), initializer, name="kernel")
        self.bias = None
        if use_bias:  # Added in float32, since its gradient is a sum over all positions.
            self.bias = self.add_weight((output_width,), "zeros", autocast=False, name="bias")
        self.adapter: LowRankAdapter | None = None

    def add_adapter(self, rank: int, scale: float) -> None:
        self.adapter = LowRankAdapter(self.kernel.shape[0], self.kernel.shape[1], rank, scale)

    def call(self, x: Tensor) -> Tensor:
        y = project(x, self.kernel)
        if self.adapter is not None:
            y += self.adapter(x)
        return y if self.bias is None else ops.cast(full(y) + self.bias, self.compute_dtype)
