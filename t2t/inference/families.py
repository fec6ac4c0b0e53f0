"""Chooses how a model is decoded and exported, by what it reads and writes."""

from collections.abc import Sequence
from typing import cast

from t2t.checkpoints.experiment import Experiment
from t2t.export.saved_model import Signatures
from t2t.hparams import HParams
from t2t.inference import limits
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions
from t2t.inference.tensorflow_engine import TensorFlowEngine
from t2t.models.bert import loaded_model as bert_models
from t2t.models.bert import signatures as bert_signatures
from t2t.models.bert.model import Bert
from t2t.models.model import Model
from t2t.models.video.video_model import VideoModel
from t2t.tasks.images import commands, kinds
from t2t.tasks.images import signatures as image_signatures
from t2t.tasks.images.classifier import ImageClassifier
from t2t.tasks.images.generator import ImageGenerator
from t2t.tasks.text import signatures as text_signatures
from t2t.tasks.video import gif_files
from t2t.tasks.video import signatures as video_signatures
from t2t.tasks.video.predictor import VideoPredictor


def loaded(
    run: Experiment, models: Sequence[Model], step: int, use_xla: bool = False
) -> LoadedModel:
    if isinstance(models[0], VideoModel):
        return VideoPredictor(run, cast("Sequence[VideoModel]", models), step)
    if isinstance(models[0], Bert):
        return bert_models.loaded(run, models, step, use_xla)
    if kinds.has_images(run):
        kinds.check(run)
        kind = ImageGenerator if kinds.makes_images(run) else ImageClassifier
        return kind(run, models, step)
    return LoadedModel(run, TensorFlowEngine(models, use_xla), step)


def decode_arrays(
    model: LoadedModel, options: HParams, habits: OutputOptions, split: str, names_data: bool = True
) -> None:
    """Runs a model of images or of video on `decode_from_file`, or else on the split."""
    if isinstance(model, VideoPredictor):
        gif_files.decode(model, split, options)
    else:
        commands.decode(model, options, habits, split, names_data)


def offer(run: Experiment, model: Model, options: HParams) -> Signatures:
    if isinstance(model, VideoModel):
        return video_signatures.offer(run, model, options)
    if isinstance(model, Bert):
        return bert_signatures.offer(run, model, options)
    options = options.replace(extra_length=limits.extra_length(options, run))
    family = image_signatures if kinds.has_images(run) else text_signatures
    return family.offer(run, model, options)
