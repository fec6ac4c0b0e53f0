"""Choosing a back end, JAX without TensorFlow, and a run that moves between the two."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import t2t
from t2t import backend, runtime
from t2t.bin import trainer
from t2t.errors import UserError

OTHER = next(name for name in runtime.BACKENDS if name != backend.NAME)
SIGN = """
import gin
import tensorflow as tf

from t2t.training.optimizers import Optimizer


@gin.register
class TfSign(Optimizer):
    def __init__(self):
        super().__init__("sign")

    def build(self, weights):
        self.count = self.add_state("count", tf.constant(0))

    def apply(self, weights, gradients, rate, updates):
        self.count.assign_add(1)
        for name, weight in weights.items():
            weight.assign_sub(rate * tf.sign(gradients[name]))
"""


def run(program, *flags, text=None, **environment):
    command = [Path(sys.executable).with_name(program), *flags]
    done = subprocess.run(
        command, input=text, capture_output=True, encoding="utf-8", env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--backend=torch"], "Unknown back end 'torch'. t2t has: tensorflow, jax"),
        (["--backend=jax", "--ps_replicas=1"], "--ps_replicas belongs to TensorFlow"),
        (["--shard_weights"], "--shard_weights needs --backend=jax"),
    ],
)
def test_flags_that_do_not_fit_the_back_end_are_refused(flags, message, toy, tmp_path, capsys):
    assert trainer.COMMAND.main(toy.flags(tmp_path, *flags)) == 2
    assert message in capsys.readouterr().err


@pytest.mark.jax
def test_a_process_cannot_change_its_back_end(tmp_path):
    with pytest.raises(UserError, match=f"already runs Keras on {backend.NAME}"):
        t2t.load(tmp_path, backend=OTHER)


@pytest.mark.jax
def test_an_optimizer_that_calls_tensorflow_trains_there_and_is_explained_on_jax(
    toy, tmp_path, capsys, forget_usr_dirs
):
    (tmp_path / "sign").mkdir()
    (tmp_path / "sign/__init__.py").write_text(SIGN)
    flags = [f"--t2t_usr_dir={tmp_path / 'sign'}", "--gin_param=training.optimizer = @TfSign()"]
    status = toy.train(tmp_path / "run", *flags, "--train_steps=2", "--schedule=train")
    if backend.NAME == "jax":
        assert status == 2
        assert "sign/__init__.py, line 19, calls TensorFlow" in capsys.readouterr().err
    else:
        assert load_file(tmp_path / "run/model.ckpt-2.safetensors")["state/sign/count"] == 2


@pytest.mark.jax_only
def test_jax_trains_evaluates_and_decodes_where_tensorflow_cannot_be_imported(toy, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported.')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = {"PYTHONPATH": path, "T2T_BACKEND": "", "JAX_NUM_CPU_DEVICES": "1"}
    flags = [f"--output_dir={tmp_path / 'run'}", "--backend=jax"]
    training = toy.flags(
        tmp_path / "run",
        "--train_steps=600",
        "--backend=jax",
        hparams="layer_prepostprocess_dropout=0.02",
    )
    trained = json.loads(run("t2t-trainer", *training, **environment).stdout)
    assert trained["bleu"] > 90
    assert json.loads(run("t2t-eval", *flags, **environment).stdout) == pytest.approx(trained)
    decoded = run("t2t-decoder", *flags, text="red dog runs\n", **environment)
    assert decoded.stdout == "runs dog red\n"


@pytest.mark.jax_only
def test_a_run_moves_to_tensorflow_and_back_between_two_updates(toy, tmp_path):
    hparams = "optimizer_adam_epsilon=0.01,optimizer_multistep_accumulate_steps=2,"
    hparams += (
        "optimizer_ema_decay=0.5,learning_rate_schedule=constant,learning_rate_constant=0.003"
    )

    def flags(folder, steps):
        own = f"--train_steps={steps}", "--schedule=train", "--xla_compile"
        every = toy.flags(tmp_path / folder, *own, hparams=hparams)
        return [one for one in every if one != "--noxla_compile"]

    assert trainer.COMMAND.main(flags("stays", 3)) == 0
    shutil.copytree(tmp_path / "stays", tmp_path / "moves")
    assert (
        "with tensorflow" in run("t2t-trainer", *flags("moves", 7), "--backend=tensorflow").stderr
    )
    for folder in ("stays", "moves"):
        assert trainer.COMMAND.main(flags(folder, 10)) == 0
    stays, moves = (
        load_file(tmp_path / n / "model.ckpt-10.safetensors") for n in ("stays", "moves")
    )
    assert stays.keys() == moves.keys()
    for name, value in stays.items():
        np.testing.assert_allclose(moves[name], value, rtol=1e-3, atol=1e-5, err_msg=name)
