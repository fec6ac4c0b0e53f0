"""All the variables that a training step changes, and their way into and out of a checkpoint."""

import logging
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from t2t.checkpoints.snapshot import Snapshot
from t2t.models import weights as model_weights
from t2t.models.model import Model
from t2t.training.devices import Devices
from t2t.training.loss_scale import LossScale
from t2t.training.optimizers import Optimizer, Variables

logger = logging.getLogger(__name__)

LOCAL_SGD_STEPS = "optimizer_local_sgd_steps"
# Prefixes in a checkpoint's state: weights where their averages took their place, and variables
# with each replica's value, for a checkpoint between two meetings of the replicas.
_RAW, _COPIES = "unaveraged/", "replicas/"


class TrainingState:
    def __init__(self, model: Model, optimizer: Optimizer, devices: Devices) -> None:
        self._optimizer, self._devices, hparams = optimizer, devices, model.hparams
        self.steps_per_update = hparams.optimizer_multistep_accumulate_steps or 1
        self.updates_per_average = hparams.get(LOCAL_SGD_STEPS, 0) if devices.replicas > 1 else 0
        self.weights = model_weights.named_weights(model)
        self.trainable = {name: one.value for name, one in self.weights.items() if one.trainable}
        self.sums: Variables = {}
        self.loss_scale = None
        with devices.strategy.scope():
            optimizer.build(self.trainable)
            if model.compute_dtype == "float16" and hparams.mixed_precision_optimizer_loss_scaler:
                initial = hparams.mixed_precision_optimizer_init_loss_scale
                self.loss_scale = LossScale(initial, hparams.batch_size)
            if self.steps_per_update > 1:
                self.count = tf.Variable(0.0, trainable=False)
                for name, weight in self.trainable.items():
                    self.sums[name] = tf.Variable(tf.zeros(weight.shape), trainable=False)

        self._accumulated = {f"accumulated/sum/{name}": one for name, one in self.sums.items()}
        self._accumulated |= {"accumulated/count": self.count} if self.sums else {}
        self._lasting = optimizer.state | (self.loss_scale.state if self.loss_scale else {})
        self._raw = {_RAW + name: self.trainable[name] for name in optimizer.averages}

    @property
    def variables(self) -> Variables:
        """All of them, each once, by a name that is the same in any process."""
        weights = {f"weights/{name}": one.value for name, one in self.weights.items()}
        return weights | self._lasting | self._accumulated

    @property
    def averaged(self) -> list[tf.Variable]:
        """What local SGD averages."""
        return [*self.trainable.values(), *self._lasting.values()]

    def snapshot(self, step: int) -> Snapshot:
        """All workers must call this."""
        weights = self.weights | self._optimizer.averages
        state = self._lasting | self._accumulated | self._raw
        snapshot = Snapshot(step, _values(weights), _values(state))
        for name, variable in self._differing(step).items():
            snapshot.state[_COPIES + name] = copies = self._devices.copies(variable)
            if name in self.trainable and name not in self._optimizer.averages:
                snapshot.weights[name] = copies.mean(axis=0)
        return snapshot

    def restore(self, stored: Mapping[str, np.ndarray], step: int) -> None:
        """Restores each group of variables that is whole. The model has its weights already."""
        state = self._lasting | self._accumulated | self._raw
        for group in sorted({name.split("/")[0] for name in state}):
            variables = {name: one for name, one in state.items() if name.startswith(group + "/")}
            values = {name: stored[name] for name in variables if name in stored}
            if not model_weights.mismatches(variables, values):
                model_weights.assign(variables, values, "The checkpoint")
            elif group == self._optimizer.name:
                logger.warning("The checkpoint has no state for %s, which starts afresh.", group)
        for name, variable in self._differing(step).items():
            copies = stored.get(_COPIES + name)
            if copies is not None and copies.shape == (self._devices.replicas, *variable.shape):
                self._devices.assign_copies(variable, copies)

    def _differing(self, step: int) -> Variables:
        """The variables in which the replicas differ after this step."""
        differing: Variables = {}
        if self._devices.replicas > 1 and step % self.steps_per_update:
            differing |= self._accumulated
        if self.updates_per_average and step % (self.steps_per_update * self.updates_per_average):
            differing |= self.trainable | self._lasting
        return differing


def _values(variables: Variables) -> dict[str, np.ndarray]:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}
