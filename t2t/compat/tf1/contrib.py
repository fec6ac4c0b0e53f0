"""The parts of `tf.contrib` that problems use, also as `tensor2tensor.utils.contrib`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from t2t.compat.tf1.namespace import tensorflow


@dataclasses.dataclass
class Tensor:
    """tf-slim's decoder of one stored feature, for `example_reading_spec`."""

    tensor_key: str
    shape_keys: str | Sequence[str] | None = None
    shape: Sequence[int] | None = None
    default_value: Any = 0

    def tensors_to_item(self, keys_to_tensors: Mapping[str, Any]) -> Any:
        import tensorflow as tf

        def dense(key: str, default: Any = None) -> Any:
            value = keys_to_tensors[key]
            if not isinstance(value, tf.SparseTensor):
                return value
            return tf.sparse.to_dense(value, default or None)

        item = dense(self.tensor_key, self.default_value)
        if self.shape_keys:
            keys = [self.shape_keys] if isinstance(self.shape_keys, str) else self.shape_keys
            return tf.reshape(item, tf.reshape([dense(key) for key in keys], [-1]))
        return item if self.shape is None else tf.reshape(item, self.shape)


@dataclasses.dataclass
class Image:
    """tf-slim's decoder of a stored PNG or JPEG. The image tells its own format."""

    image_key: str = "image/encoded"
    format_key: str = "image/format"
    shape: Sequence[int] | None = None
    channels: int = 3

    def tensors_to_item(self, keys_to_tensors: Mapping[str, Any]) -> Any:
        import tensorflow as tf

        image = tf.io.decode_png(keys_to_tensors[self.image_key], self.channels)
        return image if self.shape is None else tf.reshape(image, self.shape)


def eager() -> Any:
    return tensorflow(prefers_v1=True).contrib.eager


tfe = eager


def slim() -> Any:
    return tensorflow(prefers_v1=True).contrib.slim


def training() -> Any:
    return tensorflow(prefers_v1=True).contrib.training
