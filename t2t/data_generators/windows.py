"""Reads a video's records as windows: the runs of consecutive frames that become its examples.

A shard is read in blocks. Each frame of a block that some window needs is decoded once, and the
windows are slices of those frames. TensorFlow is imported when it is used.
"""

import dataclasses
import enum
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from t2t.data_generators import tensors
from t2t.data_generators.tensors import Shuffle
from t2t.errors import UserError
from t2t.io import example, tfrecord
from t2t.tensors import Features, Tensor

logger = logging.getLogger(__name__)

FRAME_NUMBER = "frame_number"
UNNUMBERED = -1

_BLOCK_BYTES = 16 * 2**20  # Of decoded pixels.
_MAX_FRAMES_PER_BLOCK = 4096
_INTERLEAVED_BLOCKS = 8
_CHECKED_FRAMES = 10_000


class Spacing(enum.Enum):
    FIRST = enum.auto()  # Only the window that starts at frame 0.
    APART = enum.auto()  # Each window starts where the one before ended.
    ALL = enum.auto()  # A window starts at every frame.


class Position(NamedTuple):
    """A frame's stored number, and how many frames of its clip come before it in its shard."""

    number: int = UNNUMBERED - 1  # No frame can follow this number.
    offset: int = -1


@dataclasses.dataclass(frozen=True)
class Windows:
    inputs: int  # The number of input frames.
    length: int  # The number of input and target frames together.
    spacing: Spacing

    def ends(self, numbers: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Returns the indices of the frames that end a window."""
        is_end = offsets >= self.length - 1
        if self.spacing is Spacing.FIRST:
            is_end &= numbers == self.length - 1
        elif self.spacing is Spacing.APART:
            is_end &= (offsets + 1) % self.length == 0
        return np.flatnonzero(is_end)

    def read(
        self,
        paths: Sequence[str],
        decode_record: Callable[[Tensor], Features],
        preprocess_window: Callable[[Features], Features],
        frame_bytes: int,
        shuffle: Shuffle | None,
        shuffle_buffer_size: int,
    ) -> Any:
        """Returns `inputs` and `targets` as uint8, and `input_X` and `target_X` for a feature X."""
        import tensorflow as tf

        block_size = max(min(_BLOCK_BYTES // frame_bytes, _MAX_FRAMES_PER_BLOCK), 4 * self.length)

        def seed_graph() -> None:
            if shuffle:  # Random preprocessing must repeat when a resumed run reads this again.
                tf.compat.v1.get_default_graph().seed = shuffle.seed + shuffle.shard[0]

        def read_frame(record: Tensor) -> Features:
            step = decode_record(record)
            kept = {
                name: value
                for name, value in step.items()
                if value.dtype != tf.string and value.shape.is_fully_defined()
            }
            return kept | {"frame": _as_uint8(step["frame"])}

        def decode(number: Tensor, block: tuple[Tensor, Tensor]) -> tuple[Features, Tensor]:
            seed_graph()
            records, starts = block
            if shuffle:
                seed = tf.stack([tf.constant(shuffle.seed, tf.int64), number])
                draws = tf.random.stateless_uniform(tf.shape(starts), seed)
                starts = tf.gather(starts, tf.argsort(draws))
            frames = tf.map_fn(read_frame, records, fn_output_signature=spec, parallel_iterations=1)
            return frames, starts

        def cut(frames: Features, starts: Tensor) -> Any:
            return tf.data.Dataset.from_tensor_slices(starts).map(lambda i: self._slice(frames, i))

        def finish(window: Features) -> Features:
            seed_graph()
            window = preprocess_window(window)
            return window | {name: _as_uint8(window[name]) for name in ("inputs", "targets")}

        spec = tensors.records([]).map(read_frame).element_spec
        shards = tensors.local_paths(paths)
        cycle = _INTERLEAVED_BLOCKS if shuffle else 1
        blocks = shards.interleave(lambda path: self._blocks(path, block_size), cycle)
        if not shuffle:
            return blocks.enumerate().map(decode).flat_map(cut).map(finish)
        if shuffle.passes > 1:  # A longer cycle would interleave a block with its own repeat.
            cycle = min(cycle, len(paths))
        examples = blocks.repeat(shuffle.passes).enumerate().map(decode).interleave(cut, cycle)
        examples = examples.shard(shuffle.shard[1], shuffle.shard[0])
        return tensors.shuffled(examples, shuffle_buffer_size, shuffle.seed).map(finish)

    def check(self, paths: Sequence[str], split: str, data_dir: str) -> None:
        """Reports clips that are too short for a window, and refuses data that has no others."""
        lengths: list[int] = []
        frames, found, is_numbered, is_whole = 0, 0, True, True
        for numbers, offsets in _frame_positions(paths):
            if found and frames >= _CHECKED_FRAMES:
                lengths, is_whole = lengths[:-1], False  # The last clip may continue.
                break
            for offset in offsets.tolist():
                if offset:
                    lengths[-1] += 1
                else:
                    lengths.append(1)
            frames, found = frames + len(numbers), found + len(self.ends(numbers, offsets))
            is_numbered &= UNNUMBERED not in numbers

        need = (
            f"video_num_input_frames + video_num_target_frames = {self.inputs} + "
            f"{self.length - self.inputs}"
        )
        data = f"{split} data in {data_dir}"
        if not frames:
            raise UserError(f"The {data} is empty.")
        if not found and self.spacing is Spacing.FIRST and max(lengths) >= self.length:
            raise UserError(
                f"No clip of the {data} starts with frame_number 0 and has {need} frames. Is "
                "only_keep_videos_from_0th_frame meant to be True?"
            )
        if not found:
            raise UserError(
                f"The longest clip of the {data} has {max(lengths):,} frames, but an example "
                f"needs {need}. Lower those with --hparams."
            )
        if not is_numbered:
            logger.warning("The %s has no frame_number, so each shard counts as one clip.", data)
        if short := sum(length < self.length for length in lengths):
            among = f"{len(lengths):,}" if is_whole else f"the first {len(lengths):,}"
            logger.warning(
                "Skipping %s of %s %s clips: shorter than %s.", f"{short:,}", among, split, need
            )

    def _blocks(self, path: Tensor, size: int) -> Any:
        """Returns pairs of the records that some windows need, and the index of each start."""
        import tensorflow as tf

        def choose(numbers: np.ndarray, before: np.ndarray, carried: int) -> list[np.ndarray]:
            offsets = offsets_in_clip(numbers, Position(*before))
            starts = self.ends(numbers, offsets) + carried - (self.length - 1)
            needed = np.unique(starts[:, None] + np.arange(self.length))
            return [needed, np.searchsorted(needed, starts), np.array([numbers[-1], offsets[-1]])]

        def step(state: tuple[Tensor, Tensor], new: Tensor) -> tuple[Any, Any]:
            carried, before = state
            field = {FRAME_NUMBER: tf.io.FixedLenFeature([], tf.int64, UNNUMBERED)}
            inputs = [tf.io.parse_example(new, field)[FRAME_NUMBER], before, tf.size(carried)]
            needed, starts, last = tf.numpy_function(choose, inputs, [tf.int64] * 3, stateful=False)
            records = tf.concat([carried, new], 0)
            # A window may begin in the block before.
            state = records[-self.length :], tf.ensure_shape(last, [2])
            return state, (tf.gather(records, tf.reshape(needed, [-1])), tf.reshape(starts, [-1]))

        start = tf.constant([], tf.string), tf.constant(Position(), tf.int64)
        blocks = tf.data.TFRecordDataset(path).batch(size).scan(start, step)
        return blocks.filter(lambda records, _: tf.size(records) > 0)

    def _slice(self, frames: Features, start: Tensor) -> Features:
        import tensorflow as tf

        steps = np.split(np.arange(self.length), [self.inputs])
        return {
            f"{side}s" if name == "frame" else f"{side}_{name}": tf.gather(values, start + offsets)
            for side, offsets in zip(("input", "target"), steps, strict=True)
            for name, values in frames.items()
        }


def offsets_in_clip(numbers: np.ndarray, before: Position) -> np.ndarray:
    """A clip continues while its frame numbers rise by one, or while its frames have none."""
    previous = np.concatenate([[before.number], numbers[:-1]])
    continues = np.where(numbers == UNNUMBERED, previous == UNNUMBERED, numbers == previous + 1)
    indices = np.arange(len(numbers))
    starts = np.where(continues & (numbers != 0), -1 - before.offset, indices)
    return indices - np.maximum.accumulate(starts)


def _frame_positions(paths: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the numbers of up to 1,000 frames at a time, and their offsets in their clips."""
    for path in paths:
        records, before = map(example.parse, tfrecord.read_records(path)), Position()
        stored = ((record.get(FRAME_NUMBER) or [UNNUMBERED])[0] for record in records)
        while (numbers := np.array(list(itertools.islice(stored, 1000)))).size:
            offsets = offsets_in_clip(numbers, before)
            before = Position(numbers[-1], offsets[-1])
            yield numbers, offsets


def _as_uint8(pixels: Tensor) -> Tensor:
    import tensorflow as tf

    return tf.saturate_cast(tf.round(pixels) if pixels.dtype.is_floating else pixels, tf.uint8)
