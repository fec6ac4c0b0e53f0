import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from t2t import registry
from t2t.bin import world_model
from t2t.checkpoints import checkpoint
from t2t.data_generators.problem import default_model_hparams
from t2t.errors import UserError
from t2t.io import example, files, locks, tfrecord
from t2t.rl import loop, train_world_model
from tests.rl import corridor


class Crash(BaseException):
    pass


def stored(data_dir, name):
    paths = registry.problem("gym_rollouts").data_files(str(data_dir), "train")
    records = itertools.chain.from_iterable(map(tfrecord.read_records, paths))
    return [example.parse(record)[name][0] for record in records]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def saved_steps(monkeypatch):
    """Puts a stand-in for the trainer. Lists each step that it saves, with the frames it saw."""
    log = []

    def train(job):
        newest = checkpoint.newest(job.folder)
        for step in range(newest.step if newest else 0, job.options.train_steps):
            files.write_text(checkpoint.native_path(job.folder, step + 1), "")
            log.append((step + 1, len(stored(job.names.data_dir, "epoch"))))

    monkeypatch.setattr(loop.jobs, "run_job", train)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return log


def learn(folder, **changes):
    options = {"problem": "gym_rollouts", "env": corridor.ID, "env_frames": 22}
    options |= {"epochs": 2, "steps_per_epoch": 2}
    train_world_model(folder / "run", folder / "data", **options | changes)


def test_a_later_epoch_keeps_rewards_outside_the_first_range(tmp_path, saved_steps, monkeypatch):
    def reward_classes():
        problem, hparams = registry.problem("gym_rollouts"), default_model_hparams()
        hparams.data_dir = str(tmp_path / "data")
        return problem.get_hparams(hparams).vocab_size["target_reward"]

    learn(tmp_path, epochs=1)
    classes, move = reward_classes(), corridor.move
    monkeypatch.setattr(corridor, "move", lambda *step: (move(*step)[0], 100 * move(*step)[1]))
    learn(tmp_path)
    description = json.loads((tmp_path / "data/vocab.gym_rollouts.json").read_text())
    assert description["reward_range"] == [-100, 100] and reward_classes() == classes
    kept = [description["reward_values"][one] for one in stored(tmp_path / "data", "reward")]
    assert kept == stored(tmp_path / "data", "unclipped_reward")


def test_a_crash_at_any_write_neither_repeats_nor_skips_a_stage(tmp_path, saved_steps, monkeypatch):
    """Whatever the loop stores, it stores by renaming a file."""
    learn(tmp_path / "calm")
    expected, replace = [(1, 20), (2, 20), (3, 40), (4, 40)], os.replace
    assert saved_steps == expected
    for moment in itertools.count():
        folder, writes = tmp_path / str(moment), itertools.count()
        saved_steps.clear()

        def replace_or_crash(source, target, writes=writes, moment=moment):
            if ".staging" not in str(target) and next(writes) >= moment:
                raise Crash
            replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_or_crash)
            try:
                learn(folder)
                break
            except Crash:
                pass
        manifest = folder / "data/gym_rollouts.manifest.json"
        kept = json.loads(manifest.read_text())["examples"] if manifest.exists() else {}
        played = []
        with monkeypatch.context() as patch:
            step = corridor.Corridor.step
            patch.setattr(
                corridor.Corridor, "step", lambda *a, p=played, s=step: p.append(1) or s(*a)
            )
            learn(folder)
        assert saved_steps == expected
        assert contents(folder / "data") == contents(tmp_path / "calm/data")
        # An epoch's 20 + 2 frames take 18 + 1 steps.
        assert len(played) == 19 * (2 - kept.get("train", 0) // 20)
    assert moment > 30


def test_more_epochs_resume_with_the_folders_settings_and_a_new_policy(tmp_path, saved_steps):
    learn(tmp_path, epochs=1, image_size=4)

    def rightwards(frame, observation):
        assert (frame.shape, observation.shape) == ((4, 4, 3), (8, 8, 3))
        return 1

    learn(tmp_path, env=None, env_frames=11, policy=rightwards)
    assert saved_steps == [(1, 20), (2, 20), (3, 30), (4, 30)]
    pairs = set(
        zip(*(stored(tmp_path / "data", name) for name in ("epoch", "action")), strict=True)
    )
    assert pairs == {(0, 0), (0, 1), (1, 1)}


def test_each_epoch_has_its_own_rollouts_and_its_own_best(tmp_path, saved_steps):
    learn(tmp_path, epochs=1)
    checkpoint.write_best(str(tmp_path / "run"), checkpoint.Best(2, "psnr", 30.0))
    learn(tmp_path, epochs=1)
    assert checkpoint.read_best(str(tmp_path / "run"))
    learn(tmp_path)
    assert not checkpoint.read_best(str(tmp_path / "run"))
    first, second = (tmp_path / "data").glob("*-train-00000-*")
    actions = [
        [example.parse(one)["action"] for one in tfrecord.read_records(path)]
        for path in (first, second)
    ]
    assert actions[0] != actions[1]


def test_steps_that_the_run_had_before_are_not_counted(tmp_path, saved_steps):
    files.write_text(checkpoint.native_path(str(tmp_path / "run"), 100), "")
    learn(tmp_path)
    assert [step for step, _ in saved_steps] == [101, 102, 103, 104]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "CartPole-v1"}, "recorded with --env=Corridor-v0"),
        ({"image_size": 4}, "recorded without --image_size"),
        ({"policy": lambda *_: 7}, r"The action 7 is not one of Discrete\(2\)"),
        ({"hparams": "hiden_size=8"}, "hiden_size"),
        ({"problem": "video_stochastic_shapes10k", "hparams_set": "next_frame_tiny",
          "model": "next_frame_basic_deterministic"}, "records no environment"),
        ({"problem": "gym_pong-v4_random"}, "does not take --env"),
    ],
)  # fmt: skip
def test_a_mistake_changes_nothing(tmp_path, saved_steps, changes, message):
    learn(tmp_path, epochs=1)
    before = contents(tmp_path / "data"), contents(tmp_path / "run")
    with pytest.raises(UserError, match=message):
        learn(tmp_path, **changes)
    assert (contents(tmp_path / "data"), contents(tmp_path / "run")) == before


@pytest.mark.filterwarnings("ignore:.*not within the observation space")
def test_an_environment_that_has_changed_is_refused(tmp_path, saved_steps, monkeypatch):
    learn(tmp_path, epochs=1)
    monkeypatch.setattr(corridor, "SIDE", 16)
    with pytest.raises(UserError, match="no longer those"):
        learn(tmp_path)


def test_the_command_refuses_a_second_loop_and_other_ends(tmp_path, capsys):
    flags = [f"--output_dir={tmp_path}", f"--data_dir={tmp_path}/data", f"--env={corridor.ID}"]
    with locks.exclusive(str(tmp_path / ".world_model.lock")):
        assert world_model.COMMAND.main(flags) == 2
    assert "Another t2t-world-model" in capsys.readouterr().err
    assert world_model.COMMAND.main([*flags, "--train_minutes=1"]) == 2
    assert "--steps_per_epoch" in capsys.readouterr().err


@pytest.mark.full
def test_a_killed_command_ends_with_the_same_data_and_weights(tmp_path):
    def flags(name):
        return [
            f"--output_dir={tmp_path / name / 'run'}",
            f"--data_dir={tmp_path / name / 'data'}",
            "--env=tests.rl.corridor:Corridor-v0",
            f"--hparams={corridor.SMALL},video_num_target_frames=1",
            *"--env_frames=1100 --epochs=2 --steps_per_epoch=60 --random_seed=1".split(),
            *"--schedule=train --local_eval_frequency=10".split(),
        ]

    run, data = tmp_path / "killed/run", tmp_path / "killed/data"
    moments = [
        lambda: (run / "model.ckpt-20.safetensors").exists(),
        lambda: (data / ".gym_rollouts.staging").exists(),
    ]
    script = "from t2t.bin.world_model import COMMAND; exit(COMMAND.main())"
    for has_come in moments:
        command = [sys.executable, "-c", script, *flags("killed")]
        with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process:
            while process.poll() is None and not has_come():
                time.sleep(0.002)
            process.kill()
        assert process.returncode == -signal.SIGKILL

    # This process may have imported TensorFlow without oneDNN, which rounds differently.
    for name in ("killed", "calm"):
        command = [sys.executable, "-c", script, *flags(name)]
        subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    assert contents(data) == contents(tmp_path / "calm/data")
    assert (run / "world_model_step_counter").read_text() == "120 -1"
    last = "model.ckpt-120.safetensors"
    np.testing.assert_equal(load_file(run / last), load_file(tmp_path / "calm/run" / last))
