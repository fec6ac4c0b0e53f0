"""BAIR robot pushing (Ebert, Finn, Lee and Levine, 2017): an arm moves things about in a bin."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from t2t import registry
from t2t.data_generators import sources
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.video_utils import ReadingSpec, VideoProblem, reading_spec
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import example, tfrecord

DATA_URL = "http://rail.eecs.berkeley.edu/datasets/bair_robot_pushing_dataset_v0.tar"

_TRAIN, _TEST = (f"softmotion30_44k/{part}/*" for part in ("train", "test"))
_CLIP_LENGTH = 30
_HELD_OUT_FILES = 2
_ACTION_SIZE = 4


@registry.register_problem
class VideoBairRobotPushing(VideoProblem):
    """The frames are those of the second camera, which looks from the side."""

    frame_height = 64
    frame_width = 64
    is_generate_per_split = True
    total_number_of_frames = 167 * 256 * _CLIP_LENGTH  # Files, and the clips in each.
    random_skip = False

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return [*super().dataset_splits, {"split": DatasetSplit.TEST, "shards": 1}]

    @property
    def extra_reading_spec(self) -> ReadingSpec:
        return reading_spec()

    def max_frames_per_video(self, hparams: HParams) -> int:
        return _CLIP_LENGTH

    def source_files(self, tmp_dir: str) -> list[str]:
        found = (sources.origins(tmp_dir, DATA_URL, pattern) for pattern in (_TRAIN, _TEST))
        return sorted(set(itertools.chain(*found)))

    def parse_frames(
        self, filenames: list[str]
    ) -> Iterator[tuple[int, np.ndarray, list[float], list[float]]]:
        """Yields each frame's number, its pixels, the gripper's position, and the action."""
        for path in filenames:
            for clip in map(example.parse, tfrecord.read_records(path)):
                count = sum(name.endswith("/action") for name in clip)
                for number in range(max(count, 1)):
                    yield number, *self._step(clip, number, path)

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[dict[str, Any]]:
        is_test = dataset_split == DatasetSplit.TEST
        paths = sources.locate(tmp_dir, DATA_URL, _TEST if is_test else _TRAIN)
        if not is_test:
            border = max(len(paths) - _HELD_OUT_FILES, 1)
            paths = paths[:border] if dataset_split == DatasetSplit.TRAIN else paths[border:]
        for number, frame, state, action in self.parse_frames(paths):
            yield {"frame": frame, "frame_number": [number], "state": state, "action": action}

    def _step(
        self, clip: dict[str, list[Any]], number: int, path: str
    ) -> tuple[np.ndarray, list[float], list[float]]:
        names = ("image_aux1/encoded", "endeffector_pos", "action")
        match [clip.get(f"{number}/{name}") for name in names]:
            case [[bytes(pixels)], [_, *_] as state, list(action)] if (
                len(pixels) == math.prod(self.frame_shape) and len(action) == _ACTION_SIZE
            ):
                return np.frombuffer(pixels, "uint8").reshape(self.frame_shape), list(state), action
        raise UserError(
            f"{path} is not a file of BAIR robot pushing: step {number} of a clip should have "
            f"{', '.join(names)}, with raw pixels of the shape {self.frame_shape}."
        )


@registry.register_problem
class VideoBairRobotPushingWithActions(VideoBairRobotPushing):
    @property
    def extra_reading_spec(self) -> ReadingSpec:
        return reading_spec(action=("float32", _ACTION_SIZE))
