import numpy as np
import pytest

from t2t.training.train_step import one_device
from tests.models.tiny import PAIRS, assert_close, batch_of, eagerly, tiny_model, train_step

# Their lengths differ, so a mean of the batches' means would give another update.
EXAMPLES = [
    {"inputs": [5, 3, 9, 2, 1], "targets": [4, 1]},
    {"inputs": [7, 1], "targets": [2, 10, 6, 6, 3, 7, 1]},
    {"inputs": [8, 4, 1], "targets": [9, 5, 1]},
]
PARTS = [batch_of(PAIRS, [example]) for example in EXAMPLES]
# With a large epsilon, Adam's update depends on the size of the gradient too.
SETTINGS = "optimizer_adam_epsilon=0.1,weight_decay=0.01,clip_grad_norm=5,"


def trained(changes, steps, **options):
    model = tiny_model(PAIRS, SETTINGS + changes)
    train = train_step(model, PAIRS.modalities, **options)
    with eagerly():
        for step, batches in enumerate(steps):
            train(batches, step, 0.1)
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


@pytest.fixture(scope="module")
def after_large_batches():
    weights = trained("", [[batch_of(PAIRS, EXAMPLES)]] * 2)
    assert np.abs(weights - trained("", [])).max() > 0.02
    return weights


def test_accumulated_steps_equal_one_large_batch(after_large_batches):
    steps = [[part] for part in PARTS] * 2
    assert_close(
        trained("optimizer_multistep_accumulate_steps=3", steps), after_large_batches, 1e-5
    )


def test_several_batches_a_step_equal_one_large_batch(after_large_batches):
    assert_close(
        trained("", [PARTS] * 2, devices=one_device(batches_per_replica=3)),
        after_large_batches,
        1e-5,
    )


def test_a_snapshot_between_two_updates_resumes_exactly():
    changes = "optimizer_multistep_accumulate_steps=3,layer_prepostprocess_dropout=0.3"
    first, second = (train_step(tiny_model(PAIRS, changes), PAIRS.modalities) for _ in range(2))
    with eagerly():
        first(PARTS[:1], 0, 0.1)
        second.state.restore(first.state.snapshot(1).state, 1)
        for train in (first, second):
            train(PARTS[1:2], 1, 0.1)
            train(PARTS[2:], 2, 0.1)
    np.testing.assert_equal(vars(second.state.snapshot(3)), vars(first.state.snapshot(3)))
