"""A dense layer over the last axis."""

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.precision import full
from t2t.tensors import Tensor


def project(x: Tensor, kernel: Tensor) -> Tensor:
    """[..., in] times [in, out], as a 2-D matmul. A batched one has a far slower gradient."""
    product = ops.matmul(ops.reshape(x, (-1, kernel.shape[0])), kernel)
    return ops.reshape(product, (*ops.shape(x)[:-1], kernel.shape[1]))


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

    def call(self, x: Tensor) -> Tensor:
        y = project(x, self.kernel)
        return y if self.bias is None else ops.cast(full(y) + self.bias, self.compute_dtype)
