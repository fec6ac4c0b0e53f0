import json
import shutil
import subprocess
import sys

import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from t2t.errors import UserError
from t2t.exporting.graph_text.word_pieces import WordPieces
from t2t.text import encoder_store, pretrained_vocabulary
from t2t.text.wordpiece_encoder import SPECIAL_PIECES, Spelling, WordPieceEncoder
from tests.bert.cases import BERT, pieces

PARTS = [*"Dd oOgG\t\n.,?#éÉ狗한€\u0301\u200b\xa0\x00\x02\x03İ0\U000f0001", "dog", "ning", "[MASK]"]
TEXTS = st.lists(st.sampled_from(PARTS) | st.characters(codec="utf-8"), max_size=12).map("".join)


def spelled(encoder, text):
    return " ".join(encoder.decode_list(encoder.encode(text)))


def test_only_a_mask_can_be_typed():
    assert spelled(pieces(), "Running[MASK] [SEP]") == "run ##ning [MASK] [UNK] s ##e ##p [UNK]"


def test_a_tab_separates_only_for_a_model_of_pairs():
    assert spelled(pieces(), "dog\tcat") == "dog cat"
    pairs = pieces(takes_pairs=True)
    assert spelled(pairs, "dog\tcat\tthe") == "dog [SEP] cat the"
    assert pairs.decode([*pairs.encode("Running dogs\tcat"), 1, 0, 10**6]) == "running dogs\tcat"
    with pytest.raises(UserError, match="two texts with a tab"):
        pairs.encode("dog cat")


def test_it_is_stored_whole(tmp_path):
    encoder = WordPieceEncoder(["Dog", "\u2028", '"'], Spelling(False, True, False), True)
    again = encoder_store.load_encoder(encoder_store.save_encoder(encoder, tmp_path, "x"), tmp_path)
    assert (again.pieces, again.spelling, again.takes_pairs) == (
        encoder.pieces,
        encoder.spelling,
        True,
    )


def test_each_process_learns_the_same_vocabulary():
    script = """
import itertools
from t2t.text.wordpiece_encoder import WordPieceEncoder
words = map("".join, itertools.permutations("Abcdé", 4))  # Full of ties.
encoder = WordPieceEncoder.build_from_generator(words, 60)
assert 50 < encoder.vocab_size <= 60 and encoder.decode(encoder.encode("Décab")) == "decab"
print(encoder.pieces)
"""
    assert len({subprocess.check_output([sys.executable, "-c", script]) for _ in range(2)}) == 1


@pytest.mark.parametrize(
    ("word", "told", "lowercase"),
    [("dog", None, True), ("Dog", None, False), ("dog", False, False)],
)
def test_the_case_of_a_vocab_txt_is_told_or_seen(tmp_path, word, told, lowercase):
    lines = [*SPECIAL_PIECES, word, "##s", "", ""]
    (tmp_path / "vocab.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    if told is not None:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": told}))
    assert pretrained_vocabulary.is_wordpiece(str(tmp_path / "vocab.txt"))
    found = pretrained_vocabulary.read(str(tmp_path))
    assert (found.pieces, found.spelling) == ([word, "##s"], Spelling(lowercase, lowercase))


def test_a_tokenizer_of_another_kind_is_refused(tmp_path):
    path = shutil.copytree(BERT, tmp_path / "model") / "tokenizer.json"
    path.write_text(path.read_text("utf-8").replace("BertPreTokenizer", "ByteLevel"), "utf-8")
    with pytest.raises(UserError, match="its pre_tokenizer is no BertPreTokenizer"):
        pretrained_vocabulary.read(str(path.parent))


@pytest.fixture(scope="module", params=[True, False], ids=["uncased pairs", "cased"])
def both(request):
    own = [*pieces().pieces, "D", "##O", "é", "##é", "ᄒ", "##ᅡ", "##ᆫ", "#", "0"]
    encoder = WordPieceEncoder(own, Spelling(request.param, request.param), request.param)
    graph = WordPieces(encoder)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def run(texts):
        ids, starts, ends = graph.encode_with_offsets(texts)
        return ids.values, ids.row_ids, starts, ends, graph.decode(ids)

    return encoder, run


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXTS, TEXTS).map("\t".join), max_size=3))
@example(["a" * 100 + "\t" + "a" * 101, "", " "])
@example(["\tD\U0010fffe D\U0010fffd"])
def test_the_graph_gives_the_same_ids_and_places(both, texts):
    encoder, run = both
    ids, row_ids, starts, ends, decoded = (x.numpy() for x in run(tf.constant(texts, tf.string)))
    for row, text in enumerate(texts):
        wanted, places = encoder.encode_with_offsets(text)
        assert ids[row_ids == row].tolist() == wanted
        assert list(zip(starts[row_ids == row], ends[row_ids == row], strict=True)) == places
        assert decoded[row].decode() == encoder.decode(wanted)
