"""Pretrained weights give what `transformers` gave, and are refused where they would not."""

import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import safetensors.numpy

from t2t.errors import UserError
from t2t.io import hub
from t2t.models.bert import hub_names, pretrained
from t2t.text.wordpiece_encoder import Spelling, WordPieceEncoder
from tests.bert.cases import BERT, FIXTURES, batch, experiment, pieces


def started(source, targets, encoder=None, **changes):
    run = experiment(targets, encoder, **changes)
    model = run.build_model()
    pretrained.from_huggingface(run, model, str(source))
    return model


def recorded(name, model):
    """Returns what `transformers` computed, our framed ids, and where they are not padding."""
    theirs, encoder = np.load(FIXTURES / f"{name}.npz"), pieces(takes_pairs=True)
    ids = model.embeddings.add_special_tokens(batch(encoder, theirs["texts"].tolist()))
    assert [encoder.decode_list(row) for row in np.asarray(ids)] == theirs["pieces"].tolist()
    return theirs, ids, np.asarray(ids) != 0


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BERT, tmp_path / "model")


@pytest.mark.jax
def test_hidden_states_and_the_pooler_are_those_of_transformers():
    model = started(BERT, "class_label")
    theirs, ids, present = recorded("bert", model)
    assert_close(
        np.asarray(model.hidden_states(ids))[present], theirs["last_hidden_state"][present]
    )
    inputs = batch(pieces(takes_pairs=True), theirs["texts"].tolist())
    assert_close(model.body({"inputs": inputs}, False)[:, 0], theirs["pooler_output"])


@pytest.mark.jax
def test_the_logits_of_pieces_are_those_of_transformers():
    model = started(BERT, "symbol")
    theirs, ids, present = recorded("bert", model)
    ours = np.asarray(model.piece_logits(ids, np.tile(np.arange(ids.shape[1]), (2, 1))))
    # From "." on, the file has no special piece. One id of ours, the EOS, is not in it.
    assert_close(ours[present][:, 8:], theirs["prediction_logits"][present][:, 7:])


@pytest.mark.jax
def test_electra_is_read_with_its_narrow_embeddings_and_its_detector():
    model = started(FIXTURES / "electra", "symbol", embedding_size=8, pretraining="electra")
    theirs, ids, present = recorded("electra", model)
    states = model.hidden_states(ids)
    assert_close(np.asarray(states)[present], theirs["last_hidden_state"][present])
    assert_close(np.asarray(model.detector(states))[present], theirs["logits"][present])


def test_older_names_and_half_precision_are_read(copy):
    stored = safetensors.numpy.load_file(copy / "model.safetensors")
    older = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): one.astype("e")
        for name, one in stored.items()
    }
    safetensors.numpy.save_file(older, copy / "model.safetensors")
    ours, wanted = hub_names.read_weights(str(copy)), hub_names.read_weights(BERT)
    assert ours.keys() == wanted.keys()
    for name, value in wanted.items():
        assert ours[name].dtype == "float32"
        np.testing.assert_allclose(ours[name], value, atol=1e-3)


@pytest.mark.parametrize("change", ["order", "case"])
def test_another_vocabulary_of_the_same_size_is_refused(change):
    own = pieces()
    other = {
        "order": WordPieceEncoder(own.pieces[::-1], own.spelling),
        "case": WordPieceEncoder(own.pieces, Spelling(lowercase=False)),
    }
    with pytest.raises(UserError, match=f"another vocabulary.* --vocab_file={BERT}$"):
        started(BERT, "symbol", other[change])


def test_another_architecture_is_refused_though_the_shapes_fit():
    with pytest.raises(UserError, match=r"--hparams=num_heads=2,num_hidden_layers=2$"):
        started(BERT, "symbol", num_heads=4, num_hidden_layers=1)


@pytest.mark.parametrize("change", [{"model_type": "roberta"}, {"hidden_act": "relu"}])
def test_a_model_that_is_no_bert_is_refused(copy, change):
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(UserError, match=next(iter(change.values()))):
        hub_names.architecture(str(copy))


def test_a_pickle_or_a_cut_file_is_refused(copy):
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(UserError, match="damaged"):
        hub_names.read_weights(str(copy))
    weights.rename(copy / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        hub_names.read_weights(str(copy))


@pytest.mark.parametrize("address", ["hf://", "hf://a/b/c", "hf://a/..", "hf://a/b?c", "hf://a b"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(UserError, match="hf://OWNER/NAME"):
        hub.user_path(address)


class Hub(http.server.BaseHTTPRequestHandler):
    """Has one model, under the routes and with the headers that the Hub's client reads."""

    def do_HEAD(self):
        repository, _, name = self.path.partition("/resolve/main/")
        path = FIXTURES / "bert" / name
        exists = repository == "/toy/bert" and path.is_file()
        content = path.read_bytes() if exists else b""
        self.send_response(200 if exists else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        if not exists:
            code = "EntryNotFound" if repository == "/toy/bert" else "RepoNotFound"
            self.send_header("X-Error-Code", code)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


FETCH = f"""
import pytest
from t2t.models.bert import hub_names
from t2t.errors import UserError
from t2t.io import hub
ours, wanted = map(hub_names.read_weights, ["hf://toy/bert", {BERT!r}])
assert all((ours[name] == value).all() for name, value in wanted.items())
assert hub.find("hf://toy/bert", "vocab.txt") is None
"""
MISSING = """
with pytest.raises(UserError, match="has no hf://toy/other"):
    hub_names.architecture("hf://toy/other")
"""


@pytest.mark.slow
def test_a_model_is_fetched_from_the_hub_and_then_read_without_it(tmp_path):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # The client reads its variables once, when it is imported.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "no_proxy": "127.0.0.1",
    }
    try:
        subprocess.run([sys.executable, "-c", FETCH + MISSING], env=environment, check=True)
    finally:
        server.shutdown()
        server.server_close()
    offline = environment | {"HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", FETCH], env=offline, check=True)


@pytest.mark.parametrize("revision", ["refs/pr/12", "refs%2Fpr%2F12"])
def test_a_pull_request_is_a_revision(monkeypatch, revision):
    asked = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *a, **k: asked.append((a, k)))
    hub.find(hub.user_path(f"hf://toy/bert@{revision}"), "vocab.txt")
    assert asked == [(("toy/bert", "vocab.txt"), {"revision": "refs/pr/12"})]


def test_the_hub_is_asked_once_each_time_that_an_address_is_given(monkeypatch):
    commits = iter(["first", "second"])
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *a, **k: next(commits))
    for wanted in ("first", "second"):
        address = hub.user_path("hf://toy/moving")
        assert [hub.find(address, "vocab.txt") for _ in range(3)] == [wanted] * 3


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("tokenizer_config", {"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapaneseTokenizer"),
        ("config", {"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapaneseTokenizer"),
        ("tokenizer_config", {"do_basic_tokenize": False}, "do_basic_tokenize"),
        ("tokenizer_config", {"never_split": ["u.s."]}, "never_split"),
        ("tokenizer_config", {"added_tokens_decoder": {"68": {"content": "<url>"}}}, "<url>"),
        ("special_tokens_map", {"unk_token": {"content": "<unk>"}}, "unk_token"),
        ("added_tokens", {"covid": 68}, "covid"),
        ("config", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
    ],
)
def test_settings_that_t2t_does_not_build_are_refused_by_name(copy, name, change, message):
    (copy / "tokenizer_config.json").write_text("{}")
    path = copy / f"{name}.json"
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | change))
    with pytest.raises(UserError, match=message):
        started(copy, "symbol")


def test_a_weight_that_the_encoder_would_lose_is_refused(copy):
    stored = safetensors.numpy.load_file(copy / "model.safetensors")
    stored["bert.encoder.LayerNorm.weight"] = np.ones(16, "float32")
    safetensors.numpy.save_file(stored, copy / "model.safetensors")
    with pytest.raises(UserError, match=r"bert\.encoder\.LayerNorm\.weight"):
        hub_names.read_weights(str(copy))
