"""What `t2t.load` returns for a model of pictures."""

import contextlib
import functools
import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError, did_you_mean
from t2t.hparams import HParams
from t2t.inference import batching
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.flows.interpolation import Interpolator
from t2t.inference.loaded_model import Hypothesis, LoadedModel
from t2t.inference.pictures import graphs, kinds
from t2t.inference.pictures.reading import Picture, read_picture
from t2t.inference.tensorflow_engine import TensorFlowEngine
from t2t.io.progress import Progress
from t2t.models.model import Model

logger = logging.getLogger(__name__)

MOST_SAMPLES = 100_000
_PIXELS_A_BATCH = 2**16
_VALUES_WORTH_COMPILING = 512


def loaded(run: Experiment, models: Sequence[Model], step: int) -> "PictureModel":
    kinds.check(run)
    return (PictureGenerator if kinds.makes_pictures(run) else PictureClassifier)(run, models, step)


class PictureModel(LoadedModel):
    def __init__(self, run: Experiment, models: Sequence[Model], step: int) -> None:
        super().__init__(run, TensorFlowEngine(models), step)
        self.classes = kinds.class_names(run)
        self._models = models

    # The rest serves t2t's commands, and may change.

    def read(self, picture: Picture) -> np.ndarray:
        """Returns the picture as datagen would have stored it."""
        return read_picture(picture, kinds.stored_shape(self.experiment))

    def label_id(self, label: str) -> int:
        if label not in self.classes:
            hint = did_you_mean(str(label), self.classes)
            raise UserError(f"{label!r} is not one of the {len(self.classes)} classes.{hint}")
        return self.classes.index(label)

    def check_alignments(self, options: HParams) -> NoReturn:
        raise UserError("Alignments link the words of two texts. This is a model of pictures.")

    def attend(self, text: str, target: str | None, options: HParams, limit: int) -> NoReturn:
        raise UserError("The attention view shows models of text. This is a model of pictures.")

    @functools.cached_property
    def _preprocess(self) -> Any:
        spec = tf.TensorSpec([None, *kinds.stored_shape(self.experiment)], tf.uint8)
        return _traced(functools.partial(graphs.preprocessed, self.experiment), spec)

    def _in_batches(
        self, work: Callable[[list[int]], Any], count: int, options: HParams, doing: str
    ) -> list[Any]:
        [shape] = self.experiment.task.shapes.values()
        pixels = math.prod(shape[:2])
        a_share = math.ceil(count / self._engine.workers)  # No worker stays idle.
        size = options.batch_size or max(min(_PIXELS_A_BATCH // pixels, a_share), 1)
        batches = [list(range(count)[start : start + size]) for start in range(0, count, size)]
        with Progress(doing, count, "pictures") if count > 1 else contextlib.nullcontext() as bar:
            return batching.run_batches(work, batches, self._engine.workers, bar)


class PictureClassifier(PictureModel):
    """`decode`, `nbest` and `score` take pictures where those of a model of text take inputs."""

    def nbest(
        self, inputs: Iterable[Picture], *, prefixes: Iterable[str] | None = None, **options: Any
    ) -> list[list[Hypothesis]]:
        """Returns all labels of each picture with their probabilities, the likeliest first."""
        settings = decode_hparams("", self.defaults, **{"return_beams": True, **options})
        _refuse_prefixes(prefixes)
        rows = self._probabilities(_listed(inputs), settings, self.read)
        return [self._classes(row, settings) for row in rows]

    def score(self, inputs: Iterable[Picture], targets: Iterable[str] | None = None) -> list[float]:
        """Returns the log-probability of each picture's label."""
        labels = [] if targets is None else _listed(targets)
        options = decode_hparams("", self.defaults)
        return [total for total, _ in self.score_texts(_listed(inputs), labels, options)]

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        """Takes paths. One that is blank or cannot be read gets an empty answer."""
        _refuse_prefixes(prefixes)
        faults = {}

        def read(line: int) -> np.ndarray:
            try:
                return self.read(texts[line].strip())
            except UserError as error:
                faults[line] = error
                return np.zeros(kinds.stored_shape(self.experiment), np.uint8)

        lines = [line for line, text in enumerate(texts) if text.strip()]
        rows = dict(zip(lines, self._probabilities(lines, options, read), strict=True))
        if lines and len(faults) == len(lines):
            raise UserError(f"No picture can be read. {faults[lines[0]]}")
        for line, fault in sorted(faults.items()):
            logger.warning("%s It gets no label.", fault)
            del rows[line]
        return [
            self._classes(rows[line], options) if line in rows else [Hypothesis("", 0.0)]
            for line in range(len(texts))
        ]

    def decode_preprocessed(
        self, pictures: Sequence[np.ndarray], options: HParams
    ) -> list[list[Hypothesis]]:
        rows = self._classify(tf.constant(np.stack(pictures), tf.float32)).numpy()
        return [self._classes(row, options) for row in rows]

    def score_texts(
        self, sources: Sequence[Any], targets: Sequence[str], options: HParams
    ) -> list[tuple[float, int]]:
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources)} pictures and {len(targets)} labels.")
        labels = [self.label_id(label) for label in targets]
        rows = self._probabilities(sources, options, self.read)
        chances = [max(row[n], np.finfo("f").tiny) for row, n in zip(rows, labels, strict=True)]
        return [(math.log(chance), 1) for chance in chances]

    @functools.cached_property
    def _classify(self) -> Any:
        spec = tf.TensorSpec([None, *self.experiment.task.shapes["inputs"]])
        return _traced(functools.partial(graphs.probabilities, self._models), spec)

    def _probabilities(
        self, sources: Sequence[Any], options: HParams, read: Callable[[Any], np.ndarray]
    ) -> list[np.ndarray]:
        preprocess, classify = self._preprocess, self._classify

        def work(batch: list[int]) -> np.ndarray:
            stored = np.stack([read(sources[n]) for n in batch])
            return classify(preprocess(tf.constant(stored))).numpy()

        return self._in_batches(work, len(sources), options, "Labelling")


class PictureGenerator(PictureModel):
    """Gives uint8, [pictures, height, width, channels]. Keyword options are decode hparams."""

    def __init__(self, run: Experiment, models: Sequence[Model], step: int) -> None:
        if len(models) > 1:
            raise UserError("Pictures are drawn from one model, not from an ensemble.")
        super().__init__(run, models, step)
        [self.model] = models
        self.shape = kinds.generated_shape(run)
        self.defaults = {"temperature": kinds.temperature(run.hparams)}

    def sample(self, labels: Iterable[str] | None = None, **options: Any) -> np.ndarray:
        """Draws `num_samples` pictures of each label. Without any, the classes take turns."""
        settings = decode_hparams("", self.defaults, **options)
        count = max(settings.num_samples, 1)
        if labels is None:
            return self.draw(self.in_turn(count), None, settings)
        ids = self.label_ids(_listed(labels))
        check_count(len(ids) * count)
        return self.draw(np.repeat(ids, count), None, settings)

    def complete(
        self, pictures: Iterable[Picture], labels: Iterable[str] | None = None, **options: Any
    ) -> np.ndarray:
        """Keeps the upper `given_share` of each picture, and draws the rest `num_samples` times."""
        settings = decode_hparams("", self.defaults, **options)
        stored, count = [self.read(one) for one in _listed(pictures)], max(settings.num_samples, 1)
        ids = [0] * len(stored) if labels is None else self.label_ids(_listed(labels))
        if len(ids) != len(stored) or (labels is None and self.classes):
            raise UserError("This model draws by class. Give a label for each picture.")
        check_count(len(ids) * count)
        given = np.repeat(self.as_targets(stored), count, axis=0)
        return self.draw(np.repeat(ids, count), given, settings)

    def interpolate(self, first: Picture, last: Picture, **options: Any) -> np.ndarray:
        """Returns `num_interp` pictures on a line through a flow's latents. See docs/glow.md."""
        interpolator = Interpolator(self.model)
        settings = interpolator.options(**options)
        return interpolator.between(self.as_target(first), self.as_target(last), settings)

    def decode_texts(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("This model generates pictures. Call its sample or its complete.")

    def score_texts(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("This model generates pictures. t2t-eval gives their likelihood.")

    def score(self, *_: Any, **__: Any) -> NoReturn:
        self.score_texts()

    def in_turn(self, count: int) -> np.ndarray:
        check_count(count)
        return np.arange(count) % max(len(self.classes), 1)

    def label_ids(self, labels: Sequence[str]) -> list[int]:
        if labels and not self.classes:
            raise UserError("This model was trained without classes, so it takes no label.")
        return [self.label_id(label) for label in labels]

    def as_target(self, picture: Picture) -> np.ndarray:
        return self.as_targets([self.read(picture)])[0]

    def as_targets(self, stored: Sequence[np.ndarray]) -> np.ndarray:
        pictures = self._preprocess(tf.constant(np.stack(stored))) if stored else []
        return np.asarray(pictures, np.uint8).reshape(-1, *self.shape)

    def draw(self, labels: np.ndarray, given: np.ndarray | None, options: HParams) -> np.ndarray:
        check_sampling(options)
        if given is not None and kinds.is_flow(self.experiment.hparams):
            raise UserError(
                "A flow draws all pixels at once, so it cannot complete a picture. "
                "t2t-interpolate walks between two."
            )
        height, width, _ = self.shape
        kept = 0 if given is None else min(round(options.given_share * height), height - 1) * width
        seeds, graph = graphs.seeds(options.seed, len(labels)), self._sample

        def work(batch: list[int]) -> np.ndarray:
            start = np.zeros((len(batch), *self.shape), np.uint8) if given is None else given[batch]
            numbers = np.int32(kept), np.float32(options.temperature), seeds[batch]
            return graph(*map(tf.constant, (labels[batch].astype("i4"), start, *numbers))).numpy()

        drawn = self._in_batches(work, len(labels), options, "Drawing")
        return np.array(drawn, np.uint8).reshape(-1, *self.shape)

    @functools.cached_property
    def _sample(self) -> Any:
        each, pictures = (
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, *self.shape], "uint8"),
        )
        specs = each, pictures, tf.TensorSpec([], tf.int32), tf.TensorSpec([]), each
        # XLA takes a seventh of the time a step. A language model's search has no fixed shapes.
        gains = hasattr(self.model, "sample") and self.model.suits_xla_on_cpu
        use_xla = gains and math.prod(self.shape) >= _VALUES_WORTH_COMPILING
        return _traced(functools.partial(graphs.sample, self.model), *specs, use_xla=use_xla)


def check_count(pictures: int) -> None:
    if pictures > MOST_SAMPLES:
        raise UserError(f"{pictures:,} pictures are asked for. The limit is {MOST_SAMPLES:,}.")


def check_sampling(options: HParams) -> None:
    if options.top_k or options.top_p < 1 or options.return_beams:
        raise UserError("Pictures are drawn with a temperature, not top_k, top_p or return_beams.")


def _traced(function: Callable[..., Any], *specs: tf.TensorSpec, use_xla: bool = False) -> Any:
    return tf.function(function, autograph=False, jit_compile=use_xla).get_concrete_function(*specs)


def _listed(items: Iterable[Any]) -> list[Any]:
    is_one = isinstance(items, str | bytes | os.PathLike)
    if is_one or (isinstance(items, np.ndarray) and items.ndim == 3 and items.shape[2] <= 4):
        raise UserError('Give a list, such as ["cat.png"], even of one.')
    return list(items)


def _refuse_prefixes(prefixes: Iterable[str] | None) -> None:
    if prefixes is not None:
        raise UserError("A classifier takes no prefixes.")
