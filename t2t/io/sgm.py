"""The test sets of WMT and NIST: `<seg>` elements inside `<doc>` elements, in SGML or XML.

The SGML holds bare `&` and `<`, and so is read with patterns. The XML that WMT has used since 2021
holds the source, the references and the systems' outputs in one file.
"""

import html
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from t2t.errors import UserError
from t2t.io import compression
from t2t.io.lines import read_lines

Side = Literal["source", "reference", "hypothesis"]

_XML_TAGS = {"source": "src", "reference": "ref", "hypothesis": "hyp"}
_SET_TAGS = {"source": "srcset", "reference": "refset", "hypothesis": "tstset"}
_START = re.compile(
    r"\s*<(\?xml\s|(!DOCTYPE )?(srcset|refset|tstset|mteval|dataset)[\s>])", re.IGNORECASE
)
_ROOT = re.compile(r"(?>\s*(?:<!--.*?-->|<[?!][^>]*>))*+\s*<([\w:]+)", re.DOTALL)
_TAG = re.compile(r"<(/?seg|doc|srcset|refset|tstset)(\s[^<>]*|/)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*("[^"]*"|'[^']*'|[^\s"'/]+)""")
_ENTITY = re.compile(r"&(quot|amp|lt|gt|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
_LINE_BREAK = re.compile(r" *\n\s*")


class Segment(NamedTuple):
    system: str  # Which reference or system wrote it. One file can hold several.
    document: str
    id: str
    text: str


def is_sgm(path: str, lines: list[str]) -> bool:
    """Tells markup from plain text by a file's name, or else by the start of its `lines`."""
    start = re.sub(r"(?s)^\s*<!--.*?-->", "", "\n".join(lines[:5]))
    extension = compression.plain_extension(path)
    is_xml = extension == ".xml" and "".join(lines[:5]).lstrip().startswith("<")
    return is_xml or extension in (".sgm", ".sgml") or _START.match(start) is not None


def source_texts(path: str, lines: list[str]) -> list[str]:
    """Returns the source segments of a test set, or the `lines` of a plain file as they are."""
    return [one.text for one in _one_version(path, lines, "source")]


def read_pairs(source: str, target: str, encoding: str | None = None) -> list[tuple[str, str]]:
    """Pairs the segments of two files by their ids or else in order. One may be plain lines.

    Of several references, the first is read. An XML file may be both the source and the target.
    """
    first = _one_version(source, _lines(source, encoding), "source")
    second = _one_version(target, _lines(target, encoding), "reference")
    if len(first) != len(second):
        raise UserError(
            f"The files differ in their number of segments: {source} has {len(first):,}, "
            f"and {target} has {len(second):,}."
        )
    by_key = {(one.document, one.id): one for one in second}
    keys = [(one.document, one.id) for one in first]
    if len(by_key) == len(keys) and by_key.keys() == set(keys):
        second = [by_key[key] for key in keys]
    return [(one.text, other.text) for one, other in zip(first, second, strict=True)]


def read_test_set(path: str, encoding: str | None) -> tuple[list[str], list[tuple[str, str]]]:
    """Returns the two languages of WMT's XML, and its pairs."""
    pairs = read_pairs(path, path, encoding)
    root = ElementTree.fromstring("\n".join(_lines(path, encoding)).lstrip())
    return [next(root.iter(tag)).get("lang", tag).lower() for tag in ("src", "ref")], pairs


def _lines(path: str, encoding: str | None) -> list[str]:
    return list(read_lines(path, encoding))


def _one_version(path: str, lines: list[str], side: Side) -> list[Segment]:
    """Takes each document from the first system or translator that has text for it."""
    if not is_sgm(path, lines):
        return [Segment("", "", "", line) for line in lines]
    segments = parse_segments(path, lines, side)
    systems: dict[str, str] = {}
    for one in sorted(segments, key=lambda one: not one.text):
        systems.setdefault(one.document, one.system)
    return [one for one in segments if systems[one.document] == one.system]


def parse_segments(path: str, lines: list[str], side: Side = "reference") -> list[Segment]:
    """Returns the segments in the `lines` of the file `path`, in their order there.

    `side` chooses within a file that holds several. In XML, each translator and system gets one
    segment per source segment, which is empty if it has none. As in sacreBLEU, the documents of
    test suites have no references.
    """
    content = "\n".join(lines)
    root = match[1].lower() if (match := _ROOT.match(content)) else ""
    if root == "dataset":
        return list(_xml_segments(path, content, side))
    if root in ("tmx", "xliff"):
        hint = " Give it to t2t-datagen as --pairs." * (root == "tmx")
        raise UserError(f"{path} is {root.upper()}, and not plain text or a WMT test set.{hint}")
    sets = _sgml_sets(path, content)
    if not sets:
        raise UserError(
            f"{path} holds no <seg> element, so it is not a WMT test set. Give plain text, with "
            "one sentence per line, under a name that does not end in .sgm or .xml."
        )
    return sets.get(_SET_TAGS[side]) or [one for segments in sets.values() for one in segments]


def _xml_segments(path: str, content: str, side: Side) -> Iterator[Segment]:
    try:
        root = ElementTree.fromstring(content.lstrip())
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not valid XML: {error}.") from error
    tag = _XML_TAGS[side]
    parts = root.findall(f".//doc/{tag}")
    if not any(part.find(".//seg") is not None for part in parts):
        raise UserError(f"{path} holds no {side}: it has no <seg> within a <{tag}> element.")
    if len(languages := {part.get("lang", "") for part in parts} - {""}) > 1:
        raise UserError(
            f"{path} has a {side} in several languages: {', '.join(sorted(languages))}. Give a "
            "file with one language pair."
        )
    authors = dict.fromkeys(map(_author, parts))
    for document in root.iter("doc"):
        versions = {_author(part): _texts(path, part) for part in document.findall(tag)}
        sources = [_texts(path, part) for part in document.findall("src")]
        ids = dict.fromkeys(id_ for texts in [*sources, *versions.values()] for id_ in texts)
        if side == "reference" and "testsuite" in document.attrib:
            versions = {}
        for author in authors:
            texts = versions.get(author, {})
            yield from (Segment(author, document.get("id", ""), i, texts.get(i, "")) for i in ids)


def _author(part: ElementTree.Element) -> str:
    return "" if part.tag == "src" else part.get("translator") or part.get("system", "")


def _texts(path: str, part: ElementTree.Element) -> dict[str, str]:
    texts: dict[str, str] = {}
    for segment in part.iter("seg"):
        if (id_ := segment.get("id", str(len(texts) + 1))) in texts:
            raise UserError(f"{path} has two segments with the id {id_!r} in one <{part.tag}>.")
        texts[id_] = _one_line("".join(segment.itertext()))
    return texts


def _one_line(text: str) -> str:
    return _LINE_BREAK.sub(" ", text.strip(" \t\n"))


def _sgml_sets(path: str, content: str) -> dict[str, list[Segment]]:
    sets: dict[str, list[Segment]] = {}
    kind = set_name = system = document = ""
    tags = _TAG.finditer(content)
    for tag in tags:
        name = tag[1].lower()
        attributes = {k.lower(): v.strip("\"'") for k, v in _ATTRIBUTE.findall(tag[2] or "")}
        if name.endswith("set"):
            kind, set_name = name, attributes.get("refid") or attributes.get("sysid", "")
        elif name == "doc":
            system, document = attributes.get("sysid", set_name), attributes.get("docid", "")
        else:
            text = ""
            if not tag[0].endswith("/>"):
                closing = next(tags, None)
                if name != "seg" or closing is None or closing[1].lower() != "/seg":
                    line = content.count("\n", 0, tag.start()) + 1
                    raise UserError(f"{path}, line {line}: <seg> and </seg> do not pair up.")
                text = content[tag.end() : closing.start()]
                text = _one_line(_ENTITY.sub(lambda entity: html.unescape(entity[0]), text))
            segment = Segment(system, document, attributes.get("id", ""), text)
            sets.setdefault(kind, []).append(segment)
    return sets
