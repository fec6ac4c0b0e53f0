"""Puts a checkpoint's weights into a model."""

import logging
import os

from t2t.checkpoints import run_folder, store
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.snapshot import Snapshot
from t2t.errors import UserError
from t2t.models import weights
from t2t.models.model import Model

logger = logging.getLogger(__name__)


def restore(model: Model, checkpoint: Checkpoint, with_state: bool = False) -> Snapshot:
    """Is strict both ways: every weight must be in the checkpoint, and nothing else."""
    snapshot = store.read(checkpoint, model.task, with_state=with_state)
    used = {name: one for name, one in snapshot.weights.items() if name not in model.unused_weights}
    weights.assign(weights.named_weights(model), used, checkpoint.path)
    return snapshot


def restored_model(experiment: Experiment, checkpoint: Checkpoint) -> Model:
    model = experiment.build_model()
    restore(model, checkpoint)
    return model


def warm_start(experiment: Experiment, model: Model, checkpoint: Checkpoint) -> None:
    """Loads the weights that both have, and reports the rest.

    A vocabulary or the classes may differ. Any other weight of another shape is a mistake.
    """
    variables = weights.named_weights(model)
    values = store.read(checkpoint, model.task).weights
    faults = weights.mismatches(variables, values)
    shared = variables.keys() & values.keys()
    loadable = {
        name for name in shared if name not in faults or name.split("/")[0] not in model.modalities
    }
    if not loadable:
        raise UserError(f"No weight in {checkpoint.path} fits this model.")
    weights.assign(
        {name: variables[name] for name in sorted(loadable)},
        {name: values[name] for name in loadable},
        checkpoint.path,
    )
    logger.info(
        "Warm start: loaded %d of %d weights from %s.",
        len(loadable),
        len(variables),
        checkpoint.path,
    )
    if faults:
        listing = "\n".join(f"  {name} {fault}" for name, fault in faults.items())
        logger.warning("These weights were not loaded:\n%s", listing)
    theirs = run_folder.read(os.path.dirname(checkpoint.path)).fingerprints
    if any(experiment.fingerprints.get(name, same) != same for name, same in theirs.items()):
        logger.warning("That run had another vocabulary, so its embeddings mean other things here.")
