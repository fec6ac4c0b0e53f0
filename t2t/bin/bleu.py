"""t2t-bleu: scores a translation, or a folder of them for TensorBoard."""

from absl import flags

from t2t.bin import flag
from t2t.bin.command import Command, require
from t2t.errors import UserError, did_you_mean
from t2t.io import files
from t2t.metrics import bleu_files
from t2t.metrics.bleu import TOKENIZERS, Bleu
from t2t.metrics.segments import Chrf, Comparison, SegmentMetric

_METRICS = ("bleu", "chrf")

FLAGS = [
    flag.path(
        "translation", "The file to score: one sentence per line, SGML or XML. - is standard input."
    ),
    flag.repeated(
        "reference", "The reference, in any of those forms. Repeat the flag for several."
    ),
    flag.string("metrics", "The scores to give: bleu, chrf or bleu,chrf.", "bleu"),
    flag.path(
        "baseline", "Another translation, to compare with by sacreBLEU's paired bootstrap test."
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
    flag.string("tag_suffix", "Added to the tags BLEU_cased, BLEU_uncased and chrF.", ""),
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
    if values.baseline and values.translations_dir:
        raise UserError("--baseline is compared with one --translation, not with a folder.")
    names = _metric_names(values.metrics)
    references = [
        reference
        for path in values.reference
        for reference in bleu_files.read_translations(files.user_path(path), values.encoding)
    ]
    is_auto = values.tokenize == "auto"
    tokenizer = bleu_files.choose_tokenizer(references) if is_auto else values.tokenize
    variants = ["uncased", "cased"] if values.bleu_variant == "both" else [values.bleu_variant]
    metrics: dict[str, SegmentMetric] = {}
    for name in names:
        if name == "chrf":
            metrics["chrF"] = Chrf()
        else:
            metrics |= {f"BLEU_{one}": Bleu(tokenizer, one == "cased", is_auto) for one in variants}

    def read(*paths: str) -> list[bleu_files.Segments]:
        systems = [bleu_files.read_hypotheses(path, values.encoding) for path in paths]
        return bleu_files.align(systems, references)

    def score(path: str, suffix: str = values.tag_suffix) -> dict[str, float]:
        [segments] = read(path)
        return {tag + suffix: metric.corpus_score(segments) for tag, metric in metrics.items()}

    if values.translation:
        if values.baseline:
            pair = read(values.translation, values.baseline)
            results = {tag: _describe(metric.compare(*pair)) for tag, metric in metrics.items()}
        else:
            results = {tag: f"{one:6.2f}" for tag, one in score(values.translation, "").items()}
        if "bleu" in names and is_auto and tokenizer != bleu_files.DEFAULT_TOKENIZER:
            print(f"Tokenizer: {tokenizer}")
        print(*(f"{tag} = {result}" for tag, result in results.items()), sep="\n")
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


def _metric_names(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in _METRICS:
            hint = did_you_mean(name, _METRICS)
            raise UserError(f"--metrics takes {' and '.join(_METRICS)}, not {name!r}.{hint}")
    return names


def _describe(comparison: Comparison) -> str:
    system, baseline, p_value = comparison
    return (
        f"{system.score:6.2f} ({system.mean:.2f} ± {system.margin:.2f}), "
        f"baseline {baseline.score:.2f} ({baseline.mean:.2f} ± {baseline.margin:.2f}), "
        f"difference {system.score - baseline.score:+.2f}, p = {p_value:.4f}"
    )


COMMAND = Command("t2t-bleu", "Scores translations against references.", FLAGS, _run)
