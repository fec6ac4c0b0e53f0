"""Word alignments, read from the decoder's attention to the input."""

import bisect
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import batching, paragraphs, source_prefix
from t2t.inference.encoding import Encoding
from t2t.inference.engine import Engine, Request
from t2t.text.text_encoder import EOS_ID

Link = tuple[int, int]  # A word of the input and a word of the output, counted from 0.

_TOKENS_PER_BATCH = 1024


class Aligner:
    def __init__(self, experiment: Experiment, encoding: Encoding, engine: Engine) -> None:
        task = experiment.task
        if task.is_classification or not task.has_inputs:
            kind = "classifier" if task.is_classification else "language model"
            raise UserError(f"Alignments need an input text and an output text. This is a {kind}.")
        self._experiment, self._encoding, self._engine = experiment, encoding, engine

    def check(self, options: HParams) -> None:
        """Raises what aligning would, so that nothing is decoded in vain."""
        self._cross_attention([Request([EOS_ID], [], 1)], [[EOS_ID]], options)

    def align(
        self, sources: Sequence[str], targets: Sequence[str], options: HParams, lines: Sequence[int]
    ) -> list[list[Link]]:
        """Aligns sentence by sentence if the model decodes so. `lines` number the texts."""
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources)} inputs and {len(targets)} outputs.")
        self.check(options)
        tagged = [source_prefix.separate(one, options, self._experiment) for one in sources]
        parts = [
            paragraphs.paired(source, target)
            if paragraphs.splits_sentences(options, self._experiment, tag)
            else [(slice(0, None), slice(0, None))]
            for (tag, source), target in zip(tagged, targets, strict=True)
        ]
        flat = [(n, *pair) for n, pairs in enumerate(parts) for pair in pairs]
        numbers = [lines[n] for n, _, _ in flat]
        texts = [(tagged[n][0], tagged[n][1][part]) for n, part, _ in flat]
        inputs = self._encoding.sources([tag + text for tag, text in texts], numbers, options)
        # The words of a prefix come first, and are no part of the input.
        words = [len(text.split()) if tag else None for tag, text in texts]
        outputs = [self._encoding.ids("targets", targets[n][part], lines[n]) for n, _, part in flat]
        self._encoding.check_targets(outputs, numbers, options)
        links = iter(self._align_ids(inputs, words, outputs, options))
        return [
            _joined(source, target, [(left, right, next(links)) for left, right in pairs], whole)
            for (_, source), whole, target, pairs in zip(
                tagged, sources, targets, parts, strict=True
            )
        ]

    def _align_ids(
        self,
        inputs: Sequence[list[int]],
        words: Sequence[int | None],
        outputs: Sequence[list[int]],
        options: HParams,
    ) -> list[list[Link]]:
        def align(batch: list[int]) -> list[list[Link]]:
            requests = [self._encoding.request(inputs[n]) for n in batch]
            rows = self._cross_attention(requests, [[*outputs[n], EOS_ID] for n in batch], options)
            return [
                link_words(
                    weights[:, len(request.prefix) :],
                    words_of_tokens(self._encoding.encoder("inputs"), inputs[n][:-1])[
                        :, -(words[n] or 0) :
                    ],
                    words_of_tokens(self._encoding.encoder("targets"), outputs[n]),
                )
                for n, request, weights in zip(batch, requests, rows, strict=True)
            ]

        lengths = [max(map(len, pair)) for pair in zip(inputs, outputs, strict=True)]
        batches = batching.batches_by_length(lengths, options.batch_size, _TOKENS_PER_BATCH)
        return batching.run_batches(align, batches)

    def _cross_attention(
        self, requests: Sequence[Request], targets: Sequence[list[int]], options: HParams
    ) -> np.ndarray:
        weights = self._engine.attention(requests, targets)
        if "cross" not in weights:
            raise UserError(
                f"{self._experiment.model_name} gives no alignments: it has no attention from "
                "the output to the input."
            )
        return choose_layer(weights["cross"], options.alignment_layer)


def choose_layer(layers: Sequence[np.ndarray], number: int) -> np.ndarray:
    """`number` counts from 1. 0 is the first of the upper half; docs/decoding.md tells why."""
    if number > len(layers):
        raise UserError(f"alignment_layer is {number}, but the decoder has {len(layers)} layers.")
    return layers[number - 1 if number else len(layers) // 2]


def words_of_tokens(encoder: Any, ids: Sequence[int]) -> np.ndarray:
    """Returns [tokens, words]: 1 where a token spells a part of a word between white space.

    It compares what the first n ids decode to with the whole text, and so suits any encoder.
    """
    text = encoder.decode(list(ids))
    words = list(re.finditer(r"\S+", text))
    if getattr(encoder, "_reverse", False):  # A word list that reads from the end.
        return np.eye(len(ids), len(words))[::-1]
    starts, ends = (np.array([word.span()[side] for word in words]) for side in (0, 1))
    member = np.zeros((len(ids), len(words)))
    start = 0
    for token, row in enumerate(member):
        so_far = encoder.decode(list(ids[: token + 1]))
        end = max(start, len(os.path.commonprefix([so_far, text])))  # noqa: RUF071
        if len(so_far) > end:  # A part of a character: some of its bytes, or of its escape.
            row[np.flatnonzero(ends > end)[:1]] = 1
        else:  # A token that adds no text, such as the mark of a word's end, joins the last one.
            row[(starts < end) & (ends > min(start, end - 1))] = 1
        start = end
    return member


def link_words(weights: np.ndarray, source: np.ndarray, target: np.ndarray) -> list[Link]:
    """Links each output word to the input word on which it puts the most weight.

    `weights` is [heads, output tokens, input tokens], and may run on into EOS and padding.
    `source` and `target` are from `words_of_tokens`.
    """
    if not source.size:
        return []
    by_token = weights[:, : len(target), : len(source)].mean(axis=0)
    by_word = target.T @ by_token @ source  # [output words, input words]
    return sorted((int(best), word) for word, best in enumerate(by_word.argmax(axis=1)))


def _joined(
    source: str, target: str, parts: Iterable[tuple[slice, slice, list[Link]]], typed: str
) -> list[Link]:
    """Takes the links within parts of two texts, and counts their words in the whole texts.

    `typed` is the source with any prefix that the user wrote before it.
    """
    before = len(typed.split()) - len(source.split())
    ends = [[word.end() for word in re.finditer(r"\S+", text)] for text in (source, target)]
    by_output: dict[int, int] = {}  # Without spaces, one word may run through several parts.
    for left, right, links in parts:
        first, second = bisect.bisect(ends[0], left.start), bisect.bisect(ends[1], right.start)
        for word, output in links:
            by_output.setdefault(second + output, before + first + word)
    return sorted((word, output) for output, word in by_output.items())


def pharaoh(links: Iterable[Link]) -> str:
    return " ".join(f"{source}-{target}" for source, target in links)
