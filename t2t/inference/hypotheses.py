"""An output with its score."""

from collections.abc import Sequence
from typing import NamedTuple, Self


class _Scored(NamedTuple):
    text: str
    score: float  # A log-probability or, for a class, a probability.


class Hypothesis(_Scored):
    """A pair of a text and a score."""

    # With `return_token_scores`, the tokens that the model chose and their log-probabilities.
    tokens: Sequence[tuple[str, float]] = ()

    @classmethod
    def of_parts(cls, text: str, parts: Sequence["Hypothesis"]) -> Self:
        whole = cls(text, sum((one.score for one in parts), 0.0))
        whole.tokens = [token for one in parts for token in one.tokens]
        return whole

    def with_text(self, text: str) -> Self:
        return self.of_parts(text, [self])


NO_OUTPUT = Hypothesis("", 0.0)  # For an input that is blank or was refused.
