"""Plays a Gymnasium environment, and yields what happens in it as frames."""

import contextlib
import importlib.util
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from t2t.data_generators.own_files import gym_spaces
from t2t.errors import MissingExtraError, UserError, import_extra
from t2t.io import images

# From the frame as it is stored, and the environment's own observation, to an action.
Policy = Callable[[np.ndarray, Any], Any]


class Step(NamedTuple):
    frame: np.ndarray
    number: int  # In its episode.
    reward: float  # The reward that came with the frame.
    terminated: bool
    truncated: bool
    action: np.ndarray  # The action taken on seeing the frame, or zeros after an episode's end.


@contextlib.contextmanager
def without_screen() -> Iterator[None]:
    """Keeps pygame from seeking a screen, greeting on standard output, or swallowing SIGTERM."""
    wanted = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    wanted |= {"SDL_NO_SIGNAL_HANDLERS": "1", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def make(name: str, arguments: Mapping[str, Any]) -> Any:
    """Returns the environment, set to render itself unless its observations are images."""
    gymnasium = import_extra("gymnasium", "gym")
    if name not in gymnasium.registry and (
        name.startswith("ALE/") or importlib.util.find_spec("ale_py")
    ):
        ale = import_extra("ale_py", "atari")  # The import registers the games.
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    try:
        env = gymnasium.make(name, **arguments)
        can_render = "rgb_array" in env.metadata.get("render_modes", ())
        if _is_image(env.observation_space) or not can_render:
            return env
        env.close()
        return gymnasium.make(name, **{**arguments, "render_mode": "rgb_array"})
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, KeyError) as error:
        raise UserError(f"Cannot make the environment {name}: {error}") from error


class Recorder:
    """`size_for` maps the height and width of the environment's images to those of frames."""

    def __init__(self, env: Any, size_for: Callable[[int, int], tuple[int, int]]) -> None:
        self._env = env
        self._is_rendered = not _is_image(env.observation_space)
        if self._is_rendered and env.render_mode != "rgb_array":
            raise UserError(
                f"{env} shows no images: its observations are {env.observation_space}, and it "
                "has no render_mode 'rgb_array'. An image is a Box of uint8 from 0 to 255, "
                "[height, width] or [height, width, 1 or 3]."
            )
        try:
            height, width, channels = self._pixels(env.reset(seed=0)[0]).shape
        except import_extra("gymnasium", "gym").error.DependencyNotInstalled as error:
            raise MissingExtraError(f"{env} cannot be rendered: {error}") from error
        self.shape = (*size_for(height, width), channels)

    def play(self, seed: Sequence[int], policy: Policy | None = None) -> Iterator[Step]:
        """Yields one episode after another. Without a policy the actions are random."""
        space = self._env.action_space
        for_env, for_actions = np.random.SeedSequence(seed).generate_state(2).tolist()
        no_action = gym_spaces.blank(space)
        space.seed(for_actions)
        for episode in itertools.count():
            observation, _ = self._env.reset(seed=None if episode else for_env)
            reward, terminated, truncated = 0.0, False, False
            for number in itertools.count():
                frame = self._frame(observation)
                seen = frame, number, float(reward), bool(terminated), bool(truncated)
                if not math.isfinite(seen[2]):
                    raise UserError(f"{self._env} gave the reward {reward}.")
                if terminated or truncated:
                    yield Step(*seen, no_action)
                    break
                action = policy(frame.copy(), observation) if policy else space.sample()
                action = gym_spaces.checked(space, action)
                yield Step(*seen, gym_spaces.encode(space, action))
                observation, reward, terminated, truncated, _ = self._env.step(action)

    def _frame(self, observation: Any) -> np.ndarray:
        """Resizes without cropping, since anything at the edge may matter."""
        image = images.from_pixels(self._pixels(observation))
        height, width, _ = self.shape
        return np.array(image.resize((width, height), Image.Resampling.BOX)).reshape(self.shape)

    def _pixels(self, observation: Any) -> np.ndarray:
        return np.atleast_3d(self._env.render() if self._is_rendered else observation)[..., :3]


def _is_image(space: Any) -> bool:
    """Checks the bounds too, since boards and maps of symbols have the shapes of images."""
    shape = space.shape or ()
    is_flat = len(shape) >= 2 and shape[2:] in ((), (1,), (3,))
    return is_flat and space.dtype == np.uint8 and np.max(getattr(space, "high", 0)) == 255
