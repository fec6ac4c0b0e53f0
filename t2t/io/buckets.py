"""Scratch files through which one job hands items to many: each reads only its own bucket.

A file is runs of pickled items, then where each bucket's runs start, then where that index starts.
Only files that t2t wrote itself may be read.
"""

import collections
import pickle
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from t2t.io import files

_BUFFER_BYTES = 1 << 25
_OFFSET_BYTES = 8


def write(items: Iterable[tuple[Hashable, Any]], path: str) -> None:
    """Stores (bucket, item) pairs."""
    runs: dict[Hashable, list[bytes]] = collections.defaultdict(list)
    starts: dict[Hashable, list[int]] = collections.defaultdict(list)
    with files.atomic_write(path) as file:

        def flush() -> None:
            for bucket, run in runs.items():
                starts[bucket].append(file.tell())
                pickle.dump(run, file)
            runs.clear()

        buffered = 0
        for bucket, item in items:
            runs[bucket].append(pickled := pickle.dumps(item))
            buffered += len(pickled)
            if buffered > _BUFFER_BYTES:
                flush()
                buffered = 0
        flush()
        index_start = file.tell()
        pickle.dump(dict(starts), file)
        file.write(index_start.to_bytes(_OFFSET_BYTES))


def read(paths: Iterable[str], bucket: Hashable) -> Iterator[Any]:
    """Yields a bucket's items from each file in turn, in the order in which they were written."""
    for path in paths:
        with files.open_binary(path) as file:
            file.seek(files.size(path) - _OFFSET_BYTES)
            file.seek(int.from_bytes(file.read()))
            for start in pickle.load(file).get(bucket, []):
                file.seek(start)
                yield from map(pickle.loads, pickle.load(file))
