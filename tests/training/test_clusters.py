"""Real processes on loopback."""

import json
import re
import signal

import numpy as np
import pytest
from safetensors.numpy import load_file

from t2t import runtime
from t2t.bin import eval
from t2t.checkpoints import checkpoint
from t2t.pipeline.batches import DataPosition, Shapes, TrainingBatches
from t2t.training import trainer
from t2t.training.executor import Executor
from t2t.training.train_step import one_device
from tests.training.clusters import Machines, wait_until

pytestmark = pytest.mark.slow

# With a large epsilon, the update follows the gradient's size, and rounding is not magnified.
STEADY = "optimizer=adam,optimizer_adam_epsilon=0.01"
ON_JAX = runtime.backend() == "jax"
NO_DECODING = "--gin_param=training.metrics=[]"


def weights(folder):
    stored = load_file(checkpoint.newest(str(folder)).path)
    return np.concatenate(
        [one.ravel() for name, one in sorted(stored.items()) if "weights/" in name]
    )


def has_saved(folder):
    return lambda: checkpoint.newest(str(folder))


@pytest.fixture
def on_both_shares(monkeypatch):
    """Makes a trainer in this process take, for each step, the batches of two workers."""

    class Both:
        position = DataPosition()

        def __init__(self, split, *_, **__):
            options = {"may_pack": True, "shapes": Shapes.ONE if ON_JAX else Shapes.MANY}
            shares = [TrainingBatches(split, 1, shard=(n, 2), **options) for n in range(2)]
            self.spec, self.unit, self.is_packed = shares[0].spec, "tokens", True
            self.streams = [share.stream() for share in shares]

        def stream(self, position):
            return self

        def take(self, count):
            return [stream.take(1)[0] for stream in self.streams]

        def close(self):
            for stream in self.streams:
                stream.close()

    monkeypatch.setattr(trainer, "TrainingBatches", Both)
    monkeypatch.setattr(Executor, "devices", lambda *_: one_device(batches_per_replica=2))


@pytest.mark.full
def test_two_workers_equal_one_device_though_one_is_killed_and_rejoins(
    toy, tmp_path, on_both_shares, capsys
):
    # Checkpoints fall between two updates, where each worker holds gradients of its own.
    hparams = f"{STEADY},optimizer_multistep_accumulate_steps=2"
    more = ["--train_steps=150", "--local_eval_frequency=25", NO_DECODING]
    flags = toy.flags(tmp_path / "run", *more, hparams=hparams)
    with Machines(tmp_path, masters=2) as machines:
        chief, other = machines.start(0, flags), machines.start(1, flags)
        wait_until(has_saved(tmp_path / "run"), chief, other)
        other.kill()
        other.wait()
        other = machines.start(1, flags)
        log, other_log = chief.finish(), other.finish()
    assert "2 workers with 1 CPU each" in log
    assert re.search("The cluster broke.*Resuming from .*model.ckpt", log, re.S)
    assert "Evaluation at step" not in other_log
    assert len(list((tmp_path / "run").glob("events.*"))) == log.count("Device:")

    assert toy.train(tmp_path / "alone", *more, hparams=hparams) == 0
    np.testing.assert_allclose(weights(tmp_path / "run"), weights(tmp_path / "alone"), atol=3e-4)
    capsys.readouterr()
    assert eval.COMMAND.main([f"--output_dir={tmp_path / 'run'}", NO_DECODING]) == 0
    reported = json.loads(next(line for line in log.splitlines() if line.startswith("{")))
    assert reported == pytest.approx(json.loads(capsys.readouterr().out))


@pytest.mark.jax_only
def test_two_hosts_with_sharded_weights_equal_one_device_though_one_is_killed(
    toy, tmp_path, on_both_shares, capsys
):
    hparams = f"{STEADY},max_length=16"
    more = ["--train_steps=60", "--local_eval_frequency=20", NO_DECODING]
    flags = toy.flags(tmp_path / "run", *more, "--shard_weights", hparams=hparams)
    with Machines(tmp_path, masters=2, more_flags=[]) as machines:
        chief, other = machines.start(0, flags), machines.start(1, flags)
        wait_until(has_saved(tmp_path / "run"), chief, other)
        other.kill()
        other.wait()
        other = machines.start(1, flags)
        log, other_log = chief.finish(), other.finish()
    assert "a mesh of 2 x CPU" in log and "on 2 workers" in log
    assert re.search("The cluster broke.*Resuming from .*model.ckpt", log, re.S)
    assert "Evaluation at step" not in other_log

    capsys.readouterr()
    assert toy.train(tmp_path / "alone", *more, hparams=hparams) == 0
    np.testing.assert_allclose(weights(tmp_path / "run"), weights(tmp_path / "alone"), atol=3e-4)
    reported = json.loads(next(line for line in log.splitlines() if line.startswith("{")))
    assert reported == pytest.approx(json.loads(capsys.readouterr().out), rel=1e-3)


@pytest.mark.jax
def test_a_signal_to_one_worker_saves_and_stops_all(toy, tmp_path):
    flags = toy.flags(tmp_path / "run", "--schedule=train", "--local_eval_frequency=10")
    with Machines(tmp_path, masters=2) as machines:
        chief, other = machines.start(0, flags), machines.start(1, flags)
        wait_until(has_saved(tmp_path / "run"), chief, other)
        other.send_signal(signal.SIGTERM)
        step = re.search(r"SIGTERM ended training at step (\d+)", other.finish(1))[1]
        assert f"another worker ended training at step {step}" in chief.finish(1)
    assert checkpoint.newest(str(tmp_path / "run")).step == int(step)


@pytest.mark.full
def test_servers_in_step_equal_one_device(toy, tmp_path):
    more = ["--train_steps=12", "--schedule=train"]
    with Machines(tmp_path, masters=1, servers=2) as machines:
        machines.start(1), machines.start(2)
        log = machines.start(0, toy.flags(tmp_path / "run", *more, hparams=STEADY)).finish()
    assert "CPU:0 of 2 parameter servers, in step" in log
    assert toy.train(tmp_path / "alone", *more, "--worker_gpu=2", hparams=STEADY) == 0
    np.testing.assert_allclose(weights(tmp_path / "run"), weights(tmp_path / "alone"), atol=1e-5)


@pytest.mark.full
def test_asynchronous_workers_learn_and_outlive_a_killed_one(toy, tmp_path):
    more = ["--train_steps=200", "--local_eval_frequency=20", "--schedule=train_and_evaluate"]
    flags = toy.flags(tmp_path / "run", *more, NO_DECODING)
    with Machines(tmp_path, masters=3, servers=1) as machines:
        chief, _, second = (machines.start(number, flags) for number in range(3))
        machines.start(3)
        wait_until(has_saved(tmp_path / "run"), chief)
        second.kill()
        second.wait()
        machines.start(2, flags)
        assert "2 asynchronous workers and 1 parameter servers" in chief.finish()
    losses = [one["loss"] for one in json.loads((tmp_path / "run/evaluations.json").read_text())]
    assert len(losses) == 10
    assert losses[-1] < losses[0] / 2
