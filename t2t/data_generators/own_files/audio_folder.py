"""`audio_folder`: the user's own recordings and their transcripts."""

import logging
import os
import statistics
from collections.abc import Sequence
from typing import Any

from t2t import registry
from t2t.data_generators.engine import session
from t2t.data_generators.own_files import transcripts
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.speech_recognition import (
    SAMPLE_RATE,
    Records,
    SpeechRecognitionProblem,
    Utterance,
)
from t2t.errors import MissingExtraError, UserError
from t2t.hparams import HParams
from t2t.io import audio, files
from t2t.io.progress import track
from t2t.text.byte_encoder import ByteTextEncoder

logger = logging.getLogger(__name__)

TRAIN, DEV, TEST = DatasetSplit.TRAIN, DatasetSplit.EVAL, DatasetSplit.TEST
_SPLIT_FOLDERS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["dev", "val", "valid", "validation", "eval"], DEV),
    **dict.fromkeys(["test", "testing"], TEST),
}
_MIN_SAMPLE_RATE = 8000
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 1000
_RECORDINGS_PER_SHARD = 1000

Splits = dict[str, list[Utterance]]


@registry.register_problem
class AudioFolder(SpeechRecognitionProblem):
    """Datagen stores one channel at the recordings' usual sample rate, up to 16 kHz."""

    datagen_options = ("source", "dev_source", "test_source", "columns", "encoding")
    source: str | None = None
    dev_source: str | None = None
    test_source: str | None = None
    columns: str | None = None
    encoding: str | None = None

    _longest_seconds = 0.0

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        # A run folder can store the plain encoder, and then decodes without the data.
        return super().feature_encoders(data_dir) | {"targets": ByteTextEncoder()}

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        data_dir = self.vocabulary_dir or ""
        if not files.exists(path := self._description_path(data_dir)):
            raise UserError(
                f"{data_dir or '--data_dir'} holds no data of {self.name}. Generate it with: "
                f"t2t-datagen --problem={self.name} --data_dir=DIR --source=FOLDER"
            )
        match files.read_json(path):
            case {"sample_rate": int(rate), "longest_seconds": float(seconds)}:
                self.sample_rate, model_hparams.longest_recording_seconds = rate, seconds
            case _:
                raise UserError(f"{path} is damaged. Run t2t-datagen again.")
        super().hparams(defaults, model_hparams)

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if not self.source:
            raise UserError(f"{self.name} needs --source, a folder of recordings and transcripts.")
        splits = _by_folder(self._read(self.source), self.source)
        for split, source in {DEV: self.dev_source, TEST: self.test_source}.items():
            if source:
                splits[split] = self._read(source)
        splits = _without_overlap(splits, self.source)
        self.sample_rate = _usual_rate(splits[TRAIN])
        for split, utterances in splits.items():
            records = self.records(utterances, f"the {split} split")
            shards = 1 + len(utterances) // _RECORDINGS_PER_SHARD if split == TRAIN else 1
            self.write_split(
                self._measured(records) if split == TRAIN else records, data_dir, split, shards
            )
        description = {"sample_rate": self.sample_rate, "longest_seconds": self._longest_seconds}
        files.write_json(self._description_path(data_dir), description)
        logger.info("Recordings are stored at %s Hz.", f"{self.sample_rate:,}")

    def _read(self, source: str) -> list[Utterance]:
        columns = [name.strip() for name in self.columns.split(",")] if self.columns else []
        if len(columns) not in (0, 2):
            raise UserError("--columns takes two: the recording's and the transcript's.")
        utterances = transcripts.read(source, columns, self.encoding)
        reason = "with an empty transcript"
        return list(session.without_skipped(utterances, lambda u: u.transcript, source, reason))

    def _measured(self, records: Records) -> Records:
        for record in records:
            seconds = record["waveform_lens"][0] / self.sample_rate
            self._longest_seconds = max(self._longest_seconds, seconds)
            yield record

    def _description_path(self, data_dir: str) -> str:
        return os.path.join(data_dir, f"{self.dataset_filename()}.json")


def _by_folder(utterances: list[Utterance], source: str) -> Splits:
    """Follows the folders `train`, `dev` and `test`, if there is one named `train`."""
    splits: Splits = {}
    for one in utterances:
        folder = os.path.dirname(one.name).partition("/")[0].lower()
        splits.setdefault(_SPLIT_FOLDERS.get(folder, ""), []).append(one)
    # Beside only "bus" and "car", "train" is a word that was spoken.
    if TRAIN not in splits or splits.keys() == {TRAIN, ""}:
        return {TRAIN: utterances}
    if others := splits.pop("", []):
        logger.warning("Recordings in no split's folder are skipped, such as %s.", others[0].path)
    session.report_skipped(source, "in no split's folder", len(others))
    return splits


def _without_overlap(splits: Splits, source: str) -> Splits:
    """Holds out a dev set if there is none. Copies of a dev or test file leave the training set."""
    paths = {one.path for utterances in splits.values() for one in utterances}
    hashes = {
        path: int(files.sha256(path)[:15], 16) / 16**15  # Uniform from 0 to 1.
        for path in track(paths, "Comparing", len(paths), "recordings")
    }
    train = splits[TRAIN]
    taken = {hashes[one.path] for split in (DEV, TEST) for one in splits.get(split, ())}
    kept = [one for one in train if hashes[one.path] not in taken]
    session.report_skipped(source, "copies of dev or test recordings", len(train) - len(kept))
    if DEV in splits:
        return splits | {TRAIN: kept}
    # A fixed bound keeps each recording on its side when more are added.
    ordered = sorted({hashes[one.path] for one in kept})
    if len(ordered) < 2:
        raise UserError(f"{source} needs at least two different recordings with transcripts.")
    count = sum(value < _HELD_OUT_SHARE for value in ordered[:-1][:_MAX_HELD_OUT])
    bound = ordered[max(count, 1)]
    dev = [one for one in kept if hashes[one.path] < bound]
    logger.info("No --dev_source: holding out %s recordings as the dev set.", f"{len(dev):,}")
    return splits | {TRAIN: [one for one in kept if hashes[one.path] >= bound], DEV: dev}


def _usual_rate(utterances: Sequence[Utterance]) -> int:
    """Upsampled recordings would give bands of mere noise, which a wider one later fills."""
    rates = []
    for one in utterances[:: max(len(utterances) // 1000, 1)]:
        try:
            rates.append(audio.sample_rate_of(one.path))
        except MissingExtraError:
            raise
        except UserError:
            continue  # Storing it reports the fault.
    return min(max(statistics.median_low(rates or [SAMPLE_RATE]), _MIN_SAMPLE_RATE), SAMPLE_RATE)
