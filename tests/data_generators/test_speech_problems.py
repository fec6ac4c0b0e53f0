"""LibriSpeech and Common Voice on small archives in their real layouts, and reading their data."""

import io
import tarfile

import numpy as np
import pytest

import t2t
from t2t import registry, settings
from t2t.data_generators import generation, inspection
from t2t.data_generators.datasets.librispeech import LibrispeechCleanSmall
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.pipeline.batches import DataPosition, Shapes, TrainingBatches
from t2t.pipeline.chunks import Chunk
from t2t.pipeline.examples import Split
from tests.tasks.speech import tones

PARTS = "train-clean-100 train-clean-360 train-other-500 dev-clean dev-other test-clean test-other"
SOUND = tones.say("up", rate=48_000)
MP3 = tones.encoded(SOUND, 48_000, "MP3")


def pack(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            content = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def stored(name, data_dir, split):
    examples = inspection.decoded_examples(registry.problem(name), str(data_dir), split)
    return sorted(examples, key=lambda one: one["targets"])


def texts(name, data_dir):
    splits = ("train", "eval", "test")
    return [[one["targets"] for one in stored(name, data_dir, split)] for split in splits]


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    folder = tmp_path_factory.mktemp("librispeech")
    for speaker, part in enumerate(PARTS.split(), 19):
        stem = f"LibriSpeech/{part}/{speaker}/198/{speaker}-198"
        members = {
            "LibriSpeech/README.TXT": "",
            f"{stem}.trans.txt": f"{speaker}-198-0000 IT'S {part.upper()}\n",
            f"{stem}-0000.flac": tones.encoded(tones.say("up", 0, 16_000), 16_000, "FLAC"),
        }
        pack(folder / f"{part}.tar.gz", members)
    for name in ("librispeech", "librispeech_clean_small", "librispeech_noisy"):
        generation.generate(registry.problem(name), str(folder / "data"), str(folder))
    return folder / "data"


def test_librispeech_reads_its_parts(books):
    assert list(map(len, texts("librispeech", books))) == [3, 2, 2]
    [one] = stored("librispeech_clean_small", books, "train")
    assert (one["targets"], one["spk_id"]) == ("IT'S TRAIN-CLEAN-100", ["19"])
    np.testing.assert_allclose(one["waveforms"], tones.say("up", 0, 16_000), atol=1e-4)


def test_a_mixed_problem_reads_the_shards_of_two_others(books, tmp_path):
    train, *others = texts("librispeech_train_full_test_other", books)
    assert len(train) == 3 and others == [["IT'S DEV-OTHER"], ["IT'S TEST-OTHER"]]
    with pytest.raises(UserError, match="Generate librispeech and librispeech_noisy"):
        t2t.datagen(problem="librispeech_train_full_test_other", data_dir=tmp_path)


def test_common_voice_reads_its_first_release(tmp_path):
    members = {}
    for part in (f"cv-{a}-{b}" for a in ("valid", "other") for b in ("train", "dev", "test")):
        members[f"cv_corpus_v1/{part}/sample-000000.mp3"] = MP3
        members[f"cv_corpus_v1/{part}.csv"] = (
            "filename,text,up_votes,down_votes,age,gender,accent,duration\n"
            f'{part}/sample-000000.mp3,"{part}, yes",1,0,,,,\n'
        )
    pack(tmp_path / "cv_corpus_v1.tar.gz", members)
    for name, kind in {"common_voice": "valid", "common_voice_noisy": "other"}.items():
        t2t.datagen(problem=name, data_dir=tmp_path / "data", tmp_dir=tmp_path)
        wanted = [[f"cv-{kind}-{split}, yes"] for split in ("train", "dev", "test")]
        assert texts(name, tmp_path / "data") == wanted


def test_common_voice_reads_a_current_release(tmp_path):
    tables = {
        "train": [("a", '"Unpaired'), ("a", '"""Grüß dich"", sagte er."'), ("empty", "Lost.")],
        "dev": [("b", '"Dev."')],
        "test": [("c", "Test.")],
        "other": [("b", "A dev speaker."), ("d", "Test."), ("d", "Other.")],
    }
    members, home = {}, "cv-corpus-22.0-2025-06-20/de"
    for part, rows in tables.items():
        lines = ["client_id\tpath\tsentence_id\tsentence\tsentence_domain\tup_votes\tlocale"]
        for speaker, text in rows:
            name = f"common_voice_de_{len(members)}.mp3"
            members[f"{home}/clips/{name}"] = b"" if speaker == "empty" else MP3
            lines.append(f"{speaker}\t{name}\t0f\t{text}\t\t2\tde")
        members[f"{home}/{part}.tsv"] = "\n".join(lines) + "\n"
    archive = pack(tmp_path / "cv-corpus-22.0-2025-06-20-de.tar.gz", members)
    places = {"data_dir": tmp_path / "data", "tmp_dir": tmp_path}
    t2t.datagen(problem="common_voice", source=archive, **places)
    t2t.datagen(problem="common_voice_noisy", **places)
    held_out = [['"Dev."'], ["Test."]]
    train = ['"Grüß dich", sagte er.', '"Unpaired']
    assert texts("common_voice", tmp_path / "data") == [train, *held_out]
    assert texts("common_voice_noisy", tmp_path / "data") == [["Other."], *held_out]
    [one] = stored("common_voice", tmp_path / "data", "test")
    assert len(one["waveforms"]) == pytest.approx(len(SOUND) / 3, abs=1)

    delta = pack(tmp_path / "delta.tar.gz", {f"{home}/other.tsv": ""})
    with pytest.raises(UserError, match="delta segment"):
        t2t.datagen(problem="common_voice_clean", source=delta, **places)


def split_of(problem, data_dir, hparams_set, changes=""):
    hparams = settings.build_hparams(hparams_set, changes)
    return Split(problem, Task.of(problem, hparams), hparams, str(data_dir), "train")


@pytest.mark.parametrize(
    ("hparams_set", "changes", "rows"),
    [
        ("transformer_librispeech", "", 16),
        ("transformer_librispeech_v1", "batch_size=48000", 2),  # 80 bins of about 280 frames.
    ],
)
def test_batch_size_counts_recordings_or_values(hparams_set, changes, rows, books):
    split = split_of(registry.problem("librispeech"), books, hparams_set, changes)
    stream = TrainingBatches(split, 1, may_pack=True, shapes=Shapes.MANY).stream()
    assert stream.take(1)[0]["inputs"].shape == (rows, 272, 80, 3)
    stream.close()


def test_masks_differ_between_passes_and_repeat_when_training_resumes(books):
    split = split_of(
        registry.problem("librispeech"), books, "transformer_speech", "audio_added_silence=0"
    )
    batches = TrainingBatches(split, 1, may_pack=True, shapes=Shapes.MANY)
    whole, resumed = batches.stream(), batches.stream(DataPosition(0, 1))
    first, second = (batch["inputs"] for batch in whole.take(2))
    np.testing.assert_array_equal(resumed.take(1)[0]["inputs"], second)
    assert 0.05 < np.mean(first == 0) < 0.4 and ((first == 0) != (second == 0)).any()
    assert all(one["inputs"].all() for one in split.examples("eval"))
    whole.close(), resumed.close()


def test_only_training_adds_silence(books):
    split = split_of(registry.problem("librispeech"), books, "transformer_speech")
    [own] = {len(one["inputs"]) for one in split.examples("eval")}
    source = split.examples("train")
    lengths = next(source.read(Chunk(split.paths, 10, seed=0)))["inputs"].lengths
    assert lengths.min() == own and own + 40 < lengths.max() <= own + 80


def test_a_users_tensorflow_hook_gets_the_same_filterbanks(books):
    class Negated(LibrispeechCleanSmall):
        def preprocess_example(self, example, mode, hparams):
            example = super().preprocess_example(example, mode, hparams)
            return example | {"inputs": -example["inputs"]}

    [plain], [negated] = (
        split_of(problem(), books, "transformer_librispeech").examples("eval")
        for problem in (LibrispeechCleanSmall, Negated)
    )
    np.testing.assert_array_equal(negated["inputs"], -plain["inputs"])
    np.testing.assert_array_equal(negated["targets"], plain["targets"])


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("librispeech_rev", "", "no _rev"),
        ("librispeech", "split_to_length=8", "not for speech"),
        ("librispeech", "audio_upper_edge_hertz=9000", "at most half"),
    ],
)
def test_settings_that_do_not_suit_speech_are_refused(name, changes, message):
    with pytest.raises(UserError, match=message):
        split_of(registry.problem(name), "", "transformer_speech", changes)
