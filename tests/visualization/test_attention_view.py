import base64
import json
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import t2t
from t2t.bin import visualize as command
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.inference.keras_engine import KerasEngine
from t2t.inference.loaded_model import LoadedModel
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.class_label_encoder import ClassLabelEncoder
from t2t.text.text_encoder import TextEncoder
from t2t.visualization import AttentionPage, visualize
from t2t.visualization.attention_view import tokens
from tests.models.tiny import LABELS, PAIRS, TEXT, eagerly, tiny_model


def content(html):
    data = json.loads(re.search(r'id="data">(.*?)</script>', html)[1])
    for kind, packed in data["weights"].items():
        values = np.frombuffer(base64.b64decode(packed["base64"]), "<u2") / 65535
        data[kind] = values.reshape(packed["shape"])
    return data


def loaded(task, changes=""):
    model = tiny_model(task, changes)
    targets = ClassLabelEncoder(["x", "y", "z"]) if task.is_classification else TextEncoder()
    encoders = {"inputs": TextEncoder(), "targets": targets}
    run = Experiment("", "toy", "transformer", None, model.hparams, None, task, encoders)
    return LoadedModel(run, KerasEngine([model]), 0), model


def test_the_command_shows_the_models_own_output(toy_run, capsys):
    flags = [f"--output_dir={toy_run}", "--html_file=-", "--decode_hparams=beam_size=1"]
    assert command.COMMAND.main([*flags, "--input=red dog runs"]) == 0
    data = content(capsys.readouterr().out)
    assert data["output"] == "runs dog red"
    assert data["inputs"] == ["red_", "dog_", "runs_", "<EOS>_"]
    assert data["outputs"] == ["runs_", "dog_", "red_", "<EOS>_"]
    assert data["cross"][0].mean(axis=0)[:3, :3].argmax(axis=1).tolist() == [2, 1, 0]
    assert not np.triu(data["decoder"], 1).any()
    assert command.COMMAND.main([*flags, "--input=" + "red " * 300]) == 2
    assert "301 tokens, and the view shows at most 256" in capsys.readouterr().err


def test_a_given_target_shows_the_models_weights():
    model, network = loaded(PAIRS, "num_hidden_layers=2")
    with eagerly():
        data = content(visualize(model, "3 4", "5 6 7").html)
    ids = {"inputs": np.array([[5, 6, 1]], "int32"), "targets": np.array([[7, 8, 9, 1]], "int32")}
    for kind, layers in network.attention_weights(ids).items():
        np.testing.assert_allclose(data[kind], np.concatenate(layers), atol=1e-4)


def test_language_models_and_classifiers_show_what_they_have():
    language_model, _ = loaded(TEXT)
    data = content(visualize(language_model, "3 4", "5").html)
    assert (list(data["weights"]), data["outputs"]) == (["decoder"], ["3", "4", "5", "<EOS>"])
    with pytest.raises(UserError, match="This is a language model"):
        language_model.align(["3"], ["4"])

    from t2t.models.transformer.encoder import TransformerEncoder

    network = tiny_model(LABELS, model_class=TransformerEncoder)
    classifier = LoadedModel(loaded(LABELS)[0].experiment, KerasEngine([network]), 0)
    page = visualize(classifier, "3 4")
    assert (list(content(page.html)["weights"]), page.output) == (
        ["encoder"],
        classifier.decode(["3 4"])[0],
    )
    with pytest.raises(UserError, match="Give none"):
        visualize(classifier, "3 4", "x")


def test_padding_is_trimmed_and_rows_are_normalised():
    weights = {"cross": [np.array([[[0.1, 0.3, 0.6], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]])]}
    page = AttentionPage.build(["a", "b", "<pad>"], ["c", "d", "<pad>_"], weights, "", "")
    np.testing.assert_allclose(content(page.html)["cross"], [[[[0.25, 0.75], [0, 0]]]], atol=1e-4)
    assert tokens(ByteTextEncoder(), ByteTextEncoder().encode("aü")) == ["a", r"\xc3", r"\xbc"]


@pytest.mark.slow
def test_the_originals_notebook_runs_with_a_folder_for_its_session(toy, toy_run, monkeypatch):
    from tensor2tensor.visualization import attention, visualization

    shown = []
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=shown.append))
    visualizer = visualization.AttentionVisualizer(
        "transformer_multi30k", "transformer", toy.data_dir, "parallel_text"
    )
    output, inputs, outputs, matrices = visualizer.get_vis_data_from_string(toy_run, "red dog")
    assert (output, [layers[0].shape for layers in matrices]) == ("dog red", [(1, 2, 3, 3)] * 3)
    attention.show(inputs, outputs, *matrices)
    same = content(visualize(t2t.load(toy_run), "red dog", "dog red").html)
    assert content(shown[0].html)["weights"] == same["weights"]
    with pytest.raises(UserError, match="run folder"):
        visualizer.get_vis_data_from_string(object(), "red dog")
