"""From stored records to tensors. TensorFlow is imported when it is used."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from t2t.data_generators import array_ops
from t2t.data_generators.engine.manifest import WeightedCorpus
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files
from t2t.tensors import Features

_SHUFFLED_RECORDS = 10_000


class Shuffle(NamedTuple):
    """How training shuffles the examples of some shards."""

    seed: int
    passes: int = 1
    shard: tuple[int, int] = (0, 1)  # Keeps example i of every n.


class StoredIds(NamedTuple):
    """A feature that is stored as a list of integers."""

    key: str
    length: int | None = None  # If all records have the same.


class AsStored:
    """A decoder that returns the stored values of a feature."""

    def __init__(self, name: str) -> None:
        self._name = name

    def tensors_to_item(self, parsed: Features) -> Any:
        import tensorflow as tf

        # The values of a sparse vector that was parsed from one example are the whole vector.
        value = parsed[self._name]
        return value.values if isinstance(value, tf.SparseTensor) else value


def records(paths: Sequence[str], compression: str | None = None) -> Any:
    """Returns the files' records in order."""
    import tensorflow as tf

    return tf.data.TFRecordDataset(local_paths(paths), compression)


def drawn_by_weight(corpora: Sequence[WeightedCorpus], paths: Sequence[str], seed: int) -> Any:
    """Returns as many records as `paths` hold, with each corpus's share of them."""
    import tensorflow as tf

    endless, weights, total = [], [], 0
    for corpus in corpora:
        if corpus.weight and (own := [path for path in paths if path in corpus.shards]):
            shards = local_paths(own).shuffle(len(own), seed)
            records = shards.flat_map(tf.data.TFRecordDataset).shuffle(_SHUFFLED_RECORDS, seed)
            endless.append(records.repeat())
            weights.append(float(corpus.weight))
            total += sum(corpus.shards[path] for path in own)
    if not endless:
        return records([])
    return tf.data.Dataset.sample_from_datasets(
        endless, weights, seed, rerandomize_each_iteration=True
    ).take(total)


def local_paths(paths: Sequence[str]) -> Any:
    """Returns a dataset of the paths. A file in a bucket is copied just before it is read."""
    import tensorflow as tf

    def fetch(path: Any) -> Any:
        local = tf.numpy_function(lambda one: files.local_copy(one.decode()), [path], tf.string)
        return tf.ensure_shape(local, [])

    names = tf.data.Dataset.from_tensor_slices(tf.constant(list(paths), tf.string))
    return names.map(fetch) if any(map(files.is_remote, paths)) else names


def shuffled(dataset: Any, buffer_size: int, seed: int, passes: int = 1) -> Any:
    """Shuffles by `seed` alone. `Dataset.shuffle` mixes in TensorFlow's global seed."""
    import tensorflow as tf

    @tf.autograph.experimental.do_not_convert
    def in_own_graph(_: Any) -> Any:
        tf.compat.v1.get_default_graph().seed = seed
        return dataset.shuffle(buffer_size, seed).repeat(passes)

    return tf.data.Dataset.range(1).flat_map(in_own_graph)


def id_lists(*names: str) -> dict[str, StoredIds]:
    return {name: StoredIds(name) for name in names}


def reading_spec(stored: Mapping[str, StoredIds]) -> tuple[dict[str, Any], dict[str, Any] | None]:
    import tensorflow as tf

    fields = {
        key: tf.io.FixedLenFeature([length], tf.int64) if length else tf.io.VarLenFeature(tf.int64)
        for key, length in stored.values()
    }
    decoders = {name: AsStored(one.key) for name, one in stored.items()}
    return fields, None if fields.keys() == decoders.keys() else decoders


def parse_example(
    serialized: Any, fields: Mapping[str, Any], decoders: Mapping[str, Any] | None
) -> Features:
    """Returns dense tensors. A decoder is an object with tf-slim's `tensors_to_item` method."""
    import tensorflow as tf

    parsed = tf.io.parse_single_example(serialized, dict(fields))
    if decoders is not None:
        return {name: decoder.tensors_to_item(parsed) for name, decoder in decoders.items()}
    # The values of a sparse vector that was parsed from one example are the whole vector.
    return {
        name: value.values if isinstance(fields[name], tf.io.VarLenFeature) else value
        for name, value in parsed.items()
    }


def changes_ids(hparams: HParams) -> bool:
    """Whether `preprocess_example_common` does anything."""
    lengths = ("max_input_seq_length", "max_target_seq_length", "split_to_length")
    is_cut = any(hparams.get(key, 0) > 0 for key in lengths)
    return is_cut or hparams.get("prepend_mode", "none") != "none"


def preprocess_example_common(example: Features, mode: str, hparams: HParams) -> Any:
    """Applies `max_input_seq_length`, `prepend_mode`, `max_target_seq_length`, `split_to_length`.

    Returns the example or, under `split_to_length`, a `tf.data.Dataset` of its pieces. Given
    NumPy's arrays, it returns arrays, and the pieces as a list.
    """
    ops = array_ops.of(*example.values())

    def truncate(name: str, length: int) -> None:
        if name in example and length > 0:
            example[name] = example[name][:length]

    truncate("inputs", hparams.get("max_input_seq_length", 0))
    if hparams.get("prepend_mode", "none") != "none":
        if "inputs" not in example:
            raise UserError(f"prepend_mode={hparams.prepend_mode} needs a problem with inputs.")
        prefix = ops.append(example["inputs"], 0)
        if mode == "infer":
            example["partial_targets"] = prefix
        else:
            example["targets"] = ops.concatenate([prefix, example["targets"]], axis=0)
    truncate("targets", hparams.get("max_target_seq_length", 0))
    if length := hparams.get("split_to_length", 0):
        pieces = {}
        for name in sorted({"inputs", "targets"} & example.keys()):
            padded = ops.append(example[name], 0, -ops.size(example[name]) % length)
            pieces[name] = ops.reshape(padded, [-1, length])
        return ops.rows(pieces)
    return example


def as_dataset(preprocessed: Any) -> Any:
    """Turns what `preprocess_example` returns, one example or many, into a dataset."""
    import tensorflow as tf

    if isinstance(preprocessed, tf.data.Dataset):
        return preprocessed
    return tf.data.Dataset.from_tensors(preprocessed)
