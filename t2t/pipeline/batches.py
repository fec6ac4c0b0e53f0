"""Batches for training."""

import enum
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from t2t.errors import UserError
from t2t.hparams import rules
from t2t.pipeline import batching, blocks, buckets, mixture, packing
from t2t.pipeline.blocks import Batch
from t2t.pipeline.buckets import Bucket
from t2t.pipeline.chunks import Chunks
from t2t.pipeline.examples import Split
from t2t.pipeline.lengths import filter_by_length, sample_lengths
from t2t.pipeline.prefetch import Prefetched

# Text is shuffled and packed in bursts, and this many batches bridge one on the fastest devices.
_PREFETCHED_TEXT_BATCHES = 32
_MAX_EMPTY_CHUNKS = 100


class Shapes(enum.Enum):
    """How many shapes batches may have."""

    MANY = enum.auto()  # For a plain graph.
    FEW = enum.auto()  # XLA compiles each.
    ONE = enum.auto()  # For a TPU: known when the graph is traced.


class DataPosition(NamedTuple):
    chunk: int = 0
    batches: int = 0  # How many of that chunk's batches are used.


class BatchStream:
    """Training batches without end, from any position in the data."""

    def __init__(
        self, read_chunk: Callable[[int], Iterator[Batch]], position: DataPosition, prefetch: int
    ) -> None:
        self.position = position  # After the batches that were taken, not those that are prepared.
        self._batches = Prefetched(_read_from(position, read_chunk), prefetch)

    def take(self, count: int) -> list[Batch]:
        taken = []
        for _ in range(count):
            self.position, batch = next(self._batches)
            taken.append(batch)
        return taken

    def close(self) -> None:
        self._batches.close()


class TrainingBatches:
    """`may_pack` says that packing would not change the model's losses.

    Unless shapes are `MANY`, each run of `group` batches has one shape, so that it can be stacked.
    """

    def __init__(
        self,
        split: Split,
        seed: int,
        *,
        may_pack: bool,
        shapes: Shapes,
        shard: tuple[int, int] = (0, 1),
        group: int = 1,
    ) -> None:
        self._split, self._seed, self._shapes = split, seed, shapes
        self._group = 1 if shapes is Shapes.MANY else group
        self._chunks = Chunks(split.paths, seed, shard, self._group)
        self._source = split.examples("train")
        hparams, spec = split.hparams, self._source.spec
        split.problem.check_windows(split.data_dir, split.name, "train", split.hparams)
        self._mixture = mixture.of(split, self._source, seed, shard, self._group)
        examples = self._mixture.each_once() if self._mixture else self._source.read()
        self._lengths = sample_lengths(split, examples, self._source.sequence_names)
        counts_tokens = bool(self._lengths) and not hparams.use_fixed_batch_size
        are_ids = all((one.shape, one.dtype) == ((None,), "int32") for one in spec.values())
        is_plain = are_ids and spec.keys() <= {"inputs", "targets"}
        # A user's modality function expects one example per row.
        may_pack = may_pack and not rules.modality_functions(hparams)
        self.is_packed = (may_pack and counts_tokens and is_plain) or hparams.pack_dataset
        if self.is_packed and not is_plain:
            raise UserError(
                "pack_dataset needs examples that are just inputs and targets, unpacked."
            )
        if self.is_packed:
            spec = {name + suffix: spec[name] for name in spec for suffix in packing.SUFFIXES}
        self.unit = "tokens" if counts_tokens or split.counts_fixed_tokens else "examples"
        if self._lengths:
            self._plan = split.with_fixed_batch_size(self._choose_buckets())
        else:
            self._plan = [Bucket({}, split.examples_per_batch(spec))]
        only_shape = self._plan[0] if shapes is Shapes.ONE or not self._lengths else None
        has_filler = bool(self._lengths) and shapes is not Shapes.MANY
        self.spec = buckets.batch_spec(spec, only_shape, has_filler=has_filler)

    def stream(self, position: DataPosition | None = None) -> BatchStream:
        chunk, used = position or DataPosition()
        prefetch = 2 * self._group + (0 if self._split.task.shapes else _PREFETCHED_TEXT_BATCHES)
        return BatchStream(self._batches, DataPosition(chunk, used + -used % self._group), prefetch)

    def first_examples(self, count: int) -> Batch:
        """These depend on the seed alone, so that all workers initialize a model alike."""
        chunk = Chunks(self._split.paths, self._seed)[0]
        block = next(blocks.resized(self._source.read(chunk), count))
        return blocks.to_batch(blocks.select(block, np.arange(count) % blocks.size(block)))

    def _choose_buckets(self) -> list[Bucket]:
        hparams, lengths, max_length = self._split.hparams, self._lengths, self._split.max_length
        first, step = hparams.min_length_bucket, hparams.length_bucket_step
        if self._shapes is Shapes.ONE or (self.is_packed and hparams.use_fixed_batch_size):
            return [buckets.single_bucket(list(lengths), hparams.batch_size, max_length)]
        if self.is_packed:
            return buckets.packed_buckets(lengths, hparams.batch_size, max_length)
        if self._shapes is Shapes.FEW:
            return buckets.padded_buckets(lengths, hparams.batch_size, first, step, max_length)
        return buckets.fine_buckets(list(lengths), hparams.batch_size, first, step, max_length)

    def _batches(self, number: int) -> Iterator[Batch]:
        chunk, plan, hparams = self._chunks[number], self._plan, self._split.hparams
        examples = self._mixture.read(number) if self._mixture else self._source.read(chunk)
        examples = filter_by_length(examples, hparams.min_length, self._split.max_length)
        if self.is_packed:
            mean_length = max(float(values.mean()) for values in self._lengths.values())
            examples = packing.pack(examples, plan, max(mean_length, 1), chunk.seed)
        if not self._lengths:
            groups = batching.whole_groups(examples, plan[0].rows, self._group)
        elif self._shapes is Shapes.MANY:
            groups = ([batch] for batch in batching.padded_to_longest(examples, plan))
        else:
            groups = batching.padded_to_bucket(examples, plan, self._group)
        is_mixed = len(plan) < 2 or (self.is_packed and _has_one_bucket(self._lengths, plan))
        if hparams.batch_shuffle_size and not is_mixed:
            buffer_size = -(-hparams.batch_shuffle_size // self._group)
            groups = batching.shuffled(groups, buffer_size, chunk.seed)
        return itertools.chain.from_iterable(groups)


def _read_from(
    position: DataPosition, read_chunk: Callable[[int], Iterator[Batch]]
) -> Iterator[tuple[DataPosition, Batch] | None]:
    """Yields each batch with the position after it, and None for each that was used before."""
    (chunk, used), empty_in_a_row = position, 0
    while empty_in_a_row < _MAX_EMPTY_CHUNKS:
        count = 0
        for count, batch in enumerate(read_chunk(chunk), 1):
            yield (DataPosition(chunk, count), batch) if count > used else None
        chunk, used, empty_in_a_row = chunk + 1, 0, 0 if count else empty_in_a_row + 1
    raise UserError("This worker's share of the training data does not fill one batch.")


def _has_one_bucket(lengths: Mapping[str, np.ndarray], plan: Sequence[Bucket]) -> bool:
    """Such batches are already random draws. Mixing them would only blur the epochs."""
    return all(values.max() <= plan[0].widths[name] for name, values in lengths.items())
