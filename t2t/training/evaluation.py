"""Measures a model on a split of its data."""

import collections
import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t import settings
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError, did_you_mean
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.tensorflow_engine import TensorFlowEngine
from t2t.metrics.corpus import ID_METRICS, TEXT_METRICS
from t2t.metrics.masked import SUMMED_METRICS
from t2t.metrics.names import Metrics
from t2t.metrics.perplexity import LIKELIHOOD_METRICS, count_units
from t2t.models.model import Model, Output
from t2t.pipeline.batches import evaluation_batches
from t2t.pipeline.examples import Split, iterate
from t2t.tensors import Features, Tensor
from t2t.training.judges import judge_of
from t2t.training.picture_samples import PictureSamples

logger = logging.getLogger(__name__)

# Factors on the mean log-probability of a picture's values.
_OF_PIXELS = {Metrics.BITS_PER_DIM: -1 / math.log(2), Metrics.DMOL_PERPLEXITY: 1.0}


class Evaluator:
    """Computes token metrics on given targets, and text metrics on decoded output.

    Decoding is greedy unless `decode_overrides` or gin say otherwise.
    """

    def __init__(
        self, experiment: Experiment, model: Model, split_name: str, decode_overrides: str = ""
    ) -> None:
        problem = experiment.problem
        self._model = model
        self._split = Split(
            problem, experiment.task, experiment.hparams, experiment.data_dir or "", split_name
        )
        self._batches = evaluation_batches(self._split)
        self._judge = judge_of(experiment, model, self._split, decode_overrides)
        self._own_metrics: dict[str, Callable[..., Any]] = {}
        if model.own_metrics or not model.modalities:
            self.names = ["loss", *model.own_metrics]
        else:
            self._own_metrics = problem.eval_metric_fns(experiment.hparams)
            self.names = self._choose_metrics(problem.eval_metrics())
        self.names += self._judge.names if self._judge else []
        self._needs_ids = bool({*ID_METRICS, *LIKELIHOOD_METRICS} & set(self.names))
        measure = functools.partial(self._sums, model)
        self._measure = tf.function(measure, [self._batches.element_spec], autograph=False)

        self._folder = experiment.folder
        self._samples = PictureSamples(model) if hasattr(model, "sample") else None
        self._decoder = LoadedModel(experiment, TensorFlowEngine([model]), step=0)
        self._options = decode_hparams(decode_overrides, return_beams=False)
        given = decode_overrides + str(list(settings.gin_decode_hparams()))
        if "beam_size" not in given:
            self._options.beam_size = 1
        if "extra_length" not in given and Metrics.BRACKET_F1 in self.names:
            # A tree is several times as long as its sentence.
            self._options.extra_length = max(self._options.extra_length, self._split.max_length)

    @property
    def headline(self) -> str:
        """The metric that chooses the best checkpoint, unless a flag names one."""
        if self._judge and self._judge.headline:
            return self._judge.headline
        if self._model.own_metrics:
            return self._model.headline_metric
        decoded = [name for name in self.names if name in TEXT_METRICS]
        return (
            decoded[0] if decoded else Metrics.ACC if self._model.task.is_classification else "loss"
        )

    def evaluate(
        self, most_batches: int | None = None, most_decoded: int | None = None
    ) -> dict[str, float]:
        totals: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        predicted, wanted, examples = [], [], 0
        for sums, predictions, weights, targets in self._measured(most_batches):
            for name, pair in sums.items():
                totals[name] += pair
            examples += len(weights)
            if self._needs_ids:
                for guess, truth, counted in zip(predictions, targets, weights > 0, strict=True):
                    predicted.append(guess[counted])
                    wanted.append(truth.ravel()[counted])
        if not examples:
            raise UserError(
                f"The {self._split.name} data in {self._split.data_dir} has no examples."
            )

        results = {name: total / max(count, 1e-9) for name, (total, count) in totals.items()}
        results |= {
            name: ID_METRICS[name](predicted, wanted) for name in self.names if name in ID_METRICS
        }
        if not self._model.own_metrics and Metrics.NEG_LOG_PERPLEXITY in totals:
            mean = results[Metrics.NEG_LOG_PERPLEXITY]
            results |= {name: mean * factor for name, factor in _OF_PIXELS.items()}
            results |= self._likelihood_metrics(-totals[Metrics.NEG_LOG_PERPLEXITY][0], wanted)
        most_decoded = most_decoded or (examples if most_batches else None)
        results |= self._decoded_metrics(most_decoded)
        results |= self._judge.measure(most_decoded) if self._judge else {}
        return {name: float(results[name]) for name in self.names}

    def record_samples(self, step: int, count: int) -> None:
        """If the model generates pictures or frames, TensorBoard gets some."""
        if self._judge and count:
            self._judge.record_samples(step, count)
        if self._samples and count:
            self._samples.record(self._folder, step, count)

    def _choose_metrics(self, of_problem: Sequence[str]) -> list[str]:
        known = {*SUMMED_METRICS, *ID_METRICS, *TEXT_METRICS, *LIKELIHOOD_METRICS, *_OF_PIXELS}
        known.update(self._own_metrics)
        chosen = settings.TrainingParts().metrics
        for name in of_problem if chosen is None else chosen:
            if name not in known and chosen:
                raise UserError(f"Unknown metric {name!r}.{did_you_mean(name, known)}")
            if name not in known:
                logger.warning("t2t lacks the metric %s, and leaves it out.", name)
        task = self._model.task
        makes_pictures = "targets" in task.shapes
        if task.is_classification or task.shapes or not task.has_inputs:
            known -= TEXT_METRICS.keys()
        if task.is_classification or makes_pictures:
            known -= LIKELIHOOD_METRICS.keys() - self._own_metrics.keys()
        if not makes_pictures:
            known -= _OF_PIXELS.keys()
        if not self._model.modalities["targets"].is_categorical:
            known &= {Metrics.NEG_LOG_PERPLEXITY, *_OF_PIXELS, *self._own_metrics}
        wanted = [*of_problem, *self._own_metrics] if chosen is None else chosen
        always = [Metrics.NEG_LOG_PERPLEXITY, Metrics.ACC, Metrics.BITS_PER_DIM]
        return ["loss", *(name for name in dict.fromkeys([*always, *wanted]) if name in known)]

    def _measured(self, most_batches: int | None) -> Iterator[tuple[Any, ...]]:
        """Yields what `_sums` returns for each batch, and its targets, all in NumPy."""
        for batch in itertools.islice(iterate(self._batches), most_batches):
            yield *tf.nest.map_structure(np.asarray, self._measure(batch)), batch["targets"]

    def _sums(self, model: Model, batch: Features) -> tuple[Features, Tensor, Tensor]:
        output: Output = model(batch, training=False)
        logits, weights = output.logits, output.weights
        sums = {"loss": (tf.add_n(list(output.losses.values())), tf.reduce_sum(weights))}
        if model.own_metrics or not model.modalities:
            sums |= {name: output.measures[name] for name in model.own_metrics}
            return {name: tf.stack(pair) for name, pair in sums.items()}, weights, weights
        modality = model.modalities["targets"]
        targets = modality.by_position(batch["targets"])
        for name in self.names:
            if name in self._own_metrics:
                sums[name] = _own_metric(self._own_metrics[name], logits, targets, weights)
            elif name == Metrics.NEG_LOG_PERPLEXITY and not modality.is_categorical:
                nats = tf.reduce_sum(modality.surprise(logits, targets) * weights)
                sums[name] = -nats, tf.reduce_sum(weights)
            elif name in SUMMED_METRICS:
                sums[name] = SUMMED_METRICS[name](logits, targets, weights)
        predictions = tf.math.top_k(logits, 1).indices[..., 0] if self._needs_ids else targets
        return {name: tf.stack(pair) for name, pair in sums.items()}, predictions, weights

    def _likelihood_metrics(self, nats: float, targets: Sequence[np.ndarray]) -> dict[str, float]:
        names = LIKELIHOOD_METRICS.keys() & set(self.names) - self._own_metrics.keys()
        if not names:
            return {}
        encoder, problem = self._decoder.experiment.encoders["targets"], self._split.problem
        # As one stream, since `split_to_length` cuts an example in the middle of a word.
        stream = itertools.chain.from_iterable(row.tolist() for row in targets)
        units = count_units(stream, lambda ids: problem.natural_text(encoder.decode(ids)))
        return {name: LIKELIHOOD_METRICS[name](nats, units) for name in names}

    def _decoded_metrics(self, most_examples: int | None) -> dict[str, float]:
        names = [name for name in self.names if name in TEXT_METRICS]
        if not names:
            return {}
        examples = list(itertools.islice(self._split.unpacked_examples(), most_examples))
        sources = [example["inputs"].tolist() for example in examples]
        found = self._decoder.decode_ids(sources, self._options, quiet=True)
        outputs = [hypotheses[0].text for hypotheses in found]
        references = [self._decoder.text(example["targets"], self._options) for example in examples]
        return {name: TEXT_METRICS[name](outputs, references) for name in names}


def _own_metric(
    metric: Callable[..., Any], logits: Tensor, targets: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Calls a problem's metric with Tensor2Tensor's shapes: logits of rank 5, labels of rank 4."""
    scores, score_weights = metric(
        logits[:, :, None, None],
        targets[..., None, None],
        weights_fn=lambda _: weights[..., None, None],
    )
    scores = tf.cast(scores, tf.float32)
    score_weights = tf.cast(score_weights, tf.float32) + tf.zeros_like(scores)
    return tf.reduce_sum(scores * score_weights), tf.reduce_sum(score_weights)
