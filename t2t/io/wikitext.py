"""From MediaWiki's markup to the prose that a reader sees, in any language."""

import contextlib
import logging
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

logger = logging.getLogger(__name__)

# The parser's time grows with the square of the number of marks that are never closed.
_MAX_UNCLOSED = 500
_PAIRS = (("{{", "}}"), ("[[", "]]"), ("{|", "|}"), ("<!--", "-->"))

_HIDDEN_TAGS = frozenset([
    "categorytree", "ce", "chem", "gallery", "graph", "hiero", "imagemap", "includeonly",
    "inputbox", "mapframe", "math", "ref", "references", "score", "source", "syntaxhighlight",
    "table", "templatedata", "templatestyles", "timeline",
])  # fmt: skip
_LINE_TAGS = frozenset(["blockquote", "br", "center", "dd", "div", "dt", "hr", "li", "p"])
# Templates cannot be expanded without the wiki. These stand for words of a sentence, and are
# replaced by their numbered arguments.
_INLINE_TEMPLATES = {"convert": ("1", "2"), "cvt": ("1", "2"), "lang": ("2",), "nowrap": ("1",)}
_RANGE_WORDS = frozenset(["-", "–", "and", "by", "or", "to", "x", "×"])

_MEDIA_LINK = re.compile(
    r"\s*((category|file|image)\s*:|[^:]+:.*\.(gif|jpe?g|mid|og[agv]|pdf|png|svg|tiff?|web[mp])\s*$)",
    re.IGNORECASE,
)
# Categories and other languages, under whatever local name: such links have lines to themselves.
_LINE_OF_PREFIXED_LINKS = re.compile(
    r"^(?:[ \t]*+\[\[[^\[\]:|\n]++:[^\[\]\n]*+\]\])++[ \t]*+$", re.MULTILINE
)
_EMPHASIS_OR_SWITCH = re.compile(r"''+|__[A-Z]+__")
_EMPTIED_BRACKETS = re.compile(r" ?\([ ,;:]*+\)|(?<=\()[ ,;:]++")


class Section(NamedTuple):
    title: str  # Empty for the lead.
    level: int  # 1 for the lead, 2 under "== Title ==", and so on.
    text: str  # One paragraph or list item per line. It may be empty.


def sections(wikitext: str) -> list[Section]:
    """Returns the lead, then a section for each heading.

    Templates, tables, references, formulas, images and categories are left out. A page that is too
    tangled to parse, as vandals leave some, gives an empty lead and a warning.
    """
    if all(wikitext.count(start) - wikitext.count(end) <= _MAX_UNCLOSED for start, end in _PAIRS):
        with contextlib.suppress(RecursionError):
            return _parsed(wikitext)
    logger.warning("Skipping a page whose markup is too tangled to parse: %.60r", wikitext)
    return [Section("", 1, "")]


def _parsed(wikitext: str) -> list[Section]:
    import mwparserfromhell

    # The parser takes an unpaired '' for a span that can swallow the following markup.
    code = mwparserfromhell.parse(_LINE_OF_PREFIXED_LINKS.sub("", wikitext), skip_style_tags=True)
    parts: list[tuple[str, int, list[Any]]] = [("", 1, [])]
    for node in code.nodes:
        if isinstance(node, mwparserfromhell.nodes.Heading):
            parts.append((_tidy(_shown(node.title.nodes)), node.level, []))
        else:
            parts[-1][2].append(node)
    return [Section(title, level, _tidy(_shown(nodes))) for title, level, nodes in parts]


def _shown(nodes: Iterable[Any]) -> str:
    return "".join(map(_node_text, nodes))


def _node_text(node: Any) -> str:
    match type(node).__name__:
        case "Text":
            return node.value
        case "HTMLEntity":
            character = node.normalize()
            return "" if "\ud800" <= character <= "\udfff" else character
        case "Heading":  # Inside a tag.
            return _shown(node.title.nodes)
        case "Wikilink" if not _MEDIA_LINK.match(str(node.title)):
            return _shown((node.text or node.title).nodes).removeprefix(":")
        case "ExternalLink" if node.title or not node.brackets:
            return _shown((node.title or node.url).nodes)
        case "Tag" if (name := str(node.tag).lower()) not in _HIDDEN_TAGS:
            return ("\n" if name in _LINE_TAGS else "") + _shown(node.contents.nodes)
        case "Template":
            return _template_text(node)
    return ""


def _template_text(template: Any) -> str:
    names = _INLINE_TEMPLATES.get(str(template.name).strip().lower(), ())
    if len(names) > 1 and template.has("2") and template.get("2").value.strip() in _RANGE_WORDS:
        names += ("3", "4")
    return " ".join(_shown(template.get(name).value.nodes) for name in names if template.has(name))


def _tidy(text: str) -> str:
    lines = (" ".join(line.split()) for line in _EMPHASIS_OR_SWITCH.sub("", text).split("\n"))
    kept = (_EMPTIED_BRACKETS.sub("", line).strip() for line in lines)
    return "\n".join(line for line in kept if any(map(str.isalnum, line)))
