"""Reads the examples of a problem that overrides `Problem.dataset` or `Problem.preprocess`."""

from typing import Any

import tensorflow as tf

from t2t.data_generators import overrides
from t2t.data_generators.engine import session, shard_names
from t2t.errors import UserError
from t2t.pipeline.chunks import Chunk
from t2t.pipeline.tensorflow_source import TensorFlowSource
from t2t.tensors import Features


class PreprocessSource(TensorFlowSource):
    """t2t reads and shuffles the records, and the problem's `preprocess` gets their examples."""

    def _examples(self, records: tf.data.Dataset, seed: int | None) -> tf.data.Dataset:
        stored = records.map(lambda record: self._prepared(self._problem.decode_example(record)))
        examples = overrides.preprocessed(self._problem, stored, self._mode, self._hparams)
        return examples.map(self._for_model)


class DatasetSource(TensorFlowSource):
    """The problem's `dataset` decides the examples and their order. A chunk is a call of it."""

    def __init__(self, *arguments: object, data_dir: str, split: str) -> None:
        self._data_dir, self._split = data_dir, split
        super().__init__(*arguments)

    def _dataset(self, chunk: Chunk | None) -> tf.data.Dataset:
        # As Tensor2Tensor's trainer did, it names the split only where the mode does not.
        is_implied = shard_names.split_tag(self._split) == shard_names.split_tag(self._mode)
        split: dict[str, Any] = {} if is_implied else {"dataset_split": self._split}
        with session.seeded(chunk.seed + chunk.shard[0] if chunk else 0):
            examples = self._problem.dataset(
                mode=self._mode, data_dir=self._data_dir, hparams=self._hparams, **split
            )
        if not isinstance(getattr(examples, "element_spec", None), dict):
            raise UserError(
                f"{type(self._problem).__name__}.dataset must return a tf.data.Dataset whose "
                "elements are dicts of features."
            )
        return examples.map(self._for_model).repeat(chunk.passes if chunk else 1)

    def _reversed(self, features: Features) -> Features:
        return features  # `dataset` has applied _rev and _copy.
