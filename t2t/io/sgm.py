"""The SGML in which WMT and NIST publish test sets: `<seg>` elements inside `<doc>` elements.

These files are not XML. They hold bare `&` and `<`, and so are read with patterns.
"""

import html
import re
from typing import NamedTuple

from t2t.errors import UserError
from t2t.io import compression
from t2t.io.lines import read_lines

_SET_TAG = re.compile(r"\s*(<[?!][^>]*>\s*)*<(srcset|refset|tstset|mteval)[\s>]", re.IGNORECASE)
_TAG = re.compile(r"<(/?seg|doc|srcset|refset|tstset)(\s[^<>]*)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*("[^"]*"|'[^']*'|[^\s"'/]+)""")
_ENTITY = re.compile(r"&(quot|amp|lt|gt|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
_LINE_BREAK = re.compile(r" *\n\s*")


class Segment(NamedTuple):
    system: str  # Which reference or system wrote it. One file can hold several.
    document: str
    id: str
    text: str


def is_sgm(path: str, lines: list[str]) -> bool:
    """Tells by a file's name, or else by the start of its `lines`."""
    by_name = compression.plain_extension(path) in (".sgm", ".sgml")
    return by_name or _SET_TAG.match("\n".join(lines[:5])) is not None


def read_pairs(source: str, target: str, encoding: str | None = None) -> list[tuple[str, str]]:
    """Pairs the segments of two files by their ids or else in order. One may be plain lines.

    Of a file with several references, the first is read.
    """
    first, second = (_first_system(path, encoding) for path in (source, target))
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


def _first_system(path: str, encoding: str | None) -> list[Segment]:
    lines = list(read_lines(path, encoding))
    if not is_sgm(path, lines):
        return [Segment("", "", "", line) for line in lines]
    segments = parse_segments(path, lines)
    systems: dict[str, str] = {}
    return [one for one in segments if systems.setdefault(one.document, one.system) == one.system]


def parse_segments(path: str, lines: list[str]) -> list[Segment]:
    """Returns the segments in the `lines` of the file `path`, in their order there."""
    content = "\n".join(lines)
    segments = []
    set_name = system = document = ""
    tags = _TAG.finditer(content)
    for tag in tags:
        name = tag[1].lower()
        attributes = {k.lower(): v.strip("\"'") for k, v in _ATTRIBUTE.findall(tag[2] or "")}
        if name.endswith("set"):
            set_name = attributes.get("refid") or attributes.get("sysid", "")
        elif name == "doc":
            system, document = attributes.get("sysid", set_name), attributes.get("docid", "")
        elif name == "seg" and tag[0].endswith("/>"):
            segments.append(Segment(system, document, attributes.get("id", ""), ""))
        else:
            closing = next(tags, None)
            if name != "seg" or closing is None or closing[1].lower() != "/seg":
                line = content.count("\n", 0, tag.start()) + 1
                raise UserError(f"{path}, line {line}: <seg> and </seg> do not pair up.")
            text = _ENTITY.sub(lambda m: html.unescape(m[0]), content[tag.end() : closing.start()])
            text = _LINE_BREAK.sub(" ", text.strip(" \t\n"))
            segments.append(Segment(system, document, attributes.get("id", ""), text))
    if not segments:
        raise UserError(f"{path} holds no <seg> element. If it is plain text, rename it.")
    return segments
