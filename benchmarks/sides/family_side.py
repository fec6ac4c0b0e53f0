"""t2t's training step of any model, as t2t-trainer would run it."""

from typing import Any

import family_batch
import timing

from t2t import registry, runtime, settings


def step(
    problem: str,
    model: str,
    hparams_set: str,
    hparams: str,
    features: family_batch.Spec,
    repeats: int,
    use_xla: bool | None = None,
) -> dict[str, Any]:
    runtime.import_tensorflow(with_onednn=True)
    import tensorflow as tf

    from t2t.data_generators.task import Task
    from t2t.training.optimizers import build_optimizer
    from t2t.training.train_step import TrainStep
    from t2t.training.trainer import WEIGHTS_WORTH_COMPILING

    values = settings.build_hparams(hparams_set, hparams)
    network = registry.model(model)(values, Task.of(registry.problem(problem), values))
    network.create_weights()
    batch = tf.nest.map_structure(tf.constant, family_batch.draw(features))
    spec = tf.nest.map_structure(tf.TensorSpec.from_tensor, batch)
    use_xla = network.suits_xla_on_cpu if use_xla is None else use_xla
    weights = sum(one.numpy().size for one in network.trainable_weights)
    compiling = {"use_xla": use_xla, "compiles_update": weights >= WEIGHTS_WORTH_COMPILING}
    train_step = TrainStep(network, build_optimizer(values), spec, **compiling)
    return family_batch.report(lambda: train_step([batch], 0, 1e-4), repeats, weights)


if __name__ == "__main__":
    timing.main(step)
