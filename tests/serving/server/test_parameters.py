"""A request's own settings, and markup, through the server."""

import base64
import json

import pytest
import tensorflow as tf

import t2t
from t2t.io.example import serialize
from t2t.text.token_encoder import TokenTextEncoder
from tests.serving.server.test_grpc import request, stub
from tests.serving.server.test_rest import text

TEXTS = ["a b c", "", "d g"]
WORDS = TokenTextEncoder(None, vocab_list="? a b c d g {0}".split(), replace_oov="?")
FORMATS = ["ctranslate2", pytest.param("saved_model", marks=pytest.mark.slow)]


def outputs(server, **parameters):
    status, answer = server.predict(text(*TEXTS) | {"parameters": parameters})
    assert status == 200, answer
    return [one["outputs"] for one in answer["predictions"]]


@pytest.mark.parametrize("format", FORMATS)
def test_a_request_gets_what_the_decoder_gives(format, make_export, serve):
    export = make_export(format, {"inputs": WORDS, "targets": WORDS}, min_length=4)
    server, model = serve(export, grpc=True), t2t.load(export)
    starts = ["g ", "", "a b "]
    best = model.nbest(TEXTS, prefixes=starts)
    assert outputs(server, n_best=2.0, prefix=starts) == [
        [one.text for one in (found * 2)[:2]] for found in best
    ]
    assert outputs(server, prefix="g ") == model.decode(TEXTS, prefixes=["g "] * 3)

    starts = model.decode(TEXTS, prefixes=["g "] * 3, beam_size=1)
    asked = request(TEXTS)
    asked.inputs["parameters"].CopyFrom(
        tf.make_tensor_proto(json.dumps({"beam_size": 1, "prefix": "g "}))
    )
    greedy = [one.decode() for one in stub(server).Predict(asked).outputs["outputs"].string_val]
    assert greedy == starts != model.decode(TEXTS, prefixes=["g "] * 3)

    mixed = ["a b", "a <i>b</i> {0}", "www.x.org"]
    assert server.texts(*mixed) == model.decode(mixed) and len(server.texts("a")[0].split()) >= 4
    assert [one in model.decode(mixed)[1] for one in ("<i>", "</i>", "{0}")] == [True] * 3
    example = serialize({"inputs": WORDS.encode("a {0} b"), "batch_prediction_key": [7]})
    _, answer = server.predict({"instances": [{"b64": base64.b64encode(example).decode()}]})
    [row] = answer["predictions"]
    assert row["batch_prediction_key"] == [7] and row["outputs"].count(*WORDS.encode("{0}")) == 1

    terms = {"b": "g a d", **{f"term {n}": "a" for n in range(50_000)}}
    if format == "ctranslate2":
        status, answer = server.predict(text("b") | {"parameters": {"glossary": terms}})
        assert status == 400 and "cannot enforce a glossary" in answer["error"]
    else:
        found = outputs(server, glossary=terms)
        assert "g a d" in found[0] and found == model.decode(TEXTS, glossary=terms)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"beam_size": 33}, "from 1 to 32"),
        ({"n_best": True}, "from 1 to 32"),
        ({"beam_size": [2]}, "from 1 to 32"),
        ({"beam_size": 2, "n_best": 3}, "not be above"),
        ({"prefix": ["a"]}, "one for each instance"),
        ({"prefix": "\ud800"}, "surrogates"),
        ({"glossary": "/etc/passwd"}, "must be an object"),
        ({"glossary": {"a": 1}}, "two texts"),
        ({"alpha": 1}, "Other settings are fixed"),
    ],
)
def test_a_bad_parameter_is_refused(server, parameters, message):
    status, answer = server.predict(text(*TEXTS) | {"parameters": parameters})
    assert status == 400 and message in answer["error"]


def test_parameters_need_text(server):
    status, answer = server.predict({"instances": [{"b64": ""}], "parameters": {"beam_size": 2}})
    assert status == 400 and 'needs the signature "text"' in answer["error"]
