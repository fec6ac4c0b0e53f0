import json
import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import t2t
from t2t.bin import avg_all, eval, trainer
from t2t.checkpoints import checkpoint
from t2t.training import evaluation, train_step


def steps(folder):
    return [found.step for found in checkpoint.list_checkpoints(str(folder))]


def tensors(folder, step, group="weights/"):
    stored = load_file(checkpoint.native_path(str(folder), step))
    return {name: value for name, value in stored.items() if name.startswith(group)}


def scalars(folder, tag):
    events = EventAccumulator(str(folder))
    events.Reload()
    return {event.step: event.value for event in events.Scalars(tag)}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def run_copy(toy_run, tmp_path):
    return shutil.copytree(toy_run, tmp_path / "run")


def test_a_run_learns_and_records_all_that_it_did(toy_run):
    assert steps(toy_run) == [200, 400, 600]
    bleu = scalars(toy_run / "eval", "metrics-parallel_text/targets/bleu")
    assert list(bleu) == [200, 400, 600]
    assert bleu[600] > 95
    assert scalars(toy_run / "eval", "metrics-parallel_text/targets/chrf")[600] > 95
    losses = scalars(toy_run, "loss")
    assert losses[600] < losses[100] / 3
    assert scalars(toy_run, "learning_rate")[300] == pytest.approx(0.01, rel=0.01)
    assert json.loads((toy_run / "hparams.json").read_text())["hidden_size"] == 32
    assert "--train_steps=600" in (toy_run / "flags.txt").read_text().splitlines()
    assert "training.optimizer = None" in (toy_run / "operative_config.gin").read_text()


def test_eval_prints_one_object_for_the_best_checkpoint(toy, toy_run, capsys):
    before = contents(toy_run)
    assert eval.COMMAND.main([f"--output_dir={toy_run}", f"--data_dir={toy.data_dir}"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["step"] == 600
    assert scores["loss"] == pytest.approx(scalars(toy_run / "eval", "loss")[600], abs=1e-5)
    assert scores["neg_log_perplexity"] == pytest.approx(-scores["loss"])
    assert 0.9 < scores["accuracy_per_sequence"] <= scores["accuracy"] <= scores["accuracy_top5"]
    assert contents(toy_run) == before


@pytest.mark.slow
def test_a_seed_repeats_a_run_which_says_what_it_does(toy, tmp_path, capsys):
    for name, seed in [("a", 5), ("b", 5), ("c", 6)]:
        flags = ["--schedule=train", "--train_steps=5", f"--random_seed={seed}"]
        assert toy.train(tmp_path / name, *flags) == 0
    a, b, c = (tensors(tmp_path / name, 5) for name in "abc")
    assert all(np.array_equal(a[name], b[name]) for name in a)
    assert not any(np.array_equal(a[name], c[name]) for name in a)

    log = capsys.readouterr().err
    assert f"{sum(value.size for value in a.values()):,} parameters" in log
    assert re.search(r"Device: (CPU|GPU).* Effective batch: 256 tokens", log)
    assert re.search(r"5/5 steps \(100%\), [\d.]+ steps/s, [\d,]+ tokens/s.*elapsed.*ETA", log)
    assert "--train_steps=5 is reached" in log
    assert "\x1b" not in log


def test_a_run_resumes_from_its_folder_alone(run_copy):
    flags = [f"--output_dir={run_copy}", "--train_steps=602", "--noxla_compile", "--schedule=train"]
    assert trainer.COMMAND.main([*flags, "--keep_checkpoint_max=2"]) == 0
    assert steps(run_copy) == [600, 602]
    before, after = (tensors(run_copy, step, "state/muon/adam/") for step in (600, 602))
    power = "state/muon/adam/beta2_power"
    assert after[power] == pytest.approx(before[power] * 0.98**2)
    assert scalars(run_copy, "loss")[602] < 0.5
    assert t2t.load(run_copy).step == 602  # Nothing measured says that an older step is better.


def test_the_best_checkpoint_is_kept_and_used_and_training_stops_early(
    toy, tmp_path, capsys, monkeypatch
):
    losses = iter([3.0, 1.0, 2.0, 0.95, 1.5, 9.0])
    scores = lambda *_: {"loss": (loss := next(losses)), "bleu": 50 - abs(loss - 1)}  # noqa: E731
    monkeypatch.setattr(evaluation.Evaluator, "evaluate", scores)
    flags = ["--local_eval_frequency=2", "--keep_checkpoint_max=1", "--eval_early_stopping_steps=6"]
    flags += ["--eval_early_stopping_metric_delta=0.1"]
    assert toy.train(tmp_path, "--train_steps=100", *flags) == 0
    assert "loss has not improved by 0.1 since step 4" in capsys.readouterr().err
    assert steps(tmp_path) == [4, 10]
    assert t2t.load(tmp_path).step == 4
    assert t2t.load(tmp_path, checkpoint_path=tmp_path / "model.ckpt-10").step == 10


def test_minutes_end_a_run_and_seconds_space_its_checkpoints(toy, tmp_path, capsys, monkeypatch):
    clock = [0.0]
    real_step = train_step.TrainStep.start_steps

    def step_of_ten_seconds(*arguments):
        clock[0] += 10
        return real_step(*arguments)

    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr(train_step.TrainStep, "start_steps", step_of_ten_seconds)
    flags = ["--train_minutes=1", "--save_checkpoints_secs=25", "--log_step_count_steps=1"]
    assert (
        toy.train(tmp_path, "--schedule=train", *flags, hparams="learning_rate_warmup_steps=0") == 0
    )
    assert steps(tmp_path) == [3, 6]
    assert scalars(tmp_path, "learning_rate")[4] == pytest.approx(0.01)
    assert "--train_minutes=1 are over" in capsys.readouterr().err


def test_a_loss_that_turns_nan_stops_training_and_spares_the_checkpoints(toy, run_copy, capsys):
    flags = ["--train_steps=700", "--schedule=train"]
    assert toy.train(run_copy, *flags, hparams="learning_rate_constant=1e36") == 1
    assert re.search(
        r"at step 60\d.*Step 600 stays saved.*learning rate", capsys.readouterr().err, re.S
    )
    assert steps(run_copy) == [200, 400, 600]


@pytest.mark.parametrize(
    ("flags", "hparams", "message"),
    [
        (["--hparams_set=transformer_tiny"], "", "optimizer_adam_beta2: was 0.98, now 0.997"),
        ([], "num_heads=4", "num_heads: was 2, now 4"),
        (["--model=transformer_encoder"], "", "model: was transformer, now transformer_encoder"),
    ],
)
def test_a_second_run_with_other_settings_is_refused(
    toy, run_copy, capsys, flags, hparams, message
):
    before = contents(run_copy)
    assert toy.train(run_copy, *flags, hparams=hparams) == 2
    assert message in capsys.readouterr().err
    assert contents(run_copy) == before


def test_data_with_another_vocabulary_is_refused(toy, run_copy, tmp_path, capsys):
    other = type(toy)(tmp_path, seed=1)
    before = contents(run_copy)
    assert other.train(run_copy) == 2
    assert "inputs vocabulary: was" in capsys.readouterr().err
    assert eval.COMMAND.main([f"--output_dir={run_copy}", f"--data_dir={other.data_dir}"]) == 2
    assert "another vocabulary" in capsys.readouterr().err
    assert contents(run_copy) == before


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--t2t_user_dir=x", "--t2t_usr_dir"),
        ("--training_steps=9", "--train_steps"),
        ("--problem=translate_ende_wmt32", "translate_ende_wmt32k"),
        ("--model=transformr", "Did you mean transformer"),
        ("--hparams=hiden_size=8", "hidden_size"),
        ("--hparams=hidden_size=big", "hidden_size must be a whole number"),
        ("--hparams=num_heads=3", "num_heads=3 must divide hidden_size=32"),
        ("--hp_relu_dropout=1.5", "relu_dropout must be at least 0 and below 1"),
        ("--hp_optimizer=yellow_fin", "optimizer cannot be 'yellow_fin'"),
        ("--hp_hard_attention_k=2", "hard attention"),
        ("--hp_learning_rate_schedule=constant*fast", "cannot be 'fast'"),
        ("--gin_param=hparams.hiden_size=8", "hidden_size"),
        ("--gin_param=nothing.x=8", "Cannot read the gin settings"),
        ("--gin_file=/no/such.gin", "/no/such.gin"),
        ("--schedule=trian", "Did you mean train"),
        ("--train_steps=-1", "train_steps"),
        ("--data_dir=/no/such/data", "/no/such/data"),
        ("--cloud_mlengine", "closed"),
        ("--source=a.en", "--generate_data"),
        ("--eval_early_stopping_metric=blue", "bleu"),
        ("--hp_max_length=2", "None of the"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(toy, tmp_path, capsys, flag, message):
    assert toy.train(tmp_path / "run", "--train_steps=1", flag) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_settings_come_from_the_hparams_set_then_gin_then_flags(toy, tmp_path, capsys):
    (tmp_path / "a.gin").write_text(
        "hparams.relu_dropout = 0.3\nhparams.label_smoothing = 0.2\nhparams.filter_size = 8\n"
        "training.metrics = ['sequence_error_rate']\n"
    )
    flags = [f"--gin_file={tmp_path / 'a.gin'}", "--gin_param=hparams.label_smoothing=0.05"]
    flags += ["--hp_max_length", "4", "--schedule=test", "--xla_jit_level=1", "--worker_gpu=2"]
    more = "optimizer_multistep_accumulate_steps=8"
    assert toy.train(tmp_path / "run", *flags, hparams=more) == 0
    saved = json.loads((tmp_path / "run" / "hparams.json").read_text())
    keys = ["optimizer_adam_beta2", "relu_dropout", "label_smoothing", "filter_size", "max_length"]
    assert [saved[key] for key in keys] == [0.98, 0.3, 0.05, 64, 4]
    assert "hparams.relu_dropout = 0.3" in (tmp_path / "run" / "operative_config.gin").read_text()

    output = capsys.readouterr()
    assert json.loads(output.out).keys() == {
        "step", "loss", "neg_log_perplexity", "accuracy", "sequence_error_rate",
        "partial", "examples", "decoded_examples",
    }  # fmt: skip
    assert "--xla_jit_level is no longer needed" in output.err
    assert "4,096 tokens in 16 parts" in output.err
    assert re.search(
        r"Skipping \d+ of [\d,]+ training examples: longer than max_length=4", output.err
    )


@pytest.mark.slow
def test_a_warm_start_reports_and_starts_afresh_unless_asked(toy, toy_run, tmp_path, capsys):
    flags = [f"--warm_start_from={toy_run / 'model.ckpt-600'}", "--schedule=train"]
    deeper = "num_decoder_layers=2"
    assert toy.train(tmp_path / "a", *flags, "--train_steps=1", hparams=deeper) == 0
    log = capsys.readouterr().err
    source, started = tensors(toy_run, 600), tensors(tmp_path / "a", 1)
    assert f"loaded {len(source)} of {len(started)} weights" in log
    assert "decoder/layer_1/feed_forward/network/output/kernel is not in the checkpoint" in log
    assert all(np.array_equal(source[name], started[name]) for name in source)  # The rate is 0.

    assert toy.train(tmp_path / "b", *flags, "--train_steps=601", "--warm_start_optimizer") == 0
    assert "1/601" not in capsys.readouterr().err.replace("601/601", "")
    assert toy.train(tmp_path / "c", *flags, hparams="filter_size=8") == 2


def test_averages_are_means_and_training_resumes_from_them(toy, toy_run, tmp_path):
    folder = tmp_path / "average"
    assert avg_all.COMMAND.main([f"--model_dir={toy_run}", f"--output_dir={folder}", "--n=2"]) == 0
    assert steps(folder) == [400, 600]
    first, second = tensors(toy_run, 400), tensors(toy_run, 600)
    for name, mean in tensors(folder, 600).items():
        np.testing.assert_allclose(mean, (first[name] + second[name]) / 2, atol=1e-6)
    assert toy.train(folder, "--train_steps=620", "--schedule=train") == 0
    assert scalars(folder, "loss")[620] < 0.5


def test_the_average_of_equal_checkpoints_is_that_checkpoint(run_copy, tmp_path, capsys):
    for step in (700, 800):
        shutil.copy(*(checkpoint.native_path(str(run_copy), n) for n in (600, step)))
    flags = [f"--model_dir={run_copy}", "--n=3", "--min_steps=600"]
    assert avg_all.COMMAND.main([*flags, f"--output_dir={tmp_path / 'average'}"]) == 0
    mean = tensors(tmp_path / "average", 800)
    assert all(np.array_equal(mean[name], one) for name, one in tensors(run_copy, 600).items())
    assert avg_all.COMMAND.main([*flags, f"--output_dir={run_copy}"]) == 2
    assert avg_all.COMMAND.main([*flags, "--n=4", f"--output_dir={tmp_path / 'other'}"]) == 2
    assert "has 3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--n=3", "with --n=2"),
        ("--min_steps=400", "before --min_steps=400"),
        ("source", "of another run"),
        ("training", "not averages"),
    ],
)
def test_averaging_again_leaves_nothing_stale(run_copy, tmp_path, capsys, change, message):
    folder = tmp_path / "average"
    flags = [f"--model_dir={run_copy}", f"--output_dir={folder}", "--n=2"]
    assert avg_all.COMMAND.main(flags) == 0
    paths = {step: checkpoint.native_path(str(run_copy), step) for step in (200, 400, 600, 800)}
    shutil.copy(paths[600], paths[800])
    assert avg_all.COMMAND.main(flags) == 0  # The run has only trained on.
    assert steps(folder) == [400, 600, 800]

    if change == "source":
        os.replace(paths[200], paths[400])
    elif change == "training":
        shutil.copy(paths[800], checkpoint.native_path(str(folder), 900))
    before = contents(folder)
    assert avg_all.COMMAND.main(flags + [change] * change.startswith("--")) == 2
    assert message in capsys.readouterr().err
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("schedule", "folder"), [("continuous_eval", "eval"), ("evaluate_on_train_data", "eval_train")]
)
def test_schedules_that_evaluate(toy, run_copy, capsys, schedule, folder):
    shutil.rmtree(run_copy / "eval")
    assert toy.train(run_copy, f"--schedule={schedule}", "--train_steps=600", "--eval_steps=2") == 0
    scores = json.loads(capsys.readouterr().out)
    assert scalars(run_copy / folder, "loss") == {600: pytest.approx(scores["loss"])}


@pytest.mark.slow
def test_schedules_that_decode(toy, run_copy, tmp_path, capsys):
    (tmp_path / "in").write_text("red dog\n")
    flags = [f"--decode_from_file={tmp_path / 'in'}", "--decode_hparams=decode_timeout_mins=0"]
    assert toy.train(run_copy, "--schedule=continuous_decode_from_file", *flags) == 0
    assert capsys.readouterr().out == "dog red\n"
    flags = ["--train_steps=600", "--decode_hparams=num_samples=3"]
    assert toy.train(run_copy, "--schedule=train_eval_and_decode", *flags) == 0
    assert [len(line.split("\t")) for line in capsys.readouterr().out.splitlines()] == [3, 3, 3, 1]


def test_a_schedule_decodes_with_the_problems_defaults(toy, run_copy, tmp_path, capsys):
    stored = json.loads((run_copy / "run.json").read_text())
    stored["task"]["decode_hparams"] = {"return_beams": True, "beam_size": 3}
    (run_copy / "run.json").write_text(json.dumps(stored))
    (tmp_path / "in").write_text("red dog\n")
    flags = [f"--decode_from_file={tmp_path / 'in'}", "--decode_hparams=decode_timeout_mins=0"]
    assert toy.train(run_copy, "--schedule=continuous_decode_from_file", *flags) == 0
    assert len(capsys.readouterr().out.split("\t")) == 3


@pytest.mark.slow
def test_the_best_checkpoint_is_exported_when_training_ends(toy, run_copy):
    assert toy.train(run_copy, "--train_steps=600", "--export_saved_model") == 0
    (version,) = (run_copy / "export" / "best").iterdir()
    assert (version / "saved_model.pb").exists()
    exported = t2t.load(version)
    assert exported.step == checkpoint.read_best(str(run_copy)).step
    assert exported.decode(["red dog"]) == ["dog red"]


def test_a_signal_saves_the_step_before_training_ends(toy, tmp_path, capsys, monkeypatch):
    real_step = train_step.TrainStep.start_steps

    def step_with_signal(self, batches, step, rate):
        if step == 2:
            os.kill(os.getpid(), signal.SIGTERM)
        return real_step(self, batches, step, rate)

    monkeypatch.setattr(train_step.TrainStep, "start_steps", step_with_signal)
    assert toy.train(tmp_path, "--schedule=train", "--train_steps=50") == 1
    assert "SIGTERM ended training at step 3" in capsys.readouterr().err
    assert steps(tmp_path) == [3]


def test_help_and_settings_need_no_tensorflow():
    script = """
import pkgutil, sys
import t2t
from t2t.bin import decoder, trainer
assert trainer.COMMAND.main(["--registry_help"]) == decoder.COMMAND.main(["--help"]) == 0
assert trainer.COMMAND.main(["--problem=g2p_cmudict", "--output_dir=x", "--hp_num_heads=5"]) == 2
for folder in ["io", "text", "metrics", "hparams", "data_generators", "bin"]:
    for module in pkgutil.iter_modules([f"{t2t.__path__[0]}/{folder}"]):
        __import__(f"t2t.{folder}.{module.name}")
assert not {"tensorflow", "keras"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for name in ("transformer_encoder", "transformer_big", "g2p_cmudict", "--decode_from_file"):
        assert name in result.stdout
