"""The encoders in a graph against those in Python."""

import functools
import gzip
import io
import random
import sys
from pathlib import Path

import pytest
import sentencepiece
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.encoders import in_graph
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.character_encoder import CharacterEncoder
from t2t.text.characters import WHITESPACE
from t2t.text.sentencepiece_encoder import SentencePieceEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import TextEncoder
from t2t.text.token_encoder import TokenTextEncoder

FIXTURES = Path(__file__).parents[1] / "text/fixtures"
CORPUS = (FIXTURES / "corpus.txt").read_text("utf-8").split("\n")[:-1]
WORDS = ["<UNK>", "light", "", "li", "狗", "a b", "li"]
TAGS = ["<2de>", ">>pt_BR<<"]


def subwords(entries):
    encoder = SubwordTextEncoder()
    encoder._set_subwords(["<pad>_", "<EOS>_", *entries])
    return encoder


def tagged_subwords():
    encoder = SubwordTextEncoder(FIXTURES / "small.subwords")
    encoder.add_tags(TAGS)
    return encoder


BUILDERS = {
    "tagged subwords": tagged_subwords,
    "tagged pieces": lambda: SentencePieceEncoder.build_from_generator(CORPUS, 600, tags=TAGS),
    "subwords": lambda: SubwordTextEncoder(FIXTURES / "small.subwords"),
    # Letters that occur only in longer entries, a duplicate, and an underscore inside an entry.
    "edited subwords": lambda: subwords([*"\\_u;0123456789 l", "li", "ght_", "l_l", "", "li"]),
    "tokens": lambda: TokenTextEncoder(None, vocab_list=WORDS, replace_oov="<UNK>"),
    "reversed tokens": lambda: TokenTextEncoder(None, True, WORDS, "<UNK>"),
    "bytes": lambda: ByteTextEncoder(3),
    "characters": lambda: CharacterEncoder("'Lefghilst\ue000"),
    "pieces": lambda: SentencePieceEncoder.build_from_generator([*CORPUS, "0 00 000"] * 3, 600),
    "character pieces": lambda: SentencePieceEncoder.build_from_generator(CORPUS, 600, "char"),
    "integers": TextEncoder,
}
OF_ANY_TEXT = [name for name in BUILDERS if name != "integers"]

FRAGMENTS = [
    *"\\_u;0 \n\0\ufeff\ufffd\uffff\u2581\U0010ffff\U00011f04\u2019\ufb03ßéL狗",
    *["light", "li", "  ", "\\u", "\\10;", "000", "<EOS>", "<pad>_", "<unk>", "<0x41>"],
    *[*TAGS, " <2de>", "<2d", "<"],
]
TEXTS = st.text() | st.lists(st.sampled_from([*FRAGMENTS, *WHITESPACE[::4]])).map("".join)


class Pair:
    def __init__(self, encoder):
        self.python, graph = encoder, in_graph(encoder)
        vector, scalar = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)
        trace = functools.partial(tf.function, autograph=False)
        self._encode = trace(graph.encode, input_signature=[tf.TensorSpec([None], tf.string)])
        self._decode = trace(
            lambda *parts: graph.decode(rows.Rows(*parts)), input_signature=[vector, vector, scalar]
        )

    def encode(self, texts):
        found = self._encode(tf.constant(texts, tf.string))
        ids = [[] for _ in texts]
        for id_, owner in zip(*(one.numpy().tolist() for one in found[:2]), strict=True):
            ids[owner].append(id_)
        return ids

    def decode(self, lists):
        values = [id_ for ids in lists for id_ in ids]
        row_ids = [owner for owner, ids in enumerate(lists) for _ in ids]
        found = self._decode(*(tf.constant(one, tf.int32) for one in (values, row_ids, len(lists))))
        return [text.decode() for text in found.numpy()]

    def check_decoding(self, lists):
        assert not differing(lists, self.decode(lists), map(self.python.decode, lists))

    def check(self, texts):
        ids = [self.python.encode(text) for text in texts]
        assert not differing(texts, self.encode(texts), ids)
        self.check_decoding(ids)


def differing(given, found, expected):
    """Short, since pytest takes minutes to compare long lists."""
    triples = zip(given, found, expected, strict=True)
    return [[part[:60] for part in triple] for triple in triples if triple[1] != triple[2]][:3]


@functools.cache
def pair(name):
    return Pair(BUILDERS[name]())


@pytest.mark.parametrize("name", OF_ANY_TEXT)
@settings(max_examples=30)
@given(texts=st.lists(TEXTS, max_size=8))
def test_any_text_gets_the_same_ids(name, texts):
    pair(name).check(texts)


@pytest.mark.parametrize("name", OF_ANY_TEXT)
def test_mixed_fragments_long_tokens_and_real_lines(name):
    choices = random.Random(0).choices
    mixed = ["".join(choices(FRAGMENTS, k=size % 9)) for size in range(600)]
    pair(name).check([*mixed, *CORPUS])
    pair(name).check(["", "light" * 600, " " * 300, "0" * 333, ""])


@pytest.mark.parametrize("name", BUILDERS)
def test_any_ids_get_the_same_text(name):
    size = 20 if name == "integers" else pair(name).python.vocab_size
    choices = random.Random(0).choices
    ids = [*range(-2, size + 3), 2**31 - 1, -(2**31)]
    pair(name).check_decoding([choices(ids, k=length % 12) for length in range(1500)])


def test_broken_escapes_decode_alike():
    edited = pair("edited subwords")
    ids = {piece: id_ for id_, piece in enumerate(edited.python.all_subtoken_strings)}
    parts = ["\\", "\\", ";", "u", "_", "0", "65", "55296", "65535", "1114111", "1114112", "9" * 30]
    texts = ["".join(random.Random(seed).choices(parts, k=seed % 9)) for seed in range(3000)]
    texts.append("\\" + "0" * 40 + "65;")
    edited.check_decoding([[ids[letter] for letter in text] for text in texts])


@pytest.mark.parametrize(("name", "first"), [("bytes", 3), ("pieces", 3)])
def test_broken_utf8_decodes_alike(name, first):
    edges = [
        0,
        0x41,
        0x80,
        0x8F,
        0x90,
        0x9F,
        0xA0,
        0xBD,
        0xBF,
        0xC1,
        0xC2,
        0xE0,
        0xED,
        0xEF,
        0xF0,
        0xF4,
    ]
    choices = random.Random(0).choices
    lists = [[first + byte for byte in choices(edges, k=n % 7)] for n in range(5000)]
    pair(name).check_decoding(lists)


@given(data=st.lists(st.binary() | st.text().map(lambda text: text.encode()[1:-1])))
@settings(max_examples=50)
def test_invalid_utf8_is_dropped_and_spaces_stripped_as_in_python(data):
    data = [*data, f"{WHITESPACE}a{WHITESPACE}b{WHITESPACE}".encode(), b"\xed\xa0\x80\xef\xbf\xbd"]
    found = rows.strip(rows.valid_utf8(tf.constant(data))).numpy()
    assert [text.decode() for text in found] == [
        one.decode(errors="ignore").strip() for one in data
    ]


def test_integers():
    pair("integers").check(["", "3 0", " +7\u3000-1 007 "])
    assert pair("integers").encode(["9" * 18]) == [[10**18 + 1]]


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (TextEncoder(), "Expected integers.*cat"),
        (TokenTextEncoder(None, vocab_list=["7"]), "no entry for unknown tokens.*cat"),
        (subwords(["7", "_"]), r"cannot spell the text at index\] \[1\]"),
    ],
)
def test_what_python_refuses_is_an_invalid_argument(encoder, message):
    with pytest.raises(ValueError, match="cat"):
        encoder.encode("cat")
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        Pair(encoder).encode(["7", "cat"])


def test_encoders_that_a_graph_would_get_wrong_are_declined():
    class Lowering(ByteTextEncoder):
        def encode(self, s):
            return super().encode(s.lower())

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a dog runs"]), model_writer=model, vocab_size=12, minloglevel=2
    )
    with pytest.raises(NotImplementedError, match="normalises text"):
        in_graph(SentencePieceEncoder(model=model.getvalue()))
    with pytest.raises(NotImplementedError, match="Lowering exists only as Python"):
        in_graph(Lowering())


@pytest.mark.full
@pytest.mark.parametrize("name", OF_ANY_TEXT)
def test_every_character_and_a_huge_token(name):
    stride = 1 if name in ("subwords", "characters") else 17  # Those two have tables of Unicode.
    codes = [code for code in range(0, sys.maxunicode + 1, stride) if not 0xD800 <= code <= 0xDFFF]
    for start in range(0, len(codes), 2**16):
        block = codes[start : start + 2**16]
        pair(name).check(["l".join(map(chr, block[n : n + 64])) for n in range(0, len(block), 64)])
    pair(name).check(["light" * (2000 if name == "pieces" else 20_000)])


def real_lines(shared, count):
    lines = gzip.decompress((shared / "data/multi30k/val.de.gz").read_bytes()).decode().split("\n")
    for path in sorted(shared.glob("data/wmt/news/*/*2017*")):
        lines += path.read_bytes().decode().split("\n")[:count]
    return lines


@pytest.mark.slow
def test_published_vocabularies_on_real_lines(shared):
    paths = sorted(shared.glob("data/t2t_original/third_party/*/vocab.*"))
    assert len(paths) == 8
    lines, choices = [*real_lines(shared, 100), *CORPUS], random.Random(0).choices
    for path in paths:
        both = Pair(SubwordTextEncoder(path))
        both.check(lines)
        both.check_decoding([choices(range(both.python.vocab_size), k=12) for _ in range(500)])


@pytest.mark.slow
def test_learned_pieces_on_real_lines(shared):
    lines = real_lines(shared, 1000)
    runs = [f"{line} {'0' * (n % 19)} {'.' * (n % 23)}" for n, line in enumerate(lines[:2000])]
    both = Pair(SentencePieceEncoder.build_from_generator([*lines[::5], *runs[::9]], 4000))
    both.check([*lines, *runs])
    both.check([" ".join(runs[:200])])
