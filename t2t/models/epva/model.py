"""EPVA: an encoder, a predictor and a visual analogy network (Wichers et al., 2018)."""

from typing import NamedTuple

from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers.noise import Noise
from t2t.layers.precision import full
from t2t.models.epva.analogy import VisualAnalogy
from t2t.models.epva.layers import DeepLSTM, Memory, VggEncoder
from t2t.models.model import Output, per_example
from t2t.models.video.video_model import Prediction, VideoModel
from t2t.tensors import Features, Tensor

_IMAGENET_MEANS = (123.68, 116.78, 103.94)


class _State(NamedTuple):
    first_frame: Tensor  # From 0 to 1.
    appearance: Tensor
    code: Tensor  # Of the latest frame, which the predictor has yet to read.
    memory: Memory


@registry.register_model
class NextFrameEpva(VideoModel):
    """Predicts codes from codes, and generates each one's frame by analogy with the first frame.

    In training, frames are generated from their true codes, and the predictor learns those codes.
    The encoder learns from both, and so finds codes that are informative and easy to predict.
    """

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.encoder = VggEncoder(self.frame_shape, hparams)
        self.action_count = task.vocab_sizes.get("input_action")  # None if they are not discrete.
        action_shape = task.shapes.get("input_action", (0,))
        self.action_size = action_shape[0] * (self.action_count or 1)
        self.predictor = DeepLSTM(hparams.enc_size + self.action_size, hparams)
        self.van = VisualAnalogy(self.frame_shape, hparams)

    def call(self, features: Features, training: bool = False) -> Output:
        frames = full(ops.concatenate([features["inputs"], features["targets"]], axis=1)) / 255
        actions = None
        if self.has_actions:
            actions = ops.concatenate([features["input_action"], features["target_action"]], axis=1)
        codes = self.encode(frames, training)

        appearance = self.van.appearance(frames[:, 0], codes[:, 0], training)
        generated, _ = self.van(frames[:, 0], appearance, codes[:, 1:], training=training)

        predicted, _ = self.predict_codes(codes[:, :-1], actions, self.hparams.context_frames)
        distance = ops.abs if self.hparams.enc_pred_use_l1_loss else ops.square
        code_loss = ops.mean(distance(ops.stack(predicted, 1) - codes[:, 1:]), (1, 2))
        losses = {
            "frames": self._frame_loss(generated, frames[:, 1:]),
            "codes": code_loss * self._code_loss_weight(features.get("step")),
        }
        return per_example(features, losses)

    def observe(self, frames: Tensor, actions: Tensor | None, rewards: Tensor | None) -> _State:
        frames = frames / 255
        codes = self.encode(frames)
        _, memory = self.predict_codes(codes[:, :-1], actions, self.context_length)
        appearance = self.van.appearance(frames[:, 0], codes[:, 0])
        return _State(frames[:, 0], appearance, codes[:, -1], memory)

    def advance(
        self, state: _State, action: Tensor | None, noise: Noise
    ) -> tuple[Prediction, _State]:
        code, memory = self._next_code(state.code, action, state.memory)
        generated, _ = self.van(state.first_frame, state.appearance, code[:, None])
        frame = ops.clip(generated[:, 0], 0, 1) * 255
        return Prediction(frame), state._replace(code=code, memory=memory)

    def encode(self, frames: Tensor, training: bool = False) -> Tensor:
        """Turns frames, [batch, count, ...] from 0 to 1, into float32 [batch, count, enc_size]."""
        means = _IMAGENET_MEANS if self.frame_shape[2] == 3 else _IMAGENET_MEANS[1]
        images = ops.reshape(frames, (-1, *self.frame_shape)) * 256 - ops.array(means, "float32")
        codes = self._as_code(self.encoder(images, training=training))
        return ops.reshape(codes, (-1, frames.shape[1], self.hparams.enc_size))

    def predict_codes(
        self, codes: Tensor, actions: Tensor | None, given: int
    ) -> tuple[list[Tensor], Memory]:
        """Predicts each code's successor. After `given` true codes it reads its own instead."""
        predicted: list[Tensor] = []
        memory = self.predictor.initial_memory(ops.shape(codes)[0])
        for index in range(codes.shape[1]):
            code = codes[:, index] if index < given else predicted[-1]
            action = None if actions is None else actions[:, index]
            code, memory = self._next_code(code, action, memory)
            predicted.append(code)
        return predicted, memory

    def _next_code(
        self, code: Tensor, action: Tensor | None, memory: Memory
    ) -> tuple[Tensor, Memory]:
        if action is not None:
            if self.action_count:
                action = ops.reshape(ops.one_hot(action, self.action_count), (-1, self.action_size))
            code = ops.concatenate([code, full(action)], -1)
        output, memory = self.predictor(code, memory)
        return self._as_code(output), memory

    def _as_code(self, x: Tensor) -> Tensor:
        return ops.normalize(full(x)) if self.hparams.enc_pred_use_l2norm else full(x)

    def _frame_loss(self, generated: Tensor, frames: Tensor) -> Tensor:
        if self.hparams.clip_pixel_values:
            # A value beyond a true black or white is no error. Clipping all would stop gradients.
            generated = ops.where(ops.clip(generated, 0, 1) == frames, frames, generated)
        return ops.mean(ops.square(generated - frames), (1, 2, 3, 4))

    def _code_loss_weight(self, step: Tensor | None) -> Tensor:
        """Rises along a sigmoid. At full weight from the start, all codes would collapse."""
        if step is None:
            return self.hparams.enc_pred_loss_scale
        delay = max(self.hparams.enc_pred_loss_scale_delay, 1)
        return self.hparams.enc_pred_loss_scale * ops.sigmoid(10 * (full(step) / delay - 1))
