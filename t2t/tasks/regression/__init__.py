"""Real numbers for a text."""

from t2t.inference.task_kind import TaskKind, lazy
from t2t.tasks import text

KIND = TaskKind(
    matches=lambda run: run.task.is_regression and not run.task.shapes,
    load=lazy("t2t.tasks.regression.regressor:TextRegressor.of_models"),
    decode_file=text.KIND.decode_file,
    decode_split=text.KIND.decode_split,
    signatures=lazy("t2t.tasks.regression.signatures:RegressorSignatures.build"),
    evaluator=lazy("t2t.tasks.regression.evaluation:RegressionEvaluator"),
)
