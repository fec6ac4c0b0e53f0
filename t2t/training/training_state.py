"""All the variables that a training step changes, and how a checkpoint stores them."""

import logging
from collections.abc import Mapping

import numpy as np
from keras import ops

from t2t import backend
from t2t.checkpoints.checkpoint import Snapshot
from t2t.errors import UserError
from t2t.models import weights as model_weights
from t2t.models.model import Model
from t2t.training.devices import Devices
from t2t.training.optimizers.optimizer import Optimizer, Variable, Variables

logger = logging.getLogger(__name__)

LOCAL_SGD_STEPS = "optimizer_local_sgd_steps"
# In a checkpoint's state, this prefix marks each replica's value of a variable in which the
# replicas differ: between two updates, or between two averages of local SGD.
_PER_REPLICA = "replicas/"


class TrainingState:
    def __init__(self, model: Model, optimizer: Optimizer, devices: Devices) -> None:
        self._optimizer, self._devices, hparams = optimizer, devices, model.hparams
        self.steps_per_update = hparams.optimizer_multistep_accumulate_steps or 1
        self.local_sgd_updates = hparams.get(LOCAL_SGD_STEPS, 0) if devices.replicas > 1 else 0
        if self.local_sgd_updates and devices.shares_variables:
            raise UserError(
                f"{LOCAL_SGD_STEPS} needs --backend=tensorflow. On JAX, the replicas share one "
                "copy of the weights."
            )
        self._model = model
        self.weights = model_weights.named_weights(model)
        self.trainable = {
            name: backend.variable_of(one) for name, one in self.weights.items() if one.trainable
        }
        self.accumulated_gradients: Variables = {}
        self.loss_scale: Variable | None = None
        self._accumulators: Variables = {}
        optimizer.set_layer_depths(model.layer_depths(self.trainable))
        with devices.scope():
            optimizer.build(self.trainable)
            self._slots = dict(optimizer.state)
            if model.compute_dtype == "float16" and hparams.mixed_precision_optimizer_loss_scaler:
                initial = float(hparams.mixed_precision_optimizer_init_loss_scale)
                self.loss_scale = self._slots["loss_scale/value"] = backend.new_variable(initial)
                self.finite_updates = self._slots["loss_scale/calm_updates"] = backend.new_variable(
                    0.0
                )
            if self.steps_per_update > 1:
                for name, weight in self.trainable.items():
                    self.accumulated_gradients[name] = total = backend.new_variable(
                        ops.zeros(weight.shape)
                    )
                    self._accumulators[f"accumulated/sum/{name}"] = total
                self.accumulated_targets = self._accumulators["accumulated/count"] = (
                    backend.new_variable(0.0)
                )

        self.updated = self.trainable | self._slots  # What an update changes.
        # Where a checkpoint's weights are moving averages, its state has the trained ones.
        unaveraged = {f"unaveraged/{name}": self.trainable[name] for name in optimizer.averages}
        self._stored_state = self._slots | self._accumulators | unaveraged

    @property
    def variables(self) -> list[Variable]:
        """All that the step reads or changes, each once."""
        layers = [self._model, *self._model.frozen_layers]
        own = {id(one): backend.variable_of(one) for layer in layers for one in layer.variables}
        return [*own.values(), *self._slots.values(), *self._accumulators.values()]

    def read_weights(self) -> dict[str, np.ndarray]:
        """All workers must call this."""
        return self._read(self.weights)

    def snapshot(self, step: int) -> Snapshot:
        """All workers must call this."""
        weights = self.weights | self._optimizer.averages
        snapshot = Snapshot(step, self._read(weights), self._read(self._stored_state))
        for name, variable in self._unsynchronized(step).items():
            snapshot.state[_PER_REPLICA + name] = values = self._devices.replica_values(variable)
            if name in self.trainable and name not in self._optimizer.averages:
                snapshot.weights[name] = values.mean(axis=0)
        return snapshot

    def restore(self, stored: Mapping[str, np.ndarray], step: int) -> None:
        """Restores each group of variables that is complete. The model has its weights already."""
        state = self._stored_state
        for group in sorted({name.split("/")[0] for name in state}):
            variables = {name: one for name, one in state.items() if name.startswith(group + "/")}
            values = {name: stored[name] for name in variables if name in stored}
            if not model_weights.mismatches(variables, values):
                model_weights.assign(variables, values, "The checkpoint")
            elif group == self._optimizer.name:
                logger.warning("The checkpoint has no state for %s, which starts afresh.", group)
        for name, variable in self._unsynchronized(step).items():
            stack = stored.get(_PER_REPLICA + name)
            if stack is not None and stack.shape == (self._devices.replicas, *variable.shape):
                self._devices.assign_replica_values(variable, stack)

    def _unsynchronized(self, step: int) -> Variables:
        """Returns the variables in which the replicas differ after this step."""
        variables: Variables = {}
        if (
            self._devices.replicas > 1
            and not self._devices.shares_variables
            and step % self.steps_per_update
        ):
            variables |= self._accumulators
        if self.local_sgd_updates and step % (self.steps_per_update * self.local_sgd_updates):
            variables |= self.updated
        return variables

    def _read(self, variables: Variables) -> dict[str, np.ndarray]:
        return {name: self._devices.read(variable) for name, variable in variables.items()}
