"""Runs a function of a model, or takes its gradients, on either back end."""

import keras

from t2t import backend
from t2t.models.weights import named_weights


def run(model, function, *arguments):
    """Returns arrays. JAX would otherwise compile each operation, which takes far longer."""
    arguments = keras.tree.map_structure(keras.ops.convert_to_tensor, arguments)
    compiled = backend.function(function, [model]) if backend.HAS_STATIC_SHAPES else function
    return backend.to_numpy(compiled(*arguments))


def loss_and_gradients(model, loss, *arguments):
    """Returns `loss(*arguments)`, and its gradient for each trainable weight by name."""
    named = named_weights(model).items()
    weights = {name: backend.variable_of(one) for name, one in named if one.trainable}

    def compute(*given):
        return backend.gradients(
            lambda: (loss(*given),) * 2, weights, model.non_trainable_variables
        )

    gradients, value = run(model, compute, *arguments)
    return float(value), gradients


def training_gradients(model, batch, only=None):
    """Returns the training loss, or `only` that term of it, and its gradients."""

    def loss(batch):
        losses = model(batch, training=True).losses
        return losses[only] if only else sum(losses.values())

    return loss_and_gradients(model, loss, batch)


def roll_out(model, clips, count, seeds):
    seeds = keras.ops.convert_to_tensor(seeds, "int32")
    return run(model, lambda clips, seeds: model.roll_out(clips, count, seeds), clips, seeds)
