"""The base class and the helpers for video problems. Each record holds one frame."""

import itertools
import math
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from t2t.data_generators import tensors
from t2t.data_generators.engine import shard_writing
from t2t.data_generators.image_utils import ENCODED, FORMAT, ImageDecoder, Record
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import DatasetSplit, Problem
from t2t.data_generators.task import Task
from t2t.data_generators.tensors import Shuffle
from t2t.data_generators.windows import FRAME_NUMBER, UNNUMBERED, Position, Spacing, Windows
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import images
from t2t.tensors import Features, Tensor

__all__ = [
    "VideoAugmentationProblem",
    "VideoProblem",
    "reading_spec",
    "resize_video_frames",
    "video_augmentation",
]

ReadingSpec = tuple[dict[str, Any], dict[str, Any]]

# A clip of up to this many frames stays in one shard, however small a shard's share is.
_MAX_UNSPLIT_CLIP = 100


class VideoProblem(Problem):
    """Define the frames' size, `total_number_of_frames` and `generate_samples`."""

    record_unit = "frames"
    # The names under which t2t-inspect shows the stored features.
    stored_names = MappingProxyType({ENCODED: "frame"})
    # A folder into which datagen also writes each frame as a PNG.
    debug_dump_frames_path = ""
    # If false, `generate_samples` runs once, and its clips are dealt to all splits.
    is_generate_per_split = False

    # Whether a clip gives just one window. This applies only if `frame_number` is read.
    only_keep_videos_from_0th_frame = True
    avoid_overlapping_frames = False
    # If false, windows are consecutive. Even so, none crosses the end of a numbered clip.
    use_not_breaking_batching = True
    settable_use_not_breaking_batching = True
    random_skip = True  # Whether consecutive windows may start at any frame in training.
    settable_random_skip = True
    shuffle = True

    @property
    def num_channels(self) -> int:
        return 3

    @property
    def frame_height(self) -> int:
        raise self._missing_hook("frame_height")

    @property
    def frame_width(self) -> int:
        raise self._missing_hook("frame_width")

    @property
    def frame_shape(self) -> list[int]:
        return [self.frame_height, self.frame_width, self.num_channels]

    # Hooks for generating data.

    @property
    def total_number_of_frames(self) -> int:
        """Each shard gets an equal share of this many frames, up to the end of a clip."""
        raise self._missing_hook("total_number_of_frames")

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return [
            {"split": DatasetSplit.TRAIN, "shards": 10},
            {"split": DatasetSplit.EVAL, "shards": 1},
        ]

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterable[dict[str, Any]]:
        """Yields for each frame the array `frame`, and lists such as `frame_number`, from [0]."""
        raise self._missing_hook("generate_samples")

    def validate_frame(self, frame: np.ndarray) -> None:
        if list(np.shape(frame)) != list(self.frame_shape):
            raise UserError(
                f"{type(self).__name__} gave a frame of the shape {list(np.shape(frame))}, but its "
                f"frame_height, frame_width and num_channels are {self.frame_shape}."
            )

    def generate_encoded_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[Record]:
        for index, sample in enumerate(self.generate_samples(data_dir, tmp_dir, dataset_split)):
            record = dict(sample)
            frame, debug = record.pop("frame"), record.pop("image/debug", None)
            self.validate_frame(frame)
            if debug is not None:
                record["image/encoded_debug"] = [images.to_png(debug)]
            if self.debug_dump_frames_path:
                path = os.path.join(self.debug_dump_frames_path, f"{dataset_split}_{index:07}.png")
                images.write_png(path, frame if debug is None else debug)
            yield record | frame_record(frame)

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        paths = {
            one["split"]: self.data_filepaths(one["split"], data_dir, one["shards"], shuffled=True)
            for one in self.dataset_splits
        }
        if not self.is_generate_per_split:
            paths = {DatasetSplit.TRAIN: list(itertools.chain(*paths.values()))}
        for split, shards in paths.items():
            share = max(self.total_number_of_frames // max(len(shards), 1), 1)
            shard_writing.generate_files(
                self.generate_encoded_samples(data_dir, tmp_dir, split),
                shards,
                cycle_every_n=share,
                stays_with_previous=_ClipTracker(max(share, _MAX_UNSPLIT_CLIP)),
            )

    # Hooks for reading.

    @property
    def extra_reading_spec(self) -> ReadingSpec:
        """How to parse what a record holds beside its frame, and a decoder for each."""
        return {}, {}

    def max_frames_per_video(self, hparams: HParams) -> int:
        """Decoding reads windows of at most this many frames, however many it predicts."""
        return sum(_frame_counts(hparams))

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        defaults.modality = dict.fromkeys(["inputs", "targets"], ModalityType.VIDEO)
        defaults.vocab_size = dict.fromkeys(["inputs", "targets"], 256)

    def example_reading_spec(self) -> ReadingSpec:
        import tensorflow as tf

        fields, decoders = self.extra_reading_spec
        image = ImageDecoder((self.frame_height, self.frame_width), self.num_channels)
        stored = dict.fromkeys([ENCODED, FORMAT], tf.io.FixedLenFeature((), tf.string))
        return stored | dict(fields), {"frame": image, **decoders}

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        """Gets one record: `frame`, and what `extra_reading_spec` names."""
        if size := hparams.get("preprocess_resize_frames"):
            example["frame"] = _resized(example["frame"], size)
        return example

    def preprocess_window(self, window: Features, mode: str, hparams: HParams) -> Features:
        """Gets one example, for changes that all of its frames must share."""
        return window

    def eval_metrics(self) -> list[str]:
        """All video models have the same metrics, which docs/video.md lists."""
        return []

    # What the trainer and scripts call.

    def get_hparams(self, model_hparams: HParams | None = None) -> HParams:
        if self._was_reversed or self._was_copy:
            raise UserError(f"{self.name} is a video, so it has no _rev or _copy form.")
        hparams = super().get_hparams(model_hparams)
        if not str(hparams.modality.get("targets")).startswith(ModalityType.VIDEO):
            hparams.modality["targets"] = ModalityType.VIDEO
        return hparams

    def windows(self, mode: str, hparams: HParams) -> Windows:
        inputs, targets = _frame_counts(hparams)
        length, is_training = inputs + targets, mode == DatasetSplit.TRAIN
        if mode == "infer":
            length = max(min(length, self.max_frames_per_video(hparams)), inputs)
        if not (self.use_not_breaking_batching and self.settable_use_not_breaking_batching):
            overlaps = self.random_skip and self.settable_random_skip
        elif self.only_keep_videos_from_0th_frame and FRAME_NUMBER in self.extra_reading_spec[0]:
            return Windows(inputs, length, Spacing.FIRST)
        else:
            overlaps = not self.avoid_overlapping_frames
        return Windows(inputs, length, Spacing.ALL if overlaps and is_training else Spacing.APART)

    def read_windows(
        self, paths: Sequence[str], mode: str, hparams: HParams, task: Task, shuffle: Shuffle | None
    ) -> Any:
        import tensorflow as tf

        def for_model(window: Features) -> Features:
            features = {}
            for name, value in window.items():
                if name in task.shapes:
                    shape = [value.shape[0], *task.shapes[name]]
                    is_frames = len(shape) > 2
                    value = tf.ensure_shape(value, shape) if is_frames else tf.reshape(value, shape)
                features[name] = tf.cast(value, tf.int32 if value.dtype.is_integer else tf.float32)
            return features

        return self._read_windows(paths, mode, hparams, shuffle).map(for_model)

    def check_windows(self, data_dir: str, split: str, mode: str, hparams: HParams) -> None:
        self.windows(mode, hparams).check(self.data_files(data_dir, split), split, data_dir)

    def _read_windows(
        self, paths: Sequence[str], mode: str, hparams: HParams, shuffle: Shuffle | None
    ) -> Any:
        return self.windows(mode, hparams).read(
            paths,
            lambda record: self.preprocess_example(self.decode_example(record), mode, hparams),
            lambda window: self.preprocess_window(window, mode, hparams),
            math.prod(self.frame_shape),
            shuffle,
            hparams.get("shuffle_buffer_size", 128) or 1,
        )

    def _preprocessed(
        self, examples: Any, paths: Sequence[str], mode: str, hparams: HParams, is_shuffled: bool
    ) -> Any:
        is_shuffled = is_shuffled and self.shuffle and mode == DatasetSplit.TRAIN
        shuffle = Shuffle(random.getrandbits(31)) if is_shuffled else None
        return self._read_windows(paths, mode, hparams, shuffle)


class VideoAugmentationProblem(VideoProblem):
    """Changes the colours of each training window at random."""

    hue = True
    contrast = True
    saturate = True

    def preprocess_window(self, window: Features, mode: str, hparams: HParams) -> Features:
        if mode != DatasetSplit.TRAIN:
            return window
        return video_augmentation(window, self.hue, self.saturate, self.contrast)


def reading_spec(**features: tuple[str, int]) -> ReadingSpec:
    """Returns an `extra_reading_spec` for `frame_number` and, say, `action=("float32", 4)`."""
    import tensorflow as tf

    fields = {
        name: tf.io.FixedLenFeature([size], tf.as_dtype(dtype))
        for name, (dtype, size) in {FRAME_NUMBER: ("int64", 1), **features}.items()
    }
    return fields, {name: tensors.AsStored(name) for name in fields}


def frame_record(frame: np.ndarray) -> Record:
    height, width = np.shape(frame)[:2]
    sizes = {"image/height": [height], "image/width": [width]}
    return {ENCODED: [images.to_png(frame)], FORMAT: ["png"], **sizes}


def continues_clip(record: Mapping[str, Any]) -> bool:
    """Whether a frame is not the first of its clip, in clips that are numbered from 0."""
    return record[FRAME_NUMBER][0] > 0


class _ClipTracker:
    """Tells whether a frame continues a clip. Long clips are cut, or one would fill a shard."""

    def __init__(self, max_length: int) -> None:
        self._max_length, self._last = max_length, Position()

    def __call__(self, record: Mapping[str, Any]) -> bool:
        number = record.get(FRAME_NUMBER, [UNNUMBERED])[0]
        continues = number > 0 and number == self._last.number + 1
        self._last = Position(number, self._last.offset + 1 if continues else 0)
        return 0 < self._last.offset < self._max_length


def resize_video_frames(images: Iterable[Tensor], size: int) -> list[Tensor]:
    import tensorflow as tf

    return [tf.cast(_resized(frame, [size, size]), tf.int64) for frame in images]


def video_augmentation(
    features: Features, hue: bool = False, saturate: bool = False, contrast: bool = False
) -> Features:
    """Draws each change once, for all frames of `inputs` and `targets`."""
    import tensorflow as tf

    frames = tf.concat([features["inputs"], features["targets"]], 0)
    frames = tf.image.random_hue(frames, 0.2) if hue else frames
    frames = tf.image.random_saturation(frames, 0.5, 1.5) if saturate else frames
    frames = tf.image.random_contrast(frames, 0.5, 1.5) if contrast else frames
    count = features["inputs"].shape[0]
    return features | {"inputs": frames[:count], "targets": frames[count:]}


def _frame_counts(hparams: HParams) -> tuple[int, int]:
    return hparams.get("video_num_input_frames", 1), hparams.get("video_num_target_frames", 1)


def _resized(frame: Tensor, size: Sequence[int]) -> Tensor:
    import tensorflow as tf

    # TensorFlow 1 aligned the corners of pixels, not their centers, and old weights depend on that.
    return tf.compat.v1.image.resize(frame, list(size))
