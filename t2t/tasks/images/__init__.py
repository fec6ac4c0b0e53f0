"""Classifying images, and generating them."""

from t2t.inference.task_kind import TaskKind, lazy
from t2t.tasks.images import properties

KIND = TaskKind(
    matches=properties.matches,
    load=lazy("t2t.tasks.images.decoding:load"),
    decode_file=lazy("t2t.tasks.images.decoding:decode_file"),
    decode_split=lazy("t2t.tasks.images.decoding:decode_split"),
    signatures=lazy("t2t.tasks.images.signatures:build"),
    evaluator=lazy("t2t.tasks.images.generator:SampleEvaluator"),
    reads_text=False,
    export_options=properties.export_options,
    preprocessing=properties.preprocessing,
)
