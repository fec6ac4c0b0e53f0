import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t.errors import UserError
from t2t.io.lines import read_lines
from t2t.io.sgm import parse_segments, read_pairs


def read_segments(path):
    return (segment.text for segment in parse_segments(path, list(read_lines(path))))


def segments(tmp_path, content):
    (tmp_path / "a.sgm").write_bytes(content.encode())
    return list(read_segments(str(tmp_path / "a.sgm")))


def test_segments_as_they_are_published(tmp_path):
    content = (
        '\ufeff<refset setid="x">\r\n<DOC docid="a"><p>\r\n'
        '<seg id="1"> AT&T: 1 < 2 &amp;&amp; &quot;x&#233;&quot; &copy=1 </seg>\r\n'
        "<SEG id=2>two\r\n  lines\u2028</SEG><seg id='3'></seg><seg id='4'/>\r\n</p></DOC></refset>"
    )
    expected = ['AT&T: 1 < 2 && "xé" &copy=1', "two lines\u2028", "", ""]
    assert segments(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<seg>a</seg>\n<seg>b\n<seg>c</seg>", "line 2"),
        ("<seg>a</seg>\n\n<seg>cut sho", "line 3"),
        ("a</seg>", "line 1"),
        ("plain text", "no <seg>"),
    ],
)
def test_damaged_files(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        segments(tmp_path, content)


def test_a_wmt_test_set_equals_its_plain_copy(shared):
    found = read_segments(str(shared / "data/wmt/sgm/newstest2014-deen-ref.de.sgm"))
    plain = (shared / "data/wmt/news/eng-deu/newstest2014.deu").read_bytes().decode()
    assert [text.split() for text in found] == [line.split() for line in plain.split("\n")[:-1]]


def document(name, text, system="a"):
    return f'<doc sysid="{system}" docid="{name}"><seg id="1">{text}</seg></doc>\n'


def test_pairs_follow_the_ids_and_the_first_reference(tmp_path):
    source, target, plain = (tmp_path / name for name in ("en.sgm", "de.sgm", "de.txt"))
    source.write_text(document("x", "one") + document("y", "two"))
    target.write_text(document("y", "zwei") + document("x", "eins") + document("x", "1", "b"))
    plain.write_text("eins\nzwei\n")
    for other in (target, plain):
        assert read_pairs(str(source), str(other)) == [("one", "eins"), ("two", "zwei")]
    plain.write_text("eins\n")
    with pytest.raises(UserError, match=r"en\.sgm has 2, and .*de\.txt has 1"):
        read_pairs(str(source), str(plain))


PIECES = [*"<>/&;#\"'= \na1", *"<seg <seg> </seg> <doc <refset id= &#x &#55296; &#9999999;".split()]


@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join))
def test_any_content_gives_one_line_segments_or_a_message(content):
    for whole in (content, f"<seg>{content}</seg>"):
        try:
            found = parse_segments("a.sgm", whole.split("\n"))
        except UserError as error:
            assert "a.sgm" in str(error)
        else:
            assert found and not any(b"\n" in one.text.encode() for one in found)


@given(st.lists(st.text("ab <>&\"';#é").map(str.strip), min_size=1))
def test_escaped_text_is_read_back(texts):
    lines = [f"<seg id={n}>{html.escape(text)}</seg>" for n, text in enumerate(texts)]
    assert [one.text for one in parse_segments("a.sgm", lines)] == texts
