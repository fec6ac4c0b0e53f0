"""t2t-bleu: scores a translation, or a folder of them for TensorBoard."""

from absl import flags

from t2t.bin import flag
from t2t.bin.command import Command, require
from t2t.errors import UserError
from t2t.io import files
from t2t.metrics import bleu_files
from t2t.metrics.bleu import TOKENIZERS

FLAGS = [
    flag.path(
        "translation", "The file to score: one sentence per line, SGML or XML. - is standard input."
    ),
    flag.repeated(
        "reference", "The reference, in any of those forms. Repeat the flag for several."
    ),
    flag.choice("bleu_variant", "cased, uncased or both.", ["cased", "uncased", "both"], "both"),
    flag.choice(
        "tokenize",
        "t2t gives Tensor2Tensor's score, and 13a sacreBLEU's default. intl, zh, char and none "
        "are sacreBLEU's too. auto is zh for Chinese references, char for Japanese, Korean, Thai "
        "and other scripts without spaces, and t2t for the rest.",
        ["auto", *TOKENIZERS],
        "auto",
    ),
    flag.string("encoding", "The encoding of all the files, if not UTF-8."),
    flag.path("translations_dir", "Score each file in this folder that is named NAME-STEP."),
    flag.path("event_dir", "Where the scores of --translations_dir go, for TensorBoard."),
    flag.string("tag_suffix", "Added to the tags BLEU_cased and BLEU_uncased.", ""),
    flag.integer(
        "min_steps", "Skip earlier steps. -1 resumes from the last run into --event_dir.", -1, -1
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

    is_auto = values.tokenize == "auto"
    tokenizer = bleu_files.choose_tokenizer(references) if is_auto else values.tokenize
    is_switched = is_auto and tokenizer != bleu_files.DEFAULT_TOKENIZER

    def score(path: str, suffix: str = values.tag_suffix) -> dict[str, float]:
        hypotheses = bleu_files.read_hypotheses(path, values.encoding)
        cased = [variant == "cased" for variant in variants]
        found = bleu_files.scores(hypotheses, references, tokenizer, cased, fit_order=is_auto)
        return {f"BLEU_{one}{suffix}": value for one, value in zip(variants, found, strict=True)}

    heading = [f"Tokenizer: {tokenizer}"] if is_switched else []
    if values.translation:
        lines = [f"{name} = {value:6.2f}" for name, value in score(values.translation, "").items()]
        print(*heading, *lines, sep="\n")
        return

    from t2t.metrics.bleu_curve import keep_tokenizer, write_curve

    require(values, "event_dir")
    # A curve that does not name its tokenizer has the one that the flag gave then.
    unnamed = bleu_files.DEFAULT_TOKENIZER if is_auto else tokenizer
    keep_tokenizer(values.event_dir, values.tag_suffix, tokenizer, unnamed)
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
