"""LibriSpeech (Panayotov et al., 2015): 960 hours of English audiobooks, as FLAC files."""

import os
from collections.abc import Iterator, Sequence

from t2t import registry
from t2t.data_generators import sources
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.speech_recognition import (
    BorrowedSplits,
    Records,
    SpeechRecognitionProblem,
    Utterance,
)
from t2t.io.lines import read_lines

Parts = Sequence[Sequence[str]]  # The URL and the name of each.


def _parts(*names: str) -> Parts:
    return [[f"https://www.openslr.org/resources/12/{name}.tar.gz", name] for name in names]


@registry.register_problem
class Librispeech(SpeechRecognitionProblem):
    """All 960 hours. The dev and test sets each join the clean and the other part."""

    TRAIN_DATASETS = _parts("train-clean-100", "train-clean-360", "train-other-500")
    DEV_DATASETS = _parts("dev-clean", "dev-other")
    TEST_DATASETS = _parts("test-clean", "test-other")

    default_hparams_set = "transformer_librispeech"
    num_shards = 100
    num_dev_shards = num_test_shards = 1

    def source_files(self, tmp_dir: str) -> list[str]:
        parts = [*self.TRAIN_DATASETS, *self.DEV_DATASETS, *self.TEST_DATASETS]
        return [one for url, name in parts for one in sources.origins(tmp_dir, url, _lists(name))]

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        for split, parts, shards in [
            (DatasetSplit.TEST, self.TEST_DATASETS, self.num_test_shards),
            (DatasetSplit.EVAL, self.DEV_DATASETS, self.num_dev_shards),
            (DatasetSplit.TRAIN, self.TRAIN_DATASETS, self.num_shards),
        ]:
            self.write_split(self.generator(data_dir, tmp_dir, parts), data_dir, split, shards)

    def generator(self, data_dir: str, tmp_dir: str, datasets: Parts) -> Records:
        for url, name in datasets:
            yield from self.records(_utterances(sources.locate(tmp_dir, url, _lists(name))), name)


@registry.register_problem
class LibrispeechClean(Librispeech):
    """The 460 clean hours."""

    TRAIN_DATASETS = _parts("train-clean-100", "train-clean-360")
    DEV_DATASETS = _parts("dev-clean")
    TEST_DATASETS = _parts("test-clean")


@registry.register_problem
class LibrispeechCleanSmall(LibrispeechClean):
    """100 of the clean hours."""

    TRAIN_DATASETS = _parts("train-clean-100")


@registry.register_problem
class LibrispeechNoisy(Librispeech):
    """The 500 other hours."""

    TRAIN_DATASETS = _parts("train-other-500")
    DEV_DATASETS = _parts("dev-other")
    TEST_DATASETS = _parts("test-other")


@registry.register_problem
class LibrispeechTrainFullTestClean(BorrowedSplits, Librispeech):
    """Trains on the data of `librispeech`, and evaluates on that of `librispeech_clean`."""

    trains_on, evaluates_on = "librispeech", "librispeech_clean"


@registry.register_problem
class LibrispeechTrainFullTestOther(BorrowedSplits, Librispeech):
    """Trains on the data of `librispeech`, and evaluates on that of `librispeech_noisy`."""

    trains_on, evaluates_on = "librispeech", "librispeech_noisy"


def _lists(part: str) -> str:
    """Each chapter of each speaker has a folder, with one list of transcripts."""
    return f"LibriSpeech/{part}/*/*/*.trans.txt"


def _utterances(lists: Sequence[str]) -> Iterator[Utterance]:
    for path in lists:
        for line in filter(None, map(str.strip, read_lines(path))):
            name, _, transcript = line.partition(" ")  # SPEAKER-CHAPTER-NUMBER
            recording = os.path.join(os.path.dirname(path), f"{name}.flac")
            yield Utterance(recording, transcript, name, name.partition("-")[0])
