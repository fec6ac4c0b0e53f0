"""`video_folder`: the user's own clips."""

import collections
import contextlib
import hashlib
import itertools
import logging
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from t2t import registry
from t2t.data_generators.engine import session, shard_writing
from t2t.data_generators.image_utils import Record
from t2t.data_generators.own_files import media_folders
from t2t.data_generators.own_files.media_folders import (
    HELD_OUT_ONE_IN,
    MAX_SIDE,
    MediaFolderProblem,
)
from t2t.data_generators.video_utils import (
    ReadingSpec,
    VideoProblem,
    continues_clip,
    frame_record,
    reading_spec,
)
from t2t.data_generators.windows import FRAME_NUMBER
from t2t.errors import MissingExtraError, UserError
from t2t.io import example, files, images, tfrecord, videos
from t2t.io.progress import track
from t2t.text.image_encoder import ImageEncoder

logger = logging.getLogger(__name__)

_STORED_SIDE = 64  # The size that the published hparams sets are made for.
_MEASURED_FILES = 100
_MAX_HELD_OUT = 10_000  # In frames, as are the next three.
_SHORT_CLIP = 100
_MIN_TAIL = 32
_FRAMES_PER_SHARD = 2000


class _Clip(NamedTuple):
    """Records `start` to `end` of the file of converted frames."""

    start: int
    end: int
    digest: bytes

    @property
    def length(self) -> int:
        return self.end - self.start


@registry.register_problem
class VideoFolder(MediaFolderProblem, VideoProblem):
    """Datagen brings all frames to one size. Training takes a window at each frame."""

    default_model = "next_frame_basic_recurrent"
    default_hparams_set = "next_frame_basic_recurrent_tiny"
    datagen_options = ("source", "dev_source", "image_size", "frame_size", "frame_step")

    frame_size: str | None = None
    frame_step: int | None = None

    _usage = "--source=CLIPS"
    only_keep_videos_from_0th_frame = False

    @property
    def frame_height(self) -> int:
        return self._shape[0]

    @property
    def frame_width(self) -> int:
        return self._shape[1]

    @property
    def extra_reading_spec(self) -> ReadingSpec:
        return reading_spec()

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        self._load_description(data_dir)
        encoders = super().feature_encoders(data_dir)
        if self.pixel_range:  # A run keeps the range with its encoders.
            encoders["inputs"] = ImageEncoder(0, *self._shape, self.pixel_range)
        return encoders

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if not self.source:
            raise UserError(f"{self.name} needs --source, a clip or a folder of clips.")
        size, source, dev_source = self._requested_size(), self.source, self.dev_source
        if files.is_dir(source) and not dev_source:
            source, dev_source = media_folders.split_folders(source, None)
        paths = _find_clips(source)
        dev_paths = _find_clips(dev_source) if dev_source else []
        if inside := set(paths) & set(dev_paths):
            paths = [path for path in paths if path not in inside] or paths
        self._shape = _commonest_shape(paths, size)
        self.pixel_range = media_folders.measure_range([*paths, *dev_paths], videos.extents)
        with files.scratch(data_dir) as scratch:
            train_file = dev_file = os.path.join(scratch, "train")
            train = self._convert(paths, source, train_file)
            if dev_source:
                dev = self._convert(dev_paths, dev_source, dev_file := os.path.join(scratch, "dev"))
                train = _without_copies(train, dev, source)
            else:
                train, dev = _hold_out(train)
            shards = min(1 + _frames(train) // _FRAMES_PER_SHARD, len(train), 1024)
            for records, shard_paths in [
                (_records(train_file, train), self.training_filepaths(data_dir, shards, True)),
                (_records(dev_file, dev), self.dev_filepaths(data_dir, 1, True)),
            ]:
                shard_writing.generate_files(
                    records, shard_paths, stays_with_previous=continues_clip
                )
        self._save_description(data_dir, dev_source)
        lengths = [clip.length for clip in (*train, *dev)]
        logger.info(
            "%s train and %s dev clips of %s to %s frames, as %d by %d pixels in %d channels.",
            *(f"{count:,}" for count in (len(train), len(dev), min(lengths), max(lengths))),
            *self._shape,
        )

    def _requested_size(self) -> videos.Size | None:
        if self.frame_size and self.image_size:
            raise UserError("Give --image_size or --frame_size, not both.")
        if self.frame_size:
            if not (given := re.fullmatch(r"([1-9]\d{0,8})[x,]([1-9]\d{0,8})", self.frame_size)):
                raise UserError(f"--frame_size is HEIGHTxWIDTH, as 48x64, not {self.frame_size!r}.")
            size = int(given[1]), int(given[2])
        elif self.image_size:
            size = self.image_size, self.image_size
        else:
            return None
        if max(size) > MAX_SIDE:
            raise UserError(f"A side of a stored frame must be at most {MAX_SIDE} pixels.")
        return size

    def _convert(self, paths: Sequence[str], source: str, target: str) -> list[_Clip]:
        """Writes all frames into one file. Reports and skips the files that are broken."""
        clips: list[_Clip] = []
        faults, written = [], 0

        def records_of(path: str) -> Iterator[bytes]:
            nonlocal written
            found = []
            for frames in videos.stream_clips(
                path, self._shape[:2], self.num_channels, self.pixel_range
            ):
                start, digest = written, hashlib.sha256()
                for frame in itertools.islice(frames, 0, None, self.frame_step):
                    digest.update(frame.tobytes())
                    written += 1
                    yield example.serialize(frame_record(frame))
                found.append(_Clip(start, written, digest.digest()))
            clips.extend(found)

        def records() -> Iterator[bytes]:
            for path in paths:
                try:
                    yield from records_of(path)
                except MissingExtraError:
                    raise
                except UserError as error:
                    faults.append(error)
                    logger.warning("%s It is skipped.", error)

        tfrecord.write_records(track(records(), "Converting", unit="frames"), target)
        moving = [clip for clip in clips if clip.length > 1]
        if not moving:
            cause = faults[0] if faults else "Each has a single frame."
            raise UserError(f"No clip of {source} can be used. {cause}")
        session.report_skipped(source, "files that cannot be read", len(faults))
        session.report_skipped(source, "clips of one frame", len(clips) - len(moving))
        return moving


def _find_clips(source: str) -> list[str]:
    skipped = collections.Counter[str]()
    paths = videos.clips_at(source, skipped)
    for reason, count in skipped.items():
        session.report_skipped(source, reason, count)
    return paths


def _commonest_shape(paths: Sequence[str], size: videos.Size | None) -> images.Shape:
    """The commonest size, within bounds. One clip in colour makes three channels."""
    sizes: collections.Counter[videos.Size] = collections.Counter()
    channels = 0
    for path in paths:
        if channels == 3 and sizes.total() >= _MEASURED_FILES:
            break
        with contextlib.suppress(UserError):  # Converting reports it.
            shape = videos.shape_of(path)
            sizes[min(shape[0], _STORED_SIDE), min(shape[1], _STORED_SIDE)] += 1
            channels = max(channels, shape[2])
    height, width = size or max(sizes, key=sizes.__getitem__, default=(1, 1))
    return height, width, channels or 3


def _without_copies(train: list[_Clip], dev: list[_Clip], source: str) -> list[_Clip]:
    in_dev = {clip.digest for clip in dev}
    if not (kept := [clip for clip in train if clip.digest not in in_dev]):
        raise UserError(
            f"Every clip of {source} is in the dev set too. Give a --dev_source with other clips, "
            "or none."
        )
    session.report_skipped(source, "training clips that are in the dev set", len(train) - len(kept))
    return kept


def _hold_out(clips: list[_Clip]) -> tuple[list[_Clip], list[_Clip]]:
    """Takes the clips of the lowest hashes, so that all copies of one fall on the same side."""
    distinct = {clip.digest: clip for clip in clips}
    total = _frames(list(distinct.values()))
    wanted = min(total // HELD_OUT_ONE_IN, _MAX_HELD_OUT)
    limit = min(max(2 * wanted, _SHORT_CLIP), total // 2)
    held, count = set(), 0
    for digest, clip in sorted(distinct.items()):
        if count < max(wanted, 1) and count + clip.length <= limit:
            held.add(digest)
            count += clip.length
    if count >= max(wanted // 2, 1):
        dev = [one for one in clips if one.digest in held]
        logger.info("No --dev_source: holding out %s clips as the dev set.", f"{len(dev):,}")
        return [one for one in clips if one.digest not in held], dev
    # The clips are few and long.
    longest = max(clips, key=lambda clip: clip.length)
    tail = min(max(wanted, _MIN_TAIL), longest.length // 2)
    logger.info("No --dev_source: holding out the last %s frames of a clip.", f"{tail:,}")
    train = [
        one._replace(end=one.end - tail) if one.digest == longest.digest else one for one in clips
    ]
    return train, [longest._replace(start=longest.end - tail)]


def _records(path: str, clips: Sequence[_Clip]) -> Iterator[Record]:
    records, position = tfrecord.read_records(path), 0
    for clip in sorted(clips):
        own = itertools.islice(records, clip.start - position, clip.end - position)
        for number, record in enumerate(own):
            yield example.parse(record) | {FRAME_NUMBER: [number]}
        position = clip.end


def _frames(clips: Sequence[_Clip]) -> int:
    return sum(clip.length for clip in clips)
