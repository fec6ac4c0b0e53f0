"""Measures a model on a split of its data."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t import settings
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.engine import manifest
from t2t.errors import UserError
from t2t.hparams import parse_assignments
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.tensorflow_engine import TensorFlowEngine
from t2t.metrics.corpus import ID_METRICS, TEXT_METRICS
from t2t.metrics.masked import SUMMED_METRICS
from t2t.metrics.names import Metrics
from t2t.metrics.perplexity import LIKELIHOOD_METRICS, count_units
from t2t.metrics.tokenizers import ENGLISH_TOKENIZERS
from t2t.models.model import Model, Output
from t2t.pipeline.batches import evaluation_batches
from t2t.pipeline.examples import Split, iterate
from t2t.tasks.text.evaluation import TextEvaluator
from t2t.tensors import Features, Tensor
from t2t.training.metric_choice import PIXEL_METRICS, choose_metrics
from t2t.training.output_evaluators import OutputEvaluator, output_evaluator_of

_ACCURACIES = {Metrics.ACC, Metrics.ACC_TOP5, Metrics.ACC_PER_SEQ}


class Evaluator:
    """Sums metrics over batches with given targets, and adds those of the model's judge."""

    _batches_per_step = 1

    def __init__(
        self, experiment: Experiment, model: Model, split_name: str, decode_overrides: str = ""
    ) -> None:
        problem = experiment.problem
        self._experiment, self._model = experiment, model
        self._split = Split(
            problem, experiment.task, experiment.hparams, experiment.data_dir or "", split_name
        )
        self._batches = evaluation_batches(self._split)
        self._reads_logits = bool(model.modalities) and not model.own_metrics
        self._custom: dict[str, Callable[..., Any]] = {}
        self.names = ["loss", *model.own_metrics]
        if self._reads_logits:
            self._custom = problem.eval_metric_fns(experiment.hparams)
            self.names += choose_metrics(model, problem.eval_metrics(), self._custom)
        self._output_evaluator: OutputEvaluator | None
        if decoded := [name for name in self.names if name in TEXT_METRICS]:
            self._output_evaluator = TextEvaluator(
                self._make_decoder(), decoded, self._split, decode_overrides
            )
        else:
            self._output_evaluator = output_evaluator_of(
                experiment, model, self._split, decode_overrides
            )
            self.names += self._output_evaluator.names if self._output_evaluator else []
        self._needs_ids = bool({*ID_METRICS, *LIKELIHOOD_METRICS} & set(self.names))
        measure = functools.partial(self._sums, model)
        self._measure = tf.function(measure, [self._batches.element_spec], autograph=False)
        self._decode_overrides = decode_overrides
        # Examples with a label that training lacks are not stored. No model gets them right.
        self.known_label_share = manifest.known_label_share(
            self._split.data_dir, problem.dataset_filename(), split_name
        )
        self._word_tokenizer: dict[str, str] = {}
        self._has_more_batches = False
        # If the last evaluation left examples out: how many it read, and how many it decoded.
        self.partial: dict[str, int] = {}

    @property
    def tokenizers(self) -> dict[str, str]:
        """Those of the metrics of text, by metric."""
        return {
            **(self._output_evaluator.tokenizers if self._output_evaluator else {}),
            **self._word_tokenizer,
        }

    @property
    def details(self) -> dict[str, Any]:
        """What a reader of the last scores must know, under the keys that results give it."""
        unusual = {
            f"{metric}_tokenizer": name
            for metric, name in self.tokenizers.items()
            if name not in ENGLISH_TOKENIZERS
        }
        return unusual | ({"partial": True, **self.partial} if self.partial else {})

    @property
    def decode_settings(self) -> dict[str, Any]:
        """What the flag and gin change in the judge's decoding."""
        return settings.gin_decode_hparams() | parse_assignments(self._decode_overrides)

    @property
    def headline(self) -> str | None:
        """The metric that chooses the best checkpoint, unless a flag names one."""
        if self._model.headline_metric is None:
            return None
        if self._output_evaluator and self._output_evaluator.headline:
            return self._output_evaluator.headline
        if self._model.own_metrics:
            return self._model.headline_metric
        return Metrics.ACC if self._model.task.is_classification else "loss"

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
            name: results[name] * self.known_label_share for name in _ACCURACIES & {*results}
        }
        results |= {
            name: ID_METRICS[name](predicted, wanted) for name in self.names if name in ID_METRICS
        }
        if self._reads_logits and Metrics.NEG_LOG_PERPLEXITY in totals:
            mean = results[Metrics.NEG_LOG_PERPLEXITY]
            results |= {name: mean * factor for name, factor in PIXEL_METRICS.items()}
            results |= self._likelihood_metrics(-totals[Metrics.NEG_LOG_PERPLEXITY][0], wanted)
        most_decoded = most_decoded or (examples if self._has_more_batches else None)
        if self._output_evaluator:
            results |= self._output_evaluator.measure(most_decoded)
        self.partial = self._counts_if_partial(examples, most_decoded)
        return {name: float(results[name]) for name in self.names}

    def record_samples(self, step: int, count: int) -> None:
        """If the model generates images or frames, TensorBoard gets some."""
        if self._output_evaluator and count:
            self._output_evaluator.record_samples(step, count)

    def _counts_if_partial(self, examples: int, most_decoded: int | None) -> dict[str, int]:
        is_partial, counts = self._has_more_batches, {"examples": examples}
        may_have_more = is_partial or self._split.problem.packed_length
        decodes = self._output_evaluator and self._output_evaluator.names
        if decodes and most_decoded and (may_have_more or examples > most_decoded):
            head = itertools.islice(self._split.unpacked_examples(), most_decoded + 1)
            found = sum(1 for _ in head)
            counts["decoded_examples"] = min(found, most_decoded)
            is_partial |= found > most_decoded
        return counts if is_partial else {}

    def _first_batches(self, most_steps: int | None) -> Iterator[dict[str, np.ndarray]]:
        batches = iterate(self._batches)
        yield from itertools.islice(batches, most_steps and most_steps * self._batches_per_step)
        self._has_more_batches = next(batches, None) is not None

    def _make_decoder(self) -> LoadedModel:
        return LoadedModel(self._experiment, TensorFlowEngine([self._model]), step=0)

    def _measured(self, most_batches: int | None) -> Iterator[tuple[Any, ...]]:
        """Yields what `_sums` returns for each batch, and its targets, all in NumPy."""
        for batch in self._first_batches(most_batches):
            yield *tf.nest.map_structure(np.asarray, self._measure(batch)), batch["targets"]

    def _sums(self, model: Model, batch: Features) -> tuple[Features, Tensor, Tensor]:
        output: Output = model(batch, training=False)
        logits, weights = output.logits, output.weights
        sums = {"loss": (tf.add_n(list(output.losses.values())), tf.reduce_sum(weights))}
        if not self._reads_logits:
            sums |= {name: output.measures[name] for name in model.own_metrics}
            return {name: tf.stack(pair) for name, pair in sums.items()}, weights, weights
        modality = model.modalities["targets"]
        targets = modality.by_position(batch["targets"])
        for name in self.names:
            if name in self._custom:
                sums[name] = _custom_metric(self._custom[name], logits, targets, weights)
            elif name == Metrics.NEG_LOG_PERPLEXITY and not modality.is_categorical:
                nats = tf.reduce_sum(modality.surprise(logits, targets) * weights)
                sums[name] = -nats, tf.reduce_sum(weights)
            elif name in SUMMED_METRICS:
                sums[name] = SUMMED_METRICS[name](logits, targets, weights)
        predictions = tf.math.top_k(logits, 1).indices[..., 0] if self._needs_ids else targets
        return {name: tf.stack(pair) for name, pair in sums.items()}, predictions, weights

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


def _custom_metric(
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
