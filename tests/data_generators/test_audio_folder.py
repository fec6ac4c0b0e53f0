import json
import shutil

import pytest

import t2t
from t2t import registry
from t2t.data_generators import inspection
from t2t.data_generators.engine.manifest import Manifest
from t2t.data_generators.own_files import transcripts
from t2t.errors import UserError
from tests.tasks.speech import tones

WANTED = {"clips/a.wav": "null", "clips/b.flac": "grün, ja"}


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(WANTED):
        tones.write(tmp_path / "source" / name, seed=seed)
    (tmp_path / "source/README.txt").write_text("Two recordings.\n")
    return tmp_path / "source"


def read(source, *columns):
    return {one.name: one.transcript for one in transcripts.read(str(source), columns)}


def generate(source, data_dir, **flags):
    t2t.datagen(problem="audio_folder", source=source, data_dir=data_dir, **flags)
    problem, manifest = registry.problem("audio_folder"), Manifest.read(data_dir, "audio_folder")
    names = {
        tag: {one["utt_id"][0].decode() for one in inspection.stored_examples(problem, data_dir, s)}
        for tag, s in {"train": "train", "dev": "eval", "test": "test"}.items()
        if tag in manifest.examples
    }
    return names, manifest.skipped


@pytest.mark.parametrize(
    "contents",
    [
        {"clips/a.txt": "null\r\n", "clips/b.flac.txt": "\ufeffgru\u0308n,\n ja"},
        {"metadata.csv": 'file_name,transcription\nclips/a.wav,null\nclips/b.flac,"grün, ja"\n'},
        {"a.csv": "Takes\n\nText;Seconds;File\nnull;1;clips\\a.wav\ngrün, ja;2;B.FLAC\n"},
        {"list.tsv": "a\t0.2\tnull\nb\t0.3\tgrün, ja\n"},
        {"list.txt": "clips/a.wav|null\nclips/b.flac|grün, ja\n"},
        {"list.csv": 'id,file,text\nb,a.wav,null\na,b.flac,"grün, ja"\n'},
        {"clips/1.trans.txt": "a null\nb grün, ja\n"},
        {
            "manifest.jsonl": '{"audio_filepath": "clips/a.wav", "duration": 1, "text": "null"}\n'
            '{"text": "grün, ja", "audio_filepath": "clips/b.flac"}\n',
            "durations.csv": "clip,seconds\na.wav,0.2\nb.flac,0.3\n",
        },
    ],
)
def test_each_layout_gives_the_same_transcripts(contents, folder):
    for name, text in contents.items():
        (folder / name).write_text(text, "utf-8")
    assert read(folder) == WANTED


def test_columns_choose_among_several_texts(folder):
    (folder / "list.csv").write_text("a|Dr. No|doctor no\nb|No 2|number two\n")
    with pytest.raises(UserError, match="Choose two with --columns"):
        read(folder)
    assert list(read(folder / "list.csv", "1", "3").values()) == ["doctor no", "number two"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,text\na.wav,yes\nb.flac,no, never\n", "line 3: there are more cells"),
        ("file,text\na.wav,yes\na.wav,no\n", "two transcripts: 'yes' in .*line 2"),
        ("file,text\nc.wav,yes\n", "No recording in .* has a transcript"),
    ],
)
def test_a_doubtful_table_is_refused(table, message, folder):
    (folder / "list.csv").write_text(table)
    with pytest.raises(UserError, match=message):
        read(folder)


def test_a_name_that_fits_two_recordings_is_refused(folder):
    tones.write(folder / "more/a.wav")
    (folder / "list.csv").write_text("a.wav,yes\nb.flac,no\n")
    with pytest.raises(UserError, match=r"a\.wav could be"):
        read(folder)


def test_what_is_left_out_is_counted(tmp_path):
    source = tones.write_corpus(tmp_path / "train", 6).parent
    tones.write_corpus(source / "dev", 1)
    tones.write(source / "test/new.wav", seed=9)
    tones.write(source / "train/alone.wav", seed=10)
    (source / "list.csv").write_text("gone.wav,up\ntest/new.wav,up\n")
    (source / "train/1.wav").write_bytes(b"broken")
    (source / "train/2.txt").write_text(" \n")
    names, skipped = generate(source, tmp_path / ".data")
    assert names == {
        "train": {"train/3.wav", "train/4.wav", "train/5.wav"},
        "dev": {"dev/0.wav"},
        "test": {"test/new.wav"},
    }
    assert skipped == {
        "copies of dev or test recordings": 1,
        "that are unreadable or too long": 1,
        "with an empty transcript": 1,
        "without a recording": 1,
        "without a transcript": 1,
    }


def test_train_is_a_word_beside_other_words(tmp_path):
    wanted = {f"{word}/0.wav" for word in ("bus", "car", "train")}
    for seed, name in enumerate(sorted(wanted)):
        tones.write(tmp_path / "source" / name, seed=seed)
        (tmp_path / "source" / name).with_suffix(".txt").write_text(name.partition("/")[0])
    names, skipped = generate(tmp_path / "source", tmp_path / "data")
    assert names["train"] | names["dev"] == wanted and not skipped


def test_held_out_recordings_and_their_copies_stay_apart_as_data_grows(tmp_path):
    before, _ = generate(tones.write_corpus(tmp_path / "source", 30), tmp_path / "data")
    shutil.copytree(tones.write_corpus(tmp_path / "source", 50), tmp_path / "source/copies")
    after, _ = generate(tmp_path / "source", tmp_path / "data")
    for split, names in before.items():
        assert names and names | {f"copies/{name}" for name in names} <= after[split]


@pytest.mark.parametrize(("rate", "stored"), [(8000, 8000), (44_100, 16_000)])
def test_the_stored_rate_follows_the_recordings(rate, stored, tmp_path):
    generate(tones.write_corpus(tmp_path / "source", 3, rate), tmp_path / "data")
    description = json.loads((tmp_path / "data/audio_folder.json").read_text())
    assert description["sample_rate"] == stored and 0.16 < description["longest_seconds"] < 0.24
