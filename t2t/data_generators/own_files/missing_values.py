"""What spreadsheets, R, pandas and databases write in a cell that has no value."""

import re

_ERRORS = frozenset("#N/A #NA #REF! #VALUE! #NAME? #DIV/0! #NUM! #NULL! #SPILL! <NA> \\N".split())
_MARKERS = frozenset("NA N/A n/a NaN nan NULL".split())
_WORDS = frozenset(["null", "None"])  # These are often text, and "None" is often a class.
ALL = _ERRORS | _MARKERS | _WORDS

_WORDS_IN_A_TERM = 3


def label_markers(labels: set[str]) -> set[str]:
    """Returns the values that mark a missing label in a column with these `labels`."""
    others = labels - ALL - {""}
    markers = set(ALL)
    if not all(re.fullmatch(r"-?[0-9.]+", label) for label in others):
        markers.remove("None")
    if all(map(str.isupper, others)) and any(len(label) == 2 for label in others):
        markers.remove("NA")  # Among codes such as EU, it is North America or Namibia.
    return markers


def find(cells: list[str], markers_of_label: set[str] | None) -> str | None:
    """Returns the cell that marks a value as missing. With markers, the last cell is a label."""
    if error := next((cell for cell in cells if cell in _ERRORS), None):
        return error
    if markers_of_label is not None:
        return cells[-1] if cells[-1] in markers_of_label else None
    # "N/A" may well translate "not available", but not a whole sentence.
    has_sentence = any(len(cell.split()) > _WORDS_IN_A_TERM for cell in cells)
    return next((cell for cell in cells if cell in _MARKERS and has_sentence), None)
