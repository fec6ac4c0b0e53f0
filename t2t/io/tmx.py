"""Translation memories in TMX, read as a stream, since they run to many gigabytes."""

import html
import html.entities
import re
from collections.abc import Iterator
from xml.parsers import expat

from t2t.errors import UserError
from t2t.io.lines import MAX_DOCUMENT_CHARACTERS, read_lines, read_start

Unit = tuple[int, list[tuple[str, str]]]  # Its line, and its languages with their texts.

_DECLARED_ENCODING = re.compile(r"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")
# XML forbids control characters, a bare `&`, HTML's entities and references to the halves of a
# surrogate pair, but translation tools and crawlers write them all.
_CONTROL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NUMBER = re.compile(r"&#(?:[xX]0*([0-9a-fA-F]{1,6})|0*([0-9]{1,7}));")
_REFERENCE = re.compile(
    rf"<!\[CDATA\[|\]\]>|(?:{_NUMBER.pattern})+|&(?!(?:amp|lt|gt|quot|apos);)(?:\w+;)?"
)

# These hold the markup of the translated document, such as `<b>`, and not its text.
_NATIVE_CODES = {"bpt", "ept", "it", "ph", "ut"}
# The next two are searched for in a code's type, followed by a space and its content.
_BREAK = re.compile(
    r"^(x-)?(lb|cb|pb|br|tab|(line-?)?break|newline) |[\t\n]|&(nbsp|#10|#13|#xa|#xd);"
    r"|</?(\w+:)?(br|cr|lb|hr|tab|p|div|li|td|th|tr|h[1-6]|line-break)\b|\\([nrt]|line|par|tab)\b",
    re.IGNORECASE,
)
_FORMATTING = re.compile(
    r"^(x-)?(bold|italic|ulined|underlined?|font|color|index) |\xad|&shy;|\\(-|[bi]0?\b)"
    r"|</?(\w+:)?([abgiu]|cf|em|strong|span|font|su[bp]|wbr|softhyphen)\b",
    re.IGNORECASE,
)
# What a program fills in, such as {0}, {{name}}, %s or %1$d. They are part of the text.
PLACEHOLDERS = (
    r"\{\{[^{}\n]{1,100}+\}\}|[$%#]?\{(?:[\w.$!-]{0,100}+(?:[:,][^{}\n]{0,30}+)?)\}"
    r"|(?<![0-9%])%(?:[0-9]{1,2}\$|\(\w{1,100}\))?[-+#0]?[0-9]{0,2}(?:\.[0-9]{1,2})?l{0,2}"
    r"(?:[sdifux](?![a-z])|@)|(?<![0-9%])%[1-9](?![0-9A-Za-z]|[.,][0-9])"
)
_VARIABLES = re.compile(f"(?:{PLACEHOLDERS})++")
_UNKNOWN_CODE = "\0"  # Marks where a code of unknown meaning stood. XML cannot hold it.
# Thai, Lao, Burmese, Khmer, Chinese and Japanese have no spaces, so any character may end a word.
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff"
_SPACED_LETTER = rf"[^\W{UNSPACED}]"
_BETWEEN_WORDS = re.compile(
    rf"(?:(?<={_SPACED_LETTER})|(?<=[.,:;!?]))\0+(?={_SPACED_LETTER})|(?<! ) \0+ "
)


def read_units(path: str, encoding: str | None = None) -> Iterator[Unit]:
    """Yields each `<tu>`. Languages are in lower case, and the header's `srclang` comes first."""
    reader = _Reader(path)
    try:
        for line in read_lines(path, _declared_encoding(path, encoding), MAX_DOCUMENT_CHARACTERS):
            reader.feed(line + "\n")
            yield from reader.take_units()
        reader.parser.Parse("", True)
    except expat.ExpatError as error:
        raise UserError(
            f"{path}, line {error.lineno}, is not valid TMX: {expat.ErrorString(error.code)}."
        ) from error
    yield from reader.take_units()


def _declared_encoding(path: str, given: str | None) -> str | None:
    declared = _DECLARED_ENCODING.match(read_start(path, given))
    # Files often still say UTF-16 after an editor has converted them. Real UTF-16 has a mark.
    is_believed = declared and not declared[1].lower().startswith(("utf", "ucs", "unicode"))
    return given or (declared[1] if declared and is_believed else None)


class _Reader:
    def __init__(self, path: str) -> None:
        self._path = path
        self._units: list[Unit] = []
        self._unit: Unit = (0, [])
        self._source_language = self._language = ""
        self._pieces: list[str] | None = None  # None outside a <seg>.
        self._open_codes = 0
        self._code = ""  # The type and the content of the outermost open code.
        self._is_in_cdata = False
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start_root
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.EntityDeclHandler = self._refuse_entity

    def feed(self, text: str) -> None:
        if "&" in text or "[" in text or "]" in text:  # Most lines are spared the slow pattern.
            text = _REFERENCE.sub(self._valid_reference, text)
        self.parser.Parse(_CONTROL.sub(" ", text))

    def take_units(self) -> list[Unit]:
        units, self._units = self._units, []
        return units

    def _valid_reference(self, match: re.Match[str]) -> str:
        text = match[0]
        if not text.startswith("&"):
            self._is_in_cdata = text != "]]>"
            return text
        if self._is_in_cdata:
            return text
        if text.startswith("&#"):
            codes = (int(x, 16) if x else int(decimal) for x, decimal in _NUMBER.findall(text))
            text = "".join(chr(code) if code < 0x110000 else "\ufffd" for code in codes)
            text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        else:
            text = html.entities.html5.get(text[1:], text)
        return html.escape(text).replace("\n", "&#10;").replace("\r", "&#13;")

    def _start_root(self, tag: str, attributes: dict[str, str]) -> None:
        if tag != "tmx":
            raise UserError(f"{self._path} is not TMX: it starts with <{tag}>, and not <tmx>.")
        self.parser.StartElementHandler = self._start

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "seg":
            self._pieces = []
        elif tag == "tuv":
            self._language = _normal(attributes.get("xml:lang") or attributes.get("lang", ""))
        elif tag == "tu":
            self._unit = (self.parser.CurrentLineNumber, [])
        elif tag == "header":
            self._source_language = _normal(attributes.get("srclang", ""))
        elif tag in _NATIVE_CODES:
            if not self._open_codes:
                self._code = attributes.get("type", "") + " "
            self._open_codes += 1

    def _text(self, text: str) -> None:
        if self._open_codes:
            self._code += text.strip(" \n") or text
        elif self._pieces is not None:
            self._pieces.append(text)

    def _end(self, tag: str) -> None:
        line, texts = self._unit
        if tag == "seg" and self._pieces is not None:
            if _UNKNOWN_CODE in (text := "".join(self._pieces)):
                text = _BETWEEN_WORDS.sub(" ", text).replace(_UNKNOWN_CODE, "")
            lines = map(str.strip, text.split("\n"))
            texts.append((self._language, " ".join(filter(None, lines))))
            self._pieces = None
        elif tag == "tu":
            source = primary_language(self._source_language)
            texts.sort(
                key=lambda one: (
                    one[0] != self._source_language,
                    primary_language(one[0]) != source,
                )
            )
            self._units.append((line, texts))
        elif tag in _NATIVE_CODES:
            self._open_codes -= 1
            if self._pieces is not None and not self._open_codes:
                if _BREAK.search(self._code):
                    self._pieces.append("\n")
                elif tag in ("ph", "ut") and not _FORMATTING.search(self._code):
                    content = self._code.partition(" ")[2]
                    self._pieces.append(content if _VARIABLES.fullmatch(content) else _UNKNOWN_CODE)

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise UserError(f"{self._path} declares the entity {name!r}. TMX allows none of its own.")


def primary_language(tag: str) -> str:
    """Returns "pt" for "pt-br"."""
    return tag.partition("-")[0]


def _normal(language: str) -> str:
    return language.strip().lower().replace("_", "-")
