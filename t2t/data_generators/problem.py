"""`Problem`: a data set, its vocabulary and its metrics, under Tensor2Tensor's hook names."""

import collections
import dataclasses
import os
import random
from collections.abc import Callable, Sequence
from typing import Any

from t2t.data_generators import overrides, problem_hparams, tensors
from t2t.data_generators.engine import manifest, shard_names
from t2t.data_generators.engine.shard_names import DatasetSplit
from t2t.data_generators.problem_hparams import FeatureInfo, SpaceID, TaskID, default_model_hparams
from t2t.data_generators.task import Task
from t2t.data_generators.tensors import Shuffle, preprocess_example_common
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.metrics.names import Metrics
from t2t.tensors import Features
from t2t.text.text_encoder import TextEncoder

__all__ = [
    "DatasetSplit",
    "FeatureInfo",
    "Problem",
    "SpaceID",
    "TaskID",
    "default_model_hparams",
    "preprocess_example_common",
]

_EXAMPLES_PER_BATCH = 32


class Problem:
    """Override `generate_data`, `hparams` and `feature_encoders`; docs/problems.md has the rest."""

    name: str  # Set by `register_problem`.
    # What the trainer takes when --model or --hparams_set is not given.
    default_model: str | None = None
    default_hparams_set: str | None = None
    # The flags of t2t-datagen that this problem takes, which become attributes of the instance.
    datagen_options: tuple[str, ...] = ()
    takes_several_corpora = False  # Whether options such as `source` may be lists.
    record_unit = "examples"  # What datagen's summary calls the records.
    # Whether the dev split is the data set's test set, which must choose no checkpoint or hparam.
    dev_is_test_set = False
    # Whether datagen calls `prepare_to_generate`, and then `generate_data` for each task.
    multiprocess_generate = False
    batch_size_means_tokens = False
    packed_length: int | None = None  # The length up to which datagen joins examples.

    # These are class attributes too, for subclasses whose __init__ does not call this one.
    _was_reversed = False
    _was_copy = False
    _encoders: Any = None
    vocabulary_dir: str | None = None  # The data_dir that its encoders came from.
    _hparams: HParams | None = None

    def __init__(self, was_reversed: bool = False, was_copy: bool = False) -> None:
        self._was_reversed = was_reversed
        self._was_copy = was_copy

    # Hooks for generating data.

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        """Writes shards and vocabularies into `data_dir`. `tmp_dir` holds the raw files."""
        raise self._missing_hook("generate_data")

    def dataset_filename(self) -> str:
        """The start of the shards' names. Problems that share their data return the same."""
        return self.name

    def source_files(self, tmp_dir: str) -> list[str] | None:
        """The files that a built-in problem's data is made from, so that a rerun can be skipped."""
        return None

    @property
    def num_generate_tasks(self) -> int:
        raise self._missing_hook("num_generate_tasks")

    def prepare_to_generate(self, data_dir: str, tmp_dir: str) -> None:
        """Does what all tasks need, such as building the vocabulary."""

    # Hooks for training, evaluation and decoding.

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        """Sets `modality` and `vocab_size` of each feature, in `defaults`."""

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return {"inputs": TextEncoder(), "targets": TextEncoder()}

    def example_reading_spec(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Returns how to parse each stored feature, and decoders for them or None."""
        return tensors.reading_spec(self.stored_ids())

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Any:
        """Returns the example as a model should see it, or a `tf.data.Dataset` of several."""
        return preprocess_example_common(example, mode, hparams)

    def preprocess(self, dataset: Any, mode: str, hparams: HParams, interleave: bool = True) -> Any:
        """Changes a `tf.data.Dataset` of stored examples. This one always keeps their order."""
        return dataset.flat_map(
            lambda example: tensors.as_dataset(self.preprocess_example(example, mode, hparams))
        )

    def max_length(self, model_hparams: HParams) -> int:
        lengths = (model_hparams.get(key) for key in ("split_to_length", "max_length"))
        return next(filter(None, lengths), None) or model_hparams.batch_size

    @property
    def has_inputs(self) -> bool:
        return "inputs" in self.get_feature_encoders()

    def eval_metrics(self) -> list[str]:
        return [Metrics.ACC, Metrics.ACC_TOP5, Metrics.ACC_PER_SEQ, Metrics.NEG_LOG_PERPLEXITY]

    def natural_text(self, decoded: str) -> str:
        """Returns decoded targets as people write them, for counting words and characters."""
        return decoded

    @property
    def all_metrics_fns(self) -> dict[str, Callable[..., Any]]:
        """The problem's own metric functions, by the names that `eval_metrics` gives them."""
        return {}

    def eval_metric_fns(self, model_hparams: HParams) -> dict[str, Callable[..., Any]]:
        """The metric functions to run beside the built-in metrics of `eval_metrics`."""
        functions = self.all_metrics_fns
        return {name: functions[name] for name in self.eval_metrics() if name in functions}

    @property
    def decode_hooks(self) -> list[Callable[..., Any]]:
        """Functions to run after a file is decoded. Each may return summaries, by tag."""
        return []

    # The data folder.

    def data_filepaths(
        self, split: str, output_dir: str, num_shards: int, shuffled: bool
    ) -> list[str]:
        by_tag = {
            "train": self.training_filepaths,
            "dev": self.dev_filepaths,
            "test": self.test_filepaths,
        }
        return by_tag[shard_names.split_tag(split)](output_dir, num_shards, shuffled)

    def training_filepaths(self, data_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        return shard_names.train_data_filenames(self._shard_stem(shuffled), data_dir, num_shards)

    def dev_filepaths(self, data_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        return shard_names.dev_data_filenames(self._shard_stem(shuffled), data_dir, num_shards)

    def test_filepaths(self, data_dir: str, num_shards: int, shuffled: bool) -> list[str]:
        return shard_names.test_data_filenames(self._shard_stem(shuffled), data_dir, num_shards)

    def filepattern(self, data_dir: str, mode: str, shard: int | None = None) -> str:
        index = "" if shard is None else f"-{shard:05d}"
        name = f"{self.dataset_filename()}-{shard_names.split_tag(mode)}{index}*"
        return os.path.join(data_dir, name)

    def data_files(self, data_dir: str, split: str) -> list[str]:
        """Returns the shards of a split. Raises `UserError` if they are absent or incomplete."""
        has_own_reader = overrides.has_input_hook(self, "dataset")
        if has_own_reader and not manifest.find_shards(self.filepattern(data_dir, "train")):
            return []  # It may read other files.
        pattern = self.filepattern(data_dir, split)
        return manifest.checked_shards(pattern, data_dir, self.dataset_filename(), split, self.name)

    def weighted_corpora(self, data_dir: str) -> list[manifest.WeightedCorpus]:
        """The parts of the training data, if training draws a fixed share from each."""
        return []

    def set_numbers(self, data_dir: str, split: str) -> list[int]:
        """If a dev or test split joins several sets, returns the number of each example's set."""
        return []

    def manifest_fields(self) -> dict[str, Any]:
        """The optional fields of the manifest that follow from datagen's flags."""
        return {}

    # What the trainer and scripts call.

    @property
    def was_reversed(self) -> bool:
        return self._was_reversed

    @property
    def was_copy(self) -> bool:
        return self._was_copy

    def get_feature_encoders(self, data_dir: Any = None) -> dict[str, Any]:
        if self._encoders is None:
            self._encoders = self.feature_encoders(data_dir)
            self.vocabulary_dir = data_dir
        return self._encoders

    def get_hparams(self, model_hparams: HParams | None = None) -> HParams:
        """Returns the problem's hparams, with `_rev` and `_copy` applied. Computes them once."""
        if self._hparams is not None:
            return self._hparams
        if model_hparams is None:
            model_hparams = default_model_hparams()
        encoders = self.get_feature_encoders(model_hparams.get("data_dir") or None)
        hparams = problem_hparams.default_problem_hparams()
        hook: Callable[..., object] = self.hparams
        if hook(hparams, model_hparams) not in (None, hparams):
            raise UserError(f"{type(self).__name__}.hparams must change `defaults` in place.")
        hparams.add_hparam("vocabulary", encoders)
        hparams.add_hparam("was_reversed", self._was_reversed)
        hparams.add_hparam("was_copy", self._was_copy)
        if (self._was_reversed or self._was_copy) and not self.has_inputs:
            raise UserError(f"{self.name} has no inputs, so it has no _rev or _copy form.")
        if self._was_reversed:
            problem_hparams.reverse(hparams)
        if self._was_copy:
            problem_hparams.copy(hparams)
        self._hparams = hparams
        return hparams

    @property
    def feature_info(self) -> dict[str, FeatureInfo]:
        hparams = self.get_hparams()
        spaces = {"inputs": hparams.input_space_id, "targets": hparams.target_space_id}
        tables = (hparams.vocabulary, hparams.modality, hparams.vocab_size, spaces)
        names = {**hparams.modality, **hparams.vocabulary}
        known = {name: FeatureInfo(*(table.get(name) for table in tables)) for name in names}
        return collections.defaultdict(FeatureInfo, known)

    def stored_ids(self) -> dict[str, tensors.StoredIds]:
        """The features that `example_reading_spec` describes, without TensorFlow."""
        return tensors.id_lists("inputs", "targets")

    @property
    def has_tensorflow_hooks(self) -> bool:
        """Whether reading needs tf.data. The built-in hooks for lists of ids also take arrays."""
        readers = ("example_reading_spec", "decode_example", "read_windows")
        if any(getattr(type(self), name) is not getattr(Problem, name) for name in readers):
            return True
        own = overrides.own_names(type(self)) | vars(self).keys()
        return not own.isdisjoint([*readers, "preprocess_example", "maybe_reverse_and_copy"])

    def decode_example(self, serialized_example: Any) -> Features:
        return tensors.parse_example(serialized_example, *self.example_reading_spec())

    def read_windows(
        self, paths: Sequence[str], mode: str, hparams: HParams, task: Task, shuffle: Shuffle | None
    ) -> Any:
        """Returns a dataset of examples that span several records, or None if each is one."""
        return None

    def check_windows(self, data_dir: str, split: str, mode: str, hparams: HParams) -> None:
        """Warns of records that fit in no window, and refuses a split that holds no window."""

    def maybe_reverse_and_copy(self, example: Features) -> Features:
        if self._was_reversed:
            problem_hparams.swap_sides(example)
        if self._was_copy:
            problem_hparams.copy_inputs(example)
        return example

    def dataset(
        self,
        mode: str,
        data_dir: str | None = None,
        num_threads: int | None = None,
        output_buffer_size: int | None = None,
        shuffle_files: bool | None = None,
        hparams: HParams | None = None,
        preprocess: bool = True,
        dataset_split: str | None = None,
        shard: int | None = None,
        partition_id: int = 0,
        num_partitions: int = 1,
        shuffle_buffer_size: int = 1024,
        max_records: int = -1,
    ) -> Any:
        """Returns one pass over single examples as a `tf.data.Dataset`.

        For training on weighted corpora, that is as many draws as the corpora have examples.
        """
        settings = default_model_hparams() if hparams is None else hparams
        folder, split = data_dir or settings.get("data_dir"), dataset_split or mode
        if not folder:
            raise UserError("Problem.dataset needs a data_dir.")
        if self._hparams is None:
            self.get_hparams(settings.replace(data_dir=folder))
        if not (paths := self.data_files(folder, split)):
            raise UserError(f"{folder} has no data of {self.name}. Run t2t-datagen first.")
        if shard is not None:
            paths = manifest.find_shards(self.filepattern(folder, split, shard))
        paths = paths[partition_id::num_partitions]
        is_shuffled = mode == DatasetSplit.TRAIN if shuffle_files is None else shuffle_files
        if is_shuffled:
            random.shuffle(paths)
        corpora = self.weighted_corpora(folder) if mode == split == DatasetSplit.TRAIN else []
        if corpora and shard is None:
            records = tensors.drawn_by_weight(corpora, paths, random.getrandbits(31) * is_shuffled)
        else:
            records = tensors.records(paths)
        examples = records.map(self.decode_example, num_threads)
        # Problems preprocess the stored sides, but what is prepended must be the model's input.
        prepends = settings.get("prepend_mode", "none") != "none"
        if prepends:
            examples = examples.map(self.maybe_reverse_and_copy)
        if preprocess:
            examples = self._preprocessed(examples, paths, mode, settings, is_shuffled)
        if not prepends:
            examples = examples.map(self.maybe_reverse_and_copy)
        examples = examples.take(max_records)
        if is_shuffled and mode == DatasetSplit.TRAIN:
            examples = examples.shuffle(shuffle_buffer_size, random.getrandbits(31))
        return examples.prefetch(output_buffer_size or 1)

    def make_estimator_input_fn(
        self, mode: str, hparams: HParams, data_dir: str | None = None, **options: Any
    ) -> "InputFunction":
        return InputFunction(self, mode, hparams, data_dir, options.get("dataset_kwargs") or {})

    def _preprocessed(
        self, examples: Any, paths: Sequence[str], mode: str, hparams: HParams, is_shuffled: bool
    ) -> Any:
        return overrides.preprocessed(self, examples, mode, hparams)

    def _shard_stem(self, shuffled: bool) -> str:
        return self.dataset_filename() + ("" if shuffled else shard_names.UNSHUFFLED_SUFFIX)

    def _missing_hook(self, hook: str) -> Exception:
        return MissingHookError(f"The problem {type(self).__name__} must define {hook}.")


@dataclasses.dataclass(frozen=True)
class InputFunction:
    """What a script hands to an estimator to have it read the problem's own data."""

    problem: Problem
    mode: str
    hparams: HParams
    data_dir: str | None
    options: dict[str, Any]  # For `Problem.dataset`.

    def __call__(self, params: Any = None, config: Any = None) -> Any:
        """Returns padded batches. For prediction, the targets are `infer_targets`."""
        examples = self.problem.dataset(
            mode=self.mode, data_dir=self.data_dir, hparams=self.hparams, **self.options
        )
        renamed = {"targets": "infer_targets"} if self.mode == "infer" else {}
        return examples.padded_batch(_EXAMPLES_PER_BATCH).map(
            lambda batch: {renamed.get(name, name): value for name, value in batch.items()}
        )


class MissingHookError(UserError, NotImplementedError):
    """A problem lacks a method or property that it needs."""
