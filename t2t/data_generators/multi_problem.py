"""`MultiProblem`: one language model for several text problems, which share a vocabulary.

An example of any task becomes one sequence: its input, the id of its task, and its target.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from t2t.data_generators import array_ops, inspection, overrides
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import DatasetSplit, Problem, default_model_hparams
from t2t.data_generators.task import Subtask
from t2t.data_generators.text2text import VocabType
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.metrics.names import Metrics
from t2t.tensors import Features
from t2t.text.byte_encoder import ByteTextEncoder

[_ZERO_DIGIT] = ByteTextEncoder().encode("0")


class MixingSchedule:
    """The values of the hparam `multiproblem_mixing_schedule`."""

    CONSTANT = "constant"
    EXPONENTIAL = "exponential"
    PRETRAIN = "pretrain"


class MultiProblem(Problem):
    """Append instances of text problems to `task_list` in `__init__`. The first is the primary."""

    batch_size_means_tokens = True
    has_inputs = False

    def __init__(self, was_reversed: bool = False, was_copy: bool = False) -> None:
        super().__init__(was_reversed, was_copy)
        self.task_list: list[Any] = []

    @property
    def vocab_type(self) -> str:
        return self.task_list[0].vocab_type

    @property
    def dev_is_test_set(self) -> bool:  # type: ignore[override]
        return any(task.dev_is_test_set for task in self.tasks_of(DatasetSplit.EVAL))

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        for task in self.tasks_to_generate():
            task.generate_data(data_dir, tmp_dir, task_id)

    def normalize_example(
        self, task: Any, example: Features, encoder: Any, hparams: HParams, is_infer: bool
    ) -> Features:
        """Turns an example of `task` into the `targets` of the language model."""
        return normalize_example_nlp(
            task,
            example,
            is_infer,
            self.vocab_type,
            encoder.vocab_size + len(self.task_list),
            hparams.get("multiproblem_max_input_length", -1),
            hparams.get("multiproblem_max_target_length", -1),
            hparams.get("multiproblem_fixed_train_length", -1),
        )

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        self._check_tasks()
        first, *others = (
            [
                encoder
                for side, encoder in task.get_feature_encoders(data_dir).items()
                if side == "inputs" or (side == "targets" and not _classifies(task))
            ]
            for task in self.task_list
        )
        shared = _entries(first[0])
        for task, encoders in zip(self.task_list, [first, *others], strict=True):
            if any(_entries(encoder) != shared for encoder in encoders):
                raise UserError(
                    f"The tasks of {self.name} need one vocabulary, and {task.name} has another "
                    f"than {self.task_list[0].name}. Give it use_vocab_from_other_problem."
                )
        self.update_task_ids(first[0].vocab_size)
        return {"targets": first[0]}

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        if model_hparams.get("split_to_length") or model_hparams.prepend_mode != "none":
            raise UserError("A MultiProblem takes neither split_to_length nor prepend_mode.")
        self._model_hparams = model_hparams
        after_tasks = self._encoders["targets"].vocab_size + len(self.task_list)
        needed = after_tasks + self.get_max_num_classes()
        defaults.stop_at_eos = True
        defaults.modality = {"targets": ModalityType.SYMBOL}
        defaults.vocab_size = {
            "targets": max(needed, model_hparams.get("multiproblem_vocab_size", -1))
        }
        defaults.subtasks = tuple(
            Subtask(
                name,
                task.task_id,
                bool(task.has_inputs),
                tuple(
                    task.class_labels(model_hparams.get("data_dir")) if _classifies(task) else ()
                ),
                _first_label_id(task, self.vocab_type, after_tasks),
            )
            for name, task in zip(self._task_names(), self.task_list, strict=True)
        )

    def update_task_ids(self, encoder_vocab_size: int) -> None:
        """The tasks' ids follow the vocabulary, and the ids of labels follow those."""
        for task_id, task in enumerate(self.task_list, encoder_vocab_size):
            task.task_id = task_id

    def get_max_num_classes(self) -> int:
        return max((task.num_classes for task in self.task_list if _classifies(task)), default=0)

    def eval_metrics(self) -> list[str]:
        """Each is reported for every task, on its targets alone."""
        summarizes = any("summarize" in task.name for task in self.task_list)
        rouge = [Metrics.ROUGE_2_F, Metrics.ROUGE_L_F] if summarizes else []
        return [Metrics.ACC, Metrics.NEG_LOG_PERPLEXITY, *rouge]

    def filepattern(self, data_dir: str, mode: str, shard: int | None = None) -> str:
        return self.task_list[0].filepattern(data_dir, mode, shard)

    def data_files(self, data_dir: str, split: str) -> list[str]:
        self._check_tasks()
        return [path for task in self.tasks_of(split) for path in task.data_files(data_dir, split)]

    def dataset(self, mode: str, data_dir: str | None = None, *args: Any, **kwargs: Any) -> Any:
        """Returns one pass over each task in turn. Only the trainer mixes them."""
        hparams = kwargs.get("hparams") or default_model_hparams()
        folder = data_dir or hparams.get("data_dir")
        encoder = self.get_hparams(hparams.replace(data_dir=folder)).vocabulary["targets"]

        def of_task(task: Any) -> Any:
            return task.dataset(mode, data_dir, *args, **kwargs).map(
                lambda one: self.normalize_example(task, one, encoder, hparams, mode == "infer")
            )

        parts = map(of_task, self.tasks_of(kwargs.get("dataset_split") or mode))
        return functools.reduce(lambda first, second: first.concatenate(second), parts)

    # What datagen and the trainer call.

    _model_hparams = default_model_hparams()

    @property
    def has_own_normalization(self) -> bool:
        """Whether `normalize_example` is the user's, and so takes TensorFlow's tensors."""
        return "normalize_example" in overrides.own_names(type(self))

    def tasks_to_generate(self) -> list[Any]:
        """Leaves out a task that shares its shards with an earlier one, as a reversed one does."""
        self._check_tasks()
        by_files: dict[str, Any] = {}
        for task in self.task_list:
            by_files.setdefault(task.dataset_filename(), task)
        return list(by_files.values())

    def tasks_of(self, split: str) -> list[Any]:
        hparams = self._model_hparams
        skips_primary = split != DatasetSplit.TRAIN and hparams.get("multiproblem_target_eval_only")
        return self.task_list[1:] if skips_primary else self.task_list

    def joined_examples(self, data_dir: str) -> Iterator[dict[str, list[int]]]:
        """The training examples at the length that a model reads. See `lengths.Sample`."""
        if self.has_own_normalization or any(one.has_tensorflow_hooks for one in self.task_list):
            return
        encoder, hparams = self._encoders["targets"], self._model_hparams
        streams = (inspection.stored_examples(task, data_dir, "train") for task in self.task_list)
        for turn in itertools.zip_longest(*streams):
            for task, stored in zip(self.task_list, turn, strict=True):
                if stored:
                    arrays = {name: np.array(ids) for name, ids in stored.items()}
                    example = self.normalize_example(task, arrays, encoder, hparams, False)
                    yield {"targets": example["targets"].tolist()}

    def _task_names(self) -> list[str]:
        names = [task.name + "_rev" * task.was_reversed for task in self.task_list]
        return [
            f"{name}_{index}" if names.count(name) > 1 else name for index, name in enumerate(names)
        ]

    def _check_tasks(self) -> None:
        if len(self.task_list) < 2:
            raise UserError(f"{self.name} needs two problems or more in its task_list.")
        for task in self.task_list:
            if not isinstance(task, Problem) or not hasattr(task, "name"):
                raise UserError(f"A task_list holds instances of registered problems, not {task}.")
            if task.packed_length:
                raise UserError(
                    f"{task.name} is packed, so its examples cannot each get a task id. Use its "
                    "unpacked form: the trainer packs examples itself."
                )
            if not hasattr(task, "vocab_type") or hasattr(task, "ntasks"):
                raise UserError(f"A task has text or a label as its target, unlike {task.name}.")
        if self.has_own_normalization and self.task_list[0].has_inputs:
            raise UserError(
                f"{self.name} has its own normalize_example and a primary task with inputs. "
                "t2t trains a MultiProblem only as a language model, on `targets`."
            )


def normalize_example_nlp(
    task: Any,
    example: Features,
    is_infer: bool,
    vocab_type: str,
    vocab_offset: int,
    max_input_length: int,
    max_target_length: int,
    fixed_train_length: int,
) -> Features:
    """Returns `targets` and `task_id`. With `is_infer`, an input and the id stay in `inputs`.

    A length of 0 or less sets no limit. The first two limits do not apply to a classifier.
    """
    ops, targets = array_ops.of(*example.values()), example["targets"]
    inputs = example["inputs"][:-1] if task.has_inputs else targets[:0]  # Without the EOS.
    if _classifies(task):
        targets = targets + _first_label_id(task, vocab_type, vocab_offset)
    elif task.has_inputs:
        inputs = inputs[:max_input_length] if max_input_length > 0 else inputs
        targets = targets[:max_target_length] if max_target_length > 0 and not is_infer else targets
    prompt = ops.append(inputs, task.task_id)
    result = {"task_id": prompt[-1:]}
    if is_infer and task.has_inputs:
        return result | {"inputs": prompt, "targets": targets}
    joined = ops.concatenate([prompt, targets], axis=0)
    if fixed_train_length > 0 and not is_infer:
        joined = ops.append(joined, 0, fixed_train_length)[:fixed_train_length]
    return result | {"targets": joined}


def _classifies(task: Any) -> bool:
    return hasattr(task, "class_labels")


def _first_label_id(task: Any, vocab_type: str, after_tasks: int) -> int:
    """Among characters, a label is its digit, as long as one digit is enough."""
    is_digit = vocab_type == VocabType.CHARACTER and _classifies(task) and task.num_classes <= 10
    return _ZERO_DIGIT if is_digit else after_tasks


def _entries(encoder: Any) -> list[Any]:
    return [encoder.decode([id_]) for id_ in range(encoder.vocab_size)]
