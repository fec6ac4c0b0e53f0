"""Reads the tasks of a `MultiProblem`, and decides how much of each a training draws."""

import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from t2t import runtime
from t2t.data_generators.engine.manifest import WeightedCorpus
from t2t.data_generators.multi_problem import MixingSchedule
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import tfrecord
from t2t.pipeline import blocks
from t2t.pipeline.blocks import Block, Ragged
from t2t.pipeline.chunks import Chunk
from t2t.pipeline.source import Source
from t2t.tensors import Features, Spec

if TYPE_CHECKING:
    from t2t.pipeline.examples import Split

# From a number of examples to how many of them each task has given, [tasks].
Schedule = Callable[[float], np.ndarray]

_FIRST_SHARE = 1e-4  # Of its final share, the exponential schedule starts with this much.
_EXAMPLES_PER_TURN = 32


class TaskSource(Source):
    """One task's examples, as its own problem reads them, and then joined into one sequence."""

    def __init__(self, split: "Split", subproblem: Any, mode: str) -> None:
        own_task = Task.of(subproblem, split.hparams)
        self.split = dataclasses.replace(split, problem=subproblem, task=own_task)
        super().__init__(split.problem, split.task, split.hparams, self.split.paths, mode)
        self._multi: Any = split.problem
        self._subproblem = subproblem
        self._encoder = split.problem.get_hparams(split.hparams).vocabulary["targets"]
        self._unjoined = self.split.examples(mode)
        self.spec = {"targets": Spec([None], "int32")}
        if split.hparams.multiproblem_reweight_label_loss:
            # That loss needs a row for each example, and a further feature keeps packing off.
            self.spec["task_id"] = Spec([1], "int32")

    def read(self, chunk: Chunk | None = None) -> Iterator[Block]:
        return map(self._joined, self._unjoined.read(chunk))

    def parse(self, records: list[bytes], seed: int) -> Iterator[Block]:
        return map(self._joined, self._unjoined.parse(records, seed))

    def _joined(self, block: Block) -> Block:
        task, multi = self._subproblem, self._multi
        convert = _as_tensors if multi.has_own_normalization else dict
        rows = []
        for values in zip(*block.values(), strict=True):
            example = convert(dict(zip(block, values, strict=True)))
            joined = multi.normalize_example(task, example, self._encoder, self._hparams, False)
            rows.append(np.ravel(joined["targets"]))
        columns = {
            "targets": Ragged.of(np.concatenate(rows, dtype="int32"), np.array([*map(len, rows)])),
            "task_id": np.full((len(rows), 1), task.task_id, "int32"),
        }
        return {name: columns[name] for name in self.spec}


class AllTasks(Source):
    """The tasks take turns, so that the first examples are a sample of all."""

    def __init__(self, split: "Split", mode: str) -> None:
        super().__init__(split.problem, split.task, split.hparams, split.paths, mode)
        problem: Any = split.problem
        self.sources = [TaskSource(split, one, mode) for one in problem.tasks_of(split.name)]
        self.spec = self.sources[0].spec

    def read(self, chunk: Chunk | None = None) -> Iterator[Block]:
        streams = (blocks.resized(one.read(), _EXAMPLES_PER_TURN) for one in self.sources)
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams)))

    def parse(self, records: list[bytes], seed: int) -> Iterator[Block]:
        raise TypeError("Only the source of its own task can parse a record.")

    def corpora(self) -> tuple[list[tuple[Source, WeightedCorpus]], Schedule]:
        """Returns what a `Mixture` takes. A task that is never drawn has the weight 0."""
        drawn = schedule(self._hparams, len(self.sources))
        in_the_end = drawn(2 * self._hparams.multiproblem_schedule_max_examples + 1)
        corpora: list[tuple[Source, WeightedCorpus]] = []
        for source, weight in zip(self.sources, in_the_end.tolist(), strict=True):
            if source.split.weighted_corpora:
                raise UserError(
                    f"{source.split.problem.name} has corpus weights, which a MultiProblem would "
                    "ignore. Generate it without them."
                )
            paths = source.split.paths if weight else []
            corpora.append((source, WeightedCorpus(weight, _counted(paths))))
        return corpora, drawn


def schedule(hparams: HParams, tasks: int) -> Schedule:
    """Unless each task has a weight, the secondary tasks divide their share equally."""
    if hparams.multiproblem_per_task_threshold:
        shares = _shares(str(hparams.multiproblem_per_task_threshold), tasks)
        return lambda examples: examples * shares
    kind, share = hparams.multiproblem_mixing_schedule, hparams.multiproblem_schedule_threshold
    turn = hparams.multiproblem_schedule_max_examples

    def secondary(examples: float) -> float:
        """The integral of their share."""
        if kind == MixingSchedule.CONSTANT:
            return share * examples
        after = max(examples - turn, 0)
        if kind == MixingSchedule.PRETRAIN:
            return after
        rate = -math.log(_FIRST_SHARE)
        growth = math.expm1(rate * min(examples / turn, 1)) if turn else 0
        return share * (_FIRST_SHARE * turn / rate * growth + after)

    def drawn(examples: float) -> np.ndarray:
        others = secondary(examples)
        return np.array([examples - others, *[others / (tasks - 1)] * (tasks - 1)])

    return drawn


def _shares(text: str, tasks: int) -> np.ndarray:
    try:
        weights = np.array(re.split("[,:]", text), float)  # --hparams cannot hold a comma.
    except ValueError:
        weights = np.zeros(0)
    if len(weights) != tasks or not (weights.min() >= 0 and 0 < weights.sum() < math.inf):
        raise UserError(
            f"multiproblem_per_task_threshold needs a weight of 0 or more for each of the {tasks} "
            f"tasks, with colons between them, not {text!r}."
        )
    return weights / weights.sum()


def _counted(paths: Iterable[str]) -> dict[str, int]:
    return {path: tfrecord.count_records(path) for path in paths}


def _as_tensors(example: Features) -> Features:
    runtime.import_tensorflow()
    import tensorflow as tf

    return {
        name: tf.constant(one, tf.int64 if one.dtype.kind == "i" else None)
        for name, one in example.items()
    }
