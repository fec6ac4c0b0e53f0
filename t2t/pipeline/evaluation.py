"""Batches for evaluation."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from t2t.pipeline import batching, blocks, buckets
from t2t.pipeline.blocks import Batch
from t2t.pipeline.examples import Split
from t2t.pipeline.lengths import filter_by_length

_MIN_WIDTH = 16
_BATCHES_AHEAD = 128


class EvaluationBatches:
    """Every example once, however long, unless `eval_drop_long_sequences` is set."""

    def __init__(self, split: Split, *, fixed_shapes: bool = False) -> None:
        split.problem.check_windows(split.data_dir, split.name, "eval", split.hparams)
        hparams = split.hparams
        self._split, self._fixed_shapes = split, fixed_shapes
        self._source = split.examples("eval")
        self.sequence_names = names = self._source.sequence_names
        if not names:
            plan = [buckets.Bucket({}, split.examples_per_batch(self._source.spec))]
        elif fixed_shapes:
            longest = max((int(blocks.longest(one).max()) for one in self._examples()), default=1)
            plan = [buckets.single_bucket(names, hparams.batch_size, longest)]
        else:
            first, step = hparams.min_length_bucket, hparams.length_bucket_step
            plan = buckets.fine_buckets(names, hparams.batch_size, first, step, split.max_length)
        self._plan = split.with_fixed_batch_size(plan)
        only_shape = self._plan[0] if fixed_shapes else None
        self.spec = buckets.batch_spec(self._source.spec, only_shape, has_filler=fixed_shapes)

    def __iter__(self) -> Iterator[Batch]:
        if self._fixed_shapes:
            return (one for (one,) in batching.padded_to_bucket(self._examples(), self._plan))
        if not self.sequence_names:
            return self._source.batches(self._plan[0].rows)
        return batching.padded_to_longest(self._examples(), self._plan)

    def _examples(self) -> Iterable[blocks.Block]:
        hparams = self._split.hparams
        max_length = self._split.max_length if hparams.eval_drop_long_sequences else None
        return filter_by_length(self._source.read(), hparams.min_length, max_length)


class FewShapes:
    """Pads whole batches to a few shapes, for a back end that compiles each.

    Batches whose widths round up to the same power of two share a shape, which just holds those
    seen so far. A dev set seldom fills its batches, so the hparams alone would give larger ones.
    """

    def __init__(self, sequence_names: Sequence[str], max_length: int) -> None:
        self._names, self._max_length = sequence_names, max_length
        self._sizes: dict[object, list[int]] = {}  # The rows, and the width of each sequence.

    def pad(self, batches: Iterable[Batch], *, may_widen: bool) -> Iterator[tuple[Batch, Batch]]:
        """Yields each batch, and its padded form with `is_example`."""
        batches = iter(batches)
        while ahead := list(itertools.islice(batches, _BATCHES_AHEAD if self._names else 1)):
            keys = [self._make_room(batch, may_widen) for batch in ahead]
            for batch, key in zip(ahead, keys, strict=True):
                rows, *widths = self._sizes[key]
                padded = blocks.to_batch(batch, rows=rows)
                for name, width in zip(self._names, widths, strict=True):
                    padded[name] = blocks.padded(batch[name], (rows, width, *batch[name].shape[2:]))
                yield batch, padded

    def _make_room(self, batch: Batch, may_widen: bool) -> object:
        widths = [batch[name].shape[1] for name in self._names]
        key: object = tuple(widths)
        if may_widen:
            key = (max([_MIN_WIDTH, *widths]) - 1).bit_length()
            # A model may have no positions beyond max_length, and a class label stays one id.
            widths = [n if n == 1 else max(n, min(n + -n % 8, self._max_length)) for n in widths]
        sizes = [blocks.size(batch), *widths]
        self._sizes[key] = list(map(max, sizes, self._sizes.get(key, sizes)))
        return key
