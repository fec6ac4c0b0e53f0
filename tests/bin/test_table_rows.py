"""Each row of a user's table becomes the right example, or is reported, or stops datagen."""

import datetime
import gzip
import json
import re
import tracemalloc
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t.data_generators import text_files
from t2t.data_generators.engine import session
from t2t.data_generators.own_files import table_samples
from t2t.errors import UserError
from tests.bin import test_own_files
from tests.bin.test_own_files import json_lines, table
from tests.io.test_wmt_xml import XML

PAIRS = [(f"The dog {n} is asleep.", f"Der Hund {n} schläft jetzt.") for n in range(10, 22)]
LABELED = [(f"Film {n} is fine.", ["good", "bad"][n % 2]) for n in range(10, 22)]

# Fixtures.
in_scratch_folder = test_own_files.in_scratch_folder
pairs, labeled = test_own_files.pairs, test_own_files.labeled


@pytest.mark.parametrize("place", [1, 2, 8])
@pytest.mark.parametrize("row", [("French", "Français"), ("Comment", "Message"), ("is", "es")])
def test_a_row_that_looks_like_a_header_is_data_below_data(pairs, row, place):
    pairs(pairs=table([*PAIRS[:place], row, *PAIRS[place:]], "\t"))
    assert pairs.examples() == sorted([*PAIRS, row])


def test_a_language_and_its_translation_are_no_header(pairs):
    pairs(pairs=table([("German", "Deutsch"), *PAIRS]))
    assert ("German", "Deutsch") in pairs.examples()


def test_rows_above_the_header_are_counted(pairs):
    log = pairs(pairs=table([["Our data"], ["Exported", "May 3"], ["en", "de"], *PAIRS]))
    assert "2 above the header" in log and pairs.examples() == PAIRS


@pytest.mark.parametrize(
    "lines",
    [
        ['"He said,Er sagte', "Yes, sure,Ja", 'A screen of 27",Ein Schirm'],
        ['He said,"Er sagte', 'A screen,27"'],
        ['He said,"Er sagte', "Yes,Ja", 'A screen of 27",Ein Schirm'],
        ['"He said,Er sagte', "", 'A screen,27"'],
    ],
)
def test_stray_quotes_swallow_no_rows(pairs, lines):
    content = table([["en", "de"], *PAIRS]) + "\n".join(lines)
    assert "pairs, line 14: " in pairs(pairs=content, status=2)
    tabs = re.sub(",(?! )", "\t", content)
    assert f"Kept {len(PAIRS) + len([*filter(None, lines)])} train" in pairs(
        pairs=tabs, dev_pairs="a\tb\n"
    )


def test_line_breaks_within_quotes_are_still_text(pairs):
    rows = [("Dear Sir, hello\nthanks", "Danke"), ("It is 1,000\nmiles,\nor so", "Weit")]
    pairs(pairs=table([["en", "de"], *PAIRS, *rows]))
    assert pairs.examples() == sorted(PAIRS + rows)
    rows = [("很好,不错\n再来", "Gut"), ("快,好", "Schnell")]
    pairs(pairs=table([*PAIRS, *rows]))
    assert pairs.examples() == sorted(PAIRS + rows)


@pytest.mark.parametrize(
    ("header", "order"),
    [("en,de", [0, 1]), ('"EN","DE"', [0, 1]), ("de,en", [1, 0]), ("id,German,English", [0, 1, 0])],
)
def test_joined_files_are_each_read_by_their_header(pairs, header, order):
    later = [[pair[i] for i in order] for pair in PAIRS[6:]]
    log = pairs(pairs=f"\ufeffen,de\n{table(PAIRS[:6])}\ufeff{header}\n{table(later)}")
    assert pairs.examples() == PAIRS and "1 repeating the header" in log


@pytest.mark.parametrize("header", ["en,fr", "en,it", "en;de", "target,source"])
def test_an_appended_file_with_other_columns_is_refused(pairs, header):
    content = f"en,de\n{table(PAIRS[:6])}{header}\n{table(PAIRS[6:])}"
    assert "line 8, is another header" in pairs(pairs=content, status=2)


def test_a_glossary_keeps_words_that_are_language_codes(pairs):
    rows = [("cat", "gato"), ("dog", "perro"), ("is", "es")]
    pairs(pairs=table([("en", "es"), *rows]))
    assert pairs.examples() == rows


def test_joined_files_lose_their_byte_order_marks(pairs):
    sides = ("".join(f"\ufeff{text}\n" for text in side) for side in zip(*PAIRS, strict=True))
    pairs(source=next(sides), target=next(sides))
    assert pairs.examples() == PAIRS
    pairs(pairs="".join("\ufeff" + json_lines([{"source": a, "target": b}]) for a, b in PAIRS))
    assert pairs.examples() == PAIRS


def test_an_unquoted_comma_cannot_hide_in_an_empty_column(pairs):
    content = table([["en", "de", "notes"], *([*pair, ""] for pair in PAIRS)]) + "Yes, sir,Ja,\n"
    assert "line 14, has more than 3 cells" in pairs("--columns=en,de", pairs=content, status=2)


def test_a_dev_table_has_the_training_tables_languages(pairs):
    train = table([["en", "de"], *PAIRS])
    pairs(pairs=train, dev_pairs="German,English\nKatze,cat\n")
    assert pairs.examples("dev") == [("cat", "Katze")]
    assert "translates fr to en" in pairs(pairs=train, dev_pairs="fr,en\nchat,cat\n", status=2)


@pytest.mark.parametrize("key", ["labels", "genres"])
def test_a_list_of_labels_is_named(labeled, key):
    records = ({"text": text, key: [label], "split": label[0]} for text, label in LABELED)
    log = labeled(source=json_lines(records), status=2)
    assert re.search(f"{key}.* a list", log)


def test_a_list_matters_only_in_a_column_that_is_read(labeled):
    records = [{"text": text, "label": label, "tokens": [1]} for text, label in LABELED]
    labeled(source=json_lines(records))
    assert labeled.examples() == LABELED
    records.append({"text": "Both.", "label": ["good", "bad"]})
    assert "record 13: 'label' is a list" in labeled(source=json_lines(records), status=2)


def test_missing_labels_are_reported_and_make_no_class(labeled):
    markers = ["NA", "#N/A", "NULL", "NaN", "n/a", "#REF!"]
    log = labeled(source=table([("text", "label"), *LABELED, *(("So so.", m) for m in markers)]))
    assert labeled.examples() == LABELED
    assert "6 marked as missing" in log and all(f"{one!r} (1)" in log for one in markers)


@pytest.mark.parametrize("labels", [("EU", "NA", "APAC"), ("None", "Mild", "Severe")])
def test_a_real_class_that_looks_missing_is_kept_and_named(labeled, labels):
    rows = [(text, labels[n % 3]) for n, (text, _) in enumerate(LABELED)]
    assert "read as they stand" in labeled(source=table([("text", "label"), *rows]))
    assert labeled.examples() == rows


def test_a_text_that_looks_missing_is_kept_if_it_can_be_a_translation(pairs):
    real = [("None", "Keine"), ("zero", "null"), ("N/A", "k. A.")]
    log = pairs(pairs=table([*PAIRS, *real, ("The cat is asleep.", "NA"), ("Cat", "#N/A")]))
    assert pairs.examples() == sorted(PAIRS + real) and "2 marked as missing" in log


def test_a_spreadsheets_total_makes_no_class(labeled):
    rows = [(text, str(n % 2)) for n, (text, _) in enumerate(LABELED)]
    log = labeled(source=table([("Kritik", "Urteil"), *rows, ("So so.", "NA"), ("Total", 6)]))
    assert labeled.examples() == rows and "1 holding a total" in log


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return Path("book.xlsx").read_bytes()


def test_a_workbook_gives_the_examples_of_its_csv(pairs, labeled):
    rows = [[], [None, "Our data"], [], *([None, *row] for row in [("en", "de"), *PAIRS])]
    log = pairs(pairs=workbook(Notes=[["Made by", "us"], ["Read this."]], Data=rows))
    assert pairs.examples() == PAIRS and "2 on the sheet 'Notes'" in log
    rows = [(12, 1), (0.5, 0), (datetime.date(2024, 5, 3), 1), (True, 0), ("Lost", "#N/A")]
    log = labeled(source=workbook(Data=[("text", "label"), *rows]))
    assert labeled.examples() == [("0.5", "0"), ("12", "1"), ("2024-05-03", "1"), ("TRUE", "0")]
    assert "1 marked as missing" in log


def test_a_workbook_must_have_one_readable_table(pairs):
    assert "sheets 'a', 'b'" in pairs(pairs=workbook(a=PAIRS, b=PAIRS), status=2)
    assert "12 on the sheet 'b'" in pairs(pairs=workbook(["b"], a=PAIRS, b=PAIRS))
    with zipfile.ZipFile("letter.docx", "w") as letter:
        letter.writestr("[Content_Types].xml", "")
    assert "as a workbook" in pairs("--pairs=letter.docx", status=2)


def memory(*units):
    variants = (
        "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items())
        for unit in units
    )
    body = "".join(f"<tu>{one}</tu>\n" for one in variants)
    return f'<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><header srclang="en"/><body>{body}</body></tmx>'


SEGMENTS = {
    'one<ph type="lb"/>Two': "one Two",
    "one <ph>&lt;br /&gt;</ph> two": "one two",
    "一<ph>\\line</ph>二": "一 二",
    'a<ept i="1">&lt;/li&gt;</ept><bpt i="2">&lt;li&gt;</bpt>b': "a b",
    'end.<ph x="1"/>Start <ph>{0}</ph> here<ph x="2"/>.': "end. Start {0} here.",
    '三<ph x="1"/>四': "三四",
    'un<bpt i="1">&lt;b&gt;</bpt>safe': "unsafe",
    "in<ph>&lt;i&gt;</ph>side<ph>&amp;shy;</ph>out": "insideout",
    "<![CDATA[&auml; & ]]>&auml;&euro;&LT; R&D; &amp;auml;": "&auml; & ä€< R&D; &auml;",
    "&#55357;&#56832; &#xD83D;&#xDE01; &#55357; &#60;&#38;": "😀 😁 \ufffd <&",
}


@pytest.mark.parametrize(("written", "text"), SEGMENTS.items())
def test_codes_and_references_in_tmx(pairs, written, text):
    pairs(pairs=memory({"en": written, "de": "x"}, {"en": "~", "de": "y"}))
    assert (text, "x") in pairs.examples()


@pytest.mark.parametrize(
    "tags", [("zh-CN", "zh-TW"), ("sr-Cyrl-RS", "sr-Latn-RS"), ("pt-BR", "pt-PT")]
)
def test_variants_of_a_language_are_not_mixed(pairs, tags):
    content = memory(*({"en": en, tags[n % 2]: de} for n, (en, de) in enumerate(PAIRS)))
    assert ", ".join(tags).lower() in pairs(pairs=content, status=2)
    assert "6 empty" in pairs(f"--columns=en,{tags[1]}", pairs=content)
    assert pairs.examples() == PAIRS[1::2]


def test_variants_that_a_unit_tells_apart_are_not_mixed(pairs):
    content = memory({"en": "a", "fr-CA": "b"}, {"en": "c", "fr-CA": "d", "fr-FR": "e"})
    assert "fr-ca, fr-fr" in pairs(pairs=content, status=2)
    pairs(pairs=memory(*({"en": en, ["zh", "zh-TW"][n % 2]: x} for n, (en, x) in enumerate(PAIRS))))
    assert pairs.examples() == PAIRS[::2]


def test_languages_and_keys_are_found_anywhere_in_the_file(pairs, monkeypatch):
    monkeypatch.setattr("t2t.io.tables.HEAD_ROWS", 5)
    early = [{"en-GB": "Early.", "de": "Früh."}] * 5
    content = memory(*early, *({"en-US": en, "fr-FR": other} for en, other in PAIRS))
    assert "5 empty" in pairs("--columns=en,fr", pairs=gzip.compress(content.encode()))
    assert pairs.examples() == PAIRS
    pairs("--columns=en,fr", pairs=json_lines([*early, *({"en": a, "fr": b} for a, b in PAIRS)]))
    assert pairs.examples() == PAIRS


def test_wmts_xml_gives_its_segments(pairs):
    expected = [("Salt & pepper", "Salz"), ("Three", "Drei"), ("Two", "Zwei")]
    assert "1 empty" in pairs("--target=source", source=XML)
    assert pairs.examples() == expected
    pairs(pairs=table([["de", "en"], *PAIRS]), dev_pairs=XML)
    assert pairs.examples("dev") == sorted(pair[::-1] for pair in expected)


def read(path, columns=None):
    with session.started(session.Session()) as tally:
        found, _ = table_samples.open_tables(str(path), None, ("inputs", "targets"), columns, None)
        kept = [tuple(one.values()) for one in text_files.without_empty_sides(found, str(path))]
    return kept, sum(tally.skipped.values())


def test_unused_keys_take_linear_memory():
    def peak(count):
        records = ({"source": "a", "target": "b", "meta": {f"k{n}": 1}} for n in range(count))
        Path("a.jsonl").write_text(json_lines(records))
        tracemalloc.start()
        try:
            assert len(read("a.jsonl")[0]) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1200) < 6 * peak(300)


@pytest.mark.parametrize(
    "flags", [["--pairs=a.gz"], ["--pairs=a.jsonl.gz"], ["--source=a.gz", "--target=a.jsonl.gz"]]
)
def test_an_endless_line_is_refused_before_its_end(pairs, flags):
    # The end is damaged, so a reader that gets there says something else.
    for name in ("a.gz", "a.jsonl.gz"):
        Path(name).write_bytes(gzip.compress(b"a" * 2**20) * 80 + b"damage")
    assert "line 1, is longer than the limit of 67,108,864" in pairs(*flags, status=2)


CELLS = st.sampled_from(
    [
        "",
        "A long dog is asleep.",
        "Yes, so",
        'a "b"',
        "one\ntwo",
        "NA",
        "#N/A",
        "None",
        "7",
        *"German Deutsch en de text source target is".split(),
    ]
)


@given(
    rows=st.lists(st.tuples(CELLS, CELLS).filter(any), max_size=14),
    form=st.sampled_from([",", ";", "\t", "jsonl", "tmx"]),
    has_header=st.booleans(),
)
def test_rows_read_equal_rows_kept_plus_rows_reported(tmp_path_factory, rows, form, has_header):
    rows = rows + PAIRS
    units = [dict(zip(["en", "de"], row, strict=True)) for row in rows]
    if form == "jsonl":
        content = "".join(json.dumps(unit) + "\n" for unit in units)
    elif form == "tmx":
        content = memory(*({tag: escape(text) for tag, text in unit.items()} for unit in units))
    else:
        rows = [("en", "de")] * has_header + rows
        content = table(rows, form)
    (path := tmp_path_factory.getbasetemp() / "any_table").write_text(content)
    try:
        kept, reported = read(path)
    except UserError as error:
        assert "is another header" in str(error)
    else:
        found, _ = table_samples.open_tables(str(path), None, ("inputs", "targets"), None, None)
        assert len(rows) == len(kept) + reported + ("Its header is on line" in found.describe())
        assert set(map(frozenset, PAIRS)) <= set(map(frozenset, kept))


NUMBERED = [(text, str(n % 2)) for n, (text, _) in enumerate(LABELED)]


@pytest.mark.parametrize("marker", ["#NV", "#¡VALOR!", "#ERROR!", "n.a.", "?", "-", "none"])
def test_other_markers_among_numeric_labels_are_no_classes(labeled, marker):
    log = labeled(source=table([("text", "label"), *NUMBERED, ("A film.", marker)]))
    assert "spell it another way" in log and labeled.examples() == NUMBERED


@pytest.mark.parametrize(
    "classes", [("?", "."), ("+", "-"), ("none", "spam"), ("[1, 0]", "[0, 1]")]
)
def test_classes_that_look_like_markers_or_lists_are_kept(labeled, classes):
    rows = [(text, classes[int(label)]) for text, label in NUMBERED]
    assert "Warning" not in labeled(source=table([("text", "label"), *rows]))
    assert labeled.examples() == rows


@pytest.mark.parametrize("lists", [("['a']", "['a', 'b']"), ("[3]", "[2 7]")])
def test_lists_of_labels_in_csv_are_refused(labeled, lists):
    rows = [(text, lists[int(label)]) for text, label in NUMBERED]
    assert lists[1] in labeled(source=table([("text", "labels"), *rows]), status=2)


@pytest.mark.parametrize(
    "header", [("Source (en)", "Target (de)"), ("en-US", "es-419"), ("en", "zh-Hans-CN")]
)
def test_a_header_with_remarks_or_long_tags_is_no_pair(pairs, header):
    pairs(pairs=table([header, *PAIRS]))
    assert pairs.examples() == PAIRS


@pytest.mark.parametrize("header", [("target_text", "source_text"), ("Target (de)", "Source (en)")])
def test_roles_within_longer_names_decide_the_direction(pairs, header):
    pairs(pairs=table([header, *(pair[::-1] for pair in PAIRS)]))
    assert pairs.examples() == PAIRS


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (("Review text", "Sentiment (good/bad)"), LABELED),
        (("What did you think?", "Was it good?"), NUMBERED),
        (("Satz", "Klasse"), LABELED),
    ],
)
def test_the_headers_of_joined_files_are_no_class(labeled, header, rows):
    labeled(source=table([header, *rows[:6], header, *rows[6:]]))
    assert labeled.examples() == rows


def test_a_word_labeled_with_its_language_is_no_header(labeled):
    rows = [("text", "en"), ("Wort", "de"), ("word", "en"), ("Haus", "de")]
    labeled(source=table([("text", "language"), *rows]))
    assert labeled.examples() == sorted(rows)


def test_columns_chosen_by_number_keep_their_names_in_the_dev_table(pairs):
    dev = table([("de", "en"), *(pair[::-1] for pair in PAIRS[8:])])
    pairs("--columns=1,2", pairs=table([("en", "de"), *PAIRS[:8]]), dev_pairs=dev)
    assert pairs.examples() == PAIRS


def test_indented_objects_and_joined_lists_are_records(pairs):
    records = [{"source": en, "target": de} for en, de in PAIRS]
    indented = "".join(json.dumps(one, indent=1) + "\n" for one in records)
    for content in (indented, json.dumps(records[:5]) + json.dumps(records[5:])):
        pairs(pairs=content)
        assert pairs.examples() == PAIRS


def test_a_plain_tag_does_not_hide_two_variants(pairs):
    unit = '<tu><tuv xml:lang="en"><seg>A</seg></tuv><tuv xml:lang="{}"><seg>B</seg></tuv></tu>'
    units = "".join(map(unit.format, ["pt", "pt-BR", "pt-PT"]))
    assert "--columns=en,pt-br" in pairs(pairs=f"<!-- Old -->\n<tmx>{units}</tmx>", status=2)


def test_xliff_is_not_split_at_its_commas(pairs):
    units = "<trans-unit><source>Yes, sir</source><target>Ja</target></trans-unit>\n" * 9
    assert "not TMX" in pairs(pairs=f"<xliff>\n{units}</xliff>", status=2)
