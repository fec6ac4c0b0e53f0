"""From stored records to tensors. Each function imports TensorFlow when it is called."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files
from t2t.tensors import Features


class Shuffle(NamedTuple):
    """How training shuffles the examples of some shards."""

    seed: int
    passes: int = 1
    shard: tuple[int, int] = (0, 1)  # Keeps example i of every n.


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


def local_paths(paths: Sequence[str], shuffle_seed: int | None = None) -> Any:
    """Returns a dataset of the paths. A file in a bucket is copied just before it is read."""
    import tensorflow as tf

    def fetch(path: Any) -> Any:
        local = tf.numpy_function(lambda one: files.local_copy(one.decode()), [path], tf.string)
        return tf.ensure_shape(local, [])

    names = tf.data.Dataset.from_tensor_slices(tf.constant(list(paths), tf.string))
    names = names if shuffle_seed is None else names.shuffle(len(paths), shuffle_seed)
    return names.map(fetch) if any(map(files.is_remote, paths)) else names


def id_lists(names: Iterable[str]) -> dict[str, Any]:
    """Returns the reading spec of features that are lists of ids."""
    import tensorflow as tf

    return {name: tf.io.VarLenFeature(tf.int64) for name in names}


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


def preprocess_example_common(example: Features, mode: str, hparams: HParams) -> Any:
    """Applies `max_input_seq_length`, `prepend_mode`, `max_target_seq_length`, `split_to_length`.

    Returns the example or, under `split_to_length`, a `tf.data.Dataset` of its pieces.
    """
    import tensorflow as tf

    def truncate(name: str, length: int) -> None:
        if name in example and length > 0:
            example[name] = example[name][:length]

    truncate("inputs", hparams.get("max_input_seq_length", 0))
    if hparams.get("prepend_mode", "none") != "none":
        if "inputs" not in example:
            raise UserError(f"prepend_mode={hparams.prepend_mode} needs a problem with inputs.")
        prefix = tf.pad(example["inputs"], [[0, 1]])
        if mode == "infer":
            example["partial_targets"] = prefix
        else:
            example["targets"] = tf.concat([prefix, example["targets"]], axis=0)
    truncate("targets", hparams.get("max_target_seq_length", 0))
    if length := hparams.get("split_to_length", 0):
        pieces = {}
        for name in sorted({"inputs", "targets"} & example.keys()):
            padded = tf.pad(example[name], [[0, -tf.size(example[name]) % length]])
            pieces[name] = tf.reshape(padded, [-1, length])
        return tf.data.Dataset.from_tensor_slices(pieces)
    return example


def as_dataset(preprocessed: Any) -> Any:
    """Turns what `preprocess_example` returns, one example or many, into a dataset."""
    import tensorflow as tf

    if isinstance(preprocessed, tf.data.Dataset):
        return preprocessed
    return tf.data.Dataset.from_tensors(preprocessed)
