"""The functions of `layers.modalities` from which users build their own."""

from typing import Any

from t2t.compat import common_layers
from t2t.compat.tf1.namespace import tensorflow
from t2t.errors import UserError
from t2t.hparams import HParams

_tf = tensorflow(prefers_v1=False)


def symbol_bottom(x: Any, model_hparams: HParams, vocab_size: int) -> Any:
    """The feature's usual embedding."""
    return _replaced(_tf.reshape(x, [_tf.shape(x)[0], -1]))[:, :, None]


def symbol_top(body_output: Any, targets: Any, model_hparams: HParams, vocab_size: int) -> Any:
    """The targets' usual logits."""
    shape = [_tf.shape(body_output)[0], -1, body_output.shape[-1]]
    return _replaced(_tf.reshape(body_output, shape))[:, :, None, None]


symbol_targets_bottom = class_label_targets_bottom = symbol_bottom
class_label_top = symbol_top


def symbol_one_hot_bottom(x: Any, model_hparams: HParams, vocab_size: int) -> Any:
    return _tf.one_hot(x, vocab_size)


def generic_loss(
    top_out: Any, targets: Any, model_hparams: HParams, vocab_size: int, weights_fn: Any
) -> tuple[Any, Any]:
    smoothing = model_hparams.label_smoothing
    return common_layers.padded_cross_entropy(top_out, targets, smoothing, weights_fn)


def is_pointwise(func: Any) -> Any:
    """Decoding gives every `top` only the last position, so it needs no mark."""
    return func


def _replaced(x: Any) -> Any:
    from t2t.modalities import custom

    if (method := custom.replaced.get(None)) is None:
        raise UserError("A modality's weights are at hand only within the hparams bottom and top.")
    return method(x)
