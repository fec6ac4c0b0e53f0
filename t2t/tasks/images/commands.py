"""Chooses what t2t-decoder does with a model of pictures."""

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import Habits
from t2t.tasks.images import finding, kinds, label_files, sample_files
from t2t.tasks.images.classifier import PictureClassifier
from t2t.tasks.images.generator import PictureGenerator
from t2t.tasks.text import decode_files


def decode(
    model: LoadedModel, options: HParams, habits: Habits, split: str, names_data: bool
) -> None:
    """Reads `decode_from_file` or else `split`, which a generator does only if `names_data`."""
    source = options.decode_from_file
    if options.decode_reference:
        raise UserError("--decode_reference scores text. t2t-eval measures a model of pictures.")
    if isinstance(model, PictureGenerator):
        if source:
            sample_files.draw_from_file(model, options)
        elif names_data and not kinds.is_flow(model.experiment.hparams):
            sample_files.complete_split(model, split, options)
        else:
            sample_files.draw_freely(model, options)
        return

    assert isinstance(model, PictureClassifier)
    if not source:
        label_files.label_split(model, split, options, habits)
    elif finding.holds_pictures(source):
        label_files.label_pictures(model, source, options)
    else:
        decode_files.decode_file(model, options, habits)
    finding.refuse_skipped(model.skipped)
