"""What a model needs to know of a problem."""

import dataclasses
from typing import Any, Self

from t2t import runtime
from t2t.data_generators import feature_shapes
from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.text.image_encoder import ImageEncoder

# Features of these kinds are arrays of one shape, in which 0 is a value like any other.
_ARRAYS = (ModalityType.IMAGE,)
_SIDES = ("inputs", "targets")
# What a video's frames may come with. Its problem need not declare them.
_BESIDE_FRAMES = ("input_action", "target_action", "input_reward", "target_reward")


@dataclasses.dataclass(frozen=True)
class Task:
    """The kind and the vocabulary size of each feature. A run folder stores this as JSON."""

    modalities: dict[str, str]
    vocab_sizes: dict[str, int]
    target_space_id: int = 0
    loss_multiplier: float = 1.0
    # Of one example, for the features that are arrays. An image's is (height, width, channels).
    # A video's are those of one frame, since the counts of frames may change after training.
    shapes: dict[str, tuple[int, ...]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shapes", {name: tuple(s) for name, s in self.shapes.items()})

    @classmethod
    def of(cls, problem: Any, hparams: HParams) -> Self:
        """Imports TensorFlow if the problem has arrays, whose shapes only its hooks tell."""
        problem_hparams = problem.get_hparams(hparams)
        task = cls.from_problem_hparams(problem_hparams)
        if task.is_video:
            runtime.import_tensorflow(with_onednn=True)
            specs = feature_shapes.measure_frame(problem, hparams)
            return task._with_frames(specs, problem_hparams.vocab_size)
        arrays = [
            name
            for name, kind in task.modalities.items()
            if kind in _ARRAYS or isinstance(problem_hparams.vocabulary.get(name), ImageEncoder)
        ]
        if not arrays:
            return task
        runtime.import_tensorflow(with_onednn=True)
        return dataclasses.replace(task, shapes=feature_shapes.measure(problem, hparams, arrays))

    @classmethod
    def from_problem_hparams(cls, problem_hparams: HParams) -> Self:
        modalities = {
            name: kind
            for name, kind in problem_hparams.modality.items()
            # A model reads the layout of a pack as it is, and embeds nothing of it.
            if kind and not name.endswith(("_segmentation", "_position"))
        }
        if "targets" not in modalities:
            raise UserError("The problem's hparams() must set modality['targets'].")
        sizes = {name: problem_hparams.vocab_size.get(name) for name in modalities}
        return cls(
            modalities,
            {name: int(size) for name, size in sizes.items() if size is not None},
            int(problem_hparams.target_space_id),
            float(problem_hparams.loss_multiplier),
        )

    @property
    def has_inputs(self) -> bool:
        return "inputs" in self.modalities

    @property
    def is_classification(self) -> bool:
        return self.modalities["targets"] == ModalityType.CLASS_LABEL

    @property
    def finds_spans(self) -> bool:
        return self.modalities["targets"] in (ModalityType.SPAN, ModalityType.SPAN_OR_NONE)

    @property
    def is_video(self) -> bool:
        return self.modalities["targets"].startswith(ModalityType.VIDEO)

    def example_shape(self, feature: str) -> tuple[int, ...]:
        """A shape that one example of the feature may have."""
        is_label = self.modalities[feature] == ModalityType.CLASS_LABEL
        return self.shapes.get(feature, (1,) if is_label else (2,))

    def table_size(self, feature: str, vocab_divisor: int) -> int:
        """The feature's vocabulary size, rounded up to a multiple of `vocab_divisor`."""
        return -(-self.vocab_sizes[feature] // vocab_divisor) * vocab_divisor

    def _with_frames(self, specs: dict[str, Any], classes: dict[str, int]) -> Self:
        """Takes the specs of one record's `frame`, and of any `action` and `reward`."""
        kinds = {name: self.modalities.get(name, ModalityType.VIDEO) for name in _SIDES}
        shapes, sizes = dict.fromkeys(_SIDES, tuple(specs["frame"].shape)), {}
        for name in _BESIDE_FRAMES:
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
