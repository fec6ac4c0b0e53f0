import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import t2t
from t2t import settings
from t2t.bin import decoder, exporter
from t2t.checkpoints import store
from t2t.checkpoints.checkpoint import Snapshot
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.models.weights import named_weights
from t2t.text.byte_encoder import ByteTextEncoder

LINES = ["A dog runs.", "", "Grüße"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Random weights at steps 1 and 2, for a problem that is registered nowhere."""
    folder = str(tmp_path_factory.mktemp("run"))
    hparams = settings.build_hparams("transformer_tiny", "hidden_size=32,num_hidden_layers=1")
    encoders = {"inputs": ByteTextEncoder(), "targets": ByteTextEncoder()}
    task = Task(dict.fromkeys(encoders, ModalityType.SYMBOL), dict.fromkeys(encoders, 258))
    experiment = Experiment(folder, "gone", "transformer", None, hparams, None, task, encoders)
    experiment.save()
    weights, random = named_weights(experiment.build_model()), np.random.default_rng(0)
    for step in (1, 2):
        values = {n: random.normal(0, 0.3, w.shape).astype("float32") for n, w in weights.items()}
        store.write(folder, Snapshot(step, values))
    return folder


def export(run, folder, *flags):
    arguments = [f"--output_dir={run}", f"--export_dir={folder}", "--format=ctranslate2", *flags]
    assert exporter.COMMAND.main(arguments) == 0
    return max(folder.iterdir(), key=lambda path: int(path.name))


def test_an_export_stands_alone_and_decodes_as_the_run_does(run, tmp_path, capsys):
    copy = shutil.copytree(run, tmp_path / "run")
    version = export(copy, tmp_path / "exports")
    assert capsys.readouterr().out == f"{version}\n"
    shutil.rmtree(copy)
    moved = shutil.move(version, tmp_path / "moved")

    (tmp_path / "in").write_text("\n".join(LINES))
    outputs = []
    for folder in (moved, run):
        flags = [f"--output_dir={folder}", f"--decode_from_file={tmp_path / 'in'}"]
        assert decoder.COMMAND.main([*flags, "--decode_hparams=beam_size=1,extra_length=3"]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]
    assert outputs[0].strip()


def test_versions_rise_and_the_highest_is_loaded(run, tmp_path):
    first = export(run, tmp_path)
    export(run, tmp_path, f"--checkpoint_path={run}/model.ckpt-1")
    assert len(os.listdir(tmp_path)) == 2
    assert (t2t.load(first).step, t2t.load(tmp_path).step) == (2, 1)


def test_int8_is_smaller_and_scores_nearly_the_same(run, tmp_path):
    versions = [export(run, tmp_path), export(run, tmp_path, "--quantize=int8")]
    full, small = ((one / "ctranslate2/model.bin").stat().st_size for one in versions)
    assert small < full
    exact, rough = (t2t.load(one).score(LINES, LINES[::-1]) for one in versions)
    assert rough != exact
    assert rough == pytest.approx(exact, rel=0.02)


def test_converting_and_decoding_import_no_framework(run, tmp_path):
    script = (
        "import sys, t2t\n"
        "for model in t2t.load(sys.argv[1]), t2t.load(sys.argv[2], engine='ctranslate2'):\n"
        "    print(ascii(model.decode(['A dog'], extra_length=2)))\n"
        "assert not {'tensorflow', 'keras', 'torch', 'transformers'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, str(export(run, tmp_path)), run]
    from_export, from_run = subprocess.check_output(command, text=True).splitlines()
    assert from_export == from_run


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--quantize=int8"], "--format=ctranslate2"),
        (["--export_as_tfhub"], "hub.load takes a SavedModel"),
        (["--decode_hparams=return_alignments=True"], "outputs and scores only"),
        (["--hparams=filter_size=7"], "does not fit"),
        (["--format=ctranslate2", "--hparams=proximity_bias=True"], "proximity_bias"),
        (["--format=ctranslate2", "--hparams=filter_size=7"], "does not fit"),
        (["--format=ctranslate2", "--decode_hparams=top_k=3,seed=1"], "from a seed"),
    ],
)
def test_a_refused_export_leaves_nothing(run, tmp_path, capsys, flags, message):
    assert exporter.COMMAND.main([f"--output_dir={run}", f"--export_dir={tmp_path}", *flags]) == 2
    assert message in capsys.readouterr().err
    assert not os.listdir(tmp_path)


def test_misuse_and_damage_are_named(run, tmp_path):
    version = export(run, tmp_path)
    for call, message in [
        (lambda: t2t.load(version, engine="tensorflow"), "export for the engine ctranslate2"),
        (lambda: t2t.load(version, hparams="num_heads=2"), "fixes num_heads"),
        (lambda: t2t.load([run, version]), "is an export"),
        (lambda: t2t.load([run, run], engine="ctranslate2"), "ensembles"),
        (lambda: t2t.load(version).decode(["a"], temperature=1.0, seed=1), "seed"),
    ]:
        with pytest.raises(UserError, match=message):
            call()

    os.truncate(version / "ctranslate2/model.bin", 1000)
    with pytest.raises(UserError, match="cannot load"):
        t2t.load(version)
    manifest = json.loads((version / "export.json").read_text())
    (version / "export.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(UserError, match="newer t2t"):
        t2t.load(version)


def test_an_export_from_before_searches_were_stored_opens(run, tmp_path):
    version = export(run, tmp_path, "--decode_hparams=beam_size=1,extra_length=3")
    short = t2t.load(version).decode(LINES)
    manifest = {"format_version": 1, "format": "ctranslate2", "step": 2, "quantize": None}
    (version / "export.json").write_text(json.dumps(manifest))
    old = t2t.load(version)
    assert old.decode(LINES, beam_size=1, extra_length=3) == short != old.decode(LINES)


def test_a_saved_model_of_the_original_is_told_from_a_run(tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1/saved_model.pbtxt").touch()
    for folder in (tmp_path, tmp_path / "1"):
        with pytest.raises(UserError, match="t2t-server"):
            t2t.load(folder)
