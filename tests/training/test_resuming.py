"""Nothing is lost when a run is stopped, or its disk fails it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from t2t.bin import eval, trainer
from t2t.checkpoints import checkpoint, lock, native_file, store
from t2t.training import evaluation
from t2t.training.train_step import TrainStep

SMALL = "hidden_size=8,filter_size=8,optimizer=adam,optimizer_ema_decay=0.5"
FLAGS = [
    "--train_steps=6",
    "--local_eval_frequency=2",
    "--run_eagerly",
    "--gin_param=training.metrics=[]",
    "--eval_steps=1",
]


def train(toy, folder, *more):
    return toy.train(folder, *FLAGS, *more, hparams=SMALL)


def outcome(folder):
    records = [
        json.loads((folder / name).read_text()) for name in ("best.json", "evaluations.json")
    ]
    return load_file(folder / "model.ckpt-6.safetensors"), records


def before_step(monkeypatch, number, action):
    real = TrainStep.start_steps

    def start_steps(self, batches, step, rates):
        if step == number:
            action()
        return real(self, batches, step, rates)

    monkeypatch.setattr(TrainStep, "start_steps", start_steps)


@pytest.fixture(scope="module")
def undisturbed(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    assert train(toy, folder) == 0
    return folder


@pytest.mark.slow
def test_an_interrupted_run_ends_as_an_undisturbed_one(toy, undisturbed, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        before_step(patch, 3, lambda: os.kill(os.getpid(), signal.SIGINT))
        assert train(toy, tmp_path) == 1
    # Step 4 is saved, but not yet evaluated. The checkpoint also knows the seed.
    assert checkpoint.newest(str(tmp_path)).step == 4
    flags = [flag for flag in toy.flags(tmp_path, *FLAGS, hparams=SMALL) if "seed" not in flag]
    assert trainer.COMMAND.main(flags) == 0
    np.testing.assert_equal(outcome(tmp_path), outcome(undisturbed))


def test_a_damaged_newest_checkpoint_is_passed_over(toy, undisturbed, tmp_path, capsys):
    folder = shutil.copytree(undisturbed, tmp_path / "run")
    newest = folder / "model.ckpt-6.safetensors"
    newest.write_bytes(newest.read_bytes()[:-100])
    assert train(toy, folder) == 0
    assert "Falling back to step 4" in capsys.readouterr().err
    np.testing.assert_equal(outcome(folder), outcome(undisturbed))


def test_a_full_disk_costs_checkpoints_but_not_the_run(toy, tmp_path, capsys, monkeypatch):
    real_write = native_file.write

    def write(path, snapshot):
        if snapshot.step > 2:
            raise store.CannotSave("No space left on device.")
        real_write(path, snapshot)

    monkeypatch.setattr(native_file, "write", write)
    assert train(toy, tmp_path) == 1
    log = capsys.readouterr().err
    assert log.count("Step 2 stays saved. Training continues.") == 2, log
    assert log.endswith("No space left on device. Step 2 stays saved.\n")
    assert checkpoint.read_best(str(tmp_path)).step == 2


def test_a_second_trainer_is_kept_out(toy, tmp_path, capsys):
    with lock.hold(str(tmp_path)):
        assert train(toy, tmp_path) == 2
    assert "Another trainer is using" in capsys.readouterr().err


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_trainer_whose_folder_is_replaced_stops(
    toy, undisturbed, tmp_path, monkeypatch, is_moved
):
    folder = tmp_path / "run"

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def replace():
        folder.rename(tmp_path / "moved") if is_moved else shutil.rmtree(folder)
        shutil.copytree(undisturbed, folder)
        (folder / ".trainer.lock").write_text("The new trainer's.")
        before.update(contents())

    before = {}
    before_step(monkeypatch, 3, replace)
    assert train(toy, folder, "--keep_checkpoint_max=1") == 2
    assert contents() == before


def test_averaged_weights_are_what_is_evaluated_and_stored(undisturbed, capsys):
    stored, (_, history) = outcome(undisturbed)
    name = next(name for name in stored if name.startswith("weights/") and "kernel" in name)
    assert not np.array_equal(stored[name], stored[name.replace("weights/", "state/unaveraged/")])
    last = f"--checkpoint_path={undisturbed / 'model.ckpt-6'}"
    assert eval.COMMAND.main([f"--output_dir={undisturbed}", *FLAGS[-2:], last]) == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx(history[-1])


def test_an_interrupted_command_resumes_with_the_rest_of_its_minutes(toy, tmp_path, monkeypatch):
    clock, real = [0.0], TrainStep.start_steps

    def step_of_ten_seconds(self, batches, step, rates):
        clock[0] += 10
        if step == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return real(self, batches, step, rates)

    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr(TrainStep, "start_steps", step_of_ten_seconds)
    for status, step in [(1, 2), (0, 3), (0, 6)]:
        flags = ["--train_steps=99", "--train_minutes=0.5", "--schedule=train"]
        assert train(toy, tmp_path, *flags) == status
        assert checkpoint.newest(str(tmp_path)).step == step


def test_early_stopping_remembers_evaluations_of_earlier_commands(toy, tmp_path, monkeypatch):
    losses = iter([2.0, 2.05, 2.02, 0.0])
    monkeypatch.setattr(evaluation.Evaluator, "evaluate", lambda *_: {"loss": next(losses)})
    for steps in (4, 99, 99):
        assert train(toy, tmp_path, f"--train_steps={steps}", "--eval_early_stopping_steps=4") == 0
    assert checkpoint.newest(str(tmp_path)).step == 6


@pytest.mark.slow
def test_the_profile_of_a_short_run_is_written(toy, tmp_path):
    flags = ["--profile", "--train_steps=14", "--schedule=train", "--iterations_per_loop=3"]
    assert toy.train(tmp_path, *flags) == 0
    (profile,) = tmp_path.glob("plugins/profile/*/*.xplane.pb")
    assert b"MatMul" in profile.read_bytes()


@pytest.mark.full
def test_really_killed_runs():
    script = Path(__file__).parents[2] / "tools" / "kill_runs.py"
    command = [sys.executable, script, "--runs=2", "--noxla_compile"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "2 of 2 killed runs" in result.stdout, result.stdout + result.stderr
