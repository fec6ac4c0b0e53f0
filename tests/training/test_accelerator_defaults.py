"""What changes on an accelerator, which a CPU stands in for."""

import json
import re
import threading

import pytest
from safetensors.numpy import load_file
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from t2t import backend, registry, settings
from t2t.bin import trainer
from t2t.checkpoints import store
from t2t.data_generators import lengths
from t2t.models.transformer.model import Transformer
from t2t.training.train_step import TrainStep
from tests.models import tiny

SMALL = "hidden_size=8,filter_size=8,num_heads=1,num_hidden_layers=1"


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(backend, "accelerator", lambda: "gpu")
    monkeypatch.setattr(backend, "has_fast_bfloat16", lambda: True)


def dtype_of(changes, saved=None, model=Transformer):
    hparams = settings.build_hparams("transformer_base", f"{tiny.SHRUNK},{changes}", saved)
    return model(hparams, tiny.TEXT).compute_dtype, hparams.values()


def test_a_cpu_computes_in_float32():
    assert dtype_of("")[0] == "float32"


def test_bfloat16_is_the_default_until_a_run_chooses_its_type(accelerator):
    dtype, saved = dtype_of("")
    assert (dtype, saved["activation_dtype"]) == ("bfloat16", "float32")  # A CPU can take over.
    dtype, saved = dtype_of("activation_dtype=float32")
    assert dtype == dtype_of("", saved)[0] == "float32"
    assert dtype_of("auto_bfloat16=True", saved)[0] == "bfloat16"
    assert dtype_of("gpu_automatic_mixed_precision=True")[0] == "float16"


def test_an_export_that_is_written_on_an_accelerator_is_float32(toy, tmp_path, accelerator):
    flags = ["--train_steps=0", "--schedule=train", "--export_saved_model"]
    assert toy.train(tmp_path, *flags, hparams=SMALL) == 0
    (path,) = tmp_path.glob("export/best/*/saved_model.pb")
    graph = str(SavedModel.FromString(path.read_bytes()))
    assert "type: DT_FLOAT\n" in graph
    assert not re.search(r'key: "T"\s+value {\s+type: DT_BFLOAT16', graph)


def test_a_users_layers_stay_in_float32(accelerator):
    assert dtype_of("", model=type("Mine", (registry.model("transformer"),), {}))[0] == "float32"


@pytest.mark.parametrize(
    ("flags", "per_epoch", "expected"),
    [
        ([], 1, 4096),  # The toy has about 6,000 tokens.
        ([], 40, 2048),
        (["--hparams_set=transformer_multi30k"], 1, 2048),
        (["--hp_batch_size=2048"], 1, 2048),
    ],
)
def test_only_a_default_batch_grows(
    flags, per_epoch, expected, toy, tmp_path, accelerator, monkeypatch
):
    monkeypatch.setattr(lengths, "_MIN_BATCHES_PER_EPOCH", per_epoch)
    flags = [*flags, "--problem=parallel_text", f"--data_dir={toy.data_dir}", f"--hparams={SMALL}"]
    flags += [f"--output_dir={tmp_path}", "--train_steps=0", "--schedule=train"]
    assert trainer.COMMAND.main(flags) == 0
    assert json.loads((tmp_path / "hparams.json").read_text())["batch_size"] == expected


@pytest.mark.jax
def test_steps_start_before_reports_are_read_and_while_a_checkpoint_is_written(
    toy, tmp_path, monkeypatch
):
    flags = ["--train_steps=6", "--local_eval_frequency=3", "--schedule=train"]
    assert toy.train(tmp_path / "plain", *flags, hparams=SMALL) == 0

    events, last_step_started = [], threading.Event()
    real_start, real_write = TrainStep.start_steps, store.write

    def start_steps(self, batches, step, rates):
        wait = real_start(self, batches, step, rates)
        events.append(f"start {step}")
        if step == 5:
            last_step_started.set()
        return lambda: events.append(f"read {step}") or wait()

    def write(folder, snapshot):
        assert last_step_started.wait(60)
        return real_write(folder, snapshot)

    monkeypatch.setattr(backend, "accelerator", lambda: "gpu")
    monkeypatch.setattr(TrainStep, "start_steps", start_steps)
    monkeypatch.setattr(store, "write", write)
    assert toy.train(tmp_path / "ahead", *flags, hparams=SMALL) == 0
    assert events[:6] == ["start 0", "start 1", "start 2", "read 0", "read 1", "read 2"]
    for name in ("model.ckpt-3.safetensors", "model.ckpt-6.safetensors"):
        plain, ahead = (load_file(tmp_path / run / name) for run in ("plain", "ahead"))
        assert all((plain[key] == ahead[key]).all() for key in plain)
