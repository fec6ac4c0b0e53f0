"""A model of several tasks as `t2t.load` returns it. `multiproblem_task_id` chooses the task."""

import dataclasses
import itertools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.task import Subtask, Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import batching, limits, records
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.engine import asks_to_sample
from t2t.inference.hypotheses import NO_OUTPUT, Hypothesis
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions, format_records
from t2t.tasks.scoring.scorer import score_ids
from t2t.tasks.text import decoding
from t2t.text.text_encoder import EOS_ID

_TOKENS_PER_BATCH = 4096


class MultiTaskModel(LoadedModel):
    """Below `decode_ids`, it is a language model whose prompt is an input and a task's id."""

    purpose = "has several tasks"
    searches = True

    def score(
        self, inputs: Iterable[str], targets: Iterable[str] | None = None, **options: Any
    ) -> list[float]:
        """Returns the log-probability of each target or label, for the task that options choose."""
        if targets is None and chosen(self.experiment, self._options(options)).has_inputs:
            raise UserError("This task scores targets given inputs: score(inputs, targets).")
        with_task = type(self)(self.experiment, self.engine, self.step)
        with_task.defaults = self.defaults | options
        return LoadedModel.score(with_task, inputs, targets)

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        subtask = chosen(self.experiment, options)
        if not subtask.has_inputs:
            return super().decode_texts(texts, prefixes, options)
        if prefixes is not None and (subtask.labels or len(prefixes) != len(texts)):
            raise UserError("Each input needs one prefix, and a task with labels takes none.")
        lines = [line for line, text in enumerate(texts) if text.strip()]
        forced = [self.encoding.prefix(prefixes[n] if prefixes else "", n) for n in lines]
        self.encoding.check_targets([one.ids for one in forced], lines, options)
        sources = self._inputs([texts[line] for line in lines], lines, options)
        found = dict(zip(lines, self.decode_ids(sources, options, forced, lines), strict=True))
        return [found.get(line, [NO_OUTPUT]) for line in range(len(texts))]

    def decode_ids(
        self, sources: Sequence[list[int]], options: HParams, *args: Any, **kwargs: Any
    ) -> list[list[Hypothesis]]:
        """`sources` have neither an EOS nor the id of the task."""
        subtask = chosen(self.experiment, options)
        prompts = [self._prompt(subtask, ids, options) for ids in sources]
        if subtask.labels:
            return self._classify(subtask, prompts, options)
        return super().decode_ids(prompts, options, *args, **kwargs)

    def score_texts(
        self, sources: Sequence[str], targets: Sequence[str], options: HParams
    ) -> list[tuple[float, int]]:
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources)} inputs and {len(targets)} targets.")
        subtask, lines = chosen(self.experiment, options), range(len(sources))
        if subtask.has_inputs:
            encoded = self._inputs(sources, lines, options)
        else:
            encoded = self.encoding.sources(sources, lines, options, is_scoring=True)
        ids = [self._target(subtask, text, line) for line, text in enumerate(targets)]
        self.encoding.check_targets(ids, lines, options)
        prompts = [self._prompt(subtask, source, options) for source in encoded]
        return list(zip(score_ids(self, prompts, ids, options), map(len, ids), strict=True))

    def _options(self, given: dict[str, Any]) -> HParams:
        return decode_hparams("", self.defaults, **given)

    def _inputs(
        self, texts: Sequence[str], lines: Sequence[int], options: HParams
    ) -> list[list[int]]:
        run = self.experiment
        kept = kept_input(run, chosen(run, options), options)
        sources = [
            self.encoding.ids("targets", text.strip(), line)[:kept]
            for text, line in zip(texts, lines, strict=True)
        ]
        return limits.fit(sources, lines, limits.input_limit(options, run), run, may_cut=False)

    def _prompt(self, subtask: Subtask, ids: list[int], options: HParams) -> list[int]:
        if subtask.has_inputs:
            return [*ids[: kept_input(self.experiment, subtask, options)], subtask.id]
        return [subtask.id, *ids]

    def _target(self, subtask: Subtask, text: str, line: int) -> list[int]:
        if not subtask.labels:
            return [*self.encoding.ids("targets", text, line), EOS_ID]
        if text not in subtask.labels:
            raise UserError(f"Line {line + 1}: {text[:40]!r} is not a label of {subtask.name}.")
        return [subtask.first_label_id + subtask.labels.index(text)]

    def _classify(
        self, subtask: Subtask, prompts: list[list[int]], options: HParams
    ) -> list[list[Hypothesis]]:
        """Only the task's labels compete. As ids, a label is its name in the vocabulary."""
        if asks_to_sample(options):
            raise UserError(f"The task {subtask.name} gives labels, and does not sample.")
        names: Sequence[str] = subtask.labels
        if options.identity_output:
            names = [self.text(ids, options) for ids in spelled_labels(self.experiment, subtask)]

        def rank(batch: list[int]) -> list[list[Hypothesis]]:
            found = self.engine.next_log_probs([self.encoding.request(prompts[n]) for n in batch])
            log_probs = found[:, subtask.first_label_id :][:, : len(names)]
            chances = np.exp(log_probs - np.logaddexp.reduce(log_probs, axis=1, keepdims=True))
            order = np.argsort(-chances, kind="stable")[:, : None if options.return_beams else 1]
            return [
                [Hypothesis(names[label], float(row[label])) for label in labels]
                for row, labels in zip(chances, order, strict=True)
            ]

        lengths = list(map(len, prompts))
        batches = batching.batches_by_length(lengths, options.batch_size, _TOKENS_PER_BATCH)
        return batching.run_batches(rank, batches, self.engine.workers, "Decoding")


def chosen(run: Experiment, options: HParams) -> Subtask:
    """Takes a task's id or its index. Without either, a primary language model is the task."""
    wanted, subtasks = options.multiproblem_task_id, run.task.subtasks
    for index, subtask in enumerate(subtasks):
        if wanted in (index, subtask.id) or (wanted, index, subtask.has_inputs) == (-1, 0, False):
            return subtask
    listing = "".join(f"\n  {n} or {one.id}: {one.name}" for n, one in enumerate(subtasks))
    raise UserError(f"Choose a task with the decode hparam multiproblem_task_id:{listing}")


def kept_input(run: Experiment, subtask: Subtask, options: HParams) -> int:
    """How many of an input's first ids are read. Training cut its inputs in the same way."""
    hparams = run.hparams
    cuts = [options.max_input_size - 1, hparams.max_input_seq_length - 1]
    cuts += [] if subtask.labels else [hparams.multiproblem_max_input_length]
    return min((cut for cut in cuts if cut > 0), default=sys.maxsize)


def spelled_labels(run: Experiment, subtask: Subtask) -> list[list[int]]:
    """Returns the name of each label as ids with an EOS, which any client of an export decodes."""
    encoder = run.encoders["targets"]
    spelled = [list(map(int, encoder.encode(label))) for label in subtask.labels]
    if tuple(map(encoder.decode, spelled)) != subtask.labels:
        raise UserError(f"The vocabulary cannot spell the labels of {subtask.name}.")
    return [[*ids, EOS_ID] for ids in spelled]


def export_options(run: Experiment, options: HParams) -> HParams:
    """An export serves one task."""
    subtask = chosen(run, options)
    if subtask.labels and (options.return_beams or asks_to_sample(options)):
        raise UserError(f"An export of {subtask.name} gives the likeliest label alone.")
    if subtask.has_inputs and options.max_input_size > 0:  # A server would keep an input's end.
        raise UserError("Give --hparams=multiproblem_max_input_length=N, not max_input_size.")
    return options.replace(multiproblem_task_id=subtask.id)


def decode_split(
    model: MultiTaskModel, split_name: str | None, options: HParams, output: OutputOptions
) -> None:
    """Decodes the chosen task's stored examples. A language model gets the first half of each."""
    run, split = model.experiment, model.split(split_name or "eval")
    subtask = chosen(run, options)
    problem = run.problem.task_list[run.task.subtasks.index(subtask)]
    own = dataclasses.replace(split, problem=problem, task=Task.of(problem, split.hparams))
    share = itertools.islice(own.unpacked_examples(), options.shard_id, None, options.shards)
    count = options.num_samples if options.num_samples >= 0 else None
    examples = list(itertools.islice(share, count)) * options.num_decodes
    sources = [
        (one["inputs"][:-1] if subtask.has_inputs else one["targets"][: len(one["targets"]) // 2])
        .ravel()
        .tolist()
        for one in examples
    ]
    results = model.decode_ids(sources, options)
    texts = [records.flat(model.text(ids, options), options.delimiter) for ids in sources]
    targets = [
        subtask.labels[ids[0]] if subtask.labels else model.text(ids, options)
        for ids in (one["targets"] for one in examples)
    ]
    columns = {
        "inputs": texts,
        "decodes": format_records(model, texts, results, options, output),
        "targets": [records.flat(text, options.delimiter) for text in targets],
    }
    decoding.write_split(model, split.name, columns, results, options, output)
