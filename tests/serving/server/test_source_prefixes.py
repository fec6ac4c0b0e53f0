"""Every way to reach a served model gives each sentence the prefix that training had."""

import dataclasses

import pytest
import tensorflow as tf

import t2t
from t2t.errors import UserError
from t2t.serving import serving_utils
from tests.export.test_saved_model import write_run
from tests.pretrained.tiny import FIXTURES
from tests.serving.server.test_paragraphs import FORMATS, PARAGRAPH, SENTENCES, WORDS

OPTIONS = {"extra_length": 2, "alpha": 3.0, "split_sentences": True}


def run_with(folder, *prefixes):
    experiment, _ = write_run(folder, {"inputs": WORDS, "targets": WORDS})
    dataclasses.replace(experiment, source_prefixes=prefixes).save()
    return folder


def typed_by_hand(run, prefix):
    outputs = t2t.load(run).decode([prefix + one for one in SENTENCES], source_prefix="", **OPTIONS)
    return " ".join(outputs)


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_keeps_the_prefix_of_its_run(format, serve, tmp_path):
    run = run_with(tmp_path, "cat cat ")
    expected = typed_by_hand(run, "cat cat ")
    assert expected != typed_by_hand(run, "")
    assert t2t.load(run).decode([PARAGRAPH, f"cat cat {PARAGRAPH}"], **OPTIONS) == [expected] * 2

    version = t2t.export(output_dir=run, format=format, decode_hparams=OPTIONS)
    server = serve(run / "export")
    assert server.texts(PARAGRAPH, "") == [expected, ""]
    ask = serving_utils.make_rest_request_fn("m", f"127.0.0.1:{server.port}")
    for splits in (True, False):  # Unsplit, the ids are split by the server.
        [(output, _)] = serving_utils.predict([PARAGRAPH], version, ask, split_sentences=splits)
        assert output == expected
    if format == "saved_model":
        found = tf.saved_model.load(version).signatures["text"](input=tf.constant(SENTENCES))
        assert b" ".join(found["outputs"].numpy()).decode() == expected


def test_of_several_prefixes_one_must_be_chosen(serve, tmp_path):
    run = run_with(tmp_path, "cat ", "dog dog ")
    model, expected = t2t.load(run), typed_by_hand(run, "dog dog ")
    with pytest.raises(UserError, match="several prefixes: 'cat ', 'dog dog '"):
        model.decode(SENTENCES)
    assert model.decode([PARAGRAPH], source_prefix="dog dog ", **OPTIONS) == [expected]
    t2t.export(output_dir=run, format="ctranslate2", decode_hparams=OPTIONS)
    server = serve(run / "export")
    assert server.texts(f"dog dog {PARAGRAPH}") == [expected]
    assert server.predict({"signature_name": "text", "instances": SENTENCES})[0] == 400


def test_back_translations_leave_the_default_without_a_prefix(tmp_path):
    run = run_with(tmp_path, "", "cat ")
    assert t2t.load(run).decode([PARAGRAPH], **OPTIONS) == [typed_by_hand(run, "")]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", ["bart", "gpt2"])
def test_a_pretrained_model_is_served_as_it_decodes(name, format, serve, tmp_path):
    options, texts = {"beam_size": 1, "extra_length": 4}, ["A dog runs", "Two cats."]
    t2t.export(
        output_dir=FIXTURES / name, export_dir=tmp_path, format=format, decode_hparams=options
    )
    assert serve(tmp_path).texts(*texts) == t2t.load(tmp_path).decode(texts)
