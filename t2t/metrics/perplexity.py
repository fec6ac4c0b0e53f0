"""A language model's loss over units that do not depend on its vocabulary."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from t2t.metrics.names import Metrics
from t2t.metrics.tokenizers import WORD_TOKENIZERS, Scripts
from t2t.text.text_encoder import EOS_ID

_LARGEST_EXPONENT = 700.0  # JSON has no infinity.


class Units(NamedTuple):
    """The size of a text. Each count includes one EOS per line, as in papers."""

    tokens: int
    words: int
    characters: int
    tokenizer: str = "whitespace"  # The tokenizer that counts the words.


def count_units(ids: Iterable[int], decode: Callable[[list[int]], str]) -> Units:
    """Measures the text of a stream of ids, in which EOS ends a line."""
    tokens = characters = 0
    words, scripts = dict.fromkeys(WORD_TOKENIZERS, 0), Scripts()
    for line, endings in _lines(ids):
        text = decode(line)
        scripts.add(text)
        tokens += len(line) + endings
        characters += len(text) + endings
        for name, split in WORD_TOKENIZERS.items():
            words[name] += len(split(text)) + endings
    tokenizer = scripts.word_tokenizer()
    return Units(tokens, words[tokenizer], characters, tokenizer)


def _lines(ids: Iterable[int]) -> Iterator[tuple[list[int], int]]:
    line: list[int] = []
    for id_ in ids:
        if id_ == EOS_ID:
            yield line, 1
            line = []
        else:
            line.append(id_)
    if line:
        yield line, 0


def _perplexity(nats: float, count: int) -> float:
    return math.exp(min(nats / max(count, 1), _LARGEST_EXPONENT))


# (the negative log-probability of the text, its size) -> value
LIKELIHOOD_METRICS: dict[str, Callable[[float, Units], float]] = {
    Metrics.PERPLEXITY: lambda nats, units: _perplexity(nats, units.tokens),
    Metrics.WORD_PERPLEXITY: lambda nats, units: _perplexity(nats, units.words),
    Metrics.BITS_PER_CHARACTER: lambda nats, units: nats / math.log(2) / max(units.characters, 1),
}
