"""Chooses what t2t-decoder does with a model of images."""

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions
from t2t.tasks.images import finding, kinds, label_files, sample_files
from t2t.tasks.images.classifier import ImageClassifier
from t2t.tasks.images.generator import ImageGenerator
from t2t.tasks.text import decode_files


def decode(
    model: LoadedModel, options: HParams, habits: OutputOptions, split: str, names_data: bool
) -> None:
    """Reads `decode_from_file` or else `split`, which a generator does only if `names_data`."""
    source = options.decode_from_file
    if options.decode_reference:
        raise UserError("--decode_reference scores text. t2t-eval measures a model of images.")
    if isinstance(model, ImageGenerator):
        if source:
            sample_files.draw_from_file(model, options)
        elif names_data and not kinds.is_flow(model.experiment.hparams):
            sample_files.complete_split(model, split, options)
        else:
            sample_files.draw_freely(model, options)
        return

    assert isinstance(model, ImageClassifier)
    if not source:
        label_files.label_split(model, split, options, habits)
    elif finding.holds_images(source):
        label_files.label_images(model, source, options)
    else:
        decode_files.decode_file(model, options, habits)
    finding.refuse_skipped(model.skipped)
