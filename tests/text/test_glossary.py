from collections.abc import Mapping

import pytest

from t2t.errors import UserError
from t2t.text import glossary, spelling
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.glossary import Glossary
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.token_encoder import TokenTextEncoder
from tests.pretrained import tiny

TERMS = {"side": "Seite", "side effect": "Nebenwirkung", "effect size study": "Studie", "IT": "EDV"}
TERMS |= {"C++": "C++", "银行": "bank", "café": "Café", "कम": "less"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Side by side, the side's.", ["Seite"]),
        ("beside sides side_id it", []),
        ("IT has a side\u00a0 effect", ["EDV", "Nebenwirkung"]),
        ("a side effect size study", ["Seite", "Studie"]),
        ("我去银行了, in C++.", ["bank", "C++"]),
        ("cafe\u0301 कमी", ["Café"]),
    ],
)
def test_terms_match_whole_words_and_the_longest_wins(text, expected):
    assert Glossary.of(TERMS).translations(text) == expected


def test_a_glossary_is_never_read_through():
    class Huge(Mapping):
        __len__, __iter__ = lambda _: 10**9, None
        __getitem__ = TERMS.__getitem__

    assert Glossary.of(Huge()).translations("the side") == ["Seite"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_a_spreadsheet_saves_it(encoding, tmp_path):
    content = (
        'side \t Seite\t\r\n\t\t\r\n"5"" disk"\t"Diskette, 5"""\r\nside\tSeite\r\ncafe\u0301\tCafé'
    )
    (tmp_path / "terms.tsv").write_bytes(content.encode(encoding))
    expected = {"side": "Seite", '5" disk': 'Diskette, 5"', "café": "Café"}
    assert Glossary.of(tmp_path / "terms.tsv").tables == [expected]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dog,Hund", "one tab"),
        ("dog\tHund\tnoun", "one tab"),
        ("a" * 201 + "\tHund", "two texts"),
        ("side\tPartei", "two translations"),
    ],
)
def test_a_faulty_line_is_named(line, message, tmp_path):
    (tmp_path / "terms.tsv").write_text(f"side\tSeite\n{line}\n")
    with pytest.raises(UserError, match=f"line 2: .*{message}"):
        Glossary.of(tmp_path / "terms.tsv")


def encoders():
    yield SubwordTextEncoder.build_from_generator(["ein Hund, ein Hundert 0 在北京了"] * 3, 60)
    yield ByteTextEncoder()
    yield TokenTextEncoder(None, vocab_list="ein Hund , Hundert".split())
    yield from (
        tiny.load(name, "ctranslate2").experiment.encoders["targets"] for name in ("t5", "gpt2")
    )


def test_whatever_fits_a_pattern_spells_the_term_as_a_word():
    for encoder in encoders():
        edges = spelling.word_edges(encoder, encoder.vocab_size)
        pattern, spelled = spelling.term_pattern("Hund", encoder.encode, encoder, edges)
        ids = range(2, encoder.vocab_size)
        before, after = (
            [n for n in ids if edge > 0 or edges[n] & -edge] for edge in (pattern[0], pattern[-1])
        )
        assert spelled == "Hund" and before and after
        own = [one for one in pattern if one > 0]
        for whole in [[n, *own] for n in before] + [[*own, n] for n in after]:
            assert glossary.holds(encoder.decode(whole), "Hund"), (encoder, encoder.decode(whole))


def test_a_term_of_a_script_without_spaces_brings_none():
    encoder = next(encoders())
    edges = spelling.word_edges(encoder, encoder.vocab_size)
    pattern, _ = spelling.term_pattern("北京", encoder.encode, encoder, edges)
    assert encoder.decode([*pattern, *encoder.encode("了")]) == "北京了"
