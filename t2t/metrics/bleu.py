"""Corpus BLEU. sacreBLEU counts the n-grams; its tokenizers or Tensor2Tensor's split the text."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence

from t2t.errors import UserError
from t2t.text import characters
from t2t.text.text_encoder import split_words

# The others in sacreBLEU need further packages, or download a model.
TOKENIZERS = ("t2t", "13a", "intl", "zh", "char", "none")

_SEGMENTS_PER_CHUNK = 500


@dataclasses.dataclass
class _Counts:
    """BLEU's sufficient statistics. `matches` and `totals` have one value per n-gram order."""

    matches: list[int]
    totals: list[int]
    hypothesis_length: int = 0
    reference_length: int = 0
    longest_reference: int = 0


def segments_bleu(
    segments: Iterable[Sequence[str]],
    tokenize: str,
    case_sensitive: bool = True,
    fit_order: bool = False,
) -> float:
    """Returns BLEU from 0 to 100, in constant memory. A segment is a hypothesis and its references.

    `tokenize="t2t"` gives Tensor2Tensor's score, and the other tokenizers give sacreBLEU's.
    sacreBLEU gives 0 to any output if no reference has four tokens. `fit_order` then counts n-grams
    only up to the length of the longest one.
    """
    from sacrebleu.metrics.bleu import BLEU

    if tokenize not in TOKENIZERS:
        raise UserError(f"Unknown tokenizer {tokenize!r}. Choose from {', '.join(TOKENIZERS)}.")
    split = _tokenizer(tokenize)
    counts = _count(
        [split(text if case_sensitive else text.lower()) for text in texts] for texts in segments
    )
    if tokenize == "t2t":
        return 100 * _tensor2tensor_score(counts)
    order = min(max(counts.longest_reference, 1), 4) if fit_order else 4
    return BLEU.compute_bleu(
        counts.matches[:order],
        counts.totals[:order],
        counts.hypothesis_length,
        counts.reference_length,
        smooth_method="exp",
        max_ngram_order=order,
    ).score


def compute_bleu(
    reference_corpus: Iterable[Iterable[object]],
    translation_corpus: Iterable[Iterable[object]],
    max_order: int = 4,
    use_bp: bool = True,
) -> float:
    """Returns Tensor2Tensor's BLEU, from 0 to 1, of sequences of ids or other tokens."""
    numbers: dict[object, str] = {}
    corpora = [
        [[numbers.setdefault(token, str(len(numbers))) for token in tokens] for tokens in corpus]
        for corpus in (translation_corpus, reference_corpus)
    ]
    if len(corpora[0]) != len(corpora[1]):
        raise UserError(f"BLEU got corpora of different sizes: {list(map(len, corpora))}.")
    return _tensor2tensor_score(_count(zip(*corpora, strict=True), max_order), use_bp)


def bleu_tokenize(string: str) -> list[str]:
    """Splits symbols off, and punctuation unless only digits touch it, much as mteval-v14 does."""
    for pattern, replacement in _tokenizer_rules():
        string = pattern.sub(replacement, string)
    return split_words(string)


@functools.cache
def _tokenizer_rules() -> list[tuple[re.Pattern[str], str]]:
    digit = characters.regex_class(characters.DIGITS)
    # Unlike sacreBLEU's "intl", this takes a backslash for a letter, and ² or ½ for no digit.
    mark = rf"(?!\\)[{characters.regex_class(characters.PUNCTUATION)}]"
    return [
        (re.compile(f"([^{digit}])({mark})"), r"\1 \2 "),
        (re.compile(f"({mark})([^{digit}])"), r" \1 \2"),
        (re.compile(f"[{characters.regex_class(characters.SYMBOLS)}]"), r" \g<0> "),
    ]


def _tokenizer(name: str) -> Callable[[str], list[str]]:
    from sacrebleu.metrics.bleu import BLEU

    if name == "t2t":
        return bleu_tokenize
    add_spaces = BLEU(tokenize=name).tokenizer
    return lambda text: add_spaces(text.rstrip()).split()


def _count(segments: Iterable[Sequence[list[str]]], max_order: int = 4) -> _Counts:
    """sacreBLEU keeps the n-grams of all the references that it is given, so it gets chunks."""
    from sacrebleu.metrics.bleu import BLEU

    metric = BLEU(tokenize="none", force=True, max_ngram_order=max_order)
    counts = _Counts([0] * max_order, [0] * max_order)
    segments = iter(segments)
    while chunk := list(itertools.islice(segments, _SEGMENTS_PER_CHUNK)):
        hypotheses, *references = (list(map(" ".join, side)) for side in zip(*chunk, strict=True))
        found = metric.corpus_score(hypotheses, references)
        for order in range(max_order):
            counts.matches[order] += found.counts[order]
            counts.totals[order] += found.totals[order]
        counts.hypothesis_length += found.sys_len
        counts.reference_length += found.ref_len
        lengths = (len(one) for texts in chunk for one in texts[1:])
        counts.longest_reference = max(counts.longest_reference, *lengths)
    return counts


def _tensor2tensor_score(counts: _Counts, use_bp: bool = True) -> float:
    """Equals sacreBLEU's formula, except on corpora so small or so wrong that it gives 0."""
    if not counts.hypothesis_length:
        return 0.0
    log_precision, smoothed = 0.0, 1.0
    for matches, total in zip(counts.matches, counts.totals, strict=True):
        if total:
            smoothed /= 1 if matches else 2
            log_precision += math.log((matches or smoothed) / total) / len(counts.totals)
    log_brevity = min(1 - counts.reference_length / counts.hypothesis_length, 0) if use_bp else 0
    return math.exp(log_precision + log_brevity)
