"""The functions do what the commands do, and leave the process as they found it."""

import concurrent.futures
import gc
import json
import logging
import os
import random
import signal
import subprocess
import sys
import threading

import gin
import keras
import numpy as np
import pytest
from safetensors.numpy import load_file

import t2t
from t2t import registry, runtime, settings
from t2t.bin import eval as eval_command
from t2t.errors import UserError
from t2t.training import train_step

TINY = {"hidden_size": 8, "filter_size": 8, "num_heads": 1, "num_hidden_layers": 1}


@pytest.fixture
def keywords(toy):
    return {
        "problem": "parallel_text",
        "data_dir": toy.data_dir,
        "hparams": TINY | {"batch_size": 64},
        "train_steps": 3,
        "random_seed": 1,
        "xla_compile": False,
        "schedule": "train",
    }


def weights(folder):
    found = load_file(folder / "model.ckpt-3.safetensors")
    return {name: value.tobytes() for name, value in found.items()}


def process_state():
    gc.collect()  # It ends the input threads that earlier tests dropped.
    logger = logging.getLogger("t2t")
    return {
        "environment": dict(os.environ),
        "gin": gin.config_str(),
        "random": (random.getstate(), np.random.get_state()[1].tolist()),
        "policy": keras.config.dtype_policy().name,
        "signals": [signal.getsignal(one) for one in (signal.SIGINT, signal.SIGTERM)],
        "logging": (logger.level, logger.propagate, list(logger.handlers)),
        "threads": [one for one in threading.enumerate() if one.name.startswith("t2t")],
    }


def test_evaluate_returns_what_the_command_prints(toy_run, capsys):
    scores = t2t.evaluate(output_dir=toy_run, eval_steps=1)
    assert capsys.readouterr().out == ""
    assert eval_command.COMMAND.main([f"--output_dir={toy_run}", "--eval_steps=1"]) == 0
    assert scores == json.loads(capsys.readouterr().out)
    assert scores["chrf"] > 90


def test_datagen_forgets_the_options_of_an_earlier_call(toy, tmp_path):
    given = {"problem": "parallel_text", "source": toy.folder / "source"}
    given["target"] = toy.folder / "target"
    t2t.datagen(**given, data_dir=tmp_path / "other", vocab_type="characters", random_seed=5)
    t2t.datagen(**given, data_dir=tmp_path / "data")

    def shards(folder):
        return {path.name: path.read_bytes() for path in folder.glob("*-of-*")}

    assert shards(tmp_path / "data") == shards(toy.data_dir) != shards(tmp_path / "other")


def test_a_call_neither_sees_nor_changes_the_programs_settings(keywords, tmp_path):
    logging.getLogger("t2t").setLevel(logging.NOTSET)
    gin.bind_parameter("t2t.training.optimizer", print)
    gin.bind_parameter("t2t.hparams.no_such_key", 1)
    before = process_state()
    with pytest.raises(UserError, match="Did you mean hidden_size"):
        t2t.train(**keywords, output_dir=tmp_path, gin_param="hparams.hiden_size = 4")
    assert process_state() == before
    assert settings.TrainingParts().optimizer is print


def test_progress_is_shown_unless_the_program_has_chosen_a_level(toy, capsys, monkeypatch):
    logger = logging.getLogger("t2t")
    monkeypatch.setattr(logger, "propagate", False)  # To pytest's handlers.
    for level, lines in [(logging.NOTSET, 1), (logging.NOTSET, 1), (logging.WARNING, 0)]:
        logger.setLevel(level)
        t2t.datagen(problem="parallel_text", data_dir=toy.data_dir)
        assert capsys.readouterr().err.count("is kept") == lines


def test_what_a_started_back_end_cannot_change_is_refused(tmp_path, monkeypatch):
    keras.ops.ones(1)
    monkeypatch.setattr(runtime, "_started_with", {})
    other = "jax" if runtime.backend() == "tensorflow" else "tensorflow"
    with pytest.raises(UserError, match=f"cannot change to {other}"):
        t2t.evaluate(output_dir=tmp_path, backend=other)
    for name in ("intra_op_parallelism_threads", "inter_op_parallelism_threads"):
        with pytest.raises(UserError, match=f"--{name} comes too late"):
            t2t.evaluate(output_dir=tmp_path, **{name: 97})
    monkeypatch.setattr(runtime.accelerators, "has_nvidia_gpu", lambda: True)
    with pytest.raises(UserError, match="--worker_gpu=0 comes too late"):
        t2t.evaluate(output_dir=tmp_path, worker_gpu=0)


def test_each_call_gets_the_names_of_its_own_usr_dir(tmp_path, forget_usr_dirs):
    for size in (1, 2):
        (folder := tmp_path / f"sizes_{size}").mkdir()
        (folder / "__init__.py").write_text(
            "from t2t import registry\nfrom t2t.hparams import HParams\n"
            f"registry.register_hparams('mine')(lambda: HParams(size={size}))\n"
        )
    for size in (1, 2, 1):
        t2t.datagen(problem="parallel_text", only_list=True, t2t_usr_dir=tmp_path / f"sizes_{size}")
        assert registry.hparams("mine").size == size


_SCRIPT = """
import json, logging, os, sys
import t2t
from t2t.errors import UserError

keywords = json.loads(sys.argv[1])
with open("lines", "w") as file:
    file.writelines(f"line {n % 97} of {n}\\n" for n in range(30_000))
t2t.datagen(problem="parallel_text", data_dir="data", source="lines", target="lines", vocab_size=99)
assert not {"keras", "tensorflow", "jax"} & set(sys.modules)
environment = dict(os.environ)
try:  # No back end has started, so these choices bind no later call.
    t2t.evaluate(output_dir="none", backend="jax", inter_op_parallelism_threads=7)
except UserError:
    pass
print(t2t.train(**keywords, output_dir="fresh", inter_op_parallelism_threads=2))
assert os.path.exists(t2t.export(output_dir="fresh") + "/saved_model.pb")
assert os.environ == environment and not logging.root.handlers
"""


@pytest.mark.slow
@pytest.mark.jax
@pytest.mark.full
def test_a_training_is_that_of_a_fresh_process_whatever_came_before(
    keywords, tmp_path, monkeypatch
):
    script = tmp_path / "script.py"  # It has no guard, and datagen starts workers.
    script.write_text(_SCRIPT)
    fresh = subprocess.run(
        [sys.executable, script, json.dumps(keywords, default=str)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert fresh.stdout == "{'step': 3}\n", fresh.stderr

    def graphs():
        return sum(type(one).__name__ in ("FuncGraph", "Transformer") for one in gc.get_objects())

    def interrupted(self, *arguments):
        signal.raise_signal(signal.SIGINT)
        return start_steps(self, *arguments)

    monkeypatch.setattr(runtime, "_started_with", {})
    keras.config.set_dtype_policy("mixed_bfloat16")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    try:
        first_name, before = keras.layers.Identity().name, process_state()
        other = keywords | {"random_seed": 2, "gin_param": ["hparams.label_smoothing = 0.5"]}
        start_steps = train_step.TrainStep.start_steps
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(train_step.TrainStep, "start_steps", interrupted)
            t2t.train(**other, output_dir=tmp_path / "other")
        assert (tmp_path / "other" / "model.ckpt-1.safetensors").exists()
        failing = keywords | {"schedule": None, "eval_early_stopping_metric": "chrF"}
        with pytest.raises(UserError, match="Did you mean chrf") as kept:
            t2t.train(**failing, output_dir=tmp_path / "run")
        assert kept.traceback and process_state() == before
        graphs_before = graphs()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            assert pool.submit(t2t.train, **keywords, output_dir=tmp_path / "run").result()
        assert graphs() <= graphs_before
        assert process_state() == before
        assert keras.layers.Identity().name != first_name
    finally:
        keras.config.set_dtype_policy("float32")
        signal.signal(signal.SIGINT, handler)
    assert weights(tmp_path / "run") == weights(tmp_path / "fresh")
