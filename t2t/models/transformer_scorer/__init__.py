"""The Transformer as a scorer of given targets. The two models share their checkpoints."""

from t2t.models import transformer

FAMILY = transformer.FAMILY.but(task_kind=lambda task: "t2t.tasks.scoring", ctranslate2=None)
