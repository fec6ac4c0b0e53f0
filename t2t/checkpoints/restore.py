"""Puts a checkpoint's weights into a model: all of them, or those that a warm start can use."""

import importlib
import logging
from collections.abc import Mapping
from typing import Any, Protocol, cast

import numpy as np

from t2t.checkpoints import pretrained, store, vocabulary_rows
from t2t.checkpoints.checkpoint import Checkpoint, Snapshot
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.source_run import SourceRun
from t2t.errors import UserError
from t2t.models import finetuning, weights
from t2t.models.model import Model

logger = logging.getLogger(__name__)

_TARGET_SPACES = "encoder/target_spaces"


class Pretrained(Protocol):
    """The functions of the module that `Family.pretrained` names."""

    def from_huggingface(self, experiment: Experiment, model: Model, source: str) -> None:
        """Checks and loads a model that the `transformers` library stored."""

    def check_run(self, experiment: Experiment, hparams: Mapping[str, Any], folder: str) -> None:
        """Refuses a run of t2t, trained with `hparams`, whose weights do not suit the model."""

    def load(self, model: Model, values: Mapping[str, np.ndarray], source: str) -> None:
        """Assigns those of a run's weights that the model can use."""


def restore(model: Model, checkpoint: Checkpoint, with_state: bool = False) -> Snapshot:
    """Requires the checkpoint to have every weight of the model, and no others."""
    snapshot = store.read(checkpoint, model.task, model.family, with_state=with_state)
    weights.assign(weights.named_weights(model), _used_weights(model, snapshot), checkpoint.path)
    return snapshot


def restored_model(experiment: Experiment, checkpoint: Checkpoint) -> Model:
    """Returns a model to decode with, in which any adapters are merged."""
    model = experiment.without_adapters().build_model()
    values = _used_weights(model, store.read(checkpoint, model.task, model.family))
    weights.assign(weights.named_weights(model), finetuning.merged(values), checkpoint.path)
    return model


def warm_start(
    experiment: Experiment, model: Model, source: str, with_state: bool = False
) -> Snapshot | None:
    """Loads the weights that fit from `source`, which is the value of --warm_start_from.

    `with_state` needs all weights to fit, and only then is a snapshot returned: that of the source,
    with its step and its optimizer's state.
    """
    module = experiment.family.pretrained
    reader = cast("Pretrained", importlib.import_module(module)) if module else None
    if (hub_model := pretrained.find(source)) and with_state:
        raise UserError(f"{hub_model} has no optimizer's state for --warm_start_optimizer.")
    if hub_model and reader:
        reader.from_huggingface(experiment, model, hub_model)
        return None
    if hub_model and pretrained.is_bert(hub_model):
        raise UserError(
            f"{hub_model} is a pretrained model, which {experiment.model_name} cannot start from. "
            "Give --model=bert, and one of its hparams sets."
        )
    checkpoint = store.choose_intact("", pretrained.as_run_folder(source), prefer_best=True)
    snapshot = _start_from_run(experiment, model, checkpoint, reader, with_state)
    return snapshot if with_state else None


def _start_from_run(
    experiment: Experiment,
    model: Model,
    checkpoint: Checkpoint,
    reader: Pretrained | None,
    with_state: bool,
) -> Snapshot:
    """Loads the weights that both models have, with rows matched by token or label."""
    source = SourceRun(checkpoint, experiment)
    if reader:
        reader.check_run(experiment, source.saved.hparams or {}, source.folder)
    else:
        source.check_architecture()
    snapshot = store.read(checkpoint, model.task, model.family, with_state=with_state)
    if not with_state:
        snapshot.weights = finetuning.merged(snapshot.weights)
    snapshot = vocabulary_rows.matched(snapshot, source, experiment, model)
    values = _used_weights(model, snapshot)
    if source.saved.task and _TARGET_SPACES in values:
        # The encoder adds the row of its problem's target space, and trains no other.
        table = values[_TARGET_SPACES] = np.array(values[_TARGET_SPACES])
        table[model.task.target_space_id] = table[source.saved.task.target_space_id]

    if with_state:
        weights.assign(weights.named_weights(model), values, checkpoint.path)
        logger.info(
            "Warm start: loaded all weights, the optimizer and the step from %s.", checkpoint.path
        )
    elif reader:
        reader.load(model, values, checkpoint.path)
    else:
        _load_shared(model, values, checkpoint.path)
    return snapshot


def _used_weights(model: Model, snapshot: Snapshot) -> dict[str, np.ndarray]:
    return {name: one for name, one in snapshot.weights.items() if name not in model.unused_weights}


def _load_shared(model: Model, values: Mapping[str, np.ndarray], source: str) -> None:
    """A modality's weights may have another shape. For any other weight, that is a mistake."""
    variables = finetuning.base_weights(weights.named_weights(model))
    faults = weights.mismatches(variables, values)
    shared = variables.keys() & values.keys()
    loadable = {
        name for name in shared if name not in faults or name.split("/")[0] not in model.modalities
    }
    if not loadable:
        raise UserError(f"No weight in {source} fits this model.")
    is_partial = model.hparams.get("lora_rank") or model.hparams.get("freeze")
    fresh = sorted(name for name in variables.keys() - loadable if not variables[name].trainable)
    if is_partial and fresh:
        raise UserError(f"{source} has no {fresh[0]} that fits, so frozen, it would stay random.")
    weights.assign(
        {name: variables[name] for name in sorted(loadable)},
        {name: values[name] for name in loadable},
        source,
    )
    logger.info(
        "Warm start: loaded %d of %d weights from %s.", len(loadable), len(variables), source
    )
    if faults:
        listing = "\n".join(f"  {name} {fault}" for name, fault in faults.items())
        logger.warning("These weights were not loaded:\n%s", listing)
