"""Reads the examples of a problem whose hooks are TensorFlow code, with tf.data."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.data_generators import tensors
from t2t.data_generators.modality_type import ModalityType
from t2t.errors import T2TError
from t2t.pipeline.blocks import Block, Ragged
from t2t.pipeline.chunks import INTERLEAVED_FILES, Chunk
from t2t.pipeline.source import Source, damaged
from t2t.tensors import Features, Spec, Tensor

_SHUFFLED_RECORDS = 10_000
# Each call to tf.data costs 100 microseconds, so examples are fetched several at a time.
_FETCHED_EXAMPLES, _FETCHED_VALUES = 256, 2**19
_USUAL_LENGTH = 256


class TensorFlowSource(Source):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._in_order = self._dataset(None)
        shapes = {name: spec.shape for name, spec in self._in_order.element_spec.items()}
        if any(shape.rank is None for shape in shapes.values()):  # As after `tf.py_function`.
            first: Any = next(_iterate(self._in_order), {})
            shapes |= {key: np.shape(first.get(key)) for key in shapes if shapes[key].rank is None}
        self.spec = {
            name: Spec(shapes[name], spec.dtype.name)
            for name, spec in self._in_order.element_spec.items()
        }

    def read(self, chunk: Chunk | None = None) -> Iterator[Block]:
        yield from self._blocks(self._dataset(chunk) if chunk else self._in_order)

    def parse(self, records: list[bytes], seed: int) -> Iterator[Block]:
        stored = tf.data.Dataset.from_tensor_slices(tf.constant(records, tf.string))
        return self._blocks(self._examples(stored, seed))

    def _blocks(self, examples: tf.data.Dataset) -> Iterator[Block]:
        names, shapes = self.sequence_names, {name: one.shape for name, one in self.spec.items()}
        values = sum(math.prod(n or _USUAL_LENGTH for n in shape) for shape in shapes.values())
        count = min(max(_FETCHED_VALUES // values, 1), _FETCHED_EXAMPLES)

        @tf.autograph.experimental.do_not_convert
        def with_lengths(example: Features) -> tuple[Features, Features]:
            shaped = {name: tf.ensure_shape(one, shapes[name]) for name, one in example.items()}
            return shaped, {name: tf.shape(example[name], tf.int64)[0] for name in names}

        if any(None in shape for shape in shapes.values()):
            fetched = _iterate(examples.map(with_lengths).padded_batch(count))
        else:
            fetched = ((block, {}) for block in _iterate(examples.batch(count)))
        for block, lengths in fetched:
            for name in names:
                is_present = np.arange(block[name].shape[1]) < lengths[name][:, None]
                block[name] = Ragged.of(block[name][is_present], lengths[name])
            yield block

    def _dataset(self, chunk: Chunk | None) -> tf.data.Dataset:
        problem, paths = self._problem, chunk.paths if chunk else self._paths
        shuffle = tensors.Shuffle(chunk.seed, chunk.passes, chunk.shard) if chunk else None
        windows = problem.read_windows(paths, self._mode, self._hparams, self._task, shuffle)
        if windows is not None:  # The problem's examples span several records.
            return windows
        if chunk:
            return self._examples(_shuffled_records(chunk), chunk.seed + chunk.shard[0])
        return self._examples(tensors.records(paths), None)

    def _examples(self, records: tf.data.Dataset, seed: int | None) -> tf.data.Dataset:
        def read(record: Tensor) -> Features | tf.data.Dataset:
            if seed is not None:  # Random preprocessing repeats when the chunk is read again.
                tf.compat.v1.get_default_graph().seed = seed
            result = self._preprocess(self._problem.decode_example(record))
            if isinstance(result, tf.data.Dataset):
                return result.map(self._for_model)
            return self._for_model(result)

        examples = records.map(read)
        if isinstance(examples.element_spec, tf.data.DatasetSpec):
            examples = examples.flat_map(lambda pieces: pieces)
        return examples

    def _for_model(self, example: Features) -> Features:
        task, features = self._task, {}
        for name, value in self._model_features(example).items():
            if value.dtype == tf.string:
                if name in task.modalities:
                    raise self._lacks(name)
                continue
            if task.modalities.get(name) in (ModalityType.SYMBOL, ModalityType.CLASS_LABEL):
                value = value if value.shape.rank == 1 else tf.reshape(value, [-1])
            if name in task.shapes and not task.is_speech:
                value = tf.ensure_shape(value, task.shapes[name])
            features[name] = tf.cast(value, tf.int32) if value.dtype.is_integer else value
        if "targets_segmentation" in features:
            features["targets_chained"] = tf.constant(True)
        return features


def _shuffled_records(chunk: Chunk) -> tf.data.Dataset:
    paths = tensors.local_paths(chunk.paths)
    records = paths.interleave(tf.data.TFRecordDataset, INTERLEAVED_FILES)
    index, count = chunk.shard
    records = records.shard(count, index) if count > 1 else records
    return tensors.shuffled(records, _SHUFFLED_RECORDS, chunk.seed, chunk.passes)


def _iterate(dataset: tf.data.Dataset) -> Iterator[Any]:
    """Yields NumPy elements. A damaged or ill-fitting record becomes a `UserError`."""
    # Handing a sentence from thread to thread costs three times as much as parsing it.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.map_parallelization = False
    options.experimental_optimization.inject_prefetch = False
    options.threading.private_threadpool_size = 1
    options.threading.max_intra_op_parallelism = 1
    try:
        yield from dataset.with_options(options).as_numpy_iterator()
    except (tf.errors.DataLossError, tf.errors.InvalidArgumentError) as error:
        raise damaged(_cause(error)) from error
    except UnicodeDecodeError as error:  # TensorFlow's message quotes the record.
        raise damaged("A record is not a tf.train.Example.") from error
    except tf.errors.UnknownError as error:  # Python's own, as when a download fails.
        raise T2TError(f"Cannot read the data.\n{_cause(error)}") from error


def _cause(error: tf.errors.OpError) -> str:
    return error.message.rpartition("}} ")[2].splitlines()[0]
