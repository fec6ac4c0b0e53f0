"""Reads a problem's examples."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from t2t.data_generators import overrides, tensors
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import Problem
from t2t.data_generators.task import Task
from t2t.errors import T2TError, UserError
from t2t.hparams import HParams
from t2t.pipeline.chunks import Chunk
from t2t.tensors import Features, Tensor
from t2t.text import truncation

Batch = dict[str, np.ndarray]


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

    def examples(self, mode: str, chunk: Chunk | None = None) -> tf.data.Dataset:
        """Returns a shuffled chunk, or else one pass in file order."""
        paths = chunk.paths if chunk else self.paths
        shuffle = tensors.Shuffle(chunk.seed, chunk.passes, chunk.shard) if chunk else None
        windows = self.problem.read_windows(paths, mode, self.hparams, self.task, shuffle)
        if windows is not None:  # The problem's examples span several records.
            return windows.with_options(_one_thread())
        records = chunk.records() if chunk else tensors.records(paths)

        def read(record: Tensor) -> Features | tf.data.Dataset:
            if chunk:  # Random preprocessing repeats when the chunk is read again.
                tf.compat.v1.get_default_graph().seed = chunk.seed + chunk.shard[0]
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

    def unpacked_examples(self) -> Iterator[Batch]:
        """Yields single examples as decoding needs them: not packed, and with nothing prepended."""
        plain = dataclasses.replace(self, hparams=self.hparams.replace(prepend_mode="none"))
        for example in iterate(plain.examples("infer")):
            if "targets_segmentation" not in example:
                yield example
                continue
            sides = [name for name in ("inputs", "targets") if name in example]
            for segment in range(1, example["targets_segmentation"].max(initial=0) + 1):
                yield {
                    one: example[one][example[f"{one}_segmentation"] == segment] for one in sides
                }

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


def iterate(dataset: tf.data.Dataset) -> Iterator[Batch]:
    """Yields NumPy elements. A damaged or ill-fitting record becomes a `UserError`."""
    try:
        yield from dataset.as_numpy_iterator()
    except (tf.errors.DataLossError, tf.errors.InvalidArgumentError) as error:
        raise UserError(f"Cannot read the data. Run t2t-datagen again.\n{_cause(error)}") from error
    except tf.errors.UnknownError as error:  # Python's own, as when a download fails.
        raise T2TError(f"Cannot read the data.\n{_cause(error)}") from error


def _cause(error: tf.errors.OpError) -> str:
    return error.message.rpartition("}} ")[2].splitlines()[0]
