"""A model of video as `t2t.load` returns it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from t2t import backend
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import batching
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.engine import asks_to_sample, sample_seeds
from t2t.inference.keras_engine import KerasEngine
from t2t.models.video.video_model import VideoModel
from t2t.pipeline.source import Source
from t2t.tasks.images import properties
from t2t.tasks.images.loaded_model import GenerativeModel, Image, read_image
from t2t.tensors import Features, Spec, Tensor

MAX_VALUES = 2**32  # Of one call's predictions, which are all in memory.
_PIXELS_PER_BATCH = 2**16

Arrays = Mapping[str, np.ndarray]


class VideoPredictor(GenerativeModel):
    model: VideoModel
    purpose = "predicts frames"
    usage = "Call its predict."

    def __init__(
        self, run: Experiment, models: Sequence[VideoModel], step: int, use_xla: bool = False
    ) -> None:
        check_model(models[0])
        if len(models) > 1:
            raise UserError("Frames are predicted by one model, not by an ensemble.")
        super().__init__(run, KerasEngine(models), step)
        [self.model] = models
        self.frame_shape = self.model.frame_shape
        self.context_length = self.model.context_length
        self._functions: dict[int | None, Callable[..., Features]] = {}

    def predict(
        self,
        frames: Any,
        count: int | None = None,
        *,
        actions: Any = None,
        rewards: Any = None,
        seed: int | None = None,
    ) -> np.ndarray:
        """Returns the `count` frames that follow, as uint8 [count, height, width, channels].

        It reads the last `context_length` of `frames`. `actions` has the one taken on each given
        and predicted frame but the last, and `rewards` the class that came with each given frame.
        With a further axis in front of all three, it predicts several clips.
        """
        given = {"num_frames": count, "seed": seed}
        options = decode_hparams(
            "", self.defaults, **{key: one for key, one in given.items() if one is not None}
        )
        if count == 0:
            raise UserError("Predict at least one frame.")
        count, clips = frame_count(self.model, options), self._checked_frames(frames)
        lead, seen = clips.shape[:-4], clips.shape[-4]
        context = {"inputs": clips.reshape(-1, seen, *self.frame_shape)}
        others = {"input_action": (actions, seen + count - 1), "input_reward": (rewards, seen)}
        for name, (values, length) in others.items():
            if name in self.experiment.task.shapes:
                context[name] = self._checked(name, values, lead, length)
            elif values is not None:
                raise UserError(f"This model was trained without {name.partition('_')[2]}s.")
        context = {name: one[:, seen - self.context_length :] for name, one in context.items()}
        made = self.roll_out(context, count, sample_seeds(options.seed, len(context["inputs"])))
        return made["frames"].reshape(*lead, count, *self.frame_shape)

    # The rest serves t2t's commands, and may change.

    def as_target(self, image: Image) -> np.ndarray:
        return read_image(image, self.frame_shape, properties.pixel_range(self.experiment))

    def windows(self, split_name: str, options: HParams) -> Source:
        """Returns the split's examples, with as many targets as are to be predicted."""
        count = frame_count(self.model, options)
        return self.split(split_name, video_num_target_frames=count).examples("eval")

    def roll_out(self, context: Arrays, count: int, seeds: np.ndarray) -> Arrays:
        """Runs `VideoModel.roll_out` in batches. `context` may be whole examples."""
        if len(seeds) * count * math.prod(self.frame_shape) > MAX_VALUES:
            raise UserError(
                f"{len(seeds) * count:,} frames are asked for, which are more than "
                f"{MAX_VALUES // 2**30} GB. Ask for fewer at a time."
            )
        context = dict(context)
        if "target_action" in context:
            actions = context["input_action"], context["target_action"]
            context["input_action"] = np.concatenate(actions, axis=1)
        compiled, names = self._compiled(count), context_specs(self.model)
        size = max(_PIXELS_PER_BATCH // math.prod(self.frame_shape[:2]), 1)
        fixed_rows = min(size, 1 << (len(seeds) - 1).bit_length())

        def work(clips: list[int]) -> list[Arrays]:
            rows = np.resize(clips, fixed_rows) if backend.HAS_STATIC_SHAPES else clips
            made = compiled({name: context[name][rows] for name in names}, count, seeds[rows])
            return [{name: np.asarray(one)[: len(clips)] for name, one in made.items()}] * len(
                clips
            )

        batches = batching.consecutive_batches(len(seeds), size)
        parts = batching.run_batches(work, batches, self.engine.workers)[::size]
        return {name: np.concatenate([one[name] for one in parts]) for name in parts[0]}

    def _compiled(self, count: int) -> Callable[..., Features]:
        """Where shapes are static, each number of frames needs a function of its own."""
        fixed = count if backend.HAS_STATIC_SHAPES else None

        def roll_out(context: Features, count: Tensor, seeds: Tensor) -> Features:
            return self.model.roll_out(context, fixed or count, seeds)

        if fixed not in self._functions:
            specs = context_specs(self.model), Spec([], "int32"), Spec([None], "int32")
            self._functions[fixed] = backend.function(roll_out, [self.model], specs)
        return self._functions[fixed]

    def _checked_frames(self, frames: Any) -> np.ndarray:
        clips = _as_array(frames, "frames")
        fits = clips.ndim in (4, 5) and clips.size and clips.shape[-3:] == self.frame_shape
        if not fits or clips.shape[-4] < self.context_length:
            raise UserError(
                f"This model reads at least {self.context_length} frames of the shape "
                f"{list(self.frame_shape)}, with or without an axis of clips in front. "
                f"These are {list(clips.shape)}."
            )
        if clips.dtype.kind not in "iu" or not 0 <= clips.min() <= clips.max() <= 255:
            raise UserError(f"Frames must be integers from 0 to 255. These are {clips.dtype}.")
        return clips

    def _checked(self, name: str, given: Any, lead: tuple[int, ...], length: int) -> np.ndarray:
        """Returns actions or rewards as [clips, length, size]."""
        task, word = self.experiment.task, name.partition("_")[2] + "s"
        [size], classes = task.shapes[name], task.vocab_sizes.get(name)
        kind = f"integers from 0 to {classes - 1}" if classes else "finite numbers"
        shape = (*lead, length, size)
        shown = list(shape[:-1] if size == 1 else shape)
        need = f"This model needs {word}: {kind}, of the shape {shown}."
        if given is None:
            raise UserError(need)
        values = _as_array(given, word)
        if values.shape != shape and (*values.shape, 1) != shape:
            raise UserError(f"{need} These are {list(values.shape)}.")
        is_class = values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < (classes or 0)
        if not (is_class if classes else np.isfinite(values).all()):
            raise UserError(f"{need} These go from {values.min()} to {values.max()}.")
        return values.reshape(-1, length, size)


def check_model(model: Any) -> None:
    if not isinstance(model, VideoModel):
        raise UserError(f"To predict frames, {model.name} must be a subclass of VideoModel.")


def context_specs(model: VideoModel) -> dict[str, Spec]:
    """The arguments of `roll_out`, with all actions under `input_action`."""
    task, seen = model.task, model.context_length
    lengths = {"inputs": seen, "input_action": None, "input_reward": seen}
    return {
        name: Spec(
            [None, length, *task.shapes[name]], "int32" if name in task.vocab_sizes else "float32"
        )
        for name, length in lengths.items()
        if name in task.shapes
    }


def frame_count(model: VideoModel, options: HParams) -> int:
    """How many frames to predict. Also refuses the options of a search."""
    if asks_to_sample(options) or options.return_beams:
        raise UserError(
            "temperature, top_k, top_p and return_beams do not apply to video. A model that "
            "samples has its temperature in --hparams."
        )
    return options.num_frames or model.hparams.video_num_target_frames


def _as_array(values: Any, word: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise UserError(f"The {word} are not all of one shape.") from error
    if array.dtype.kind not in "iuf":
        raise UserError(f"The {word} must be an array of numbers. t2t-decoder reads files.")
    return array
