"""Makes the things that compute for a schedule."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from t2t.checkpoints.experiment import Experiment
from t2t.inference import loading
from t2t.inference.loaded_model import LoadedModel
from t2t.training.options import TrainingOptions

if TYPE_CHECKING:
    from t2t.models.model import Model
    from t2t.training.evaluation import Evaluator
    from t2t.training.trainer import Trainer


class Backend:
    """A subclass runs the same schedules by other means. Each method imports TensorFlow."""

    def trainer(
        self, run: Experiment, options: TrainingOptions, evaluates: bool, decode_overrides: str
    ) -> "Trainer":
        from t2t.training.trainer import Trainer

        return Trainer(run, options, evaluates=evaluates, decode_overrides=decode_overrides)

    def evaluator(
        self, run: Experiment, model: "Model", split: str, decode_overrides: str
    ) -> "Evaluator":
        from t2t.training.evaluation import Evaluator

        return Evaluator(run, model, split, decode_overrides)

    def decoder(self, run: Experiment, model: "Model") -> LoadedModel:
        """Decodes with the weights that the model has at the time."""
        from t2t.inference import families

        return families.loaded(run, [model], step=0)

    def load(self, members: Sequence[loading.Member]) -> LoadedModel:
        return loading.load_members(members)
