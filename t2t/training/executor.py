"""Makes the parts that compute for a job: devices, training step, evaluator and decoder."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from t2t import loading, runtime
from t2t.checkpoints.experiment import Experiment
from t2t.inference import task_kind
from t2t.inference.loaded_model import LoadedModel
from t2t.training.options import TrainingOptions

if TYPE_CHECKING:
    from t2t.models.model import Model
    from t2t.training.devices import Devices
    from t2t.training.evaluation import Evaluator
    from t2t.training.train_step import TrainStep


class Executor:
    """A subclass runs the same jobs by other means. Each method imports the back end."""

    needs_fixed_shapes = False  # Whether all training batches must have one shape, on any device.

    def devices(self, run: Experiment, options: TrainingOptions) -> "Devices":
        strategies = importlib.import_module(f"t2t.training.{runtime.backend()}.strategies")
        return strategies.choose_devices(options.devices)

    def train_step(self, *args: Any, **kwargs: Any) -> "TrainStep":
        """Takes the arguments of `TrainStep`."""
        from t2t.training.train_step import TrainStep

        return TrainStep(*args, **kwargs)

    def evaluator(
        self, run: Experiment, model: "Model", split: str, decode_overrides: str
    ) -> "Evaluator":
        from t2t.training.evaluation import Evaluator

        return Evaluator(run, model, split, decode_overrides, lambda: self.decoder(run, model))

    def decoder(self, run: Experiment, model: "Model") -> LoadedModel:
        """Decodes with the weights that the model has at the time."""
        return task_kind.of(run).load(run, [model], 0)

    def load(self, members: Sequence[loading.Member]) -> LoadedModel:
        return loading.load_members(members)
