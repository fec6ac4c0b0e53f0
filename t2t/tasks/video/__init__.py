"""Predicting the frames of a video."""

from t2t.inference.task_kind import TaskKind, lazy

KIND = TaskKind(
    matches=lambda run: run.task.is_video,
    load=lazy("t2t.tasks.video.predictor:VideoPredictor"),
    decode_file=lazy("t2t.tasks.video.decoding:decode_file"),
    decode_split=lazy("t2t.tasks.video.decoding:decode_split"),
    signatures=lazy("t2t.tasks.video.signatures:signatures"),
    evaluator=lazy("t2t.tasks.video.evaluation:evaluator"),
    reads_text=False,
)
