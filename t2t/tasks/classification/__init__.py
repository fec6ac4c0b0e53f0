"""A label for a text, or for a pair of texts."""

import dataclasses

from t2t.inference.task_kind import lazy
from t2t.tasks import text

KIND = dataclasses.replace(
    text.KIND,
    matches=lambda run: run.task.is_classification and not run.task.shapes,
    load=lazy("t2t.tasks.classification.classifier:TextClassifier.of_models"),
    signatures=lazy("t2t.tasks.classification.signatures:ClassifierSignatures.build"),
)
