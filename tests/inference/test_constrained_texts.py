"""Glossaries, markup and the tokens' scores, through the decoder and `t2t.load`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import t2t
from t2t import registry
from t2t.bin import decoder
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.inference.loaded_model import LoadedModel
from t2t.text.token_encoder import TokenTextEncoder
from tests.conftest import Toy
from tests.models.tiny import PAIRS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(toy_run):
    return t2t.load(toy_run)


SENTENCES = st.lists(st.sampled_from(Toy.WORDS), min_size=1, max_size=4).map(" ".join)
TERMS = st.sampled_from(["cat", "sit", "red bird", "Öl-5", "狗"])


@settings(max_examples=10)
@given(st.lists(SENTENCES, max_size=3), st.dictionaries(st.sampled_from(Toy.WORDS), TERMS))
def test_each_output_holds_the_translations_of_its_terms(model, texts, glossary):
    plain = model.decode(texts)
    for text, before, after in zip(
        texts, plain, model.decode(texts, glossary=glossary), strict=True
    ):
        wanted = [glossary[word] for word in text.split() if word in glossary]
        assert all(term in after for term in wanted)
        assert wanted or after == before


def test_the_decoder_takes_a_glossary_and_never_overwrites_it(toy_run, tmp_path, capsys):
    (tmp_path / "terms").write_text("dog\tbird\n")
    (tmp_path / "in").write_text("red dog runs\nred <b>cat</b> runs\n")
    flags = [f"--output_dir={toy_run}", f"--glossary={tmp_path / 'terms'}"]
    flags += [f"--decode_from_file={tmp_path / 'in'}", "--decode_hparams=return_token_scores=True"]
    assert decoder.COMMAND.main([*flags, f"--decode_to_file={tmp_path / 'terms'}"]) == 2
    assert decoder.COMMAND.main(flags) == 0
    first, second = (line.split("\t") for line in capsys.readouterr().out.splitlines())
    assert "bird" in first[0].split() and second[0] == "runs <b>cat</b> red"
    assert second[1] == "runs_ cat_ red_ <EOS>_" and len(second[2].split()) == 4


def test_the_tokens_scores_add_up_over_a_paragraph(model):
    [found] = model.nbest(["red dog\nBlue cat"], beam_size=2, alpha=0, return_token_scores=True)
    for one in found:
        text, score = one
        assert sum(log_prob for _, log_prob in one.tokens) == pytest.approx(score, abs=1e-4)
        assert [token for token, _ in one.tokens].count("<EOS>_") == 2 == len(text.splitlines())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"glossary": {"a": "b"}, "temperature": 1.0}, "needs beam search"),
        ({"glossary": [{"a": "b"}, {}]}, "1 inputs and 2 glossaries"),
        ({"glossary": ["dog"]}, "a path, or a mapping"),
        ({"glossary": {"dog": None}}, "two texts"),
        ({"return_token_scores": True}, "nbest"),
    ],
)
def test_a_mistake_is_refused(model, options, message):
    with pytest.raises(UserError, match=message):
        model.decode(["dog"], **options)


def lstm(**changes):
    words = TokenTextEncoder(None, vocab_list=list("abcdefghi"))
    hparams = registry.hparams("lstm_seq2seq").replace(
        hidden_size=4, num_hidden_layers=1, **changes
    )
    encoders = dict.fromkeys(PAIRS.modalities, words)
    run = Experiment("", "translate_x", "lstm_seq2seq", None, hparams, None, PAIRS, encoders)
    return LoadedModel.of_models(run, [run.build_model()], 0)


def test_an_input_that_is_forced_before_the_output_does_not_count_for_the_glossary():
    model = lstm(prepend_mode="prepend_inputs_masked_attention")
    glossary = {"a": "a b c", "d": "i h g"}
    first, second = model.decode(["a b c", "d"], glossary=glossary, extra_length=0, beam_size=1)
    assert "a b c" in first and "i h g" in second


def test_a_model_without_attention_keeps_tags_by_their_position():
    [output] = lstm().decode(["a <b>b</b> c"], prefixes=["d e f "], extra_length=0, beam_size=1)
    assert output.startswith("d ") and output.count("<b>") == output.count("</b>") == 1
