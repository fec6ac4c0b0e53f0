"""Stored examples as text, without TensorFlow."""

import base64
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from t2t.data_generators.engine import packing
from t2t.data_generators.problem import Problem, default_model_hparams
from t2t.io import example, tfrecord
from t2t.text.text_encoder import EOS_ID


def decoded_examples(problem: Problem, data_dir: str, split: str) -> Iterator[dict[str, Any]]:
    """Yields each example of a split, with text for each feature that has an encoder."""
    problem.data_files(data_dir, split)  # Missing data is the better message.
    encoders = problem.get_hparams(default_model_hparams().replace(data_dir=data_dir)).vocabulary
    for features in stored_examples(problem, data_dir, split):
        yield {name: shown(features[name], encoders.get(name)) for name in sorted(features)}


def stored_examples(problem: Problem, data_dir: str, split: str) -> Iterator[dict[str, list[Any]]]:
    """Yields the features of each example, in the problem's direction and unpacked.

    Corpora with weights take turns, so that the first examples are a sample of all.
    """
    paths = problem.data_files(data_dir, split)
    corpora = problem.weighted_corpora(data_dir) if split == "train" else []
    streams = [_records(corpus.shards) for corpus in corpora] or [_records(paths)]
    names = getattr(problem, "stored_names", {})
    for record in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams))):
        stored = {names.get(name, name): one for name, one in example.parse(record).items()}
        yield from packing.unpack(problem.maybe_reverse_and_copy(stored))


def shown(values: list[Any], encoder: Any) -> Any:
    if values and isinstance(values[0], bytes):
        return [_text_or_base64(value) for value in values]
    if encoder is None or (values and isinstance(values[0], float)):
        return values
    # Where no ids are reserved, as among class labels, 1 is not an EOS.
    has_eos = values[-1:] == [EOS_ID] and getattr(encoder, "_num_reserved_ids", 2) != 0
    return encoder.decode(values[:-1] if has_eos else values)


def _records(paths: Iterable[str]) -> Iterator[bytes]:
    return itertools.chain.from_iterable(map(tfrecord.read_records, paths))


def _text_or_base64(value: bytes) -> str | dict[str, str]:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}
