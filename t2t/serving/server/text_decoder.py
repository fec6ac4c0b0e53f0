"""Answers what an export's fixed search cannot: markup, trees, and a request's own settings."""

import dataclasses
import functools
import reprlib
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from t2t.errors import UserError
from t2t.exporting.exports import Export
from t2t.inference import marked_texts, purpose, source_prefix
from t2t.inference.engine import Search
from t2t.inference.hypotheses import Hypothesis
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.paragraphs import Paragraph
from t2t.inference.segments import Segment
from t2t.serving.protocol import RequestError
from t2t.serving.server.backend import Tensors, pad_and_stack
from t2t.text import glossary
from t2t.text.text_encoder import EOS_ID

PARAMETERS = ("beam_size", "n_best", "prefix", "glossary")
MAX_BEAM_SIZE = 32
_MAX_PREFIX_CHARACTERS = 16_384


class Beam(NamedTuple):
    """0 leaves a number to the export. Only texts with the same beam share a batch."""

    size: int = 0
    n_best: int = 0


@dataclasses.dataclass(frozen=True)
class Job:
    """One text of a request, and how to decode it."""

    text: str = ""
    beam: Beam = Beam()  # noqa: RUF009
    prefix: str = ""
    terms: Mapping[str, str] = dataclasses.field(default_factory=dict)
    key: int | None = None  # The batch_prediction_key of an Example, which is answered with ids.
    # What checking the request has found: the text's markup, and the sentences of its bare texts.
    parts: marked_texts.Parts = ()
    paragraphs: Mapping[str, Paragraph] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, parameters: Mapping[str, Any], count: int) -> list[Self]:
        """Checks a request's parameters, and returns a job for each of its texts."""
        beam = Beam(_number(parameters, "beam_size"), _number(parameters, "n_best"))
        if 0 < beam.size < beam.n_best:
            raise RequestError('"n_best" must not be above "beam_size".')
        given, terms = parameters.get("prefix", ""), parameters.get("glossary", {})
        prefixes = given if isinstance(given, list) else [given] * count
        if len(prefixes) != count or not all(isinstance(one, str) for one in prefixes):
            raise RequestError('"prefix" must be a string, or a list of one for each instance.')
        if max(map(len, prefixes)) > _MAX_PREFIX_CHARACTERS:
            raise RequestError(f"A prefix may have {_MAX_PREFIX_CHARACTERS:,} characters.")
        if not isinstance(terms, dict):
            raise RequestError('"glossary" must be an object, such as {"side": "Seite"}.')
        try:
            terms = dict(glossary.checked(*entry) for entry in terms.items())
            "".join([*prefixes, *terms.values()]).encode()
        except (UserError, UnicodeEncodeError) as error:
            raise RequestError(str(error)) from None
        return [cls("", beam, prefix, terms) for prefix in prefixes]


class TextDecoder:
    """Runs the decoder on an export's weights. `load` is called when they are first needed."""

    def __init__(self, export: Export, load: Callable[[], LoadedModel], id_dtype: np.dtype) -> None:
        self._run, self._options, self._id_dtype = export.experiment, export.options, id_dtype
        self._load, self._lock = functools.cache(load), threading.Lock()
        self.parses = purpose.parses(self._run)

    def parse(self, text: str) -> marked_texts.Parts:
        """Returns nothing unless the text has markup to keep."""
        return marked_texts.split(text, self._options, self._run)

    def bare_texts(self, job: Job) -> list[str]:
        """Returns what the model reads."""
        if not job.parts:
            return [job.text]
        tag, _ = source_prefix.separate(job.text, self._options, self._run)
        return [tag + one.bare for one in job.parts if isinstance(one, Segment)]

    def run(self, jobs: Sequence[Job]) -> list[Tensors]:
        size, n_best = jobs[0].beam
        size = size or max(self._options.beam_size, n_best)
        count = n_best or (size if self._options.return_beams and size > 1 else 0)
        options = self._options.replace(beam_size=size, return_beams=count > 1)
        # With a seed, each text is sampled as the first line of a file is.
        is_seeded = options.seed >= 0 and Search.of(options, self._run.hparams).temperature
        found = []
        try:
            with self._lock:
                model = self._load()
                model.is_quiet = True
            for group in [[job] for job in jobs] if is_seeded else [jobs]:
                options.glossary = glossary.Glossary.of([job.terms for job in group])
                texts, prefixes = [job.text for job in group], [job.prefix for job in group]
                if any(parsed := [job.parts for job in group]):
                    known = {text: one for job in group for text, one in job.paragraphs.items()}
                    found += model.decode_parsed(texts, prefixes, options, parsed, known)
                else:  # Other kinds of model have their own ways with a text.
                    found += model.decode_texts(texts, prefixes, options)
            return [self._row(*pair, count) for pair in zip(jobs, found, strict=True)]
        except ValueError as error:
            raise RequestError(str(error)) from None

    def _row(self, job: Job, found: Sequence[Hypothesis], count: int) -> Tensors:
        """Where there are too few hypotheses, as for a blank text, the last is repeated."""
        kept = [found[min(rank, len(found) - 1)] for rank in range(count or 1)]
        scores = np.array([one.score for one in kept], "float32")
        if job.key is None:
            outputs = np.array([one.text.encode(errors="replace") for one in kept], object)
        else:
            ids = ([*self._run.encoders["targets"].encode(one.text), EOS_ID] for one in kept)
            outputs = pad_and_stack([np.array(one, self._id_dtype) for one in ids])
        which: Any = slice(None) if count else (0, ...)
        key = {} if job.key is None else {"batch_prediction_key": np.array([job.key]).astype("i4")}
        return {**key, "outputs": outputs[which], "scores": scores[which]}


def _number(parameters: Mapping[str, Any], key: str) -> int:
    value = parameters.get(key, 0)
    # Google's clients send each number as a double.
    if key in parameters and (isinstance(value, bool) or value not in range(1, MAX_BEAM_SIZE + 1)):
        raise RequestError(f'"{key}" must be from 1 to {MAX_BEAM_SIZE}, not {reprlib.repr(value)}.')
    return int(value)
