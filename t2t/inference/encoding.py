"""Turns the texts that users give into ids, within the limits. Errors name the line."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import limits, source_prefix
from t2t.inference.engine import Request
from t2t.inference.prefixes import Prefix, PrefixEncoder
from t2t.text.text_encoder import EOS_ID, PAD_ID, normalize_for


class Encoding:
    """`max_positions` is the longest sequence that the engine can hold. Lines count from 0."""

    def __init__(self, experiment: Experiment, max_positions: int = sys.maxsize) -> None:
        self._experiment = experiment
        self._max_positions = max_positions

    def sources(
        self, texts: Sequence[str], lines: Sequence[int], options: HParams, is_scoring: bool = False
    ) -> list[list[int]]:
        """Returns inputs with their EOS, or prompts. An input gets its source prefix here."""
        has_inputs = self._experiment.task.has_inputs
        sources = [
            self.ids("inputs", self._prefixed(text, options), line)
            if has_inputs
            else self.ids("targets", text, line)
            for text, line in zip(texts, lines, strict=True)
        ]
        return [
            ids + [EOS_ID] * has_inputs for ids in self._fitted(sources, lines, options, is_scoring)
        ]

    def request(
        self, source: list[int], forced: Sequence[int] = (), extra: int = 0, min_length: int = 0
    ) -> Request:
        """Asks an engine for an output that starts with `forced`, within `extra_length`."""
        room = limits.positions(self._experiment.hparams) - len(forced)
        if not self._experiment.task.has_inputs:
            limit = max(min(max(extra, min_length + 1), room - len(source)), 1)
            # Without a source, `forced` is the prompt itself.
            return Request([], [*source, *forced], limit, forced=len(forced) * bool(source))
        prepended = [*source, PAD_ID] if self._experiment.hparams.prepend_mode != "none" else []
        limit = min(max(len(source) + extra, min_length + 1), room)
        return Request(source, [*prepended, *forced], limit, forced=len(forced))

    def _prefixed(self, text: str, options: HParams) -> str:
        prefix, rest = source_prefix.separate(text, options, self._experiment)
        return prefix + rest.strip()

    def _fitted(
        self,
        sources: Sequence[list[int]],
        lines: Sequence[int],
        options: HParams,
        is_scoring: bool = False,
    ) -> list[list[int]]:
        limit = limits.input_limit(options, self._experiment, is_scoring)
        may_cut = limits.cuts_inputs(options, self._experiment) and limit <= self._max_positions
        return limits.fit(
            sources, lines, min(limit, self._max_positions), self._experiment, may_cut
        )

    def check_targets(
        self, targets: Sequence[list[int]], lines: Sequence[int], options: HParams
    ) -> None:
        limit = min(limits.target_limit(options, self._experiment), self._max_positions)
        limits.fit(targets, lines, limit, self._experiment, may_cut=False)

    def check_positions(self, targets: Sequence[list[int]], lines: Sequence[int]) -> None:
        """A language model's prompt and what follows it share one table of positions."""
        run = self._experiment
        limits.fit(targets, lines, limits.positions(run.hparams), run, may_cut=False)

    def prefix(self, text: str, line: int) -> Prefix:
        if not text:
            return Prefix()
        return self._prefix_encoder.prefix(text, lambda part: self.ids("targets", part, line))

    def prompts(
        self, texts: Sequence[str], forced: Sequence[Prefix], lines: Sequence[int], options: HParams
    ) -> tuple[list[list[int]], list[Prefix]]:
        """Returns prompts and prefixes. A prompt without a prefix becomes one, to be healed."""
        prompts = [
            Prefix(text, self.ids("targets", text, line))
            if prefix.text
            else self.prefix(text, line)
            for text, prefix, line in zip(texts, forced, lines, strict=True)
        ]
        sources = self._fitted([one.ids for one in prompts], lines, options)
        wholes = [ids + prefix.ids for ids, prefix in zip(sources, forced, strict=True)]
        self.check_positions(wholes, lines)
        pairs = [
            (ids, prefix) if prefix.text else ([], self._prefix_encoder.as_prompt(prompt, len(ids)))
            for ids, prompt, prefix in zip(sources, prompts, forced, strict=True)
        ]
        return [ids for ids, _ in pairs], [prefix for _, prefix in pairs]

    @functools.cached_property
    def _prefix_encoder(self) -> PrefixEncoder:
        return PrefixEncoder(self.encoder("targets"))

    def ids(self, feature: str, text: str, line: int) -> list[int]:
        encoder = self.encoder(feature)
        try:
            ids = np.ravel(encoder.encode(normalize_for(text, encoder))).astype(int).tolist()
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
