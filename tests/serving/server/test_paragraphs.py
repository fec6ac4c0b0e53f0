"""Inputs of several sentences, and inputs that are too long, through the server and its clients."""

import base64
import json
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow as tf

import t2t
from t2t import registry
from t2t.bin import exporter, query_server
from t2t.hparams import HParams
from t2t.io.example import serialize
from t2t.serving import serving_utils
from t2t.text.token_encoder import TokenTextEncoder
from tests.export.test_saved_model import write_run
from tests.serving.server.test_rest import text

WORDS = TokenTextEncoder(None, vocab_list="? A B C cat dog runs. sits. waits!".split())
SENTENCES = ["A dog runs.", "B cat sits.", "C dog cat waits!", "A cat dog dog runs."]
PARAGRAPH = " ".join(SENTENCES)
FORMATS = ["ctranslate2", pytest.param("saved_model", marks=pytest.mark.slow)]


def export_of(folder, format="ctranslate2", options="", encoders=None, **lengths):
    """`lengths` are those of the training data that the run claims."""
    write_run(folder, encoders or {"inputs": WORDS, "targets": WORDS})
    run = json.loads((folder / "run.json").read_text())
    run["lengths"] = {"inputs": 9, "targets": 9, "extra": 2, "multi_sentence": 0.0} | lengths
    (folder / "run.json").write_text(json.dumps(run))
    flags = [f"--output_dir={folder}", f"--format={format}", f"--decode_hparams={options}"]
    assert exporter.COMMAND.main(flags) == 0
    return folder / "export"


@pytest.fixture(scope="module", params=FORMATS)
def sentence_export(request, tmp_path_factory):
    return export_of(tmp_path_factory.mktemp("run"), request.param, "extra_length=2,alpha=3")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """What the first release stored."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parents[2] / "stored/version_1.tar.xz") as archive:
        wanted = [one for one in archive if one.name.startswith(("exports", "data/parallel_text"))]
        archive.extractall(folder, wanted, filter="data")
    return folder


def clients(server):
    return [
        serving_utils.make_rest_request_fn("m", f"http://127.0.0.1:{server.port}"),
        serving_utils.make_grpc_request_fn("m", f"127.0.0.1:{server.grpc_port}"),
    ]


def ids_of(server, ids, feature="inputs"):
    record = serialize({feature: ids, "batch_prediction_key": [7]})
    status, answer = server.predict({"instances": [{"b64": base64.b64encode(record).decode()}]})
    assert status == 200, answer
    assert answer["predictions"][0]["batch_prediction_key"] == [7]
    return answer["predictions"][0]["outputs"]


def test_each_sentence_is_translated_by_every_route(serve, sentence_export):
    server = serve(sentence_export, grpc=True)
    apart = serving_utils.predict(SENTENCES, None, clients(server)[0])
    whole = " ".join(output for output, _ in apart)
    assert len({output for output, _ in apart}) > 1
    for ask in clients(server):
        for vocabulary in [None, sentence_export]:
            found = serving_utils.predict([SENTENCES[1], PARAGRAPH, ""], vocabulary, ask)
            assert [output for output, _ in found] == [apart[1][0], whole, ""]
            assert found[1][1] == pytest.approx(sum(score for _, score in apart), abs=1e-3)
    assert ids_of(server, [*WORDS.encode(PARAGRAPH), 1]) == [*WORDS.encode(whole), 1]
    assert t2t.load(sentence_export).decode([PARAGRAPH]) == [whole]


def test_beams_of_a_paragraph_are_the_decoders(serve, tmp_path):
    export = export_of(tmp_path, options="extra_length=2,return_beams=True,beam_size=3")
    server = serve(export, grpc=True)
    [expected] = t2t.load(export).nbest([PARAGRAPH])
    texts = [one.text for one in expected]
    assert len(texts[0].split()) > len(WORDS.encode(PARAGRAPH)) + 3  # Too long for one search.
    assert server.texts(PARAGRAPH) == [texts]
    assert serving_utils.predict([PARAGRAPH], export, clients(server)[1])[0][0] == texts
    beams = ids_of(server, [*WORDS.encode(PARAGRAPH), 1])
    assert [WORDS.decode(ids, strip_extraneous=True) for ids in beams] == texts


@pytest.mark.parametrize(
    "reason", [{"multi_sentence": 0.9}, {"options": "extra_length=2,split_sentences=False"}]
)
def test_a_paragraph_stays_whole_if_the_data_or_the_export_says_so(serve, tmp_path, reason):
    export = export_of(tmp_path, **{"options": "extra_length=2"} | reason)
    server = serve(export, grpc=True)
    whole = t2t.load(export).decode([PARAGRAPH], split_sentences=False)
    assert server.texts(PARAGRAPH) == whole != [" ".join(server.texts(*SENTENCES))]
    assert serving_utils.predict([PARAGRAPH], export, clients(server)[0])[0][0] == whole[0]


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_of_the_first_release_gets_sentences_apart(serve, released, format, capsys):
    export = released / "exports" / format
    server = serve(export, grpc=True)
    sentences = ["The dog is red.", "A cat is blue.", "We see a bird.", "It is small."]
    whole = " ".join(server.texts(*sentences))
    assert server.texts(" ".join(sentences)) == [whole]
    problem = registry.problem("parallel_text")
    problem.get_hparams(HParams(data_dir=str(released / "data/parallel_text")))
    assert serving_utils.predict([" ".join(sentences)], problem, clients(server)[1])[0][0] == whole
    flags = [
        f"--server=127.0.0.1:{server.grpc_port}",
        "--servable_name=m",
        f"--export_dir={export}",
    ]
    assert query_server.COMMAND.main([*flags, f"--inputs_once={' '.join(sentences)}"]) == 0
    assert f"\n{whole}\n" in capsys.readouterr().out


@pytest.mark.slow
def test_the_client_splits_for_a_server_that_does_not(serve, released, tmp_path):
    """Without its vocabulary, an export is served as TF Serving would serve it."""
    bare = shutil.copytree(released / "exports/saved_model", tmp_path / "bare")
    next(bare.glob("*/export.json")).unlink()
    ask = clients(serve(bare, grpc=True, limits={"max_input_length": 9999}))[0]
    problem = registry.problem("parallel_text")
    problem.get_hparams(HParams(data_dir=str(released / "data/parallel_text")))
    for vocabulary in [released / "exports/saved_model", problem]:
        texts = ["The dog is red.", "A cat is blue.", "The dog is red. A cat is blue."]
        *apart, whole = (output for output, _ in serving_utils.predict(texts, vocabulary, ask))
        assert whole == " ".join(apart)
    with pytest.raises(ValueError, match="too long"):
        serving_utils.predict(["dog " * 1100], released / "exports/saved_model", ask)


def test_a_long_text_of_short_sentences_is_read_whole(serve, sentence_export):
    server = serve(sentence_export, limits={"max_instances": 30})
    [one] = server.texts(SENTENCES[0])
    assert server.texts(" ".join(SENTENCES[:1] * 400)) == [" ".join([one] * 400)]
    assert len(server.texts(" ".join(SENTENCES * 5), *SENTENCES[:1] * 29)) == 30
    for texts in [[" ".join(SENTENCES * 200)], [" ".join(SENTENCES * 5)] * 30]:
        status, answer = server.predict(text(*texts))
        assert status == 400 and "more than 480 sentences" in answer["error"]
    assert "a text may have 1,048,576" in server.predict(text(PARAGRAPH * 20_000))[1]["error"]


def test_too_many_sentences_are_refused_before_any_is_encoded(serve, sentence_export):
    server = serve(sentence_export, limits={"max_instances": 2})
    status, answer = server.predict(text("Unknown words.\n" * 33))
    assert status == 400 and "more than 32 sentences" in answer["error"]


def test_white_space_changes_no_output_when_the_client_sends_ids(serve, released):
    export = released / "exports/ctranslate2"
    ask = clients(serve(export, grpc=True))[0]
    texts = ["A red dog.", "A red dog.\n", " \tA red dog.\u3000", "A red\ndog.", "\n"]
    *same, blank = serving_utils.predict(texts, export, ask)
    assert [score for _, score in same] == pytest.approx([same[0][1]] * 4, abs=1e-4)
    assert blank == ("", 0)
    with pytest.raises(ValueError, match="The server decides"):
        serving_utils.predict(texts, None, ask, split_sentences=False)


def test_too_long_a_sentence_is_refused_alone(serve, sentence_export, until):
    server = serve(sentence_export, limits={"max_input_length": 5000})
    with ThreadPoolExecutor(2) as pool, server.held() as begun:
        good = pool.submit(server.texts, SENTENCES[0])
        until(lambda: begun)
        bad = pool.submit(server.predict, text("A dog", "dog " * 1100))
        until(lambda: bad.done() or server.waiting)
    assert good.result() and bad.result()[0] == 400
    assert "Instance 1: it has 1101 tokens" in bad.result()[1]["error"]


@pytest.mark.slow
def test_the_server_keeps_a_graph_of_the_first_release_from_cutting(serve, released):
    server = serve(released / "exports/saved_model", limits={"max_input_length": 9999})
    status, answer = server.predict(text("dog " * 1100))
    assert status == 400 and "reads at most 1024" in answer["error"]


@pytest.mark.slow
def test_a_bare_saved_model_refuses_too_long_an_input(tmp_path):
    [version] = export_of(tmp_path, "saved_model", "extra_length=0,beam_size=1").iterdir()
    model = tf.saved_model.load(str(version))
    for name, content in [
        ("text", "dog " * 1024),
        ("text", " " * 70_000 + "dog"),
        ("serving_default", serialize({"inputs": [3] * 1024})),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="limit of 1024 tokens"):
            model.signatures[name](input=tf.constant([content]))


@pytest.mark.parametrize("format", FORMATS)
def test_a_prompt_keeps_its_end(serve, tmp_path, format):
    options = "max_input_size=4,extra_length=3,beam_size=1"
    export = export_of(tmp_path, format, options, {"targets": WORDS})
    prompts = ["A A A " * 99 + "B cat sits.", "B cat sits.", "A A A"]
    answers = [serve(export).predict(text(*prompts))[1]["predictions"]]
    scores = [[one["scores"] for one in answers[0]]]
    if format == "saved_model":
        model = tf.saved_model.load(str(next(export.iterdir())))
        scores.append(model.signatures["text"](input=tf.constant(prompts))["scores"].numpy())
    for long, end, start in scores:
        assert long == pytest.approx(end, abs=1e-4) != start


@pytest.mark.parametrize("format", FORMATS)
def test_the_limit_on_outputs_follows_the_training_data(serve, tmp_path, format):
    export = export_of(tmp_path, format, "force_decode_length=True,beam_size=1", extra=120)
    assert len(ids_of(serve(export), [3, 1])) > 120
