"""A SavedModel's signatures against the decoder."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import t2t
from t2t import loading, registry, settings
from t2t.bin import decoder, exporter
from t2t.checkpoints import checkpoint, store
from t2t.checkpoints.checkpoint import Snapshot
from t2t.checkpoints.experiment import Experiment
from t2t.compat.usr_dir import import_usr_dir
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.exporting import exports
from t2t.inference import padding, task_kind
from t2t.inference.decode_hparams import decode_hparams
from t2t.io.example import serialize
from t2t.models.model import Model
from t2t.models.weights import named_weights
from t2t.text.class_label_encoder import ClassLabelEncoder
from t2t.text.token_encoder import TokenTextEncoder

pytestmark = pytest.mark.slow

WORDS = TokenTextEncoder(None, vocab_list="? a b c d e f g über".split(), replace_oov="?")
PAIRS = {"inputs": WORDS, "targets": WORDS}
TEXT = {"targets": WORDS}
LABELS = {"inputs": WORDS, "targets": ClassLabelEncoder(["no", "maybe", "sí"])}
LINES = ["a b c", "", " über  x ", "g", " \t", "d e f g a b " * 10, "b b"]


def write_run(folder, encoders=PAIRS, changes="", model="transformer"):
    """A run with random weights."""
    small = "hidden_size=8,filter_size=8,num_heads=2,num_hidden_layers=1"
    hparams = settings.build_hparams("transformer_tiny", small).parse(changes)
    kinds = {
        name: "symbol" if type(one) is TokenTextEncoder else "class_label"
        for name, one in encoders.items()
    }
    task = Task(kinds, {name: one.vocab_size for name, one in encoders.items()})
    experiment = Experiment(str(folder), "gone", model, None, hparams, None, task, encoders)
    experiment.save()
    random = np.random.default_rng(3)
    weights = {
        name: random.normal(name.endswith("scale"), 0.5, one.shape).astype("float32")
        for name, one in named_weights(experiment.build_model()).items()
    }
    store.write(str(folder), Snapshot(7, weights))
    return experiment, checkpoint.newest(str(folder))


def signatures(folder, options, *arguments):
    """Returns the signatures, unsaved and so sooner, and the decoder's model."""
    experiment, chosen = write_run(folder, *arguments)
    loaded = loading.load_members([(experiment, chosen)])
    exported = task_kind.of(experiment).signatures(
        experiment, loaded.engine.models[0], decode_hparams(options)
    )
    return {name: one.function for name, one in exported.signatures.items()}, loaded


def examples(rows, feature="inputs"):
    return tf.constant([serialize({feature: ids} if ids else {}) for ids in rows])


def assert_same(found, expected):
    """Takes the answer of the signature `text`, and lists of hypotheses."""
    outputs, scores = (
        found[key].numpy().reshape(len(expected), -1) for key in ("outputs", "scores")
    )
    for texts, numbers, hypotheses in zip(outputs, scores, expected, strict=True):
        hypotheses = hypotheses * (len(texts) // len(hypotheses))  # An empty line has but one.
        assert [text.decode() for text in texts] == [one.text for one in hypotheses]
        assert numbers.tolist() == pytest.approx([one.score for one in hypotheses], abs=1e-3)
    assert len(set(outputs.ravel())) > 2


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    write_run(folder)
    options = "--decode_hparams=beam_size=3,alpha=2,extra_length=4,max_input_size=50"
    assert exporter.COMMAND.main([f"--output_dir={folder}", options, "--noas_text"]) == 0
    [made] = (folder / "export").iterdir()
    return made


@pytest.fixture(scope="module")
def served(version):
    return tf.saved_model.load(str(version))


@pytest.mark.parametrize(
    ("options", "encoders", "changes"),
    [
        ("beam_size=1", PAIRS, "vocab_divisor=8"),
        ("return_beams=True,beam_size=2", PAIRS, "prepend_mode=prepend_inputs_masked_attention"),
        ("beam_size=2,alpha=3", TEXT, ""),
        pytest.param("beam_size=1,force_decode_length=True", PAIRS, "", marks=pytest.mark.full),
        pytest.param("identity_output=True", TEXT, "", marks=pytest.mark.full),
        pytest.param("skip_eos_postprocess=True", PAIRS, "", marks=pytest.mark.full),
        pytest.param(
            "", PAIRS, "prepend_mode=prepend_inputs_full_attention", marks=pytest.mark.full
        ),
    ],
)
def test_a_fixed_search_gives_what_the_decoder_gives(tmp_path, options, encoders, changes):
    options += ",extra_length=5"
    functions, loaded = signatures(tmp_path, options.strip(","), encoders, changes)
    settings = decode_hparams(options.strip(","))
    expected = loaded.decode_texts(LINES, None, settings)
    assert_same(functions["text"](tf.constant(LINES)), expected)

    feature, ending = ("inputs", [1]) if "inputs" in encoders else ("targets", [])
    rows = [WORDS.encode(line) + ending for line in LINES]
    outputs = functions["serving_default"](examples(rows, feature))["outputs"].numpy()
    assert outputs.dtype == ("int64" if settings.beam_size == 1 else "int32")
    assert outputs.shape[:-1] == ((7, 2) if settings.return_beams else (7,))
    if not (settings.identity_output or settings.skip_eos_postprocess):
        best = outputs[:, 0] if settings.return_beams else outputs
        assert [loaded.text(ids, settings) for ids in best] == [one[0].text for one in expected]


def test_a_seeded_sample_is_the_decoders_for_that_line_alone(tmp_path):
    options = "temperature=0.9,top_p=0.9,seed=5,return_beams=True,beam_size=3,extra_length=6"
    functions, loaded = signatures(tmp_path, options, TEXT)
    expected = [loaded.decode_texts([line], None, decode_hparams(options))[0] for line in LINES]
    assert_same(functions["text"](tf.constant(LINES)), expected)


@pytest.mark.full
def test_without_a_seed_samples_differ(tmp_path):
    functions, _ = signatures(tmp_path, "temperature=2.0,extra_length=8", TEXT)
    first, second = (functions["text"](tf.constant([""] * 9))["outputs"].numpy() for _ in "12")
    assert len(set(first)) > 4
    assert list(first) != list(second)


@pytest.mark.parametrize("options", ["", pytest.param("return_beams=True", marks=pytest.mark.full)])
def test_a_classifier_gives_names_and_probabilities(tmp_path, options):
    functions, loaded = signatures(tmp_path, options, LABELS, "", "transformer_encoder")
    found = functions["text"](tf.constant(LINES))
    expected = loaded.decode_texts(LINES, None, decode_hparams(options))
    assert_same(found, expected)
    names = [name.decode() for name in found["classes"].numpy()[0]]
    probabilities = dict(zip(names, found["probabilities"].numpy()[0], strict=True))
    assert probabilities == pytest.approx(dict(loaded.nbest(LINES[:1])[0]), abs=1e-5)
    labels = functions["serving_default"](examples([[3, 4, 5, 1]]))["outputs"].numpy()
    assert labels.shape == ((1, 3, 1) if options else (1, 1))
    assert [names[label] for label in labels.ravel()] == [one.text for one in expected[0]]


def test_a_large_request_is_split_and_keeps_its_order(tmp_path, monkeypatch):
    monkeypatch.setattr(padding, "ROWS_PER_BATCH", 2)
    functions, loaded = signatures(tmp_path, "beam_size=1,extra_length=2")
    expected = loaded.nbest(LINES * 2, beam_size=1, extra_length=2)
    assert_same(functions["text"](tf.constant(LINES * 2)), expected)


def test_the_export_and_its_run_agree_in_every_way_of_use(version, served, tmp_path, capsys):
    run, export = t2t.load(version.parents[1]), t2t.load(version.parent)
    fixed = {"beam_size": 3, "alpha": 2, "extra_length": 4, "max_input_size": 50}
    expected = [found[:1] for found in run.nbest(LINES, **fixed)]
    texts = [found[0].text for found in expected]
    assert_same(served.signatures["text"](input=tf.constant(LINES)), expected)
    assert export.decode(LINES) == texts
    assert (
        export.decode(LINES, beam_size=1) == run.decode(LINES, **fixed | {"beam_size": 1}) != texts
    )
    assert export.score(LINES[:4], LINES[3::-1]) == run.score(LINES[:4], LINES[3::-1])

    (tmp_path / "in").write_text("\n".join(LINES), "utf-8")
    capsys.readouterr()
    flags = [f"--output_dir={version.parent}", f"--decode_from_file={tmp_path / 'in'}"]
    assert decoder.COMMAND.main(flags) == 0
    assert capsys.readouterr().out.splitlines() == texts


def test_what_follows_the_ids_of_a_request_is_ignored(served):
    rows = [[3, 4, 1], [3, 4], [3, 4, 0, 0], [3, 4, 1, 5, 99, -1, 1], [1, 3]]
    rows += [[5] * 49, [5] * 49 + [6] * 50_000]
    found = served.signatures["serving_default"](input=examples(rows))
    outputs, scores = found["outputs"].numpy().tolist(), found["scores"].numpy()
    assert outputs[:4] == [outputs[0]] * 4
    assert scores[:4] == pytest.approx(scores[0], abs=1e-5)
    assert (np.trim_zeros(outputs[4]), scores[4]) == ([1], 0)
    assert (outputs[6], scores[6]) == (outputs[5], pytest.approx(scores[5], abs=1e-4))


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (serialize({"inputs": [3, 11, 1]}), r"outside the vocabulary of 11 ids:\] \[11\]"),
        (serialize({"inputs": [2**32 + 3]}), "outside the vocabulary"),
        (serialize({"inputs": [-1]}), "outside the vocabulary"),
        (serialize({"input": [3, 1]}), "inputs is missing"),
        (b"A dog runs.", "parse"),
    ],
)
def test_a_bad_example_is_an_invalid_argument(served, example, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        served.signatures["serving_default"](input=tf.constant([example]))


def test_odd_requests_are_answered(served):
    for signature in served.signatures.values():
        assert signature(input=tf.constant([], tf.string))["scores"].shape == [0]
    texts = [b"a \xff\xfeb", b"a b", b"\xff", b"c " * 10**6, b"c " * 49]
    outputs = served.signatures["text"](input=tf.constant(texts))["outputs"].numpy()
    assert list(outputs) == [outputs[1], outputs[1], b"", outputs[4], outputs[4]]


def test_a_session_without_t2t_serves_it_as_tf_serving_would(version, served, tmp_path):
    script = """
import json, sys
sys.modules["t2t"] = None
import tensorflow.compat.v1 as tf
with tf.Session(graph=tf.Graph()) as session:
    signatures = tf.saved_model.loader.load(session, ["serve"], sys.argv[1]).signature_def
    def ask(name, value):
        fetches = {key: tensor.name for key, tensor in signatures[name].outputs.items()}
        return session.run(fetches, {signatures[name].inputs["input"].name: [value]})
    print(ask("text", "a b c")["outputs"][0].hex())
    found = ask("serving_default", bytes.fromhex(sys.argv[2]))
    print(json.dumps({key: [str(one.dtype), one.ndim] for key, one in found.items()}))
    print(found["batch_prediction_key"].item())
    try:
        ask("serving_default", bytes.fromhex(sys.argv[3]))
    except tf.errors.InvalidArgumentError as error:
        print("outside the vocabulary" in error.message)
"""
    good = serialize({"inputs": [3, 1], "batch_prediction_key": [42]})
    arguments = [str(version), good.hex(), serialize({"inputs": [11]}).hex()]
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=tmp_path)
    text, kinds, key, refused = output.decode().splitlines()
    expected = served.signatures["text"](input=tf.constant(["a b c"]))["outputs"].numpy()[0]
    assert (bytes.fromhex(text), key, refused) == (expected, "42", "True")
    originals = {"outputs": ["int32", 2], "scores": ["float32", 1]}
    assert json.loads(kinds) == originals | {"batch_prediction_key": ["int32", 2]}


def test_a_users_model_without_a_cache_exports(tmp_path, forget_usr_dirs):
    import_usr_dir(str(Path(__file__).parents[2] / "examples/custom_model"))
    write_run(tmp_path, model="gru_attention")
    made = exports.write_best(str(tmp_path), decode_hparams("beam_size=2,extra_length=3"))
    assert Path(made).parent == tmp_path / "export/best"
    found = tf.saved_model.load(made).signatures["text"](input=tf.constant(LINES))
    assert_same(found, [one[:1] for one in t2t.load(made).nbest(LINES)])


def test_a_model_that_calls_python_is_refused(tmp_path, forget_usr_dirs):
    @registry.register_model
    class CallsPython(Model):
        def body(self, features, training):
            vectors = features["inputs"]
            return tf.ensure_shape(tf.numpy_function(np.tanh, [vectors], "float32"), vectors.shape)

    run = write_run(tmp_path, LABELS, model="calls_python")
    with pytest.raises(UserError, match="calls Python"):
        exports.write(*run, str(tmp_path / "export"), decode_hparams())
    assert not list(tmp_path.glob("export/*"))


def test_an_encoder_in_python_leaves_text_out_and_says_so(tmp_path, caplog):
    class Shouting(TokenTextEncoder):
        pass

    experiment, chosen = write_run(tmp_path, LABELS, model="transformer_encoder")
    experiment.encoders = LABELS | {"inputs": Shouting(None, vocab_list="ABC")}
    del experiment.fingerprints
    made = exports.write(experiment, chosen, str(tmp_path / "export"), decode_hparams())
    manifest = json.loads(Path(made, "export.json").read_text())
    assert (
        manifest["signatures"] == list(tf.saved_model.load(made).signatures) == ["serving_default"]
    )
    assert "Shouting exists only as Python code" in manifest["notes"][0]
    assert manifest["notes"][0] in caplog.text


def test_weights_are_stored_once_and_damage_is_named(version, tmp_path):
    reader = tf.train.load_checkpoint(str(version / "variables/variables"))
    shapes = reader.get_variable_to_shape_map()
    model = t2t.load(version).experiment.build_model()
    assert sum(key.endswith("VARIABLE_VALUE") for key in shapes) == len(named_weights(model))
    with pytest.raises(UserError, match="export for the engine keras"):
        t2t.load(version, engine="ctranslate2")
    copy = Path(shutil.copytree(version, tmp_path / "1"))
    os.truncate(copy / "variables/variables.data-00000-of-00001", 100)
    with pytest.raises(UserError, match="damaged"):
        t2t.load(copy)


@pytest.mark.full
def test_the_originals_model_gives_the_originals_translations(shared, tmp_path, forget_usr_dirs):
    reference = shared / "reference"
    flags = [f"--output_dir={reference / 'trained'}", f"--t2t_usr_dir={reference / 'usr_dir'}"]
    flags += [f"--data_dir={reference / 'data/captions'}", f"--export_dir={tmp_path}"]
    assert exporter.COMMAND.main(flags) == 0
    served = tf.saved_model.load(exports.find(str(tmp_path)))
    packed = (shared / "data/multi30k/test_2016_flickr.en.gz").read_bytes()
    found = served.signatures["text"](input=tf.constant(gzip.decompress(packed).splitlines()[:100]))
    expected = (reference / "decodes/test_2016_flickr.beam4.de").read_bytes().splitlines()[:100]
    assert list(found["outputs"].numpy()) == expected
