"""Puts a checkpoint's weights into a model: all of them, or those that a warm start can use."""

import importlib
import logging
import os
from collections.abc import Mapping
from typing import Any, Protocol, cast

import numpy as np

from t2t import registry
from t2t.checkpoints import store, vocabulary_rows
from t2t.checkpoints.checkpoint import Checkpoint, Snapshot, newest
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.source_run import SourceRun
from t2t.errors import UserError
from t2t.io import hub
from t2t.models import family, weights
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
    model = experiment.build_model()
    restore(model, checkpoint)
    return model


def warm_start(
    experiment: Experiment, model: Model, source: str, with_state: bool = False
) -> Snapshot | None:
    """Loads the weights that fit from `source`, which is the value of --warm_start_from.

    `with_state` needs all weights to fit, and only then is a snapshot returned: that of the source,
    with its step and its optimizer's state.
    """
    module = experiment.family.pretrained
    pretrained = cast("Pretrained", importlib.import_module(module)) if module else None
    if not (hub_model := _hub_model_at(source)):
        checkpoint = store.choose_intact("", source, prefer_best=True)
        snapshot = _start_from_run(experiment, model, checkpoint, pretrained, with_state)
        return snapshot if with_state else None
    if with_state:
        raise UserError(f"{hub_model} has no optimizer's state for --warm_start_optimizer.")
    if not pretrained:
        readers = " or ".join(name for name in registry.list_models() if family.of(name).pretrained)
        raise UserError(
            f"{hub_model} is a pretrained model, which {experiment.model_name} cannot start from. "
            f"Give --model={readers}, and one of its hparams sets."
        )
    pretrained.from_huggingface(experiment, model, hub_model)
    return None


def _hub_model_at(source: str) -> str | None:
    """Returns the address or the folder, if `source` names a model in Hugging Face's format."""
    if hub.is_address(source):
        return source
    is_weights_file = os.path.basename(source) == "model.safetensors"
    folder = (os.path.dirname(source) or ".") if is_weights_file else source
    has_files = hub.find(folder, "config.json") or hub.find(folder, "model.safetensors")
    return folder if has_files and not newest(folder) else None


def _start_from_run(
    experiment: Experiment,
    model: Model,
    checkpoint: Checkpoint,
    pretrained: Pretrained | None,
    with_state: bool,
) -> Snapshot:
    """Loads the weights that both models have, with rows matched by token or label."""
    source = SourceRun(checkpoint, experiment)
    if pretrained:
        pretrained.check_run(experiment, source.saved.hparams or {}, source.folder)
    else:
        source.check_architecture()
    snapshot = store.read(checkpoint, model.task, model.family, with_state=with_state)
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
    elif pretrained:
        pretrained.load(model, values, checkpoint.path)
    else:
        _load_shared(model, values, checkpoint.path)
    return snapshot


def _used_weights(model: Model, snapshot: Snapshot) -> dict[str, np.ndarray]:
    return {name: one for name, one in snapshot.weights.items() if name not in model.unused_weights}


def _load_shared(model: Model, values: Mapping[str, np.ndarray], source: str) -> None:
    """A modality's weights may have another shape. For any other weight, that is a mistake."""
    variables = weights.named_weights(model)
    faults = weights.mismatches(variables, values)
    shared = variables.keys() & values.keys()
    loadable = {
        name for name in shared if name not in faults or name.split("/")[0] not in model.modalities
    }
    if not loadable:
        raise UserError(f"No weight in {source} fits this model.")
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
