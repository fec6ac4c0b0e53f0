import pytest

from t2t.errors import UserError
from t2t.io import sgm

XML = """<?xml version='1.0' encoding='utf-8'?>
<dataset id="test">
  <collection id="general">
    <doc id="a" origlang="en">
      <src lang="en"><p><seg id="1">Salt &amp; pepper</seg><seg id="2">Two</seg></p></src>
      <ref lang="de" translator="A"><p><seg id="1">Salz</seg><seg id="2">Zwei</seg></p></ref>
      <hyp lang="de" system="x"><p><seg id="2">2</seg><seg id="1">1</seg></p></hyp>
    </doc>
    <doc id="b" origlang="en">
      <src lang="en"><p><seg id="1">Three</seg></p></src>
      <ref lang="de" translator="B"><p><seg id="1">Drei</seg></p></ref>
    </doc>
    <doc id="c" origlang="en" testsuite="terms">
      <src lang="en"><p><seg id="1">Four</seg></p></src>
    </doc>
  </collection>
</dataset>
"""


def test_one_file_gives_both_sides(tmp_path):
    (path := tmp_path / "test").write_text(XML)
    pairs = [("Salt & pepper", "Salz"), ("Two", "Zwei"), ("Three", "Drei"), ("Four", "")]
    assert sgm.read_pairs(str(path), str(path)) == pairs


@pytest.mark.parametrize(
    ("side", "expected"),
    [
        ("source", {"": ["Salt & pepper", "Two", "Three", "Four"]}),
        ("reference", {"A": ["Salz", "Zwei", "", ""], "B": ["", "", "Drei", ""]}),
        ("hypothesis", {"x": ["1", "2", "", ""]}),
    ],
)
def test_each_author_lines_up_with_the_source(side, expected):
    found = {}
    for segment in sgm.parse_segments("a.xml", XML.split("\n"), side):
        found.setdefault(segment.system, []).append(segment.text)
    assert found == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (XML[:-30], "not valid XML.*line"),
        (XML.replace("ref", "other"), "holds no reference"),
        (XML.replace('"de" translator="B"', '"fr" translator="B"'), "several languages: de, fr"),
        (XML.replace('id="2">Zwei', 'id="1">Zwei'), "two segments with the id '1'"),
        ('<?xml version="1.0"?>\n<tmx><seg>a</seg></tmx>', "--pairs"),
        ('<?xml version="1.0"?>\n<resources/>', "no <seg>"),
    ],
    ids=lambda value: value[-20:],
)
def test_other_xml_is_never_read_as_lines(tmp_path, content, message):
    (plain := tmp_path / "plain").write_text("a\n" * len(content.splitlines()))
    (path := tmp_path / "test").write_text(content)
    with pytest.raises(UserError, match=message):
        sgm.read_pairs(str(plain), str(path))
