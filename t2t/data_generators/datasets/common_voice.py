"""Mozilla's Common Voice (Ardila et al., 2020): sentences that volunteers read, as MP3 files."""

import contextlib
import csv
import os
import re
from collections.abc import Iterator

from t2t import registry
from t2t.data_generators import sources
from t2t.data_generators.engine import session, shard_names
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.speech_recognition import (
    BorrowedSplits,
    SpeechRecognitionProblem,
    Utterance,
)
from t2t.errors import T2TError, UserError
from t2t.io import archives, files
from t2t.io.lines import read_lines

_FIRST_RELEASE = "cv_corpus_v1"
_URL = f"https://common-voice-data-download.s3.amazonaws.com/{_FIRST_RELEASE}.tar.gz"
_FIRST_TABLE, _LATER_TABLE = "cv-valid-train.csv", "train.tsv"
_ADVICE = (
    "Download a whole release of one language from https://commonvoice.mozilla.org/datasets, and "
    "give the archive or its folder as --source."
)
# Some releases quote the sentences that hold quotes. In others a quote is text, even if unpaired.
_QUOTED = re.compile(r'"(?=.*"")((?:[^"]|"")*)"')


@registry.register_problem
class CommonVoice(SpeechRecognitionProblem):
    """The recordings that listeners validated. --source names a release in any language."""

    default_hparams_set = "transformer_common_voice"
    datagen_options: tuple[str, ...] = ("source",)
    source: str | None = None
    is_validated = True
    num_shards = 100

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        with _unpacked(self.source or _find_release(tmp_dir), tmp_dir) as table:
            read = _first_release if table.endswith(_FIRST_TABLE) else _later_release
            for split in (DatasetSplit.TEST, DatasetSplit.EVAL, DatasetSplit.TRAIN):
                tag = shard_names.split_tag(split)
                utterances = read(os.path.dirname(table), tag, self.is_validated)
                shards = self.num_shards if split == DatasetSplit.TRAIN else 1
                self.write_split(
                    self.records(utterances, f"the {tag} set"), data_dir, split, shards
                )


@registry.register_problem
class CommonVoiceClean(CommonVoice):
    """The same data as `common_voice`."""


@registry.register_problem
class CommonVoiceNoisy(CommonVoice):
    """The recordings that have too few votes to be validated or rejected."""

    is_validated = False


@registry.register_problem
class CommonVoiceTrainFullTestClean(BorrowedSplits, CommonVoice):
    """Trains on the data of `common_voice`, and evaluates on that of `common_voice_clean`."""

    trains_on, evaluates_on = "common_voice", "common_voice_clean"


def _find_release(tmp_dir: str) -> str:
    found = files.list_dir(tmp_dir, "cv-corpus-*")
    found = list(filter(files.is_dir, found)) or found
    if len(found) > 1:
        raise UserError(
            f"{tmp_dir} has several releases. Give one as --source, such as {found[0]}."
        )
    try:
        return (found or sources.locate(tmp_dir, _URL, f"{_FIRST_RELEASE}/{_FIRST_TABLE}"))[0]
    except T2TError as error:
        raise UserError(f"{error}\n{_ADVICE}") from error


@contextlib.contextmanager
def _unpacked(source: str, tmp_dir: str) -> Iterator[str]:
    """Yields the path of the release's training table. An archive is unpacked for that long."""
    if os.path.basename(source) in (_FIRST_TABLE, _LATER_TABLE):
        yield source
    elif files.is_dir(source):
        yield _training_table(source, source)
    else:
        with files.scratch(sources.writable(tmp_dir)) as scratch:
            archives.unpack(source, folder := os.path.join(scratch, "release"))
            yield _training_table(folder, source)


def _training_table(folder: str, source: str) -> str:
    for depth in range(3):  # As in cv-corpus-17.0-2024-03-15/en/train.tsv.
        names = ("*/" * depth + name for name in (_FIRST_TABLE, _LATER_TABLE))
        found = [path for name in names for path in files.glob(name, folder)]
        if len(found) > 1:
            inner = " or ".join(os.path.relpath(os.path.dirname(one), folder) for one in found[:3])
            raise UserError(f"{source} has several languages. Give one's folder, such as {inner}.")
        if found:
            return found[0]
    raise UserError(f"{source} holds no {_LATER_TABLE}, as a delta segment does not. {_ADVICE}")


def _first_release(folder: str, split: str, is_validated: bool) -> Iterator[Utterance]:
    path = os.path.join(folder, f"cv-{'valid' if is_validated else 'other'}-{split}.csv")
    for name, text in _columns(path, csv.reader(read_lines(path)), "filename", "text"):
        yield Utterance(os.path.join(folder, name), text.strip(), name)


def _later_release(folder: str, split: str, is_validated: bool) -> Iterator[Utterance]:
    """Recordings without enough votes have no splits, so they are for training alone."""
    if is_validated or split != "train":
        return _table(folder, split)
    held_out = [*_table(folder, "dev"), *_table(folder, "test")]
    speakers, texts = {one.speaker for one in held_out}, {one.transcript for one in held_out}
    return session.without_skipped(
        _table(folder, "other"),
        lambda one: one.speaker not in speakers and one.transcript not in texts,
        folder,
        "with a speaker or a sentence of the dev or test set",
    )


def _table(folder: str, part: str) -> Iterator[Utterance]:
    path = os.path.join(folder, f"{part}.tsv")
    rows = (line.split("\t") for line in read_lines(path))
    for name, text, speaker in _columns(path, rows, "path", "sentence", "client_id"):
        if quoted := _QUOTED.fullmatch(text):
            text = quoted[1].replace('""', '"')
        name = name.removesuffix(".mp3") + ".mp3"  # Release 2 leaves the extension out.
        yield Utterance(os.path.join(folder, "clips", name), text.strip(), name, speaker)


def _columns(path: str, rows: Iterator[list[str]], *names: str) -> Iterator[list[str]]:
    header = next(rows, [])
    if missing := [name for name in names if name not in header]:
        raise UserError(f"{path} is no table of Common Voice: it lacks the column {missing[0]}.")
    indices = list(map(header.index, names))
    rows = session.without_skipped(
        filter(any, rows), lambda row: len(row) > max(indices), path, "rows that lack cells"
    )
    return ([row[index] for index in indices] for row in rows)
