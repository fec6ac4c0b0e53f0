"""Starts BERT from a pretrained model or run, if its architecture and vocabulary match."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from t2t.errors import UserError
from t2t.models import finetuning, weights
from t2t.models.bert import hub_names
from t2t.models.model import Model
from t2t.text import pretrained_vocabulary

if TYPE_CHECKING:
    from t2t.checkpoints.experiment import Experiment

logger = logging.getLogger(__name__)

_TRUNK = ("embeddings", "encoder")
_ARCHITECTURE = (
    "embedding_size", "filter_size", "hidden_size", "layer_postprocess_sequence",
    "layer_preprocess_sequence", "max_positions", "norm_epsilon", "num_heads", "num_hidden_layers",
)  # fmt: skip


def from_huggingface(experiment: "Experiment", model: Model, source: str) -> None:
    _check_architecture(experiment, hub_names.architecture(source), source)
    _check_vocabulary(experiment, source)
    load(model, hub_names.read_weights(source), source)


def check_run(experiment: "Experiment", hparams: Mapping[str, Any], folder: str) -> None:
    if not hparams.keys() >= set(_ARCHITECTURE):
        raise UserError(f"{folder} is not a run of bert, so bert cannot start from it.")
    _check_architecture(experiment, hparams, folder)


def _check_architecture(experiment: "Experiment", theirs: Mapping[str, Any], source: str) -> None:
    """Shapes alone would not reveal another number of heads, or layers that are left over."""
    wanted = {key: theirs[key] for key in _ARCHITECTURE}
    ours = {key: experiment.hparams.get(key) for key in _ARCHITECTURE}
    for values in (wanted, ours):
        if values["embedding_size"] == values["hidden_size"]:
            values["embedding_size"] = 0
    if changes := [f"{key}={value}" for key, value in wanted.items() if ours[key] != value]:
        if experiment.hparams.max_length >= wanted["max_positions"]:
            changes.append(f"max_length={wanted['max_positions'] - 1}")
        raise UserError(
            f"{source} has another architecture than {experiment.hparams_set}. Choose the set of "
            f"its size, or give --hparams={','.join(changes)}"
        )


def _check_vocabulary(experiment: "Experiment", source: str) -> None:
    ours = experiment.encoders["inputs" if experiment.task.has_inputs else "targets"]
    theirs = pretrained_vocabulary.read(source)
    if (ours.pieces, ours.spelling) != (theirs.pieces, theirs.spelling):
        raise UserError(
            f"The data in {experiment.data_dir} has another vocabulary than {source}, "
            "so the weights would read it as nonsense. Run t2t-datagen again with "
            f"--vocab_file={source}"
        )


def load(model: Model, values: Mapping[str, np.ndarray], source: str) -> None:
    """The embeddings and the encoder must fit. A head that does not fit stays untrained."""
    variables = finetuning.base_weights(weights.named_weights(model))
    faults = weights.mismatches(variables, values)
    unfit = {_part(name) for name in faults} - set(_TRUNK)
    weights.assign(
        {name: one for name, one in variables.items() if _part(name) not in unfit},
        {name: one for name, one in values.items() if _part(name) not in unfit},
        source,
    )
    own = dict.fromkeys(map(_part, variables))
    fresh = [part for part in own if part in unfit]
    logger.info(
        "Warm start: loaded %s from %s. New: %s.",
        ", ".join(part for part in own if part not in unfit),
        source,
        ", ".join(fresh) or "nothing",
    )


def _part(name: str) -> str:
    return name.partition("/")[0]
