"""Tells whether shards that no manifest describes hold the examples that a problem gives now."""

import hashlib
import itertools
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from t2t.io import example, tfrecord
from t2t.io.progress import track


def are_current(paths: Sequence[str], examples: Iterable[Mapping[str, Any] | None]) -> bool | None:
    """Compares in any order. Returns None where nothing tells: of packed or random examples."""
    stored = map(example.parse, itertools.chain.from_iterable(map(tfrecord.read_records, paths)))
    first = list(itertools.islice(stored, 1))
    if first and "targets_segmentation" in first[0]:
        return None
    before = _random_state()
    fresh = (example.parse(example.serialize(one)) for one in examples if one is not None)
    if _digest(track(fresh, "Comparing with the shards")) == _digest(
        itertools.chain(first, stored)
    ):
        return True
    return False if _random_state() == before else None


def _digest(examples: Iterable[Mapping[str, Any]]) -> int:
    texts = (repr(sorted(one.items())).encode() for one in examples)
    return sum(int.from_bytes(hashlib.blake2b(text, digest_size=16).digest()) for text in texts)


def _random_state() -> tuple[Any, ...]:
    _, words, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), position
