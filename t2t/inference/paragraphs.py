"""Texts of several sentences, for a model that was trained on single ones."""

import dataclasses
import itertools
import random
import re
from collections.abc import Sequence
from typing import Self

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import purpose, source_prefix
from t2t.inference.hypotheses import Hypothesis
from t2t.text import sentences

Scored = tuple[str, float]

_LINE_BREAK = re.compile(r"[\n\r\v\f\x85\u2028\u2029]")
# Chinese or Japanese, unless the model sets its words apart.
_UNSPACED_END = re.compile(r"\S[\u3001-\u30ff\u3400-\u9fff\uff01-\uff65][”’]?$")


def splits_sentences(options: HParams, experiment: Experiment, prefix: str = "") -> bool:
    """Whether the sentences of an input with this source prefix are decoded one by one."""
    if options.multiproblem_task_id >= 0 and not experiment.task.subtasks:
        raise UserError("multiproblem_task_id is for a model that learned a MultiProblem.")
    if not purpose.rewrites_text(experiment):
        if options.split_sentences:
            raise UserError("split_sentences is for models that turn one text into another.")
        return False
    if options.split_sentences is not None:
        return bool(options.split_sentences)
    return purpose.reads_sentences(experiment, prefix) and not purpose.parses(experiment)


@dataclasses.dataclass(frozen=True)
class Paragraph:
    """A text as the pieces that are decoded apart. There is always at least one."""

    sentences: list[str]
    gaps: list[str]  # What lies between them: white space, and lines without words.
    prefixes: list[str]  # What each sentence's output must start with.
    # What precedes and follows the outputs: lines without words, or the prefix's whole sentences.
    head: str = ""
    tail: str = ""

    @classmethod
    def of(cls, text: str, splits: bool = True, prefix: str = "") -> Self:
        """Each whole sentence of `prefix` stands for one of the text."""
        prefix = prefix if prefix.strip() else ""
        spans = _spans_with_words(text) if splits else []
        if len(spans) < 2:
            return cls([sentences.on_one_line(text) if spans else text], [], [prefix])
        begun = _spans_with_words(prefix + "X" * prefix[-1:].isspace())  # A space may end one.
        starts = [0, *(start for start, _ in begun[1 : len(spans)])]
        spans = spans[len(starts) - 1 :]
        return cls(
            [sentences.on_one_line(text[start:end]) for start, end in spans],
            [text[left[1] : right[0]] for left, right in itertools.pairwise(spans)],
            [prefix[starts[-1] :], *[""] * (len(spans) - 1)],
            head=prefix[: starts[-1]] if prefix else text[: spans[0][0]].lstrip(),
            tail=text[spans[-1][1] :].rstrip(),
        )

    def tagged(self, tag: str) -> Self:
        """Puts a source prefix before each sentence, unless the text is blank."""
        if not (tag and self.sentences[0].strip()):
            return self
        return dataclasses.replace(self, sentences=[tag + one.strip() for one in self.sentences])

    def join(
        self, outputs: Sequence[Sequence[Scored]], are_samples: bool = False
    ) -> list[Hypothesis]:
        """Takes each sentence's hypotheses, and returns as many of the whole, the best first.

        Scores add up. Of beams, these are the best combinations. Of samples, each is used once.
        """
        if len(outputs) == 1:
            return [self._joined((one, ())) for one in outputs[0]]
        count = max(map(len, outputs))
        # A path is (its last hypothesis, the path before), so that all steps cost alike.
        best: list[tuple[tuple, float]] = [((), 0.0)] * (count if are_samples else 1)
        draw = random.Random(0)
        for hypotheses in outputs:
            if are_samples:  # They come sorted, and the likeliest must not always be combined.
                shuffled = draw.sample([*hypotheses] * (count // len(hypotheses)), count)
                pairs = list(zip(best, shuffled, strict=True))
            else:
                pairs = [(start, one) for start in best for one in hypotheses]
            longer = [((one, path), total + one[1]) for (path, total), one in pairs]
            best = sorted(longer, key=lambda one: -one[1])[:count]
        return [self._joined(path) for path, _ in best]

    def _joined(self, path: tuple) -> Hypothesis:
        """Line breaks stay. Any other gap is a space, if the output's script has spaces."""
        pieces: list[str] = []
        parts = []
        for gap in ["", *reversed(self.gaps)]:
            part, path = path
            parts.append(part if isinstance(part, Hypothesis) else Hypothesis(*part))
            if not _LINE_BREAK.search(gap):
                is_spaced = part[0] and any(pieces) and not _UNSPACED_END.search(part[0][-3:])
                gap = " " if is_spaced else ""
            pieces.append(part[0] + gap)
        return Hypothesis.of_parts(self.head + "".join(reversed(pieces)) + self.tail, parts[::-1])


def prefixed_sentences(text: str, options: HParams, run: Experiment, forced: str = "") -> Paragraph:
    """Splits a text if the model needs that, and puts the source prefix before each sentence."""
    tag, rest = source_prefix.separate(text, options, run)
    return Paragraph.of(rest, splits_sentences(options, run, tag), forced).tagged(tag)


def _spans_with_words(text: str) -> list[tuple[int, int]]:
    """Leaves out a line such as "---", for which a model would invent a sentence."""
    spans = sentences.spans(text)
    return [(start, end) for start, end in spans if any(map(str.isalnum, text[start:end]))]


def paired(source: str, target: str) -> list[tuple[slice, slice]]:
    """Cuts a text and its translation into as many parts, at the ends of sentences."""
    sides = [[start for start, _ in sentences.spans(text)[1:]] for text in (source, target)]
    if len(sides[0]) != len(sides[1]):
        # Each boundary of the side with fewer takes the one that lies as far into the other text.
        few = int(len(sides[1]) < len(sides[0]))
        scale = (len(target) / len(source)) ** (1 - 2 * few) if sides[few] else 1
        many, chosen = sides[1 - few], []
        for left, start in zip(range(len(sides[few]) - 1, -1, -1), sides[few], strict=True):
            free = many[: len(many) - left]
            chosen.append(min(free, key=lambda at: abs(at - start * scale)))
            many = many[many.index(chosen[-1]) + 1 :]
        sides[1 - few] = chosen
    parts = ([slice(*ends) for ends in itertools.pairwise([0, *side, None])] for side in sides)
    return list(zip(*parts, strict=True))
