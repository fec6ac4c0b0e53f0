"""ROUGE of text, as papers report it, and Tensor2Tensor's variants over ids."""

from collections.abc import Hashable, Sequence

from rapidfuzz.distance import LCSseq

from t2t.metrics.tokenizers import Scripts, unicode_words

Tokens = Sequence[Hashable]


class _UnicodeTokenizer:
    """Gives rouge-score's own tokens for ASCII, and keeps the letters that it would drop."""

    def __init__(self) -> None:
        from rouge_score.tokenizers import DefaultTokenizer

        self._stem = DefaultTokenizer(use_stemmer=True).tokenize

    def tokenize(self, text: str) -> list[str]:
        words = unicode_words(text)
        return [one for word in words for one in (self._stem(word) if word.isascii() else [word])]


def text_rouge(
    kind: str, hypotheses: Sequence[str], references: Sequence[str], tokenizer: str | None = None
) -> float:
    """The mean F1 of `rouge1`, `rouge2` or `rougeL`, from 0 to 100.

    `tokenizer` is "rouge-score" or "unicode", and by default suits the references.
    """
    from rouge_score.rouge_scorer import RougeScorer  # It imports NLTK, which takes a second.

    is_english = (tokenizer or Scripts.of(references).rouge_tokenizer()) == "rouge-score"
    own_tokenizer = None if is_english else _UnicodeTokenizer()
    scorer = RougeScorer([kind], use_stemmer=True, tokenizer=own_tokenizer)
    pairs = zip(hypotheses, references, strict=True)
    total = sum(scorer.score(wanted, found)[kind].fmeasure for found, wanted in pairs)
    return 100 * total / max(len(references), 1)


def rouge_n(hypotheses: Sequence[Tokens], references: Sequence[Tokens], n: int = 2) -> float:
    """F1 of the sets of n-grams."""
    total = 0.0
    for pair in zip(hypotheses, references, strict=True):
        found, wanted = ({tuple(s[i : i + n]) for i in range(len(s) - n + 1)} for s in pair)
        total += 2 * len(found & wanted) / max(len(found) + len(wanted), 1)
    return total / max(len(references), 1)


def rouge_l(hypotheses: Sequence[Tokens], references: Sequence[Tokens]) -> float:
    """The F-measure of the longest common subsequence, with beta = precision / recall."""
    total = 0.0
    for hypothesis, reference in zip(hypotheses, references, strict=True):
        if common := LCSseq.similarity(hypothesis, reference):
            precision, recall = common / len(hypothesis), common / len(reference)
            total += precision * recall * (precision**2 + recall**2) / (precision**3 + recall**3)
    return total / max(len(references), 1)
