"""The base of the models that predict frames."""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from t2t import backend
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers import precision
from t2t.layers.noise import Noise
from t2t.modalities.modality import Modality
from t2t.models.model import Model, Output
from t2t.tensors import Features, Spec, Tensor

State = Any  # A nest of tensors, batch first, whose shapes do not change between steps.


class Prediction(NamedTuple):
    frame: Tensor  # float32 [batch, height, width, channels], from 0 to 255.
    reward: Tensor | None = None  # int32 [batch]: a class.


class VideoModel(Model):
    """A subclass supplies `call` for its losses, and `observe` and `advance` to predict.

    Features are [batch, frames, ...]. Action n is taken after seeing frame n, and leads to frame
    n + 1. Reward n arrived together with frame n.
    """

    suits_xla_on_cpu = False
    predicts_rewards = False

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.frame_shape = task.shapes["targets"]
        self.context_length: int = hparams.video_num_input_frames
        self.has_actions = "input_action" in task.shapes
        self.has_rewards = "input_reward" in task.shapes

    def make_modalities(self) -> dict[str, Modality]:
        if not self.task.is_video:
            raise UserError(
                f"{self.name} predicts the frames of a video, but this problem's targets are "
                f"{self.task.modalities['targets']}. See docs/video.md."
            )
        return {}

    def call(self, features: Features, training: bool = False) -> Output:
        raise NotImplementedError

    def observe(self, frames: Tensor, actions: Tensor | None, rewards: Tensor | None) -> State:
        """Reads n frames, as float32 from 0 to 255, the n - 1 actions between them, n rewards."""
        raise NotImplementedError

    def advance(
        self, state: State, action: Tensor | None, noise: Noise
    ) -> tuple[Prediction, State]:
        """Predicts what follows the latest frame if `action`, [batch, size], is taken on it."""
        raise NotImplementedError

    def roll_out(self, context: Features, count: Tensor, seeds: Tensor) -> Features:
        """Returns `count` `frames`, as uint8, and their `rewards` if the model predicts those.

        From `context` it reads `inputs`, `input_reward` and the actions. `input_action` and
        `target_action` together must reach up to the frame before the last. With
        `backend.HAS_STATIC_SHAPES`, `count` must be an integer.
        """
        actions, seen = None, self.context_length
        if self.has_actions:
            given = [context[name] for name in ("input_action", "target_action") if name in context]
            actions = ops.concatenate(given, axis=1)
        state = self.observe(
            ops.cast(context["inputs"], "float32"),
            None if actions is None else actions[:, : seen - 1],
            context["input_reward"] if self.has_rewards else None,
        )

        specs = {"frames": Spec([None, *self.frame_shape], "int32")}
        if self.predicts_rewards:
            specs["rewards"] = Spec([None], "int32")

        def step(index: Tensor, state: State) -> tuple[State, Features]:
            action = None if actions is None else actions[:, seen - 1 + index]
            prediction, state = self.advance(state, action, Noise(seeds, index))
            values = {"frames": as_pixels(prediction.frame), "rewards": prediction.reward}
            return state, {name: ops.cast(values[name], "int32") for name in specs}

        by_step = backend.scan(step, state, count, specs)
        result = {name: ops.swapaxes(one, 0, 1) for name, one in by_step.items()}
        return result | {"frames": ops.cast(result["frames"], "uint8")}

    def _dummy_batch(self) -> Features:
        counts = self.context_length, self.hparams.video_num_target_frames
        return {
            name: np.zeros(
                (1, counts[name.startswith("target")], *shape),
                "int32" if name in self.task.vocab_sizes else "float32",
            )
            for name, shape in self.task.shapes.items()
        }


def as_pixels(frames: Tensor) -> Tensor:
    return ops.cast(ops.clip(ops.round(precision.full(frames)), 0, 255), "uint8")
