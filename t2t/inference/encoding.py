"""Turns the texts that users give into ids, within the limits. Errors name the line."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import limits
from t2t.inference.prefixes import Prefix, Speller
from t2t.text.normal_form import as_learned
from t2t.text.text_encoder import EOS_ID


class Encoding:
    """`most_positions` is the longest sequence that the engine can hold. Lines count from 0."""

    def __init__(self, experiment: Experiment, most_positions: int = sys.maxsize) -> None:
        self._experiment = experiment
        self._most_positions = most_positions

    def sources(
        self, texts: Sequence[str], lines: Sequence[int], options: HParams, is_scoring: bool = False
    ) -> list[list[int]]:
        """Returns inputs with their EOS, or prompts."""
        has_inputs = self._experiment.task.has_inputs
        sources = [
            self.ids("inputs", text.strip(), line)
            if has_inputs
            else self.ids("targets", text, line)
            for text, line in zip(texts, lines, strict=True)
        ]
        return [
            ids + [EOS_ID] * has_inputs for ids in self._fitted(sources, lines, options, is_scoring)
        ]

    def _fitted(
        self,
        sources: Sequence[list[int]],
        lines: Sequence[int],
        options: HParams,
        is_scoring: bool = False,
    ) -> list[list[int]]:
        limit = limits.input_limit(options, self._experiment, is_scoring)
        may_cut = limits.cuts_inputs(options, self._experiment) and limit <= self._most_positions
        return limits.fit(
            sources, lines, min(limit, self._most_positions), self._experiment, may_cut
        )

    def check_targets(
        self, targets: Sequence[list[int]], lines: Sequence[int], options: HParams
    ) -> None:
        limit = min(limits.target_limit(options, self._experiment), self._most_positions)
        limits.fit(targets, lines, limit, self._experiment, may_cut=False)

    def prefix(self, text: str, line: int) -> Prefix:
        if not text:
            return Prefix()
        return self._speller.prefix(text, lambda part: self.ids("targets", part, line))

    def prompts(
        self, texts: Sequence[str], forced: Sequence[Prefix], lines: Sequence[int], options: HParams
    ) -> tuple[list[list[int]], list[Prefix]]:
        """A prompt that no prefix follows is healed as one."""
        prompts = [
            Prefix(text, self.ids("targets", text, line))
            if prefix.text
            else self.prefix(text, line)
            for text, prefix, line in zip(texts, forced, lines, strict=True)
        ]
        sources = self._fitted([one.ids for one in prompts], lines, options)
        pairs = [
            (ids, prefix) if prefix.text else ([], self._speller.as_prompt(prompt, len(ids)))
            for ids, prompt, prefix in zip(sources, prompts, forced, strict=True)
        ]
        return [ids for ids, _ in pairs], [prefix for _, prefix in pairs]

    @functools.cached_property
    def _speller(self) -> Speller:
        return Speller(self.encoder("targets"))

    def ids(self, feature: str, text: str, line: int) -> list[int]:
        encoder = self.encoder(feature)
        try:
            ids = np.ravel(encoder.encode(as_learned(text, encoder))).astype(int).tolist()
        except (ValueError, KeyError) as error:
            raise UserError(f"Cannot encode line {line + 1}: {error}") from error
        size = self._experiment.task.vocab_sizes[feature]
        if ids and not 0 <= min(ids) <= max(ids) < size:
            raise UserError(f"Line {line + 1} has an id outside the vocabulary of {size} ids.")
        return ids

    def encoder(self, feature: str) -> Any:
        if feature not in self._experiment.encoders:
            raise UserError(f"The problem's feature_encoders has no encoder for {feature!r}.")
        return self._experiment.encoders[feature]
