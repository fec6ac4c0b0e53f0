"""What `t2t.load` returns for BERT."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators import truncation
from t2t.data_generators.own_files import passage_windows
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import batching, limits
from t2t.inference.attention import Attention
from t2t.inference.engine import asks_to_sample
from t2t.inference.loaded_model import Hypothesis, LoadedModel
from t2t.inference.tensorflow_engine import TensorFlowEngine, traced
from t2t.models.bert import graphs
from t2t.models.bert.model import Bert
from t2t.pipeline.examples import Split
from t2t.text.text_encoder import EOS_ID
from t2t.text.wordpiece_encoder import CLASS_ID, FIRST_PIECE_ID, MASK, MASK_ID, SEPARATOR_ID

_IDS = tf.TensorSpec([None], tf.int32)


def loaded(run: Experiment, models: Sequence[Any], step: int, use_xla: bool) -> LoadedModel:
    if run.task.is_classification:
        return BertClassifier(run, TensorFlowEngine(models, use_xla), step)
    if len(models) > 1:
        raise UserError("Of the runs of bert, only classifiers can form an ensemble.")
    return (AnswerFinder if run.task.finds_spans else MaskFiller)(run, models[0], step)


class BertClassifier(LoadedModel):
    def attend(self, text: str, target: str | None, options: HParams, limit: int) -> Attention:
        attention = super().attend(text, target, options, limit)
        room = self.experiment.hparams.max_positions - 2
        read = truncation.longest_first(attention.inputs[:-1], room)
        return dataclasses.replace(attention, inputs=[CLASS_ID, *read, EOS_ID])


class _TextByText(LoadedModel):
    """Runs each text alone, so nothing is padded, and as many at once as there are workers."""

    _JOB: str

    def __init__(self, run: Experiment, model: Bert, step: int) -> None:
        super().__init__(run, TensorFlowEngine([model]), step)
        self._model = model
        self._pieces = run.encoders["targets"]

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        if prefixes is not None or asks_to_sample(options):
            raise UserError(f"This model {self._JOB}. It neither samples nor takes prefixes.")
        encoded = [self._encoded(text, line) for line, text in enumerate(texts)]
        limit = limits.input_limit(options, self.experiment)
        may_cut = options.max_input_size > 0
        limits.fit([ids for ids, _ in encoded], range(len(texts)), limit, self.experiment, may_cut)
        # Not the ids that `fit` returns, since the places need each text's start.
        encoded = [([*ids[: limit - 1], EOS_ID], places) for ids, places in encoded]
        for line, (ids, _) in enumerate(encoded):
            self._check(ids, line)
        graph = self._graph  # Traced before the threads start.

        def decode(batch: list[int]) -> list[list[Hypothesis]]:
            return [
                self._decode(graph, texts[line], *encoded[line], options)
                if texts[line].strip()
                else [Hypothesis("", 0.0)]
                for line in batch
            ]

        with batching.progress_of("Decoding", len(texts), "lines") as bar:
            lines = [[line] for line in range(len(texts))]
            return batching.run_batches(decode, lines, self._engine.workers, bar)

    def score_texts(self, sources: Sequence[str], targets: Sequence[str], _: HParams) -> NoReturn:
        raise UserError(f"This model {self._JOB}, and does not score given texts.")

    def check_alignments(self, options: HParams) -> NoReturn:
        raise UserError(f"This model {self._JOB}, and gives no alignments.")

    def attend(self, text: str, target: str | None, options: HParams, limit: int) -> NoReturn:
        raise UserError(f"This model {self._JOB}. The attention view shows bert's classifiers.")

    @functools.cached_property
    def _graph(self) -> Any:
        raise NotImplementedError

    def _decode(
        self, graph: Any, text: str, ids: list[int], places: list[Any], options: HParams
    ) -> list[Hypothesis]:
        raise NotImplementedError

    def _check(self, ids: list[int], line: int) -> None:
        """Refuses a text that the model cannot read."""

    def _encoded(self, text: str, line: int) -> tuple[list[int], list[Any]]:
        try:
            return self._pieces.encode_with_places(text)
        except UserError as error:
            raise UserError(f"Cannot encode line {line + 1}: {error}") from error


class MaskFiller(_TextByText):
    """Returns a text with a piece in the place of each [MASK], and the rest as it was typed."""

    _JOB = f"fills in {MASK}"

    def stored_cases(self, split_name: str) -> Iterator[tuple[str, list[str]]]:
        """Yields each text with its middle piece hidden, and whole."""
        run = self.experiment
        split = Split(run.problem, run.task, run.hparams, run.data_dir or "", split_name)
        for ids in (example["targets"].tolist() for example in split.unpacked_examples()):
            text = self._pieces.decode(ids)
            if ordinary := [n for n, id_ in enumerate(ids) if id_ >= FIRST_PIECE_ID]:
                ids[ordinary[len(ordinary) // 2]] = MASK_ID
            yield self._pieces.decode(ids), [text]

    @functools.cached_property
    def _graph(self) -> Any:
        return traced(
            functools.partial(graphs.likeliest_pieces, self._model),
            _IDS,
            tf.TensorSpec([], tf.int32),
        )

    def _decode(
        self, graph: Any, text: str, ids: list[int], places: list[Any], options: HParams
    ) -> list[Hypothesis]:
        count = options.beam_size if options.return_beams else 1
        pieces, log_probs = graph(tf.constant(ids), tf.constant(count))
        parts = text.split(MASK, len(pieces))
        best = [Hypothesis(parts[0], 0.0)]
        for some, scores, rest in zip(pieces.numpy(), log_probs.numpy(), parts[1:], strict=True):
            longer = [
                Hypothesis(
                    _joined(start, self._pieces.as_written(id_)) + rest, total + float(score)
                )
                for start, total in best
                for id_, score in zip(some, scores, strict=True)
            ]
            best = sorted(longer, key=lambda one: -one.score)[:count]
        return best


class AnswerFinder(_TextByText):
    """Takes a question, a tab and a passage. Returns a stretch of the passage, or "" for none."""

    _JOB = "finds answers"

    def stored_cases(self, split_name: str) -> Iterator[tuple[str, list[str]]]:
        """A question that decoding would refuse is shortened, so that it still counts."""
        most = passage_windows.question_limit(self.experiment.hparams)
        for text, answers in self.experiment.problem.cases(self.experiment.data_dir, split_name):
            question, _, passage = text.partition("\t")
            _, places = self._pieces.encode_with_places(f"{question}\t")
            kept = question[: places[most][0]] if len(places) > most + 1 else question
            yield f"{kept}\t{passage}", answers

    def _check(self, ids: list[int], line: int) -> None:
        most = passage_windows.question_limit(self.experiment.hparams)
        if len(ids) > 1 and SEPARATOR_ID not in ids[: most + 1]:
            raise UserError(
                f"The question on line {line + 1} leaves no room for its passage. It may have "
                f"{most} tokens, and fewer than max_input_size."
            )

    @functools.cached_property
    def _graph(self) -> Any:
        return traced(functools.partial(graphs.best_answer, self._model), _IDS)

    def _decode(
        self, graph: Any, text: str, ids: list[int], places: list[Any], options: HParams
    ) -> list[Hypothesis]:
        span, probability = graph(tf.constant(ids))
        start, end = span.numpy()
        answer = text[places[start][0] : places[end - 1][1]] if start < end else ""
        return [Hypothesis(answer, float(probability))]


def _joined(text: str, written: str) -> str:
    """A later piece of a word joins the word before it."""
    return text + written[1:] if written.startswith(" ") else text.rstrip(" ") + written
