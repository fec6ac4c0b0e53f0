"""`gym_rollouts`: the frames, actions, rewards and ends of any Gymnasium environment."""

import contextlib
import dataclasses
import itertools
import json
import logging
import math
import os
import pickle
import re
import tempfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from t2t import registry
from t2t.data_generators.engine import session
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.own_files import gym_recorder, gym_rewards, gym_spaces
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.video_utils import ReadingSpec, VideoProblem, reading_spec
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files
from t2t.io.progress import track

logger = logging.getLogger(__name__)

_DEFAULT_SIDE = 64
_MAX_SIDE = 1024
_HELD_OUT_ONE_IN = 11


@dataclasses.dataclass(frozen=True)
class Description:
    """What the data folder keeps of the environment, so that training needs no Gymnasium."""

    shape: list[int]
    action_space: gym_spaces.Description
    action_size: int
    reward_range: list[int]
    # The reward of each class and the number of classes, unless `reward_range` tells them.
    reward_values: list[float] | None = None
    reward_classes: int | None = None

    @property
    def rewards(self) -> list[float]:
        return self.reward_values or gym_rewards.whole_numbers(*self.reward_range)

    @property
    def reward_vocab_size(self) -> int:
        return self.reward_classes or len(self.rewards)

    def with_rewards(self, values: list[float], classes: int) -> "Description":
        bounds = [math.floor(min(values)), math.ceil(max(values))]
        is_plain = classes == bounds[1] - bounds[0] + 1
        if is_plain and values == gym_rewards.whole_numbers(*bounds):
            return dataclasses.replace(self, reward_range=bounds)
        return dataclasses.replace(
            self, reward_range=bounds, reward_values=values, reward_classes=classes
        )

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
    datagen_options: tuple[str, ...] = (
        "env", "env_kwargs", "env_frames", "image_size", "reward_range",
    )  # fmt: skip
    is_generate_per_split = True
    only_keep_videos_from_0th_frame = False

    env: str | None = None
    env_kwargs: str | None = None
    env_frames = 10_000
    image_size: int | None = None
    reward_range: str | None = None
    policy: gym_recorder.Policy | None = None
    epoch = 0
    # `gym_epochs.Collector` sets these.
    spare_reward_classes = 0
    earlier: Description | None = None

    _description: Description | None = None

    def make_env(self) -> Any:
        """Returns an environment with images as observations, or in render_mode "rgb_array"."""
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
        return min(height, _DEFAULT_SIDE), min(width, _DEFAULT_SIDE)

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
        """The frames of the training split, which its shards share."""
        return self.env_frames - self.env_frames // _HELD_OUT_ONE_IN

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if self.env_frames < _HELD_OUT_ONE_IN:
            raise UserError(f"--env_frames must be at least {_HELD_OUT_ONE_IN}.")
        if not 0 <= (self.image_size or 0) <= _MAX_SIDE:
            raise UserError(f"--image_size must be from 1 to {_MAX_SIDE}.")
        bounds = self._reward_bounds()
        with contextlib.ExitStack() as stack:
            stack.enter_context(gym_recorder.without_screen())
            env = stack.enter_context(contextlib.closing(self.make_env()))
            recorder = gym_recorder.Recorder(env, self._size_for)
            described = Description.of(env, recorder.shape, bounds or [-1, 1])
            # All episodes are played first, since the rewards decide their classes.
            self._spools: dict[str, IO[bytes]] = {}
            rewards = []
            for split in (one["split"] for one in self.dataset_splits):
                spool = self._spools[split] = stack.enter_context(tempfile.TemporaryFile())
                count = self._frames_of(split)
                seed = session.current().seed, self.epoch, *split.encode()
                steps = itertools.islice(recorder.play(seed, self.policy), count)
                for step in track(steps, "Playing", count, "frames"):
                    pickle.dump(zlib.compress(pickle.dumps(step), 1), spool)
                    rewards += [step.reward] * bool(step.number)
            self._description = (
                described if bounds else self._with_reward_classes(described, rewards)
            )
            super().generate_data(data_dir, tmp_dir, task_id)
        stored = {key: one for key, one in dataclasses.asdict(self.description).items() if one}
        files.write_json(os.path.join(data_dir, self.description_name), stored)
        logger.info("Frames are stored as %d by %d pixels in %d channels.", *self.frame_shape)
        self._report_rewards(rewards, bounds)

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[dict[str, Any]]:
        spool, values = self._spools[dataset_split], self.description.rewards
        spool.seek(0)
        for _ in range(self._frames_of(dataset_split)):
            step = pickle.loads(zlib.decompress(pickle.load(spool)))
            yield {
                "frame": step.frame,
                "frame_number": [step.number],
                "epoch": [self.epoch],
                "action": step.action.tolist(),
                "reward": [gym_rewards.class_of(values, step.reward)],
                "unclipped_reward": [step.reward],
                "done": [int(step.terminated or step.truncated)],
                "truncated": [int(step.truncated)],
            }

    def _frames_of(self, split: str) -> int:
        is_training = split == DatasetSplit.TRAIN
        return self.total_number_of_frames if is_training else self.env_frames // _HELD_OUT_ONE_IN

    def _with_reward_classes(self, description: Description, rewards: list[float]) -> Description:
        if self.earlier:
            classes = self.earlier.reward_vocab_size
            values = gym_rewards.extended(self.earlier.rewards, classes, rewards)
        else:
            values = gym_rewards.first_values(rewards)
            classes = len(values) + self.spare_reward_classes
        return description.with_rewards(values, classes)

    def _report_rewards(self, rewards: list[float], bounds: list[int] | None) -> None:
        values = self.description.rewards
        known = set(values)
        if not (altered := [one for one in rewards if one not in known]):
            return
        if bounds:
            logger.warning(
                "%s rewards, from %g to %g, were clipped or rounded to whole numbers within "
                "--reward_range=%d,%d.",
                *(f"{len(altered):,}", min(altered), max(altered), *bounds),
            )
        else:
            error = max(abs(values[gym_rewards.class_of(values, one)] - one) for one in altered)
            logger.info(
                "Rewards are stored as %d levels from %g to %g, and so differ by up to %.3g.",
                *(len(values), min(values), max(values), error),
            )

    def _size_for(self, height: int, width: int) -> tuple[int, int]:
        side = self.image_size
        return (side, side) if side else self.default_size(height, width)

    def _reward_bounds(self) -> list[int] | None:
        if not self.reward_range:
            return None
        limit = gym_rewards.MAX_WHOLE_NUMBERS
        found = re.fullmatch(r"[\[(\s]*([+-]?\d+)\s*,\s*([+-]?\d+)[\])\s]*", str(self.reward_range))
        if not found or not 0 < int(found[2]) - int(found[1]) < limit:
            raise UserError(
                f"--reward_range takes two whole numbers, the smaller first and fewer than "
                f"{limit:,} apart, such as -1,1. It is {self.reward_range}."
            )
        return [int(found[1]), int(found[2])]

    # Reading.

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
        classes = {"action": self._action_classes, "reward": self.description.reward_vocab_size}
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
