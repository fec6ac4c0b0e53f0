"""The interface of an engine, which runs a model on token ids."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Protocol, Self

import numpy as np

from t2t.hparams import HParams
from t2t.text.text_encoder import EOS_ID

TOKENS_PER_ROW = 48  # Longer inputs make a batch of fewer rows.
CONTROLS = ("min_length", "no_repeat_ngram_size", "repetition_penalty")


def asks_to_sample(options: HParams) -> bool:
    return bool(options.temperature or options.top_k or options.top_p < 1)


@dataclasses.dataclass(frozen=True)
class Request:
    inputs: list[int]  # With their EOS. Empty for a language model.
    prefix: list[int]  # Targets that are given, and that the answer leaves out.
    limit: int  # The maximum number of tokens to add.
    seed: tuple[int, ...] = (0,)  # Decides the sample, whatever else is in the batch.
    forced: int = 0  # How many ids at the end of `prefix` begin the output. The rest is a prompt.
    terms: tuple[tuple[int, ...], ...] = ()  # The output holds each. See `search.terms.Terms`.
    deadline: int = 0  # The step by which the terms are due, or 0 for the limit.
    words: int = 0  # How many tags a tree needs.


def uniforms(seed: tuple[int, ...], steps: int) -> np.ndarray:
    """The numbers that decide a sample's tokens. More steps only add numbers at the end."""
    return np.random.default_rng(seed).random(steps, "float32")


def sample_seeds(seed: int, count: int) -> np.ndarray:
    """Returns one seed per sample, at random if `seed` is -1. More samples only add at the end."""
    random = np.random.default_rng(seed if seed >= 0 else None)
    return random.integers(2**31, size=count, dtype="i4")


@dataclasses.dataclass(frozen=True)
class Search:
    """Beam search if `beam_size` is above 1; else sampling if `temperature` is; else greedy."""

    beam_size: int = 1
    alpha: float = 0.6
    return_beams: bool = False
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    stop_at_eos: bool = True
    no_repeat_ngram_size: int = 0
    repetition_penalty: float = 1.0
    min_length: int = 0
    # Tables by id, for the constraints `Tree` and `Terms`.
    closers: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    word_edges: bytes = dataclasses.field(default=b"", repr=False)

    @classmethod
    def of(cls, options: HParams, hparams: HParams) -> Self:
        """What decode hparams ask for, with a model's own way of sampling as the fallback."""
        controls = {key: options.get(key) for key in CONTROLS}
        search = cls(stop_at_eos=not options.force_decode_length, **controls)
        if asks_to_sample(options):
            temperature, top_k = options.temperature or 1.0, options.top_k
        elif options.beam_size > 1:
            return cls(options.beam_size, options.alpha, options.return_beams, **controls)
        elif hparams.sampling_method == "random":
            temperature, top_k = hparams.sampling_temp, max(hparams.sampling_keep_top_k, 0)
        else:
            return search
        return dataclasses.replace(
            search, temperature=temperature, top_k=top_k, top_p=options.top_p
        )


@dataclasses.dataclass(frozen=True)
class ScoredIds:
    ids: list[int]  # They end in EOS unless the limit cut them.
    score: float  # The log-probability, which beam search divides by its length penalty.


def length_penalty(length: int, alpha: float) -> float:
    """That of `search.beam`, for use without a back end."""
    return ((5 + length) / 6) ** alpha


def best_first(found: Iterable[ScoredIds]) -> list[ScoredIds]:
    """Orders by score. Hypotheses that the limit cut come after all that ended."""
    return sorted(found, key=lambda one: (one.ids[-1:] != [EOS_ID], -one.score))


class Engine(Protocol):
    is_accelerated: bool
    # How many batches are worth running at once, and how many beams suit one batch.
    workers: int
    rows_per_batch: int

    def search(self, requests: Sequence[Request], search: Search) -> list[list[ScoredIds]]:
        """Returns the hypotheses of each request, the best first."""
        ...

    def score(self, requests: Sequence[Request], targets: Sequence[list[int]]) -> list[float]:
        """Returns the log-probability of each target, given its inputs and its prefix."""
        ...

    def token_log_probs(
        self, requests: Sequence[Request], targets: Sequence[list[int]]
    ) -> list[list[float]]:
        """Returns the log-probability of each id of each target."""
        ...

    def next_log_probs(self, requests: Sequence[Request]) -> np.ndarray:
        """Returns those of the token after each prefix, [requests, vocabulary]."""
        ...

    def classify(self, requests: Sequence[Request]) -> np.ndarray:
        """Returns probabilities, [requests, classes]."""
        ...

    def attention(
        self, requests: Sequence[Request], targets: Sequence[list[int]]
    ) -> dict[str, list[np.ndarray]]:
        """Returns what `Model.attention_weights` does. Each target follows its prefix."""
        ...
