"""The stored feature from which the order of a text follows, although its shards are shuffled."""

from collections.abc import Sequence

from t2t.io import example, tfrecord

LINE_NUMBER = "line_number"


def are_stored(paths: Sequence[str]) -> bool:
    """Judges by the first record. Shards without any record lack nothing."""
    records = (record for path in paths for record in tfrecord.read_records(path))
    first = next(records, None)
    return first is None or LINE_NUMBER in example.parse(first)
