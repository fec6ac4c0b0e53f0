"""Runs a video model one frame at a time, and keeps its state between steps."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from keras import ops, tree

from t2t import backend
from t2t.layers.noise import Noise
from t2t.models.video.video_model import State, VideoModel, as_pixels
from t2t.tensors import Features, Spec, Tensor


class Stepper:
    """Rolls out one clip. Each of its two functions is compiled once."""

    def __init__(self, model: VideoModel) -> None:
        self._model = model
        self._compiled: dict[Callable[..., Any], Callable[..., Any]] = {}
        self.steps = 0

    def start(self, context: Mapping[str, np.ndarray], seed: int) -> None:
        """Takes `inputs`, the `input_action`s between them, and any `input_reward`."""
        names = context.keys() & {"inputs", "input_action", "input_reward"}
        batch = {name: self._as_batch(name, context[name]) for name in sorted(names)}
        self._state = self._call(self._observe, batch)
        self._seeds, self.steps = np.array([seed], "int32"), 0

    def step(self, action: np.ndarray) -> tuple[np.ndarray, int | None]:
        """Returns the next frame, and the class of its reward if the model predicts that."""
        actions, index = self._as_batch("input_action", action), np.array(self.steps, "int32")
        made, self._state = self._call(self._advance, self._state, actions, self._seeds, index)
        self.steps += 1
        frames, rewards = backend.to_numpy(made)
        return frames[0], None if rewards is None else rewards.item()

    def _observe(self, context: Features) -> State:
        frames = ops.cast(context["inputs"], "float32")
        return self._model.observe(frames, context["input_action"], context.get("input_reward"))

    def _advance(
        self, state: State, actions: Tensor, seeds: Tensor, index: Tensor
    ) -> tuple[tuple[Tensor, Tensor | None], State]:
        prediction, state = self._model.advance(state, actions, Noise(seeds, index))
        return (as_pixels(prediction.frame), prediction.reward), state

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Compiles `method` for the shapes of its first call."""
        if method not in self._compiled:
            specs = tree.map_structure(lambda one: Spec(one.shape, ops.dtype(one)), arguments)
            # For one small frame, oneDNN's convolutions take 25 times as long as XLA's.
            self._compiled[method] = backend.function(method, [self._model], specs, xla=True)
        return self._compiled[method](*arguments)

    def _as_batch(self, name: str, values: np.ndarray) -> np.ndarray:
        return values[None].astype("int32" if name in self._model.task.vocab_sizes else "float32")
