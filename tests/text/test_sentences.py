import random

import pytest

from t2t.text import sentences

SINGLE = [
    "Dr. J. R. Smith met Mrs. Jones in the U.S. on Jan. 5.",
    "Am Freitag, 3. Mai, kam er z. B. zum 100. Geburtstag nach Bonn bzw. Köln.",
    '"Why?" he asked.',
    'A sign that says "Stop. Go." hangs there.',
    "It costs 3.50 at www.example.com/a.html?b=c today.",
    "В 2010 г. А. С. Иванов получил 5 млн. рублей на ул. Ленина.",
    "La Sra. Gómez llegó.",
    "Well… maybe (see the note.) not; Tom knows.",
    "1. Buy some milk.",
]


@pytest.mark.parametrize("text", SINGLE)
def test_a_single_sentence_stays_whole(text):
    assert sentences.split(text) == [text]


@pytest.mark.parametrize(
    ("parts", "gap"),
    [
        (SINGLE[1:], " "),
        (["I saw Tom.", "He is 25.", "So do I.", "We go.", "2 run!", "Why?"], "  "),
        (["Er hat einen Ball.", "Ein Hund springt in den See.", "Zwei sehen zu."], " "),
        (["a man runs .", "a dog sits ."], " "),
        (['"A man runs through the green park.', 'A dog sits on a bench by the lake."'], " "),
        (["你好。", "他说：“走吧。”", "好吗？"], ""),
        (["यह घर है।", "वह कार है।"], " "),
        (["هل أنت بخير؟", "نعم أنا بخير."], " "),
        (["Τι κάνεις;", "Καλά είμαι."], " "),
        (["Nothing…", "Two men play.", "(One is tall.)", "They laugh."], " "),
        (["A title", "A line without a stop"], "\r\n\r\n"),
        (["A dog runs across the field."] * 500, " "),
    ],
)
def test_sentences_come_apart(parts, gap):
    assert sentences.split(f" {gap.join(parts)}\n") == parts


def test_a_very_long_sentence_stays_whole():
    assert len(sentences.split("Many " + "words " * 5000)) == 1


def test_a_wrapped_sentence_stays_whole():
    text = "A title\nA dog runs \r\n  across the field. It barks,\nand sits."
    assert sentences.split(text) == [
        "A title",
        "A dog runs across the field.",
        "It barks, and sits.",
    ]


def test_only_white_space_is_lost():
    pieces = [*"aB1.?!。\"'“”()«»\n\r\t\x00\ud800😀é", " ", ". ", " Mr. ", "word "]
    draw = random.Random(0)
    for length in [*range(300), 9000]:
        text = "".join(draw.choices(pieces, k=length))
        assert "".join("".join(sentences.split(text)).split()) == "".join(text.split())
