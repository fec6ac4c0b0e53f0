"""Filterbanks and a model of speech against what the original computed."""

import json
import shutil

import numpy as np
import pytest

import t2t
from t2t import registry, settings
from t2t.data_generators import filterbanks
from t2t.io import example, tfrecord
from t2t.pipeline import blocks
from tests.models.tiny import assert_close
from tests.oracle.recorded import FIXTURES

NAMES = {"problem": "librispeech_clean_small", "model": "transformer"}
TRANSCRIPTS = ["A B", "IT'S", "NO"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    shutil.unpack_archive(FIXTURES / "speech.tar.xz", folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def waveforms(folder):
    [shard] = folder.glob("*-dev-*")
    return [example.parse_floats(one, "waveforms") for one in tfrecord.read_records(shard)]


@pytest.mark.parametrize("name", ["default", "other"])
def test_filterbanks_are_the_originals(name, folder, waveforms):
    recorded = np.load(folder / f"{name}.npz")
    changes = json.loads(recorded["hparams"].item())
    hparams = settings.build_hparams("transformer_librispeech").replace(**changes)
    registry.problem("librispeech").get_hparams(hparams)
    found = filterbanks.model_inputs(waveforms[0], hparams)
    assert found.shape == recorded["inputs"].shape
    assert_close(found, recorded["inputs"], 1e-4)


def test_a_padded_batch_gives_the_originals_numbers_for_each_recording_alone(folder, waveforms):
    expected = json.loads((folder / "expected.json").read_text())
    loaded = t2t.load(folder, data_dir=folder, **NAMES)
    [block] = loaded.split("eval").examples("eval").read()
    batch = blocks.to_batch(block, {"inputs": 40})
    logits = np.asarray(loaded.engine.run("logits", loaded.engine.models[0], batch).logits)
    for found, wanted in zip(logits, expected["logits"], strict=True):
        assert_close(found[: len(wanted), :32], wanted, 1e-4)

    lengths = np.array([len(text) + 1 for text in TRANSCRIPTS])
    scores = loaded.score([(one, 16_000) for one in waveforms], TRANSCRIPTS)
    assert_close(-np.array(scores) / lengths, expected["losses"], 1e-4)


@pytest.mark.full
def test_eval_gives_the_originals_loss(folder):
    losses = json.loads((folder / "expected.json").read_text())["losses"]
    mean = np.average(losses, weights=[len(text) + 1 for text in TRANSCRIPTS])
    scores = t2t.evaluate(output_dir=folder, data_dir=folder, **NAMES)
    assert scores["neg_log_perplexity"] == pytest.approx(-mean, abs=1e-4)
