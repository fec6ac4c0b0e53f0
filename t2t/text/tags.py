"""Tags such as `<2de>`, `<BT>` and `>>fra<<`, to which a learned vocabulary gives one id each."""

import re
from collections.abc import Iterable

TAG = re.compile(r">>[^\W_][\w.:=-]*<<|<[^\W_][\w.:=-]*>")


def find(texts: Iterable[str]) -> list[str]:
    """Returns the distinct tags, in the order in which they first occur."""
    return list(dict.fromkeys(tag for text in texts for tag in TAG.findall(text)))


def pattern(tags: Iterable[str]) -> re.Pattern[str]:
    """Its `split` gives the tags at the odd positions, and the text around them at the even."""
    return re.compile(f"({'|'.join(map(re.escape, tags))})")
