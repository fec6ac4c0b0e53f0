"""Tells whether shards that no manifest describes hold the examples that a problem gives now."""

import hashlib
import itertools
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from t2t.data_generators.engine import packing
from t2t.io import example, tfrecord
from t2t.io.progress import track


def digest(paths: Sequence[str]) -> int:
    """Returns a hash of the stored examples that depends neither on their order nor on packing."""
    return _digest(itertools.chain.from_iterable(map(packing.unpack, _read(paths))))


def hold_examples(
    paths: Sequence[str], examples: Iterable[Mapping[str, Any] | None]
) -> bool | None:
    """Whether the shards hold `examples`, or None if they are packed or `examples` are random."""
    if "targets_segmentation" in next(_read(paths), {}):
        return None
    before = _random_state()
    fresh = (example.parse(example.serialize(one)) for one in examples if one is not None)
    if _digest(fresh) == digest(paths):
        return True
    return False if _random_state() == before else None


def _read(paths: Sequence[str]) -> Iterator[dict[str, list[Any]]]:
    return map(example.parse, itertools.chain.from_iterable(map(tfrecord.read_records, paths)))


def _digest(examples: Iterable[dict[str, list[Any]]]) -> int:
    total = 0
    for features in track(examples, "Comparing examples"):
        # TensorFlow and Pillow compress the same pixels to different PNGs.
        if encoded := features.get("image/encoded"):
            features["image/encoded"] = list(map(_pixels_if_png, encoded))
        text = repr(sorted(features.items())).encode()
        total += int.from_bytes(hashlib.blake2b(text, digest_size=16).digest())
    return total


def _pixels_if_png(content: bytes) -> bytes:
    from t2t.io import images

    return images.read(content).tobytes() if content.startswith(b"\x89PNG") else content


def _random_state() -> tuple[Any, ...]:
    _, words, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), position
