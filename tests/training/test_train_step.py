import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from t2t import backend
from t2t.tensors import Spec
from t2t.training.optimizers import build_optimizer
from t2t.training.train_step import TrainStep, one_device
from tests.models.tiny import PAIRS, assert_close, batch_of, tiny_model

BATCHES = [
    batch_of(PAIRS, [{"inputs": [5, 3, 9, 2, 1], "targets": [4, 1]}]),
    batch_of(PAIRS, [{"inputs": [7, 1], "targets": [2, 10, 6, 1]}] * 2),
    batch_of(PAIRS, [{"inputs": [8, 4, 1], "targets": [9, 5, 1]}]),
]


def train_step(changes, shape=(None, None), task=PAIRS, **options):
    model = tiny_model(task, changes)
    specs = dict.fromkeys(BATCHES[0], Spec(shape, "int32"))
    options = {"eagerly": backend.NAME == "tensorflow", "use_xla": False} | options
    return TrainStep(model, build_optimizer(model.hparams), specs, **options)


def weights(train):
    return np.concatenate([one.numpy().ravel() for one in train.state.trainable.values()])


@pytest.mark.jax
def test_several_steps_in_one_call_equal_eager_steps_one_by_one():
    changes = "optimizer_adam_epsilon=0.1,relu_dropout=0.3,optimizer_multistep_accumulate_steps=2,"
    looped, single = (
        train_step(changes + "summarize_grads=True", eagerly=e) for e in (False, True)
    )
    rates = [0.1, 0.2, 0.3]
    reports = looped.start_steps([[batch] for batch in BATCHES], 5, rates)()
    for number, report in enumerate(reports):
        assert report == pytest.approx(single([BATCHES[number]], 5 + number, rates[number]), 1e-4)
    assert [len(report) > 3 for report in reports] == [True, False, True]  # Updates have norms.
    assert_close(weights(looped), weights(single), 1e-5)


def test_dropout_follows_from_the_seed_and_the_step():
    first, again, other = (train_step("relu_dropout=0.5", seed=seed) for seed in (1, 1, 2))
    losses = [first(BATCHES[:1], step, 0.0)["loss"] for step in range(3)]
    assert len(set(losses)) == 3
    assert again(BATCHES[:1], 2, 0.0)["loss"] == losses[2]
    assert other(BATCHES[:1], 2, 0.0)["loss"] not in losses


@pytest.mark.jax
def test_an_overflow_skips_the_update_and_halves_the_loss_scale(monkeypatch):
    monkeypatch.setattr("t2t.training.train_step._LOSS_SCALE_GROWTH_INTERVAL", 2)
    changes = "optimizer=sgd,batch_size=1,mixed_precision_optimizer_init_loss_scale=131072"
    half, single = train_step(f"{changes},activation_dtype=float16"), train_step(changes)
    before, scale = weights(half), 2.0**17
    while np.array_equal(weights(half), before):
        found = half(BATCHES[:1], 0, 0.1)["loss_scale/value"]
        assert found == scale / 2 if np.array_equal(weights(half), before) else found == scale
        scale = found
    assert 1 < scale < 2**17
    single(BATCHES[:1], 0, 0.1)
    assert np.abs(weights(single) - before).max() > 0.02
    assert_close(weights(half), weights(single), 2e-3)
    half.state.loss_scale.assign(1.0)
    scales = [half(BATCHES[:1], 2, 0.0)["loss_scale/value"] for _ in range(4)]
    assert scales[-1] == 4.0
    assert half.state.snapshot(3).state["loss_scale/value"] == 4.0


def test_loss_scaling_keeps_gradients_that_float16_would_lose():
    changes = "optimizer=sgd,batch_size=1,"
    moved = {}
    for name, more in {
        "float32": "",
        "scaled": "activation_dtype=float16,mixed_precision_optimizer_init_loss_scale=1073741824",
        "unscaled": "activation_dtype=float16,mixed_precision_optimizer_init_loss_scale=1",
    }.items():
        train = train_step(changes + more, task=dataclasses.replace(PAIRS, loss_multiplier=1e-8))
        before = weights(train)
        train(BATCHES[:1], 0, 1e7)
        moved[name] = weights(train) - before
    assert_close(moved["scaled"], moved["float32"], 2e-3)
    assert np.abs(moved["unscaled"] - moved["float32"]).max() > 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    ["optimizer=adafactor,activation_dtype=bfloat16", "optimizer_multistep_accumulate_steps=2"],
)
def test_for_a_tpu_the_whole_step_compiles_with_fixed_shapes(changes):
    """A TPU compiles what a replica runs. Here XLA gets the whole step, on a CPU."""
    options = {"shape": (1, 3), "devices": one_device(needs_xla=True)}
    train, plain = (train_step(f"{changes},relu_dropout=0.1", **options) for _ in range(2))
    step = tf.function(lambda *args: train.step_fn(*args), jit_compile=True, autograph=False)
    arguments = [BATCHES[2]], tf.constant(1, tf.int64), tf.constant(0.1)
    program = step.experimental_get_compiler_ir(*arguments)(stage="hlo")
    assert "<=" not in program  # How XLA writes a dynamic size.
    assert "dot(" in program
    graph = step.get_concrete_function(*arguments).graph
    tensors = [one for op in graph.get_operations() for one in op.outputs]
    assert all(one.shape.is_fully_defined() for one in tensors if one.dtype.is_floating)
    assert float(step(*arguments)[0]) == pytest.approx(
        plain([BATCHES[2]], 1, 0.1)["loss"], rel=0.02
    )
