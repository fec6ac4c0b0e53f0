import gzip
import json
import os
import subprocess
import sys

import pytest

from t2t.bin import datagen, inspect
from t2t.io import example, tfrecord
from t2t.text.subword_encoder import SubwordTextEncoder

PAIRS = [(f"{n} big dogs", f"{n} große Hunde") for n in range(100, 160)]
WITHOUT_TENSORFLOW = """
import sys
from t2t.bin import datagen, inspect
assert datagen.COMMAND.main([*sys.argv[2:], sys.argv[1]]) == 0
assert inspect.COMMAND.main([*sys.argv[2:], "--split=dev"]) == 0
assert "tensorflow" not in sys.modules
"""


class Project:
    def __init__(self, root, capsys):
        self.root, self.data, self._capsys = root, root / "data", capsys
        self.write(PAIRS)

    def write(self, pairs, stem="a", encode=str.encode):
        for language, side in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
            (self.root / f"{stem}.{language}").write_bytes(encode("\n".join(side) + "\n"))

    def datagen(self, *flags, status=0, files=("--source=a.en", "--target=a.de")):
        fixed = ["--problem=parallel_text", "--data_dir=data", "--tmp_dir=tmp"]
        assert datagen.COMMAND.main([*fixed, *files, *flags]) == status
        return self._capsys.readouterr().err

    def pairs(self, *splits, problem="parallel_text"):
        for split in splits or ("train", "dev"):
            flags = [f"--problem={problem}", "--data_dir=data", f"--split={split}"]
            assert inspect.COMMAND.main(flags) == 0
        examples = map(json.loads, self._capsys.readouterr().out.splitlines())
        return sorted((one["inputs"], one["targets"]) for one in examples)


@pytest.fixture
def project(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, capsys)


def test_a_part_is_held_out_with_all_copies_of_its_sentences(project):
    project.write(PAIRS * 2)
    log = project.datagen()
    assert "holding out 3 " in log and "Kept 114 train, 6 dev examples" in log
    assert project.pairs() == sorted(PAIRS * 2)
    assert not set(project.pairs("dev")) & set(project.pairs("train"))


def test_dev_files_a_vocabulary_size_and_rev(project):
    project.write([("a cat", "eine Katze")], "dev")
    flags = ["--dev_source=dev.en", "--dev_target=dev.de", "--vocab_size=50"]
    assert "holding out" not in project.datagen(*flags, "--problem=parallel_text_rev")
    assert project.pairs("train") == PAIRS
    assert project.pairs("dev", problem="parallel_text_rev") == [("eine Katze", "a cat")]
    assert (project.data / "vocab.parallel_text.50.subwords").exists()


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r").encode("utf-8-sig"),
        lambda text: gzip.compress(text.replace("\n", "\r\n").rstrip().encode("utf-16")),
    ],
)
def test_other_ways_to_save_give_the_same_examples(project, encode):
    project.write(PAIRS, encode=encode)
    project.datagen()
    assert project.pairs() == PAIRS


def test_odd_separators_keep_the_files_aligned(project):
    odd = [(f"a{separator}b", "c") for separator in "\r\u2028\x85\f"]
    project.write(odd + PAIRS)
    project.datagen()
    assert project.pairs() == sorted(odd + PAIRS)


def test_empty_sides_are_skipped_and_counted_once(project):
    project.write([("", "x"), ("y", " "), *PAIRS])
    assert "Skipped 2 empty on one side" in project.datagen()
    assert project.pairs() == PAIRS


def test_latin_1_needs_its_name(project):
    project.write(PAIRS, encode=lambda text: text.encode("latin-1"))
    log = project.datagen(status=2)
    assert "a.de, line 1" in log and "--encoding=latin-1" in log
    project.datagen("--encoding=latin-1")
    assert project.pairs() == PAIRS


def test_unequal_files_leave_nothing(project):
    (project.root / "a.en").write_text("a\n" * 1000)
    (project.root / "a.de").write_text("b\n" * 1001)
    assert "a.en has 1000, and a.de has 1001" in project.datagen(status=2)
    assert os.listdir(project.data) == []


def test_a_rerun_follows_the_source_and_the_flags(project):
    project.datagen()
    assert "up to date" in project.datagen()
    assert "is kept" in project.datagen(files=())
    cats = [(inputs.replace("dogs", "cats"), targets) for inputs, targets in PAIRS]
    project.write(cats)
    project.datagen()
    assert project.pairs() == cats
    project.datagen("--vocab_size=70")
    (vocabulary,) = project.data.glob("vocab*")
    assert vocabulary.name == "vocab.parallel_text.70.subwords"
    assert "'cats_'" in vocabulary.read_text()


def test_a_vocabulary_put_into_the_folder_is_used(project):
    project.datagen()
    mine = project.data / "vocab.parallel_text.subwords"
    SubwordTextEncoder.build_from_generator(["other words"], 50).store_to_file(mine)
    assert "Using the vocabulary" in project.datagen()
    assert list(project.data.glob("vocab*")) == [mine]
    assert project.pairs() == PAIRS


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--target=", "needs --source and --target"),
        ("--target=absent", "Cannot read absent"),
        ("--target=/dev/null", "not a regular file"),
        ("--dev_source=a.en", "both --dev_source and --dev_target"),
        ("--problem=parallel_txt", "Did you mean parallel_text"),
        ("--problem=text2text_tmpdir", "does not take --source"),
        ("--problem=nothing*", "chooses nothing"),
        ("--data_dir=", "Give --data_dir"),
        ("--num_shards=3", "dataset_splits"),
        ("--task_id_start=3", "--task_id_end"),
    ],
)
def test_mistakes_are_named(project, flag, message):
    files = ["--source=a.en"] + ["--target=a.de"] * (not flag.startswith("--target="))
    assert message in project.datagen(flag, status=2, files=files)


@pytest.mark.parametrize(("pairs", "message"), [([("", "")], "no pair"), (PAIRS[:1], "only one")])
def test_too_little_text_is_refused(project, pairs, message):
    project.write(pairs)
    assert message in project.datagen(status=2)


def test_problems_are_chosen_by_prefix_list_and_exclusion(capsys):
    flags = ["--problem=translate_ende_wmt8*,g2p_cmudict_rev", "--exclude_problems=packed"]
    assert datagen.COMMAND.main([*flags, "--only_list"]) == 0
    assert capsys.readouterr().out.split() == ["translate_ende_wmt8k", "g2p_cmudict"]


def test_the_reference_usr_dir_gives_the_originals_folder_without_tensorflow(shared, tmp_path):
    flags = [f"--tmp_dir={shared}/data/multi30k", f"--t2t_usr_dir={shared}/reference/usr_dir"]
    flags += ["--problem=captions_ende", f"--data_dir={tmp_path}"]
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, *flags]
    in_ascii = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=in_ascii).stdout
    assert len(printed.splitlines()) == 1014

    def examples(path):
        return sorted(map(example.parse, tfrecord.read_records(path)), key=repr)

    vocabulary, *shards = sorted((shared / "reference/data/captions").iterdir(), reverse=True)
    assert (tmp_path / vocabulary.name).read_bytes() == vocabulary.read_bytes()
    assert len(shards) == 5
    for shard in shards:
        assert examples(tmp_path / shard.name) == examples(shard)
