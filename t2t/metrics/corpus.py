"""Metrics by name that take whole corpora: `metric(hypotheses, references)`."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from t2t.metrics import bleu, brackets, rouge
from t2t.metrics.names import Metrics
from t2t.metrics.rouge import Tokens
from t2t.metrics.segments import Chrf
from t2t.metrics.tokenizers import WORD_TOKENIZERS, Scripts
from t2t.text.text_encoder import PAD_ID

IdMetric = Callable[[Sequence[Sequence[int]], Sequence[Sequence[int]]], float]
_TokenMetric = Callable[[Sequence[Tokens], Sequence[Tokens]], float]


class TextMetric(NamedTuple):
    """A score of texts. Unless a call names the tokenizer, the references choose it."""

    score: Callable[[Sequence[str], Sequence[str], str], float]
    choose_tokenizer: Callable[[Scripts], str] = lambda _: "whitespace"

    def __call__(
        self, hypotheses: Sequence[str], references: Sequence[str], tokenizer: str | None = None
    ) -> float:
        tokenizer = tokenizer or self.choose_tokenizer(Scripts.of(references))
        return self.score(hypotheses, references, tokenizer)


def edit_rate(hypotheses: Sequence[Tokens], references: Sequence[Tokens]) -> float:
    """Insertions, deletions and substitutions in the whole corpus, per reference token."""
    pairs = zip(hypotheses, references, strict=True)
    edits = sum(Levenshtein.distance(hypothesis, reference) for hypothesis, reference in pairs)
    return edits / max(sum(map(len, references)), 1)


def mismatch_rate(hypotheses: Sequence[Tokens], references: Sequence[Tokens]) -> float:
    """The share of hypotheses with any error."""
    pairs = zip(hypotheses, references, strict=True)
    wrong = sum(list(hypothesis) != list(reference) for hypothesis, reference in pairs)
    return wrong / max(len(references), 1)


def _bleu(hypotheses: Sequence[str], references: Sequence[str], tokenizer: str) -> float:
    segments = zip(hypotheses, references, strict=True)
    return bleu.Bleu(tokenizer, fit_order=True).corpus_score(segments)


def _chrf(hypotheses: Sequence[str], references: Sequence[str], _: str) -> float:
    return Chrf().corpus_score(zip(hypotheses, references, strict=True))


def _rouge(kind: str) -> TextMetric:
    return TextMetric(functools.partial(rouge.text_rouge, kind), Scripts.rouge_tokenizer)


def _on_words(metric: _TokenMetric) -> Callable[[Sequence[str], Sequence[str], str], float]:
    def score(hypotheses: Sequence[str], references: Sequence[str], tokenizer: str) -> float:
        split = WORD_TOKENIZERS[tokenizer]
        return metric(list(map(split, hypotheses)), list(map(split, references)))

    return score


def _on_ids(metric: _TokenMetric) -> IdMetric:
    return lambda hypotheses, references: metric(_unpadded(hypotheses), _unpadded(references))


def _unpadded(corpus: Sequence[Sequence[int]]) -> list[list[int]]:
    return [[int(id_) for id_ in ids if id_ != PAD_ID] for ids in corpus]


TEXT_METRICS: dict[str, TextMetric] = {
    Metrics.BLEU: TextMetric(_bleu, Scripts.bleu_tokenizer),
    Metrics.BRACKET_F1: TextMetric(lambda found, wanted, _: brackets.bracket_f1(found, wanted)),
    Metrics.CHRF: TextMetric(_chrf, lambda _: ""),  # It has no tokenizer.
    Metrics.ROUGE_1: _rouge("rouge1"),
    Metrics.ROUGE_2: _rouge("rouge2"),
    Metrics.ROUGE_L: _rouge("rougeL"),
    Metrics.TOKEN_ERROR_RATE: TextMetric(_on_words(edit_rate), Scripts.word_tokenizer),
    Metrics.WORD_ERROR_RATE: TextMetric(_on_words(edit_rate), Scripts.word_tokenizer),
    Metrics.SEQUENCE_ERROR_RATE: TextMetric(_on_words(mismatch_rate)),
}

ID_METRICS: dict[str, IdMetric] = {
    Metrics.APPROX_BLEU: _on_ids(lambda found, wanted: bleu.compute_bleu(wanted, found)),
    Metrics.ROUGE_2_F: _on_ids(rouge.rouge_n),
    Metrics.ROUGE_L_F: _on_ids(rouge.rouge_l),
    Metrics.EDIT_DISTANCE: _on_ids(edit_rate),
}

_WORDS_FOR_COSTS = frozenset(
    {"bits", "bpc", "cer", "distance", "entropy", "error", "errors", "loss", "losses", "mae"}
    | {"mse", "nll", "perplexity", "poisson", "ppl", "rmse", "ter", "wer"}
)


def higher_is_better(name: str) -> bool:
    """Decides by the words in a name, so that it serves users' metrics and TensorBoard tags too."""
    last = name.rpartition("/")[2].lower()
    words = set((name if name.startswith("losses/") else last).replace("/", "_").split("_"))
    is_negated = not words.isdisjoint({"neg", "negative"})
    if "likelihood" in words:
        return not is_negated
    return is_negated or words.isdisjoint(_WORDS_FOR_COSTS)
