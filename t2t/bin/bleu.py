"""t2t-bleu: scores a translation, or a folder of them for TensorBoard."""

from absl import flags

from t2t.bin import flag
from t2t.bin.command import Command, require
from t2t.errors import UserError
from t2t.io import files
from t2t.metrics import bleu_files
from t2t.metrics.bleu import TOKENIZERS

FLAGS = [
    flag.path("translation", "The file to score: a sentence a line, or .sgm. - is standard input."),
    flag.repeated("reference", "The reference, in either form. Repeat the flag for several."),
    flag.choice("bleu_variant", "cased, uncased or both.", ["cased", "uncased", "both"], "both"),
    flag.choice(
        "tokenize",
        "t2t gives Tensor2Tensor's score, and 13a sacreBLEU's default. intl, zh, char and none "
        "are sacreBLEU's too.",
        TOKENIZERS,
        "t2t",
    ),
    flag.string("encoding", "The encoding of all the files, if not UTF-8."),
    flag.path("translations_dir", "Score each file in this folder that is named NAME-STEP."),
    flag.path("event_dir", "Where the scores of --translations_dir go, for TensorBoard."),
    flag.string("tag_suffix", "Added to the tags BLEU_cased and BLEU_uncased.", ""),
    flag.integer(
        "min_steps", "Skip earlier steps. -1 goes on from the last run into --event_dir.", -1, -1
    ),
    flag.number("wait_minutes", "How long to wait for each new translation.", 0),
    flag.boolean(
        "report_zero", "Begin the curve with 0 at step 0. On unless steps are skipped.", None
    ),
    *(
        flag.obsolete(name, None, "BLEU needs only the translation and the reference.")
        for name in ("source", "model_dir", "data_dir", "problem", "hparams_set")
    ),
]


def _run(values: flags.FlagValues) -> None:
    require(values, "reference")
    if bool(values.translation) == bool(values.translations_dir):
        raise UserError("Give either --translation or --translations_dir. See --help.")
    references = [
        reference
        for path in values.reference
        for reference in bleu_files.read_translations(files.user_path(path), values.encoding)
    ]
    variants = ["uncased", "cased"] if values.bleu_variant == "both" else [values.bleu_variant]

    def score(path: str, suffix: str = values.tag_suffix) -> dict[str, float]:
        hypotheses = bleu_files.read_hypotheses(path, values.encoding)
        return {
            f"BLEU_{variant}{suffix}": bleu_files.score(
                hypotheses, references, values.tokenize, case_sensitive=variant == "cased"
            )
            for variant in variants
        }

    if values.translation:
        for name, value in score(values.translation, suffix="").items():
            print(f"{name} = {value:6.2f}")
        return

    from t2t.metrics.bleu_curve import write_curve

    require(values, "event_dir")
    min_steps = None if values.min_steps < 0 else values.min_steps
    write_curve(
        values.translations_dir,
        values.event_dir,
        score,
        min_steps,
        values.wait_minutes,
        values.report_zero,
    )


COMMAND = Command("t2t-bleu", "Scores translations against references.", FLAGS, _run)
