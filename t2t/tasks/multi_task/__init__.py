"""A language model of several tasks, as a `MultiProblem` trains it."""

from t2t.inference.task_kind import TaskKind, lazy
from t2t.tasks import text

KIND = TaskKind(
    matches=lambda run: bool(run.task.subtasks),
    load=lazy("t2t.tasks.multi_task.model:MultiTaskModel.of_models"),
    decode_file=text.KIND.decode_file,
    decode_split=lazy("t2t.tasks.multi_task.model:decode_split"),
    signatures=lazy("t2t.tasks.multi_task.signatures:TaskSignatures.build"),
    evaluator=lazy("t2t.tasks.multi_task.evaluation:MultiTaskEvaluator"),
    export_options=lazy("t2t.tasks.multi_task.model:export_options"),
)
