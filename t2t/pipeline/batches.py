"""Batches for training and for evaluation."""

import dataclasses
import enum
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import tensorflow as tf

from t2t.errors import UserError
from t2t.pipeline import buckets, packing
from t2t.pipeline.buckets import Bucket
from t2t.pipeline.chunks import Chunk, Chunks
from t2t.pipeline.examples import Batch, Split, iterate
from t2t.pipeline.lengths import (
    filter_by_length,
    max_sequence_length,
    sample_lengths,
    sequence_names,
)
from t2t.tensors import Features, Tensor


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
        self, read_chunk: Callable[[int], tf.data.Dataset], position: DataPosition
    ) -> None:
        self.position = position
        self._batches = self._read(read_chunk)

    def take(self, count: int) -> list[Batch]:
        return [next(self._batches) for _ in range(count)]

    def _read(self, read_chunk: Callable[[int], tf.data.Dataset]) -> Iterator[Batch]:
        empty_in_a_row = 0
        while empty_in_a_row < 100:
            chunk, used = self.position
            # `skip` could leave out the random draws of preprocessing, which later batches follow.
            for count, batch in enumerate(iterate(read_chunk(chunk)), 1):
                if count > used:
                    self.position = DataPosition(chunk, count)
                    yield batch
            empty_in_a_row = 0 if self.position.batches else empty_in_a_row + 1
            self.position = DataPosition(chunk + 1, 0)
        raise UserError("This worker's share of the training data does not fill one batch.")


class TrainingBatches:
    """`may_pack` says that packing would not change the model's losses."""

    def __init__(
        self,
        split: Split,
        seed: int,
        *,
        may_pack: bool,
        shapes: Shapes,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        self._split, self._seed, self._shapes = split, seed, shapes
        self._chunks = Chunks(split.paths, seed, shard)
        hparams, examples = split.hparams, split.examples("train")
        split.problem.check_windows(split.data_dir, split.name, "train", split.hparams)
        self._lengths = sample_lengths(split, examples)
        counts_tokens = bool(self._lengths) and not hparams.use_fixed_batch_size
        is_plain = set(examples.element_spec) == set(self._lengths) <= {"inputs", "targets"}
        self.is_packed = (may_pack and counts_tokens and is_plain) or hparams.pack_dataset
        if self.is_packed and not is_plain:
            raise UserError(
                "pack_dataset needs examples that are just inputs and targets, unpacked."
            )
        self.unit = (
            "tokens" if counts_tokens or _counts_fixed_tokens(split, examples) else "examples"
        )
        self._plan = _with_fixed_batch_size(self._choose_buckets(), split) if self._lengths else []
        self._first = self._batches(self._chunks[0])
        self.spec: dict[str, tf.TensorSpec] = self._first.element_spec

    def stream(self, position: DataPosition | None = None) -> BatchStream:
        return BatchStream(
            lambda n: self._batches(self._chunks[n]) if n else self._first,
            position or DataPosition(),
        )

    def first_examples(self, count: int) -> Batch:
        """These depend on the seed alone, so that all workers initialize a model alike."""
        examples = self._split.examples("train", Chunks(self._split.paths, self._seed)[0])
        return next(iterate(examples.repeat().batch(count)))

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

    def _batches(self, chunk: Chunk) -> tf.data.Dataset:
        split, plan, hparams = self._split, self._plan, self._split.hparams
        examples = filter_by_length(
            split.examples("train", chunk), hparams.min_length, split.max_length
        )
        if self.is_packed:
            mean_length = max(float(values.mean()) for values in self._lengths.values())
            examples = packing.pack(examples, plan, max(mean_length, 1), chunk.seed)
        if not plan:
            dataset = examples.batch(_examples_per_batch(split, examples), drop_remainder=True)
        elif self._shapes is Shapes.ONE:
            dataset = _in_one_shape(examples, plan[0])
        elif self._shapes is Shapes.FEW:
            dataset = _by_bucket(examples, plan, pad_to_bucket=not self.is_packed)
            dataset = _pad_to_bucket_rows(dataset, plan)
        else:
            dataset = _by_bucket(examples, plan, pad_to_bucket=False)
        is_mixed = len(plan) < 2 or (self.is_packed and _has_one_bucket(self._lengths, plan))
        if hparams.batch_shuffle_size and not is_mixed:
            dataset = dataset.shuffle(hparams.batch_shuffle_size, chunk.seed)
        return dataset.prefetch(2)


def evaluation_batches(split: Split, *, fixed_shapes: bool = False) -> tf.data.Dataset:
    """Returns every example once, however long, unless `eval_drop_long_sequences` is set."""
    split.problem.check_windows(split.data_dir, split.name, "eval", split.hparams)
    hparams = split.hparams
    max_length = split.max_length if hparams.eval_drop_long_sequences else None
    examples = filter_by_length(split.examples("eval"), hparams.min_length, max_length)
    names = sequence_names(examples)
    if not names:
        rows = _examples_per_batch(split, examples)
        batches = (
            _in_one_shape(examples, Bucket({}, rows)) if fixed_shapes else examples.batch(rows)
        )
    elif fixed_shapes:
        bucket = buckets.single_bucket(names, hparams.batch_size, max_sequence_length(examples))
        batches = _in_one_shape(examples, _with_fixed_batch_size([bucket], split)[0])
    else:
        first, step = hparams.min_length_bucket, hparams.length_bucket_step
        plan = buckets.fine_buckets(names, hparams.batch_size, first, step, split.max_length)
        batches = _by_bucket(examples, _with_fixed_batch_size(plan, split), pad_to_bucket=False)
    return batches.prefetch(2)


def _has_one_bucket(lengths: Features, plan: Sequence[Bucket]) -> bool:
    """Such batches are already random draws. Mixing them would only blur the epochs."""
    return all(values.max() <= plan[0].widths[name] for name, values in lengths.items())


def _counts_fixed_tokens(split: Split, examples: tf.data.Dataset) -> bool:
    is_fixed = not sequence_names(examples) and not split.hparams.use_fixed_batch_size
    return is_fixed and split.problem.batch_size_means_tokens


def _examples_per_batch(split: Split, examples: tf.data.Dataset) -> int:
    """For examples that all have one shape."""
    if not _counts_fixed_tokens(split, examples):
        return split.hparams.batch_size
    length = max(examples.element_spec[name].shape[0] for name in split.task.modalities)
    return max(split.hparams.batch_size // length, 1)


def _with_fixed_batch_size(plan: Sequence[Bucket], split: Split) -> list[Bucket]:
    if not split.hparams.use_fixed_batch_size:
        return list(plan)
    return [dataclasses.replace(bucket, rows=split.hparams.batch_size) for bucket in plan]


def _in_one_shape(examples: tf.data.Dataset, bucket: Bucket) -> tf.data.Dataset:
    shapes = {name: spec.shape for name, spec in examples.element_spec.items()}
    for name in sequence_names(examples):
        side = name if name in bucket.widths else name.rpartition("_")[0]  # A pack's layout.
        shapes[name] = [bucket.widths[side], *shapes[name][1:]]
    return examples.padded_batch(bucket.rows, shapes).map(lambda one: _pad_rows(one, bucket.rows))


def _pad_to_bucket_rows(batches: tf.data.Dataset, plan: Sequence[Bucket]) -> tf.data.Dataset:
    """Each bucket ends a chunk with a short batch, for which XLA would compile anew."""
    rows = [bucket.rows for bucket in plan]
    return batches.map(
        lambda one: _pad_rows(one, tf.gather(rows, _bucket_index(plan, one, axis=1)))
    )


def _bucket_index(plan: Sequence[Bucket], features: Features, axis: int) -> Tensor:
    """Returns the first bucket that the features fit. Their lengths are on `axis`."""
    names = sorted(plan[0].widths)
    widths = tf.constant([[bucket.widths[name] for name in names] for bucket in plan])
    lengths = [tf.shape(features[name])[axis] for name in names]
    return tf.argmax(tf.reduce_all(widths >= lengths, axis=1))


def _pad_rows(batch: Features, rows: Tensor) -> Features:
    """Adds rows of zeros, which `is_example` tells from the others."""
    present = tf.shape(batch["targets"])[0]
    filled = {"is_example": tf.range(rows) < present}
    for name, value in batch.items():
        filler = tf.zeros(tf.concat([[rows - present], tf.shape(value)[1:]], 0), value.dtype)
        shape = [rows if isinstance(rows, int) else None, *value.shape[1:]]
        filled[name] = tf.ensure_shape(tf.concat([value, filler], 0), shape)
    return filled


def _by_bucket(
    examples: tf.data.Dataset, plan: Sequence[Bucket], *, pad_to_bucket: bool
) -> tf.data.Dataset:
    """Batches each example with others of the first bucket that it fits."""
    names = sorted(plan[0].widths)
    widths = tf.constant([[bucket.widths[name] for name in names] for bucket in plan])
    rows = tf.constant([bucket.rows for bucket in plan], tf.int64)

    def batch(bucket: Tensor, window: tf.data.Dataset) -> tf.data.Dataset:
        shapes = {name: spec.shape for name, spec in window.element_spec.items()}
        if pad_to_bucket:
            for side, name in enumerate(names):
                shapes[name] = tf.cast(tf.stack([widths[bucket, side], *shapes[name][1:]]), "int64")
        return window.padded_batch(rows[bucket], shapes)

    return examples.group_by_window(
        lambda one: _bucket_index(plan, one, axis=0),
        batch,
        window_size_func=lambda bucket: rows[bucket],
    )
