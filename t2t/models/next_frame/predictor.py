"""The network that the basic models share, and its loop over the frames of a clip."""

import collections
import logging
from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops

from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.noise import Noise
from t2t.modalities.initializer import initializer_of
from t2t.modalities.symbol import SymbolModality, SymbolTable
from t2t.models.model import Output, per_example
from t2t.models.next_frame.frames import normalized, with_pixel_noise
from t2t.models.next_frame.heads import RegressedPixels, RewardHead, SoftmaxPixels
from t2t.models.next_frame.injection import Injection, Shape
from t2t.models.next_frame.lesson import Lesson
from t2t.models.next_frame.middle import Cells, Convolutions, PixelMemory
from t2t.models.next_frame.scheduled_sampling import takes_prediction
from t2t.models.next_frame.strided import Decoder, Encoder, PixelEmbedding
from t2t.models.next_frame.training_noise import TrainingNoise
from t2t.models.video.video_model import Prediction, VideoModel
from t2t.tensors import Features, Tensor

logger = logging.getLogger(__name__)


class State(NamedTuple):
    frames: tuple[Tensor, ...]  # Those that the next step reads, from 0 to 255, oldest first.
    memory: tuple[Tensor, ...]  # Of the pixels, if the model has one.
    cells: Cells

    def after(self, frame: Tensor) -> "State":
        return self._replace(frames=(*self.frames[1:], frame))


class _Reading(NamedTuple):
    """The first half of a step. It is enough for a frame of the context."""

    skips: list[Tensor]
    before_middle: Tensor
    after_middle: Tensor
    latent_loss: Tensor | None
    state: State  # Still with the old frames.


class BasicPredictor(VideoModel):
    """Encodes frames, adds the action and a latent, runs a middle part, and decodes a frame."""

    # Whether a step reads one frame and remembers the rest, or reads the whole context, stacked.
    is_recurrent: ClassVar[bool] = False
    needed_key: ClassVar[str] = "num_compress_steps"  # Tells whether a set suits the model.

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        if self.needed_key not in hparams:
            raise UserError(
                f"{self.name} needs the hparam {self.needed_key}, which this set lacks. "
                f"Use --hparams_set={self.name}, or a set that builds on it."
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
        self.middle = self.make_middle(shape)
        self.decoder = Decoder(
            self.middle.result_shape, skips, self.action_size, hparams, name="decoder"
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

    def make_middle(self, shape: Shape) -> Any:
        return Convolutions(shape, self.hparams)

    def call(self, features: Features, training: bool = False) -> Output:
        """Outside training, each frame is predicted from the true ones before it."""
        context, targets = (ops.cast(features[name], "float32") for name in ("inputs", "targets"))
        truth = [*ops.unstack(context, axis=1), *ops.unstack(targets, axis=1)]
        seen, step = context.shape[1], ops.cast(features.get("step", 0), "float32")
        noise = TrainingNoise(self.seeds, ops.shape(context)[0]) if training else _fixed(context)
        if training and (rate := self.hparams.get("video_modality_input_noise")):
            context = with_pixel_noise(context, rate, noise)
        shown = [*ops.unstack(context, axis=1), *truth[seen:]]
        actions = None
        if self.has_actions:
            actions = ops.concatenate([features["input_action"], features["target_action"]], 1)

        terms = collections.defaultdict(list)
        state = self._initial_state(shown[: self.window])
        for index in range(self.window, len(truth)):
            frame, latest = shown[index], state.frames[-1]
            action = None if actions is None else self._embedded(actions[:, index - 1], training)
            reading = self._read(state, action, noise, (step, frame) if training else None)
            if reading.latent_loss is not None:
                terms["latent"].append(reading.latent_loss)
            if index >= seen or (training and self.hparams.internal_loss):
                vectors = self.decoder(
                    reading.after_middle, reading.skips, action, training=training
                )
                loss = self.pixels.loss(vectors, latest, truth[index], training)
                terms["targets" if index >= seen else "context"].append(loss)
            if index >= seen and self.predicts_rewards:
                logits = self.reward(reading.before_middle, vectors)
                reward = features["target_reward"][:, index - seen, 0]
                terms["reward"].append(self.reward.loss(logits, reward, training))
            if training and seen <= index < len(truth) - 1:
                is_own = takes_prediction(self.hparams, step, noise)[:, None, None, None]
                frame = ops.where(is_own, self.pixels.frame(vectors, latest, noise), frame)
            state = reading.state.after(frame)

        losses = {name: sum(parts) / len(parts) for name, parts in terms.items()}
        for name in losses.keys() & {"targets", "reward"}:
            losses[name] *= self.task.loss_multiplier
        return per_example(features, losses)

    def observe(self, frames: Tensor, actions: Tensor | None, rewards: Tensor | None) -> State:
        shown, noise = ops.unstack(frames, axis=1), _fixed(frames)
        if not self.is_recurrent:
            return self._initial_state(shown[-self.window :])
        state = self._initial_state(shown[:1])
        for index, frame in enumerate(shown[1:]):
            action = None if actions is None else self._embedded(actions[:, index])
            state = self._read(state, action, noise).state.after(frame)
        return state

    def advance(
        self, state: State, action: Tensor | None, noise: Noise
    ) -> tuple[Prediction, State]:
        action = None if action is None else self._embedded(action)
        reading = self._read(state, action, noise)
        vectors = self.decoder(reading.after_middle, reading.skips, action)
        frame, reward = self.pixels.frame(vectors, state.frames[-1]), None
        if self.predicts_rewards:
            reward = ops.argmax(self.reward(reading.before_middle, vectors), axis=-1)
        return Prediction(frame, reward), reading.state.after(frame)

    def _initial_state(self, frames: list[Tensor]) -> State:
        batch = ops.shape(frames[0])[0]
        memory = (self.memory.initial_state(batch),) if self.memory else ()
        return State(tuple(frames), memory, self.middle.initial_state(batch))

    def _read(
        self,
        state: State,
        action: Tensor | None,
        noise: Noise,
        answer: tuple[Tensor, Tensor] | None = None,
    ) -> _Reading:
        """Only training gives an `answer`: the global step, and the frame to be predicted."""
        training = answer is not None
        frames = [self._scaled(frame) for frame in state.frames]
        x = self.embedding(ops.concatenate([*frames, *state.memory], axis=-1))
        *skips, x = self.encoder(x, training=training)
        if action is not None:
            x = self.action(x, action)
        loss = None
        if self.latent:
            lesson = answer and Lesson(answer[0], [*frames, self._scaled(answer[1])])
            x, loss = self.latent.inject(x, action, noise, lesson)
        result, cells = self.middle(x, state.cells, training=training)
        memory = (self.memory(*state.memory, frames[0]),) if self.memory else ()
        return _Reading(skips, x, result, loss, State(state.frames, memory, cells))

    def _scaled(self, frame: Tensor) -> Tensor:
        standardize = self.hparams.get("standardize_frames", True)
        return ops.cast(normalized(frame, standardize), self.compute_dtype)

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

    def _embedded(self, action: Tensor, training: bool = False) -> Tensor:
        return self.actions.embed(action[:, 0], training) if self.actions else action


def _fixed(clips: Tensor) -> Noise:
    """Where no seed is given, every clip gets the same draws, so that results can be repeated."""
    return Noise(ops.zeros(ops.shape(clips)[:1], "int32"))
