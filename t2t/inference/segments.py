"""A text with markup, as the bare segments that a model translates and the markup of each."""

import dataclasses
import html
import itertools
import re
from collections.abc import Collection, Iterator

from t2t.errors import UserError
from t2t.text import markup
from t2t.text.spelling import LETTER

MAX_DEPTH, MAX_MARKS = 100, 1000  # Of one segment.

# These end a sentence, so the texts on their two sides are translated apart.
_BLOCKS = frozenset(
    "article blockquote body br button caption dd div dl dt h1 h2 h3 h4 h5 h6 head hr html li ol "
    "option p section table tbody td th thead title tr ul".split()
)
_ENTITY = re.compile(r"&(?:\w+|#[0-9]+|#[xX][0-9a-fA-F]+);")
_STAND_IN = re.compile(rf"(?<!{LETTER})X[0-9]+(?!{LETTER})", re.IGNORECASE)


class MarkupError(UserError):
    """Its message continues a sentence about the text."""


@dataclasses.dataclass(eq=False)
class Mark:
    """A pair of tags with what they enclose, or else something to copy at one place."""

    text: str
    is_word: bool = False  # A placeholder or an address, which is part of the sentence.
    is_block: bool = False
    is_spaced: bool = False  # Whether it stands between spaces as a word does, like an icon.
    closing: str = ""
    children: list["Mark | str"] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        return self.text + "".join(map(str, self.children)) + self.closing


Content = list[Mark | str]


@dataclasses.dataclass(eq=False)
class Segment:
    """With `has_stand_ins`, `bare` holds a made-up name in place of each mark that is a word."""

    content: Content
    has_stand_ins: bool
    is_escaped: bool  # Whether the text writes & as &amp;.
    known: Collection[str]  # The kinds of markup that the model copies itself.

    def __post_init__(self) -> None:
        self.bare = ""
        self.spans: dict[Mark, tuple[int, int]] = {}  # In `bare`.
        self.stand_ins: dict[str, Mark] = {}
        taken = {one.upper() for one in _STAND_IN.findall("".join(map(str, self.content)))}
        self._names = (name for n in itertools.count(1) if (name := f"X{n}") not in taken)
        self._needs_space = False
        self._add(self.content)
        if len(self.spans) > MAX_MARKS:
            raise MarkupError(f"it has over {MAX_MARKS:,} tags and placeholders in one paragraph")

    def drop_stand_ins(self) -> None:
        self.has_stand_ins = False
        self.__post_init__()

    def bare_prefix(self, prefix: str) -> str:
        """Does to the start of an output what was done to the input."""
        names = [(mark, name) for name, mark in self.stand_ins.items()]
        for found in list(markup.find(prefix)):
            own = next((one for one in names if found[0] in str(one[0])), None)
            if own and found.lastgroup != markup.TAG:
                names.remove(own)
                prefix = prefix.replace(found[0], own[1], 1)
            elif any(found[0] in str(mark) for mark in self.spans):
                prefix = prefix.replace(found[0], "", 1)
        return html.unescape(prefix) if self.is_escaped else prefix

    def cleaned(self, output: str) -> tuple[str, set[str]]:
        """Returns an output with each stand-in at most once, and the stand-ins that it holds.

        Markup that the model made up is removed, since it could repeat or break the input's.
        """
        texts = {one[0] for one in markup.find(self.bare)}
        for found in reversed(list(markup.find(output))):
            if found[0] not in texts and found.lastgroup not in self.known:
                output = output[: found.start()] + output[found.end() :]
        seen: set[str] = set()

        def once(found: re.Match[str]) -> str:
            if (name := found[1].upper()) not in self.stand_ins:
                return found[0]
            is_first = name not in seen
            seen.add(name)
            return found[0].upper() * is_first

        return re.sub(f" ?({_STAND_IN.pattern})", once, output, flags=re.IGNORECASE), seen

    def written(self, text: str) -> str:
        """Turns a part of an output into the input's notation."""
        text = html.escape(text, quote=False) if self.is_escaped else text
        return _STAND_IN.sub(lambda found: str(self.stand_ins.get(found[0], found[0])), text)

    def _add(self, content: Content) -> None:
        for before, one in itertools.pairwise(["", *content]):
            start = len(self.bare)
            if isinstance(one, str):
                self._add_text(html.unescape(one) if self.is_escaped else one)
                continue
            follows_pair = isinstance(before, Mark) and bool(before.closing and one.closing)
            self._needs_space |= one.is_word or one.is_block or follows_pair
            if one.is_word and self.has_stand_ins:
                self.stand_ins[name := next(self._names)] = one
                self._add_text(name)
            self._needs_space |= one.is_word
            self._add(one.children)
            self.spans[one] = start, len(self.bare)

    def _add_text(self, text: str) -> None:
        """Where a mark was taken out, one space remains."""
        if self.bare[-1:] in ("", " "):
            text = text.lstrip(" ")
        if self._needs_space and not self.has_stand_ins and re.match(r"[.,](\s|$)", text):
            self.bare = self.bare.removesuffix(" ")
            end = len(self.bare)
            self.spans = {one: (min(a, end), min(b, end)) for one, (a, b) in self.spans.items()}
        if text:
            would_join = re.fullmatch(f"{LETTER}{{2}}", self.bare[-1:] + text[0])
            self.bare += " " * bool(self._needs_space and would_join) + text
            self._needs_space = False


def split(text: str, known: Collection[str], has_stand_ins: bool) -> list[Segment | str]:
    """Returns segments, and between them what is copied. Markup that is `known` counts as text."""
    found = [one for one in markup.find(text) if one.lastgroup not in known and one[0] not in known]
    if not found:
        return []
    is_escaped = bool(_ENTITY.search(text)) and any(one.lastgroup == markup.TAG for one in found)
    parts: list[Segment | str] = []
    for is_copied, group in itertools.groupby(_outside_blocks(_nested(text, found)), _is_block):
        content = list(group)
        whole = "".join(map(str, content))
        if is_copied or not _has_words(content):
            parts.append(whole)
        else:
            parts.append(whole[: len(whole) - len(whole.lstrip())])
            parts += [
                Segment(content, has_stand_ins, is_escaped, known),
                whole[len(whole.rstrip()) :],
            ]
    return parts


def _nested(text: str, found: list[re.Match[str]]) -> Content:
    """Pairs the tags. One without a partner is a mark of its own."""
    content: Content = []
    opened: list[tuple[str, int, Mark]] = []  # With their names, and their places in `content`.
    depths: dict[Mark | str, int] = {}
    end = 0
    for match in found:
        content += filter(None, [text[end : match.start()]])
        end, name = match.end(), (match["name"] or "").lower()
        mark = Mark(match[0], match.lastgroup != markup.TAG, name in _BLOCKS)
        recent = range(len(opened) - 1, max(len(opened) - MAX_MARKS, 0) - 1, -1)
        partner = next((n for n in recent if opened[n][0] == name), -1) if match["closes"] else -1
        if partner >= 0:
            place = opened[partner][1]
            mark, children = opened[partner][2], content[place + 1 :]
            del content[place:], opened[partner:]
            mark.children, mark.closing = children, match[0]
            depths[mark] = 1 + max((depths.get(one, 0) for one in children), default=0)
            if depths[mark] > MAX_DEPTH:
                raise MarkupError(f"its tags are nested over {MAX_DEPTH} deep")
            if not _has_words(children):  # There is nothing to translate, so it is copied whole.
                is_word = any(
                    one.is_word if isinstance(one, Mark) else one.strip() for one in children
                )
                mark = Mark(str(mark), is_word, mark.is_block)
        elif name and not (match["closes"] or match["void"]):
            opened.append((name, len(content), mark))
        last = content[-1] if content else ""
        is_apart = isinstance(last, str) and last[-1:].isspace() and text[end : end + 1].isspace()
        mark.is_spaced = mark.is_word or (is_apart and not mark.closing)
        if mark.is_word and isinstance(last, Mark) and last.is_word:
            last.text += mark.text
        else:
            content.append(mark)
    return [*content, *filter(None, [text[end:]])]


def _outside_blocks(content: Content) -> Iterator[Mark | str]:
    for one in content:
        if isinstance(one, Mark) and one.is_block and one.closing:
            yield Mark(one.text, is_block=True)
            yield from _outside_blocks(one.children)
            yield Mark(one.closing, is_block=True)
        else:
            yield one


def _is_block(one: Mark | str) -> bool:
    return isinstance(one, Mark) and one.is_block


def _has_words(content: Content) -> bool:
    return any(
        _has_words(one.children)
        if isinstance(one, Mark)
        else any(map(str.isalnum, _ENTITY.sub("", one)))
        for one in content
    )
