"""`gym_rollouts`: the frames, actions, rewards and ends of any Gymnasium environment."""

import contextlib
import dataclasses
import itertools
import json
import logging
import os
import re
from collections.abc import Iterator
from typing import Any

from t2t import registry
from t2t.data_generators import gym_recorder, gym_spaces, session
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.video_utils import ReadingSpec, VideoProblem, reading_spec
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files

logger = logging.getLogger(__name__)

_USUAL_SIDE = 64
_MOST_SIDE = 1024
_MOST_REWARDS = 1024
_HELD_OUT_ONE_IN = 11


@dataclasses.dataclass(frozen=True)
class Description:
    """What the data folder keeps of the environment, so that training needs no Gymnasium."""

    shape: list[int]
    action_space: gym_spaces.Description
    action_size: int
    reward_range: list[int]

    @classmethod
    def of(cls, env: Any, shape: tuple[int, ...], reward_range: list[int]) -> "Description":
        space = env.action_space
        described = gym_spaces.describe(space)
        return cls(list(shape), described, gym_spaces.blank(space).size, reward_range)


@registry.register_problem
class GymRollouts(VideoProblem):
    """A subclass may set the flags' attributes, `make_env` and `policy`."""

    default_model = "next_frame_basic_deterministic"
    default_hparams_set = "next_frame_basic_deterministic_tiny"
    datagen_options: tuple[str, ...] = tuple(
        "env env_kwargs env_frames image_size reward_range".split()
    )

    env: str | None = None
    env_kwargs: str | None = None
    env_frames = 10_000
    image_size: int | None = None
    reward_range = "-1,1"
    policy: gym_recorder.Policy | None = None
    epoch = 0

    _description: Description | None = None

    def make_env(self) -> Any:
        """Returns an environment with pictures as observations, or in render_mode "rgb_array"."""
        if not self.env:
            raise UserError(f"{self.name} needs --env, a Gymnasium id such as CartPole-v1.")
        try:
            arguments = json.loads(self.env_kwargs or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            raise UserError(
                f"--env_kwargs must be a JSON object, such as '{{\"is_slippery\": false}}', not "
                f"{self.env_kwargs}."
            )
        return gym_recorder.make(self.env, arguments)

    def default_size(self, height: int, width: int) -> tuple[int, int]:
        return min(height, _USUAL_SIDE), min(width, _USUAL_SIDE)

    @property
    def description(self) -> Description:
        if self._description is None:
            raise UserError(f"{self.name} knows its frames only after get_hparams or datagen.")
        return self._description

    @property
    def description_name(self) -> str:
        return f"vocab.{self.dataset_filename()}.json"

    @property
    def frame_height(self) -> int:
        return self.description.shape[0]

    @property
    def frame_width(self) -> int:
        return self.description.shape[1]

    @property
    def num_channels(self) -> int:
        return self.description.shape[2]

    # Generating.

    @property
    def total_number_of_frames(self) -> int:
        """Those of the training split, which its shards share."""
        return self.env_frames - self.env_frames // _HELD_OUT_ONE_IN

    @property
    def is_generate_per_split(self) -> bool:
        return True

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if self.env_frames < _HELD_OUT_ONE_IN:
            raise UserError(f"--env_frames must be at least {_HELD_OUT_ONE_IN}.")
        if not 0 <= (self.image_size or 0) <= _MOST_SIDE:
            raise UserError(f"--image_size must be from 1 to {_MOST_SIDE}.")
        bounds = self._reward_bounds()
        self._altered: list[float] = []
        with gym_recorder.without_screen(), contextlib.closing(self.make_env()) as env:
            self._recorder = gym_recorder.Recorder(env, self._size_for)
            self._description = Description.of(env, self._recorder.shape, bounds)
            super().generate_data(data_dir, tmp_dir, task_id)
        path = os.path.join(data_dir, self.description_name)
        files.write_json(path, dataclasses.asdict(self.description))
        logger.info("Frames are stored as %d by %d pixels in %d channels.", *self.frame_shape)
        if self._altered:
            logger.warning(
                "%s rewards, from %g to %g, were clipped or rounded to whole numbers within "
                "--reward_range=%d,%d.",
                f"{len(self._altered):,}", min(self._altered), max(self._altered), *bounds,
            )  # fmt: skip

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[dict[str, Any]]:
        is_training = dataset_split == DatasetSplit.TRAIN
        count = self.total_number_of_frames if is_training else self.env_frames // _HELD_OUT_ONE_IN
        seed = session.current().seed, self.epoch, *dataset_split.encode()
        least, greatest = self.description.reward_range
        for step in itertools.islice(self._recorder.play(seed, self.policy), count):
            reward = round(min(max(step.reward, least), greatest))
            if step.number and reward != step.reward:
                self._altered.append(step.reward)
            yield {
                "frame": step.frame,
                "frame_number": [step.number],
                "epoch": [self.epoch],
                "action": step.action.tolist(),
                "reward": [reward - least],
                "unclipped_reward": [step.reward],
                "done": [int(step.terminated or step.truncated)],
                "truncated": [int(step.truncated)],
            }

    def _size_for(self, height: int, width: int) -> tuple[int, int]:
        side = self.image_size
        return (side, side) if side else self.default_size(height, width)

    def _reward_bounds(self) -> list[int]:
        found = re.fullmatch(r"[\[(\s]*([+-]?\d+)\s*,\s*([+-]?\d+)[\])\s]*", str(self.reward_range))
        if not found or not 0 < int(found[2]) - int(found[1]) < _MOST_REWARDS:
            raise UserError(
                f"--reward_range takes two whole numbers, the lesser first and fewer than "
                f"{_MOST_REWARDS:,} apart, such as -1,1. It is {self.reward_range}."
            )
        return [int(found[1]), int(found[2])]

    # Reading.

    @property
    def only_keep_videos_from_0th_frame(self) -> bool:
        return False

    @property
    def extra_reading_spec(self) -> ReadingSpec:
        action = "int64" if self._action_classes else "float32", self.description.action_size
        return reading_spec(action=action, reward=("int64", 1), done=("int64", 1))

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        path = os.path.join(data_dir or "", self.description_name)
        if data_dir and files.exists(path):
            try:
                self._description = Description(**files.read_json(path))
            except TypeError as error:
                raise UserError(f"{path} is damaged. Run t2t-datagen again.") from error
        else:
            self._description = self._infer_description(data_dir)
        return super().feature_encoders(data_dir)

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        super().hparams(defaults, model_hparams)
        least, greatest = self.description.reward_range
        classes = {"action": self._action_classes, "reward": greatest - least + 1}
        for side, (name, count) in itertools.product(["input", "target"], classes.items()):
            if count:
                defaults.modality[f"{side}_{name}"] = ModalityType.SYMBOL_WEIGHTS_ALL
                defaults.vocab_size[f"{side}_{name}"] = count

    @property
    def _action_classes(self) -> int | None:
        space = self.description.action_space
        return space["n"] if space["kind"] == "Discrete" else None

    def _infer_description(self, data_dir: str) -> Description:
        needs = " --env=ID" if "env" in self.datagen_options and not self.env else ""
        raise UserError(
            f"{data_dir or '--data_dir'} holds no data of {self.name}. Generate it with: "
            f"t2t-datagen --problem={self.name} --data_dir=DIR{needs}"
        )
