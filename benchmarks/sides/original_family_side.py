"""Tensor2Tensor's training step of any model, on its own Python 3.7."""

from __future__ import annotations

from typing import Any

import family_batch
import timing


def step(
    problem: str,
    model: str,
    hparams_set: str,
    hparams: str,
    features: family_batch.Spec,
    repeats: int,
) -> dict[str, Any]:
    import tensorflow.compat.v1 as tf
    from tensor2tensor.utils import registry, trainer_lib

    from tensor2tensor import models, problems  # noqa: F401

    # Its Image Transformer fails on an image summary, which no step computes.
    tf.summary.image = lambda *_, **__: tf.summary.scalar("image", 0)
    values = trainer_lib.create_hparams(hparams_set, hparams, "", problem)
    network = registry.model(model)(values, "train", values.problem_hparams)
    feed, fed = {}, {}
    for name, array in family_batch.draw(features).items():
        array = array.reshape(array.shape + (1,) * (4 - array.ndim))
        fed[name] = tf.placeholder(array.dtype, array.shape)
        feed[fed[name]] = array
    tf.train.get_or_create_global_step()
    update = network.optimize(sum(network(fed)[1].values()))
    session = tf.Session(config=trainer_lib.create_session_config())
    session.run(tf.global_variables_initializer())
    weights = sum(one.shape.num_elements() for one in tf.trainable_variables())
    return family_batch.report(lambda: session.run(update, feed), repeats, weights)


if __name__ == "__main__":
    timing.main(step)
