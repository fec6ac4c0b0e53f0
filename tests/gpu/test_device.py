"""t2t finds the GPU, and computes on it what it computes on a CPU."""

import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import t2t
from t2t import accelerators
from t2t.models.glow.layers import HiddenConfig
from t2t.models.glow.multiscale import MultiScaleFlow
from t2t.tensors import Spec
from t2t.training.optimizers import build_optimizer
from t2t.training.train_step import TrainStep, one_device
from tests.gpu import small_transformer
from tests.gpu.small_transformer import relative_error
from tests.models.flows import disturbed

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def default_precision():
    """Glow changes it for the whole process."""
    yield
    jax.config.update("jax_default_matmul_precision", None)


def test_the_gpu_is_chosen_by_default_without_a_warning(on_gpu, pytestconfig):
    program = (
        "from t2t import backend; from tests.gpu.small_transformer import build\n"
        "[device] = build().weights[0].value.devices(); print(backend.NAME, device.platform)"
    )
    if on_gpu:
        for name in ("T2T_BACKEND", "KERAS_BACKEND"):
            os.environ.pop(name, None)
    ended = subprocess.run(
        [sys.executable, "-c", program], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert ended.stdout.split() == ["jax", "gpu" if on_gpu else "cpu"], ended.stderr
    assert "This machine has" not in ended.stderr


def test_the_driver_describes_the_gpu_as_jax_does(on_gpu):
    capability = float(jax.devices()[0].compute_capability) if on_gpu else 0
    assert accelerators._compute_capability() == int(capability)
    assert accelerators._suits_driver("jax") == on_gpu


def test_bfloat16_is_the_default_and_float32_a_choice(is_ampere_or_later):
    model = small_transformer.build()
    assert model.compute_dtype == ("bfloat16" if is_ampere_or_later else "float32")
    assert {weight.dtype for weight in model.weights} == {"float32"}
    assert small_transformer.build("activation_dtype=float32").compute_dtype == "float32"


def test_float32_steps_with_dropout_equal_those_of_the_cpu():
    batch = small_transformer.batch(is_packed=True)
    spec = {name: Spec(ids.shape, "int32") for name, ids in batch.items()}
    jax.config.update("jax_default_matmul_precision", "highest")  # Not TF32.

    def train(device, start=None):
        # With a tiny epsilon, Adam would blow a gradient that is only rounding up to a full step.
        model = small_transformer.build("activation_dtype=float32,optimizer_adam_epsilon=1e-3")
        model.set_weights(start := start or model.get_weights())
        devices = one_device(devices=[device])
        step = TrainStep(model, build_optimizer(model.hparams), spec, devices=devices)
        losses = [step([batch], number, 1e-3)["loss"] for number in range(2)]
        assert model.weights[0].value.devices() == {device}
        return start, losses, list(map(np.subtract, model.get_weights(), start))

    start, losses, changes = train(jax.devices()[0])
    _, expected_losses, expected_changes = train(jax.devices("cpu")[-1], start)
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-4)
    assert relative_error(changes, expected_changes) < 1e-2


def test_a_corpus_is_learned_decoded_and_resumed(toy, tmp_path, on_gpu, capsys):
    hparams = "layer_prepostprocess_dropout=0.02" + ("" if on_gpu else ",activation_dtype=bfloat16")
    sources = toy.sources[:100]
    for steps in (600, 610):  # Ten steps alone would learn nothing.
        flags = [f"--train_steps={steps}", "--local_eval_frequency=0"]
        assert toy.train(tmp_path, *flags, hparams=hparams) == 0
        scores = json.loads(capsys.readouterr().out.splitlines()[-1])
        assert scores["step"] == steps and scores["accuracy"] > 0.95
    model = t2t.load(tmp_path)
    for beam_size in (1, 4):
        outputs = model.decode(sources, beam_size=beam_size)
        assert sum(map(str.__eq__, outputs, map(toy.answer, sources))) >= 90


def test_glow_inverts():
    flow = MultiScaleFlow(
        (16, 16, 3), 2, 2, HiddenConfig(64), is_affine=True, learns_top_prior=True, name="flow"
    )
    disturbed(flow, 0.01)
    x = np.random.default_rng(0).normal(size=(8, 16, 16, 3)).astype("float32")
    latents = jax.jit(lambda x: flow.encode(x).latents)(x)
    restored = jax.jit(lambda latents: flow.decode(lambda level, prior: latents[level]))(latents)
    assert relative_error(restored, x) < 2e-5  # TF32 would give about 1e-3.
