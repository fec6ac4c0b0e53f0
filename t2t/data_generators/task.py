"""What a model needs to know of a problem."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self

from t2t import runtime
from t2t.data_generators import filterbanks, overrides
from t2t.data_generators.engine import manifest
from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import example, tfrecord
from t2t.text.image_encoder import ImageEncoder

_SIDES = ("inputs", "targets")
# The features that may come with a video's frames. Its problem need not declare them.
_PER_FRAME_FEATURES = ("input_action", "target_action", "input_reward", "target_reward")
_REGRESSIONS = (ModalityType.REAL_L2_LOSS, ModalityType.GENERIC_L2_LOSS)


@dataclasses.dataclass(frozen=True)
class Subtask:
    """One task of a `MultiProblem`."""

    name: str
    id: int  # It stands between an input and its target.
    has_inputs: bool
    labels: tuple[str, ...]  # Empty unless the target is a class.
    first_label_id: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(map(str, self.labels)))


@dataclasses.dataclass(frozen=True)
class Task:
    """The modality and the vocabulary size of each feature. A run folder stores this as JSON."""

    modalities: dict[str, str]
    vocab_sizes: dict[str, int]
    target_space_id: int = 0
    loss_multiplier: float = 1.0
    # The shape of each feature that is an array, such as an image's (height, width, channels).
    # For video it is the shape of one frame, since the numbers of frames may change after training.
    shapes: dict[str, tuple[int, ...]] = dataclasses.field(default_factory=dict)
    real_targets: int = 0  # How many numbers a regression predicts for each example.
    subtasks: tuple[Subtask, ...] = ()
    decode_hparams: dict[str, Any] = dataclasses.field(default_factory=dict)  # The defaults.

    def __post_init__(self) -> None:
        subtasks = (Subtask(**one) if isinstance(one, dict) else one for one in self.subtasks)
        object.__setattr__(self, "subtasks", tuple(subtasks))
        object.__setattr__(self, "shapes", {name: tuple(s) for name, s in self.shapes.items()})

    @classmethod
    def of(cls, problem: Any, hparams: HParams) -> Self:
        """Imports TensorFlow if the problem has arrays, whose shapes come from its hooks."""
        problem_hparams = problem.get_hparams(hparams)
        task = cls.from_problem_hparams(problem_hparams)
        if task.is_speech:
            return dataclasses.replace(task, shapes={"inputs": filterbanks.frame_shape(hparams)})
        if task.is_video:
            specs = _specs(problem, hparams, ["frame"])
            return task._with_frames(specs, problem_hparams.vocab_size)
        arrays = [
            name
            for name, kind in task.modalities.items()
            if kind == ModalityType.IMAGE
            or isinstance(problem_hparams.vocabulary.get(name), ImageEncoder)
        ]
        if not arrays:
            return task
        specs = _specs(problem, hparams, arrays)
        return dataclasses.replace(task, shapes={name: specs[name].shape for name in arrays})

    @classmethod
    def from_problem_hparams(cls, problem_hparams: HParams) -> Self:
        modalities = {
            name: kind
            for name, kind in problem_hparams.modality.items()
            # A model uses the features that describe packing as they are, without embeddings.
            if kind and not name.endswith(("_segmentation", "_position"))
        }
        if "targets" not in modalities:
            raise UserError("The problem's hparams() must set modality['targets'].")
        sizes = {name: problem_hparams.vocab_size.get(name) for name in modalities}
        real_targets = (sizes.pop("targets") or 1) if modalities["targets"] in _REGRESSIONS else 0
        return cls(
            modalities,
            {name: int(size) for name, size in sizes.items() if size is not None},
            int(problem_hparams.target_space_id),
            float(problem_hparams.loss_multiplier),
            real_targets=int(real_targets),
            subtasks=problem_hparams.get("subtasks", ()),
            decode_hparams=dict(problem_hparams.get("decode_hparams", {})),
        )

    @property
    def has_inputs(self) -> bool:
        return "inputs" in self.modalities

    @property
    def is_classification(self) -> bool:
        return self.modalities["targets"] == ModalityType.CLASS_LABEL

    @property
    def is_regression(self) -> bool:
        return self.real_targets > 0

    @property
    def finds_spans(self) -> bool:
        return self.modalities["targets"] in (ModalityType.SPAN, ModalityType.SPAN_OR_NONE)

    @property
    def is_video(self) -> bool:
        return self.modalities["targets"].startswith(ModalityType.VIDEO)

    @property
    def is_speech(self) -> bool:
        """Its inputs are any number of frames, and `shapes` has the shape of one."""
        return self.modalities.get("inputs") == ModalityType.SPEECH_RECOGNITION

    @property
    def token_feature(self) -> str | None:
        """The feature whose tokens measure training speed, or None if examples measure it."""
        if self.shapes:
            return None
        reads_only = self.is_classification or self.is_regression or self.finds_spans
        return "inputs" if reads_only else "targets"

    def example_shape(self, feature: str) -> tuple[int, ...]:
        """A shape that one example of the feature may have."""
        if feature == "targets" and self.is_regression:
            return (self.real_targets,)
        if self.is_speech and feature == "inputs":
            return (2, *self.shapes[feature])
        is_label = self.modalities[feature] == ModalityType.CLASS_LABEL
        return self.shapes.get(feature, (1,) if is_label else (2,))

    def table_size(self, feature: str, vocab_divisor: int) -> int:
        """The feature's vocabulary size, rounded up to a multiple of `vocab_divisor`."""
        return -(-self.vocab_sizes[feature] // vocab_divisor) * vocab_divisor

    def _with_frames(self, specs: dict[str, Any], classes: dict[str, int]) -> Self:
        """Takes the specs of one record's `frame`, and of any `action` and `reward`."""
        kinds = {name: self.modalities.get(name, ModalityType.VIDEO) for name in _SIDES}
        shapes, sizes = dict.fromkeys(_SIDES, tuple(specs["frame"].shape)), {}
        for name in _PER_FRAME_FEATURES:
            if (spec := specs.get(name.partition("_")[2])) is None:
                continue
            shapes[name] = (spec.shape.num_elements(),)
            kinds[name] = ModalityType.REAL
            if spec.dtype.is_integer:
                if not classes.get(name):
                    raise UserError(f"The problem's hparams() must set vocab_size[{name!r}].")
                kinds[name], sizes[name] = ModalityType.SYMBOL_WEIGHTS_ALL, int(classes[name])
        sizes |= dict.fromkeys(_SIDES, 256)
        return dataclasses.replace(self, modalities=kinds, vocab_sizes=sizes, shapes=shapes)


def _specs(problem: Any, hparams: HParams, names: Sequence[str]) -> dict[str, Any]:
    """Returns the `tf.TensorSpec`s after `preprocess_example`, with whole shapes for `names`.

    The hooks are only traced, since TensorFlow can neither join a cluster nor split its CPU once it
    has computed something. If they leave a size open, the first stored image gives it.
    """
    runtime.import_tensorflow(with_onednn=True)
    specs = _trace_hooks(problem, hparams, None)
    if missing := [name for name in names if name not in specs]:
        raise UserError(f"The examples of {problem.name} lack the feature {missing[0]!r}.")
    if not all(specs[name].shape.is_fully_defined() for name in names):
        specs = _trace_hooks(
            problem, hparams, _first_image_size(problem, hparams.get("data_dir") or "")
        )
    for name in names:
        if not specs[name].shape.is_fully_defined():
            raise UserError(
                f"The size of {problem.name}'s {name} is not known. Give it in preprocess_example, "
                "with set_shape. Or is --data_dir wrong?"
            )
    return specs


def _trace_hooks(problem: Any, hparams: HParams, size: Sequence[int] | None) -> dict[str, Any]:
    import tensorflow as tf

    with tf.Graph().as_default():
        decoded = problem.decode_example(tf.compat.v1.placeholder(tf.string, []))
        for name in decoded.keys() & {"inputs", "frame"} if size else ():
            decoded[name].set_shape([*(size or ()), None])
        try:
            result = problem.preprocess_example(dict(decoded), "eval", hparams)
        except tf.errors.OperatorNotAllowedInGraphError:  # An `if` on a tensor, as tf.data allows.
            result = tf.function(
                lambda one: problem.preprocess_example(dict(one), "eval", hparams)
            )(decoded)
        if overrides.has_input_hook(problem, "preprocess"):
            stored = tf.data.Dataset.from_tensors(decoded)
            result = overrides.preprocessed(problem, stored, "eval", hparams)
    features = result.element_spec if isinstance(result, tf.data.Dataset) else result
    return problem.maybe_reverse_and_copy(
        {name: tf.TensorSpec(one.shape, one.dtype) for name, one in features.items()}
    )


def _first_image_size(problem: Any, data_dir: str) -> Sequence[int] | None:
    from t2t.io import images

    patterns = (problem.filepattern(data_dir, mode) for mode in ("eval", "train", "test"))
    paths = itertools.chain.from_iterable(map(manifest.find_shards, patterns))
    record = next(itertools.chain.from_iterable(map(tfrecord.read_records, paths)), b"")
    encoded = example.parse(record).get("image/encoded")
    return images.shape_of(encoded[0])[:2] if encoded else None
