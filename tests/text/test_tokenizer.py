import collections
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t.errors import UserError
from t2t.text import characters, token_table, tokenizer

texts = st.text() | st.text("ab .é中\0\n𝐀🌊\ud800", max_size=60)


def test_character_classes_are_those_of_python_3_7(original, digest):
    for name, expected in original["characters"].items():
        ranges = getattr(characters, name)
        assert digest([i for first, last in ranges for i in range(first, last + 1)]) == expected
    assert [ord(c) for c in characters.WHITESPACE] == original["whitespace"]


def test_tokens_are_the_originals(corpus, original):
    assert [tokenizer.encode(line) for line in corpus] == original["tokens"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("", []),
        (" a b ", [" ", "a", "b", " "]),
        ("a  b\nc", ["a", "  ", "b", "\n", "c"]),
        ("x\ua7bax", ["x", "\ua7ba", "x"]),  # A letter since Unicode 12.
    ],
)
def test_edges(text, tokens):
    assert tokenizer.encode(text) == tokens


@given(texts)
def test_decode_inverts_encode(text):
    assert tokenizer.decode(tokenizer.encode(text)) == text


def tabulated(batch):
    return [
        [table.tokens[i] for i in table.indices[start:end]]
        for table in token_table.tokenize_all(batch)
        for start, end in itertools.pairwise(table.bounds)
    ]


@given(st.lists(texts))
def test_arrays_find_the_same_tokens(batch):
    expected = [tokenizer.encode(text) for text in batch]
    assert tabulated(batch) == expected
    assert tokenizer.count_tokens(batch) == collections.Counter(itertools.chain(*expected))


def test_colliding_hashes_and_small_runs_change_nothing(corpus, monkeypatch):
    monkeypatch.setattr(token_table, "_MIXER", 0 * token_table._MIXER)
    monkeypatch.setattr(token_table, "_CHARACTERS_AT_ONCE", 200)
    batch = [*corpus, "a" * 30 + "b " + "a" * 30 + "c", "a\0 a\0\0"]
    assert tabulated(batch) == [tokenizer.encode(text) for text in batch]


def test_corpus_counts(tmp_path):
    (tmp_path / "1.txt").write_text(" one two \ntwo.\n")
    (tmp_path / "2.txt").write_text("two\nthree\n")
    pattern = str(tmp_path / "*.txt")
    assert tokenizer.corpus_token_counts(pattern, 3) == {"one": 1, "two": 3, ".": 1}
    whole = tokenizer.corpus_token_counts(pattern, None, split_on_newlines=False)
    assert whole == {" ": 1, "one": 1, "two": 3, " \n": 1, ".\n": 1, "\n": 2, "three": 1}
    with pytest.raises(UserError, match="No file matches"):
        tokenizer.corpus_token_counts(pattern + "x", None)


def test_a_file_of_counts_in_another_format_is_refused(tmp_path):
    (tmp_path / "counts.tsv").write_text("one\t1\ntwo\t2\n")
    with pytest.raises(UserError, match="no line of the form token,count"):
        tokenizer.vocab_token_counts(str(tmp_path / "counts.tsv"), 0)


def test_counts_from_a_file(tmp_path, caplog):
    path = tmp_path / "counts.csv"
    path.write_text("one,1\nstray\n,,20\none,3\nbad,many\n")
    assert tokenizer.vocab_token_counts(str(path), 4) == {"one": 3, ",": 20}
    assert "line 2" in caplog.text
    with pytest.raises(UserError, match="line 5: 'many'"):
        tokenizer.vocab_token_counts(str(path), 0)
