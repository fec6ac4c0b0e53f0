"""The forms in which models are published, what is refused, and texts at the model's limits."""

import json

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import t2t
from t2t.errors import UserError
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.paragraphs import prefixed_sentences
from t2t.text import hub_tokenizers
from t2t.text.text_encoder import EOS_ID, PAD_ID
from tests.pretrained import tiny
from tests.pretrained.tiny import FIXTURES, SOURCES, TARGETS, altered


@pytest.mark.parametrize(
    ("name", "file", "changes", "message"),
    [
        ("t5", "config.json", {"model_type": "llama"}, "of the type llama"),
        ("t5", "config.json", {"auto_map": {"AutoModel": "own.Model"}}, "has auto_map"),
        ("t5", "config.json", {"feed_forward_proj": "mish"}, "the activation mish"),
        ("t5", "config.json", {"vocab_size": 20}, "vocab_size=20, but"),
        ("t5", "config.json", {"num_layers": 1}, "does not fit"),
        ("t5", "tokenizer_config.json", {"tokenizer_class": "XLMTokenizer"}, "XLMTokenizer"),
        ("gpt2", "config.json", {"scale_attn_by_inverse_layer_idx": True}, "inverse_layer_idx"),
        ("gpt2", "config.json", {"eos_token_id": [1, 2]}, "needs one eos_token_id"),
        ("marian", "tokenizer_config.json", {"separate_vocabs": True}, "separate_vocabs"),
        ("nllb", "config.json", {}, "source_language=eng_Latn,target_language=deu_Latn"),
    ],
)
def test_what_t2t_lacks_is_refused_by_name(name, file, changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        t2t.load(altered(name, tmp_path, file, **changes), engine="ctranslate2")


def test_an_unknown_language_gets_the_nearest_name():
    with pytest.raises(UserError, match="deu_Latn"):
        t2t.load(FIXTURES / "nllb", hparams="source_language=eng_Latn,target_language=deu_Lat")


def test_a_pickle_is_never_opened(tmp_path):
    folder = altered("t5", tmp_path)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="a pickle that can run code"):
        t2t.load(folder)


def test_weights_in_several_files_of_bfloat16_replace_the_cached_ones(tmp_path):
    folder = altered("bart", tmp_path)
    exact = t2t.load(folder, engine="ctranslate2").score(SOURCES, TARGETS)
    stored = safetensors.numpy.load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    places = {name: f"model-{n % 2}.safetensors" for n, name in enumerate(stored)}
    for file in set(places.values()):
        part = {k: v.astype(ml_dtypes.bfloat16) for k, v in stored.items() if places[k] == file}
        safetensors.numpy.save_file(part, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    rounded = t2t.load(folder, engine="ctranslate2").score(SOURCES, TARGETS)
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("name", ["bart", "gpt2"])
def test_the_two_files_of_an_older_tokenizer_give_the_same_ids(name, tmp_path):
    folder = altered(name, tmp_path)
    model = json.loads((folder / "tokenizer.json").read_text())["model"]
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.json").write_text(json.dumps(model["vocab"]))
    (folder / "merges.txt").write_text("".join(f"{a} {b}\n" for a, b in model["merges"]))
    older, usual = (hub_tokenizers.read(str(one)) for one in (folder, FIXTURES / name))
    assert list(map(older.encode, SOURCES)) == list(map(usual.encode, SOURCES))
    assert len(hub_tokenizers.source_start(str(folder), older)) == (name == "bart")


@pytest.mark.parametrize("name", tiny.NAMES)
def test_a_text_that_spells_a_special_token_stays_text(name):
    encoder, text = hub_tokenizers.read(str(FIXTURES / name)), "A <s>dog</s> <pad><|endoftext|>."
    assert not {PAD_ID, EOS_ID} & set(ids := encoder.encode(text))
    if name in ("bart", "byt5", "gpt2"):  # The others lack some of its characters.
        assert encoder.decode(ids) == text


@pytest.mark.parametrize(
    ("name", "text", "option", "expected"),
    [
        ("t5", "One. Two.", None, ["One. Two."]),
        ("t5", "One. Two.", "summarize: ", ["summarize: One. Two."]),
        (
            "t5",
            "One. Two.",
            "translate A to B: ",
            ["translate A to B: One.", "translate A to B: Two."],
        ),
        (
            "t5",
            "translate A to B: One. Two.",
            None,
            ["translate A to B: One.", "translate A to B: Two."],
        ),
        ("marian", ">>deu<< One. Two.", None, [">>deu<< One.", ">>deu<< Two."]),
        ("bart", "One. Two.", None, ["One. Two."]),
    ],
)
def test_only_a_translator_reads_sentence_by_sentence(name, text, option, expected):
    run = tiny.load(name, "ctranslate2").experiment
    assert prefixed_sentences(text, decode_hparams(source_prefix=option), run).sentences == expected


@pytest.mark.parametrize("engine", [None, "ctranslate2"])
def test_nothing_is_read_or_written_past_the_table_of_positions(engine):
    model, options = tiny.load("gpt2", engine), {"beam_size": 1, "identity_output": True}
    [ids] = model.decode(["~" * 70], force_decode_length=True, **options)
    assert len(ids.split()) == 10
    with pytest.raises(UserError, match="the limit is 80"):
        model.decode(["~" * 80])
    with pytest.raises(UserError, match="the limit is 80"):
        model.score(["~" * 50], ["~" * 50])


def test_alignments_count_neither_a_prefix_nor_a_start_token():
    model = tiny.load("bart")
    links = model.align(["A dog"], ["Ein Hund rennt"], source_prefix="say it in German: ")[0]
    assert sorted(output for _, output in links) == [0, 1, 2]
    assert {source for source, _ in links} <= {0, 1}
    view = model.attend("A dog", "Hund", decode_hparams(), 80)
    assert view.weights["cross"][0].shape[1:] == (len(view.targets), len(view.inputs))
    assert np.all(view.weights["cross"][0].sum(-1) < 1)  # The rest is on <s>.


@pytest.mark.slow
def test_the_real_t5_translates_as_in_transformers():
    model = t2t.load(
        "hf://google-t5/t5-small",
        engine="ctranslate2",
        source_prefix="translate English to German: ",
    )
    assert model.decode(["The house is wonderful."]) == ["Das Haus ist wunderbar."]
    controls = {"no_repeat_ngram_size": 2, "repetition_penalty": 1.3, "min_length": 9}
    assert model.decode(
        ["A dog runs and runs and runs and runs.", "Yes."], beam_size=1, **controls
    ) == [
        "Ein Hund läuft und fährt und geht.",
        "Ja. - (EN) Herr Präsident!",
    ]
    marked = ["Keep the <a href='x'>new <i>file</i></a>.", "Hello {0}, you have %d new messages."]
    assert model.decode(marked) == [
        "Halten Sie die <a href='x'>neue <i>Datei</i></a>.",
        "Hallo {0}, Sie haben %d neue Nachrichten.",
    ]
