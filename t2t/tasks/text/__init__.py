"""Text to text, and language models."""

from t2t.inference.task_kind import TaskKind, lazy

KIND = TaskKind(
    matches=lambda run: (
        not (
            run.task.shapes
            or run.task.is_classification
            or run.task.is_regression
            or run.task.subtasks
        )
    ),
    load=lazy("t2t.inference.loaded_model:LoadedModel.of_models"),
    decode_file=lazy("t2t.tasks.text.decoding:decode_file"),
    decode_split=lazy("t2t.tasks.text.decoding:decode_split"),
    signatures=lazy("t2t.tasks.text.signatures:SearchSignatures.build"),
    evaluator=lazy("t2t.tasks.text.evaluation:evaluator"),
)
