"""t2t-translate-all: translates a file with each checkpoint of a run."""

import os
from collections.abc import Sequence

from absl import flags

from t2t.bin import decoder, flag, run_flags
from t2t.bin.command import Command, require
from t2t.errors import UserError
from t2t.io import files

_PLAIN_COMMAND = "t2t-decoder {params}"


def _translate(values: flags.FlagValues) -> None:
    from t2t.checkpoints import run_folder
    from t2t.inference import records
    from t2t.tasks.text import translate_all

    require(values, "model_dir", "source")
    shared = [
        f"--output_dir={values.model_dir}",
        f"--decode_from_file={values.source}",
        f"--decode_hparams=beam_size={values.beam_size},alpha={values.alpha}",
        *(
            f"--{one.name}={values[one.name].value}"
            for one in [*run_flags.NAMES, run_flags.BACKEND]
            if values[one.name].value
        ),
    ]

    def decode(arguments: Sequence[str]) -> None:
        if values.decoder_command == _PLAIN_COMMAND:
            decoder.COMMAND.run(decoder.COMMAND.parse([*shared, *arguments]))
        else:
            translate_all.run_in_shell(values.decoder_command, [*shared, *arguments])

    name = values.problem or run_folder.read(values.model_dir).names.problem or "translation"
    stem = os.path.join(values.translations_dir, name)
    if records.is_stream(values.source):
        raise UserError("--source is read once per checkpoint, so it must be a file.")
    recorded = ["beam_size", "alpha", "decoder_command", *(one.name for one in run_flags.NAMES)]
    settings = {key: values[key].value for key in recorded if key != "data_dir"}
    settings["model_dir"] = files.canonical(values.model_dir)
    translate_all.record_settings(stem, values.source, settings)
    translate_all.translate_all(
        values.model_dir, stem, decode, values.min_steps, values.wait_minutes * 60
    )


COMMAND = Command(
    "t2t-translate-all",
    "Translates a file with each checkpoint, for t2t-bleu --translations_dir.",
    [
        flag.path("model_dir", "The run folder."),
        flag.path("source", "The file to translate."),
        flag.path("translations_dir", "Where to write PROBLEM-STEP for each step.", "translations"),
        flag.integer("min_steps", "Leave out the checkpoints before this step.", 0),
        flag.number("wait_minutes", "How long to wait for a further checkpoint.", 0),
        flag.integer("beam_size", "The width of the beam.", 4, minimum=1),
        flag.number("alpha", "The exponent of the length penalty.", 0.6),
        flag.string(
            "decoder_command",
            "A shell command to run for each, such as a cluster's wrapper.",
            _PLAIN_COMMAND,
        ),
        *run_flags.NAMES,
        run_flags.BACKEND,
        flag.obsolete("output_dir", None, "--model_dir is the run folder."),
    ],
    _translate,
)
