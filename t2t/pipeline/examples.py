"""Reads a problem's examples."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from t2t import runtime
from t2t.data_generators import line_numbers, overrides
from t2t.data_generators.engine.manifest import WeightedCorpus
from t2t.data_generators.problem import Problem
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.pipeline.blocks import Batch
from t2t.pipeline.buckets import Bucket
from t2t.pipeline.multi_task import AllTasks
from t2t.pipeline.numpy_source import NumpySource
from t2t.pipeline.running_text import RunningText
from t2t.pipeline.source import Source
from t2t.pipeline.speech_source import SpeechSource, in_frames
from t2t.tensors import Spec


@dataclasses.dataclass(frozen=True)
class Split:
    """The train, eval or test part of a problem's data."""

    problem: Problem
    task: Task
    hparams: HParams
    data_dir: str
    name: str

    def __post_init__(self) -> None:
        overrides.check_training(self.problem)
        if self.task.is_speech:
            object.__setattr__(self, "hparams", in_frames(self.hparams))

    @property
    def max_length(self) -> int:
        return self.problem.max_length(self.hparams)

    @property
    def paths(self) -> list[str]:
        return self.problem.data_files(self.data_dir, self.name)

    @property
    def weighted_corpora(self) -> list[WeightedCorpus]:
        if self.name != "train" or overrides.has_input_hook(self.problem, "dataset"):
            return []  # `Problem.dataset` applies the weights itself.
        return self.problem.weighted_corpora(self.data_dir)

    def examples(self, mode: str) -> Source:
        """Imports TensorFlow only for a problem whose hooks need it."""
        has_dataset = overrides.has_input_hook(self.problem, "dataset")
        has_preprocess = overrides.has_input_hook(self.problem, "preprocess")
        has_hooks = self.problem.has_tensorflow_hooks or has_dataset or has_preprocess
        if self.hparams.get("context_length") and mode != "infer":
            is_plain = not (self.task.has_inputs or self.task.subtasks or has_hooks)
            if not (is_plain and line_numbers.are_stored(self.paths)):
                raise UserError(
                    "context_length needs a language model whose examples hold their line_number "
                    f"and pass no input hook, unlike those of {self.problem.name}. "
                    "Set --hparams=context_length=0."
                )
            return RunningText(self.problem, self.task, self.hparams, self.paths, mode)
        if self.task.subtasks:
            return AllTasks(self, mode)
        arguments = self.problem, self.task, self.hparams, self.paths, mode
        if self.task.is_speech and not has_hooks:
            return SpeechSource(*arguments)
        if not (self.task.shapes or has_hooks):
            return NumpySource(*arguments)
        runtime.import_tensorflow()
        from t2t.pipeline.override_source import DatasetSource, PreprocessSource
        from t2t.pipeline.tensorflow_source import TensorFlowSource

        if has_dataset:
            return DatasetSource(*arguments, data_dir=self.data_dir, split=self.name)
        return (PreprocessSource if has_preprocess else TensorFlowSource)(*arguments)

    def unpacked_examples(self) -> Iterator[Batch]:
        """Yields single examples as decoding needs them: not packed, and with nothing prepended."""
        plain = dataclasses.replace(self, hparams=self.hparams.replace(prepend_mode="none"))
        for example in plain.examples("infer"):
            if "targets_segmentation" not in example:
                yield example
                continue
            sides = [name for name in ("inputs", "targets") if name in example]
            for segment in range(1, example["targets_segmentation"].max(initial=0) + 1):
                yield {
                    one: example[one][example[f"{one}_segmentation"] == segment] for one in sides
                }

    @property
    def counts_fixed_tokens(self) -> bool:
        """Whether `batch_size` counts tokens even if all examples have one shape."""
        return self.problem.batch_size_means_tokens and not self.hparams.use_fixed_batch_size

    def examples_per_batch(self, spec: Mapping[str, Spec]) -> int:
        """For examples that all have one shape."""
        if not self.counts_fixed_tokens:
            return self.hparams.batch_size
        length = max(spec[name].shape[0] or 1 for name in self.task.modalities)
        return max(self.hparams.batch_size // length, 1)

    def with_fixed_batch_size(self, plan: Sequence[Bucket]) -> list[Bucket]:
        if not self.hparams.use_fixed_batch_size:
            return list(plan)
        return [dataclasses.replace(bucket, rows=self.hparams.batch_size) for bucket in plan]
