"""Puts a checkpoint's weights into a model."""

from t2t.checkpoints import store
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.snapshot import Snapshot
from t2t.models import weights
from t2t.models.model import Model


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
