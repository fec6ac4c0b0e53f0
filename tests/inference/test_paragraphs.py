import pytest

from t2t.inference.paragraphs import Paragraph


@pytest.mark.parametrize(
    ("text", "prefix", "sentences", "output"),
    [
        ("A dog.\n---\nA cat.", "", ["A dog.", "A cat."], "A DOG.\n---\nA CAT."),
        (" * * *\nA dog. Run!\n\n:-)\n", "", ["A dog.", "Run!"], "* * *\nA DOG. RUN!\n\n:-)"),
        ("A dog.\n:-)", "", ["A dog. :-)"], "A DOG. :-)"),
        ("---\nA dog.\n---\nA cat.", "Ein Hund. ", ["A cat."], "Ein Hund. A CAT."),
        ("( ) ]", "", ["( ) ]"], "( ) ]"),
    ],
)
def test_lines_without_words_are_copied(text, prefix, sentences, output):
    paragraph = Paragraph.of(text, prefix=prefix)
    assert paragraph.sentences == sentences
    assert paragraph.join([[(one.upper(), 0.0)] for one in sentences]) == [(output, 0.0)]
