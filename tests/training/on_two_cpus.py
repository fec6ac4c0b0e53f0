"""Cases that need two logical devices, and so a process of their own. See test_replicas.py."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file

from t2t import settings
from t2t.bin import eval
from t2t.hparams import keys
from t2t.models.transformer.model import Transformer
from t2t.tensors import Spec
from t2t.training.optimizers import build_optimizer
from t2t.training.options import DeviceOptions
from t2t.training.tensorflow.strategies import choose_devices
from t2t.training.train_step import TrainStep
from tests.models import tiny

TWO = choose_devices(DeviceOptions(locally_shard_to_cpu=True))
# Their lengths differ, so a mean of the replicas' means would give another update.
EXAMPLES = [
    {"inputs": [5, 3, 9, 2, 1], "targets": [4, 1]},
    {"inputs": [7, 1], "targets": [2, 10, 6, 6, 3, 7, 1]},
]
PARTS = [tiny.batch_of(tiny.PAIRS, [example]) for example in EXAMPLES]
JOINED = [tiny.batch_of(tiny.PAIRS, EXAMPLES)]
STEADY = "optimizer_adam_epsilon=0.1,weight_decay=0.01,clip_grad_norm=5,"


def train_step(changes, devices=None, eagerly=True):
    hparams = settings.build_hparams("transformer_base", tiny.SHRUNK)
    hparams = settings.with_optional_keys(hparams).parse(STEADY + changes)
    keras.utils.set_random_seed(0)
    with (devices.strategy if devices else tf.distribute.get_strategy()).scope():
        model = Transformer(hparams, tiny.PAIRS)
    specs = dict.fromkeys(PARTS[0], Spec([None, None], "int32"))
    optimizer = build_optimizer(model.hparams)
    return TrainStep(model, optimizer, specs, devices=devices, eagerly=eagerly)


def replicas_weights(train):
    """[replicas, all numbers]"""
    copies = [train.devices.replica_values(one) for one in train.state.trainable.values()]
    return np.concatenate([one.reshape(len(one), -1) for one in copies], axis=1)


def test_compiled_replicas_equal_one_device_on_the_joined_batch():
    two, one = train_step("", TWO, eagerly=False), train_step("")
    before = replicas_weights(one)
    found = two.start_steps([PARTS] * 2, 0, [0.1, 0.05])()
    assert found == [pytest.approx(one(JOINED, *at), rel=1e-5) for at in [(0, 0.1), (1, 0.05)]]
    assert np.abs(replicas_weights(one) - before).max() > 0.02
    tiny.assert_close(replicas_weights(two), np.repeat(replicas_weights(one), 2, axis=0), 1e-5)


@pytest.mark.parametrize("optimizer", keys.OPTIMIZERS)
def test_each_optimizer_keeps_replicas_equal_to_one_device(optimizer):
    changes = f"optimizer={optimizer},optimizer_lookahead_steps=2,optimizer_ema_decay=0.5"
    two, one = train_step(changes, TWO), train_step(changes)
    for step in range(2):
        two(PARTS, step, 0.01), one(JOINED, step, 0.01)
    first, second = replicas_weights(two)
    assert np.array_equal(first, second)
    tiny.assert_close(first, replicas_weights(one)[0], 2e-4)


@pytest.mark.parametrize("eagerly", [True, False])
def test_local_sgd_averages_what_replicas_learn_apart(eagerly):
    two = train_step("optimizer=sgd,optimizer_local_sgd_steps=2", TWO, eagerly)
    apart = [train_step("optimizer=sgd") for _ in PARTS]
    for step in range(2):
        two(PARTS, step, 0.1)
        for train, part in zip(apart, PARTS, strict=True):
            train([part], step, 0.1)
        expected = np.concatenate([replicas_weights(train) for train in apart])
        assert np.abs(expected[0] - expected[1]).max() > 0.01
        expected[:] = expected.mean(axis=0) if step == 1 else expected
        tiny.assert_close(replicas_weights(two), expected, 1e-5)


@pytest.mark.parametrize(
    "changes", ["optimizer_local_sgd_steps=3", "optimizer_multistep_accumulate_steps=3"]
)
def test_a_snapshot_while_replicas_differ_resumes_exactly(changes):
    first, second = (train_step(f"{changes},relu_dropout=0.3", TWO) for _ in range(2))
    first(PARTS, 0, 0.1)
    snapshot = first.state.snapshot(1)
    for name, value in snapshot.weights.items():
        second.state.weights[name].assign(value)
    second.state.restore(snapshot.state, 1)
    for train in (first, second):
        train(PARTS, 1, 0.1), train(PARTS, 2, 0.1)
    np.testing.assert_equal(vars(second.state.snapshot(3)), vars(first.state.snapshot(3)))


def test_the_command_equals_one_device_with_dropout_on(toy, tmp_path, capsys):
    flags = ["--train_steps=8", "--gin_param=training.metrics=[]"]
    hparams = "optimizer=adam,optimizer_adam_epsilon=0.01,optimizer_multistep_accumulate_steps=2"
    assert toy.train(tmp_path / "one", *flags, "--worker_gpu=2", hparams=hparams) == 0
    capsys.readouterr()
    assert toy.train(tmp_path / "two", *flags, "--locally_shard_to_cpu", hparams=hparams) == 0
    output = capsys.readouterr()
    assert "CPU:0, CPU:1 (MirroredStrategy)" in output.err
    one, two = (load_file(tmp_path / name / "model.ckpt-8.safetensors") for name in ("one", "two"))
    for name in one:
        tiny.assert_close(two[name], one[name], 1e-5, name)
    assert eval.COMMAND.main([f"--output_dir={tmp_path / 'two'}", flags[1]]) == 0
    assert json.loads(output.out) == pytest.approx(json.loads(capsys.readouterr().out))
