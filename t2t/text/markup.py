"""Finds what a translation must copy: tags, placeholders, URLs and e-mail addresses."""

import collections
import re
from collections.abc import Iterator, Sequence

from t2t.io.tmx import PLACEHOLDERS

TAG, PLACEHOLDER, ADDRESS = "tag", "placeholder", "address"

_NAME = r"[A-Za-z][\w:.-]*+"
_VALUE = r"""\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|(?:[^\s"'<>/]|/(?!>))++)"""
# One attribute must have a value, or "x<y and z>0" would hold a tag.
_ATTRIBUTES = rf"(?:\s++{_NAME}(?!\s*=))*+(?:\s++{_NAME}(?:{_VALUE})?)++"
_IN_URL = r"""[^\s<>"()\[\]«»“”„\u3001-\u303f\uff01-\uff65]"""
_ENDS_URL = r"(?<![.,;:!?'’*])"
_MARKUP = re.compile(
    rf"(?P<{TAG}><(?P<closes>/)?(?P<name>{_NAME}|[0-9]{{1,3}})(?:{_ATTRIBUTES})?\s*+(?P<void>/)?>"
    r"|<!--[^<>]*+(?<=--)>)"
    rf"|(?P<{ADDRESS}>(?<![A-Za-z0-9])(?:(?:https?|ftp)://|www\.|mailto:)"
    rf"(?:{_IN_URL}|\({_IN_URL}*+\)|\[{_IN_URL}*+\])+{_ENDS_URL}"
    r"|(?<![A-Za-z0-9À-ɏ_.%+-])[A-Za-z0-9À-ɏ_.%+-]++@[A-Za-z0-9À-ɏ-]++(?:\.[A-Za-z0-9À-ɏ-]++)++)"
    rf"|(?P<{PLACEHOLDER}>{PLACEHOLDERS})"
)
_MAY_HOLD_MARKUP = re.compile(r"[<{%@]|://|www\.")

# A model has learned to copy a kind of markup that this share of its training inputs held.
_USUAL_SHARE = 0.05
_USUAL_SHARE_OF_ONE_TAG = 0.01


def find(text: str) -> Iterator[re.Match[str]]:
    """Each match's `lastgroup` is its kind. A tag has the groups `name`, `closes` and `void`."""
    return _MARKUP.finditer(text if _MAY_HOLD_MARKUP.search(text) else "")


def removed(text: str) -> str:
    return _MARKUP.sub("", text) if _MAY_HOLD_MARKUP.search(text) else text


def usual(texts: Sequence[str]) -> list[str]:
    """Returns the kinds of markup that are usual in texts, and usual lone tags such as `<unk>`."""
    counts: collections.Counter[str] = collections.Counter()
    for text in texts:
        found = list(find(text))
        closed = {one["name"] for one in found if one["closes"] or one["void"]}
        is_lone = [one.lastgroup == TAG and one["name"] not in closed for one in found]
        pairs = zip(found, is_lone, strict=True)
        counts.update({one[0] if lone else one.lastgroup or "" for one, lone in pairs})
    return sorted(
        key
        for key, count in counts.items()
        if count >= len(texts) * (_USUAL_SHARE_OF_ONE_TAG if key[0] == "<" else _USUAL_SHARE)
        and (key[0] != "<" or count > 1)
    )
