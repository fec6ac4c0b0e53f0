"""Metrics that need more than a pass over batches, such as a model's own predictions."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from t2t.checkpoints.experiment import Experiment
from t2t.models.bert.model import Bert
from t2t.models.model import Model
from t2t.models.video.video_model import VideoModel
from t2t.pipeline.examples import Split
from t2t.tasks.images.evaluation import PictureJudge
from t2t.tasks.spans.evaluation import AnswerJudge
from t2t.tasks.video.evaluation import VideoJudge


class Judge(Protocol):
    names: Sequence[str]
    headline: str | None  # Without one, the model's `headline_metric` chooses the best checkpoint.

    @property
    def tokenizers(self) -> Mapping[str, str]:
        """The tokenizer of each metric of text. Scores with different ones cannot be compared."""

    def measure(self, most_examples: int | None) -> dict[str, float]: ...

    def record_samples(self, step: int, count: int) -> None:
        """Shows `count` of the outputs in TensorBoard, if they suit it."""


def judge_of(run: Experiment, model: Model, split: Split, decode_overrides: str) -> Judge | None:
    """For a model without text metrics, which are `TextJudge`'s."""
    if isinstance(model, VideoModel):
        return VideoJudge(run, model, split, decode_overrides)
    if isinstance(model, Bert) and run.task.finds_spans:
        return AnswerJudge(run, model, split, decode_overrides)
    return PictureJudge(run, model) if hasattr(model, "sample") else None
