import csv
import io
import json
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t.errors import UserError
from t2t.io import tmx
from t2t.io.tables import open_table


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name="a.csv", encoding=None):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        table = open_table(str(folder / name), encoding)
        if not table.names:
            return [row.cells for row in table.rows()]
        records = (dict(zip(row.keys, row.cells, strict=True)) for row in table.rows())
        return [table.names, *([one.get(name, "") for name in table.names] for one in records)]

    return read


def memory(*units, header='<header srclang="en"/>', start=""):
    body = "".join(f"<tu>{unit}</tu>\n" for unit in units)
    return f"{start}<tmx>{header}<body>\n{body}</body></tmx>"


def variant(language, text):
    return f'<tuv xml:lang="{language}"><seg>{text}</seg></tuv>'


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('a, b;c\n"d;\ne";f\n', [["a, b", "c"], ["d;\ne", "f"]]),
        ('a, "b, c"\n\n  \n,\nd,e', [["a", "b, c"], ["d", "e"]]),
        ("sep=;\na,b;c\n", [["a,b", "c"]]),
        ("a ||| b\n", [["a", "", "", "b"]]),
        ("a\rb,c\u2028d\ne,f\n", [["a\rb", "c\u2028d"], ["e", "f"]]),
        ('a,b\rc,"d\ne"\rf,g\r', [["a", "b"], ["c", "d\ne"], ["f", "g"]]),
        (f"{'x' * 200_000},y\n", [["x" * 200_000, "y"]]),
        # In TSV, quotes are text unless a program has put them around cells.
        ('"Look," she said.\tb\n', [['"Look," she said.', "b"]]),
        ('"Hi."\t"Hallo."\nNo.\tNein.\n', [['"Hi."', '"Hallo."'], ["No.", "Nein."]]),
        ('"One\tEins\ntwo."\tzwei\n', [['"One', "Eins"], ['two."', "zwei"]]),
        ('"a ""b"""\tc\nd\te\n', [['a "b"', "c"], ["d", "e"]]),
        ('"a\nb"\tc\nd\te\n', [["a\nb", "c"], ["d", "e"]]),
        ('"a"\t1\n"b"\t0\n', [["a", "1"], ["b", "0"]]),
        ('"a, b"\tc\nd\te\n', [["a, b", "c"], ["d", "e"]]),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_separators_and_quotes(read, content, rows):
    assert read(content) == rows


def test_json_values_become_text(read):
    lines = '{"t": {"de": "x"}, "n": NaN}\n\n{"t": {"en": " a\\ud83d", "de": null}, "n": 1.50}\n'
    rows = [["t.en", "t.de", "n"], ["", "x", ""], ["a\ufffd", "", "1.50"]]
    assert [row[1:] + row[:1] for row in read(lines, "a.txt")] == rows
    listed = json.dumps([{"a": True, "b": [1]}, {"a": "c"}], indent=1)
    assert read(listed, "a.json") == [["a", "b"], ["true", "[...]"], ["c", ""]]


def test_tmx_as_translation_tools_write_it(read):
    marked = 'A <bpt i="1">&lt;b></bpt><hi>big</hi><ept i="1">&lt;/b></ept>\n   dog<ph>{1}</ph>'
    content = memory(
        variant("DE", "Groß") + "<note>no text</note>" + variant("en_US", marked),
        '<tuv lang="en-US"><seg>R&D&nbsp;a&#x1f;b\x0bc &#233;</seg></tuv>',
        variant("de", "<![CDATA[a & <b>]]>"),
    )
    rows = [["en-us", "de"], ["A big dog{1}", "Groß"], ["R&D\xa0a b c é", ""], ["", "a & <b>"]]
    assert read(content, "a.xml") == rows


@pytest.mark.parametrize(
    ("declared", "actual"),
    [("UTF-16", "utf-16"), ("UTF-16", "utf-8"), ("GB2312", "gb2312"), ("UTF-8", "utf-8-sig")],
)
def test_tmx_in_other_encodings(read, declared, actual):
    start = f'<?xml version="1.0" encoding="{declared}"?>\r\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">'
    assert read(memory(variant("zh", "狗"), start=start).encode(actual), "a.tmx") == [
        ["zh"],
        ["狗"],
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "\n", "is empty"),
        ("a.csv", "just\nsome\nlines, really\n", "has no columns"),
        ("a.csv", "a,b;c\n", "sep=;"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', "line 2: cannot tell where a quoted cell ends"),
        ("a.csv", "a,b\nä,c\n".encode("latin-1"), "line 2, is not valid utf-8.*--encoding"),
        ("a.jsonl", '{"a": "b"}\n{"a": \n', "line 2, column 7, is not valid JSON"),
        ("a.jsonl", '"text"\n', "expected an object"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.tmx", memory(variant("en", "a"))[:-20], "line 2, is not valid TMX"),
        ("a.tmx", "<xliff/>", "is not TMX"),
        ("a.tmx", memory(start='<!DOCTYPE tmx [<!ENTITY a "b">]>'), "declares the entity 'a'"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_faults_are_named(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(content, name)


def test_real_files(shared):
    path = shared / "data/wmt/tsv/cmn.txt"
    lines = path.read_bytes().decode().split("\n")[:-1]
    rows = [row.cells for row in open_table(str(path)).rows()]
    assert rows == [[cell.strip() for cell in line.split("\t")] for line in lines]
    units = [dict(unit) for _, unit in tmx.read_units(str(shared / "data/wmt/tmx/all.en-fr.tmx"))]
    assert len(units) == 3071 and all(list(unit) == ["en", "fr"] for unit in units)


cells = st.text('ab ä,;\t"\n<&').map(lambda text: f"x{text}y")
# In TSV, a cell with both a tab and a line break cannot be told from two rows.
cells = cells.filter(lambda text: not {"\t", "\n"} <= set(text))
tables = st.lists(st.tuples(cells, cells).map(list), max_size=6)


@given(tables, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_what_the_csv_module_writes_is_read_back(read, rows, separator, quoting):
    rows = [["one", "two"], *rows, *[["three", "four"]] * 10]
    written = io.StringIO()
    csv.writer(written, delimiter=separator, quoting=quoting).writerows(rows)
    assert read(written.getvalue()) == rows


@given(tables.filter(len))
def test_tmx_is_read_back(read, rows):
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    units = (variant("en", escape(en)) + variant("de", escape(de)) for en, de in rows)
    assert read(memory(*units), "a.tmx") == [["en", "de"], *rows]


PIECES = {
    "a.csv": [*',;\t|"\r\n a\0', '""', "sep="],
    "a.jsonl": [*'{}[]:,"\n1\\', '"a"', '{"a":', "null", "\\ud800"],
    "a.tmx": [
        *"<>&\n\0a",
        *"<tmx> </tmx> <tu> </tu> <tuv> </tuv> <seg> </seg> <ph> </ph> <![CDATA[ ]]> &#0;".split(),
    ],
}


@pytest.mark.parametrize("name", PIECES)
@given(data=st.data())
def test_any_content_gives_rows_or_a_message(read, name, data):
    content = "".join(data.draw(st.lists(st.sampled_from(PIECES[name]), max_size=14)))
    if name == "a.tmx" and data.draw(st.booleans()):
        content = memory(variant("en", content), content)
    try:
        assert all(isinstance(cell, str) for row in read(content, name) for cell in row)
    except UserError as error:
        assert name in str(error)
