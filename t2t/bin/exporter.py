"""t2t-exporter: writes a trained model as a folder that stands alone."""

import dataclasses
import os

from absl import flags

from t2t.bin import flag, legacy_flags, run_flags, trainer
from t2t.bin.command import Command, require

_FLAGS = [
    *run_flags.SETTINGS,
    *(
        dataclasses.replace(one, help="It only affects decoding.", is_obsolete=True)
        for one in run_flags.FILES
    ),
    run_flags.CHECKPOINT,
    run_flags.SOURCE_PREFIX,
    flag.path("export_dir", "Where to add a numbered version. Default: export in the run folder."),
    flag.choice("format", "What to write.", ["saved_model", "ctranslate2"], "saved_model"),
    flag.choice("quantize", "For ctranslate2: int8 weights, at a quarter of the size.", ["int8"]),
    flag.obsolete("as_text", True, "The graph is saved_model.pb, which every loader reads."),
    flag.obsolete("worker_id", 0, "It only affects training."),
    flag.refused(
        "export_as_tfhub",
        False,
        "TF Hub's own module format ended with TensorFlow 1, and hub.load takes a SavedModel. "
        "Leave the flag out.",
    ),
]


def export(values: flags.FlagValues) -> str:
    if not run_flags.set_up(values):
        return ""
    from t2t import loading
    from t2t.exporting import exports
    from t2t.inference.decode_hparams import with_defaults

    run_flags.require_run(values)
    options = run_flags.decode_options(values)
    run, chosen = loading.find_member(
        values.output_dir, run_flags.names(values), values.checkpoint_path
    )
    if run.is_as_published:  # Its folder is in the cache.
        require(values, "export_dir")
    export_dir = values.export_dir or os.path.join(run.folder, "export")
    options = with_defaults(options, values.decode_hparams, run.task.decode_hparams)
    return exports.write(run, chosen, export_dir, options, values.format, values.quantize)


def _main(values: flags.FlagValues) -> None:
    if folder := export(values):
        print(folder)


COMMAND = Command(
    "t2t-exporter",
    "Exports the best checkpoint, or else the newest, and prints the new version's folder.",
    [*_FLAGS, *run_flags.ignored(trainer.TRAINING_FLAGS, _FLAGS), *legacy_flags.FLAGS],
    _main,
)
