"""The text of web pages, one paragraph per line."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

MAX_PAGE_BYTES = 5 << 20
MAX_DEPTH = 128

_HTML_TYPES = ("", "text/html", "application/xhtml+xml")
# Tensor2Tensor's choice, which decides where WikiSum's paragraphs end.
_PARAGRAPH_TAGS = frozenset([
    "caption", "details", "div", "h1", "h2", "h3", "h4", "h5", "h6", "li", "p", "span", "td",
])  # fmt: skip
_UNSEEN_TAGS = ("script", "style")


class Page(NamedTuple):
    url: str
    content_type: str  # As in the HTTP header, so it may name the encoding.
    content: bytes

    def text(self) -> str:
        from w3lib.encoding import html_to_unicode

        text = html_to_unicode(self.content_type, self.content, default_encoding=None)[1]
        if _media_type(self.content_type) in _HTML_TYPES:
            return text_from_html(text)
        return text.replace("\r\n", "\n")


def has_text(content_type: str) -> bool:
    return _media_type(content_type) in (*_HTML_TYPES, "text/plain")


def text_from_html(html: str | bytes) -> str:
    """Returns a line for each innermost paragraph, cell or item, and for each text outside them.

    The encoding of bytes is found as browsers find it.
    """
    import bs4

    if isinstance(html, bytes):
        return Page("", "text/html", html).text()
    with warnings.catch_warnings(action="ignore", category=bs4.UnusualUsageWarning):
        soup = _shallow_soup()(html, "lxml")
    lines = (" ".join(text.split()) for text in _texts(soup))
    return "\n".join(filter(None, lines))


@functools.cache
def _shallow_soup() -> Any:
    """Drops tags, but not their text, past `MAX_DEPTH`: each node costs as much as it is deep."""
    import bs4

    class ShallowSoup(bs4.BeautifulSoup):
        def handle_starttag(self, name: str, *more: Any, **named: Any) -> Any:
            if len(self.tagStack) > MAX_DEPTH and name not in _UNSEEN_TAGS:
                return self.endData()
            return super().handle_starttag(name, *more, **named)

    return ShallowSoup


def _texts(soup: Any) -> Iterator[str]:
    from bs4.element import PreformattedString

    containers: set[int] = set()
    for paragraph in (node for node in soup.descendants if node.name in _PARAGRAPH_TAGS):
        for parent in paragraph.parents:
            if id(parent) in containers:
                break
            containers.add(id(parent))
    pending = [soup]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            if not isinstance(node, PreformattedString):  # A comment or a declaration.
                yield node
        elif node.name in _PARAGRAPH_TAGS and id(node) not in containers:
            yield node.get_text(" ")
        elif node.name not in _UNSEEN_TAGS:
            pending += reversed(node.contents)


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()
