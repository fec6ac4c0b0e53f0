"""Measures a model on a split of its data."""

import collections
import contextlib
import functools
import itertools
import logging
import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops

from t2t import backend, settings
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.engine import manifest
from t2t.errors import UserError, did_you_mean
from t2t.hparams import parse_assignments
from t2t.inference import task_kind
from t2t.inference.loaded_model import LoadedModel
from t2t.io.summaries import SummaryWriter
from t2t.metrics.corpus import ID_METRICS, TEXT_METRICS
from t2t.metrics.masked import SUMMED_METRICS
from t2t.metrics.names import Metrics
from t2t.metrics.perplexity import LIKELIHOOD_METRICS, count_units
from t2t.metrics.tokenizers import ENGLISH_TOKENIZERS
from t2t.models.model import Model, Output
from t2t.pipeline.blocks import Batch
from t2t.pipeline.evaluation import EvaluationBatches, FewShapes
from t2t.pipeline.examples import Split
from t2t.pipeline.prefetch import Prefetched
from t2t.tensors import Features, Spec, Tensor

logger = logging.getLogger(__name__)

Scores = Mapping[str, float]

_ACCURACIES = {Metrics.ACC, Metrics.ACC_TOP5, Metrics.ACC_PER_SEQ}
# For targets that are arrays: each of these is a factor times the mean log-probability per value.
_ARRAY_METRICS = {Metrics.BITS_PER_DIM: -1 / math.log(2), Metrics.DMOL_PERPLEXITY: 1.0}
_ALWAYS_REPORTED = (Metrics.NEG_LOG_PERPLEXITY, Metrics.ACC, Metrics.BITS_PER_DIM)
_BATCHES_IN_FLIGHT = 4


class Evaluator:
    """Sums metrics over teacher-forced batches, and adds those of the model's own outputs."""

    def __init__(
        self,
        experiment: Experiment,
        model: Model,
        split_name: str,
        decode_overrides: str,
        make_decoder: Callable[[], LoadedModel],
        *,
        fixed_shapes: bool = False,
        batches_per_step: int = 1,
    ) -> None:
        problem, data_dir = experiment.problem, experiment.data_dir or ""
        self.model, self._experiment, self._batches_per_step = model, experiment, batches_per_step
        self._split = Split(problem, experiment.task, experiment.hparams, data_dir, split_name)
        self._batches = EvaluationBatches(self._split, fixed_shapes=fixed_shapes)
        self._few_shapes = FewShapes(self._batches.sequence_names, self._split.max_length)
        self._reads_logits = bool(model.modalities) and not model.own_metrics
        self._custom = problem.eval_metric_fns(experiment.hparams) if self._reads_logits else {}
        self.names = ["loss", *model.own_metrics]
        if self._reads_logits:
            self.names += _choose_metrics(model, problem.eval_metrics(), self._custom)
        self._outputs = task_kind.of(experiment).evaluator(
            task_kind.Evaluation(
                experiment, model, self._split, decode_overrides, tuple(self.names), make_decoder
            )
        )
        self.names += [name for name in self._outputs.names if name not in self.names]
        self._needs_ids = bool({*ID_METRICS, *LIKELIHOOD_METRICS} & set(self.names))
        self.decode_settings = settings.gin_decode_hparams() | parse_assignments(decode_overrides)
        # Examples with a label that training lacks are not stored. No model gets them right.
        self.known_label_share = manifest.known_label_share(
            data_dir, problem.dataset_filename(), split_name
        )
        self._word_tokenizer: dict[str, str] = {}
        self._has_more_batches = False
        # If the last evaluation left examples out: how many it read, and how many it decoded.
        self._partial: dict[str, int] = {}

    @property
    def tokenizers(self) -> dict[str, str]:
        """The tokenizer of each metric of text."""
        return {**self._outputs.tokenizers, **self._word_tokenizer}

    @property
    def details(self) -> dict[str, Any]:
        """What qualifies the last scores, under the keys that printed results give it."""
        unusual = {
            f"{metric}_tokenizer": name
            for metric, name in self.tokenizers.items()
            if name not in ENGLISH_TOKENIZERS
        }
        return unusual | ({"partial": True, **self._partial} if self._partial else {})

    @property
    def headline(self) -> str | None:
        """The metric that chooses the best checkpoint, unless a flag names one."""
        if self.model.headline_metric is None:
            return None
        if self._outputs.headline:
            return self._outputs.headline
        if self.model.own_metrics:
            return self.model.headline_metric
        return Metrics.ACC if self.model.task.is_classification else "loss"

    def evaluate(
        self, max_steps: int | None = None, max_decoded: int | None = None
    ) -> dict[str, float]:
        totals: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        predicted, expected, examples = [], [], 0
        for sums, predictions, weights, targets in self.measure(self._first_batches(max_steps)):
            for name, pair in sums.items():
                totals[name] += pair
            examples += len(weights)
            if self._needs_ids:
                for guess, truth, counted in zip(predictions, targets, weights > 0, strict=True):
                    predicted.append(guess[counted])
                    expected.append(truth.ravel()[counted])
        if not examples:
            raise UserError(
                f"The {self._split.name} data in {self._split.data_dir} has no examples."
            )

        scores = {name: total / max(count, 1e-9) for name, (total, count) in totals.items()}
        scores |= {name: scores[name] * self.known_label_share for name in _ACCURACIES & {*scores}}
        for name in ID_METRICS.keys() & set(self.names):
            scores[name] = ID_METRICS[name](predicted, expected)
        if self._reads_logits and Metrics.NEG_LOG_PERPLEXITY in totals:
            mean = scores[Metrics.NEG_LOG_PERPLEXITY]
            scores |= {name: mean * factor for name, factor in _ARRAY_METRICS.items()}
            scores |= self._likelihood_metrics(-totals[Metrics.NEG_LOG_PERPLEXITY][0], expected)
        max_decoded = max_decoded or (examples if self._has_more_batches else None)
        scores |= self._outputs.measure(max_decoded)
        self._partial = self._counts_if_partial(examples, max_decoded)
        return {name: float(scores[name]) for name in self.names}

    def measure(self, batches: Iterator[Batch]) -> Iterator[tuple[Any, ...]]:
        """Yields what `measure_batch` returns for each batch, and its targets, all in NumPy."""
        running: collections.deque[tuple[Any, np.ndarray]] = collections.deque()

        def oldest() -> tuple[Any, ...]:
            results, targets = running.popleft()
            sums, predictions, weights = backend.to_numpy(results)
            return sums, predictions[: len(targets)], weights[: len(targets)], targets

        pairs: Iterator[tuple[Batch, Batch]] = ((batch, batch) for batch in batches)
        if backend.HAS_STATIC_SHAPES:
            pairs = self._few_shapes.pad(batches, may_widen=self._ignores_padding())
        for batch, padded in pairs:
            targets = batch["targets"]
            extent = np.array([len(targets), targets[0].size])
            running.append((self._compiled(padded, extent), padded["targets"][: len(targets)]))
            if len(running) > _BATCHES_IN_FLIGHT:
                yield oldest()
        while running:
            yield oldest()

    def measure_batch(
        self, batch: Features, extent: Tensor = None
    ) -> tuple[Features, Tensor, Tensor]:
        """Returns a sum and a count per metric, the likeliest ids, and the targets' weights.

        `extent` holds the numbers of rows and of targets per row, before padding to a few shapes.
        """
        output: Output = self.model(batch, training=False)
        logits, weights = output.logits, output.weights
        sums = {"loss": (sum(output.losses.values()), ops.sum(weights))}
        if not self._reads_logits:
            sums |= {name: output.measures[name] for name in self.model.own_metrics}
            return {name: ops.stack(list(pair)) for name, pair in sums.items()}, weights, weights
        modality = self.model.modalities["targets"]
        targets = modality.by_position(batch["targets"])
        for name in self.names:
            if name in self._custom:
                metric = functools.partial(_custom_metric, self._custom[name])
                arguments = [logits, targets, weights, *[extent] * backend.HAS_STATIC_SHAPES]
                sums[name] = backend.call_tensorflow(metric, arguments, (Spec([]), Spec([])))
            elif name == Metrics.NEG_LOG_PERPLEXITY and not modality.is_categorical:
                nats = ops.sum(modality.negative_log_likelihood(logits, targets) * weights)
                sums[name] = -nats, ops.sum(weights)
            elif name in SUMMED_METRICS:
                sums[name] = SUMMED_METRICS[name](logits, targets, weights)
        predictions = ops.top_k(logits, 1)[1][..., 0] if self._needs_ids else targets
        return {name: ops.stack(list(pair)) for name, pair in sums.items()}, predictions, weights

    def log_scores(self, step: int, scores: Scores) -> None:
        notes = {metric: f" (tokenizer {name})" for metric, name in self.tokenizers.items()}
        listing = ", ".join(f"{key} {one:.4f}{notes.get(key, '')}" for key, one in scores.items())
        counts = ", ".join(f"{n:,} {key.replace('_', ' ')}" for key, n in self._partial.items())
        note = f" This is a partial evaluation, of {counts}." if counts else ""
        logger.info("Evaluation at step %d: %s.%s", step, listing, note)

    def record_scores(self, step: int, scores: Scores) -> None:
        """Writes them for TensorBoard, under Tensor2Tensor's tags."""
        run, subfolder = self._experiment, "eval_train" if self._split.name == "train" else "eval"
        problem = run.hparams.get("overload_eval_metric_name") or run.problem_name
        tags = {key: key if key == "loss" else f"metrics-{problem}/targets/{key}" for key in scores}
        with SummaryWriter(os.path.join(run.folder, subfolder)) as writer:
            writer.scalars({tags[key]: value for key, value in scores.items()}, step)

    def record_samples(self, step: int, count: int) -> None:
        """Writes some of the model's outputs for TensorBoard, if they suit it."""
        if count:
            self._outputs.record_samples(step, count)

    @functools.cached_property
    def _compiled(self) -> Callable[..., Any]:
        filler = {"is_example": Spec([None], "bool")} if backend.HAS_STATIC_SHAPES else {}
        specs = [self._batches.spec | filler, Spec([2], "int32")]
        return backend.function(self.measure_batch, [self.model], specs)

    def _ignores_padding(self) -> bool:
        """Whether wider batches give the same scores."""
        # Tensor2Tensor's classifiers and regressors pooled over padding.
        if self.model.task.is_classification or self.model.task.is_regression:
            return not self.model.repeats_original_scores
        modality = self.model.modalities.get("targets")
        if modality is None or "targets" not in self._batches.sequence_names:
            return True
        return not np.any(modality.counted(ops.zeros((1, 1), "int32")))

    def _first_batches(self, max_steps: int | None) -> Iterator[Batch]:
        with contextlib.closing(Prefetched(self._batches, depth=2)) as batches:
            yield from itertools.islice(batches, max_steps and max_steps * self._batches_per_step)
            self._has_more_batches = next(batches, None) is not None

    def _counts_if_partial(self, examples: int, max_decoded: int | None) -> dict[str, int]:
        is_partial, counts = self._has_more_batches, {"examples": examples}
        may_have_more = is_partial or self._split.problem.packed_length
        if self._outputs.names and max_decoded and (may_have_more or examples > max_decoded):
            head = itertools.islice(self._split.unpacked_examples(), max_decoded + 1)
            found = sum(1 for _ in head)
            counts["decoded_examples"] = min(found, max_decoded)
            is_partial |= found > max_decoded
        return counts if is_partial else {}

    def _likelihood_metrics(self, nats: float, targets: Sequence[np.ndarray]) -> dict[str, float]:
        names = LIKELIHOOD_METRICS.keys() & set(self.names) - self._custom.keys()
        if not names:
            return {}
        encoder, problem = self._experiment.encoders["targets"], self._split.problem
        # As one stream, since `split_to_length` cuts an example in the middle of a word.
        stream = itertools.chain.from_iterable(row.tolist() for row in targets)
        units = count_units(stream, lambda ids: problem.natural_text(encoder.decode(ids)))
        if Metrics.WORD_PERPLEXITY in names:
            self._word_tokenizer = {Metrics.WORD_PERPLEXITY: units.tokenizer}
        return {name: LIKELIHOOD_METRICS[name](nats, units) for name in names}


def _choose_metrics(model: Model, listed: Sequence[str], custom: Collection[str]) -> list[str]:
    """Returns the metrics that gin names, or else the problem's, if they suit the targets."""
    known = {*SUMMED_METRICS, *ID_METRICS, *TEXT_METRICS, *LIKELIHOOD_METRICS, *_ARRAY_METRICS}
    known.update(custom)
    from_gin = settings.TrainingParts().metrics
    wanted = [*listed, *custom] if from_gin is None else from_gin
    if Metrics.BLEU in wanted:
        wanted = [*wanted, Metrics.CHRF]
    for name in wanted:
        if name not in known and from_gin:
            raise UserError(f"Unknown metric {name!r}.{did_you_mean(name, known)}")
        if name not in known:
            logger.warning("t2t lacks the metric %s, and leaves it out.", name)
    task = model.task
    targets_are_arrays = "targets" in task.shapes
    if task.is_classification or (task.shapes and not task.is_speech) or not task.has_inputs:
        known -= TEXT_METRICS.keys()
    if task.is_classification or targets_are_arrays:
        known -= LIKELIHOOD_METRICS.keys() - set(custom)
    if not targets_are_arrays:
        known -= _ARRAY_METRICS.keys()
    if not model.modalities["targets"].is_categorical:
        known &= {Metrics.NEG_LOG_PERPLEXITY, *_ARRAY_METRICS, *custom}
    return [name for name in dict.fromkeys([*_ALWAYS_REPORTED, *wanted]) if name in known]


def _custom_metric(
    metric: Callable[..., Any],
    logits: Tensor,
    targets: Tensor,
    weights: Tensor,
    extent: Tensor = None,
) -> tuple[Tensor, Tensor]:
    """Calls a problem's metric with Tensor2Tensor's shapes: logits of rank 5, labels of rank 4."""
    import tensorflow as tf

    if extent is not None:  # A metric need not heed the weights.
        logits, targets, weights = (x[: extent[0], : extent[1]] for x in (logits, targets, weights))
    scores, score_weights = metric(
        logits[:, :, None, None],
        targets[..., None, None],
        weights_fn=lambda _: weights[..., None, None],
    )
    scores = tf.cast(scores, tf.float32)
    score_weights = tf.cast(score_weights, tf.float32) + tf.zeros_like(scores)
    return tf.reduce_sum(scores * score_weights), tf.reduce_sum(score_weights)
