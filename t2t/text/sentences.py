"""Sentence boundaries in text whose language is not known.

sentencex proposes them by its rules for English, which know the punctuation of every script.
A missed boundary loses a sentence and a false one only degrades it, so few are rejected.
"""

import itertools
import re
from collections.abc import Iterator

import sentencex

_WINDOW = 4000  # sentencex is quadratic in unmatched quotes, so it reads this much at a time.
_CONTEXT = 24  # The characters on each side of a boundary that tell whether it is one.

_LINE = re.compile(r"[^\n\r\v\f\x85\u2028\u2029]+")
_WRAP = re.compile(r"(?<![ \t])[ \t]*+\r?\n[ \t]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_QUOTE_OR_BRACKET = re.compile(r"""["'`«»‘’‚“”„‹›()\[\]「」『』（）]""")
_LAST_WORD = re.compile(r"(\w+)\.\s*$")
_WORD_AND_STOP = re.compile(r"(?:[a-z]{3}| )\.$")  # A sentence may start without its capital.
# The number of an item in a list, "im 19. Jahrhundert", and abbreviations that precede capitals.
_NO_END = re.compile(
    r"(?i:^|\b(?:am|im|zum|zur|vom|beim|ins|de[mnrs]|die|das|(?:s?ein|ihr)e[mnrs]?)\s)\d{1,3}\.$"
    r"|\b(?:bzw|ca|evtl|ggf|inkl|sog|vgl|Hr|Fr|Nr|Mio|Mrd|Sra|Srta|Dra|Dott|Sig|Mevr|Дж)\.$"
)
# Ends that the rules for English miss: an ellipsis, a bracketed sentence and a Greek question.
_OTHER_END = re.compile(
    r"[…);\u037e]"  # A search skips quickly to a first character that is rare.
    r"(?:(?<=\w…)|(?<=[^\W\d]{3}[.!?]\))|(?<=[\u0386-\u03ce][;\u037e])) +(?=(\w))"
)
_SCRIPTS = {"ru": "[\u0400-\u04ff]", "el": "[\u0370-\u03ff]", "ar": "[\u0600-\u06ff]"}


def split(text: str) -> list[str]:
    """Returns the sentences, without the white space around them.

    A line break ends a sentence, unless it only wraps one. Then it becomes a space.
    """
    return [on_one_line(text[start:end]) for start, end in spans(text)]


def on_one_line(sentence: str) -> str:
    return _WRAP.sub(" ", sentence)


def spans(text: str) -> list[tuple[int, int]]:
    """Returns where each sentence starts and ends. Only white space lies outside them."""
    found = []
    for line in _LINE.finditer(_unwrapped(_SURROGATE.sub("\ufffd", text))):
        whole = line.group()
        for start, end in itertools.pairwise([0, *_boundaries(whole), len(whole)]):
            if sentence := whole[start:end].strip():
                first = line.start() + whole.index(sentence, start)
                found.append((first, first + len(sentence)))
    return found


def _unwrapped(text: str) -> str:
    """Puts as many spaces in place of each line break that a word without a capital follows."""

    def unwrap(gap: re.Match[str]) -> str:
        before, after = text[gap.start() - 1 : gap.start()], text[gap.end() : gap.end() + 1]
        wraps = after.islower() and (before.isalnum() or before == ",")
        return " " * len(gap.group()) if wraps else gap.group()

    return text if text.islower() else _WRAP.sub(unwrap, text)


def _boundaries(line: str) -> Iterator[int]:
    start = offset = 0
    is_cased = not line.islower()
    while offset < len(line):
        window = line[offset : offset + _WINDOW]
        others = (end.end() for end in _OTHER_END.finditer(window) if end[1].isupper())
        for at in sorted(offset + at for at in {*_candidates(window), *others}):
            before = line[max(start, at - _CONTEXT) : at].strip()
            if at > start and _ends_sentence(before, line[at : at + _CONTEXT], is_cased):
                yield (start := at)
        if len(window) < _WINDOW:
            return
        offset = max(start, offset + _WINDOW // 2)


def _candidates(text: str) -> Iterator[int]:
    """sentencex keeps a quotation whole, so one of several full sentences is split here."""
    for start, end in itertools.pairwise([0, *_starts("en", text), len(text)]):
        if start:
            yield start
        piece = text[start:end]
        if (unquoted := _QUOTE_OR_BRACKET.sub("_", piece)) == text:
            return  # sentencex has just read this.
        inner = [0, *_starts("en", unquoted), len(piece)]
        for left, at, right in zip(inner, inner[1:], inner[2:], strict=False):
            shorter = min(len(piece[left:at].encode()), len(piece[at:right].encode()))
            if shorter >= _CONTEXT and piece[at].isalnum():
                yield start + at


def _starts(language: str, text: str) -> list[int]:
    return [one["start_index"] for one in sentencex.get_sentence_boundaries(language, text)[1:]]


def _ends_sentence(before: str, after: str, is_cased: bool) -> bool:
    following = next(filter(str.isalnum, after), "")
    if not following or not any(map(str.isalnum, before)) or _NO_END.search(before):
        return False
    if is_cased and following.islower() and not _WORD_AND_STOP.search(before):
        return False  # "Why?" he asked.
    if not (last := _LAST_WORD.search(before)):
        return True
    word = last.group(1)
    if word.isdigit():  # German rules know dates.
        return bool(_starts("de", f"x {word}. {re.split(r'[^A-Za-zä]', after)[0] or 'X'} x"))
    if word.isascii():  # Other languages' abbreviations, such as "Ball.", are words too often.
        return not (len(word) == 1 and word.isalpha() and following.islower())
    languages = [language for language, script in _SCRIPTS.items() if re.match(script, word)]
    return all(_starts(language, f"x {word}. {following}x") for language in languages)
