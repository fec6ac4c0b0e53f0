"""What `t2t.load` returns for a model of speech."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators import filterbanks
from t2t.errors import MissingExtraError, UserError
from t2t.hparams import HParams
from t2t.inference import limits, source_prefix
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.encoding import Encoding
from t2t.inference.engine import Request
from t2t.inference.hypotheses import NO_OUTPUT, Hypothesis
from t2t.inference.loaded_model import LoadedModel
from t2t.io import audio
from t2t.io.audio import Recording
from t2t.io.progress import track
from t2t.tasks.speech.engine import Frames, SpeechEngine
from t2t.text.text_encoder import EOS_ID

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RECORDINGS_IN_MEMORY = 256
# 75 bytes per second, which fast speech in a script of three bytes per letter stays below.
_IDS_PER_POSITION = 3
_LENGTH_MARGIN = 2  # A recording may be this many times as long as the longest in training.


class Transcriber(LoadedModel):
    """`decode`, `nbest` and `score` take recordings in place of input texts."""

    purpose = "transcribes speech"
    searches = True

    def __init__(self, experiment: Experiment, engine: SpeechEngine, step: int) -> None:
        super().__init__(experiment, engine, step)
        self.encoding = _SpeechEncoding(experiment)
        self.skipped: list[str] = []  # Why a command's inputs got no result.

    @classmethod
    def of_models(
        cls, run: Experiment, models: Sequence[Any], step: int, use_xla: bool = False
    ) -> Self:
        return cls(run, SpeechEngine(models, use_xla), step)

    def nbest(
        self, inputs: Iterable[Recording], *, prefixes: Iterable[str] | None = None, **options: Any
    ) -> list[list[Hypothesis]]:
        settings = decode_hparams("", self.defaults, **{"return_beams": True, **options})
        self.check(settings)
        recordings = _listed(inputs)
        starts = None if prefixes is None else _listed(prefixes)
        if starts is not None and len(starts) != len(recordings):
            raise UserError(f"There are {len(recordings)} inputs and {len(starts)} prefixes.")
        return self.transcribe(map(self._read, recordings), settings, starts)

    def score(
        self, inputs: Iterable[Recording], targets: Iterable[str] | None = None
    ) -> list[float]:
        """Returns the log-probability of each transcript with its EOS."""
        if targets is None:
            raise UserError("This model scores transcripts: score(recordings, transcripts).")
        scored = self.score_texts(_listed(inputs), _listed(targets), decode_hparams())
        return [total for total, _ in scored]

    # The rest serves t2t's commands, and may change.

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        """The texts are paths. A file that cannot be read gets no output, and is `skipped`."""
        paths = track(texts, "Decoding", len(texts), "recordings") if len(texts) > 1 else texts
        return self.transcribe(map(self._read_or_skip, paths), options, prefixes)

    def score_texts(
        self, sources: Sequence[Recording], targets: Sequence[str], options: HParams
    ) -> list[tuple[float, int]]:
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources)} inputs and {len(targets)} targets.")
        ids = [self.encoding.ids("targets", text, line) for line, text in enumerate(targets)]
        self.encoding.check_targets(ids, range(len(ids)), options)
        totals = [
            self.engine.score([Request(Frames(self._read(one)), [], 0)], [[*target, EOS_ID]])[0]
            for one, target in zip(sources, ids, strict=True)
        ]
        return [(total, len(target) + 1) for total, target in zip(totals, ids, strict=True)]

    def transcribe(
        self,
        inputs: Iterable[np.ndarray | None],
        options: HParams,
        prefixes: Sequence[str] | None = None,
    ) -> list[list[Hypothesis]]:
        """Takes filterbanks, of which it holds only some at a time. None gets no output."""
        source_prefix.default(options, self.experiment)  # It refuses one.
        if options.max_input_size > 0 or options.return_alignments:
            raise UserError("max_input_size and return_alignments are for models of text.")
        if options.extra_length < 0:
            options = options.replace(extra_length=limits.EXTRA_LENGTH)
        results: list[list[Hypothesis]] = []
        for part in _parts(enumerate(inputs)):
            sources = {line: Frames(one) for line, one in part if one is not None}
            forced = [self.encoding.prefix(prefixes[n] if prefixes else "", n) for n in sources]
            found = self.decode_ids([*sources.values()], options, forced, [*sources], quiet=True)
            by_line = dict(zip(sources, found, strict=True))
            results += [by_line.get(line, [NO_OUTPUT]) for line, _ in part]
        return results

    def _read(self, recording: Recording) -> np.ndarray:
        hparams = self.experiment.hparams
        waveform = audio.read(recording, hparams.audio_sample_rate)
        seconds = len(waveform) / hparams.audio_sample_rate
        if 0 < _LENGTH_MARGIN * (longest := hparams.get("longest_recording_seconds", 0)) < seconds:
            logger.warning(
                "%s lasts %.1f seconds, and training had at most %.1f. The model may miss words.",
                *(recording if isinstance(recording, str) else "A recording", seconds, longest),
            )
        return filterbanks.model_inputs(waveform, hparams)

    def _read_or_skip(self, path: str) -> np.ndarray | None:
        try:
            return self._read(path.strip()) if path.strip() else None
        except MissingExtraError:
            raise
        except UserError as error:
            logger.warning("%s It is skipped.", error)
            self.skipped.append(str(error))
            return None


class _SpeechEncoding(Encoding):
    def request(self, source: list[int], *arguments: Any, **keywords: Any) -> Request:
        request = super().request(source, *arguments, **keywords)  # It allows one id per position.
        more = (_IDS_PER_POSITION - 1) * len(source)
        return dataclasses.replace(request, limit=request.limit + more)

    def ids(self, feature: str, text: str, line: int) -> list[int]:
        """Tensor2Tensor's encoder of transcripts adds an EOS, which no other does."""
        ids = super().ids(feature, text, line)
        return ids[:-1] if ids[-1:] == [EOS_ID] else ids


def _parts(items: Iterator[T]) -> Iterator[list[T]]:
    while part := list(itertools.islice(items, _RECORDINGS_IN_MEMORY)):
        yield part


def _listed(items: Iterable[T]) -> list[T]:
    if isinstance(items, str | bytes | os.PathLike | np.ndarray):
        raise UserError('Give a list, such as ["hello.wav"], even of one.')
    return list(items)
