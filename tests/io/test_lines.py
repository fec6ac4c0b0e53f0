import codecs
import gzip
import io

import pytest

from t2t.errors import UserError
from t2t.io import lines
from t2t.io.lines import read_aligned_lines, read_lines

LINES = ["Zwei Hunde", "", "größer als 犬 "]
TEXT = "\n".join(LINES) + "\n"
SAVED = {
    "clean": TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "cr without a final one": "\r".join(LINES).encode(),
    "no final newline": TEXT[:-1].encode(),
    "bom": codecs.BOM_UTF8 + TEXT.encode(),
    "utf-16 le": codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16 be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "gzip": gzip.compress(TEXT.encode()),
    "gzipped utf-16": gzip.compress(TEXT.encode("utf-16")),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="text"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_clean_lines(saved, form):
    assert list(read_lines(saved(SAVED[form]))) == LINES


@pytest.mark.parametrize("separator", ["\r", "\u2028", "\u2029", "\x85", "\f", "\v", "\x1c"])
def test_other_separators_stay_inside_a_line(saved, separator):
    path = saved(f"a{separator}b\nc{separator}d\n".encode())
    assert list(read_lines(path)) == [f"a{separator}b", f"c{separator}d"]


@pytest.mark.parametrize("lookahead", range(4, 12))
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_do_not_depend_on_where_chunks_end(saved, monkeypatch, lookahead, ending):
    monkeypatch.setattr(lines, "_LOOKAHEAD", lookahead)
    expected = ["ab", "", "cdefghijklmnop", "q", "", "r"]
    assert list(read_lines(saved("".join(x + ending for x in expected).encode()))) == expected


@pytest.mark.parametrize("content", [b"", codecs.BOM_UTF8, gzip.compress(b"")])
def test_an_empty_file_has_no_lines(saved, content):
    assert list(read_lines(saved(content))) == []


def test_latin_1_is_refused_with_its_line_and_read_when_named(saved):
    path = saved(b"ok\n" * 20_000 + "größer\n".encode("latin-1"))
    with pytest.raises(UserError, match=r"(?s)text, line 20001, .*--encoding=latin-1"):
        list(read_lines(path))
    assert list(read_lines(path, "latin-1"))[-1] == "größer"


def test_a_byte_order_mark_beats_the_named_encoding(saved):
    assert list(read_lines(saved(SAVED["bom"]), "latin-1")) == LINES


def test_utf_16_without_a_mark_is_refused_until_named(saved):
    path = saved("one\ntwo\n".encode("utf-16-le"))
    with pytest.raises(UserError, match="--encoding=utf-16-le"):
        list(read_lines(path))
    assert list(read_lines(path, "utf-16-le")) == ["one", "two"]


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (SAVED["gzip"][:-9], None, "incomplete gzip"),
        (SAVED["utf-16 be"][:-1], None, "line 3"),
        (b"a", "klingon", "Unknown encoding 'klingon'"),
        (b"a", "base64", "Unknown encoding"),
    ],
)
def test_unreadable_files_name_the_cause(saved, content, encoding, message):
    with pytest.raises(UserError, match=message):
        list(read_lines(saved(content), encoding))


def test_standard_input_is_read_and_left_open(monkeypatch):
    stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(SAVED["utf-16 le"])))
    monkeypatch.setattr("sys.stdin", stdin)
    assert list(read_lines("-")) == LINES
    assert not stdin.closed
    monkeypatch.setattr("sys.stdin", io.StringIO(TEXT))
    assert list(read_lines("-")) == LINES


def test_unequal_files_are_named_with_their_counts(saved):
    first, second = saved(b"a\n" * 1000, "a.en"), saved(b"b\n" * 1001, "a.de")
    with pytest.raises(UserError, match=r"a\.en has 1000, and .*a\.de has 1001"):
        list(read_aligned_lines(first, second))


def test_unpacked_size_sees_through_gzip(saved):
    assert lines.unpacked_size(saved(SAVED["gzip"])) == len(SAVED["clean"])
    assert lines.unpacked_size(saved(SAVED["crlf"])) == len(SAVED["crlf"])


def test_blank_lines_after_the_end_are_harmless_unless_they_hide_a_lost_line(saved):
    first = saved(b"a\nb\n", "first")
    assert list(read_aligned_lines(first, saved(b"x\ny\n\n \n"))) == [("a", "x"), ("b", "y")]
    with pytest.raises(UserError, match="has 3"):
        list(read_aligned_lines(first, saved(b"y\n\n\n")))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_line_may_be_as_long_as_the_limit(saved, monkeypatch, ending):
    monkeypatch.setattr(lines, "_LOOKAHEAD", 4)
    path = saved(ending.join(["a", "b" * 20, "c"]).encode())
    assert list(read_lines(path, limit=20)) == ["a", "b" * 20, "c"]
    for limit in (19, 5):
        with pytest.raises(UserError, match=f"line 2, is longer than the limit of {limit}"):
            list(read_lines(path, limit=limit))
