from t2t import registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.models.transformer.model import Transformer


@registry.register_model
class TransformerScorer(Transformer):
    """It trains and evaluates as `transformer`. Only its kind of task differs."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        if task.is_classification or task.subtasks:
            raise UserError(
                "transformer_scorer scores the texts of one task. Use --model=transformer, and "
                "t2t-decoder --score_file."
            )
        super().__init__(hparams, task)
