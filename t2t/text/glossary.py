"""Required translations of terms, and where they apply."""

import dataclasses
import os
import re
import reprlib
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Self

from t2t.errors import UserError
from t2t.io import files
from t2t.io.lines import read_lines
from t2t.text.spelling import LETTER, WORD

MAX_TERM_CHARACTERS = 200
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")+"')


@dataclasses.dataclass(frozen=True)
class Glossary:
    """A text's phrases are looked up among the terms, so their number costs nothing."""

    tables: Sequence[Mapping[str, str]] = dataclasses.field(repr=False)
    is_per_line: bool = False  # Otherwise there is one table for all lines.
    path: str = ""

    @classmethod
    def of(cls, given: Any) -> Self:
        """Takes a mapping, a list with one for each input, or the path of a file."""
        if isinstance(given, cls):
            return given
        if isinstance(given, str | os.PathLike):
            path = files.user_path(given) if given else ""
            return cls([read(path)] if path else [], path=path)
        if isinstance(given, list) and all(isinstance(one, Mapping) for one in given):
            return cls(given, is_per_line=True)
        if not isinstance(given, Mapping):
            raise UserError('A glossary is a path, or a mapping such as {"side": "Seite"}.')
        return cls([given])

    def __bool__(self) -> bool:
        return any(self.tables)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def translations(self, text: str, line: int = 0) -> list[str]:
        """Returns those of the terms in a text, each once. Of terms that overlap, the longest wins.

        A term matches whole words, as it is written or, if it has no capitals, in any case.
        """
        text, terms = normalized(text), self.tables[line * self.is_per_line]
        spans = [word.span() for word in WORD.finditer(text)]
        found = []
        for first, (start, _) in enumerate(spans):
            for _, end in spans[first : first + MAX_TERM_CHARACTERS]:
                if end - start > MAX_TERM_CHARACTERS:
                    break
                phrase = text[start:end]
                if phrase in terms or (phrase := phrase.lower()) in terms:
                    found.append((start, end, phrase))
        is_taken, chosen = bytearray(len(text)), []
        for start, end, phrase in sorted(found, key=lambda one: one[0] - one[1]):
            if not any(is_taken[start:end]):
                is_taken[start:end] = b"\1" * (end - start)
                chosen.append((start, checked(phrase, terms[phrase])[1]))
        return list(dict.fromkeys(translation for _, translation in sorted(chosen)))


def holds(text: str, term: str) -> bool:
    return bool(pattern(term).search(normalized(text)))


def pattern(term: str) -> re.Pattern[str]:
    """Finds a term as whole words. At the start of a text it may be capitalized."""
    before, after = (
        f"(?{look}!{LETTER})" * bool(re.match(LETTER, edge))
        for look, edge in (("<", term[0]), ("", term[-1]))
    )
    forms = rf"{before}{re.escape(term)}|^\W*{re.escape(term[0].upper() + term[1:])}"
    return re.compile(f"(?:{forms}){after}")


def normalized(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def checked(term: Any, translation: Any) -> tuple[str, str]:
    """Returns an entry with its spaces and accents as they are compared."""
    for side in (term, translation):
        if not (isinstance(side, str) and 0 < len(side.strip()) <= MAX_TERM_CHARACTERS):
            raise UserError(
                f"The glossary's entry {reprlib.repr(term)}: {reprlib.repr(translation)} needs two "
                f"texts of 1 to {MAX_TERM_CHARACTERS} characters."
            )
    return normalized(term), normalized(translation)


def read(path: str) -> dict[str, str]:
    """Reads a term, a tab and its translation from each line that is not blank."""
    terms: dict[str, str] = {}
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        stripped = map(str.strip, line.removeprefix("\ufeff").split("\t"))
        cells = [_unquoted(cell) for cell in stripped if cell]
        try:
            if len(cells) != 2:
                raise UserError(
                    f"Expected a term, one tab and its translation, not {reprlib.repr(line)}."
                )
            term, translation = checked(*cells)
            if terms.setdefault(term, translation) != translation:
                raise UserError(
                    f"{term!r} has two translations: {terms[term]!r} and {translation!r}."
                )
        except UserError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
    return terms


def _unquoted(cell: str) -> str:
    """A spreadsheet may put a cell into quotes."""
    return cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell
