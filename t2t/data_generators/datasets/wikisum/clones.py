"""Finds pages that copy an article, from which a model would only learn to copy it back."""

from collections.abc import Sequence

from t2t.metrics.tokenizers import Scripts, unicode_words

_MAX_RECALL = 0.5  # Liu et al. (2018), appendix A.2.
_MIN_DISTINCT_WORDS = 20  # Any page on the subject has half the words of a shorter section.
_CHARACTERS_PER_WORD = 4  # In a script without spaces, where most pages share most characters.


def without_clones(pages: Sequence[str], sections: Sequence[str]) -> list[str]:
    """Drops each page that has over half the distinct words of a section, or the lead verbatim."""
    is_unspaced = Scripts.of(sections).word_tokenizer() == "characters"

    def distinct(tokens: list[str]) -> set[tuple[str, ...]]:
        size = _CHARACTERS_PER_WORD if is_unspaced else 1
        return set(zip(*(tokens[start:] for start in range(size)), strict=False))

    lead, *others = map(unicode_words, sections)
    long = [one for one in map(distinct, [lead, *others]) if len(one) >= _MIN_DISTINCT_WORDS]

    def is_clone(page: str) -> bool:
        tokens = unicode_words(page)
        words = distinct(tokens)
        recall = max((len(one & words) / len(one) for one in long), default=0)
        return recall > _MAX_RECALL or f" {' '.join(lead)} " in f" {' '.join(tokens)} "

    return [page for page in pages if not is_clone(page)]
