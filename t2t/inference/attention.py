"""What an engine that shows its attention is asked and answers."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from t2t.inference.engine import Request


@runtime_checkable
class AttendingEngine(Protocol):
    def attention(
        self, requests: Sequence[Request], targets: Sequence[list[int]]
    ) -> dict[str, list[np.ndarray]]:
        """Returns what `Model.attention_weights` does. Each target follows its prefix."""
        ...


@dataclasses.dataclass(frozen=True)
class Attention:
    """The attention of one example."""

    inputs: list[int]  # With their EOS. Empty for a language model.
    targets: list[int]  # All that the decoder predicts, a prompt included.
    output: str
    # Those of `encoder`, `decoder` and `cross` that exist: each layer's [heads, queries, keys].
    weights: dict[str, list[np.ndarray]]
