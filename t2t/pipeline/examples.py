"""Reads a problem's examples."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from t2t.data_generators import overrides, tensors, truncation
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import Problem
from t2t.data_generators.task import Task
from t2t.data_generators.video_utils import VideoProblem
from t2t.data_generators.window_reading import Shuffle, read_windows
from t2t.errors import T2TError, UserError
from t2t.hparams import HParams
from t2t.pipeline.chunks import Chunk
from t2t.tensors import Features, Tensor


@dataclasses.dataclass(frozen=True)
class Split:
    """The train, eval or test part of a problem's data."""

    problem: Problem
    task: Task
    hparams: HParams
    data_dir: str
    name: str

    def __post_init__(self) -> None:
        overrides.check_training(self.problem)

    @property
    def max_length(self) -> int:
        return self.problem.max_length(self.hparams)

    @property
    def paths(self) -> list[str]:
        return self.problem.data_files(self.data_dir, self.name)

    def examples(self, mode: str, stretch: Chunk | None = None) -> tf.data.Dataset:
        """Returns a shuffled stretch, or else one pass in file order."""
        if isinstance(self.problem, VideoProblem):
            return self._windows(self.problem, mode, stretch).with_options(_one_thread())
        records = stretch.records() if stretch else tensors.records(self.paths)

        def read(record: Tensor) -> Features | tf.data.Dataset:
            if stretch:  # Random preprocessing repeats when the stretch is read again.
                tf.compat.v1.get_default_graph().seed = stretch.seed + stretch.share[0]
            example = self.problem.decode_example(record)
            if self.task.is_classification and self.task.has_inputs:
                example = truncation.fit_to_length(example, self.problem, self.hparams, mode)
            # Problems preprocess the stored sides, but what is prepended must be the model's input.
            if self.hparams.prepend_mode != "none":
                example = self.problem.maybe_reverse_and_copy(example)
            result = self.problem.preprocess_example(example, mode, self.hparams)
            if isinstance(result, tf.data.Dataset):
                return result.map(self._for_model)
            return self._for_model(result)

        examples = records.map(read)
        if isinstance(examples.element_spec, tf.data.DatasetSpec):
            examples = examples.flat_map(lambda pieces: pieces)
        return examples.with_options(_one_thread())

    def unpacked_examples(self) -> Iterator[dict[str, np.ndarray]]:
        """Yields the stored inputs and targets of each example, as decoding needs them."""
        plain = dataclasses.replace(self, hparams=self.hparams.replace(prepend_mode="none"))
        for example in iterate(plain.examples("infer")):
            names = [name for name in ("inputs", "targets") if name in example]
            if self.task.is_video:
                yield example
                continue
            if "targets_segmentation" not in example:
                yield {name: example[name] for name in names}
                continue
            for segment in range(1, example["targets_segmentation"].max(initial=0) + 1):
                yield {
                    name: example[name][example[f"{name}_segmentation"] == segment]
                    for name in names
                }

    def _windows(self, problem: VideoProblem, mode: str, stretch: Chunk | None) -> tf.data.Dataset:
        def for_model(window: Features) -> Features:
            features = {}
            for name, value in window.items():
                if name in self.task.shapes:
                    shape = [value.shape[0], *self.task.shapes[name]]
                    is_frames = len(shape) > 2
                    value = tf.ensure_shape(value, shape) if is_frames else tf.reshape(value, shape)
                features[name] = tf.cast(value, tf.int32 if value.dtype.is_integer else tf.float32)
            return features

        shuffle = Shuffle(stretch.seed, stretch.passes, stretch.share) if stretch else None
        paths = stretch.paths if stretch else self.paths
        return read_windows(problem, paths, mode, self.hparams, shuffle).map(for_model)

    def _for_model(self, example: Features) -> Features:
        if self.hparams.prepend_mode == "none":
            example = self.problem.maybe_reverse_and_copy(example)
        features = {}
        for name, value in example.items():
            is_unused = name.startswith("inputs") and not self.task.has_inputs
            if is_unused or value.dtype == tf.string:
                continue
            if self.task.modalities.get(name) in (ModalityType.SYMBOL, ModalityType.CLASS_LABEL):
                value = value if value.shape.rank == 1 else tf.reshape(value, [-1])
            if name in self.task.shapes:
                value = tf.ensure_shape(value, self.task.shapes[name])
            features[name] = tf.cast(value, tf.int32) if value.dtype.is_integer else value
        if missing := sorted(self.task.modalities.keys() - features.keys()):
            raise UserError(f"The examples of {self.problem.name} lack the feature {missing[0]!r}.")
        if "targets_segmentation" in features:
            features["targets_chained"] = tf.constant(True)
        return features


def _one_thread() -> tf.data.Options:
    """Handing a sentence from thread to thread costs three times as much as parsing it."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.map_parallelization = False
    options.experimental_optimization.inject_prefetch = False
    options.threading.private_threadpool_size = 1
    options.threading.max_intra_op_parallelism = 1
    return options


def iterate(dataset: tf.data.Dataset) -> Iterator[dict[str, np.ndarray]]:
    """Yields NumPy elements. A damaged or ill-fitting record becomes a `UserError`."""
    try:
        yield from dataset.as_numpy_iterator()
    except (tf.errors.DataLossError, tf.errors.InvalidArgumentError) as error:
        raise UserError(f"Cannot read the data. Run t2t-datagen again.\n{_cause(error)}") from error
    except tf.errors.UnknownError as error:  # Python's own, as when a download fails.
        raise T2TError(f"Cannot read the data.\n{_cause(error)}") from error


def _cause(error: tf.errors.OpError) -> str:
    return error.message.rpartition("}} ")[2].splitlines()[0]


def sequence_names(dataset: tf.data.Dataset) -> list[str]:
    """Returns the features whose length varies."""
    specs = dataset.element_spec.items()
    return sorted(name for name, spec in specs if spec.shape.rank and spec.shape[0] is None)


def within(dataset: tf.data.Dataset, shortest: int, longest: int | None) -> tf.data.Dataset:
    """Keeps the examples whose longest sequence is within the bounds."""
    names = sequence_names(dataset)
    if not names or not (shortest or longest):
        return dataset

    def fits(example: Features) -> Tensor:
        length = tf.reduce_max([tf.shape(example[name])[0] for name in names])
        return (length >= shortest) & (length <= (longest or length))

    return dataset.filter(fits)
