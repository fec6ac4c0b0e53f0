"""JAX's replicas, on virtual CPU devices, against one device."""

import json

import keras
import numpy as np
import pytest
from safetensors.numpy import load_file

from t2t import registry, settings
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.training.executor import Executor
from t2t.training.optimizers import build_optimizer
from t2t.training.options import DeviceOptions, TrainingOptions
from t2t.training.train_step import TrainStep, one_device
from tests.models import tiny

pytestmark = pytest.mark.jax_only

RANDOM = np.random.default_rng(0)
# The numbers of targets differ, so a mean of the replicas' means would give another update.
BATCHES = [
    {name: RANDOM.integers(11, size=(2, 6), dtype="int32") for name in ("inputs", "targets")}
    for _ in range(8)
]
STEADY = "optimizer_adam_epsilon=0.1,weight_decay=0.01,clip_grad_norm=5,relu_dropout=0.3,"


def mesh(count=8, **options):
    return Executor().devices(None, TrainingOptions(devices=DeviceOptions(count, **options)))


def train_step(changes, devices):
    hparams = settings.build_hparams("transformer_base", tiny.SHRUNK)
    hparams = settings.with_optional_keys(hparams).parse(STEADY + changes)
    keras.utils.set_random_seed(0)
    with devices.scope():
        model = registry.model("transformer")(hparams, tiny.TEXT)
    return TrainStep(model, build_optimizer(hparams), {}, devices=devices)


def assert_equal_training(many, one, batches, steps=2, tolerance=1e-5):
    before = one.snapshot(0).weights
    found, expected = (
        train.start_steps([batches] * steps, 0, [0.05] * steps)() for train in (many, one)
    )
    assert found == [pytest.approx(report, rel=1e-4) for report in expected]
    found, expected = many.snapshot(steps), one.snapshot(steps)
    assert max(np.abs(expected.weights[key] - one).max() for key, one in before.items()) > 1e-3
    assert found.state.keys() == expected.state.keys()
    for name, value in (expected.weights | expected.state).items():
        tiny.assert_close((found.weights | found.state)[name], value, tolerance, name)


@pytest.mark.parametrize("shard_weights", [False, True])
@pytest.mark.parametrize(
    "changes", ["", "optimizer_multistep_accumulate_steps=2,recompute_layers=True,optimizer=muon"]
)
def test_eight_devices_equal_one_device_with_dropout_on(changes, shard_weights):
    many = train_step(changes, mesh(shard_weights=shard_weights))
    assert many.devices.replicas == 8
    one = train_step(changes, one_device(batches_per_replica=8))
    assert_equal_training(many, one, BATCHES, steps=3, tolerance=5e-5)


def test_a_device_holds_an_eighth_of_each_sharded_matrix_and_of_its_state():
    train = train_step("", mesh(shard_weights=True))
    train(BATCHES, 0, 0.1)
    matrices = [one.value for one in train.state.updated.values() if len(one.shape) > 1]
    assert len(matrices) == 3 * 7
    assert all(8 * one.addressable_shards[0].data.size == one.size for one in matrices)


def test_a_step_updates_its_buffers_in_place():
    train = train_step("", one_device())
    train(BATCHES[:1], 0, 0.1)
    before = [one.value for one in train.state.updated.values()]
    train(BATCHES[:1], 1, 0.1)
    assert all(one.is_deleted() for one in before)


@pytest.mark.parametrize("name", "adafactor adam_w ftrl lamb lars momentum rms_prop".split())
def test_each_optimizer_gives_sharded_weights_the_update_of_whole_ones(name):
    changes = f"optimizer={name},optimizer_lookahead_steps=2,optimizer_ema_decay=0.5"
    changes += ",num_hidden_layers=0,optimizer_lars_trust=0.5"
    many = train_step(changes, mesh(2, shard_weights=True))
    one = train_step(changes, one_device(batches_per_replica=2))
    assert_equal_training(many, one, BATCHES[:2], tolerance=2e-4)


@pytest.mark.parametrize("shard_weights", [False, True])
def test_batch_norm_keeps_the_statistics_of_the_first_replica(shard_weights):
    task = Task(
        {"inputs": "image", "targets": "class_label"}, {"targets": 2}, shapes={"inputs": (8, 8, 3)}
    )
    hparams = settings.build_hparams(
        "resnet_cifar_15", "layer_sizes=[1,1,1],filter_sizes=[2,2,2,2]"
    )
    batches = [
        {"inputs": RANDOM.normal(n, size=(2, 8, 8, 3)).astype("f"), "targets": np.int32([[0], [1]])}
        for n in range(2)
    ]
    means = []
    for devices, own in [(mesh(2, shard_weights=shard_weights), batches), (None, batches[:1])]:
        keras.utils.set_random_seed(0)
        model = registry.model("resnet")(hparams, task)
        train = TrainStep(model, build_optimizer(hparams), {}, devices=devices)
        train(own, 0, 0.1)
        weights = train.snapshot(1).weights
        means.append(np.concatenate([one for key, one in weights.items() if key.endswith("mean")]))
    assert np.abs(means[1]).max() > 1e-4
    tiny.assert_close(*means, 1e-6)


def test_local_sgd_is_refused():
    with pytest.raises(UserError, match="needs --backend=tensorflow"):
        train_step("optimizer_local_sgd_steps=2", mesh(2))


@pytest.mark.slow
def test_the_command_on_eight_devices_equals_one_and_resumes_sharded(
    toy, tmp_path, capsys, monkeypatch
):
    flags = ["--worker_gpu=8", "--eval_decode_examples=8"]
    hparams = "optimizer=adam,optimizer_adam_epsilon=0.01"
    assert toy.train(tmp_path / "many", *flags, "--train_steps=3", hparams=hparams) == 0
    assert "a mesh of 8 x CPU" in capsys.readouterr().err
    flags.append("--train_steps=6")
    assert toy.train(tmp_path / "many", *flags, "--shard_weights", hparams=hparams) == 0
    sharded = capsys.readouterr()
    assert "with sharded weights" in sharded.err

    monkeypatch.setattr(Executor, "devices", lambda *_: one_device(batches_per_replica=8))
    # The learning rate decays towards --train_steps, so this run takes the same two legs.
    for steps in (3, 6):
        capsys.readouterr()
        assert (
            toy.train(tmp_path / "one", *flags[:2], f"--train_steps={steps}", hparams=hparams) == 0
        )
    assert json.loads(sharded.out) == pytest.approx(json.loads(capsys.readouterr().out), rel=1e-3)
    one, many = (load_file(tmp_path / n / "model.ckpt-6.safetensors") for n in ("one", "many"))
    for name in one:
        tiny.assert_close(many[name], one[name], 1e-5, name)
