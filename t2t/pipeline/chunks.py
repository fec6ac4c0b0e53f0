"""Cuts the endless training data into chunks, each of which can be read without the others.

A position in the data is then two numbers, and resuming reads at most one chunk again.
"""

import dataclasses
import math
import os
from collections.abc import Sequence

import numpy as np

from t2t.io import files

_CHUNK_BYTES = 16 * 2**20  # Less data than this is read several times per chunk.
INTERLEAVED_FILES = 8


@dataclasses.dataclass(frozen=True)
class Chunk:
    paths: Sequence[str]
    passes: int
    seed: int
    shard: tuple[int, int] = (0, 1)  # (i, n) reads record i of every n, in each pass.


class Chunks:
    """Worker `shard[0]` of `shard[1]` gets its own part of each pass over the files.

    `group` is the number of batches that a step takes.
    """

    def __init__(
        self, paths: Sequence[str], seed: int, shard: tuple[int, int] = (0, 1), group: int = 1
    ) -> None:
        self._paths, self._seed = list(paths), seed
        sizes = {folder: files.sizes(folder) for folder in set(map(os.path.dirname, paths))}
        size = sum(sizes[folder][name] for folder, name in map(os.path.split, paths))
        workers = shard[1]
        has_own_files = len(paths) >= workers and size >= workers * _CHUNK_BYTES
        self._file_shard, self._record_shard = (shard, (0, 1)) if has_own_files else ((0, 1), shard)
        own_size, own_files = max(size // workers, 1), len(paths) // self._file_shard[1]
        self._groups = min(own_size // _CHUNK_BYTES, math.ceil(own_files / INTERLEAVED_FILES))
        self._groups = max(self._groups, 1)
        # A chunk's last step is short, and should be as rare with many devices as with one.
        self._passes = math.ceil(group * _CHUNK_BYTES / own_size) if own_size < _CHUNK_BYTES else 1

    def __getitem__(self, number: int) -> Chunk:
        epoch, group = divmod(number, self._groups)
        paths = self._own_paths(epoch)[group :: self._groups]
        seed = int(np.random.default_rng([self._seed, number, 1]).integers(2**31))
        return Chunk(paths, self._passes, seed, self._record_shard)

    def _own_paths(self, epoch: int) -> list[str]:
        index, count = self._file_shard
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._paths))
        return [self._paths[number] for number in order[index::count]]
