"""The properties of a run's images, classes and sampling. Nothing here imports TensorFlow."""

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io.pixel_ranges import PixelRange
from t2t.text.image_encoder import ImageEncoder


def matches(run: Experiment) -> bool:
    task = run.task
    has_encoder = any(isinstance(encoder, ImageEncoder) for encoder in run.encoders.values())
    has_images = has_encoder or ModalityType.IMAGE in task.modalities.values()
    return bool(task.shapes) and has_images and not task.is_video


def generates_images(run: Experiment) -> bool:
    return "targets" in run.task.shapes


def translates_images(run: Experiment) -> bool:
    """Whether it generates an image from another."""
    return {"inputs", "targets"} <= run.task.shapes.keys() and not _ignores_inputs(run.hparams)


def is_flow(hparams: HParams) -> bool:
    return "coupling" in hparams


def temperature(hparams: HParams) -> float:
    """The temperature of a generator's samples, unless a decode hparam says otherwise."""
    return hparams.temperature if is_flow(hparams) else hparams.sampling_temp


def export_options(run: Experiment, options: HParams) -> HParams:
    if generates_images(run) and not options.temperature:
        return options.replace(temperature=temperature(run.hparams))
    return options


def check(run: Experiment) -> None:
    task = run.task
    kind = task.modalities.get("inputs", ModalityType.CLASS_LABEL)
    can_generate = kind in (ModalityType.CLASS_LABEL, ModalityType.IMAGE)
    if not (can_generate if generates_images(run) else task.is_classification):
        kinds = " to ".join(kind for _, kind in sorted(task.modalities.items()))
        raise UserError(f"t2t labels images and generates them, but this problem is {kinds}.")


def stored_shape(run: Experiment) -> tuple[int, int, int]:
    """The shape of an image before the problem's `preprocess_example`."""
    side = "targets" if generates_images(run) else "inputs"
    encoder, shape = run.encoders.get(side), run.task.shapes[side]
    if isinstance(encoder, ImageEncoder) and encoder.height and encoder.width:
        return encoder.height, encoder.width, encoder.channels
    if len(shape) != 3:
        raise UserError(f"{run.problem_name} does not tell the size of its images: stored_size.")
    return shape[0], shape[1], shape[2]


def pixel_range(run: Experiment) -> PixelRange | None:
    """The range of the run's data, if its images had more than 8 bits."""
    encoders = (one for one in run.encoders.values() if isinstance(one, ImageEncoder))
    return next((one.pixel_range for one in encoders), None)


def preprocessing(run: Experiment) -> object:
    return run.problem_name, bool(run.hparams.get("integer_standardization"))


def generated_shape(run: Experiment) -> tuple[int, ...]:
    """A language model of pixels has them flat, in the order of the stored image."""
    shape = run.task.shapes["targets"]
    return shape if len(shape) == 3 else stored_shape(run)


def class_names(run: Experiment) -> list[str]:
    """The labels that a classifier gives or a generator takes. An unconditional one has none."""
    side = "inputs" if generates_images(run) else "targets"
    is_labelled = side in run.task.modalities and side not in run.task.shapes
    if not is_labelled or (side == "inputs" and _ignores_inputs(run.hparams)):
        return []
    encoder, labels = run.encoders.get(side), range(run.task.vocab_sizes[side])
    return [str(encoder.decode([label]) if encoder else label) for label in labels]


def _ignores_inputs(hparams: HParams) -> bool:
    return bool(hparams.get("unconditional")) or is_flow(hparams)
