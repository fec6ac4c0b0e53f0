"""`tensor2tensor.utils.decoding`. Its functions read the hparams of the estimator."""

import itertools
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from t2t.compat.scripts import settings
from t2t.compat.scripts.estimator import Estimator, latest_checkpoint
from t2t.compat.tf1.namespace import tensorflow
from t2t.hparams import HParams
from t2t.inference import decoder, records, task_kind
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.output_format import OutputOptions, original_name
from t2t.io import files
from t2t.text.text_encoder import EOS_ID, PAD_ID

logger = logging.getLogger(__name__)

_tf = tensorflow(prefers_v1=True)
_OUTPUT = OutputOptions(named_files=True, bare_labels=True)


def decode_from_file(
    estimator: Estimator,
    filename: str,
    hparams: HParams,
    decode_hp: HParams,
    decode_to_file: str | None = None,
    checkpoint_path: str | None = None,
) -> None:
    options = _options(
        estimator, decode_hp, decode_from_file=filename, decode_to_file=decode_to_file
    )
    with estimator.loaded(checkpoint_path) as model:
        task_kind.of(model.experiment).decode_file(model, options, _OUTPUT)


def decode_from_dataset(
    estimator: Estimator,
    problem_name: str,
    hparams: HParams,
    decode_hp: HParams,
    decode_to_file: str | None = None,
    dataset_split: str | None = None,
    checkpoint_path: str | None = None,
) -> list[Any]:
    """With `decode_in_memory`, returns one list, with `[(input, output, target)]` per example."""
    options = _options(estimator, decode_hp, decode_to_file=decode_to_file)
    with estimator.loaded(checkpoint_path) as model, tempfile.TemporaryDirectory() as folder:
        if options.decode_in_memory and not options.decode_to_file:
            options.decode_to_file = os.path.join(folder, "outputs")
        task_kind.of(model.experiment).decode_split(model, dataset_split, options, _OUTPUT)
        if not options.decode_in_memory:
            return []
        stem = original_name(records.output_path(options), model, options)
        columns = [
            records.read_records(f"{stem}.{name}", options.delimiter)
            for name in ("inputs", "decodes", "targets")
        ]
    return [[[row] for row in zip(*columns, strict=True)]]


def decode_interactively(
    estimator: Estimator, hparams: HParams, decode_hp: HParams, checkpoint_path: str | None = None
) -> None:
    with estimator.loaded(checkpoint_path) as model:
        decoder.decode_interactively(model, _options(estimator, decode_hp), _OUTPUT)


def _options(estimator: Estimator, decode_hp: HParams, **paths: str | None) -> HParams:
    given = {name: files.user_path(path) for name, path in paths.items() if path}
    return decode_hparams(**settings.chosen_options(estimator.decode_hparams, decode_hp) | given)


def get_step_from_ckpt_path(path: str) -> int:
    return int(path.rpartition("-")[2])


def latest_checkpoint_step(ckpt_dir: str) -> int | None:
    return get_step_from_ckpt_path(path) if (path := latest_checkpoint(ckpt_dir)) else None


# The rest is what scripts build their own input functions and loops from.


def make_input_fn_from_generator(gen: Iterable[Any]) -> Callable[[], Any]:
    """It reads one batch now, for its types, and no other before the estimator asks for it."""
    first = next(rest := iter(gen))
    batches, arrays = itertools.chain([first], rest), _tf.nest.flatten(first)

    def input_fn() -> Any:
        types = [np.asarray(one).dtype for one in arrays]
        tensors = _tf.py_func(lambda: _tf.nest.flatten(next(batches)), [], types)
        for tensor, array in zip(tensors, arrays, strict=True):
            tensor.set_shape([None] * np.ndim(array))
        return _tf.nest.pack_sequence_as(first, tensors)

    return input_fn


def log_decode_results(
    inputs: Any,
    outputs: Any,
    problem_name: str,
    prediction_idx: int | None,
    inputs_vocab: Any,
    targets_vocab: Any,
    targets: Any = None,
    save_images: bool = False,
    output_dir: str | None = None,
    identity_output: bool = False,
    log_results: bool = True,
    skip_eos_postprocess: bool = False,
) -> tuple[str | None, ...]:
    """Returns the texts of the input, the output and the target."""

    def text(label: str, ids: Any, encoder: Any) -> str | None:
        if ids is None or encoder is None:
            return None
        keeps_all = skip_eos_postprocess or identity_output or not encoder.num_reserved_ids
        ids = _save_until_eos(ids, keeps_all).tolist()
        decoded = " ".join(map(str, ids)) if identity_output else encoder.decode(ids)
        if log_results:
            logger.info("Inference results %s: %s", label, decoded)
        return decoded

    sides = ("INPUT", inputs, inputs_vocab), ("OUTPUT", outputs, targets_vocab)
    return *(text(*side) for side in sides), text("TARGET", targets, targets_vocab)


def _save_until_eos(ids: Any, skip: bool = False) -> np.ndarray:
    ids = np.ravel(ids)
    return ids if skip else ids[np.cumsum(ids == EOS_ID) == 0]


def _get_sorted_inputs(filename: str, delimiter: str = "\n") -> tuple[list[str], dict[int, int]]:
    """Returns the texts from the longest to the shortest, and the place of each line among them."""
    texts = [text.strip() for text in records.read_records(filename, delimiter)]
    order = sorted(range(len(texts)), key=lambda line: -len(texts[line].split()))
    return [texts[line] for line in order], {line: place for place, line in enumerate(order)}


def _decode_batch_input_fn(
    num_decode_batches: int,
    sorted_inputs: Sequence[str],
    vocabulary: Any,
    batch_size: int,
    max_input_size: int,
    task_id: int = -1,
    has_input: bool = True,
) -> Iterator[dict[str, np.ndarray]]:
    end = [task_id] if task_id >= 0 else [EOS_ID] * has_input
    limit = max_input_size - 1 if max_input_size > 0 else None
    for start in range(0, num_decode_batches * batch_size, batch_size):
        texts = sorted_inputs[start : start + batch_size]
        rows = [vocabulary.encode(text)[:limit] + end for text in texts]
        width = max(map(len, rows))
        yield {"inputs": np.array([row + [PAD_ID] * (width - len(row)) for row in rows], "int32")}


def _decode_input_tensor_to_features_dict(
    feature_map: Mapping[str, Any], hparams: HParams, decode_hp: HParams | None = None
) -> dict[str, Any]:
    return {"inputs": _tf.convert_to_tensor(feature_map["inputs"])[:, :, None]}


def _interactive_input_tensor_to_features_dict(
    feature_map: Mapping[str, Any], hparams: HParams
) -> dict[str, Any]:
    """The inputs are a number of samples, a decode length, a number of ids, and those ids."""
    packed = _tf.convert_to_tensor(feature_map["inputs"])
    ids = packed[None, 3 : 3 + packed[2], None, None]
    return {"inputs": _tf.repeat(ids, packed[0], axis=0), "decode_length": packed[1]}
