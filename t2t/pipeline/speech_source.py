"""Reads recordings without TensorFlow, and computes their filterbanks in each pass."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from t2t.data_generators.lengths import GENERIC_MAX_LENGTHS
from t2t.data_generators.speech_recognition import SpeechRecognitionProblem
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import audio, example, tfrecord
from t2t.pipeline import batching
from t2t.pipeline.blocks import Block, Ragged
from t2t.pipeline.chunks import Chunk
from t2t.pipeline.numpy_source import record_lists
from t2t.pipeline.source import Source, damaged
from t2t.tensors import Spec

# Fifteen seconds take a megabyte as a record, and more as filterbanks, so buffers are small.
_RECORDS_PER_BLOCK, _SHUFFLED_RECORDS, _MAX_SHUFFLED_BATCHES = 32, 512, 16
_MAX_RECORDINGS_PER_BATCH = 512


class SpeechSource(Source):
    _problem: SpeechRecognitionProblem

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if not isinstance(self._problem, SpeechRecognitionProblem):
            raise UserError(f"{self._problem.name} must derive from SpeechRecognitionProblem.")
        self.spec = {
            "inputs": Spec([None, *self._task.shapes["inputs"]], "float32"),
            "targets": Spec([None], "int32"),
        }

    def read(self, chunk: Chunk | None = None) -> Iterator[Block]:
        if chunk is None:
            return self.parse(_records(self._paths), 0)
        (index, count), paths = chunk.shard, chunk.paths
        passes = (
            itertools.islice(_records(paths), index, None, count) for _ in range(chunk.passes)
        )
        records, seed = itertools.chain.from_iterable(passes), chunk.seed + index
        return self.parse(batching.shuffled(records, _SHUFFLED_RECORDS, seed), seed)

    def parse(self, records: Iterable[bytes], seed: int) -> Iterator[Block]:
        random, records = np.random.default_rng(seed), iter(records)
        while part := list(itertools.islice(records, _RECORDS_PER_BLOCK)):
            pairs = [self._example(record, int(random.integers(2**31))) for record in part]
            yield {
                name: Ragged.of(np.concatenate(rows), np.array([*map(len, rows)]))
                for name, rows in zip(self.spec, zip(*pairs, strict=True), strict=True)
            }

    def _example(self, record: bytes, seed: int) -> tuple[np.ndarray, np.ndarray]:
        try:
            waveform = example.parse_floats(record, "waveforms")
            targets, _ = example.parse_id_lists([record], {"targets": None})["targets"]
        except tfrecord.DamagedRecordError as error:
            raise damaged(error) from error
        if not (len(waveform) and len(targets)):
            raise self._lacks("targets" if len(waveform) else "waveforms")
        return self._problem.preprocess_arrays(waveform, targets, self._mode, self._hparams, seed)


def in_frames(hparams: HParams) -> HParams:
    """Converts lengths and the batch size from Tensor2Tensor's unit, frames times bins, to frames.

    A `batch_size` that is too small to be such a count is a number of recordings, as on its TPUs.
    """
    if hparams.get("counts_frames"):
        return hparams
    bins, max_length = hparams.audio_num_mel_bins, hparams.max_length
    seconds = audio.MAX_SECONDS + 2 * hparams.audio_added_silence
    longest = int(seconds * 1000 / hparams.audio_frame_step) + hparams.num_zeropad_frames
    is_fixed = hparams.use_fixed_batch_size or hparams.batch_size <= _MAX_RECORDINGS_PER_BATCH
    return hparams.replace(
        counts_frames=True,
        batch_size=hparams.batch_size if is_fixed else max(hparams.batch_size // bins, 1),
        use_fixed_batch_size=is_fixed,
        min_length=hparams.min_length // bins,
        max_length=longest + 1 if max_length in GENERIC_MAX_LENGTHS else max(max_length // bins, 1),
        batch_shuffle_size=min(hparams.batch_shuffle_size, _MAX_SHUFFLED_BATCHES),
    )


def _records(paths: Sequence[str]) -> Iterator[bytes]:
    return (record for path in paths for records in record_lists(path) for record in records)
