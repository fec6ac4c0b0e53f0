"""A trained video model, as a Gymnasium environment."""

import functools
import random
from typing import TYPE_CHECKING, Any

import numpy as np

from t2t.data_generators.own_files import gym_rewards, gym_spaces
from t2t.data_generators.own_files.gym_rollouts import GymRollouts
from t2t.errors import UserError, import_extra
from t2t.io import files
from t2t.loading import load

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = import_extra("gymnasium", "gym")

_MAX_STARTS = 1000

Context = dict[str, np.ndarray]


class WorldModelEnv(gymnasium.Env[np.ndarray, Any]):
    """Observations are frames. An episode starts from real frames of the dev split.

    Models do not predict when an episode ends, so it is truncated after `horizon` steps and never
    terminates. `reset(options={"frames": ..., "actions": ..., "rewards": ...})` starts from given
    frames, with the actions between them and the reward that came with each.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(
        self,
        run: files.PathLike,
        *,
        horizon: int = 50,
        render_mode: str | None = None,
        data_dir: files.PathLike | None = None,
        checkpoint_path: files.PathLike | None = None,
        hparams: str = "",
        rewards: bool = True,
        backend: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise UserError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}.")
        if horizon < 1:
            raise UserError(f"horizon must be at least 1, not {horizon}.")
        self.horizon, self.render_mode = horizon, render_mode
        loaded: Any = load(
            run,
            data_dir=data_dir,
            checkpoint_path=checkpoint_path,
            hparams=hparams,
            backend=backend,
        )
        self._experiment, task = loaded.experiment, loaded.experiment.task
        if "input_action" not in task.shapes:
            raise UserError(
                f"{run} was trained on {self._experiment.problem_name}, which has no frames with "
                "actions. See docs/video.md."
            )
        from t2t.rl.stepper import Stepper

        self._stepper = Stepper(loaded.model)
        self.context_length: int = loaded.model.context_length
        self.observation_space = gymnasium.spaces.Box(0, 255, task.shapes["inputs"], np.uint8)
        self.action_space, self._rewards = self._actions_and_rewards()
        self._returns_rewards = rewards
        if rewards and "target_reward" in task.shapes and not loaded.model.predicts_rewards:
            raise UserError(
                f"The data has rewards, but {self._experiment.model_name} predicts none here. "
                "Train a model that does, or give rewards=False for the frames alone, with "
                "rewards of 0."
            )
        self._frame: np.ndarray | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if options:
            context = self._given_context(options)
        else:
            context = self._starts[self.np_random.integers(len(self._starts))]
        self._stepper.start(context, int(self.np_random.integers(2**31)))
        self._frame = context["inputs"][-1]
        return self._frame.copy(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._frame is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        self._frame, reward_class = self._stepper.step(self._encoded(action))
        # A spare class, which no record has, gives 0.
        is_known = reward_class is not None and reward_class < len(self._rewards)
        reward = self._rewards[reward_class or 0] if is_known and self._returns_rewards else 0
        return self._frame.copy(), float(reward), False, self._stepper.steps >= self.horizon, {}

    def render(self) -> Any:
        if self.render_mode is None or self._frame is None:
            return None
        return np.repeat(self._frame, 3 if self._frame.shape[2] == 1 else 1, axis=2)

    def _actions_and_rewards(self) -> tuple[Any, list[float]]:
        """Returns the action space, and the reward of each class."""
        problem, task = self._experiment.problem, self._experiment.task
        if isinstance(problem, GymRollouts):
            return gym_spaces.rebuild(problem.description.action_space), problem.description.rewards
        sizes = task.vocab_sizes
        count = max(sizes.get("input_reward", 1), sizes.get("target_reward", 1))
        rewards = gym_rewards.whole_numbers(0, count - 1)
        if classes := sizes.get("input_action"):
            return gymnasium.spaces.Discrete(classes), rewards
        return gymnasium.spaces.Box(-np.inf, np.inf, task.shapes["input_action"]), rewards

    def _encoded(self, action: Any) -> np.ndarray:
        return gym_spaces.encode(self.action_space, gym_spaces.checked(self.action_space, action))

    @functools.cached_property
    def _starts(self) -> list[Context]:
        """A reservoir sample of the dev split's windows, the same in every process."""
        from t2t.pipeline.examples import Split

        run, starts, rng = self._experiment, list[Context](), random.Random(0)
        assert run.data_dir
        hparams = run.hparams.replace(video_num_target_frames=1)
        split = Split(run.problem, run.task, hparams, run.data_dir, "eval")
        for index, window in enumerate(split.examples("eval")):
            slot = index if index < _MAX_STARTS else rng.randint(0, index)
            if slot < _MAX_STARTS:
                context = {name: window[name] for name in run.task.shapes if "input" in name}
                context["inputs"] = context["inputs"].astype(np.uint8)
                context["input_action"] = context["input_action"][:-1]
                starts[slot : slot + 1] = [context]
        if not starts:
            raise UserError(
                f"No dev clip in {run.data_dir} has {self.context_length + 1} frames. Collect "
                "more, or give reset its options."
            )
        return starts

    def _given_context(self, options: dict[str, Any]) -> Context:
        task, length = self._experiment.task, self.context_length
        if unknown := sorted(options.keys() - {"frames", "actions", "rewards"}):
            raise UserError(f"reset's options are frames, actions and rewards, not {unknown[0]!r}.")
        frames, actions = options.get("frames", ()), options.get("actions", ())
        rewards = np.asarray(options.get("rewards", [0] * len(frames)), float)
        if not length <= len(frames) == len(actions) + 1 == rewards.size:
            raise UserError(
                f"reset needs at least {length} frames, one action fewer, and a reward for each "
                f"frame or none. It got {len(frames)}, {len(actions)} and {rewards.size}."
            )
        if not all(np.asarray(one) in self.observation_space for one in frames):
            raise UserError(f"Each frame must be of {self.observation_space}.")
        steps = np.reshape(
            [self._encoded(one) for one in actions], (-1, *task.shapes["input_action"])
        )
        context = {"inputs": np.array(frames), "input_action": steps}
        if "input_reward" in task.shapes:
            if task.vocab_sizes.get("input_reward"):
                rewards = np.array([gym_rewards.class_of(self._rewards, x) for x in rewards.flat])
            context["input_reward"] = rewards.reshape(-1, 1)
        return {name: one[len(frames) - length :] for name, one in context.items()}


gymnasium.register("t2t/WorldModel-v0", f"{__name__}:WorldModelEnv")
