"""Token healing: a text that an output continues may end inside one of the model's tokens.

Alone, "Ein Mann," ends in the subword for a comma that no space follows. So the model chooses the
last token, among all with which the output still starts with the text.
"""

import bisect
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from t2t.inference.engine import Request, Search
from t2t.text import spelling
from t2t.text.pretrained_encoder import PretrainedEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import NUM_RESERVED_TOKENS
from t2t.text.token_encoder import TokenTextEncoder

# A user who gives "Ein" rarely wants "Eine". So a word is extended only if that raises the
# log-probability by this much.
_WHOLE_WORD_BONUS = 3.5
_REQUESTS_AT_ONCE = 256  # Each holds a few rows as long as the vocabulary.


@dataclasses.dataclass(frozen=True)
class Prefix:
    text: str = ""
    ids: list[int] = dataclasses.field(default_factory=list)
    spelled: str = ""  # The text as the vocabulary gives it back.
    # Other ways to end: by the number of `ids` that stay, the tokens that may follow them.
    endings: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)
    bonus: float = 0.0  # For `ids` as they are.
    is_prompt: bool = False

    def continuation(self, output: str) -> str | None:
        """What a decoded output adds to the text. None if the encoder changed its start."""
        if not output.startswith(self.spelled):
            return None
        rest = output[len(self.spelled) :]
        lost_space = self.text[-1:].isspace() and not self.spelled[-1:].isspace()
        return rest.removeprefix(" ") if lost_space else rest


class PrefixEncoder:
    """Encodes a prefix, and finds the other tokens that it may end in (never for bytes)."""

    def __init__(self, encoder: Any) -> None:
        self._encoder = encoder
        self._pieces = pieces = spelling.pieces(encoder)
        usable = [n for n in range(NUM_RESERVED_TOKENS, len(pieces)) if pieces[n]]
        self._order = np.array(sorted(usable, key=pieces.__getitem__), int)
        self._sorted = [pieces[n] for n in self._order]
        self._longest = max(map(len, pieces), default=0)

    def prefix(self, text: str, encode: Callable[[str], list[int]]) -> Prefix:
        if self._pieces and isinstance(self._encoder, TokenTextEncoder):
            return self._of_words(text, encode)
        ids = encode(text)
        plain = Prefix(text, ids, self._encoder.decode(ids))
        if not self._pieces or not ids:
            return plain
        marks_ends = isinstance(self._encoder, SubwordTextEncoder)
        if text.endswith(" ") and not (marks_ends or self._pieces[ids[-1]].endswith(" ")):
            endings = {len(ids): self._starting_with(" ")}  # The encoder dropped the space.
            return dataclasses.replace(plain, endings=endings, bonus=-math.inf)

        endings, tail = {}, ""
        for kept in reversed(range(len(ids))):
            piece = self._pieces[ids[kept]]
            tail = (
                piece.removesuffix("_") if marks_ends and kept == len(ids) - 1 else piece
            ) + tail
            if not piece or len(tail) > self._longest:
                break
            tokens = self._starting_with(tail)
            if marks_ends and tail == " " and kept and self._pieces[ids[kept - 1]].endswith("_"):
                # The space between two words is no token.
                words = [one[0].isalnum() for one in self._sorted]
                tokens = np.concatenate([tokens, self._order[words]])
            if (tokens := tokens[tokens != ids[kept]]).size:
                endings[kept] = tokens
        bonus = _WHOLE_WORD_BONUS * text[-1].isalnum()
        return dataclasses.replace(plain, endings=endings, bonus=bonus)

    def as_prompt(self, prefix: Prefix, length: int) -> Prefix:
        """Keeps the last `length` ids."""
        if isinstance(self._encoder, PretrainedEncoder) and not prefix.text.endswith(" "):
            prefix = dataclasses.replace(prefix, endings={})  # Continues as in `transformers`.
        if not (lost := len(prefix.ids) - length):
            return dataclasses.replace(prefix, is_prompt=True)
        ids = prefix.ids[lost:]
        # What `spelled` has beyond its ids is the start of a word.
        spelled = (
            self._encoder.decode(ids) + prefix.spelled[len(self._encoder.decode(prefix.ids)) :]
        )
        endings = {kept - lost: tokens for kept, tokens in prefix.endings.items() if kept >= lost}
        return Prefix(prefix.text, ids, spelled, endings, prefix.bonus, is_prompt=True)

    def _of_words(self, text: str, encode: Callable[[str], list[int]]) -> Prefix:
        """A last word that is not in the list may be the start of one that is."""
        word = "" if text[-1:].isspace() else "".join(text.split()[-1:])
        tokens = self._starting_with(word)
        if not tokens.size or not word or self._pieces[tokens[0]] == word:
            ids = encode(text)
            return Prefix(text, ids, self._encoder.decode(ids))
        ids = encode(text.removesuffix(word))
        spelled = f"{self._encoder.decode(ids)} {word}".lstrip()
        return Prefix(text, ids, spelled, {len(ids): tokens}, -math.inf)

    def _starting_with(self, text: str) -> np.ndarray:
        first, last = (bisect.bisect_left(self._sorted, text + end) for end in ("", "\U0010ffff"))
        return self._order[first:last]


def heal(
    requests: Sequence[Request],
    prefixes: Sequence[Prefix],
    search: Search,
    next_log_probs: Callable[[list[Request]], Sequence[np.ndarray]],
) -> list[Request]:
    """Each request's `prefix` ends in the ids of its Prefix. Returns them with the best ending."""
    healed = list(requests)
    ambiguous = [n for n, prefix in enumerate(prefixes) if prefix.endings]
    for start in range(0, len(ambiguous), _REQUESTS_AT_ONCE):
        group = ambiguous[start : start + _REQUESTS_AT_ONCE]
        asked = [
            _shortened(requests[n], prefixes[n], kept) for n in group for kept in _span(prefixes[n])
        ]
        rows = iter(next_log_probs(asked))
        for n in group:
            healed[n] = _choose(
                requests[n], prefixes[n], {kept: next(rows) for kept in _span(prefixes[n])}, search
            )
    return healed


def _span(prefix: Prefix) -> range:
    return range(min(prefix.endings), max(len(prefix.ids), max(prefix.endings) + 1))


def _shortened(request: Request, prefix: Prefix, kept: int, *tokens: int) -> Request:
    start = request.prefix[: len(request.prefix) - len(prefix.ids) + kept]
    forced = (kept + len(tokens)) * bool(request.forced)
    return dataclasses.replace(request, prefix=[*start, *tokens], forced=forced)


def _choose(
    request: Request, prefix: Prefix, rows: dict[int, np.ndarray], search: Search
) -> Request:
    choices, totals, so_far = [], [], 0.0
    for kept, row in rows.items():
        if kept in prefix.endings:
            choices += [(kept, int(token)) for token in prefix.endings[kept]]
            totals.append(so_far + row[prefix.endings[kept]])
        so_far += row[prefix.ids[kept]] if kept < len(prefix.ids) else 0.0
    scores = np.concatenate([*totals, [so_far + prefix.bonus]])
    best = _draw(scores, search, request.seed) if search.temperature else int(scores.argmax())
    return _shortened(request, prefix, *choices[best]) if best < len(choices) else request


def _draw(scores: np.ndarray, search: Search, seed: tuple[int, ...]) -> int:
    order = np.argsort(-scores, kind="stable")[: search.top_k or None]
    weights = np.exp((scores[order] - scores.max()) / search.temperature)
    weights *= np.cumsum(weights) - weights < search.top_p * weights.sum()
    random = np.random.default_rng(seed).spawn(1)[0]  # The seed's own numbers go to the search.
    return int(random.choice(order, p=weights / weights.sum()))
