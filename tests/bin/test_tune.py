"""Most tests give the search a pretended trainer, and the last one real ones."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from t2t import registry, settings
from t2t.bin import tune
from t2t.checkpoints import checkpoint, run_folder
from t2t.hparams import RangedHParams, rules
from t2t.io.summaries import SummaryWriter
from t2t.models import family
from t2t.training.tuning import search
from t2t.training.tuning.process import TrainerProcess
from t2t.training.tuning.space import Space
from t2t.training.tuning.study import Study

RANGE = "--hparams_range=transformer_base_range"


def study_of(folder, name, hparams_set="transformer_base", maximize=False):
    space = Space(name, settings.build_hparams(hparams_set), set(), family.of("transformer"))
    return Study(str(folder), space, maximize, {}, seed=1)


def trials(folder):
    return json.loads((folder / "trials.json").read_text())["trials"]


def gain(hparams):
    return settings.build_hparams("transformer_base", hparams).initializer_gain


@pytest.mark.parametrize(
    "name",
    ["basic1", "transformer_base_range", "transformer_tpu_range", "transformer_tiny_tpu_range"],
)
def test_each_proposal_lies_in_the_range_and_can_train(name, tmp_path):
    study, ranged = study_of(tmp_path, name), RangedHParams()
    registry.ranged_hparams(name)(ranged)
    proposals = {study.propose().hparams for _ in range(12)}
    assert len(proposals) == 12
    for proposal in proposals:
        hparams = settings.build_hparams("transformer_base", proposal)
        rules.check_hparams(hparams, family.of("transformer"))
        rules.check_training_hparams(hparams)
        for key, one in ranged.ranges.items():
            if f",{key}=" not in f",{proposal}":  # It has no effect.
                continue
            value = hparams.get(key)
            assert (
                one.values[0] <= value <= one.values[1]
                if one.kind == "float"
                else value in one.values
            )


def test_what_a_range_cannot_change_is_reported(tmp_path, caplog):
    study_of(tmp_path, "basic1")
    for part in ("optimizer=yellow_fin", "kernel_height", "legacy reads learning_rate and"):
        assert part in caplog.text


def test_scales_and_lists(tmp_path, forget_range):
    @registry.register_ranged_hparams
    def own_range(space):
        space.set_float("relu_dropout", 0.001, 0.9, space.LOG_SCALE)
        space.set_float("optimizer_adam_beta1", 0.001, 0.9, space.REVERSE_LOG_SCALE)
        space.set_int("learning_rate_boundaries", 1, 9, length=3)

    name = "distill_resnet_32_to_15_cifar20x5"
    hparams = settings.build_hparams(name).replace(relu_dropout=0.0)
    study = Study(
        str(tmp_path), Space("own_range", hparams, set(), family.of("transformer")), False, {}, 1
    )
    drawn = [hparams.replace().parse(study.propose().hparams) for _ in range(15)]
    assert sorted(one.relu_dropout for one in drawn)[7] < 0.2
    assert sorted(one.optimizer_adam_beta1 for one in drawn)[7] > 0.7
    assert {step for one in drawn for step in one.learning_rate_boundaries} == set(range(1, 10))


@pytest.fixture
def forget_range():
    yield
    registry.Registries.ranged_hparams._entries.pop("own_range", None)


def test_proposals_move_towards_good_scores_and_away_from_failures(tmp_path):
    study = study_of(tmp_path, "transformer_tiny_tpu_range", maximize=True)
    for _ in range(40):
        trial = study.propose()
        decay = trial.drawn["weight_decay"]
        trial.state, trial.scores = ("failed", []) if decay > 1 else ("complete", [(1, -decay)])
    late = [trial.drawn["weight_decay"] for trial in study.trials[20:]]
    assert sum(decay < 0.5 for decay in late) >= 10  # Chance gives 5, and 10 failures.
    assert sum(decay > 1 for decay in late) <= 5


class Pretended(TrainerProcess):
    """Scores `initializer_gain` at each poll, in place of a training."""

    fail = staticmethod(lambda number: None)
    most_at_once = running = 0

    def __init__(self, command, folder, log_path):
        flags = dict(one[2:].split("=", 1) for one in command if one.startswith("--"))
        self._folder, self.step = folder, 0
        self.gain, self.failure = gain(flags["hparams"]), self.fail(int(folder.rpartition("-")[2]))
        Pretended.running += 1
        Pretended.most_at_once = max(Pretended.most_at_once, Pretended.running)

    def status(self):
        if self.failure or self.step == 3:
            return self.failure[0] if self.failure else 0
        self.step += 1
        with SummaryWriter(os.path.join(self._folder, "eval")) as writer:
            writer.scalars({"loss": self.gain, "metrics-p/targets/bleu": self.gain}, self.step)
        return None

    def error_message(self):
        return self.failure[1]

    def stop(self):
        pass

    def wait(self):
        Pretended.running -= 1


@pytest.fixture
def pretend(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "TrainerProcess", Pretended)
    monkeypatch.setattr(search, "_SECONDS_BETWEEN_POLLS", 0)
    Pretended.most_at_once = 0
    return lambda *flags, **more: tune.COMMAND.main(
        toy.flags(tmp_path, RANGE, "--train_steps=3", *flags, **more)
    )


@pytest.mark.parametrize(
    ("flags", "best"),
    [
        ([], min),
        (["--autotune_objective=metrics-p/targets/bleu"], max),
        (["--autotune_objective=bleu", "--noautotune_maximize"], min),
    ],
)
def test_the_best_hparams_are_printed_and_laggards_pruned(pretend, tmp_path, capsys, flags, best):
    assert pretend("--autotune_parallel_trials=2", *flags) == 0
    [printed] = capsys.readouterr().out.splitlines()
    found = trials(tmp_path)
    assert len(found) == 10 and Pretended.most_at_once == 2
    assert gain(printed) == best(gain(trial["hparams"]) for trial in found)
    assert printed.startswith("hidden_size=32,") and printed.count("warmup_steps") == 1
    assert {(one["state"], len(one["scores"])) for one in found} == {("complete", 3), ("pruned", 1)}


def test_a_search_resumes_as_if_it_had_not_stopped(pretend, tmp_path, capsys):
    assert pretend("--autotune_max_trials=3") == pretend("--autotune_max_trials=7") == 0
    assert pretend("--autotune_max_trials=7", f"--output_dir={tmp_path / 'whole'}") == 0
    assert trials(tmp_path) == trials(tmp_path / "whole")
    assert pretend("--train_steps=4") == 2
    assert "--train_steps: was 3, now 4" in capsys.readouterr().err


def test_a_search_compares_no_scores_that_were_measured_otherwise(pretend, capsys):
    assert pretend("--autotune_max_trials=1") == 0
    assert pretend("--autotune_max_trials=2", "--eval_steps=7") == 2
    assert "eval_steps: was 100, now 7" in capsys.readouterr().err


def test_no_test_set_chooses_a_trial(pretend, toy, monkeypatch, capsys):
    problem = type(registry.problem("parallel_text"))
    monkeypatch.setattr(problem, "dev_is_test_set", True, raising=False)
    assert pretend() == 2
    assert "is its test set" in capsys.readouterr().err


def test_a_key_without_effect_is_not_searched(pretend, capsys):
    assert pretend("--autotune_max_trials=1") == 0
    assert "learning_rate=" not in capsys.readouterr().out


def test_failed_trials_do_not_end_a_search(pretend, tmp_path, monkeypatch, capsys):
    failures = {0: (1, "The loss is nan"), 1: (2, "Too few heads"), 2: (-9, "Killed"), 3: (0, "")}
    monkeypatch.setattr(Pretended, "fail", staticmethod(failures.get))
    assert pretend("--autotune_max_trials=4") == 1
    assert capsys.readouterr().out == ""
    assert pretend("--autotune_max_trials=5") == 0
    assert [trial["state"] for trial in trials(tmp_path)] == ["failed"] * 4 + ["complete"]
    assert trials(tmp_path)[0]["error"] == "The loss is nan"


def test_a_command_that_every_trial_refuses_can_be_corrected(pretend, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(Pretended, "fail", staticmethod(lambda _: (2, "blue is not measured")))
        assert pretend("--autotune_objective=blue") == 2
    log = capsys.readouterr().err
    assert "refused each trial: blue is not measured" in log and "Trial 3" not in log
    assert pretend("--autotune_objective=bleu", "--autotune_max_trials=1") == 0


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--hparams_range=", "Give --hparams_range"),
        ("--hparams_range=basic_1", "basic1"),
        ("--schedule=train", "both train and evaluate"),
        ("--autotune_parallel_trials=0", "autotune_parallel_trials"),
        ("--hp_hiden_size=8", "hidden_size"),
        ("--eval_use_test_set", "test"),
    ],
)
def test_a_mistake_is_named_before_any_trial(pretend, tmp_path, capsys, flag, message):
    assert pretend(flag) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_parallel_trials_share_out_the_gpus():
    values = tune.COMMAND.parse(["--gpu_order=4 5 6 7", "--worker_gpu=2", "--gin_param=a"] * 2)
    commands = [tune._trial_command(values, {}, place) for place in range(2)]
    assert "--gpu_order=0 1" in commands[0] and "--gpu_order=2 3" in commands[1]
    assert commands[0].count("--gin_param=a") == 2


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_real_trials_survive_the_end_of_the_search(toy, tmp_path, capsys, ending):
    flags = ["--train_steps=40", "--local_eval_frequency=10", "--eval_decode_examples=4"]
    flags += ["--hparams_range=transformer_rate_range", "--autotune_max_trials=2"]
    flags = toy.flags(tmp_path, *flags, "--autotune_objective=accuracy")
    program = "import sys; from t2t.bin.tune import COMMAND; sys.exit(COMMAND.main())"
    with subprocess.Popen([sys.executable, "-c", program, *flags]) as process:
        wait_for(lambda: checkpoint.newest(str(tmp_path / "trial-0")) or process.poll())
        process.send_signal(ending)
    [before] = trials(tmp_path)
    assert before["state"] == "running"

    assert tune.COMMAND.main([*flags, "--autotune_parallel_trials=2"]) == 0
    after = trials(tmp_path)
    assert [(one["state"], one["scores"][-1][0]) for one in after] == [("complete", 40)] * 2
    assert after[0]["hparams"] == before["hparams"] != after[1]["hparams"]
    assert "Resuming from" in (tmp_path / "trial-0.log").read_text()

    best = max(after, key=lambda one: max(value for _, value in one["scores"]))
    printed = settings.build_hparams("transformer_multi30k", capsys.readouterr().out.strip())
    saved = run_folder.read(str(tmp_path / f"trial-{best['number']}")).hparams
    assert saved["layer_prepostprocess_dropout"] == printed.layer_prepostprocess_dropout
