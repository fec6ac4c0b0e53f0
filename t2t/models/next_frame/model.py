"""The four basic models of video. They share one network, and differ in latent and memory."""

import collections
import logging
import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops

from t2t import backend, registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.noise import Noise
from t2t.modalities.initializer import initializer_of
from t2t.modalities.symbol import SymbolModality, SymbolTable
from t2t.models.model import Output, per_example
from t2t.models.next_frame.heads import RegressedPixels, RewardHead, SoftmaxPixels
from t2t.models.next_frame.latents import DiscreteLatent, GaussianLatent, PosteriorInput
from t2t.models.next_frame.layers import (
    Cells,
    ConvBottleneck,
    ConvLSTMBottleneck,
    Decoder,
    Encoder,
    Injection,
    PixelEmbedding,
    PixelMemory,
    Shape,
)
from t2t.models.next_frame.schedules import uses_prediction
from t2t.models.video.video_model import Prediction, VideoModel
from t2t.tensors import Features, Tensor

logger = logging.getLogger(__name__)

_TYPICAL_STDDEV = 32.0


class State(NamedTuple):
    frames: tuple[Tensor, ...]  # Those that the next step reads, from 0 to 255, oldest first.
    memory: tuple[Tensor, ...]  # The recurrent state per pixel, if the model has one.
    cells: Cells

    def after(self, frame: Tensor) -> "State":
        return self._replace(frames=(*self.frames[1:], frame))


class _Encoding(NamedTuple):
    """The result of a step up to the decoder, which the frames of the context can skip."""

    skips: list[Tensor]
    bottleneck_input: Tensor
    bottleneck_output: Tensor
    latent_loss: Tensor | None
    state: State  # Still with the old frames.


class NextFrameBasic(VideoModel):
    """Encodes frames, adds the action and a latent, runs the bottleneck, and decodes a frame."""

    # Whether a step reads one frame and remembers the rest, or reads the whole context, stacked.
    is_recurrent: ClassVar[bool] = False
    required_hparam: ClassVar[str] = "num_compress_steps"  # Only a suitable hparams set has it.

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        if self.required_hparam not in hparams:
            raise UserError(
                f"{self.name} needs the hparam {self.required_hparam}, which this hparams set "
                f"lacks. Use --hparams_set={self.name}, or one that builds on it."
            )
        height, width, channels = self.frame_shape
        self.frame_shape: Shape = height, width, channels
        self.window = 1 if self.is_recurrent else self.context_length
        self.seeds = keras.random.SeedGenerator(name="seeds")
        self.action_size = self._make_action_table()

        self.memory = None
        if hparams.concat_internal_states and self.is_recurrent:
            self.memory = PixelMemory(self.frame_shape, hparams)
        elif hparams.concat_internal_states:
            logger.warning("concat_internal_states has no effect on %s.", self.name)
        stacked = self.window * channels + (self.memory.width if self.memory else 0)
        self.embedding = PixelEmbedding(stacked, hparams, name="embedding")
        embedded = height, width, hparams.hidden_size
        self.encoder = Encoder(embedded, hparams, hparams.dropout, name="encoder")
        *skips, shape = self.encoder.shapes
        if self.has_actions:
            kind, initializer = hparams.action_injection, initializer_of(hparams)
            self.action = Injection(kind, self.action_size, shape, initializer, name="action")
            shape = self.action.result_shape
        self.latent = self.make_latent(shape)
        shape = self.latent.result_shape if self.latent else shape
        self.bottleneck = self.make_bottleneck(shape)
        self.decoder = Decoder(
            self.bottleneck.result_shape, skips, self.action_size, hparams, name="decoder"
        )

        is_softmax = hparams.get("video_loss", "softmax") == "softmax"
        head = SoftmaxPixels if is_softmax else RegressedPixels
        self.pixels = head(self.decoder.width, channels, hparams)
        self.predicts_rewards = "target_reward" in task.vocab_sizes
        if self.predicts_rewards:
            classes = task.vocab_sizes["target_reward"]
            self.reward = RewardHead(shape[-1] + self.decoder.width, classes, hparams)

    def make_latent(self, shape: Shape) -> Any:
        """Returns None, or a layer with `inject` and `result_shape` for a map of this shape."""
        return None

    def make_bottleneck(self, shape: Shape) -> Any:
        return ConvBottleneck(shape, self.hparams)

    def call(self, features: Features, training: bool = False) -> Output:
        """Outside training, each frame is predicted from the true ones before it."""
        context, targets = (ops.cast(features[name], "float32") for name in ("inputs", "targets"))
        truth = [*ops.unstack(context, axis=1), *ops.unstack(targets, axis=1)]
        seen, step = context.shape[1], ops.cast(features.get("step", 0), "float32")
        batch = ops.shape(context)[0]
        noise = TrainingNoise(self.seeds, batch) if training else _fixed_noise(context)
        if training and (rate := self.hparams.get("video_modality_input_noise")):
            context = add_pixel_noise(context, rate, noise)
        inputs = [*ops.unstack(context, axis=1), *truth[seen:]]
        actions = None
        if self.has_actions:
            actions = ops.concatenate([features["input_action"], features["target_action"]], 1)

        terms = collections.defaultdict(list)
        state = self._initial_state(inputs[: self.window])
        for index in range(self.window, len(truth)):
            frame, latest = inputs[index], state.frames[-1]
            action = None if actions is None else actions[:, index - 1]
            action = self._embed_action(action, training)
            encoding = self._encode(state, action, noise, (step, frame) if training else None)
            if encoding.latent_loss is not None:
                terms["latent"].append(encoding.latent_loss)
            if index >= seen or (training and self.hparams.internal_loss):
                vectors = self.decoder(
                    encoding.bottleneck_output, encoding.skips, action, training=training
                )
                loss = self.pixels.loss(vectors, latest, truth[index], training)
                terms["targets" if index >= seen else "context"].append(loss)
            if index >= seen and self.predicts_rewards:
                logits = self.reward(encoding.bottleneck_input, vectors)
                reward = features["target_reward"][:, index - seen, 0]
                terms["reward"].append(self.reward.loss(logits, reward, training))
            if training and seen <= index < len(truth) - 1:
                is_predicted = uses_prediction(self.hparams, step, noise)[:, None, None, None]
                frame = ops.where(is_predicted, self.pixels.frame(vectors, latest, noise), frame)
            state = encoding.state.after(frame)

        losses = {name: sum(values) / len(values) for name, values in terms.items()}
        for name in losses.keys() & {"targets", "reward"}:
            losses[name] *= self.task.loss_multiplier
        return per_example(features, losses)

    def observe(self, frames: Tensor, actions: Tensor | None, rewards: Tensor | None) -> State:
        inputs, noise = ops.unstack(frames, axis=1), _fixed_noise(frames)
        if not self.is_recurrent:
            return self._initial_state(inputs[-self.window :])
        state = self._initial_state(inputs[:1])
        for index, frame in enumerate(inputs[1:]):
            action = self._embed_action(None if actions is None else actions[:, index])
            state = self._encode(state, action, noise).state.after(frame)
        return state

    def advance(
        self, state: State, action: Tensor | None, noise: Noise
    ) -> tuple[Prediction, State]:
        action = self._embed_action(action)
        encoding = self._encode(state, action, noise)
        vectors = self.decoder(encoding.bottleneck_output, encoding.skips, action)
        frame, reward = self.pixels.frame(vectors, state.frames[-1]), None
        if self.predicts_rewards:
            reward = ops.argmax(self.reward(encoding.bottleneck_input, vectors), axis=-1)
        return Prediction(frame, reward), encoding.state.after(frame)

    def _initial_state(self, frames: list[Tensor]) -> State:
        batch = ops.shape(frames[0])[0]
        memory = (self.memory.initial_state(batch),) if self.memory else ()
        return State(tuple(frames), memory, self.bottleneck.initial_state(batch))

    def _encode(
        self,
        state: State,
        action: Tensor | None,
        noise: Noise,
        target: tuple[Tensor, Tensor] | None = None,
    ) -> _Encoding:
        """Only training gives `target`: the global step, and the frame to be predicted."""
        training = target is not None
        frames = [self._normalized(frame) for frame in state.frames]
        x = self.embedding(ops.concatenate([*frames, *state.memory], axis=-1))
        *skips, x = self.encoder(x, training=training)
        if action is not None:
            x = self.action(x, action)
        loss = None
        if self.latent:
            truth = target and PosteriorInput(target[0], [*frames, self._normalized(target[1])])
            x, loss = self.latent.inject(x, action, noise, truth)
        result, cells = self.bottleneck(x, state.cells, training=training)
        memory = (self.memory(*state.memory, frames[0]),) if self.memory else ()
        return _Encoding(skips, x, result, loss, State(state.frames, memory, cells))

    def _normalized(self, frame: Tensor) -> Tensor:
        standardize = self.hparams.get("standardize_frames", True)
        return ops.cast(normalize_frame(frame, standardize), self.compute_dtype)

    def _make_action_table(self) -> int:
        """Returns the size of an action's vector, or 0 without actions."""
        hparams, self.actions = self.hparams, None
        if "input_action" not in self.task.vocab_sizes:
            return self.task.shapes["input_action"][0] if self.has_actions else 0
        width = hparams.hidden_size
        table = SymbolTable(self.task.vocab_sizes["input_action"], width, name="embedding")
        scale = width**0.5 if hparams.multiply_embedding_mode == "sqrt_depth" else 1.0
        self.actions = SymbolModality(table, None, scale, hparams.symbol_dropout, name="actions")
        return width

    def _embed_action(self, action: Tensor | None, training: bool = False) -> Tensor | None:
        if action is None or not self.actions:
            return action
        return self.actions.embed(action[:, 0], training)


def _fixed_noise(clips: Tensor) -> Noise:
    """Where no seed is given, every clip gets the same draws, so that results can be repeated."""
    return Noise(ops.zeros(ops.shape(clips)[:1], "int32"))


@registry.register_model
class NextFrameBasicDeterministic(NextFrameBasic):
    """Predicts one frame from a stack of the last few (Oh et al., 2015)."""


@registry.register_model
class NextFrameBasicStochastic(NextFrameBasic):
    """Adds a Gaussian latent for what the context leaves undetermined."""

    required_hparam = "latent_channels"

    def make_latent(self, shape: Shape) -> GaussianLatent:
        return GaussianLatent(shape, self.frame_shape, self.window + 1, self.hparams)


@registry.register_model
class NextFrameBasicStochasticDiscrete(NextFrameBasic):
    """Reads one frame at a time into a recurrent state per pixel, and has a discrete latent."""

    is_recurrent = True
    required_hparam = "bottleneck_bits"

    def make_latent(self, shape: Shape) -> DiscreteLatent:
        return DiscreteLatent(shape, self.frame_shape, self.action_size, self.hparams)


@registry.register_model
class NextFrameBasicRecurrent(NextFrameBasicStochasticDiscrete):
    """Has the discrete latent, and ConvLSTMs as its bottleneck."""

    required_hparam = "num_lstm_layers"

    def make_bottleneck(self, shape: Shape) -> ConvLSTMBottleneck:
        return ConvLSTMBottleneck(shape, self.hparams)


def normalize_frame(frame: Tensor, standardize: bool) -> Tensor:
    """Centres each channel of [batch, height, width, channels].

    Then it gives each a variance of 1, or else scales all frames alike.
    """
    centred = frame - ops.mean(frame, axis=(1, 2), keepdims=True)
    if not standardize:
        return centred / _TYPICAL_STDDEV
    variance = ops.mean(ops.square(centred), axis=(1, 2), keepdims=True)
    return centred * ops.rsqrt(ops.maximum(variance, 1 / (frame.shape[1] * frame.shape[2])))


def add_pixel_noise(clips: Tensor, rate: float, noise: Noise) -> Tensor:
    """Replaces the share `rate` of the pixels with the clip's median colour, its background."""
    *sides, channels = clips.shape[1:]
    pixels = ops.swapaxes(ops.reshape(clips, (-1, math.prod(sides), channels)), 1, 2)
    median = ops.sort(pixels, axis=-1)[..., math.prod(sides) // 2]
    return ops.where(noise.uniform((*sides, 1)) < rate, median[:, None, None, None], clips)


class TrainingNoise(Noise):
    """Draws for `batch` rows at once from a model's generator, which the trainer seeds."""

    def __init__(self, generator: keras.random.SeedGenerator, batch: Tensor) -> None:
        self._generator, self._batch = generator, batch

    def _draw(self, kind: str, shape: Sequence[int]) -> Tensor:
        return backend.random(kind, [self._batch, *shape], self._generator.next())
