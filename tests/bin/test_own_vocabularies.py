"""The ids that t2t-datagen gives to users' own text."""

import random
import unicodedata
from pathlib import Path

import pytest

from t2t import registry
from tests.bin.test_own_files import Datagen, in_scratch_folder, table  # noqa: F401

ROWS = [(f"the dog {n}", f"der Hund {n}") for n in range(5)]
ENGLISH = "harbour ancient northern bridge market winter castle valley".split()


@pytest.fixture
def pairs(capsys):
    return Datagen("parallel_text", capsys)


def encoder(side):
    return registry.problem("parallel_text").feature_encoders("data")[side]


@pytest.mark.parametrize("start", [[], ["<EOS>"], ['"', "'s"], ["<unk>", "<pad>"]])
def test_a_word_list_gets_its_reserved_entries(pairs, start):
    words = "\n".join([*start, "the", "dog", "der", "Hund", *"01234"])
    pairs(pairs=table(ROWS), vocab_file=words)
    assert encoder("inputs").decode_list([0, 1]) == ["<pad>", "<EOS>"]
    assert min(encoder("inputs").encode("the dog")) == 2 + len(set(start) - {"<pad>", "<EOS>"})
    assert pairs.examples() == ROWS
    assert Path("vocab_file").read_text() == words


def test_a_word_list_in_the_data_folder_gets_them_too(pairs):
    Path("data").mkdir()
    Path("words").write_text(words := "\n".join(["the", "dog", "der", "Hund", *"01234"]))
    Path("data/vocab.parallel_text.tokens").symlink_to("../words")
    pairs(pairs=table(ROWS))
    pairs("--pairs=pairs", "--vocab_file=words")
    assert encoder("inputs").encode("the dog") == [2, 3]
    assert pairs.examples() == ROWS
    assert Path("words").read_text() == words


@pytest.mark.parametrize("separate", [[], ["--separate_vocabs"]])
@pytest.mark.parametrize("kind", ["subwords", "sentencepiece"])
def test_a_large_alphabet_leaves_room_for_words(pairs, kind, separate):
    rng = random.Random(0)
    rows = [
        (
            " ".join(rng.sample(ENGLISH, 5)),
            "".join(chr(0x4E00 + 8 * n + k) for k in range(8)) + " castle",
        )
        for n in range(320)
    ]
    pairs(f"--vocab_type={kind}", *separate, pairs=table([("en", "zh"), *rows]))
    assert len(encoder("inputs").encode(" ".join(ENGLISH))) <= 2 * len(ENGLISH)
    assert len(encoder("targets").encode("castle")) == 1


def test_decomposed_accents_give_the_examples_of_composed_ones(pairs):
    rows = [(f"café {n}", f"Käse {n}") for n in range(5)]
    content, words = (
        unicodedata.normalize("NFD", text)
        for text in (table(rows), "\n".join(["<pad>", "<EOS>", "<unk>", "café", "Käse", *"01234"]))
    )
    pairs(pairs=content)
    assert pairs.examples() == rows
    pairs(pairs=content, vocab_file=words)
    assert pairs.examples() == rows
