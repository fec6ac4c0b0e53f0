"""Runs a video model one frame at a time, and keeps its state between steps."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from t2t.layers.noise import Noise
from t2t.models.video.video_model import State, VideoModel, as_pixels
from t2t.tensors import Tensor


class Stepper:
    """Rolls out one clip. Each of its two graphs is compiled once."""

    def __init__(self, model: VideoModel) -> None:
        self._model = model
        # For one small frame, oneDNN's convolutions take 25 times as long as XLA's.
        self._observe = tf.function(model.observe, autograph=False, jit_compile=True)
        self._advance = tf.function(self._predict, autograph=False, jit_compile=True)
        self.steps = 0

    def start(self, context: Mapping[str, np.ndarray], seed: int) -> None:
        """Takes `inputs`, the `input_action`s between them, and any `input_reward`."""
        frames = tf.constant(context["inputs"][None].astype(np.float32))
        actions, rewards = (
            self._as_batch(name, context[name]) if name in context else None
            for name in ("input_action", "input_reward")
        )
        self._state = self._observe(frames, actions, rewards)
        self._seeds, self.steps = tf.constant([seed], tf.int32), 0

    def step(self, action: np.ndarray) -> tuple[np.ndarray, int | None]:
        """Returns the next frame, and the class of its reward if the model predicts that."""
        actions, index = self._as_batch("input_action", action), tf.constant(self.steps)
        frames, rewards, self._state = self._advance(self._state, actions, self._seeds, index)
        self.steps += 1
        return frames.numpy()[0], None if rewards is None else rewards.numpy().item()

    def _predict(
        self, state: State, actions: Tensor, seeds: Tensor, index: Tensor
    ) -> tuple[Tensor, Tensor | None, State]:
        prediction, state = self._model.advance(state, actions, Noise(seeds, index))
        return as_pixels(prediction.frame), prediction.reward, state

    def _as_batch(self, name: str, values: np.ndarray) -> Tensor:
        is_class = name in self._model.task.vocab_sizes
        return tf.constant(values[None].astype(np.int32 if is_class else np.float32))
