"""How long the training examples are, and what else of them decides how t2t trains and decodes."""

import dataclasses
import itertools
import logging
from typing import Any, Self

import numpy as np

from t2t import registry
from t2t.data_generators import inspection
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import Problem
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.metrics.names import Metrics
from t2t.text import markup, sentences

logger = logging.getLogger(__name__)

# The values of max_length that hparams sets inherit, which therefore say nothing about the data.
GENERIC_MAX_LENGTHS = (0, 256)

# Shards are shuffled, so their start is a fair sample.
_SAMPLE_EXAMPLES, _SAMPLE_IDS, _SAMPLE_TEXTS = 50_000, 20_000_000, 500
# The cost of attention is quadratic in the length. Rare outliers are kept up to the first of these
# lengths, and no example is kept beyond the second.
_CHEAP_LENGTH, _MAX_LENGTH = 1024, 4096
_MAX_SKIPPED_SHARE = 0.01
# A batch that suits a CPU leaves an accelerator idle, but an epoch needs enough updates.
_ACCELERATOR_BATCH_TOKENS, _MIN_BATCHES_PER_EPOCH = 8192, 40


@dataclasses.dataclass(frozen=True)
class Lengths:
    """The lengths of the examples that training reads, in ids, including the EOS."""

    inputs: int  # The longest, or 0 for a language model.
    targets: int
    extra: int  # The most by which a target is longer than its input.
    multi_sentence: float  # The share of the inputs that hold several sentences.
    sets_max_length: bool = False  # Whether max_length follows the data, or was the user's choice.
    ratio: float = 1.0  # The median of a target's length over its input's.
    markup: list[str] = dataclasses.field(default_factory=list)  # See `text.markup.usual`.
    are_trees: bool = False  # Whether the targets are measured by bracket F1.


@dataclasses.dataclass(frozen=True)
class Sample:
    """The first training examples of a text problem."""

    problem: Problem
    task: Task
    inputs: np.ndarray  # Lengths, [examples].
    targets: np.ndarray
    labels: np.ndarray  # All 0 unless the targets are classes.
    texts: list[str]  # The first inputs.
    are_trees: bool

    @classmethod
    def read(cls, problem: Problem, task: Task, data_dir: str) -> Self | None:
        """Returns None unless the shards hold sequences of ids under the usual names."""
        kinds = {*task.modalities.values()} - {ModalityType.CLASS_LABEL}
        if task.shapes or task.finds_spans or not all(kind.startswith("symbol") for kind in kinds):
            return None
        sources: list[list[int]] = []
        rows, ids = [], 0
        examples = inspection.stored_examples(problem, data_dir, "train")
        for example in itertools.islice(examples, _SAMPLE_EXAMPLES):
            source: list[Any] | None = example.get("inputs") if task.has_inputs else []
            target = example.get("targets")
            if source is None or not target or not isinstance((source or target)[0], int):
                return None
            rows.append((len(source), len(target), target[0] if task.is_classification else 0))
            if len(sources) < _SAMPLE_TEXTS and source:
                sources.append(source)
            if (ids := ids + len(source) + len(target)) > _SAMPLE_IDS:
                break
        if not rows:
            return None
        encoder = problem.get_hparams().vocabulary.get("inputs")
        inputs, targets, labels = np.array(rows).T
        shown = (inspection.shown(ids, encoder) for ids in sources)
        texts = [text if isinstance(text, str) else "" for text in shown]
        are_trees = Metrics.BRACKET_F1 in problem.eval_metrics()
        return cls(problem, task, inputs, targets, labels, texts, are_trees)

    def lengths(self, hparams: HParams, sets_max_length: bool = False) -> Lengths:
        inputs, targets, longest = self._preprocessed(hparams)
        limit = self.problem.max_length(hparams)
        if self.task.has_inputs and (fits := longest <= limit).any():
            inputs, targets = inputs[fits], targets[fits]
        inputs, targets = np.minimum(inputs, limit), np.minimum(targets, limit)
        several = sum(len(sentences.split(text)) > 1 for text in self.texts)
        return Lengths(
            int(inputs.max()),
            int(targets.max()),
            int((targets - inputs).max()),
            several / max(len(self.texts), 1),
            sets_max_length,
            float(np.median(targets / np.maximum(inputs, 1))),
            markup.usual(self.texts),
            self.are_trees,
        )

    def raise_max_length(self, hparams: HParams) -> None:
        """Makes room for all examples but rare outliers. Refuses data that would be lost."""
        problem, before = self.problem, self.problem.max_length(hparams)
        hook = type(problem).preprocess_example
        # A language model with its own preprocessing cuts its text into pieces.
        if not self.task.has_inputs and hook is not Problem.preprocess_example:
            return
        if problem.max_length(hparams.replace(max_length=before + 1)) == before:
            return  # The problem has a limit of its own.
        longest = self._preprocessed(hparams)[2]
        usual = _MAX_LENGTH if self.task.is_classification else 2 * np.quantile(longest, 0.999)
        limit = max(before, int(np.clip(usual, _CHEAP_LENGTH, _MAX_LENGTH)))
        if registry.is_built_in(hook):  # A user's hook may shorten what is stored.
            self._refuse_losses(longest, limit)
        if (needed := int(longest[longest <= limit].max(initial=0))) > before:
            logger.info("max_length rises from %d to %d, to fit the data.", before, needed)
            hparams.max_length = needed

    def accelerator_batch_size(self, hparams: HParams) -> int:
        """Doubles a `batch_size` in tokens for as long as the data is large enough."""
        size, tokens = hparams.batch_size, self._preprocessed(hparams)[2].sum()
        limit = min(_ACCELERATOR_BATCH_TOKENS, tokens // _MIN_BATCHES_PER_EPOCH)
        while 2 * size <= limit and not hparams.use_fixed_batch_size:
            size *= 2
        return size

    def batches_per_epoch(self, hparams: HParams, examples: int) -> float:
        tokens = 1 if hparams.use_fixed_batch_size else self._preprocessed(hparams)[2].mean()
        return examples * tokens / hparams.batch_size

    def _preprocessed(self, hparams: HParams) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lengths of inputs and targets, and of the longer as `max_length` counts it."""

        def cut(lengths: np.ndarray, key: str) -> np.ndarray:
            return np.minimum(lengths, hparams.get(key)) if hparams.get(key, 0) > 0 else lengths

        inputs = cut(self.inputs, "max_input_seq_length")
        prepended = inputs + 1 if hparams.get("prepend_mode", "none") != "none" else 0
        whole = cut(self.targets + prepended, "max_target_seq_length")
        return inputs, whole - prepended, np.maximum(inputs, whole)

    def _refuse_losses(self, longest: np.ndarray, limit: int) -> None:
        fits = longest <= limit
        _, classes, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        lost = np.bincount(classes, ~fits) / counts
        if 1 - fits.mean() > _MAX_SKIPPED_SHARE or lost.max() > 0.5:
            raise UserError(
                f"{(~fits).sum():,} of {len(fits):,} training examples are longer than "
                f"{limit:,} ids, and training would skip them. With --hparams, "
                f"max_length={longest.max()} reads them whole, which takes much memory; "
                "max_input_seq_length=N and max_target_seq_length=N keep their first N ids; and "
                "split_to_length=N cuts a language model's text into pieces."
            )
