"""Reads lists of ids without TensorFlow."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from t2t.data_generators import tensors
from t2t.data_generators.problem import Problem
from t2t.errors import T2TError
from t2t.io import example, tfrecord
from t2t.pipeline import blocks
from t2t.pipeline.blocks import Block, Ragged
from t2t.pipeline.chunks import INTERLEAVED_FILES, Chunk
from t2t.pipeline.source import Source, damaged
from t2t.tensors import Features, Spec

# Records are parsed a few milliseconds' worth at a time, so that the trainer soon gets the GIL.
_PARSED_RECORDS, _PARSED_BYTES = 512, 2**18
_SHUFFLED_EXAMPLES, _SHUFFLED_IDS = 2**14, 2**25


class NumpySource(Source):
    """For a problem that defines `stored_ids`, and whose `preprocess_example` takes arrays."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._stored = self._problem.stored_ids()
        self._has_own_hook = (
            type(self._problem).preprocess_example is not Problem.preprocess_example
        )
        self._fixed_lengths = self._find_fixed_lengths()
        self._kept: tuple[object, list[Block]] = None, []
        sample = {one.key: [1] * (one.length or 1) for one in self._stored.values()}
        (block,) = self._parse([[example.serialize(sample)]])
        self.spec = {
            name: Spec([None], "int32")
            if isinstance(column, Ragged)
            else Spec(column.shape[1:], column.dtype.name)
            for name, column in block.items()
        }

    def read(self, chunk: Chunk | None = None) -> Iterator[Block]:
        if chunk is None:
            yield from self._parse(_records(self._paths))
            return
        rng = np.random.default_rng([chunk.seed, chunk.shard[0]])
        if chunk.passes == 1:
            records = _records(chunk.paths, INTERLEAVED_FILES, chunk.shard)
            for window in _windows(self._parse(records)):
                yield blocks.select(window, rng.permutation(blocks.size(window)))
            return
        for whole in self._parse_once(chunk):
            count = blocks.size(whole)
            at_once = max(_SHUFFLED_EXAMPLES // count, 1)
            for done in range(0, chunk.passes, at_once):
                passes = np.tile(np.arange(count), (min(at_once, chunk.passes - done), 1))
                order = rng.permuted(passes, axis=1).ravel()
                for start in range(0, len(order), _SHUFFLED_EXAMPLES):
                    yield blocks.select(whole, order[start : start + _SHUFFLED_EXAMPLES])

    def parse(self, records: list[bytes], seed: int) -> Iterator[Block]:
        starts = range(0, len(records), _PARSED_RECORDS)
        return self._parse(records[start : start + _PARSED_RECORDS] for start in starts)

    def _parse_once(self, chunk: Chunk) -> list[Block]:
        """Returns a small data set as one block, or none if this worker's share is empty."""
        key = sorted(chunk.paths), chunk.shard
        if self._kept[0] != key:
            parts = list(self._parse(_records(key[0], shard=chunk.shard)))
            self._kept = key, [blocks.concatenate(parts)] if parts else []
        return self._kept[1]

    def _parse(self, lists: Iterable[list[bytes]]) -> Iterator[Block]:
        keys = {one.key: one.length for one in self._stored.values()}
        is_changed = self._has_own_hook or self._input_limit or tensors.changes_ids(self._hparams)
        for records in lists:
            try:
                parsed = example.parse_id_lists(records, keys)
            except tfrecord.DamagedRecordError as error:
                raise damaged(error) from error
            block = {name: Ragged.of(*parsed[one.key]) for name, one in self._stored.items()}
            if block := self._preprocess_each(block) if is_changed else block:
                yield self._for_model(block)

    def _preprocess_each(self, block: Block) -> Block:
        examples: list[Features] = []
        for values in zip(*block.values(), strict=True):
            result = self._preprocess(dict(zip(block, values, strict=True)))
            examples += [result] if isinstance(result, dict) else result
        columns = {name: [one[name] for one in examples] for name in next(iter(examples), ())}
        return {
            name: Ragged.of(np.concatenate(rows, dtype="int32"), np.array([*map(len, rows)]))
            for name, rows in columns.items()
        }

    def _for_model(self, block: Block) -> Block:
        block = self._model_features(block)
        for name in block.keys() & self._fixed_lengths.keys():
            block[name] = block[name].values.reshape(-1, self._fixed_lengths[name])
        if "targets_segmentation" in block:
            block["targets_chained"] = np.ones(blocks.size(block), bool)
        return block

    def _find_fixed_lengths(self) -> dict[str, int]:
        """Returns the features that have one length in all examples, after preprocessing."""
        lengths = {name: one.length for name, one in self._stored.items() if one.length}
        if "span" in lengths:
            return {"targets": lengths["span"]}
        if length := self._hparams.get("split_to_length"):
            return dict.fromkeys(["inputs", "targets"], length)
        lengths = self._problem.maybe_reverse_and_copy(lengths)
        if self._problem.was_copy and "inputs" not in lengths:
            lengths.pop("targets", None)
        if self._hparams.prepend_mode != "none" and self._mode != "infer":
            lengths.pop("targets", None)
        return lengths


def _records(
    paths: Sequence[str], files_at_once: int = 1, shard: tuple[int, int] = (0, 1)
) -> Iterator[list[bytes]]:
    """Yields lists of records, from several files in turn. `shard` keeps record i of every n."""
    waiting = map(record_lists, paths)
    opened = collections.deque(itertools.islice(waiting, files_at_once))
    (index, count), seen = shard, 0
    while opened:
        file = opened.popleft()
        if records := next(file, None):
            opened.append(file)
            if own := records[(index - seen) % count :: count]:
                yield own
            seen += len(records)
        else:
            opened.extend(itertools.islice(waiting, 1))


def record_lists(path: str) -> Iterator[list[bytes]]:
    records, size = [], 0
    try:
        for record in tfrecord.read_records(path):
            records.append(record)
            size += len(record)
            if size >= _PARSED_BYTES or len(records) == _PARSED_RECORDS:
                yield records
                records, size = [], 0
    except tfrecord.DamagedRecordError as error:
        raise damaged(error) from error
    except (T2TError, OSError) as error:  # As when a download fails.
        raise T2TError(f"Cannot read the data.\n{error}") from error
    yield records


def _windows(parts: Iterable[Block]) -> Iterator[Block]:
    """Joins blocks until there are enough examples to shuffle."""
    held, examples, ids = [], 0, 0
    for block in parts:
        held.append(block)
        examples, ids = examples + blocks.size(block), ids + blocks.longest(block).sum()
        if examples >= _SHUFFLED_EXAMPLES or ids >= _SHUFFLED_IDS:
            yield blocks.concatenate(held)
            held, examples, ids = [], 0, 0
    if held:
        yield blocks.concatenate(held)
