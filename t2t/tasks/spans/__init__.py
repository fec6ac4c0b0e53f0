"""Answers that are spans of a passage. A model's family chooses this kind."""

from t2t.inference.task_kind import TaskKind, lazy
from t2t.tasks import text

KIND = TaskKind(
    load=lazy("t2t.tasks.spans.answer_finder:AnswerFinder"),
    decode_file=lazy("t2t.tasks.spans.evaluation:decode_file"),
    decode_split=text.KIND.decode_split,
    signatures=lazy("t2t.tasks.spans.signatures:AnswerSignatures.build"),
    evaluator=lazy("t2t.tasks.spans.evaluation:AnswerEvaluator"),
)
