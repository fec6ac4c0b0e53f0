"""Corpus BLEU. sacreBLEU counts the n-grams; its tokenizers or Tensor2Tensor's split the text."""

import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from t2t.errors import UserError
from t2t.metrics.segments import Segment, SegmentMetric, column_sums, sacrebleu_statistics
from t2t.text import characters
from t2t.text.text_encoder import split_words

# The others in sacreBLEU need further packages, or download a model.
TOKENIZERS = ("t2t", "13a", "intl", "zh", "char", "none")


class Bleu(SegmentMetric):
    """`tokenize="t2t"` gives Tensor2Tensor's score, and the other tokenizers give sacreBLEU's.

    sacreBLEU gives 0 to any output if no reference has four tokens. `fit_order` then counts n-grams
    only up to the length of the longest reference that `statistics` has read.
    """

    def __init__(self, tokenize: str, case_sensitive: bool = True, fit_order: bool = False) -> None:
        if tokenize not in TOKENIZERS:
            raise UserError(f"Unknown tokenizer {tokenize!r}. Choose from {', '.join(TOKENIZERS)}.")
        self._tokenize, self._case_sensitive = tokenize, case_sensitive
        self._split = _tokenizer(tokenize)
        self._order = 1 if fit_order else 4

    def statistics(self, segments: Iterable[Segment]) -> Iterator[list[int]]:
        return _count(map(self._tokens, segments))

    def score(self, totals: list[int]) -> float:
        from sacrebleu.metrics.bleu import BLEU

        if self._tokenize == "t2t":
            return 100 * _tensor2tensor_score(totals)
        return BLEU.compute_bleu(
            totals[2:6][: self._order],
            totals[6:][: self._order],
            sys_len=totals[0],
            ref_len=totals[1],
            smooth_method="exp",
            max_ngram_order=self._order,
        ).score

    def _tokens(self, segment: Segment) -> list[list[str]]:
        tokens = [self._split(text if self._case_sensitive else text.lower()) for text in segment]
        self._order = min(max(self._order, *map(len, tokens[1:])), 4)
        return tokens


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
    totals = column_sums(_count(zip(*corpora, strict=True), max_order))
    return _tensor2tensor_score(totals, use_bp) if totals else 0.0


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


def _count(segments: Iterable[Sequence[list[str]]], max_order: int = 4) -> Iterator[list[int]]:
    """Yields the hypothesis's and the reference's length, each order's matches, and its n-grams."""
    from sacrebleu.metrics.bleu import BLEU

    metric = BLEU(tokenize="none", force=True, max_ngram_order=max_order)
    return sacrebleu_statistics(metric, (list(map(" ".join, tokens)) for tokens in segments))


def _tensor2tensor_score(totals: list[int], use_bp: bool = True) -> float:
    """Equals sacreBLEU's formula, except on corpora so small or so wrong that it gives 0."""
    hypothesis_length, reference_length, *counts = totals
    if not hypothesis_length:
        return 0.0
    log_precision, smoothed, orders = 0.0, 1.0, len(counts) // 2
    for matches, total in zip(counts[:orders], counts[orders:], strict=True):
        if total:
            smoothed /= 1 if matches else 2
            log_precision += math.log((matches or smoothed) / total) / orders
    log_brevity = min(1 - reference_length / hypothesis_length, 0) if use_bp else 0
    return math.exp(log_precision + log_brevity)
