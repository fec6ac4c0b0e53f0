"""Reads a video's records as windows. Each function imports TensorFlow when it is called.

A shard is read in blocks. Of a block, each frame that a window needs is decoded once, and its
windows are slices of those frames.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from t2t.data_generators import tensors
from t2t.data_generators.tensors import Features
from t2t.data_generators.windows import FRAME_NUMBER, UNNUMBERED, Position, Windows, ages_of
from t2t.hparams import HParams
from t2t.tensors import Tensor

if TYPE_CHECKING:
    from t2t.data_generators.video_utils import VideoProblem

_BLOCK_BYTES = 16 * 2**20  # Of pixels.
_MOST_FRAMES_PER_BLOCK = 4096
_MIXED_BLOCKS = 8


class Shuffle(NamedTuple):
    seed: int
    passes: int = 1
    share: tuple[int, int] = (0, 1)  # Window i of every n.


def read_windows(
    problem: "VideoProblem",
    paths: Sequence[str],
    mode: str,
    hparams: HParams,
    shuffle: Shuffle | None = None,
) -> Any:
    """Returns `inputs` and `targets` as uint8, and `input_X` and `target_X` for a feature X."""
    import tensorflow as tf

    windows = problem.windows(mode, hparams)
    block = _BLOCK_BYTES // math.prod(problem.frame_shape)
    block = max(min(block, _MOST_FRAMES_PER_BLOCK), 4 * windows.length)

    def seed_graph() -> None:
        if shuffle:  # Random preprocessing repeats when the stretch is read again.
            tf.compat.v1.get_default_graph().seed = shuffle.seed + shuffle.share[0]

    def read_frame(record: Tensor) -> Features:
        step = problem.preprocess_example(problem.decode_example(record), mode, hparams)
        kept = {
            name: value
            for name, value in step.items()
            if value.dtype != tf.string and value.shape.is_fully_defined()
        }
        return kept | {"frame": _as_bytes(step["frame"])}

    def decode(number: Tensor, block: tuple[Tensor, Tensor]) -> tuple[Features, Tensor]:
        seed_graph()
        records, starts = block
        if shuffle:
            seed = tf.stack([tf.constant(shuffle.seed, tf.int64), number])
            draws = tf.random.stateless_uniform(tf.shape(starts), seed)
            starts = tf.gather(starts, tf.argsort(draws))
        return tf.map_fn(
            read_frame, records, fn_output_signature=spec, parallel_iterations=1
        ), starts

    def cut(frames: Features, starts: Tensor) -> Any:
        return tf.data.Dataset.from_tensor_slices(starts).map(
            lambda start: _window(frames, start, windows)
        )

    def finish(window: Features) -> Features:
        seed_graph()
        window = problem.preprocess_window(window, mode, hparams)
        return window | {name: _as_bytes(window[name]) for name in ("inputs", "targets")}

    spec = tensors.records([]).map(read_frame).element_spec
    shards = tensors.local_paths(paths, shuffle.seed if shuffle else None)
    mixed = _MIXED_BLOCKS if shuffle else 1
    blocks = shards.interleave(lambda path: _blocks(path, block, windows), mixed)
    if not shuffle:
        return blocks.enumerate().map(decode).flat_map(cut).map(finish)
    if shuffle.passes > 1:  # More would mix a block with itself.
        mixed = min(mixed, len(paths))
    examples = blocks.repeat(shuffle.passes).enumerate().map(decode).interleave(cut, mixed)
    examples = examples.shard(shuffle.share[1], shuffle.share[0])
    return examples.shuffle(hparams.get("shuffle_buffer_size", 128) or 1, shuffle.seed).map(finish)


def _blocks(path: Tensor, size: int, windows: Windows) -> Any:
    """Returns pairs of the records that some windows need, and where among them each starts."""
    import tensorflow as tf

    def choose(numbers: np.ndarray, before: np.ndarray, carried: int) -> list[np.ndarray]:
        ages = ages_of(numbers, Position(*before))
        starts = windows.ends(numbers, ages) + carried - (windows.length - 1)
        needed = np.unique(starts[:, None] + np.arange(windows.length))
        return [needed, np.searchsorted(needed, starts), np.array([numbers[-1], ages[-1]])]

    def step(state: tuple[Tensor, Tensor], new: Tensor) -> tuple[Any, Any]:
        carried, before = state
        field = {FRAME_NUMBER: tf.io.FixedLenFeature([], tf.int64, UNNUMBERED)}
        numbers = tf.io.parse_example(new, field)[FRAME_NUMBER]
        arguments = [numbers, before, tf.size(carried)]
        needed, starts, last = tf.numpy_function(choose, arguments, [tf.int64] * 3, stateful=False)
        records = tf.concat([carried, new], 0)
        # A window may begin in the block before.
        state = records[-windows.length :], tf.ensure_shape(last, [2])
        return state, (tf.gather(records, tf.reshape(needed, [-1])), tf.reshape(starts, [-1]))

    start = tf.constant([], tf.string), tf.constant(Position(), tf.int64)
    blocks = tf.data.TFRecordDataset(path).batch(size).scan(start, step)
    return blocks.filter(lambda records, _: tf.size(records) > 0)


def _window(frames: Features, start: Tensor, windows: Windows) -> Features:
    import tensorflow as tf

    steps = np.split(np.arange(windows.length), [windows.inputs])
    return {
        f"{side}s" if name == "frame" else f"{side}_{name}": tf.gather(values, start + offsets)
        for side, offsets in zip(("input", "target"), steps, strict=True)
        for name, values in frames.items()
    }


def _as_bytes(pixels: Tensor) -> Tensor:
    import tensorflow as tf

    return tf.saturate_cast(tf.round(pixels) if pixels.dtype.is_floating else pixels, tf.uint8)
