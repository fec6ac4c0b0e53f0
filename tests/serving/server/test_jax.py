"""A process on JAX writes the SavedModel that TensorFlow would, and answers as its graph does."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from t2t import backend, settings
from t2t.compat.usr_dir import import_usr_dir
from t2t.errors import UserError
from t2t.exporting import exports, worker
from t2t.inference.decode_hparams import decode_hparams
from t2t.io.example import serialize
from t2t.serving.server import loading
from t2t.serving.server.engine_backend import EngineBackend
from t2t.serving.server.options import Limits, Options
from t2t.serving.server.saved_model_backend import SavedModelBackend
from tests.export.test_saved_model import LABELS, PAIRS, write_run

pytestmark = [
    pytest.mark.jax,
    pytest.mark.slow,
    pytest.mark.skipif(backend.NAME != "jax", reason="On TensorFlow, the graph serves."),
]

WITHOUT_TENSORFLOW = """
import json, os, sys
os.environ["T2T_BACKEND"] = "tensorflow"
sys.modules["tensorflow"] = None
import t2t
print(json.dumps(t2t.load(sys.argv[1], backend="jax").nbest(["a b c"])[0][0].score))
"""


def export(folder, options, *run):
    made = exports.write(*write_run(folder, *run), str(folder / "export"), decode_hparams(options))
    return made, Options(made, limits=Limits(max_batch_size=1))


def assert_answers_as_the_graph(made, options):
    served, graph = loading.load(made, options).backend, SavedModelBackend(made, 1, 0.0)
    assert isinstance(served, EngineBackend)
    rows = [[3, 4, 5, 1], [1], [9, 1]]
    records = [serialize({"inputs": ids, "batch_prediction_key": [len(ids)]}) for ids in rows]
    found, expected = (
        one.run("serving_default", {"input": np.array(records, object)}) for one in (served, graph)
    )
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, atol=1e-4, err_msg=key, strict=True)
        assert served.signatures["serving_default"].outputs[key].fits(values.shape)
    return expected


def test_a_users_model_with_gin_settings(tmp_path, forget_usr_dirs, caplog, monkeypatch):
    import_usr_dir(Path(__file__).parents[3] / "examples/custom_model")
    settings.load_gin([], ["hparams.hidden_size = 4"])  # The run's own overrides say 8.
    search = "beam_size=2,return_beams=True,extra_length=3"
    made, options = export(tmp_path, search, PAIRS, "", "gru_attention")
    settings.load_gin([], [])
    assert_answers_as_the_graph(made, options)

    monkeypatch.setattr("t2t.registry.list_models", list)  # As without the usr_dir.
    assert isinstance(loading.load(made, options).backend, SavedModelBackend)
    assert "so it runs on TensorFlow" in caplog.text


def test_a_classifier_which_also_loads_without_tensorflow(tmp_path):
    made, options = export(tmp_path, "", LABELS, "", "transformer_encoder")
    expected = assert_answers_as_the_graph(made, options)
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_TENSORFLOW, made])
    assert json.loads(printed) == pytest.approx(expected["scores"][0], abs=1e-4)


def test_a_mistake_that_the_other_process_finds_is_named(tmp_path):
    experiment, chosen = write_run(tmp_path, LABELS, "", "transformer_encoder")
    Path(chosen.path).write_bytes(b"damaged")
    with pytest.raises(UserError, match="is damaged"):
        worker.write_saved_model(experiment, chosen, decode_hparams(), str(tmp_path))
