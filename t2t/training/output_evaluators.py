"""Metrics that need more than a pass over batches, such as a model's own predictions."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from t2t.checkpoints.experiment import Experiment
from t2t.models.bert.model import Bert
from t2t.models.model import Model
from t2t.models.video.video_model import VideoModel
from t2t.pipeline.examples import Split
from t2t.tasks.images.evaluation import ImageSampleEvaluator
from t2t.tasks.spans.evaluation import AnswerEvaluator
from t2t.tasks.video.evaluation import VideoEvaluator


class OutputEvaluator(Protocol):
    names: Sequence[str]
    headline: str | None  # Without one, the model's `headline_metric` chooses the best checkpoint.

    @property
    def tokenizers(self) -> Mapping[str, str]:
        """The tokenizer of each metric of text. Scores with different ones cannot be compared."""

    def measure(self, most_examples: int | None) -> dict[str, float]: ...

    def record_samples(self, step: int, count: int) -> None:
        """Shows `count` of the outputs in TensorBoard, if they suit it."""


def output_evaluator_of(
    run: Experiment, model: Model, split: Split, decode_overrides: str
) -> OutputEvaluator | None:
    """For a model without text metrics, which are `TextEvaluator`'s."""
    if isinstance(model, VideoModel):
        return VideoEvaluator(run, model, split, decode_overrides)
    if isinstance(model, Bert) and run.task.finds_spans:
        return AnswerEvaluator(run, model, split, decode_overrides)
    return ImageSampleEvaluator(run, model) if hasattr(model, "sample") else None
