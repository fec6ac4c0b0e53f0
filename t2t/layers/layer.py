"""The base of t2t's layers."""

import keras


class Layer(keras.Layer):
    """A layer that creates its weights in `__init__`, so that Keras need not trace it to build it.

    In mixed precision, Keras casts the arguments of a call to `compute_dtype`. A layer that takes
    an attention bias, or anything else that must stay float32, turns `autocast` off.
    """

    def __init__(self, *, name: str, autocast: bool = True) -> None:
        super().__init__(name=name, autocast=autocast)
        self.built = True
