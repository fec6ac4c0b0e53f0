"""From a batch to the gradients that an optimizer gets."""

import tensorflow as tf

from t2t.hparams import HParams
from t2t.models.model import Model
from t2t.tensors import Features, Tensor
from t2t.training.optimizers import Variables

_SEED_MODULUS = 2**31 - 1


def reseed(model: Model, seed: Tensor, batch_number: Tensor) -> None:
    """Makes each random draw of a batch a function of the run's seed and the batch's number.

    So a checkpoint needs no generator's state, and a batch gets the same dropout on any replica.
    """
    weights = {id(weight) for weight in model.weights}
    generators = [variable for variable in model.variables if id(variable) not in weights]
    first = tf.cast(batch_number, tf.int64) * len(generators) + tf.cast(seed, tf.int64) * 48_271
    for number, generator in enumerate(generators):
        stream = (first + number) % _SEED_MODULUS
        generator.value.assign(tf.cast(tf.stack([stream, 0]), generator.dtype))


def summed_gradients(
    model: Model, trainable: Variables, batch: Features, scale: Tensor | None = None
) -> tuple[Features, Features]:
    """Returns the gradients of the summed loss, and that `loss` with counts of what it sums.

    The backward pass runs on `scale` times the loss, which the result is divided by again.
    """
    with tf.GradientTape() as tape:
        output = model(batch, training=True)
        loss = tf.add_n(list(output.losses.values()))
        scaled = loss if scale is None else loss * scale
    found = tape.gradient(scaled, trainable, unconnected_gradients="zero")
    gradients = {name: tf.convert_to_tensor(one) for name, one in found.items()}
    if scale is not None:
        gradients = {name: one / scale for name, one in gradients.items()}
    only_reads = model.task.is_classification or model.task.finds_spans
    counted = batch["inputs"] if only_reads else batch["targets"]
    if model.task.shapes:  # The speed of models of images is told in examples.
        counted = tf.reduce_max(output.weights, axis=1)
    report = {
        "loss": loss,
        "targets": tf.reduce_sum(output.weights),
        "tokens": tf.math.count_nonzero(counted, dtype=tf.float32),
    }
    return gradients, report


def finished_gradients(
    sums: Features, count: Tensor, weights: Variables, hparams: HParams, updates: Tensor
) -> tuple[Features, Features]:
    """Divides by the count of targets, adds decay and noise, and clips. Also returns any norms."""
    gradients, share = {}, 1 / tf.maximum(count, 1.0)
    for number, (name, weight) in enumerate(weights.items()):
        gradient = sums[name] * share
        if hparams.weight_decay and not name.endswith("bias"):
            gradient += hparams.weight_decay * weight  # From an L2 term of the loss.
        if hparams.grad_noise_scale:
            seed = tf.stack([number, tf.cast(updates, tf.int32)])
            noise = tf.random.stateless_truncated_normal(weight.shape, seed)
            gradient += hparams.grad_noise_scale * noise
        gradients[name] = gradient

    norms = {}
    if hparams.summarize_grads:
        norms = {f"gradient_norm/{name}": tf.norm(one) for name, one in gradients.items()}
    if hparams.clip_grad_norm:
        clipped, _ = tf.clip_by_global_norm(list(gradients.values()), hparams.clip_grad_norm)
        gradients = dict(zip(gradients, clipped, strict=True))
    return gradients, norms
