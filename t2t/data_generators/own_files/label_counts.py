"""Labels with their counts, as datagen's messages show them."""

import collections

_LISTED = 10


def listing(counts: collections.Counter[str]) -> str:
    shown = [f"{label[:40]!r} ({count:,})" for label, count in counts.most_common(_LISTED)]
    return ", ".join(shown + ["..."] * (len(counts) > _LISTED))
