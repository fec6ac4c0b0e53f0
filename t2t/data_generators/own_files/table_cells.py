"""Recognizes the cells of a table that are not data: column names and marks of missing values."""

import re
import unicodedata

TEXT = frozenset([
    "text", "texts", "sentence", "sentences", "review", "comment", "message", "tweet", "content",
    "body", "document", "utterance", "phrase", "sms", "input", "inputs",
])  # fmt: skip
LABEL = frozenset([
    "label", "labels", "class", "category", "sentiment", "polarity", "target", "targets", "intent",
    "topic", "tag", "rating", "stars", "y",
])  # fmt: skip
SOURCE = frozenset([
    "source", "src", "input", "inputs", "original", "question", "prompt", "article", "text",
])  # fmt: skip
TARGET = frozenset([
    "target", "tgt", "trg", "output", "outputs", "targets", "translation", "reference", "answer",
    "response", "completion", "summary",
])  # fmt: skip
ROW_NUMBER = frozenset(["", "id", "idx", "index", "#", "unnamed: 0"])

# A glossary has rows such as "is, es".
CODES_THAT_ARE_WORDS = frozenset(["am", "be", "he", "hi", "is", "it", "my", "no", "so"])

_LANGUAGE_CODES = frozenset(
    "af am ar az be bg bn bs ca cs cy da de el en eo es et eu fa fi fr ga gl gu ha he hi hr hu hy "
    "id ig is it ja ka kk km kn ko ku ky la lo lt lv mk ml mn mr ms mt my nb ne nl nn no pa pl ps "
    "pt ro ru si sk sl so sq sr sv sw ta te th tl tr uk ur uz vi xh yo zh zu "
    "ara ces cmn deu eng fra hin ita jpn kor nld pol por rus spa tur ukr vie zho".split()
)
_LANGUAGES = {
    name: code
    for code, *names in map(
        str.split,
        "ar arabic ara, bg bulgarian, bn bengali, cs czech ces, da danish, de german deutsch deu, "
        "el greek, en english englisch eng, es spanish español spa, et estonian, fa persian, "
        "fi finnish, fr french français fra, he hebrew, hi hindi hin, hu hungarian, id indonesian, "
        "is icelandic, it italian ita, ja japanese jpn, ko korean kor, nl dutch nld, no norwegian, "
        "pl polish pol, pt portuguese por, ro romanian, ru russian rus, sv swedish, sw swahili, "
        "ta tamil, th thai, tr turkish tur, uk ukrainian ukr, ur urdu, vi vietnamese vie, "
        "zh chinese zho cmn".split(","),
    )
    for name in names
}
_LANGUAGE_TAG = re.compile(
    r"([a-z]{2,3})([-_](han[st]|latn|cyrl|arab|deva|jpan|hang))?([-_]([a-z]{2}|419))?"
)
_REMARK = re.compile(r" ?\([^()]*\)$")  # As in "Source (en)".
_TEXT_AFFIX = re.compile(r"^(text|sentence)[ _]|[ _](text|sentence)$")
_KNOWN = TEXT | LABEL | SOURCE | TARGET | ROW_NUMBER - {""}

# What spreadsheets, R, pandas and databases write in a cell that has no value.
_MISSING_ERRORS = frozenset([
    "#N/A", "#NA", "#N/A N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!",
    "#SPILL!", "#CALC!", "#ERROR!", "Err:502", "<NA>", "\\N",
    # Excel translates its errors when it saves CSV.
    "#NV", "#WERT!", "#BEZUG!", "#N/D", "#N/B", "#VALEUR!", "#NOM?", "#¡VALOR!", "#¡REF!",
    "#VALOR!", "#VALORE!", "#RIF!", "#WAARDE!", "#Н/Д", "#ЗНАЧ!", "#ССЫЛКА!",
])  # fmt: skip
_MISSING_MARKERS = frozenset(["NA", "N/A", "n/a", "N.A.", "n.a.", "NaN", "nan", "NAN", "NULL"])
# These are ordinary texts and classes, except in a column of numbers.
_MISSING_AMONG_NUMBERS = frozenset(["None", "none", "NONE", "na", "undefined", "?", "-"])
MISSING = _MISSING_ERRORS | _MISSING_MARKERS | _MISSING_AMONG_NUMBERS | {"null", "Null"}
DOUBTFUL = _MISSING_MARKERS | {"null", "None"}  # Reading one of these as data gives a warning.
_MAX_TERM_WORDS = 3


def normal(name: str) -> str:
    """The form in which names are compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def last_part(name: str) -> str:
    """Returns "en" for the key "translation.en" of nested JSON."""
    return normal(name if name.endswith(".") or " " in name else name.rpartition(".")[2])


def role(name: str) -> str:
    """Returns "source" for "source_text" and "Source (en)"."""
    return _TEXT_AFFIX.sub("", _REMARK.sub("", last_part(name)))


def canonical(name: str) -> str:
    """Returns "de" for "translation.DE", "German" and "Deutsch" alike."""
    part = last_part(name)
    return _LANGUAGES.get(part, part.replace("_", "-")) if is_language(part) else normal(name)


def language(name: str) -> str | None:
    """Returns "de" for "de_AT" or "German", and None for a name that is no language's."""
    return canonical(canonical(name).partition("-")[0]) if is_language(last_part(name)) else None


def is_header(cells: list[str]) -> bool:
    """Whether a row names two columns. "German" and "Deutsch" do not: they are a translation."""
    names = (_REMARK.sub("", normal(cell)) for cell in cells)
    return len({canonical(name) for name in names if _is_known(name)}) > 1


def is_language(name: str) -> bool:
    code = _LANGUAGE_TAG.fullmatch(name)
    return name in _LANGUAGES or bool(code and code[1] in _LANGUAGE_CODES)


def _is_known(name: str) -> bool:
    """Whether a `normal` name is one that headers use, alone or as in "source_text"."""
    words = re.split("[ _]", name)
    return (
        name in _KNOWN
        or is_language(name)
        or (len(words) == 2 and all(word in _KNOWN or word in _LANGUAGES for word in words))
    )


def could_be_name(cell: str) -> bool:
    return re.fullmatch(r"[^\W\d][\w-]{0,29}( [\w-]{1,30})?", cell) is not None


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+\.?", cell) is not None


def missing_label_markers(labels: set[str]) -> set[str]:
    """Returns the values that mark a missing label in a column with these `labels`."""
    others = labels - MISSING - {""}
    markers = set(MISSING)
    if not (others and all(map(is_number, others))):
        markers -= _MISSING_AMONG_NUMBERS
    if all(map(str.isupper, others)) and any(len(label) == 2 for label in others):
        markers.remove("NA")  # Among codes such as EU, it is North America or Namibia.
    return markers


def missing_marker(cells: list[str], label_markers: set[str] | None) -> str | None:
    """Returns the cell that marks a value as missing. With markers, the last cell is a label."""
    if error := next((cell for cell in cells if cell in _MISSING_ERRORS), None):
        return error
    if label_markers is not None:
        return cells[-1] if cells[-1] in label_markers else None
    # "N/A" may well translate "not available", but not a whole sentence.
    has_sentence = any(len(cell.split()) > _MAX_TERM_WORDS for cell in cells)
    return next((cell for cell in cells if cell in _MISSING_MARKERS and has_sentence), None)
