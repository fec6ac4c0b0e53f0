"""The extractive half of WikiSum: which paragraphs a model sees, and in what order."""

import collections
import math
import string
from collections.abc import Iterable

import regex

from t2t.metrics.tokenizers import Scripts, split_characters
from t2t.text import tokenizer

_SPACED_PUNCTUATION = {ord(mark): f" {mark} " for mark in string.punctuation}
_LETTER_OR_DIGIT = regex.compile("[a-z0-9]")
# The full stops of other scripts, such as 。 and ।. Tibetan's is not among Unicode's.
_STOP = regex.compile(r"[[\p{Sentence_Terminal}།]--[!?！？؟]]", regex.V1)
_NOT_IN_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_LONE_LETTER = regex.compile(r"(?<!\S)\p{Latin}(?!\S)")
_WITHOUT_STOPS = regex.compile(r"[\p{Thai}\p{Lao}]")
_MIN_TOKENS = 6
_MIN_SENTENCE_WORDS = 3


def normalize_text(text: str) -> str:
    """Lowers the case, and sets ASCII punctuation apart with single spaces."""
    return " ".join(text.lower().translate(_SPACED_PUNCTUATION).split())


def filter_paragraph(p: str) -> bool:
    """Whether to drop a normalized paragraph: it is short, or has nothing like a sentence.

    A sentence has three or more words, and ends in a full stop if its script has one.
    """
    return _lacks_ascii_sentence(p) and (p.isascii() or _lacks_sentence(p))


def _lacks_sentence(p: str) -> bool:
    p = _LONE_LETTER.sub("", p)
    if Scripts.of([p]).words < _MIN_TOKENS:
        return True
    *sentences, rest = _STOP.split(p)
    sentences.append("".join(_WITHOUT_STOPS.findall(rest)))
    return all(Scripts.of([one]).words < _MIN_SENTENCE_WORDS for one in sentences)


def _lacks_ascii_sentence(p: str) -> bool:
    """Tensor2Tensor's filter."""
    tokens = p.split()
    if len(tokens) < _MIN_TOKENS:
        return True
    previous_stop = words = 0
    for position, token in enumerate(tokens):
        if token != ".":
            words += token.isascii() and token.isalpha()
        elif words >= _MIN_SENTENCE_WORDS and position - previous_stop > _MIN_SENTENCE_WORDS:
            return False
        else:
            previous_stop, words = position, 0
    return True


def rank_reference_paragraphs(
    wiki_title: str, references_content: Iterable[str], normalize: bool = True
) -> list[str]:
    """Returns the references' lines that pass the filter, by falling tf-idf for the title's words.

    Each paragraph counts as a document. Those with equal scores keep their order.
    """
    title = normalize_text(wiki_title)
    latin_query = set(filter(_LETTER_OR_DIGIT.search, tokenizer.encode(title)))
    other_query = set(_terms(title))

    def title_words(p: str) -> list[str]:
        if p.isascii() or Scripts.of([p]).is_latin:
            return [token for token in tokenizer.encode(p) if token in latin_query]
        return [term for term in _terms(p) if term in other_query]

    texts, hits = [], []
    for reference in references_content:
        for line in reference.split("\n"):
            may_pass = "." in line or not line.isascii()
            if may_pass and not filter_paragraph(normalized := normalize_text(line)):
                texts.append(normalized if normalize else line)
                hits.append(title_words(normalized))
    holders = collections.Counter(word for words in hits for word in set(words))
    weights = {word: math.log(len(texts) / count) for word, count in holders.items()}
    scores = [math.fsum(weights[word] for word in words) for words in hits]
    return [texts[index] for index in sorted(range(len(texts)), key=lambda index: -scores[index])]


def _terms(text: str) -> list[str]:
    """Words, or in a script without spaces, characters."""
    return split_characters(_NOT_IN_WORDS.sub(" ", text))
