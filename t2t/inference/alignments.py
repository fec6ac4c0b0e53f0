"""Word alignments, read from the decoder's attention to the input."""

import bisect
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from rapidfuzz.distance import Levenshtein

from t2t.checkpoints.experiment import Experiment
from t2t.errors import NoAttentionError, UserError
from t2t.hparams import HParams
from t2t.inference import batching, paragraphs, source_prefix
from t2t.inference.encoding import Encoding
from t2t.inference.engine import Engine, Request
from t2t.inference.soft_links import SoftLinks
from t2t.text.spelling import WORD
from t2t.text.text_encoder import EOS_ID

Link = tuple[int, int]  # A word of the input and a word of the output, counted from 0.

T = TypeVar("T")

_TOKENS_PER_BATCH = 1024
_ALL = slice(0, None)
_SPACED_WORD = re.compile(r"\S+")


class _Part(NamedTuple):
    """A sentence and its translation."""

    text: int  # The number of the pair of texts that they are from.
    tag: str  # The source prefix.
    left: slice
    right: slice
    source: str
    target: str
    input_ids: list[int]
    output_ids: list[int]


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
        encoders = [self._encoding.encoder(side) for side in ("inputs", "targets")]

        def link(part: _Part, weights: np.ndarray) -> list[Link]:
            # The words of a prefix come first, and are no part of the input.
            words = len(part.source.split()) if part.tag else 0
            source = words_of_tokens(encoders[0], part.input_ids[:-1])[:, -words:]
            return link_words(weights, source, words_of_tokens(encoders[1], part.output_ids))

        found = self._for_each_part(link, sources, targets, options, lines)
        return [
            _joined(
                source_prefix.separate(typed, options, self._experiment)[1],
                target,
                [(part.left, part.right, links) for part, links in parts],
                typed,
            )
            for typed, target, parts in zip(sources, targets, found, strict=True)
        ]

    def soft_links(
        self, sources: Sequence[str], targets: Sequence[str], options: HParams, lines: Sequence[int]
    ) -> list[SoftLinks]:
        """Links words as `spelling.WORD` has them, leaving out those of a source prefix.

        Without attention, it links the words that lie as far into the two texts.
        """
        encoders = [self._encoding.encoder(side) for side in ("inputs", "targets")]

        def weigh(part: _Part, weights: np.ndarray) -> np.ndarray:
            typed = part.tag + " " + part.source
            source = _written_words(encoders[0], part.input_ids[:-1], typed)
            source = source[:, len(WORD.findall(part.tag)) :]
            target = _written_words(encoders[1], part.output_ids, part.target)
            return target.T @ weights[:, : len(target), : len(source)].mean(axis=0) @ source

        try:
            found = self._for_each_part(weigh, sources, targets, options, lines)
        except NoAttentionError:
            found = [[] for _ in sources]
        bare = (source_prefix.separate(one, options, self._experiment)[1] for one in sources)
        return [
            SoftLinks(source, target, [(part.left, part.right, block) for part, block in parts])
            for source, target, parts in zip(bare, targets, found, strict=True)
        ]

    def _for_each_part(
        self,
        work: Callable[[_Part, np.ndarray], T],
        sources: Sequence[str],
        targets: Sequence[str],
        options: HParams,
        lines: Sequence[int],
    ) -> list[list[tuple[_Part, T]]]:
        """Calls `work` on each pair of sentences, with its [heads, output ids, input ids]."""
        parts = []
        for number, (typed, target, line) in enumerate(zip(sources, targets, lines, strict=True)):
            tag, source = source_prefix.separate(typed, options, self._experiment)
            splits = paragraphs.splits_sentences(options, self._experiment, tag)
            for left, right in paragraphs.paired(source, target) if splits else [(_ALL, _ALL)]:
                [read] = self._encoding.sources([tag + source[left]], [line], options)
                written = self._encoding.ids("targets", target[right], line)
                self._encoding.check_targets([written], [line], options)
                parts.append(
                    _Part(number, tag, left, right, source[left], target[right], read, written)
                )

        def run(batch: list[int]) -> list[T]:
            requests = [self._encoding.request(parts[n].input_ids) for n in batch]
            outputs = [[*parts[n].output_ids, EOS_ID] for n in batch]
            rows = self._cross_attention(requests, outputs, options)
            return [
                work(parts[n], weights[:, len(request.prefix) :])
                for n, request, weights in zip(batch, requests, rows, strict=True)
            ]

        lengths = [max(len(one.input_ids), len(one.output_ids)) for one in parts]
        batches = batching.batches_by_length(lengths, options.batch_size, _TOKENS_PER_BATCH)
        results: list[list[tuple[_Part, T]]] = [[] for _ in sources]
        for part, result in zip(parts, batching.run_batches(run, batches), strict=True):
            results[part.text].append((part, result))
        return results

    def _cross_attention(
        self, requests: Sequence[Request], targets: Sequence[list[int]], options: HParams
    ) -> np.ndarray:
        weights = self._engine.attention(requests, targets)
        if "cross" not in weights:
            raise NoAttentionError(
                f"{self._experiment.model_name} gives no alignments: it has no attention from "
                "the output to the input."
            )
        return choose_layer(weights["cross"], options.alignment_layer)


def choose_layer(layers: Sequence[np.ndarray], number: int) -> np.ndarray:
    """`number` counts from 1. 0 is the first of the upper half; docs/decoding.md tells why."""
    if number > len(layers):
        raise UserError(f"alignment_layer is {number}, but the decoder has {len(layers)} layers.")
    return layers[number - 1 if number else len(layers) // 2]


def words_of_tokens(
    encoder: Any, ids: Sequence[int], word: re.Pattern[str] = _SPACED_WORD
) -> np.ndarray:
    """Returns [tokens, words]: 1 where a token spells a part of a word.

    It compares what the first n ids decode to with the whole text, and so suits any encoder.
    """
    text = encoder.decode(list(ids))
    words = list(word.finditer(text))
    if getattr(encoder, "_reverse", False):  # A word list that reads from the end.
        return np.eye(len(ids), len(words))[::-1]
    starts, ends = (np.array([one.span()[side] for one in words]) for side in (0, 1))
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


def _written_words(encoder: Any, ids: Sequence[int], text: str) -> np.ndarray:
    """`words_of_tokens` for the words of a text that the vocabulary may not spell exactly."""
    member, words = words_of_tokens(encoder, ids, WORD), WORD.findall(text)
    written = np.zeros((len(ids), len(words)))
    for one in Levenshtein.opcodes(WORD.findall(encoder.decode(list(ids))), words):
        if one.tag in ("equal", "replace"):
            written[:, one.dest_start : one.dest_end] = member[:, one.src_start : one.src_end]
    return written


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
