"""Starts a model from the checkpoint of another run."""

import logging
from collections.abc import Mapping

import numpy as np

from t2t.checkpoints import store, vocabulary_rows
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.snapshot import Snapshot
from t2t.checkpoints.source_run import SourceRun
from t2t.errors import UserError
from t2t.models import weights
from t2t.models.bert import pretrained
from t2t.models.bert.model import Bert
from t2t.models.model import Model

logger = logging.getLogger(__name__)

_TARGET_SPACES = "encoder/target_spaces"


def warm_start(
    experiment: Experiment, model: Model, checkpoint: Checkpoint, with_state: bool = False
) -> Snapshot:
    """Loads the weights that both models have, with rows matched by token or label.

    `with_state` needs all weights, and returns the optimizer's state for them.
    """
    source = SourceRun(checkpoint, experiment)
    if isinstance(model, Bert):
        pretrained.check_run(experiment, source.saved.hparams or {}, source.folder)
    else:
        source.check_architecture()
    snapshot = store.read(checkpoint, model.task, with_state=with_state)
    snapshot = vocabulary_rows.matched(snapshot, source, experiment, model)
    values = {
        name: one for name, one in snapshot.weights.items() if name not in model.unused_weights
    }
    if source.saved.task and _TARGET_SPACES in values:
        # The encoder adds the row of its problem's target space, and trains no other.
        table = values[_TARGET_SPACES] = np.array(values[_TARGET_SPACES])
        table[model.task.target_space_id] = table[source.saved.task.target_space_id]

    if with_state:
        weights.assign(weights.named_weights(model), values, checkpoint.path)
        logger.info(
            "Warm start: loaded all weights, the optimizer and the step from %s.", checkpoint.path
        )
    elif isinstance(model, Bert):
        pretrained.load(model, values, checkpoint.path)
    else:
        _load_shared(model, values, checkpoint.path)
    return snapshot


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
