import io
import pickle

import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from t2t.errors import UserError
from t2t.text import text_encoder
from t2t.text.encoder_store import load_encoder, save_encoder
from t2t.text.sentencepiece_encoder import SentencePieceEncoder

LINES = [f"the keeper keeps {n} lights in the lighthouse" for n in range(50)]


@pytest.fixture(scope="module", params=["unigram", "char"])
def encoder(request):
    return SentencePieceEncoder.build_from_generator(LINES, 300, request.param)


@given(text=st.text(st.characters(codec="utf-8", exclude_characters="▁")) | st.text(" \t\r\nthe"))
def test_any_text_comes_back(encoder, text):
    ids = encoder.encode(text)
    assert encoder.decode([*ids, 1, 0]) == text and min(ids, default=2) >= 2


@given(ids=st.lists(st.integers(-5, 400)))
def test_any_ids_decode(encoder, ids):
    assert isinstance(encoder.decode(ids), str) and len(encoder.decode_list(ids)) == len(ids)


def test_pieces_are_words_or_characters():
    words, letters = (
        SentencePieceEncoder.build_from_generator(LINES, 300, kind) for kind in ("unigram", "char")
    )
    assert words.decode_list([*words.encode("the"), 1])[-1] == "<EOS>"
    assert len(words.encode(LINES[0])) < len(LINES[0]) * 0.8
    assert letters.decode_list(letters.encode("the 1")) == list("the▁1")


def test_it_is_stored_pickled_and_built_alike(encoder, tmp_path):
    stored = load_encoder(save_encoder(encoder, tmp_path, "inputs"), tmp_path)
    for copy in (stored, pickle.loads(pickle.dumps(encoder))):
        assert copy.encode(LINES[7]) == encoder.encode(LINES[7])
    for name in "ab":
        SentencePieceEncoder.build_from_generator(LINES, 300).store_to_file(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_model_with_the_default_ids_is_moved_past_padding_and_eos():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES), model_writer=model, vocab_size=30, minloglevel=2
    )
    theirs = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    ours = SentencePieceEncoder(model=model.getvalue())
    assert ours.encode("the ½") == [id_ + 2 for id_ in theirs.encode("the ½")]
    assert ours.vocab_size == 32 and ours.decode([*ours.encode(LINES[3]), 1]) == LINES[3]


def test_a_large_alphabet_and_one_long_line_need_no_settings():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 3000))) * 2
    encoder = SentencePieceEncoder.build_from_generator([text], 100)
    assert len(encoder.encode(text[-10:])) <= 11


def test_too_much_text_is_sampled_from_start_to_end(monkeypatch):
    monkeypatch.setattr(text_encoder, "_SAMPLE_CHARACTERS", 2000)
    kept = list(map(int, text_encoder.sample_lines(map(str, range(10_000, 20_000)))))
    assert 150 < len(kept) <= 400 and min(kept) < 11_000 < 19_000 < max(kept)


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_another_file_is_refused(tmp_path, content):
    (tmp_path / "a.model").write_bytes(content)
    with pytest.raises(UserError, match="not a SentencePiece model"):
        SentencePieceEncoder(tmp_path / "a.model")
