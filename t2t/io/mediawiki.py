"""Streams the articles of a MediaWiki XML dump, and turns their markup into plain text."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.parsers import expat

from t2t.errors import UserError
from t2t.io import compression, files
from t2t.io.wikitext import Section, sections

__all__ = ["Article", "Section", "articles", "sections"]

_BLOCK_BYTES = 1 << 20
# MediaWiki allows a page 2 MB, and nests its elements 5 deep.
_MAX_FIELD_CHARACTERS = 1 << 24
_MAX_DEPTH = 64
_REDIRECT = re.compile(r"\s*#REDIRECT\b", re.IGNORECASE)
_FIELDS = {
    ("siteinfo", "namespaces", "namespace"),
    ("page", "title"),
    ("page", "ns"),
    ("page", "redirect"),
    ("page", "revision", "text"),
}


class Article(NamedTuple):
    title: str
    wikitext: str


def articles(path: files.PathLike) -> Iterator[Article]:
    """Yields the last revision of each page in the main namespace, other than redirects.

    The dump may be plain or compressed, under any name, and UTF-8 or UTF-16.
    """
    try:
        with files.open_binary(path) as file, compression.unpacked(file, str(path)) as stream:
            block = stream.read(_BLOCK_BYTES)
            # An editor that saves as UTF-16 leaves the declared encoding as it was.
            is_utf16 = block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            pages = _Pages(str(path), "utf-16" if is_utf16 else None)
            while block:
                yield from pages.feed(block)
                block = stream.read(_BLOCK_BYTES)
            yield from pages.feed(b"")
    except expat.ExpatError as error:
        raise UserError(f"{path} is not a whole MediaWiki XML dump: {error}.") from error


class _Pages:
    """Keeps the few fields of one page, so that memory does not grow with the dump."""

    def __init__(self, name: str, encoding: str | None) -> None:
        self._name = name
        self._parser = expat.ParserCreate(encoding)
        self._parser.buffer_text = True
        self._parser.StartDoctypeDeclHandler = self._refuse_doctype
        self._parser.StartElementHandler = self._start
        self._parser.CharacterDataHandler = self._text
        self._parser.EndElementHandler = self._end
        self._open: list[str] = []
        self._pieces: list[str] | None = None  # Of the open element, if it is a field.
        self._size = 0
        self._namespaces: set[str] = set()
        self._page: dict[str, str] = {}
        self._found: list[Article] = []

    def feed(self, block: bytes) -> list[Article]:
        """Returns the articles that end in `block`. An empty one ends the dump."""
        try:
            self._parser.Parse(block, not block)
        except UserError:
            raise
        except (LookupError, ValueError) as error:
            raise self._error(f"{error}. Convert the dump to UTF-8") from error
        found, self._found = self._found, []
        return found

    def _start(self, tag: str, attributes: object) -> None:
        if not self._open and tag != "mediawiki":
            raise self._error(f"a MediaWiki XML dump starts with <mediawiki>, not <{tag}>")
        self._open.append(tag)
        if len(self._open) > _MAX_DEPTH:
            raise self._error(f"elements are nested over {_MAX_DEPTH} deep")
        if tuple(self._open[1:]) in _FIELDS:
            self._pieces, self._size = [], 0

    def _text(self, text: str) -> None:
        if self._pieces is not None:
            self._pieces.append(text)
            self._size += len(text)
            if self._size > _MAX_FIELD_CHARACTERS:
                raise self._error(f"a page has over {_MAX_FIELD_CHARACTERS:,} characters")

    def _end(self, tag: str) -> None:
        if self._pieces is not None and tuple(self._open[1:]) in _FIELDS:
            text, self._pieces = "".join(self._pieces), None
            if tag == "namespace":
                self._namespaces.add(text)
            else:
                self._page[tag] = text
        elif self._open[1:] == ["page"]:
            page, self._page = self._page, {}
            if self._is_article(page):
                self._found.append(Article(page["title"].strip(), page["text"]))
        self._open.pop()

    def _is_article(self, page: dict[str, str]) -> bool:
        if not (page.get("title") and page.get("text")):
            return False
        if "redirect" in page or _REDIRECT.match(page["text"]):
            return False
        if "ns" in page:
            return page["ns"].strip() == "0"
        prefix, colon, _ = page["title"].partition(":")  # Dumps before 2012 have no <ns>.
        return not (colon and prefix in self._namespaces)

    def _refuse_doctype(self, *declaration: object) -> None:
        raise self._error("a MediaWiki XML dump has no DOCTYPE")

    def _error(self, text: str) -> UserError:
        return UserError(f"{self._name}, line {self._parser.CurrentLineNumber}: {text}.")
